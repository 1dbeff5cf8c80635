"""One copy of an env that runs in Python, which behaves the same in whichever process holds it."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from luban.adapters.global_streams import OwnStreams
from luban.spaces.masks import MASK_KEY, mask_method, mask_of

Info = dict[str, Any]


class PythonCopy:
    """The global `random` and `np.random` are its own, and are seeded with it."""

    def __init__(self, make: Callable[[], gym.Env], seed: int, mode: AutoresetMode, lean_infos: bool) -> None:
        self._mode, self._lean_infos, self._has_ended = mode, lean_infos, False
        self._streams = OwnStreams(seed)
        with self._streams:
            self.env = make()
        self._mask_method = mask_method(self.env)

    def run(self, method: str, *arguments: Any) -> Any:
        with self._streams:
            return getattr(self, method)(*arguments)

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        if seed is not None:
            self._streams.seed(seed)
        self._has_ended = False
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._kept(observation, info)

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, Info]:
        if self._has_ended and self._mode is AutoresetMode.NEXT_STEP:
            observation, info = self.reset()
            return observation, 0.0, False, False, info
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._has_ended = terminated or truncated
        info = self._kept(observation, info)
        if self._has_ended and self._mode is AutoresetMode.SAME_STEP:
            final = {"final_obs": deepcopy(observation), "final_info": deepcopy(info)}
            observation, info = self.reset()
            info = final | info
        return observation, reward, terminated, truncated, info

    def call(self, name: str, args: tuple[Any, ...], kwargs: Info) -> Any:
        found = self.env.get_wrapper_attr(name)
        return found(*args, **kwargs) if callable(found) else found

    def set_attr(self, name: str, value: Any) -> None:
        self.env.set_wrapper_attr(name, value)

    def outline(self) -> Info:
        """The env's plain attributes, by which to tell whether another instance is in the same state."""
        plain = int | float | str | np.generic | np.ndarray
        inner = getattr(self.env.unwrapped, "env", self.env.unwrapped)  # an old-style env lies inside
        return {
            name: value
            for name, value in getattr(inner, "__dict__", {}).items()
            if isinstance(value, plain) and np.size(value) <= 1000 and name != "_np_random_seed"
        }

    def close(self) -> None:
        self.env.close()

    def _kept(self, observation: Any, info: Info) -> Info:
        """Batching a whole info is slow, and fails if it is ragged."""
        if not self._lean_infos:
            return info
        mask = mask_of(observation, info, self._mask_method, self.env.action_space)
        kept: Info = {} if mask is None else {MASK_KEY: mask}
        if self._has_ended and "is_success" in info:
            kept["is_success"] = bool(info["is_success"])
        return kept
