"""The labels of a DataFrame, and its columns of text and dates."""

from typing import Any

from luban.compiler.knowledge.objects import Parts, is_atom
from luban.compiler.operations.callouts import in_python
from luban.compiler.operations.objects import leave
from luban.compiler.operations.registry import folded, methods_of


def _if_plain(items: Any) -> Any:
    found = tuple(items)
    return found if all(map(is_atom, found)) else None


@folded
def _picked(items: Any) -> Any:
    """The items as indexing gives them, if they are numbers or text."""
    return None if items.dtype.kind in "mM" else _if_plain(items[at] for at in range(len(items)))


@folded
def _attributes(items: Any, name: str) -> Any:
    is_plain = len(items) and is_atom(getattr(items[0], name, ...))
    return _if_plain(getattr(item, name, ...) for item in items) if is_plain else None


_iterated, _length = folded(_if_plain), folded(len)


def _known(items: Any) -> Any:
    if items is None:
        leave("of a date in a DataFrame, only fields such as `month` and its text compile")
    return items


class Cell(Parts):
    """An item that only Python can hold, such as a date. Compiled code passes its place around."""

    _items: Any
    _at: int

    def __new__(cls, items: Any, at: int) -> Any:
        return items[at]

    def __getattr__(self, name: str) -> Any:
        return _known(_attributes(self._items, name))[self._at]

    def strftime(self, form: str) -> Any:
        return in_python(_formatted, self, form)

    def _unknown(self, *others: Any) -> Any:
        return _known(None)

    __eq__ = __bool__ = __hash__ = __len__ = __iter__ = __getitem__ = __contains__ = _unknown


def _formatted(date: Any, form: str) -> str:
    return date.strftime(form)


class Cells(Parts):
    items: Any

    def __len__(self) -> int:
        return _length(self.items)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            leave("slices of text, dates and labels do not compile; take one at a time")
        plain = _picked(self.items)
        return Cell(self.items, range(len(self))[at]) if plain is None else plain[at]


@folded
def _array_of(index: Any) -> Any:
    return index.values


@methods_of("pandas.Index", "pandas.RangeIndex", "pandas.DatetimeIndex")
class Labels:
    def __len__(self: Any) -> int:
        return _length(self)

    def __getitem__(self: Any, at: Any) -> Any:
        return Cells(self)[at]

    def __iter__(self: Any) -> Any:
        return iter(_known(_iterated(self)))

    def __contains__(self: Any, label: Any) -> bool:
        return label in _known(_iterated(self))

    @property
    def values(self: Any) -> Any:
        return _array_of(self) if _holds_numbers(self) else Cells(_array_of(self))


@folded
def _holds_numbers(index: Any) -> bool:
    return index.dtype.kind in "biuf"
