"""Matches the named columns of a table to those that the rules were written for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from luban.errors import InputError


class NamedTable(np.ndarray):
    """A 2-D array that knows its columns' names. Whatever is made from it does not."""

    names: Sequence[str] | None = None

    def __new__(cls, numbers: np.ndarray, names: Sequence[str] | None) -> "NamedTable":
        table = numbers.view(cls)
        table.names = names
        return table

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return NamedTable, (np.asarray(self), self.names)


def column_names(table: Any) -> list[str] | None:
    """Of a DataFrame, a file with a header or a structured array. pandas' own 0, 1, 2 are no names."""
    if isinstance(table, np.ndarray):
        names = getattr(table, "names", None) or table.dtype.names
    else:
        names = getattr(table, "columns", None)
    return None if names is None or list(names) == list(range(len(names))) else list(map(str, names))


def _is_frame(table: Any) -> bool:
    return hasattr(table, "iloc")


def matched(name: str, table: Any, model: Any) -> Any:
    """`table` with the columns of `model`, in their order. Named columns come back as a structured array."""
    names, wanted = column_names(table), column_names(model)
    if names is None:
        if wanted and np.ndim(table) == 2 and np.shape(table)[1] != len(wanted):
            raise InputError(
                f"the table {name} needs the {len(wanted)} columns {', '.join(wanted)}, "
                f"but has {np.shape(table)[1]}"
            )
        return _numbers(name, table) if _is_frame(table) else table
    if _is_frame(model) and model.ndim == 1 and model.name is not None:
        return _column(name, table, names, str(model.name))
    if not wanted and (len(set(names)) < len(names) or not all(names)):
        raise InputError(f"each column of the table {name} needs a name of its own: {', '.join(names)}")
    columns = {label: _column(name, table, names, label) for label in wanted or names}
    named = np.empty(len(table), [(label, column.dtype) for label, column in columns.items()])
    for label, column in columns.items():
        named[label] = column
    return named


def _column(name: str, table: Any, names: list[str], label: str) -> np.ndarray:
    places = [index for index, given in enumerate(names) if given == label] or [
        index for index, given in enumerate(names) if given.strip().casefold() == label.strip().casefold()
    ]
    if len(places) != 1:
        raise InputError(f"the table {name} needs one column named {label!r}, but has {', '.join(names)}")
    place = f"{name}[{label!r}]"
    if _is_frame(table):
        return _numbers(place, table.iloc[:, places[0]])
    return np.asarray(table[:, places[0]] if isinstance(table, NamedTable) else table[names[places[0]]])


def _numbers(place: str, frame: Any) -> np.ndarray:
    if (gaps := np.argwhere(frame.isna().to_numpy())).size:
        raise InputError(
            f"the table {place} has a gap in the row labelled {frame.index[gaps[0, 0]]}. Fill it in or "
            "remove the row. If the rules expect NaN, pass an array, from `to_numpy()`"
        )
    numbers = frame.infer_objects().to_numpy()
    if numbers.size and numbers.dtype.kind not in "biuf":
        raise InputError(f"the table {place} holds {numbers.flat[0]!r}, but a table holds numbers only")
    return numbers
