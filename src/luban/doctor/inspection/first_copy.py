"""One copy of a vector env as a single env, so that every rule can examine it."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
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


class FirstCopy:
    """Sends every copy the same action, and watches the first."""

    def __init__(self, env: VectorEnv) -> None:
        self.env = env
        self.observation_space, self.action_space = env.single_observation_space, env.single_action_space
        self.metadata: dict[str, Any] = {}

    def _first(self, observations: Any) -> Any:
        return next(iterate(self.env.observation_space, observations))

    def reset(self, *, seed: int | None = None) -> tuple[Any, Any]:
        observations, infos = self.env.reset(seed=seed)
        return self._first(observations), info_of(infos, 0)

    def step(self, action: Any) -> tuple[Any, ...]:
        observations, *outcome, infos = self.env.step(batch_of(self.env, [action] * self.env.num_envs))
        if declared_mode(self.env) is AutoresetMode.DISABLED:
            others = np.logical_or(*outcome[1:]) & (np.arange(self.env.num_envs) > 0)
            if others.any():
                self.env.reset(options={"reset_mask": others})
        info = info_of(infos, 0)
        observation = info.get("final_obs", self._first(observations))
        info = {key: value for key, value in info.get("final_info", info).items() if key != "final_obs"}
        return observation, *(part[0] for part in outcome), info

    def close(self) -> None:
        self.env.close()
