"""Any action space as a flat vector of controls, which policies and searches can vary freely."""

from typing import Any

import numpy as np
from gymnasium import spaces

from luban.errors import InputError
from luban.spaces.bounds import finite_bounds
from luban.spaces.nesting import Path, built, limits, part_at, simple_spaces


def label(root: str, key: Path, index: Any = ()) -> str:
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
        self._slices: dict[Path, slice] = {}
        low, high, whole, boxed = [], [], [], []
        for key, leaf in simple_spaces(space):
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

    def build(self, vector: np.ndarray) -> Any:
        """A new action of the types that `space.sample()` gives."""
        if () in self._slices:  # the usual case, at every step
            return vector.astype(self.space.dtype).reshape(self.space.shape or ())[()]
        return built(
            self.space, lambda key, leaf: vector[self._slices[key]].astype(leaf.dtype).reshape(leaf.shape)[()]
        )

    def flatten(self, action: Any) -> np.ndarray:
        vector = np.empty(self.size)
        for key, where in self._slices.items():
            vector[where] = np.ravel(part_at(action, key))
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
