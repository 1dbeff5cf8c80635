"""One slot of a vector env as a single env."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate


def declared_mode(env: VectorEnv) -> AutoresetMode:
    return AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))


def batch_of(env: VectorEnv, actions: list[Any]) -> Any:
    space: Any = env.single_action_space
    out: Any = create_empty_array(space, env.num_envs)
    return concatenate(space, actions, out)


def info_of(infos: dict[str, Any], index: int) -> dict[str, Any]:
    """The part of a batched info that belongs to one copy."""
    own = {}
    for key, value in infos.items():
        if not key.startswith("_") and (f"_{key}" not in infos or infos[f"_{key}"][index]):
            if isinstance(value, dict):
                own[key] = info_of(value, index)
            elif isinstance(value, list) or np.ndim(value):
                own[key] = value[index]
    return own


class OneSlot(gym.Env):
    """Sends every slot the same action, and watches one.

    The seed picks the slot, so that a trainer's copies meet them all. `slot` fixes it instead.
    """

    def __init__(self, env: VectorEnv, slot: int | None = None) -> None:
        self.env, self._fixed, self._slot = env, slot is not None, slot or 0
        self.observation_space, self.action_space = env.single_observation_space, env.single_action_space
        self.metadata = {}
        # With no vector wrapper in between, the other slots need not be stepped.
        self._envs = env.envs if type(env) is SyncVectorEnv and slot is None else None

    def _watched(self, observations: Any) -> Any:
        return list(iterate(self.env.observation_space, observations))[self._slot]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        if seed is not None and not self._fixed:
            self._slot = seed % self.env.num_envs
        if self._envs:
            return self._envs[self._slot].reset(seed=seed, options=options)
        observations, infos = self.env.reset(seed=seed)
        return self._watched(observations), info_of(infos, self._slot)

    def step(self, action: Any) -> Any:
        if self._envs:
            return self._envs[self._slot].step(action)
        observations, *outcome, infos = self.env.step(batch_of(self.env, [action] * self.env.num_envs))
        if declared_mode(self.env) is AutoresetMode.DISABLED:
            others = np.logical_or(*outcome[1:]) & (np.arange(self.env.num_envs) != self._slot)
            if others.any():
                self.env.reset(options={"reset_mask": others})
        info = info_of(infos, self._slot)
        observation = info.get("final_obs", self._watched(observations))
        info = {key: value for key, value in info.get("final_info", info).items() if key != "final_obs"}
        return observation, *(part[self._slot] for part in outcome), info

    def close(self) -> None:
        self.env.close()
