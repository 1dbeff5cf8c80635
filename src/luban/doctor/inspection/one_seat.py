"""One agent of a PettingZoo env as a single env, among others that play at random."""

from typing import Any

import gymnasium as gym
import numpy as np

from luban.doctor.inspection.global_rng import mix
from luban.spaces.masks import mask_of, sample_legal

MOST_WAITS = 1000  # turns of the others, before the agent's episode is cut off


def is_pettingzoo(env: Any) -> bool:
    return hasattr(env, "possible_agents")


def is_in_turns(env: Any) -> bool:
    return hasattr(env, "agent_iter")


def space_of(env: Any, kind: str, agent: Any) -> gym.Space:
    """An agent's `action` or `observation` space."""
    method = getattr(env, f"{kind}_space")
    return method(agent) if callable(method) else getattr(env, f"{kind}_spaces")[agent]


def random_action(env: Any, agent: Any, observation: Any, info: Any, rng: np.random.Generator) -> Any:
    space = space_of(env, "action", agent)
    mask = mask_of(observation, info, None, space)
    return sample_legal(space, mask if mask is not None and mask.any() else None, rng)


def started(env: Any, seed: int | None) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """Reset a parallel env of any age, for its observations and infos."""
    result = env.reset(seed=seed)
    return result if isinstance(result, tuple) else (result, {})


class OneSeat(gym.Env):
    def __init__(self, env: Any, seat: int = 0) -> None:
        self.game, self.env, self.agent = env, getattr(env, "unwrapped", env), env.possible_agents[seat]
        self.observation_space, self.action_space = (
            space_of(env, kind, self.agent) for kind in ("observation", "action")
        )
        self._rng = np.random.default_rng(0)
        self._views: dict[Any, Any] = {}
        self._infos: dict[Any, Any] = {}

    def views(self) -> dict[Any, Any]:
        """What every agent sees now."""
        return (
            {agent: self.game.observe(agent) for agent in self.game.agents}
            if is_in_turns(self.game)
            else self._views
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        if seed is not None:
            self._rng = np.random.default_rng(mix("others", seed))
        if is_in_turns(self.game):
            self.game.reset(seed=seed)
            observation, _, *self._over, info = self._wait()
            return observation, info
        self._views, self._infos = started(self.game, seed)
        for _ in range(MOST_WAITS):  # it may join later
            if self.agent in self._views or not self.game.agents:
                break
            self._views, *_, self._infos = self.game.step(self._others())
        return self._views.get(self.agent), self._infos.get(self.agent, {})

    def step(self, action: Any) -> Any:
        game = self.game
        if is_in_turns(game):
            if not any(self._over):  # the others may have ended it before the agent's first turn
                game.step(action)
            return self._wait()
        before = self._views[self.agent]
        self._views, rewards, terminated, truncated, self._infos = game.step(
            self._others() | {self.agent: action}
        )
        parts: Any = (
            (self._views, before),
            (rewards, 0.0),
            (terminated, False),
            (truncated, False),
            (self._infos, {}),
        )
        return tuple(part.get(self.agent, default) for part, default in parts)

    def _others(self) -> dict[Any, Any]:
        return {
            agent: random_action(self.game, agent, self._views.get(agent), self._infos.get(agent), self._rng)
            for agent in self.game.agents
        }

    def _wait(self) -> Any:
        game = self.game
        for _ in range(MOST_WAITS):
            if game.agent_selection == self.agent:
                return game.last()
            if self.agent not in game.agents:
                break
            observation, _, terminated, truncated, info = game.last()
            mover = game.agent_selection
            game.step(
                None if terminated or truncated else random_action(game, mover, observation, info, self._rng)
            )
        return game.observe(self.agent), 0.0, False, True, {}

    def close(self) -> None:
        self.game.close()
