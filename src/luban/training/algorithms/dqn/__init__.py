"""Deep Q-learning: its options and defaults."""

from dataclasses import dataclass
from typing import Any

from luban.training.algorithms.algorithm import (
    Greedy,
    OffPolicy,
    Traits,
)


@dataclass(frozen=True)
class DQN(OffPolicy, Greedy):
    learner = "luban.training.algorithms.dqn.learner:DQNLearner"

    @classmethod
    def defaults(cls, traits: Traits) -> dict[str, Any]:
        shared = super().defaults(traits) | {"hidden": (128, 128), "n_step": 3, "tau": 0.02, "epsilon": 0.02}
        if traits.compiled:
            return shared | {"num_envs": 128, "minibatch": 512, "replay_ratio": 4.0, "warmup": 20_000}
        return shared | {"minibatch": 128, "replay_ratio": 16.0, "warmup": 2_000}

    def networks(self) -> int:
        return 2

    def passes(self) -> float:
        return 10 * self.replay_ratio  # small batches cost double
