"""Tabular Q-learning, in NumPy. Steps are replayed, as an update costs far less than most envs' steps."""

from typing import Any

import numpy as np

from luban.spaces.leaves import Arrays, Leaf
from luban.training.algorithms.q import Q
from luban.training.algorithms.replay import Replay, Transitions, Wanderer
from luban.training.policies.discretise import Discretiser
from luban.training.policies.heads import HeadAction
from luban.training.policies.networks.layers import Weights
from luban.training.policies.policy import Policy
from luban.training.policies.spec import PolicySpec
from luban.training.stepping.stepper import Stepper

STATE = Leaf((), (), "int32", True, (0.0,), (np.inf,))
EXPLORING = 0.1  # the share of the budget over which epsilon falls


class QLearner:
    device = "cpu"

    def __init__(
        self,
        spec: PolicySpec,
        options: Q,
        rng: np.random.Generator,
        stepper: Stepper,
        discretise: Discretiser | None,
    ) -> None:
        self.options, self.rng, self.stepper = options, rng, stepper
        shape = options.num_states, spec.interface.mask_width
        self.live = Policy.from_table(spec, np.zeros(shape), discretise)
        self.table = self.live.table
        self.updates = np.zeros(shape, np.float32)  # of each value
        self.replay, self.wanderer = Replay(stepper, options, (STATE,)), Wanderer(stepper, rng)

    def update(self, pace: float, progress: float) -> tuple[int, dict[str, float]]:
        options = self.options
        epsilon = options.epsilon + (0.5 - options.epsilon) * max(0.0, 1 - progress / EXPLORING)
        epsilon = 1.0 if len(self.replay) < options.warmup else max(epsilon, options.epsilon)

        def act(obs: Arrays, mask: Any) -> HeadAction:
            # Try each action once, then take the best, with ties broken at random.
            values = np.where(self.updates[obs[0]] > 0, self.table[obs[0]], np.inf)
            values = values if mask is None else np.where(mask, values, -np.inf)
            best = values == values.max(1, keepdims=True)
            choices = (best + self.rng.random(best.shape)).argmax(1)
            return self.wanderer.override(HeadAction(choices[None], None), mask, epsilon)

        self.replay.collect(act, lambda obs: (self.live.states(np, obs),))
        batches = self.replay.sample(self.rng)
        errors = [
            self._learn(batches, index, options.learning_rate * pace) for index in range(len(batches.reward))
        ]
        return options.rollout * self.stepper.rows, {"td_error": float(np.mean(errors)), "epsilon": epsilon}

    def _learn(self, batches: Transitions, index: int, rate: float) -> float:
        following = self.table[batches.next_obs[0][index]]
        if batches.next_mask is not None:
            mask = batches.next_mask[index]
            following = np.where(mask | ~mask.any(1, keepdims=True), following, -np.inf)
        targets = batches.reward[index] + batches.discount[index] * following.max(1)
        visited = batches.obs[0][index] * self.table.shape[1] + batches.action[index, :, 0]
        table, updates = self.table.ravel(), self.updates.ravel()
        errors = targets - table[visited]
        cells, which, visits = np.unique(visited, return_inverse=True, return_counts=True)
        # Several visits to a cell move it as far as that many single updates would.
        step = np.minimum(1.0, rate / np.sqrt(updates[cells] + 1.0))
        table[cells] += (1 - (1 - step) ** visits) * np.bincount(which, errors) / visits
        updates[cells] += visits
        return float(np.abs(errors).mean())

    def policy(self) -> Policy:
        """An action that was never tried ranks below every one that was."""
        tried = self.updates > 0
        lowest = self.table.min(1, keepdims=True)
        table = np.where(tried | ~tried.any(1, keepdims=True), self.table, lowest - 1 - np.abs(lowest))
        return Policy.from_table(self.live.spec, table.astype(np.float32), self.live.discretise)

    def adopt(self, policy: Policy) -> None:
        self.table[:] = policy.table
        self.updates[:] = 10 * (self.table != 0).any(1, keepdims=True)

    def tensors(self) -> Weights:
        return {"table": self.table, "updates": self.updates}

    def restore(self, tensors: Weights) -> None:
        self.table[:], self.updates[:] = tensors["table"], tensors["updates"]
