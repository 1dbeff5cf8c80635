"""The old `gym` package: its registry where it is installed, and a stand-in for it where it is not."""

import sys
from dataclasses import fields
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator


def registered_specs() -> list[EnvSpec]:
    """The ids that programs have registered with `gym`, as Gymnasium's specs."""
    registry = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
    specs = []
    for old in getattr(registry, "env_specs", registry).values():
        kwargs = getattr(old, "kwargs", None) or getattr(old, "_kwargs", {})  # so named until gym 0.21
        limits = {name: getattr(old, name) for name in ("max_episode_steps", "reward_threshold")}
        specs.append(EnvSpec(old.id, old.entry_point, kwargs=dict(kwargs), **limits))
    return specs


class Generator(np.random.Generator):
    """Also answers to the names of `RandomState`, which gym 0.21 handed out."""

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        return self.standard_normal(shape or None)

    def randint(self, *arguments: Any, **options: Any) -> Any:
        return self.integers(*arguments, **options)

    def random_sample(self, size: Any = None) -> Any:
        return self.random(size)

    def __reduce__(self) -> Any:
        return Generator, (self.bit_generator,)


def np_random(seed: int | None = None) -> tuple[Generator, Any]:
    generator, entropy = gymnasium.utils.seeding.np_random(None if seed is None else int(seed))
    return Generator(generator.bit_generator), entropy


class Env:
    """`gym.Env`, for the interfaces of both 0.21 and 0.26."""

    metadata: ClassVar[dict[str, Any]] = {}
    reward_range = (-np.inf, np.inf)
    render_mode = spec = None
    _np_random: Generator | None = None

    def __class_getitem__(cls, _: Any) -> type:
        return cls

    @property
    def np_random(self) -> Any:
        self._np_random = self._np_random or np_random()[0]
        return self._np_random

    @np_random.setter
    def np_random(self, generator: Generator) -> None:
        self._np_random = generator

    @property
    def unwrapped(self) -> Any:
        return self

    def seed(self, seed: int | None = None) -> Any:
        self._np_random, entropy = np_random(seed)
        return [entropy]

    def reset(self, *, seed: int | None = None, **_: Any) -> Any:
        if seed is not None:
            self._np_random = np_random(seed)[0]

    def close(self) -> None:
        """Nothing to free."""


class Wrapper:
    """`gym.Wrapper`: whatever it does not have itself comes from the env inside."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def reset(self, **arguments: Any) -> Any:
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        return self.env.step(action)


class ObservationWrapper(Wrapper):
    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict):
            return self.observation(result[0]), result[1]
        return self.observation(result)

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        return self.observation(observation), *rest


class RewardWrapper(Wrapper):
    def step(self, action: Any) -> Any:
        observation, reward, *rest = self.env.step(action)
        return observation, self.reward(reward), *rest


class ActionWrapper(Wrapper):
    def step(self, action: Any) -> Any:
        return self.env.step(self.action(action))


class TimeLimit(Wrapper):
    def __init__(self, env: Any, max_episode_steps: int) -> None:
        super().__init__(env)
        self._max_episode_steps, self._elapsed_steps = max_episode_steps, 0

    def reset(self, **arguments: Any) -> Any:
        self._elapsed_steps = 0
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        self._elapsed_steps += 1
        return timed_out(self.env.step(action), self._elapsed_steps >= self._max_episode_steps)


def timed_out(result: Any, is_over: bool) -> Any:
    """A step's result of either age, ended by a time limit if `is_over`."""
    if not is_over:
        return result
    observation, reward, done, *_, info = result
    if len(result) == 5:
        return observation, reward, done, True, info
    return observation, reward, True, {**(info or {}), "TimeLimit.truncated": not done}


_registry: dict[str, EnvSpec] = {}


def register(id: str, entry_point: Any = None, **options: Any) -> None:
    known = {each.name for each in fields(EnvSpec)}
    given = {name: value for name, value in options.items() if name in known and value is not None}
    _registry[id] = EnvSpec(id, entry_point, **given)


def make(id: str, **settings: Any) -> Any:
    if (spec := _registry.get(id)) is None:
        return gymnasium.make(id, **settings)
    creator: Any = (
        load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    )
    env = creator(**spec.kwargs | settings)
    return TimeLimit(env, spec.max_episode_steps) if spec.max_episode_steps else env


def install_stand_in() -> None:
    """Make `import gym` give the classes above, with Gymnasium's spaces."""
    wrappers = (Wrapper, ObservationWrapper, RewardWrapper, ActionWrapper)
    core = {"Env": Env, "GoalEnv": Env} | {wrapper.__name__: wrapper for wrapper in wrappers}
    registration = {"register": register, "make": make, "registry": _registry}
    contents: dict[str, dict[str, Any]] = {
        "gym": core | registration | {"Space": gymnasium.Space, "__version__": "0.26.2"},
        "gym.core": core,
        "gym.envs": registration,
        "gym.envs.registration": registration,
        "gym.utils": {"EzPickle": gymnasium.utils.EzPickle, "colorize": gymnasium.utils.colorize},
        "gym.utils.seeding": {"np_random": np_random},
        "gym.wrappers": {"TimeLimit": TimeLimit},
        "gym.wrappers.time_limit": {"TimeLimit": TimeLimit},
    }
    shared = ("gymnasium.spaces", "gymnasium.error", "gymnasium.logger")
    for name, module in list(sys.modules.items()):
        if name.startswith(shared):
            public = {key: value for key, value in vars(module).items() if not key.startswith("__")}
            contents[name.replace("gymnasium", "gym", 1)] = public
    for name in sorted(contents):
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(contents[name], __path__=[], __spec__=ModuleSpec(name, None))
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, module)
