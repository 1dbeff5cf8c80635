"""Proximal policy optimisation: its options and defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from luban.errors import InputError
from luban.training.algorithms.algorithm import (
    NetworkAlgorithm,
    SelfPlay,
    Traits,
)
from luban.training.algorithms.fields import CHOSEN, amount, count, option, share
from luban.training.policies.spec import Interface, PolicySpec


@dataclass(frozen=True)
class PPO(NetworkAlgorithm, SelfPlay):
    learner = "luban.training.algorithms.ppo.learner:PPOLearner"

    epochs: int = count(CHOSEN, "Passes over each rollout.", high=1000)
    gae_lambda: float = share(CHOSEN, "How far advantages look ahead.")
    clip: float = amount(0.2, "How far an action's probability may move in one update.", low=1e-6)
    entropy: float = amount(0.01, "Bonus for varied choices; it falls with the learning rate.")
    entropy_floor: float = share(CHOSEN, "The bonus grows while entropy is below this share of its start.")
    control_entropy: float = amount(0.0, "The same bonus for continuous controls.")
    initial_std: float = amount(0.6, "Starting noise of controls whose range is -1 to 1.", low=1e-6)
    target_kl: float = amount(0.03, "The actor slows while its updates exceed this; 0 for never.")
    shared: bool = option(False, "One network for actor and critic, at half the cost.")
    critic_sees: tuple = option(CHOSEN, "What else the critic sees: team, or fields of the env.", words=True)
    value_weight: float = amount(1.0, "Weight of the critic's loss in a shared network.")
    overlap: bool = option(False, "Play the next rollout while learning, with a policy one update old.")
    optimiser: str = option(
        "adam", "adam, or muon, which learns more from many inputs.", choices=("adam", "muon")
    )
    weight_decay: float = amount(0.0, "Shrinks weights by this times the learning rate in each step.")
    recurrent: bool = option(False, "Give the policy a memory (a GRU).")
    stochastic: bool = option(False, "The saved policy draws its actions, where it would take the best.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.critic_sees and self.shared:
            raise InputError("critic_sees needs a critic with a network of its own; give --no-shared too")

    @classmethod
    def suits(cls, traits: Traits, given: Mapping[str, Any]) -> str | None:
        if traits.team > 1:
            return f"a team of {traits.team} with one policy"
        if traits.self_play:
            return "self-play"
        return "a compiled env, where steps are cheap" if traits.compiled else "it fits these spaces"

    @classmethod
    def defaults(cls, traits: Traits) -> dict[str, Any]:
        own = cls._for_any(traits)
        # On a CPU, plain layers under Muon learn a small grid sooner than convolutions do.
        if traits.has_planes:
            own |= {"activation": "relu", "optimiser": "muon", "epochs": min(own["epochs"], 3)}
        # Tile worlds pay rarely, and large steps on the noise in between end the exploring.
        if traits.has_tiles and traits.compiled and not traits.self_play:
            own |= {"activation": "tanh", "shared": True, "normalise_observations": False}
            own |= {"num_envs": 64, "rollout": 64, "minibatch": 1024, "entropy_floor": 1.0}
            own |= {"learning_rate": 7e-4, "gae_lambda": 0.95}
        return own | (cls._for_sets(traits) if traits.interface.sets else {})

    @staticmethod
    def _for_sets(traits: Traits) -> dict[str, Any]:
        """Entities make the network dear, so actor and critic share it, and it sees a cheap step once."""
        own = {
            "hidden": (64,),
            "activation": "relu",
            "shared": True,
            "value_weight": 4.0,
            "optimiser": "muon",
        }
        own |= {"learning_rate": 4e-3, "entropy": 0.08, "entropy_floor": 0.0, "minibatch": 256}
        own |= {"epochs": 1, "num_envs": 128} if traits.compiled else {"epochs": 3}
        return own | ({"gamma": 0.999, "gae_lambda": 0.97} if traits.has_an_end else {})

    @classmethod
    def _for_any(cls, traits: Traits) -> dict[str, Any]:
        small = traits.inputs <= 12 and not traits.self_play
        shared = super().defaults(traits) | {
            "hidden": (64, 64) if small else (128, 128),
            "activation": "relu" if traits.compiled else "tanh",
            "max_grad_norm": 1.0,
        }
        if not traits.compiled:
            batch = {"num_envs": 16, "rollout": 64, "minibatch": 256, "epochs": 8, "entropy_floor": 0.0}
            return shared | batch | {"learning_rate": 1.5e-3, "gae_lambda": 0.95}
        batch = {"num_envs": 256, "rollout": 32, "minibatch": 1024, "epochs": 2, "entropy_floor": 0.4}
        if (traits.max_steps or 0) > 500:
            batch |= {"rollout": 64, "minibatch": 2048}
        batch |= {"learning_rate": 3e-3 if small else 2e-3, "gae_lambda": 0.9}
        if traits.is_ordinary:  # its reward is seldom shaped, and ReLU stops exploring before it is found
            return shared | batch | {"activation": "tanh", "gae_lambda": 0.95}
        return shared | batch

    def policy_spec(self, interface: Interface) -> PolicySpec:
        memory = min(self.hidden[-1], 128) if self.recurrent else 0
        spec = super().policy_spec(interface)
        return replace(spec, memory=memory, stochastic=self.stochastic, shared=self.shared)

    def networks(self) -> int:
        return 1 if self.shared else 2

    def passes(self) -> float:
        return self.networks() * (1 + 3 * self.epochs)
