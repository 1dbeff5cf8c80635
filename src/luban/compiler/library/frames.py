"""Reading a DataFrame that no code changes, by row or by column. Each column is an array."""

from typing import Any

import numpy as np

from luban.compiler.knowledge.objects import Parts
from luban.compiler.library.labels import Cells
from luban.compiler.operations.objects import is_constant, leave
from luban.compiler.operations.registry import folded, methods_of

ALL = slice(None)


def _numbers(part: Any) -> Any:
    values = part.to_numpy()
    return np.array(values, order="C") if values.dtype.kind in "biuf" else None


@folded
def _column(frame: Any, name: Any) -> Any:
    """None unless it holds numbers. A list of names gives a table."""
    names = list(name) if isinstance(name, list | tuple) else name
    is_known = all(one in frame.columns for one in (names if isinstance(names, list) else [names]))
    return _numbers(frame[names]) if is_known and frame.columns.is_unique else None


@folded
def _other_column(frame: Any, name: Any) -> Any:
    """None unless it is one column, of text, dates or the like."""
    is_one = isinstance(name, str | int) and name in frame.columns and frame.columns.is_unique
    return frame[name].array if is_one and _numbers(frame[name]) is None else None


@folded
def _other_items(series: Any) -> Any:
    return series.array if _numbers(series) is None else None


@folded
def _whole(frame: Any) -> Any:
    return _numbers(frame)


@folded
def _names(frame: Any) -> Any:
    return tuple(frame.columns)


@folded
def _length(frame: Any) -> int:
    return len(frame)


@folded
def _first_label(frame: Any) -> Any:
    """Where the labels count up by one, the first; otherwise None."""
    index = frame.index
    is_counted = index.dtype.kind in "iu" and len(index) and (np.diff(index) == 1).all()
    return int(index[0]) if is_counted else None


@folded
def _row_type(frame: Any) -> Any:
    """A row of numbers takes one dtype; beside text, each item keeps its own."""
    return frame.iloc[0].dtype.type if len(frame) and frame.iloc[0].dtype != object else None


def _known(values: Any) -> Any:
    if values is None:
        leave("only columns of numbers compile")
    return values


def _named(frame: Any, name: Any) -> Any:
    if isinstance(name, str) and not is_constant(name):
        for known in _names(frame):
            if known == name:
                return _values(frame, known)
        leave()
    return _values(frame, tuple(name) if isinstance(name, list) else name)


def _values(frame: Any, name: Any) -> Any:
    others = _other_column(frame, name)
    return _known(_column(frame, name)) if others is None else Cells(others)


def _place(frame: Any, label: Any) -> Any:
    """The position of a label, or of a slice of labels, which includes its end."""
    first = _first_label(frame)
    if first is None:
        leave("labels compile only where they count up by one; use iloc")
    if not isinstance(label, slice):
        return label - first if 0 <= label - first < _length(frame) else leave()
    if label.step is not None:
        leave()
    start = None if label.start is None else max(label.start - first, 0)
    return slice(start, None if label.stop is None else max(label.stop - first + 1, 0))


class Series(Parts):
    values: Any

    @property
    def iloc(self) -> Any:
        return Positions(self.values)

    iat = iloc

    def to_numpy(self, dtype: Any = None) -> Any:
        return np.asarray(self.values, dtype)

    def tolist(self) -> Any:
        return self.values.tolist()

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Any:
        for item in self.values:
            yield item.item()

    def __contains__(self, label: Any) -> bool:
        return leave("looking for a label in part of a column does not compile")

    def __eq__(self, other: Any) -> Any:
        return leave("comparing columns does not compile; compare their `values`")

    @property
    def shape(self) -> Any:
        return self.values.shape

    def _complete(self) -> Any:
        if self.values.ndim > 1 or not len(self.values) or np.isnan(self.values).any():
            leave()
        return self.values

    def sum(self) -> Any:
        return self._complete().sum()

    def mean(self) -> Any:
        return self._complete().mean()

    def min(self) -> Any:
        return self._complete().min()

    def max(self) -> Any:
        return self._complete().max()

    def std(self) -> Any:
        return self._complete().std(ddof=1)


class Positions(Parts):
    values: Any

    def __getitem__(self, index: Any) -> Any:
        found = self.values[index]
        return Series(found) if isinstance(found, np.ndarray) else found


