"""What DQN and SAC share: gather a rollout, then take many gradient steps in one compiled call."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from luban.spaces.leaves import Arrays
from luban.training.algorithms.algorithm import OffPolicy
from luban.training.algorithms.base import NetworkLearner
from luban.training.algorithms.replay import Replay, Transitions, Wanderer
from luban.training.policies.features import centred
from luban.training.policies.heads import HeadAction
from luban.training.policies.networks.layers import Weights
from luban.training.policies.policy import Policy
from luban.training.policies.spec import PolicySpec
from luban.training.stepping.stepper import Stepper


class OffPolicyLearner(NetworkLearner):
    """`state["unit"]` is the reward that the critics count as 1. It is zero until a reward has been seen."""

    options: OffPolicy

    def __init__(
        self, spec: PolicySpec, options: OffPolicy, rng: np.random.Generator, stepper: Stepper
    ) -> None:
        super().__init__(spec, options, rng, stepper)
        self.replay, self.wanderer = Replay(stepper, options), Wanderer(stepper, rng)
        self.state = jax.device_put(self.first_state() | {"unit": np.float32(not options.normalise)})
        self.untrained = True
        self._fit = jax.jit(self._fit_all)

    def first_state(self) -> dict[str, Any]:
        raise NotImplementedError

    def explore(self, scales: Weights, obs: Arrays, mask: Any, progress: float) -> HeadAction:
        raise NotImplementedError

    def noise(self, shape: tuple[int, ...]) -> Any:
        """The random numbers that the gradient steps need."""
        return None

    def fit_once(self, state: Any, scales: Weights, batch: Transitions, noise: Any, rate: Any) -> Any:
        """The state after one gradient step, and a report."""
        raise NotImplementedError

    def update(self, pace: float, progress: float) -> tuple[int, dict[str, float]]:
        options, steps = self.options, self.options.rollout * self.stepper.rows
        scales = jax.device_put(self.normaliser.scales())
        # The buffer is not saved, so a resumed run refills it too, but with its policy.
        filling = self.replay.time * self.stepper.rows < min(options.warmup, options.steps // 4)
        keep = partial(centred, self.spec)
        if filling and self.untrained:
            seen = self.replay.collect(lambda obs, mask: self.wanderer.override(None, mask, 1.0), keep)
        else:
            seen = self.replay.collect(lambda obs, mask: self.explore(scales, obs, mask, progress), keep)
        self.normaliser.update(seen, self.rng)
        if filling:
            return steps, {}
        if not float(self.state["unit"]):
            self.state["unit"] = np.float32(self.replay.reward_scale())
        batches = self.replay.sample(self.rng)
        batches = batches._replace(reward=batches.reward / (np.asarray(self.state["unit"]) or np.float32(1)))
        rate = np.float32(options.learning_rate * pace)
        self.state, report = self._fit(
            self.state, self.normaliser.scales(), batches, self.noise(batches.reward.shape), rate
        )
        return steps, {name: float(value) for name, value in report.items()} | {"learning_rate": float(rate)}

    def adopt(self, policy: Policy) -> None:
        super().adopt(policy)
        self.untrained = False

    def restore(self, tensors: Weights) -> None:
        super().restore(tensors)
        self.untrained = not tensors["unit"]

    def follow(self, target: Any, weights: Any) -> Any:
        return jax.tree.map(lambda old, new: old + self.options.tau * (new - old), target, weights)

    def _fit_all(self, state: Any, scales: Weights, batches: Transitions, noise: Any, rate: Any) -> Any:
        state, reports = jax.lax.scan(
            lambda now, given: self.fit_once(now, scales, *given, rate), state, (batches, noise)
        )
        return state, jax.tree.map(jnp.mean, reports)
