"""One observation space and one action space for agents whose own may differ, so that one policy serves."""

from typing import Any

import numpy as np
from gymnasium import spaces

from luban.errors import InputError
from luban.spaces.leaves import join, leaves_of


class Seating:
    """Unlike observations are flattened, padded with zeros and followed by a flag for each seat.

    Of unlike actions, an agent takes the first choices or controls.
    """

    def __init__(self, env: Any, agents: list[Any]) -> None:
        self.observations = [env.observation_space(agent) for agent in agents]
        self.actions = [env.action_space(agent) for agent in agents]
        self.actions_differ = any(space != self.actions[0] for space in self.actions)
        self.pads = self.actions_differ or any(space != self.observations[0] for space in self.observations)
        self.observation_space, self.action_space = self.observations[0], self.actions[0]
        if self.pads:
            width = max(map(spaces.flatdim, self.observations)) + len(agents)
            self.observation_space = spaces.Box(-np.inf, np.inf, (width,), np.float32)
        if not self.actions_differ:
            return
        if all(isinstance(space, spaces.Discrete) for space in self.actions):
            self.action_space = spaces.Discrete(max(space.n for space in self.actions))
        elif all(isinstance(space, spaces.Box) and space.is_bounded() for space in self.actions):
            self.action_space = spaces.Box(-1, 1, (max(map(spaces.flatdim, self.actions)),), np.float32)
        else:
            other = next(seat for seat, space in enumerate(self.actions) if space != self.actions[0])
            raise InputError(
                f"one policy plays every agent, but {agents[0]} acts in {self.actions[0]} and "
                f"{agents[other]} in {self.actions[other]}. Actions may differ only if all are Discrete, "
                "or all are bounded Boxes"
            )

    def blank(self, seat: int) -> Any:
        """What an agent sees before it has entered."""
        leaves = list(leaves_of(self.observations[seat]))
        zeros = [np.clip(0, *leaf.bounds()).astype(leaf.dtype).reshape(leaf.shape)[()] for leaf in leaves]
        return self.observation(seat, join(leaves, zeros))

    def observation(self, seat: int, seen: Any) -> Any:
        if not self.pads:
            return seen
        numbers: Any = spaces.flatten(self.observations[seat], seen)
        padded = np.zeros(self.observation_space.shape, np.float32)
        padded[: len(numbers)], padded[seat - len(self.actions)] = numbers, 1
        return padded

    def mask(self, seat: int, given: np.ndarray | None) -> np.ndarray | None:
        if not (self.actions_differ and isinstance(self.action_space, spaces.Discrete)):
            return given
        flags = np.zeros(self.action_space.n, bool)
        flags[: self.actions[seat].n] = True if given is None else given
        return flags

    def action(self, seat: int, chosen: Any) -> Any:
        space = self.actions[seat]
        if not self.actions_differ:
            return chosen
        if isinstance(space, spaces.Discrete):
            return space.start + chosen
        share = (chosen[: space.low.size].reshape(space.shape) + 1) / 2
        return np.clip(space.low + share * (space.high - space.low), space.low, space.high).astype(
            space.dtype
        )
