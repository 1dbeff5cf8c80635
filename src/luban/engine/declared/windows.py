"""Episodes as windows of a table, and the period of it that a batch is kept to."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from luban.engine.declared.settings import Constants
from luban.errors import InputError
from luban.model.declarations import Declaration
from luban.model.derived import Formula, resolve
from luban.model.fields import Role, Window
from luban.tables.periods import Rows, window_starts

STARTS = "_starts"  # the table of first rows, from which the setting `window` picks


class Windows(NamedTuple):
    field: str  # holds the row
    table: str
    shape: Window
    starts: np.ndarray


def timeline(declarations: Mapping[str, Declaration], values: Mapping[str, Any]) -> str:
    """The table that a split cuts."""
    if declared := _window_field(declarations):
        return _table_of(declared, declarations)
    names = [
        name
        for name, each in declarations.items()
        if each.field.role is Role.TABLE and (name in values or not _is_derived(each.field.default))
    ] or [name for name, each in declarations.items() if each.field.role is Role.TABLE]
    if len(names) != 1:
        found = (
            f"it has the tables {', '.join(names)}; say which with" if names else "it needs a luban.table and"
        )
        raise InputError(f"a split cuts the env's data into periods, but {found} a luban.window")
    return names[0]


def cut_beforehand(
    declarations: Mapping[str, Declaration], values: Mapping[str, Any], rows: Rows | None
) -> dict[str, Rows]:
    """With no window, the rules pick their own rows, so they are given only those of the period."""
    return {timeline(declarations, values): rows} if rows and not _window_field(declarations) else {}


def lay_out_windows(
    declarations: Mapping[str, Declaration], constants: Constants, rows: Rows | None
) -> Windows | None:
    if not (declared := _window_field(declarations)):
        return None
    name, given = _table_of(declared, declarations), declared.field.window
    assert given
    if declared.annotation is not int:
        raise declared.mistake("a window gives a row's number, so declare the field as an int")
    shape = replace(
        given, **{key: resolve(getattr(given, key), constants) for key in ("rows", "every", "at", "behind")}
    )
    for key, least in (("rows", 1), ("every", 1), ("behind", 0), ("at", 0)):
        value = getattr(shape, key)
        is_time = key == "at" and isinstance(value, str) and re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", value)
        if not (
            is_time
            or (key == "every" and value is None)
            or (isinstance(value, int | np.integer) and value >= least)
        ):
            time = ', or a time such as "12:00"' if key == "at" else ""
            raise declared.mistake(
                f"the window's `{key}` must be a whole number from {least} up{time}, not {value!r}"
            )
    table = getattr(constants, name)
    return Windows(declared.name, name, shape, window_starts(name, table, shape, rows or (0, len(table))))


def _window_field(declarations: Mapping[str, Declaration]) -> Declaration | None:
    found = [declared for declared in declarations.values() if declared.field.window]
    if len(found) > 1:
        raise found[1].mistake("an env has one window. Tables with the same rows can all be read by its row")
    return found[0] if found else None


def _table_of(declared: Declaration, declarations: Mapping[str, Declaration]) -> str:
    table = declared.field.window and declared.field.window.table
    name = table if isinstance(table, str) else str(getattr(table, "name", ""))
    if name not in declarations or declarations[name].field.role is not Role.TABLE:
        raise declared.mistake("the first argument of luban.window is a field declared with luban.table")
    return name


def _is_derived(default: Any) -> bool:
    return callable(default) or isinstance(default, Formula)
