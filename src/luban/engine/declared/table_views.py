"""A table with named columns, as the rules see it when they run uncompiled."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from luban.engine.declared import calendar
from luban.engine.memory.layout import Table
from luban.engine.memory.views import Numbers, numbers
from luban.tables.named import Heading, place_of


@dataclass(frozen=True, order=True)
class TimeCell:
    _seconds: float

    def __getattr__(self, name: str) -> Any:
        if name in calendar.METHODS:
            return lambda: calendar.METHODS[name](self._seconds)
        if name not in calendar.ATTRIBUTES:
            raise AttributeError(f"a time has no attribute {name}; it has {', '.join(calendar.ATTRIBUTES)}")
        return calendar.ATTRIBUTES[name](self._seconds)


class CategoryCell(str):
    code: int


class NamedNumbers(Numbers):
    """The table, one of its rows or, with `is_column`, one of its columns."""

    headings: tuple[Heading, ...] = ()
    is_column = False

    def __getitem__(self, index: Any) -> Any:
        if not self.headings:
            return super().__getitem__(index)
        if isinstance(index, tuple) and len(index) == 2 and isinstance(index[1], str):
            return self[index[1]][index[0]]
        if isinstance(index, str):
            heading = self.headings[place := place_of(self.headings, index)]
            found = super().__getitem__((slice(None), place) if self.ndim == 2 else place)
            return _named(found, (heading,), True) if self.ndim == 2 else _cell(heading, found)
        found = super().__getitem__(index)
        if isinstance(index, int | np.integer | slice) and (self.ndim == 2 or self.is_column):
            is_array = isinstance(found, np.ndarray)
            return (
                _named(found, self.headings, self.is_column) if is_array else _cell(self.headings[0], found)
            )
        return found

    def __getattr__(self, name: str) -> Any:
        if self.is_column or name not in [heading.name for heading in self.headings]:
            raise AttributeError(f"this array has no attribute or column {name}")
        return self[name]

    def __iter__(self) -> Any:
        """As when compiled, a loop gives plain numbers and rows."""
        return (Numbers.__getitem__(self, index) for index in range(len(self)))


def table_view(array: np.ndarray, table: Table, name: str) -> Numbers:
    view = numbers(np.asarray(array), table.item, name)
    return _named(view, table.headings, False) if table.headings else view


def _named(array: Numbers, headings: tuple[Heading, ...], is_column: bool) -> Numbers:
    view = array.view(NamedNumbers)
    view.headings, view.is_column = headings, is_column
    return view


def _cell(heading: Heading, number: Any) -> Any:
    if heading.kind == "category":
        cell = CategoryCell(heading.labels[int(number)])
        cell.code = int(number)
        return cell
    return TimeCell(float(number)) if heading.kind == "time" else number
