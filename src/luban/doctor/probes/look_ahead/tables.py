"""The tables of data that an env holds, and copies of the world in which their later rows differ."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from luban.doctor.harness.subject import Subject
from luban.doctor.inspection import attributes
from luban.model.fields import Role

FEWEST_ROWS, MOST_ROWS, MOST_COLUMNS, MOST_TABLES = 20, 2_000_000, 40, 8


@dataclass
class Table:
    name: str
    held: Any  # an array, a list, a DataFrame or a Series
    values: np.ndarray  # [row, column], of its fractional columns

    @contextmanager
    def altered(self, start: int) -> Iterator[None]:
        """Every row from `start` on is moved by about its column's deviation."""
        rows = np.arange(start, len(self.values))[:, None]
        shift = (np.nanstd(self.values, axis=0) + 1e-9) * (
            1 + 0.5 * np.sin(rows + np.arange(self.values.shape[1]))
        )
        self._write(start, self.values[start:] + shift)
        try:
            yield
        finally:
            self._write(start, self.values[start:])

    @property
    def is_writable(self) -> bool:
        return not isinstance(self.held, np.ndarray) or bool(self.held.flags.writeable)

    def _write(self, start: int, rows: np.ndarray) -> None:
        held = self.held
        if isinstance(held, np.ndarray):
            held[start:] = rows.reshape(held[start:].shape)
        elif isinstance(held, list):
            held[start:] = rows[:, 0].tolist()
        elif held.ndim == 1:
            held.iloc[start:] = rows[:, 0].astype(held.dtype)
        else:
            for values, at in zip(rows.T, _fractional(held), strict=True):
                held.iloc[start:, at] = values.astype(held.dtypes.iloc[at])


def _fractional(frame: Any) -> list[int]:
    return [at for at, dtype in enumerate(frame.dtypes) if dtype.kind == "f"]


def _values(held: Any) -> np.ndarray | None:
    is_frame = hasattr(type(held), "iloc")
    if not (is_frame or isinstance(held, list) or (isinstance(held, np.ndarray) and held.ndim in (1, 2))):
        return None
    if not FEWEST_ROWS <= len(held) <= MOST_ROWS or (
        isinstance(held, list) and not all(isinstance(item, float) for item in held)
    ):
        return None
    values = np.asarray(held.iloc[:, _fractional(held)] if is_frame and held.ndim == 2 else held)
    if values.dtype.kind != "f" or not 0 < values[0].size <= MOST_COLUMNS:
        return None
    return values.astype(float).reshape(len(values), -1)


def tables_of(subject: Subject) -> list[Table]:
    lab = subject.lab
    if lab.is_luban:
        declared = {k: v for k, v in lab.target.declarations.items() if v.field.role is Role.TABLE}
        named = {f"self.{k}": lab.target.settings.get(k, v.field.default) for k, v in declared.items()}
    else:
        shared = lab.commons.roots()
        named = {attributes.name_of(path): value for path, value in attributes.walk(subject.roots())} | shared
    found: dict[int, Table] = {}
    for name, held in named.items():
        is_inside = any(name.startswith(f"{table.name}.") for table in found.values())
        if id(held) not in found and not is_inside and (values := _values(held)) is not None:
            found[id(held)] = Table(name, held, values)
    return list(found.values())[:MOST_TABLES]


def is_declared(subject: Subject, name: str) -> bool:
    """Whether the env's `forecasts` names this table or feature as known in advance."""
    owners = (subject.lab.target.luban_class, *attributes.layers(subject.env))
    declared = next(
        (words for owner in owners if (words := getattr(owner, "forecasts", None)) is not None), ()
    )
    words = (
        [declared]
        if isinstance(declared, str)
        else declared
        if isinstance(declared, tuple | list | set)
        else ()
    )
    return any(
        isinstance(word, str) and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", name) for word in words
    )
