"""Luban: a workshop for custom reinforcement-learning environments."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from luban.adapters.registry import register
from luban.envs import register_shipped
from luban.errors import DefinitionError, InputError, LubanError
from luban.model.actions import Continuous, Discrete, Heads
from luban.model.env import Env, bot, safeguard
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
    window,
)
from luban.model.rng import Rng
from luban.model.struct import Struct

if TYPE_CHECKING:
    from luban.adapters.making import aec_env as aec_env
    from luban.adapters.making import make as make
    from luban.adapters.making import make_games as make_games
    from luban.adapters.making import make_vec as make_vec
    from luban.adapters.making import parallel_env as parallel_env
    from luban.adapters.trainers import rllib_config as rllib_config
    from luban.adapters.trainers import sb3_env as sb3_env
    from luban.adapters.trainers import tianshou_env as tianshou_env
    from luban.doctor import assert_healthy as assert_healthy
    from luban.doctor import check as check
    from luban.engine.memory.snapshot import Snapshot as Snapshot
    from luban.render.canvas import Canvas as Canvas
    from luban.render.window import Keys as Keys
    from luban.training.policies.export import export as export
    from luban.training.runs import load as load
    from luban.training.runs.controller import Controller as Controller
    from luban.training.scoring.evaluation import evaluate as evaluate
    from luban.training.searching import Planner as Planner
    from luban.training.train import train as train
    from luban.workflows.bench import bench as bench
    from luban.workflows.compare import compare as compare
    from luban.workflows.listing import list_envs as list_envs
    from luban.workflows.new import new as new
    from luban.workflows.play import play as play
    from luban.workflows.recording import assert_unchanged as assert_unchanged
    from luban.workflows.sweeps.api import sweep as sweep

# Imported on first use, so that writing an env loads no compiler, trainer or drawing library.
_LAZY = {
    "Canvas": "luban.render.canvas",
    "Keys": "luban.render.window",
    "Snapshot": "luban.engine.memory.snapshot",
    "make": "luban.adapters.making",
    "make_vec": "luban.adapters.making",
    "make_games": "luban.adapters.making",
    "parallel_env": "luban.adapters.making",
    "aec_env": "luban.adapters.making",
    "sb3_env": "luban.adapters.trainers",
    "tianshou_env": "luban.adapters.trainers",
    "rllib_config": "luban.adapters.trainers",
    "train": "luban.training.train",
    "evaluate": "luban.training.scoring.evaluation",
    "Controller": "luban.training.runs.controller",
    "load": "luban.training.runs",
    "Planner": "luban.training.searching",
    "export": "luban.training.policies.export",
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
    "safeguard",
    "setting",
    "table",
    "window",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"luban has no attribute {name!r}")
    return resolve_name(f"{_LAZY[name]}:{name}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_LAZY])


register_shipped()
