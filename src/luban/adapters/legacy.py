"""Brings in environments written for gym 0.21 to 0.26, and bare classes that declare no spaces."""

import ast
import inspect
import re
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from luban.errors import InputError


def accepts(function: Callable[..., Any], name: str) -> bool:
    """Whether `function` can be given the keyword `name`."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # written in C, without a signature
        return True
    return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


accepts.is_pure = True  # type: ignore[attr-defined]  # so compiled code asks it once, while compiling


def is_foreign(creator: Any) -> bool:
    """Whether `gymnasium.make` would refuse this class or fail on its first reset."""
    if not inspect.isclass(creator) or issubclass(creator, gym.vector.VectorEnv):
        return False
    return not (issubclass(creator, gym.Env) and accepts(creator.reset, "seed"))


def has_modern_spaces(env: Any) -> bool:
    return all(
        isinstance(getattr(env, name, None), gym.Space) for name in ("observation_space", "action_space")
    )


def looks_old(env: Any) -> bool:
    """Whether an instance needs `LegacyEnv`, as far as can be seen without calling it."""
    inner = getattr(env, "unwrapped", env)
    return is_foreign(type(inner)) or not accepts(inner.reset, "options") or not has_modern_spaces(env)


def constructor_arguments(creator: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    """`options` without those that are meant for the adapter."""
    is_exempt = is_foreign(creator) or not inspect.isclass(creator)  # a factory may take no arguments
    unused = {"render_mode"} if is_exempt and not accepts(creator, "render_mode") else set()
    if lubans := {"action_space", "compiled", "threads"} & options.keys():
        unused |= lubans - inspect.signature(creator).parameters.keys()
    return {name: value for name, value in options.items() if name not in unused}


def modern_space(space: Any) -> spaces.Space:
    """The Gymnasium twin of a `gym` space. Matched by name, so that `gym` is never imported."""
    if isinstance(space, spaces.Space):
        return space
    if isinstance(space, str | int):
        return parse_space(str(space))
    match type(space).__name__:
        case "Box":
            return spaces.Box(space.low, space.high, space.shape, space.dtype)
        case "Discrete":
            return spaces.Discrete(space.n, start=getattr(space, "start", 0))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(space.nvec)
        case "MultiBinary":
            return spaces.MultiBinary(space.n)
        case "Tuple":
            return spaces.Tuple([modern_space(part) for part in space.spaces])
        case "Dict":
            return spaces.Dict({key: modern_space(part) for key, part in space.spaces.items()})
    raise InputError(f"a {type(space).__name__} is not a space; give one, as in --action-space 'Discrete(4)'")


def infer_space(observation: Any) -> spaces.Space:
    """An unbounded space that holds observations like this one."""
    if isinstance(observation, dict):
        return spaces.Dict({key: infer_space(part) for key, part in observation.items()})
    if isinstance(observation, tuple) and any(np.ndim(part) for part in observation):
        return spaces.Tuple([infer_space(part) for part in observation])
    array = np.atleast_1d(observation)
    if array.dtype.kind not in "biuf":
        raise InputError(f"cannot infer a space from the observation {observation!r:.60}; return numbers")
    if array.dtype == np.uint8:
        return spaces.Box(0, 255, array.shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, array.shape, np.float32)


def parse_space(text: str) -> spaces.Space:
    """An action space as typed on the command line: `4`, `Discrete(4)` or `Box(-1, 1, (2,))`."""
    call = re.fullmatch(r"(Discrete|MultiDiscrete|MultiBinary|Box)\((.+?),?\)", text.strip())
    try:
        if not call:
            return spaces.Discrete(int(text))
        arguments = ast.literal_eval(f"({call[2]},)")
        return getattr(spaces, call[1])(*(np.array(a) if isinstance(a, list) else a for a in arguments))
    except (ValueError, SyntaxError, TypeError, AssertionError) as error:
        raise InputError(
            f"{text!r} is not an action space; write Discrete(4), MultiDiscrete([3, 2]) or Box(-1, 1, (2,))"
        ) from error


def call_reset(env: Any, seed: int | None, options: dict[str, Any] | None = None) -> Any:
    """Call a `reset` of any age, handing over the seed in the way it understands."""
    arguments: dict[str, Any] = {"options": options} if options and accepts(env.reset, "options") else {}
    if accepts(env.reset, "seed") and accepts(getattr(env, "unwrapped", env).reset, "seed"):
        arguments["seed"] = seed
    elif seed is not None and callable(getattr(env, "seed", None)):
        env.seed(seed)
    elif seed is not None and hasattr(type(env), "np_random"):
        env.np_random = np.random.default_rng(seed)
    return env.reset(**arguments)


def has_info(result: Any) -> bool:
    """Whether `reset` returned the modern pair."""
    return isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)


def split_done(result: Any) -> tuple[Any, Any, bool, bool, Any]:
    """The five-item form of an old `(observation, reward, done, info)`."""
    observation, reward, done, info = result
    timed_out = isinstance(info, dict) and bool(info.get("TimeLimit.truncated"))
    return observation, reward, bool(done) and not timed_out, bool(done) and timed_out, info


def _conform(observation: Any, space: spaces.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _conform(observation[key], part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_conform, observation, space))
    if isinstance(space, spaces.Box):
        return np.array(observation, dtype=space.dtype, ndmin=min(1, len(space.shape)))
    return observation


def _modern_step(result: Any, space: spaces.Space) -> tuple[Any, float, bool, bool, Any]:
    if len(result) == 3:  # bare classes often leave the info out
        result = (*result, {})
    observation, reward, terminated, truncated, info = split_done(result) if len(result) == 4 else result
    observation = _conform(observation, space)
    return observation, np.asarray(reward, float).item(), bool(terminated), bool(truncated), info or {}


class OldResults(gym.Wrapper):
    """A half-ported env shows its age only in what it returns. This converts such results as they come."""

    @property
    def spec(self) -> Any:  # type: ignore[override]
        """It is no part of the env's recipe."""
        return self.env.spec

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        return result if has_info(result) else (_conform(result, self.observation_space), {})

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        return result if len(result) == 5 else _modern_step(result, self.observation_space)


