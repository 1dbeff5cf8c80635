"""Double DQN, with n-step returns and masks."""

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from luban.spaces.leaves import Arrays
from luban.training.algorithms.dqn import DQN
from luban.training.algorithms.jax_backend import JAX
from luban.training.algorithms.off_policy import OffPolicyLearner
from luban.training.algorithms.replay import Transitions
from luban.training.policies.heads import HeadAction, legal_scores
from luban.training.policies.networks.layers import Weights

EXPLORING = 0.15  # the share of the budget over which epsilon falls


class DQNLearner(OffPolicyLearner):
    options: DQN

    def first_state(self) -> dict[str, Any]:
        weights = self.actor.init(self.rng, 0.1)
        return {"actor": weights, "target": weights, "adam": self.optimiser.start(weights)}

    def explore(self, scales: Weights, obs: Arrays, mask: Any, progress: float) -> HeadAction:
        final = self.options.epsilon
        epsilon = max(final, final + (0.3 - final) * (1 - progress / EXPLORING))
        choices = np.asarray(self._best(self.state["actor"], scales, obs, mask))
        return self.wanderer.override(HeadAction(choices[None], None), mask, epsilon)

    def fit_once(self, state: Any, scales: Weights, batch: Transitions, noise: Any, rate: Any) -> Any:
        # The learning network picks the next action and the target network values it, which curbs optimism.
        best = self._choose(state["actor"], scales, batch.next_obs, batch.next_mask)
        target = batch.reward + batch.discount * self._value(state["target"], scales, batch.next_obs, best)

        def loss(weights: Weights) -> Any:
            values = self._value(weights, scales, batch.obs, batch.action[:, 0])
            error = ((values - target) ** 2).mean() / 2
            return error, {"critic_loss": error, "value": values.mean() * state["unit"]}

        weights, adam, report = self.optimiser.descend(loss, state["actor"], state["adam"], rate)
        return state | {
            "actor": weights,
            "target": self.follow(state["target"], weights),
            "adam": adam,
        }, report

    @cached_property
    def _best(self) -> Any:
        return jax.jit(self._choose)

    def _choose(self, weights: Weights, scales: Weights, obs: Arrays, mask: Any) -> Any:
        values = self.actor.apply(JAX, weights, scales, obs)[0]
        return legal_scores(jnp, self.interface, values, mask).argmax(0)

    def _value(self, weights: Weights, scales: Weights, obs: Arrays, choices: Any) -> Any:
        values = self.actor.apply(JAX, weights, scales, obs)[0]
        return jnp.where(np.arange(len(values))[:, None] == choices, values, 0).sum(0)
