"""What a search needs of an env: spare copies that can be loaded, stepped and saved."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from luban.errors import InputError


class CannotSearch(InputError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"search cannot serve {name}: {reason}")
        self.reason = reason


class Seen(NamedTuple):
    """Some copies after a step. Observations and actions are an array, or a dict or tuple of arrays."""

    obs: Any  # [rows, seats, ...]
    masks: np.ndarray  # [rows, seats, flags] int8
    turn: np.ndarray  # [rows]
    rewards: np.ndarray  # [rows, seats], without shaping
    ended: np.ndarray  # [rows]

    def movers(self, rows: np.ndarray) -> tuple[Any, np.ndarray]:
        """The observation and mask of the seat that is to move."""
        seats = rows, self.turn[rows]
        return mapped(lambda part: part[seats], self.obs), self.masks[seats]


class Simulator(Protocol):
    """A state is a row of int64, and never holds the env's true random stream.

    `ids` are distinct numbers of spare copies."""

    name: str
    seats: int
    choices: int  # of an action that is one Discrete; 0 for any other
    is_decisive: bool  # the only reward comes at the end: 1 for the winner and -1 for the others
    redraws: bool  # whether the class says how to redraw what the mover cannot see

    def states_of(self, env: Any, masks: Any = None) -> np.ndarray:
        """Those of a live env of the same kind, which is left as it is. `masks` serve one that keeps none."""

    def load(self, states: np.ndarray, streams: np.ndarray) -> None:
        """Make the first copies these states, each with the random stream that its number starts."""

    def save(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The states of the first copies, and whether each has drawn a random number since `load`."""

    def look(self, count: int, redraw: bool = False) -> Seen:
        """The first copies as they are or, with `redraw`, after drawing anew what the mover cannot see."""

    def step(self, ids: np.ndarray, actions: Any) -> Seen:
        """One action for each copy, which is that of the seat to move."""

    def play_out(self, ids: np.ndarray) -> np.ndarray:
        """For a game: finish it with random moves, and give what is earned meanwhile as [ids, seats]."""

    def random_actions(self, rng: np.random.Generator, masks: np.ndarray) -> Any: ...

    def secret(self) -> str | None:
        """Something that decides the outcome and that an agent cannot see, if any is found."""


def fresh_streams(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.bit_generator.random_raw(count).view(np.int64)


def mapped(function: Any, first: Any, *others: Any) -> Any:
    """Apply a function to each array of an observation or action."""
    if isinstance(first, dict):
        return {key: mapped(function, first[key], *(other[key] for other in others)) for key in first}
    if isinstance(first, tuple):
        return tuple(mapped(function, *parts) for parts in zip(first, *others, strict=True))
    return function(first, *others)


def as_rows(value: Any) -> np.ndarray:
    """All the numbers of a batch of observations or actions, as [rows, numbers]."""
    parts: list[np.ndarray] = []
    mapped(lambda part: parts.append(np.reshape(part, (len(part), -1))), value)
    return np.concatenate(parts, 1, dtype=float)
