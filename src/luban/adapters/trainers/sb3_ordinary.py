"""A batch of an ordinary env as a Stable-Baselines3 `VecEnv`."""

import time
from typing import Any

import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from luban.adapters.targets import Target
from luban.adapters.trainers.ordinary import OrdinaryCopies
from luban.errors import InputError

HARMLESS = ("compute_reward", "render")  # methods that change nothing, and so may run on every copy


class OrdinarySB3Env(VecEnv):
    """Behaves as a `DummyVecEnv` of single envs inside `Monitor`."""

    reset_infos: list[dict[str, Any]]

    def __init__(self, target: Target, num_envs: int = 1, seed: int | None = None, **options: Any) -> None:
        self._copies = OrdinaryCopies(target, num_envs, options)
        envs = self._copies.envs
        super().__init__(num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata, self.compiled = envs.metadata, envs.unwrapped.compiled
        self._returns, self._lengths, self._made_at = np.zeros(num_envs), np.zeros(num_envs, int), time.time()
        if seed is not None:
            self.seed(seed)

    def reset(self) -> Any:
        seeds = None if self._seeds[0] is None else self._seeds
        if any(options != self._options[0] for options in self._options):
            self._copies.reset(None, seeds)
            for index, options in enumerate(self._options):
                self.reset_infos[index] = self._copies.reset(index, seeds, options)[index]
        else:
            self.reset_infos = self._copies.reset(None, seeds, self._options[0])
        self._returns[:], self._lengths[:] = 0, 0
        self._reset_seeds()
        self._reset_options()
        return self._copies.observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        copies = self._copies
        rewards, terminated, truncated, infos = copies.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        if len(ended := np.flatnonzero(terminated | truncated)):
            seconds, lasts, firsts = (
                time.time() - self._made_at,
                copies.observation_of(ended),
                copies.reset(ended),
            )
            for index, last in zip(ended.tolist(), lasts, strict=True):
                episode = {"r": self._returns[index].item(), "l": self._lengths[index].item(), "t": seconds}
                infos[index] |= {"terminal_observation": last, "episode": episode}
                infos[index]["TimeLimit.truncated"] = not terminated[index]
                self.reset_infos[index] = firsts[index]
            self._returns[ended], self._lengths[ended] = 0, 0
        return copies.observations, rewards.astype(np.float32), terminated | truncated, infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name == "action_masks":
            return [lambda i=i: self._copies.masks()[i] for i in self._copies.numbers(indices)]
        return self._copies.get_attr(attr_name, indices)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._copies.set_attr(attr_name, value, indices)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        ids = self._copies.numbers(indices)
        if method_name == "action_masks":
            return self._copies.masks()[ids]
        if len(set(ids)) < self.num_envs and method_name not in HARMLESS:
            raise InputError(f"a vector env calls {method_name} on every copy, so leave out `indices`")
        results = self._copies.envs.unwrapped.call(method_name, *args, **kwargs)
        return [results[index] for index in ids]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [wrapper_class is Monitor] * len(self._copies.numbers(indices))

    def get_images(self) -> list[np.ndarray | None]:
        return list(self._copies.envs.render()) if self.render_mode == "rgb_array" else [None] * self.num_envs

    def close(self) -> None:
        self._copies.envs.close()
