"""Walks through `Dict` and `Tuple` spaces, and through the values that they hold."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

Path = tuple[Any, ...]  # the keys and positions that lead to a part


def parts_of(space: Any) -> list[tuple[Any, Any]] | None:
    """The parts of a `Dict` or `Tuple` with their keys, or None for a simple space."""
    if isinstance(space, spaces.Dict):
        return list(space.items())
    return list(enumerate(space)) if isinstance(space, spaces.Tuple) else None


def simple_spaces(space: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each space that holds no other, in the order that masks follow."""
    if (parts := parts_of(space)) is None:
        yield path, space
    for key, part in parts or ():
        yield from simple_spaces(part, (*path, key))


def built(space: Any, make: Callable[[Path, Any], Any], path: Path = ()) -> Any:
    """A value of the space, with `make(path, simple_space)` for each part."""
    if (parts := parts_of(space)) is None:
        return make(path, space)
    values = {key: built(part, make, (*path, key)) for key, part in parts}
    return values if isinstance(space, spaces.Dict) else tuple(values.values())


def part_at(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key]
    return value


def limits(space: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The least and greatest values of a simple space, or None where it is not numeric."""
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return np.asarray(space.start), np.asarray(space.start + space.n - 1)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, int), np.ones(space.shape, int)
    return None


def chosen(space: Any, picks: Any) -> Any:
    """A value of a discrete simple space from its choices, counted from 0."""
    return (np.reshape(picks, space.shape) + getattr(space, "start", 0)).astype(space.dtype)[()]
