"""Soft actor-critic: its options and defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from luban.training.algorithms.algorithm import (
    OffPolicy,
    Traits,
)
from luban.training.policies.spec import Interface, PolicySpec


@dataclass(frozen=True)
class SAC(OffPolicy):
    learner = "luban.training.algorithms.sac.learner:SACLearner"

    @classmethod
    def needs(cls, interface: Interface) -> str | None:
        if interface.choosers:
            return "continuous actions only"
        return (
            None if all(leaf.bounded().all() for leaf in interface.actions) else "actions with finite bounds"
        )

    @classmethod
    def suits(cls, traits: Traits, given: Mapping[str, Any]) -> str | None:
        return None if traits.compiled else "continuous actions in a Python env, where steps are dear"

    @classmethod
    def defaults(cls, traits: Traits) -> dict[str, Any]:
        shared = super().defaults(traits) | {"learning_rate": 2e-3, "n_step": 3, "tau": 0.02}
        if traits.compiled:
            return shared | {"replay_ratio": 8.0, "warmup": 20_000}
        return shared | {"minibatch": 128, "replay_ratio": 32.0, "warmup": 2_000}

    def policy_spec(self, interface: Interface) -> PolicySpec:
        return replace(super().policy_spec(interface), squashed=True)

    def networks(self) -> int:
        return 4

    def passes(self) -> float:
        return 32 * self.replay_ratio  # small batches cost double
