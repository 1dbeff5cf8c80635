"""A target in a form that another process can open."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from luban.adapters.parcel import Parcel
from luban.adapters.targets import Target, load_target
from luban.adapters.targets.env_files import guarded, import_file
from luban.errors import InputError


class Portable:
    """Takes what `load_target` takes, or an instance, and runs none of its code here.

    An env's file is run again over there; any other env goes as pickle would send it.
    """

    def __init__(self, target: Any, settings: Mapping[str, Any] | None = None) -> None:
        source, self.name, spec = _source_of(os.fspath(target) if isinstance(target, Path) else target)
        self.file = _file_of(source) if isinstance(source, Target) else None
        settings = {**(source.settings if self.file else {}), **(settings or {})}
        env = None if self.file else spec.entry_point if spec else target
        try:
            self._parcel = Parcel((None if self.file else source, settings, spec), env)
        except Exception as error:
            raise InputError(
                f"{self.name} or its settings cannot be sent to a child process ({error}); "
                "pass its class, or a function that builds it"
            ) from error

    def open(self) -> Target:
        if self.file:  # first, as the settings may be of its classes
            import_file(self.file)
        source, settings, spec = guarded(self.name, self._parcel.open)
        if spec:  # the program that registered it has not run here
            gym.registry[spec.id] = spec
        found = load_target(f"{self.file}:{self.name.rpartition(':')[2]}" if self.file else source, settings)
        return replace(found, name=self.name) if self.file else found


def _source_of(target: Any) -> tuple[Any, str, EnvSpec | None]:
    """What `load_target` is given over there, a name for it, and the id that must be registered first."""
    if isinstance(target, str):
        return target, target, gym.registry.get(target)
    if isinstance(target, type | Target) or not hasattr(target, "step"):
        if not (callable(target) or isinstance(target, Target)):
            raise InputError(f"cannot use a {type(target).__name__}; give an id, a class or a function")
        return (found := load_target(target)), found.name, None
    # An instance stands for its recipe where it has one, since a copy may lose settings.
    spec = getattr(target, "spec", None)
    if spec is not None and spec.entry_point and not spec.additional_wrappers:
        return spec.id, spec.id, spec
    return _Copies(target), type(getattr(target, "unwrapped", target)).__name__, None


class _Copies:
    """Unpickles as a function that makes copies of an instance."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (_copy_of, cloudpickle.dumps(self.env))


def _copy_of(frozen: bytes, render_mode: str | None = None) -> Any:
    env = cloudpickle.loads(frozen)
    if render_mode:
        getattr(env, "unwrapped", env).render_mode = render_mode
    return env


def _file_of(target: Target) -> Path | None:
    """The file that defines the target under its name, unless that is the running script."""
    place, _, member = target.name.rpartition(":")
    module = getattr(target.creator, "__module__", "__main__")
    is_named = target.spec is not None or getattr(sys.modules.get(module), member, None) is target.creator
    return Path(place) if place.endswith(".py") and is_named and module != "__main__" else None
