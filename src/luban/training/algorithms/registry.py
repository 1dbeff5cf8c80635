"""The algorithms, by name. With none named, training takes the first that suits the env."""

from collections.abc import Iterable
from dataclasses import Field, dataclass, fields
from typing import Any

from luban.errors import InputError
from luban.training.algorithms.algorithm import Algorithm
from luban.training.algorithms.alphazero import AlphaZero
from luban.training.algorithms.dqn import DQN
from luban.training.algorithms.ppo import PPO
from luban.training.algorithms.q import Q
from luban.training.algorithms.sac import SAC
from luban.training.policies.own_parts import is_own, own_class

ALGORITHMS: dict[str, type[Algorithm]] = {"q": Q, "sac": SAC, "alphazero": AlphaZero, "ppo": PPO, "dqn": DQN}


def algorithm_named(algo: str) -> type[Algorithm]:
    if not is_own(algo):
        return ALGORITHMS[algo]
    found = own_class(algo, "algo")
    if not (issubclass(found, Algorithm) and hasattr(found, "learner")):
        raise InputError(
            f"{algo} must be a subclass of Algorithm or NetworkAlgorithm that names its `learner`"
        )
    return found if "__dataclass_fields__" in vars(found) else dataclass(frozen=True)(found)


def options_of(*algorithms: type[Algorithm]) -> dict[str, Field[Any]]:
    """By default, of all that are registered."""
    return {option.name: option for each in algorithms or ALGORITHMS.values() for option in fields(each)}


def takes(algorithm: type[Algorithm], names: Iterable[str]) -> bool:
    return set(names) <= set(options_of(algorithm))


def owners(name: str) -> list[str]:
    """The algorithms that have an option."""
    return sorted(algo for algo, algorithm in ALGORITHMS.items() if takes(algorithm, [name]))
