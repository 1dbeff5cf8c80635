"""Tabular Q-learning: its options and defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from luban.errors import InputError
from luban.training.algorithms.algorithm import (
    Greedy,
    Replaying,
    Traits,
)
from luban.training.algorithms.fields import CHOSEN, count
from luban.training.policies.discretise import count_states
from luban.training.policies.networks.layers import Cost
from luban.training.policies.spec import TABLE, Interface, PolicySpec

MAX_TABLE_CELLS = 50_000_000
AUTOMATIC_TABLE_CELLS = 50_000  # beyond this a network's generalisation usually wins


@dataclass(frozen=True)
class Q(Replaying, Greedy):
    learner = "luban.training.algorithms.q.learner:QLearner"
    discretises = True

    bins: int = count(0, "Cut each number of a Box observation into this many bins.", low=0)
    num_states: int = count(CHOSEN, "How many states the discretiser gives.")

    @classmethod
    def suits(cls, traits: Traits, given: Mapping[str, Any]) -> str | None:
        states = count_states(traits.interface, given.get("bins", 0))
        small = states is not None and states * traits.interface.mask_width <= AUTOMATIC_TABLE_CELLS
        return "few enough states for a table" if small or "bins" in given or "num_states" in given else None

    @classmethod
    def defaults(cls, traits: Traits) -> dict[str, Any]:
        shared = {"learning_rate": 1.0, "n_step": 1, "epsilon": 0.1, "warmup": 0, "rollout": 32}
        if traits.compiled:
            return shared | {"num_envs": 256, "minibatch": 2048, "replay_ratio": 2.0, "steps": 20_000_000}
        return shared | {"num_envs": 16, "minibatch": 512, "replay_ratio": 16.0, "steps": 1_000_000}

    def completed(self, traits: Traits) -> Self:
        interface = traits.interface
        rows = count_states(interface, self.bins) if self.bins or not traits.num_states else traits.num_states
        if rows is None:
            raise InputError(
                "q needs a finite number of states, but the observation is "
                f"{', '.join(map(str, interface.observations))}. "
                "Give --bins N if it has finite bounds, or --discretise file.py:function with "
                "--num-states N, or use dqn or ppo"
            )
        if rows * interface.mask_width > MAX_TABLE_CELLS:
            size = f"{rows:,}" if rows < 10**15 else f"about 10^{int(rows.bit_length() * 0.30103)}"
            raise InputError(
                f"the table would be too large: {size} states by {interface.mask_width} actions, where "
                f"the limit is {MAX_TABLE_CELLS:,} values. Use fewer bins, a coarser discretiser, "
                "dqn or ppo"
            )
        return replace(self, num_states=rows)

    def policy_spec(self, interface: Interface) -> PolicySpec:
        return PolicySpec(interface, self.algo, bins=self.bins, network=TABLE)

    def model(self) -> str:
        return f"table of {self.num_states:,} states"

    def cost(self, interface: Interface) -> Cost:
        return Cost(self.num_states * interface.mask_width, 0, 0)

    def rows_in_hand(self) -> float:
        return 8 * self.num_envs  # it keeps only each observation's state
