"""Copies of a PettingZoo env, parallel or in turns, as a batch of games."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from luban.adapters.targets import Target
from luban.errors import InputError
from luban.spaces.leaves import join, leaves_of, split, take
from luban.spaces.masks import MASK_KEY, mask_of, sample_legal
from luban.spaces.nesting import part_at
from luban.training.stepping.seating import Seating

_GIVES_PETTINGZOO: dict[Callable[..., Any], bool] = {}


def is_pettingzoo(target: Target) -> bool:
    """A function can be told only by what it builds, which is tried only once PettingZoo is in use."""
    creator, library = target.creator, sys.modules.get("pettingzoo")
    if library is None or target.spec:
        return False
    kinds = library.AECEnv, library.ParallelEnv
    if isinstance(creator, type):
        return issubclass(creator, kinds)
    if creator not in _GIVES_PETTINGZOO:
        env = target.make_raw()
        _GIVES_PETTINGZOO[creator] = isinstance(env, kinds)
        getattr(env, "close", lambda: None)()
    return _GIVES_PETTINGZOO[creator]


class PettingZooGames:
    """An agent that has left sees its last observation and earns nothing, until the last one has left."""

    bots = ("random",)

    def __init__(self, target: Target, copies: int) -> None:
        from pettingzoo import AECEnv
        from pettingzoo.utils.conversions import aec_to_parallel

        self.envs = [target.make_raw() for _ in range(copies)]
        if isinstance(self.envs[0], AECEnv) and self.envs[0].metadata.get("is_parallelizable"):
            self.envs = [aec_to_parallel(env) for env in self.envs]
        first = self.envs[0]
        self.in_turns, self.agents = isinstance(first, AECEnv), list(first.possible_agents)
        self.metadata = first.metadata
        self.seats, self.max_steps = len(self.agents), None
        self.seating = Seating(first, self.agents)
        self.single_observation_space = self.seating.observation_space
        self.single_action_space = self.seating.action_space
        self._action_leaves = list(leaves_of(self.single_action_space))
        self.seen = [[self.seating.blank(seat) for seat in range(self.seats)] for _ in self.envs]
        self.masks: dict[tuple[int, int], np.ndarray] = {}
        self.rng = np.random.default_rng(0)

    def reset(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> Any:
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        for game in np.flatnonzero((options or {}).get("reset_mask", np.ones(len(self.envs)))).tolist():
            env = self.envs[game]
            self.seen[game] = [self.seating.blank(seat) for seat in range(self.seats)]
            first = env.reset(seed=None if seed is None else seed + game)
            self._take_in(game, *(self._views(env) if self.in_turns else first))
        return self._observation(), self._info()

    def step(self, actions: Any) -> Any:
        shape = len(self.envs), self.seats
        rewards, terminated, truncated = np.zeros(shape), np.zeros(shape[0], bool), np.zeros(shape[0], bool)
        leaves = self._action_leaves
        parts = split(leaves, actions)
        for game, env in enumerate(self.envs):
            by_agent = {
                agent: self.seating.action(seat, join(leaves, take(parts, (game, seat))))
                for seat, agent in enumerate(self.agents)
            }
            if self.in_turns:
                seen, paid, cut, infos = self._take_turn(env, by_agent[env.agent_selection])
            else:
                seen, paid, _, cuts, infos = env.step({agent: by_agent[agent] for agent in env.agents})
                cut = any(cuts.values())
            self._take_in(game, seen, infos)
            rewards[game] = [paid.get(agent, 0.0) for agent in self.agents]
            terminated[game], truncated[game] = not (env.agents or cut), cut and not env.agents
        return self._observation(), rewards, terminated, truncated, self._info()

    def suggest(self, bots: Any) -> Any:
        moves = [
            sample_legal(self.single_action_space, self.masks.get((game, seat)), self.rng)
            for game, seat in np.ndindex(len(self.envs), self.seats)
        ]
        return self._stacked(self.single_action_space, moves)

    def get(self, name: str) -> np.ndarray:
        """An attribute of each copy, or what a method such as `state` returns."""
        values = [getattr(env.unwrapped, name) for env in self.envs]
        return np.array([value() if callable(value) else value for value in values])

    def render(self) -> Any:
        return self.envs[0].render()

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _take_turn(self, env: Any, action: Any) -> Any:
        env.step(action)
        (seen, infos), paid, cut = self._views(env), dict(env.rewards), any(env.truncations.values())
        while env.agents and (env.terminations[env.agent_selection] or env.truncations[env.agent_selection]):
            env.step(None)  # PettingZoo's way to take an agent out
        return seen, paid, cut, infos

    @staticmethod
    def _views(env: Any) -> tuple[dict[Any, Any], dict[Any, Any]]:
        return {agent: env.observe(agent) for agent in env.agents}, dict(env.infos)

    def _take_in(self, game: int, seen: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        if strangers := set(seen) - set(self.agents):
            raise InputError(
                f"the env has an agent {strangers.pop()!r} that is not among its possible_agents"
            )
        for seat, agent in enumerate(self.agents):
            if seen.get(agent) is not None:
                self.seen[game][seat] = self.seating.observation(seat, seen[agent])
                given = mask_of(seen[agent], infos.get(agent, {}), None, self.seating.actions[seat])
                if (mask := self.seating.mask(seat, given)) is not None:
                    self.masks[game, seat] = mask

    def _observation(self) -> Any:
        return self._stacked(self.single_observation_space, [each for game in self.seen for each in game])

    def _stacked(self, space: gym.Space, values: list[Any]) -> Any:
        leaves = list(leaves_of(space))
        parts = [
            np.array([part_at(v, leaf.path) for v in values], str if leaf.text else leaf.dtype)
            for leaf in leaves
        ]
        shape = len(self.envs), self.seats
        return join(leaves, [part.reshape(shape + part.shape[1:]) for part in parts])

    def _info(self) -> dict[str, Any]:
        info: dict[str, Any] = {}
        if self.in_turns:
            info["turn"] = np.array([self.agents.index(env.agent_selection) for env in self.envs])
        if self.masks:
            masks = np.ones((len(self.envs), self.seats, len(next(iter(self.masks.values())))), bool)
            for place, mask in self.masks.items():
                masks[place] = mask if mask.any() else True  # a seat that waits may be allowed nothing
            info[MASK_KEY] = masks
        return info
