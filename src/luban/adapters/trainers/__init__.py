"""Builds the view that each training library wants. A library is imported only when it is asked for."""

from importlib.util import find_spec
from typing import Any, TypeVar

from luban.adapters.making import rules_and_options
from luban.adapters.targets import load_target
from luban.errors import LubanError

Config = TypeVar("Config")


class MissingExtraError(LubanError, ImportError):
    """An optional library is not installed."""


def require(extra: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtraError(f'this needs {module}: pip install "luban-rl[{extra}]"')


def sb3_env(target: Any, /, num_envs: int = 1, **options: Any) -> Any:
    """A batch as a Stable-Baselines3 `VecEnv`."""
    require("sb3", "stable_baselines3")
    from luban.adapters.trainers.sb3 import SB3Env
    from luban.adapters.trainers.sb3_ordinary import OrdinarySB3Env

    if not (found := load_target(target)).luban_class:
        return OrdinarySB3Env(found, num_envs, **options)
    rules, options = rules_and_options(found, options)
    return SB3Env(rules, num_envs, **options)


def tianshou_env(target: Any, /, num_envs: int = 1, **options: Any) -> Any:
    """A batch as a Tianshou vector env."""
    require("tianshou", "tianshou")
    from luban.adapters.trainers.tianshou import TianshouPool
    from luban.adapters.trainers.tianshou_ordinary import OrdinaryTianshouPool

    if not (found := load_target(target)).luban_class:
        return OrdinaryTianshouPool(found, num_envs, **options)
    rules, options = rules_and_options(found, options)
    return TianshouPool(rules, num_envs, **options)


def rllib_config(config: Config, target: Any, /, num_envs: int = 1, **options: Any) -> Config:
    """Point an RLlib `AlgorithmConfig` at `target`, with `num_envs` copies in each env runner.

    `multi_agent=True` gives RLlib every seat of a game. This does not start Ray.
    """
    require("ray", "ray", "torch")
    from luban.adapters.trainers.rllib import configure

    return configure(config, target, num_envs, **options)
