"""Takes Gymnasium spaces apart into leaves, which are plain data that a policy file can hold."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from luban.engine.memory.aligned import aligned_zeros
from luban.errors import InputError
from luban.model.actions import Head
from luban.spaces.bounds import OPEN
from luban.spaces.nesting import Path, limits, part_at, simple_spaces
from luban.spaces.text import MOST_WORDS, codes_of, is_text

Arrays = tuple[Any, ...]  # one array per leaf, each [rows, *leaf.shape]


@dataclass(frozen=True)
class Leaf:
    """One array of an observation or action."""

    path: Path  # the keys and positions that lead to it
    shape: tuple[int, ...]
    dtype: str
    discrete: bool  # whether the numbers name choices, where those of a Box measure something
    low: tuple[float, ...]  # one bound for all the numbers, or one for each
    high: tuple[float, ...]
    numbered_dicts: tuple[int, ...] = ()  # the places in `path` where a number is the key of a Dict
    text: bool = False  # whether the numbers are the codes of a text
    # What a policy has seen in play, where the space does not say:
    cues: tuple[tuple[int, str], ...] = ()  # whole texts at place 0, or words at their places
    kinds: int = 0  # of tile

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def name(self, whole: str) -> str:
        return ".".join(map(str, self.path)) or whole

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.broadcast_to(self.low, self.size), np.broadcast_to(self.high, self.size)

    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The bounds, with infinity for those that only stand for it, as the type's largest number does."""
        is_wide_integer = "int" in self.dtype and np.dtype(self.dtype).itemsize >= 4
        endless = float(np.iinfo(self.dtype).max - 2) if is_wide_integer else OPEN
        low, high = self.bounds()
        return np.where(low > -endless, low, -np.inf), np.where(high < endless, high, np.inf)

    def bounded(self) -> np.ndarray:
        """Which of the numbers are bounded on both sides."""
        return np.isfinite(np.subtract(*self.limits()))

    def counts(self) -> list[int]:
        """How many values each number can take."""
        low, high = self.bounds()
        return (high - low + 1).astype(int).tolist()

    def __str__(self) -> str:
        kind = f"choices of {self.counts()}" if self.discrete else f"Box{self.shape}"
        kind = "text" if self.text else kind
        return f"{self.name('')}: {kind}" if self.path else kind


def leaves_of(space: spaces.Space) -> Iterator[Leaf]:
    for path, simple in simple_spaces(space):
        if (ends := limits(simple)) is None and not is_text(simple):
            raise InputError(
                f"cannot train on the space {simple}. Wrap the env so that it uses Box, Discrete, "
                "MultiDiscrete, MultiBinary or Text, or a Dict or Tuple of those"
            )
        path = tuple(key.item() if isinstance(key, np.generic) else key for key in path)
        numbered_dicts = tuple(
            depth
            for depth, key in enumerate(path)
            if isinstance(key, int) and isinstance(part_at(space, path[:depth]), spaces.Dict)
        )
        if ends is None:
            yield Leaf(
                path, (1 + MOST_WORDS,), "float32", False, (0.0,), (np.inf,), numbered_dicts, text=True
            )
            continue
        shape, discrete = tuple(map(int, simple.shape or ())), not isinstance(simple, spaces.Box)
        yield Leaf(path, shape, str(simple.dtype), discrete, _brief(ends[0]), _brief(ends[1]), numbered_dicts)


def _brief(bound: Any) -> tuple[float, ...]:
    numbers = np.ravel(bound).astype(float)
    return tuple((numbers[:1] if (numbers == numbers[0]).all() else numbers).tolist())


def split(leaves: Sequence[Leaf], value: Any) -> Arrays:
    """The arrays inside an observation or action."""
    return tuple((codes_of if leaf.text else np.asarray)(part_at(value, leaf.path)) for leaf in leaves)


def join(leaves: Sequence[Leaf], parts: Sequence[Any], depth: int = 0) -> Any:
    """The reverse of `split`."""
    if len(leaves[0].path) == depth:
        return parts[0]
    groups: dict[str | int, list[int]] = {}
    for index, leaf in enumerate(leaves):
        groups.setdefault(leaf.path[depth], []).append(index)
    joined = {
        key: join([leaves[i] for i in members], [parts[i] for i in members], depth + 1)
        for key, members in groups.items()
    }
    is_tuple = isinstance(leaves[0].path[depth], int) and depth not in leaves[0].numbered_dicts
    return tuple(joined.values()) if is_tuple else joined


def choice_space(leaf: Leaf) -> spaces.Space | None:
    """A space with the leaf's choices, by which to read its mask."""
    if not leaf.discrete:
        return None
    is_binary = leaf.dtype == "int8" and (leaf.low, leaf.high) == ((0,), (1,))
    return spaces.MultiBinary(leaf.shape) if is_binary and leaf.shape else spaces.MultiDiscrete(leaf.counts())


def heads_of(leaves: Sequence[Leaf]) -> tuple[Head, ...]:
    """Heads for an action space that comes with no layout. Masks follow one another in a row."""
    heads, start = [], 0
    for leaf in leaves:
        name = leaf.name("action")
        if not leaf.discrete:
            heads.append(Head(name, leaf.size, False, is_vector=True))
            continue
        for index, count in enumerate(leaf.counts()):
            label = f"{name}[{index}]" if leaf.shape else name
            heads.append(Head(label, count, True, mask_start=start, mask_shape=(count,)))
            start += count
    return tuple(heads)


def take(arrays: Arrays, index: Any) -> Arrays:
    return tuple(array[index] for array in arrays)


def storage_for(leaves: Sequence[Leaf], *rows: int) -> Arrays:
    """Zeroed arrays in the narrow types that the networks read."""
    return tuple(aligned_zeros((*rows, *leaf.shape), _narrow_type(leaf)) for leaf in leaves)


def _narrow_type(leaf: Leaf) -> str:
    if not leaf.dtype.endswith("64"):
        return leaf.dtype
    return "int32" if leaf.discrete else "float32"