class LegacyEnv(gym.Env):
    """An old-style env behind today's interface. Give `action_space` where the class declares none."""

    def __init__(
        self, env: Any, action_space: spaces.Space | str | None = None, render_mode: str | None = None
    ) -> None:
        self.env = env
        if action_space is None:
            action_space = getattr(env, "action_space", None)
        if action_space is None:
            raise InputError(
                f"{type(env).__name__} declares no action_space; give one, as in --action-space 'Discrete(4)'"
            )
        self.action_space = modern_space(action_space)
        if not hasattr(getattr(env, "observation_space", None), "contains"):
            first = call_reset(env, None)
            self.observation_space = infer_space(first[0] if has_info(first) else first)
        else:
            self.observation_space = modern_space(env.observation_space)
        metadata = getattr(env, "metadata", {})
        self.metadata = {"render_modes": metadata.get("render.modes", []), **metadata}
        if "video.frames_per_second" in metadata:
            self.metadata["render_fps"] = metadata["video.frames_per_second"]
        self.render_mode = render_mode
        if hasattr(env, "action_masks"):
            self.action_masks = env.action_masks

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        super().reset(seed=seed)
        result = call_reset(self.env, seed, options)
        observation, info = result if has_info(result) else (result, {})
        return _conform(observation, self.observation_space), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Any]:
        result = self.env.step(action.item() if isinstance(action, np.integer) else action)
        return _modern_step(result, self.observation_space)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        render = self.env.render
        takes_mode = accepts(getattr(self.env, "unwrapped", self.env).render, "mode")
        return render(mode=self.render_mode) if takes_mode else render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()
