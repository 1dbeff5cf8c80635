"""Soft actor-critic, with two critics, n-step returns and a learnt temperature."""

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from luban.spaces.leaves import Arrays
from luban.training.algorithms.jax_backend import JAX
from luban.training.algorithms.off_policy import OffPolicyLearner
from luban.training.algorithms.replay import Transitions
from luban.training.policies.heads import HeadAction
from luban.training.policies.networks.layers import Weights
from luban.training.policies.networks.spread import log_spread
from luban.training.policies.policy import decide

FIRST_TEMPERATURE = 0.05  # in units of the usual reward
NOISE_MEMORY = 0.7  # how much of the exploring noise carries over to the next step


class SACLearner(OffPolicyLearner):
    def first_state(self) -> dict[str, Any]:
        controls = self.interface.num_controls
        self.drift = self.rng.standard_normal((controls, self.stepper.rows), np.float32)
        actor = self.actor.init(self.rng, 0.01)
        critics = [self.critic.init(self.rng, 0.1, 1, controls) for _ in range(2)]
        learnt = {
            "actor": actor,
            "critics": critics,
            "log_temperature": np.float32(np.log(FIRST_TEMPERATURE)),
        }
        return (
            learnt
            | {f"{name}_adam": self.optimiser.start(part) for name, part in learnt.items()}
            | {"targets": critics}
        )

    def explore(self, scales: Weights, obs: Arrays, mask: Any, progress: float) -> HeadAction:
        fresh = self.rng.standard_normal(self.drift.shape, np.float32)
        self.drift = NOISE_MEMORY * self.drift + (1 - NOISE_MEMORY**2) ** 0.5 * fresh
        return HeadAction(None, np.asarray(self._act(self.state["actor"], scales, obs, self.drift)))

    def noise(self, shape: tuple[int, ...]) -> Any:
        return self.rng.standard_normal((shape[0], 2, self.interface.num_controls, shape[1]), np.float32)

    def fit_once(self, state: Any, scales: Weights, batch: Transitions, noise: Any, rate: Any) -> Any:
        temperature = jnp.exp(state["log_temperature"])
        controls, log_density = self._draw(state["actor"], scales, batch.next_obs, noise[0])
        following = self.values(state["targets"], scales, batch.next_obs, controls.T).min(0)
        target = batch.reward + batch.discount * (following - temperature * log_density)

        def critic_loss(critics: list[Weights]) -> Any:
            values = self.values(critics, scales, batch.obs, batch.action)
            error = ((values - target) ** 2).mean()
            return error, {"critic_loss": error, "value": values.mean() * state["unit"]}

        def actor_loss(actor: Weights) -> Any:
            controls, log_density = self._draw(actor, scales, batch.obs, noise[1])
            values = self.values(state["critics"], scales, batch.obs, controls.T).mean(0)
            loss = (temperature * log_density - values).mean()
            return loss, {"actor_loss": loss, "entropy": -log_density.mean()}

        def temperature_loss(log_temperature: Any) -> Any:
            """Holds the entropy at minus one for each control."""
            return log_temperature * (report["entropy"] + self.interface.num_controls), {
                "temperature": temperature
            }

        after, report = dict(state), dict[str, Any]()
        losses: dict[str, Any] = {
            "critics": critic_loss,
            "actor": actor_loss,
            "log_temperature": temperature_loss,
        }
        for name, loss in losses.items():
            after[name], after[f"{name}_adam"], more = self.optimiser.descend(
                loss, state[name], state[f"{name}_adam"], rate
            )
            report |= more
        return after | {"targets": self.follow(state["targets"], after["critics"])}, report

    def values(self, critics: list[Weights], scales: Weights, obs: Arrays, controls: Any) -> Any:
        """[critic, rows], in units of `state["unit"]`."""
        return jnp.concatenate(
            [self.critic.apply(JAX, each, scales, obs, extra=controls)[0] for each in critics]
        )

    @cached_property
    def _act(self) -> Any:
        return jax.jit(lambda *given: self._draw(*given)[0])

    def _draw(self, actor: Weights, scales: Weights, obs: Arrays, noise: Any) -> tuple[Any, Any]:
        """Controls as [controls, rows], and the log density of each row's."""
        outputs = self.actor.apply(JAX, actor, scales, obs)[0]
        controls = decide(JAX, self.spec, actor, outputs, None, HeadAction(None, noise)).controls
        log_std = log_spread(jnp, self.spec, actor, outputs)
        unsquashed = outputs[: len(noise)] + jnp.exp(log_std) * noise
        log_slope = 2 * (
            np.log(2) - unsquashed - jax.nn.softplus(-2 * unsquashed)
        )  # of tanh, without overflow
        return controls, -(noise**2 / 2 + log_std + np.log(2 * np.pi) / 2 + log_slope).sum(0)
