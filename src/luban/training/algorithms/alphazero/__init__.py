"""AlphaZero with Gumbel's search: its options and defaults."""

from dataclasses import dataclass, replace
from typing import Any, Self

from luban.errors import InputError
from luban.training.algorithms.algorithm import NetworkAlgorithm, PlaysItself, Traits
from luban.training.algorithms.fields import CHOSEN, amount, count
from luban.training.policies.spec import Interface, PolicySpec


@dataclass(frozen=True)
class AlphaZero(NetworkAlgorithm, PlaysItself):
    learner = "luban.training.algorithms.alphazero.learner:AlphaZeroLearner"
    is_general = False

    simulations: int = count(CHOSEN, "Simulations of the search for each move of self-play.", low=2, high=1e5)
    buffer: int = count(CHOSEN, "Steps kept for replay.")
    replay_ratio: float = amount(CHOSEN, "Samples learnt from for each step taken.", low=1e-6)

    @classmethod
    def needs(cls, interface: Interface) -> str | None:
        return "one Discrete action" if len(interface.heads) > 1 or interface.num_controls else None

    @classmethod
    def defaults(cls, traits: Traits) -> dict[str, Any]:
        batch = {"num_envs": 512, "rollout": 16, "minibatch": 1024, "buffer": 1 << 18, "replay_ratio": 6.0}
        network = {"hidden": (256, 256, 256), "learning_rate": 2e-3, "max_grad_norm": 1.0}
        return super().defaults(traits) | batch | network | {"simulations": 16, "gamma": 0.997}

    def completed(self, traits: Traits) -> Self:
        if not (traits.self_play and traits.in_turns and traits.seats == 2 and traits.team == 1):
            raise InputError(
                "alphazero needs a game of two opposed seats in turns, with no fixed opponent. Use ppo"
            )
        if obstacle := traits.search_obstacle():
            raise InputError(f"alphazero cannot search this game: {obstacle}. Use ppo")
        return super().completed(traits)

    def policy_spec(self, interface: Interface) -> PolicySpec:
        return replace(
            super().policy_spec(interface), shared=True, game_value=True, levels=not interface.sets
        )

    def model(self) -> str:
        return f"{super().model()}, {self.simulations} simulations a move"

    def passes(self) -> float:
        return max(self.simulations + 1, 3 * self.replay_ratio) / 2  # play and learning run side by side

    def rows_in_hand(self) -> float:
        return self.buffer + 3 * self.num_envs * self.rollout * self.replay_ratio
