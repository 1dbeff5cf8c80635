"""Luban: a workshop for custom reinforcement-learning environments."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from luban.adapters.registry import register
from luban.envs import register_shipped
from luban.errors import DefinitionError, InputError, LubanError
from luban.model.actions import Continuous, Discrete, Heads
from luban.model.env import Env, Struct, bot
from luban.model.fields import (
    Array,
    Range,
    array,
    constant,
    info,
    metric,
    observed,
    persistent,
    reward,
    setting,
    table,
)
from luban.model.rng import Rng

if TYPE_CHECKING:
    from luban.render.canvas import Canvas as Canvas
    from luban.render.window import Keys as Keys

# Imported on first use, so that writing an env loads no compiler, trainer or drawing library.
_LAZY = {
    "Canvas": "luban.render.canvas",
    "Keys": "luban.render.window",
    "Snapshot": "luban.engine.snapshot",
    "make": "luban.adapters.making",
    "make_vec": "luban.adapters.making",
    "make_games": "luban.adapters.making",
    "parallel_env": "luban.adapters.making",
    "aec_env": "luban.adapters.making",
    "sb3_env": "luban.adapters.libraries",
    "tianshou_env": "luban.adapters.libraries",
    "rllib_config": "luban.adapters.libraries",
    "train": "luban.training.train",
    "evaluate": "luban.training.evaluation",
    "load": "luban.training.runs",
    "export": "luban.training.export",
    "bench": "luban.workflows.bench",
    "compare": "luban.workflows.compare",
    "play": "luban.workflows.play",
    "sweep": "luban.workflows.sweeps.api",
    "new": "luban.workflows.new",
    "list_envs": "luban.workflows.listing",
    "assert_unchanged": "luban.workflows.recording",
    "check": "luban.doctor",
    "assert_healthy": "luban.doctor",
}

__all__ = [
    "Array",
    "Continuous",
    "DefinitionError",
    "Discrete",
    "Env",
    "Heads",
    "InputError",
    "LubanError",
    "Range",
    "Rng",
    "Struct",
    "array",
    "bot",
    "constant",
    "info",
    "metric",
    "observed",
    "persistent",
    "register",
    "reward",
    "setting",
    "table",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"luban has no attribute {name!r}")
    return resolve_name(f"{_LAZY[name]}:{name}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_LAZY])


register_shipped()
