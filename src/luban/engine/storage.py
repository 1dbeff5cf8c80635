"""The memory that holds every copy's record, and access to its fields by name."""

import re
from typing import Any

import numpy as np

from luban.engine.layout import WORD_BYTES, Grid, Kind, Record, Scalar, stored
from luban.errors import InputError, suggest

CACHE_LINE_WORDS = 8
Ids = np.ndarray | None  # the numbers of some copies, or all of them


class Storage:
    """Blocks of `lanes` copies. Within a block, each word of the record lies together for all its copies."""

    def __init__(self, record: Record, count: int, lanes: int) -> None:
        self.record, self.count, self.lanes = record, count, lanes
        self.width = record.dtype.itemsize // WORD_BYTES
        size = -(-count // lanes) * lanes * self.width
        raw = np.empty(size + CACHE_LINE_WORDS, np.int64)
        skip = -raw.ctypes.data // WORD_BYTES % CACHE_LINE_WORDS
        self.words = raw[skip : skip + size].reshape(-1, self.width, lanes)
        self.words[...] = np.frombuffer(record.defaults.tobytes(), np.int64)[:, None]

    def gather(self, ids: Ids, first: int = 0, last: int | None = None) -> np.ndarray:
        """A new array with the words `first` to `last` of some records, one row for each."""
        if ids is not None:
            return np.ascontiguousarray(self.words[ids // self.lanes, first:last, ids % self.lanes])
        rows = self.words[:, first:last].transpose(0, 2, 1).copy()
        return rows.reshape(-1, rows.shape[2])[: self.count]

    def scatter(self, ids: Ids, rows: np.ndarray, first: int = 0) -> None:
        ids = np.arange(self.count) if ids is None else ids
        self.words[ids // self.lanes, first : first + rows.shape[1], ids % self.lanes] = rows

    def get(self, path: str, ids: Ids = None) -> np.ndarray:
        """A field of some copies: `x`, `hero.hp`, `minions[2].hp` or, for every minion, `minions.hp`."""
        return self._field(path, ids)[0].copy()

    def set(self, path: str, value: Any, ids: Ids = None) -> None:
        field, scalar, rows, first = self._field(path, ids)
        try:
            field[...] = stored(scalar, value)
        except (TypeError, ValueError) as error:
            raise InputError(f"cannot set {path}: {error}") from None
        self.scatter(ids, rows, first)

    def _field(self, path: str, ids: Ids) -> tuple[np.ndarray, Scalar, np.ndarray, int]:
        """A view of the field inside a gathered copy of the words that hold it."""
        names = path.split(".")
        top = _member(self.record, names[0])
        first, skip = divmod(top.offset, WORD_BYTES)
        rows = self.gather(ids, first, -(-(top.offset + top.kind.dtype.itemsize) // WORD_BYTES))
        field = np.ndarray(len(rows), top.kind.dtype, rows, skip if len(rows) else 0, rows.strides[:1])
        kind: Kind = self.record
        for depth, name in enumerate(names):
            if not isinstance(kind, Record):
                raise InputError(f"{'.'.join(names[:depth])} is not a struct, so it has no field {name!r}")
            kind = _member(kind, name).kind
            field = field[name.partition("[")[0]] if depth else field
            indices = tuple(map(int, re.findall(r"-?\d+", name.partition("[")[2])))
            shape = kind.shape if isinstance(kind, Grid) else ()
            if len(indices) > len(shape) or any(
                not -n <= i < n for i, n in zip(indices, shape, strict=False)
            ):
                raise InputError(f"{name} is out of range: the field's shape is {shape}")
            field = field[(slice(None),) * (field.ndim - len(shape)) + indices]
            kind = kind.item if isinstance(kind, Grid) else kind
        if isinstance(kind, Record):
            raise InputError(f"{path} is a struct; name one of its fields: {', '.join(kind.public_names)}")
        assert isinstance(kind, Scalar)
        return field, kind, rows, first


def _member(record: Record, name: str) -> Any:
    name = name.partition("[")[0]
    if name not in record.members:
        raise InputError(f"{record.cls.__name__} has no field {name!r}. {suggest(name, record.public_names)}")
    return record.members[name]
