"""A batch of a Luban class as a Stable-Baselines3 `VecEnv`."""

import time
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from luban.adapters.base import ENDED, REWARD, TERMINATED, Rules, first_of
from luban.adapters.per_copy import Info, SeparateCopies, by_copy
from luban.engine.batch import Rows
from luban.errors import InputError


class SB3Env(SeparateCopies, VecEnv):
    """Behaves as a `DummyVecEnv` of single envs inside `Monitor`. Every array returned is the caller's."""

    def __init__(
        self,
        rules: Rules,
        num_envs: int = 1,
        seed: int | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self._open_copies(rules, num_envs, render_mode, options)
        self._refuse_mixed_actions("Stable-Baselines3")
        metadata = self.metadata
        super().__init__(self.batch.count, self.single_observation_space, self.single_action_space)
        self.metadata = metadata
        self._has_choices = self.action_layout.heads[0].discrete
        self._returns, self._began = np.zeros(self.num_envs), [0] * self.num_envs
        self._clock, self._made_at = 0, time.time()
        if seed is not None:
            self.seed(seed)

    def reset(self) -> Any:
        if len(self._options) != self.num_envs:
            raise InputError(f"set_options takes one dict, or one for each of the {self.num_envs} copies")
        self._follow_trainer()
        if any(self._options):
            for index, (seed, fields) in enumerate(zip(self._seeds, self._options, strict=True)):
                self._reset_one(index, seed, fields)
            rows = self.batch.show()
        else:
            rows = self.batch.reset(None, self._seeds)
        self.reset_infos = self._infos(rows)
        self._returns[:], self._began = 0.0, [self._clock] * self.num_envs
        self._reset_seeds()
        self._reset_options()
        if self.render_mode == "human":
            self.viewer.show()
        return self.observation_in(rows)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[Info]]:
        rows, any_ended = self.batch.step(self._actions)
        self._clock += 1
        self._returns += rows[REWARD]
        infos = self._infos(rows)
        if any_ended:
            self._end_episodes(rows, infos)
        if self.render_mode == "human":
            self.viewer.show()
        return self.observation_in(rows), rows[REWARD].astype(np.float32), rows[ENDED], infos

    def _end_episodes(self, rows: Rows, infos: list[Info]) -> None:
        ids = rows[ENDED].nonzero()[0]
        ended = ids.tolist()
        self._add_totals([infos[index] for index in ended], rows, ids)
        clock, seconds, began = self._clock, time.time() - self._made_at, self._began
        # A memoryview reads one number far faster than an array does.
        returns, terminated = self._returns.data, rows[TERMINATED].data
        for index, last in zip(ended, self.restart(rows, ids), strict=False):
            info = infos[index]
            info["terminal_observation"] = last
            info["TimeLimit.truncated"] = not terminated[index]
            info["episode"] = {"r": returns[index], "l": clock - began[index], "t": seconds}
            returns[index], began[index] = 0.0, clock  # type: ignore[call-overload]
        for key, column in self._own_infos:
            for index, value in zip(ended, by_copy(rows[column][ids]), strict=True):
                self.reset_infos[index] = self.reset_infos[index] | {key: value}

    def action_masks(self, indices: Any = None) -> np.ndarray:
        """For each copy, one run of flags for each head, as MaskablePPO asks for them."""
        masks = self._masks(self.batch.show())
        return masks if indices is None else masks[self._numbers(indices)]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """A field, a setting or an attribute of the single env, for each copy."""
        if attr_name == "action_masks" and self._has_choices:
            return [lambda i=i: self.action_masks(i)[0] for i in self._numbers(indices).tolist()]
        return self._read(attr_name, indices)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """A field changes at once, and a setting from each copy's next episode on."""
        self._write(attr_name, value, indices)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        """Call a method of the single env, or a helper of the author's, on each copy."""
        if method_name == "action_masks" and self._has_choices:
            return self.action_masks(indices)
        if method_name == "get_wrapper_attr":
            return self.get_attr(args[0], indices)
        if method_name == "set_wrapper_attr":
            self.set_attr(args[0], args[1], indices)
            return [True] * len(self._numbers(indices))
        call = self._reset_one if method_name == "reset" else partial(self._call_one, method_name)
        return [call(index, *args, **kwargs) for index in self._numbers(indices).tolist()]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [wrapper_class is Monitor] * len(self._numbers(indices))

    def get_images(self) -> list[np.ndarray | None]:
        return self.env_method("render") if self.render_mode == "rgb_array" else [None] * self.num_envs

    def render(self, mode: str | None = None) -> Any:
        return self._render() if self.render_mode == "human" else super().render(mode)

    def close(self) -> None:
        self._close()

    def _reset_one(self, index: int, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        rows = self.batch.reset(index, None if seed is None else np.full(self.num_envs, seed), options)
        self._returns[index], self._began[index] = 0.0, self._clock
        return first_of(self.observation_in(rows)), self._infos(rows)[0]
