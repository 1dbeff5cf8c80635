"""One env of any kind, as a tool that plays it sees it."""

from typing import Any

import gymnasium as gym
import numpy as np

from luban.adapters.base import BatchView
from luban.spaces.masks import mask_method, mask_of, sample_legal


def declared_limit(env: Any) -> int | None:
    """The most steps in an episode of an env, a vector env or a batch of games, where it says."""
    inner = getattr(env, "unwrapped", env)
    if isinstance(env, gym.Env) and env.has_wrapper_attr("_max_episode_steps"):
        return env.get_wrapper_attr("_max_episode_steps")
    if isinstance(inner, BatchView):
        return inner.batch.limit
    if hasattr(inner, "seats"):
        return getattr(inner, "max_steps", None)
    try:
        return inner.get_attr("_max_episode_steps")[0]
    except AttributeError:
        return None


class PlayedEnv(gym.Wrapper):
    """Remembers the last observation and info, so that the mask can be asked for at any time."""

    observation: Any
    info: dict[str, Any]

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        # Luban's own view of the env, which names its parts.
        self.view: Any = env.unwrapped if isinstance(env.unwrapped, BatchView) else None
        self._method = None if self.view else mask_method(env)
        self._shaping_before = 0.0

    def reset(self, **arguments: Any) -> Any:
        self.observation, self.info = self.env.reset(**arguments)
        return self.observation, self.info

    def step(self, action: Any) -> Any:
        self._shaping_before = self._shaping_so_far()
        self.observation, *_, self.info = result = self.env.step(action)
        return result

    def mask(self) -> np.ndarray | None:
        return mask_of(self.observation, self.info, self._method, self.action_space)

    def random_action(self, rng: np.random.Generator) -> Any:
        """A legal one."""
        if self.view:
            return self.view.sample_action(rng)
        return sample_legal(self.action_space, self.mask(), rng)

    def shaping(self) -> float:
        """The part of the last reward that a `potential` paid."""
        return self._shaping_so_far() - self._shaping_before

    def _shaping_so_far(self) -> float:
        return self.info.get("reward_terms", {}).get("shaping", 0.0) if self.view else 0.0
