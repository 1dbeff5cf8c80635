"""A batch of an ordinary env: compiled where that gives Python's results, and otherwise in Python."""

import inspect
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from luban.adapters.pool import python_batch
from luban.adapters.vector import autoreset_mode_of
from luban.errors import DefinitionError, InputError
from luban.ordinary.instances import global_states
from luban.ordinary.refusals import StaysInPython, holds_handle, recall_refusal, remember_refusal
from luban.spaces.masks import MASK_KEY, mask_method, mask_of

logger = logging.getLogger("luban")


class LeanInfos(gym.Wrapper):
    """Keeps of each info only what training reads. It compiles along with the env."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._masks = mask_method(env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._kept(observation, info)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        kept = self._kept(observation, info)
        if (terminated or truncated) and "is_success" in info:
            kept["is_success"] = bool(info["is_success"])
        return observation, reward, terminated, truncated, kept

    def _kept(self, observation: Any, info: Any) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        if (mask := mask_of(observation, info, self._masks, self.action_space)) is not None:
            kept[MASK_KEY] = mask
        return kept


def _lean(make: Callable[[], gym.Env]) -> gym.Env:
    return LeanInfos(make())


class _FirstOf:
    """Gives an instance that exists already, and then makes new ones. Other processes only make."""

    def __init__(self, make: Callable[[], gym.Env], first: gym.Env | None = None) -> None:
        self._make, self._first = make, first

    def __call__(self) -> gym.Env:
        first, self._first = self._first, None
        return self._make() if first is None else first

    def __reduce__(self) -> tuple[Any, ...]:
        return _FirstOf, (self._make,)


def ordinary_batch(
    target: Any,
    num_envs: int,
    autoreset_mode: AutoresetMode | str,
    lean_infos: bool,
    *,
    compiled: bool | None = None,
    threads: int | None = None,
    **options: Any,
) -> VectorEnv:
    threads = target.settings.get("threads", 1) if threads is None else threads
    for name, number in ("num_envs", num_envs), ("threads", threads):
        if not isinstance(number, int | np.integer) or number < 1:
            raise InputError(f"{name} must be a whole number from 1 up, not {number!r}")
    compiled = target.settings.get("compiled") if compiled is None else compiled
    if compiled not in (True, False, None):
        raise InputError(f"compiled must be true or false, not {compiled!r}")
    make: Callable[[], gym.Env] = partial(target.make, **options)
    mode, causes = autoreset_mode_of(autoreset_mode), tuple[Any, ...]()
    if compiled is not False:
        identity = _identity(target, options)
        first = None
        try:
            if not compiled:
                recall_refusal(identity)
            streams, first = global_states(), make()
            from luban.ordinary.opening import compile_batch

            pair = (LeanInfos(first), partial(_lean, make)) if lean_infos else (first, make)
            return compile_batch(*pair, int(num_envs), mode, threads, streams)
        except StaysInPython as refusal:
            name = getattr(target.creator, "__name__", target.name)
            is_reused = first is not None and not compiled and holds_handle(first)
            if first is not None and not is_reused:
                first.close()
                remember_refusal(identity, refusal, target.creator)
            if compiled:
                raise DefinitionError(f"{name} does not compile. {refusal}") from None
            if identity not in _told:
                logger.warning("%s runs in Python, not compiled. %s", name, refusal)
            _told.add(identity)
            make, causes = _FirstOf(make, first) if is_reused else make, refusal.causes
    batch = python_batch(make, target.creator, num_envs, mode, lean_infos)
    batch.causes = causes  # type: ignore[attr-defined]
    return batch


_told: set[str] = set()


def _identity(target: Any, options: dict[str, Any]) -> str:
    """The same for two batches only if they are of the same code and plain settings."""
    code = getattr(target.creator, "__code__", None)
    with suppress(TypeError, OSError):
        code = inspect.getsourcefile(target.creator), inspect.getsourcelines(target.creator)[1]
    is_nested = "<" in getattr(target.creator, "__qualname__", "<")  # what it encloses may differ
    settings = {**target.settings, **options}
    is_plain = all(isinstance(value, int | float | str | None) for value in settings.values())
    return repr(
        (
            target.name,
            code,
            sorted(settings),
            settings if is_plain else id(settings),
            is_nested and id(target.creator),
        )
    )
