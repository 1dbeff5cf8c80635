"""Any action space as a flat vector of controls, which policies and searches can vary freely."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from luban.errors import InputError
from luban.spaces.bounds import finite_bounds

Key = tuple[Any, ...]


def leaves(space: spaces.Space, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """The simple spaces inside Dict and Tuple spaces, each with the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for name, part in parts:
            yield from leaves(part, (*key, name))
    else:
        yield key, space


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


def label(root: str, key: Key, index: Any = ()) -> str:
    position = f"[{', '.join(str(i) for i in index)}]" if len(index) else ""
    return root + "".join(f"[{part!r}]" for part in key) + position


def plain(value: Any) -> Any:
    """The value in JSON's types."""
    if isinstance(value, dict):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return [plain(part) for part in value]
    return np.asarray(value).tolist()


class Controls:
    def __init__(self, space: spaces.Space, given_names: Any = None) -> None:
        self.space = space
        self.names: list[str] = []
        self._slices: dict[Key, slice] = {}
        low, high, whole, boxed = [], [], [], []
        for key, leaf in leaves(space):
            if (ends := limits(leaf)) is None:
                raise InputError(f"cannot explore an action space that holds a {type(leaf).__name__}")
            self._slices[key] = slice(len(self.names), len(self.names) + ends[0].size)
            self.names += [label("action", key, index) for index in np.ndindex(ends[0].shape)]
            low += ends[0].ravel().tolist()
            high += ends[1].ravel().tolist()
            whole += [leaf.dtype.kind != "f"] * ends[0].size
            boxed += [isinstance(leaf, spaces.Box)] * ends[0].size
        self.size = len(self.names)
        if isinstance(given_names, list | tuple) and len(given_names) == self.size > 1:
            self.names = [f"{name} ({given})" for name, given in zip(self.names, given_names, strict=True)]
        self.declared = np.array([low, high], float)
        self.low, self.high = finite_bounds(*self.declared)
        self.whole, self.boxed = np.array(whole, bool), np.array(boxed, bool)
        self.zero = np.clip(0.0, self.low, self.high)
        self._span = self.high - self.low + self.whole
        self._any_whole = bool(self.whole.any())
        # Options per head, where the space is one that masks apply to.
        maskable = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        self.heads: list[int] = self._span.astype(int).tolist() if maskable else []

    def build(self, vector: np.ndarray, space: Any = None, key: Key = ()) -> Any:
        """A new action of the types that `space.sample()` gives."""
        space = self.space if space is None else space
        if key in self._slices:
            return vector[self._slices[key]].astype(space.dtype).reshape(space.shape)[()]
        if isinstance(space, spaces.Dict):
            return {name: self.build(vector, part, (*key, name)) for name, part in space.items()}
        return tuple(self.build(vector, part, (*key, i)) for i, part in enumerate(space))

    def flatten(self, action: Any) -> np.ndarray:
        vector = np.empty(self.size)
        for key, where in self._slices.items():
            part = action
            for name in key:
                part = part[name]
            vector[where] = np.ravel(part)
        return vector

    def random(self, rng: np.random.Generator) -> np.ndarray:
        vector = self.low + rng.random(self.size) * self._span
        return np.where(self.whole, np.floor(vector), vector) if self._any_whole else vector

    def extreme(self, rng: np.random.Generator) -> np.ndarray:
        """Continuous controls at a bound or at zero; the others at random."""
        corner = np.choose(rng.integers(5, size=self.size) // 2, [self.low, self.high, self.zero])
        return np.where(self.boxed, corner, self.random(rng))

    def constants(self) -> list[np.ndarray]:
        """The plainest actions, zero first."""
        options = [self.zero, self.low, self.high]
        for i in range(min(self.size, 8)):
            if self.whole[i]:
                values = np.unique(np.linspace(self.low[i], self.high[i], 8).round())
            else:
                values = np.array([self.low[i], self.high[i]])
            options += [np.where(np.arange(self.size) == i, value, self.zero) for value in values]
        return list({(option + 0.0).tobytes(): option for option in options}.values())

    def legalise(
        self, vector: np.ndarray, mask: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Replace each forbidden choice by a random legal one or, without `rng`, the first."""
        vector, start = vector.copy(), 0
        for head, count in enumerate(self.heads):
            allowed = mask[start : start + count]
            if not allowed[int(vector[head] - self.low[head])] and (legal := np.flatnonzero(allowed)).size:
                vector[head] = self.low[head] + legal[rng.integers(legal.size) if rng else 0]
            start += count
        return vector

    def show(self, vector: np.ndarray) -> str:
        values = ", ".join(f"{value:.3g}" for value in vector[:8]) + (", ..." if self.size > 8 else "")
        return values if isinstance(self.space, spaces.Discrete) else f"[{values}]"
