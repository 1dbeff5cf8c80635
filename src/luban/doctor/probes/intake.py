"""Builds the first instance, and learns the env's spaces, source and age from it."""

import inspect
from contextlib import closing, suppress
from typing import Any

import gymnasium as gym

from luban.adapters.legacy import accepts, has_info, has_modern_spaces, is_foreign
from luban.adapters.targets.env_files import SKIPPED_LINE
from luban.doctor.harness.controls import Controls
from luban.doctor.harness.features import Features
from luban.doctor.harness.lab import Lab
from luban.doctor.inspection import attributes
from luban.doctor.inspection.one_seat import is_pettingzoo
from luban.doctor.inspection.shared_state import Commons
from luban.doctor.inspection.source import Source, SourceLine
from luban.errors import InputError, LubanError, suggest


def intake(lab: Lab) -> None:
    lab.watchdog.relax()
    lab.journal.enter("loading")
    lab.target = target = lab.job.target.open()
    lab.is_luban = target.luban_class is not None
    raw = _first_instance(lab)
    lab.is_pettingzoo = is_pettingzoo(raw)
    layers = [getattr(raw, "unwrapped", raw)] if lab.is_pettingzoo else attributes.layers(raw)
    lab.env_class = type(layers[0])
    slots = (
        [layer for slot in getattr(layers[0], "envs", ())[:1] for layer in attributes.layers(slot)]
        if isinstance(layers[0], gym.vector.SyncVectorEnv)
        else []
    )
    luban_class = target.luban_class or getattr(layers[0], "luban_class", None)
    lab.is_vector = isinstance(raw, gym.vector.VectorEnv)
    lab.is_luban = luban_class is not None and not lab.is_vector
    lab.pin = not lab.is_luban
    lab.source = Source([luban_class] if luban_class else [type(layer) for layer in slots + layers])
    if not luban_class:
        lab.commons = Commons(lab.source.modules)
        lab.ambient.module_generators = attributes.generators(lab.commons.roots())
    if lab.is_pettingzoo or lab.is_luban:
        lab.seats = len(raw.possible_agents) if lab.is_pettingzoo else luban_class.seats  # type: ignore[union-attr]
    elif not lab.is_vector:
        _judge_age(lab, raw)
    _judge_script(lab)
    lab.enter("reset")
    env = lab.view(raw)
    inner = layers[0]
    lab.controls = Controls(env.action_space, getattr(inner, "action_names", None))
    same_view = env.observation_space == getattr(inner, "observation_space", None)
    lab.features = Features(
        env.observation_space, getattr(inner, "feature_names", None) if same_view else None
    )
    lab.metadata = dict(getattr(env, "metadata", None) or {})
    lab.close(env)


def _judge_script(lab: Lab) -> None:
    for module in lab.source.modules:
        if line := getattr(module, SKIPPED_LINE, None):
            text = (
                "the file runs the env whenever it is imported, as trainers, workers and tests do. "
                "Luban took the env and skipped that part"
            )
            place = SourceLine(str(module.__file__), line)
            severity = "note" if "check" in place.code else "warning"
            lab.sight("runs-on-import", module.__name__, text, severity=severity, place=place)


def _first_instance(lab: Lab) -> Any:
    try:
        env = lab.build_raw()
    except LubanError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot build {lab.target.name}: {_cause(lab, error)}") from error
    for method in ("reset", "step"):
        if not callable(getattr(env, method, None)):
            raise InputError(f"{lab.target.name} gives a {type(env).__name__}, which has no {method} method")
    return env


def _cause(lab: Lab, error: BaseException) -> str:
    text = f"{type(error).__name__}: {str(error).partition(' was raised from')[0]}"
    if isinstance(error, TypeError) and "required" in text:
        return f"{text}. Give constructor arguments as --set name=value."
    if isinstance(error, TypeError) and "unexpected keyword" in text:
        known = inspect.signature(lab.target.creator).parameters
        return " ".join(
            [f"{text}.", *(suggest(name, known) for name in lab.target.settings if name not in known)]
        )
    place = Source([]).raised_at(error)
    return f"{text} ({place.file}:{place.line})" if place else text


def _judge_age(lab: Lab, raw: Any) -> None:
    inner = attributes.layers(raw)[0]
    name = type(inner).__name__
    if not accepts(inner.reset, "seed"):
        lab.sight("legacy-api", "reset", "reset takes no seed", place=lab.source.method("reset"))
    elif not accepts(inner.reset, "options"):
        text = "reset takes no options argument, which every Gymnasium wrapper passes"
        lab.sight("legacy-api", "options", text, place=lab.source.method("reset"))
    if not isinstance(inner, gym.Env):
        lab.sight(
            "legacy-api", name, f"{name} is not a gymnasium.Env", place=lab.source.find(rf"class {name}\b")
        )
    if not has_modern_spaces(raw):
        text = "action_space and observation_space are not both Gymnasium spaces"
        lab.sight("legacy-api", "spaces", text, place=lab.source.method("__init__"))
    if "render.modes" in (getattr(inner, "metadata", None) or {}):
        text = "metadata lists its modes under 'render.modes', which is now 'render_modes'"
        lab.warn("legacy-api", "render.modes", text, place=lab.source.find(r"render\.modes"))
    if lab.target.spec and raw is not inner and not type(inner).__module__.startswith("gymnasium."):
        probe = lab.build_raw(clean=False).unwrapped
        lab.enter("step")
        try:
            lab.bare = _behaves_as_old(probe)
        except Exception:  # exploring will meet this again
            return
        if lab.bare:
            text = "reset or step returns the old form of result, which the wrappers of its id refuse"
            lab.sight("legacy-api", "step", text, place=lab.source.method("step"))


def _behaves_as_old(env: Any) -> bool:
    """The instance is used up."""
    with closing(env):
        if is_foreign(type(env)) or not has_modern_spaces(env) or not has_info(env.reset(seed=0)):
            return True
        env.action_space.seed(0)
        with suppress(Exception):  # the action may be an illegal one
            return len(env.step(env.action_space.sample())) != 5
    return False
