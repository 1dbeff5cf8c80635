"""Finds the environment that a `TARGET` names, and builds it singly or as a batch."""

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers import TimeLimit

from luban.adapters.legacy import LegacyEnv, OldResults, constructor_arguments, is_foreign, looks_old
from luban.adapters.one_slot import OneSlot
from luban.adapters.registry import VECTOR_ENTRY_POINT
from luban.adapters.targets.env_files import guarded, import_file
from luban.adapters.targets.old_gym import registered_specs
from luban.engine.declared.settings import default_model, opened
from luban.errors import InputError, suggest
from luban.model.declarations import declarations_of
from luban.model.env import Env
from luban.model.fields import Role
from luban.tables.frames import as_expected
from luban.tables.matching import column_names, is_frame, matched
from luban.tables.named import NamedTable

PETTINGZOO = "{} is a PettingZoo env, with several agents, and this needs an env with one"


@dataclass(frozen=True)
class Target:
    """An environment that can be built any number of times."""

    name: str  # as `load_target` takes it, with any file path made absolute
    creator: Callable[..., Any]  # the class, or a function that returns an env
    spec: EnvSpec | None = None  # where the target is a Gymnasium id
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def luban_class(self) -> type[Env] | None:
        return self.creator if isinstance(self.creator, type) and issubclass(self.creator, Env) else None

    @property
    def declarations(self) -> Mapping[str, Any]:
        """The declared fields, settings and tables, by name. An ordinary env has none."""
        return declarations_of(self.luban_class) if self.luban_class else {}

    @property
    def has_bots(self) -> bool:
        """Whether its bots can suggest actions and, in a game, be named as the setting `opponent`."""
        return self.luban_class is not None

    @property
    def takes_discount(self) -> bool:
        """Whether the setting `discount` belongs to the shaping, and so must equal a trainer's gamma."""
        return self.luban_class is not None

    @property
    def reward_threshold(self) -> float | None:
        return self.spec.reward_threshold if self.spec else None

    def with_settings(self, **settings: Any) -> "Target":
        return replace(self, settings={**self.settings, **settings, **self._tables_in(settings)})

    def _tables_in(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Tables matched to those that they replace or, for an ordinary env, in the form that it expects."""
        tables = {
            name: as_expected(self.creator, name, value)
            for name, value in settings.items()
            if not self.luban_class and isinstance(value, NamedTable)
        }
        for name, declared in self.declarations.items() if settings else ():
            if name in settings and declared.field.role is Role.TABLE:
                given, model = opened(settings[name]), None
                if column_names(given):
                    model = default_model(declared)
                    model = (
                        model if is_frame(model) or column_names(model) else self.settings.get(name, model)
                    )
                tables[name] = matched(name, given, model)
        return tables

    def make(self, **options: Any) -> Any:
        """One env with today's interface, however old its class. Nothing is built or stepped for a trial."""
        if self.luban_class or getattr(self.creator, "__module__", "").startswith("gymnasium."):
            return self.make_raw(**options)
        if any(cls.__module__.startswith("pettingzoo.") for cls in getattr(self.creator, "__mro__", ())):
            raise InputError(PETTINGZOO.format(self.name))
        if is_foreign(self.creator):
            return self.modernise(self.make_raw(bare=True, **options), options.get("render_mode"))

        def adapted(**arguments: Any) -> Any:
            env = self.creator(**arguments)
            if isinstance(env, VectorEnv):
                return OneSlot(env)
            if hasattr(env, "possible_agents"):
                raise InputError(PETTINGZOO.format(self.name))
            if looks_old(env):
                return LegacyEnv(env, self.settings.get("action_space"), options.get("render_mode"))
            return OldResults(env)

        arguments = constructor_arguments(self.creator, {**self.settings, **options})
        if not self.spec:
            return adapted(**arguments)
        if hasattr(self.creator, "metadata"):  # Gymnasium reads the render modes from it
            adapted.metadata = self.creator.metadata  # type: ignore[attr-defined]
        env = gym.make(replace(self.spec, entry_point=adapted), disable_env_checker=True, **arguments)
        env.unwrapped.spec = replace(env.unwrapped.spec, entry_point=self.spec.entry_point)  # type: ignore[type-var]
        return env

    def make_raw(self, bare: bool = False, **options: Any) -> Any:
        """One env, exactly as its constructor built it. `bare` leaves out the wrappers that an id adds."""
        options = {**self.settings, **options}
        if self.luban_class and not self.spec:
            from luban.adapters.single import SingleEnv

            return SingleEnv(self.luban_class, **options)
        if not self.luban_class:
            options = constructor_arguments(self.creator, options)
        if self.spec and not bare and (self.luban_class or not is_foreign(self.creator)):
            return gym.make(self.spec, disable_env_checker=True, **options)
        return self.creator(**{**(self.spec.kwargs if self.spec else {}), **options})

    def modernise(self, env: Any, render_mode: str | None = None) -> gym.Env:
        """An old-style instance of this target behind today's interface, with its id's time limit."""
        modern = LegacyEnv(env, self.settings.get("action_space"), render_mode)
        limit = self.spec.max_episode_steps if self.spec else None
        return TimeLimit(modern, limit) if limit else modern

    def make_vec(
        self,
        num_envs: int,
        autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP,
        *,
        lean_infos: bool = False,
        **options: Any,
    ) -> VectorEnv:
        """A batch, whose `unwrapped.compiled` says whether steps are cheap. All tools build theirs here.

        With `lean_infos` the caller reads only the mask and `is_success`, so the rest may be left out.
        """
        if not self.luban_class:
            from luban.adapters.ordinary_batch import ordinary_batch

            return ordinary_batch(self, num_envs, autoreset_mode, lean_infos, **options)
        options = {**self.settings, **options, "autoreset_mode": autoreset_mode}
        if self.spec:
            return gym.make_vec(self.spec, num_envs, **options)
        from luban.adapters.vector import BatchEnv

        return BatchEnv(self.luban_class, num_envs, **options)


def load_target(
    target: str | Target | Callable[..., Any],
    settings: Mapping[str, Any] | None = None,
    action_space: str | gym.Space | None = None,
) -> Target:
    """Resolve a Gymnasium id, `module:id`, `module:Class`, `path/file.py:Class`, or a class or function.

    `action_space` is for a class that declares none. It is kept among the settings, under that name.
    """
    if action_space is not None:
        settings = {**(settings or {}), "action_space": action_space}
    if isinstance(target, str):
        target = _resolve(target)
    elif not isinstance(target, Target):
        target = Target(_name_of(target), target)
    return target.with_settings(**settings or {})


def _resolve(text: str) -> Target:
    if text.endswith(".py"):
        text = f"{text}:{_only_env_in(import_file(Path(text)), text)}"
    place, _, name = text.rpartition(":")
    if place:
        is_file = place.endswith(".py")
        module = import_file(Path(place), name) if is_file else _import_module(place, name)
        text = f"{Path(place).resolve()}:{name}" if is_file else text
        if callable(getattr(module, name, None)):
            return Target(text, getattr(module, name))
        if not _find_spec(name) and callable(getattr(module, "register_envs", None)) and module is not gym:
            guarded(place, module.register_envs)  # Gymnasium's plugin hook, which it no longer calls
        if name.isidentifier() and not _find_spec(name):
            raise InputError(f"{place} has no class {name!r}. {suggest(name, _envs_in(module))}")
    if not _find_spec(name):
        for package in entry_points(group="luban.envs", name=name.partition("/")[0]):
            guarded(package.value, package.load)
    spec = _find_spec(name)
    if spec is None:
        raise InputError(f"no environment has the id {name!r}. {suggest(name, gym.registry)}")
    if spec.vector_entry_point == VECTOR_ENTRY_POINT:
        rules = spec.kwargs["rules"]
        return Target(
            text, guarded(rules, partial(resolve_name, rules)) if isinstance(rules, str) else rules, spec
        )
    creator = spec.entry_point
    if isinstance(creator, str):
        creator = guarded(name, partial(load_env_creator, creator))
    return Target(text, creator, spec)  # type: ignore[arg-type]


def _find_spec(name: str) -> EnvSpec | None:
    """The spec with this id or, where the id has no version, its newest version."""
    for specs in (gym.registry.values(), registered_specs()):
        if versions := [spec for spec in specs if name in (spec.id, spec.id.rpartition("-v")[0])]:
            return max(versions, key=lambda spec: spec.version or 0)
    return None


def _import_module(name: str, wanted: str) -> ModuleType:
    if name.isidentifier() and name not in sys.modules and (script := Path(f"{name}.py")).is_file():
        found = find_spec(name)
        if found is None or Path(found.origin or "").resolve() == script.resolve():
            return import_file(script, wanted)
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return guarded(name, partial(importlib.import_module, name))


def _envs_in(module: ModuleType) -> list[str]:
    return [
        name
        for name, value in vars(module).items()
        if isinstance(value, type) and value.__module__ == module.__name__ and hasattr(value, "step")
    ]


def _only_env_in(module: ModuleType, path: str) -> str:
    names = _envs_in(module)
    if len(names) != 1:
        raise InputError(f"name the class, as {path}:Class. {suggest('', names)}")
    return names[0]


def _name_of(creator: Callable[..., Any]) -> str:
    module = getattr(creator, "__module__", "__main__")
    name = getattr(creator, "__qualname__", type(creator).__name__)
    file = getattr(sys.modules.get(module), "__file__", None)
    return f"{Path(file).resolve() if file and '.' not in module else module}:{name}"
