"""An array that knows its columns' names and its rows' times."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from luban.errors import InputError, suggest

MICROSECONDS = "datetime64[us]"


class Heading(NamedTuple):
    """A time is held as seconds since 1970 by the local clock, and a category as its place in `labels`."""

    name: str
    kind: Literal["number", "whole", "time", "category"] = "number"
    labels: tuple[str, ...] = ()


class Times(NamedTuple):
    local: np.ndarray  # what a clock on the wall shows
    steady: np.ndarray  # UTC where the time zone is known, so that a change of clocks is no gap


class TableColumn(NamedTuple):
    heading: Heading
    numbers: np.ndarray
    times: Times | None = None


class NamedTable(np.ndarray):
    """Whatever is made from it knows neither names nor times."""

    headings: tuple[Heading, ...] = ()
    times: Times | None = None

    def __new__(cls, numbers: Any, headings: Sequence[Any] = (), times: Any = None) -> "NamedTable":
        table = np.asarray(numbers).view(cls)
        table.headings = tuple(Heading(name, kind, tuple(labels)) for name, kind, labels in headings)
        table.times = times and Times(*times)
        return table

    @classmethod
    def of(cls, columns: Sequence[TableColumn], times: Times | None = None) -> "NamedTable":
        """Its times are those of its first column of dates, or else `times`."""
        numbers = np.column_stack([column.numbers for column in columns])
        numbers.flags.writeable = False
        times = next((column.times for column in columns if column.times), times)
        return cls(numbers, [column.heading for column in columns], times)

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[(..., place_of(self.headings, index)) if isinstance(index, str) else index]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return NamedTable, (np.asarray(self), self.headings, self.times)

    def to_frame(self) -> Any:
        import pandas as pd

        columns: dict[str, Any] = {}
        for heading, numbers in zip(self.headings, np.asarray(self).T, strict=True):
            if heading.kind == "time":
                numbers = times_of(numbers)
            elif heading.kind != "number":
                numbers = numbers.astype(np.int64)
            columns[heading.name] = np.array(heading.labels)[numbers] if heading.labels else numbers
        return pd.DataFrame(columns)


def rows_of(table: np.ndarray, start: int, stop: int) -> np.ndarray:
    """A view of some rows, which keeps their names and times."""
    if not isinstance(table, NamedTable):
        return table[start:stop]
    return NamedTable(table[start:stop], table.headings, table.times and [t[start:stop] for t in table.times])


def place_of(headings: Sequence[Heading], name: str) -> int:
    names = [heading.name for heading in headings]
    if name not in names:
        known = suggest(name, names) if names else "Its columns have no names: give it a DataFrame or a file"
        raise InputError(f"the table has no column {name!r}. {known}")
    return names.index(name)


def time_column(name: str, times: Times) -> TableColumn:
    return TableColumn(Heading(name, "time"), times.local.astype(np.int64) / 1e6, times)


def times_of(seconds: np.ndarray) -> np.ndarray:
    return np.round(seconds * 1e6).astype(np.int64).view(MICROSECONDS)
