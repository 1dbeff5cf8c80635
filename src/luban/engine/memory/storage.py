"""The memory that holds every copy's record, and access to its fields by name."""

import re
from typing import Any, NamedTuple

import numpy as np

from luban.engine.memory.aligned import aligned_zeros
from luban.engine.memory.layout import WORD_BYTES, Grid, Kind, Record, Scalar, stored
from luban.errors import InputError, suggest

Ids = np.ndarray | None  # the numbers of some copies, or all of them


class Place(NamedTuple):
    """Where a field lies within the words `first` to `last` of a record."""

    scalar: Scalar
    first: int
    last: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def within(self, rows: np.ndarray) -> np.ndarray:
        shape, strides = (len(rows), *self.shape), (rows.strides[0], *self.strides)
        return np.ndarray(shape, self.scalar.dtype, rows, self.offset if len(rows) else 0, strides)


Change = tuple[Place, np.ndarray]


class Storage:
    """Blocks of `lanes` copies. Within a block, each word of the record lies together for all its copies."""

    def __init__(self, record: Record, count: int, lanes: int) -> None:
        self.record, self.count, self.lanes = record, count, lanes
        self._places: dict[str, Place] = {}
        self.width = record.dtype.itemsize // WORD_BYTES
        self.words = aligned_zeros((-(-count // lanes), self.width, lanes), np.int64)
        self.words[...] = np.frombuffer(record.defaults.tobytes(), np.int64)[:, None]

    def gather(self, ids: Ids, first: int = 0, last: int | None = None) -> np.ndarray:
        """A new array with the words `first` to `last` of some records, one row for each."""
        if self.count == 1 and ids is None:
            return self.words[:, first:last, 0].copy()
        if ids is not None:
            return np.ascontiguousarray(self.words[ids // self.lanes, first:last, ids % self.lanes])
        rows = self.words[:, first:last].transpose(0, 2, 1).copy()
        return rows.reshape(-1, rows.shape[2])[: self.count]

    def scatter(self, ids: Ids, rows: np.ndarray, first: int = 0) -> None:
        """Write one row of words for each copy, or the same row for all."""
        span = slice(first, first + rows.shape[1])
        if ids is None and (self.lanes == 1 or len(rows) == 1):
            self.words[:, span] = rows[..., None]
        else:
            ids = np.arange(self.count) if ids is None else ids
            self.words[ids // self.lanes, span, ids % self.lanes] = rows

    def get(self, path: str, ids: Ids = None) -> np.ndarray:
        """A field of some copies: `x`, `hero.hp`, `minions[2].hp` or, for every minion, `minions.hp`."""
        place = self.place(path)
        return place.within(self.gather(ids, place.first, place.last)).copy()

    def set(self, path: str, value: Any, ids: Ids = None) -> None:
        self.apply([self.change(path, value, ids)], ids)

    def change(self, path: str, value: Any, ids: Ids) -> Change:
        """Check a new value, so that several can all be checked before any is applied."""
        place = self.place(path)
        values = np.empty((self.count if ids is None else len(ids), *place.shape), place.scalar.dtype)
        try:
            values[...] = stored(place.scalar, value)
        except (TypeError, ValueError) as error:
            raise InputError(f"cannot set {path}: {error}") from None
        return place, values

    def apply(self, changes: list[Change], ids: Ids) -> None:
        for place, values in changes:
            rows = self.gather(ids, place.first, place.last)
            place.within(rows)[...] = values
            self.scatter(ids, rows, place.first)

    def place(self, path: str) -> Place:
        if path not in self._places:
            self._places[path] = _find(self.record, path)
        return self._places[path]


def _find(record: Record, path: str) -> Place:
    kind: Kind = record
    offset = 0
    shape: list[int] = []
    strides: list[int] = []
    for step in path.split("."):
        name, _, brackets = step.partition("[")
        if not isinstance(kind, Record):
            raise InputError(f"{path}: only a struct has a field {name!r}")
        if name not in kind.members:
            raise InputError(f"{kind.cls.__name__} has no field {name!r}. {suggest(name, kind.public_names)}")
        offset, kind = offset + kind.members[name].offset, kind.members[name].kind
        lengths, size = kind.shape if isinstance(kind, Grid) else (), kind.dtype.itemsize
        indices = list(map(int, re.findall(r"-?\d+", brackets)))
        if len(indices) > len(lengths) or any(
            not -n <= i < n for i, n in zip(indices, lengths, strict=False)
        ):
            raise InputError(f"{step} is out of range: the field's shape is {lengths}")
        for axis, length in enumerate(lengths):
            size //= length
            if axis < len(indices):
                offset += indices[axis] % length * size
            else:
                shape, strides = [*shape, length], [*strides, size]
        kind = kind.item if isinstance(kind, Grid) else kind
    if not isinstance(kind, Scalar):
        raise InputError(f"{path} is a struct; name one of its fields: {', '.join(kind.public_names)}")  # type: ignore[union-attr]
    end = (
        offset + kind.dtype.itemsize + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    )
    first, skip = divmod(offset, WORD_BYTES)
    return Place(kind, first, -(-end // WORD_BYTES), skip, tuple(shape), tuple(strides))