class Row(Parts):
    frame: Any
    at: int

    def __new__(cls, frame: Any, at: int) -> Any:
        return frame.iloc[at]

    def __getitem__(self, name: Any) -> Any:
        found, cls = _named(self.frame, name)[self.at], _row_type(self.frame)
        if isinstance(found, np.ndarray):
            return Series(found.astype(_known(cls)))
        return found if cls is None else found.astype(cls)

    __getattr__, __eq__ = __getitem__, Series.__eq__

    def __contains__(self, name: Any) -> bool:
        return name in _names(self.frame)

    def __len__(self) -> int:
        return len(_names(self.frame))

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def to_dict(self) -> Any:
        return {name: _native(self[name]) for name in _names(self.frame)}

    @property
    def values(self) -> Any:
        return _known(_whole(self.frame))[self.at]

    to_numpy, tolist, iloc, __iter__ = Series.to_numpy, Series.tolist, Series.iloc, Series.__iter__


def _native(item: Any) -> Any:
    return item.item() if isinstance(item, np.generic) else item


class Rows(Parts):
    frame: Any
    span: slice

    def __new__(cls, frame: Any, span: slice) -> Any:
        return frame.iloc[span]

    def __getitem__(self, name: Any) -> Any:
        return Series(_named(self.frame, name)[self.span])

    __getattr__, __eq__ = __getitem__, Series.__eq__

    def __len__(self) -> int:
        return len(range(_length(self.frame))[self.span])

    @property
    def shape(self) -> Any:
        return len(self), len(_names(self.frame))

    @property
    def iloc(self) -> Any:
        return AmongRows(self.frame, range(_length(self.frame))[self.span])

    @property
    def values(self) -> Any:
        return _known(_whole(self.frame))[self.span]

    to_numpy = Series.to_numpy


class AmongRows(Parts):
    frame: Any
    places: range

    def __getitem__(self, at: Any) -> Any:
        if not isinstance(at, int | np.integer):
            leave("of a slice of rows, only single rows compile")
        return Row(self.frame, self.places[at])


def _rows(frame: Any, at: Any) -> Any:
    return Rows(frame, at) if isinstance(at, slice) else Row(frame, range(_length(frame))[at])


def _cells(frame: Any, at: Any, name: Any) -> Any:
    if isinstance(name, slice):
        return (
            _rows(frame, at)
            if name == ALL
            else leave("a slice of columns does not compile; list their names")
        )
    return Positions(_named(frame, name))[at]


class ByPosition(Parts):
    frame: Any

    def __getitem__(self, index: Any) -> Any:
        if not hasattr(self.frame, "columns"):
            others = _other_items(self.frame)
            return Positions(_known(_whole(self.frame)) if others is None else Cells(others))[index]
        if not isinstance(index, tuple):
            return _rows(self.frame, index)
        if isinstance(index[1], slice):
            return Positions(_known(_whole(self.frame)))[index]
        return _cells(self.frame, index[0], _names(self.frame)[index[1]])


class ByLabel(Parts):
    frame: Any

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            return _cells(self.frame, _place(self.frame, index[0]), index[1])
        return ByPosition(self.frame)[_place(self.frame, index)]


@folded
def _selected(frame: Any, name: Any) -> Any:
    return frame[list(name) if isinstance(name, tuple) else name]


@methods_of("pandas.DataFrame", "pandas.Series")
class Table:
    @property
    def iloc(self: Any) -> Any:
        return ByPosition(self)

    @property
    def loc(self: Any) -> Any:
        return ByLabel(self)

    iat, at = iloc, loc

    @property
    def values(self: Any) -> Any:
        return _known(_whole(self))

    def to_numpy(self: Any, dtype: Any = None) -> Any:
        return np.asarray(self.values, dtype)

    def __len__(self: Any) -> int:
        return _length(self)

    def __contains__(self: Any, label: Any) -> bool:
        return label in (self.columns if hasattr(self, "columns") else self.index)

    def __getitem__(self: Any, key: Any) -> Any:
        if isinstance(key, slice):
            return self.iloc[key]
        if not hasattr(self, "columns"):
            return self.loc[key]
        return _selected(self, tuple(key) if isinstance(key, list) else key)


@methods_of("pandas.Series")
class Column:
    sum, mean, min, max, std, tolist, _complete, __iter__ = (
        getattr(Series, name)
        for name in ["sum", "mean", "min", "max", "std", "tolist", "_complete", "__iter__"]
    )
