"""The values that a caller gives an env: constants and tables once, settings at any time."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from luban.engine.memory.layout import Scalar, item_type, scalar_of, stored
from luban.errors import InputError
from luban.model.declarations import Declaration
from luban.model.derived import resolve
from luban.model.fields import Range, Role
from luban.tables.files import read_table
from luban.tables.matching import column_names, matched
from luban.tables.named import NamedTable, rows_of


@dataclass(frozen=True)
class Setting:
    name: str
    scalar: Scalar
    default: Any
    low: Any = None
    high: Any = None

    def checked(self, value: Any) -> np.ndarray:
        """`value` as the record holds it."""
        try:
            if value is None:
                raise TypeError("it needs a value")
            numbers = np.asarray(stored(self.scalar, value))
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name}: {error}") from None
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        if (wrong := ~((low <= numbers) & (numbers <= high))).any():
            raise InputError(f"{self.name} must be {self._range()}, not {numbers[wrong].flat[0]}")
        return numbers

    def ends(self, value: Any, copies: int) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest value that each copy draws from. They are equal for a fixed value."""
        low, high = map(self.checked, (value.low, value.high) if isinstance(value, Range) else (value, value))
        if {low.shape, high.shape} - {(), (copies,)}:
            raise InputError(
                f"{self.name} takes one value, one for each of the {copies} copies, or luban.Range(low, high)"
            )
        if isinstance(value, Range) and not (
            np.isfinite([*low.flat, *high.flat]).all() and (low <= high).all()
        ):
            raise InputError(f"the range of {self.name} needs finite ends, with the lower one first")
        return low, high

    def _range(self) -> str:
        if self.low is None:
            return "a number" if self.high is None else f"at most {self.high}"
        return f"at least {self.low}" if self.high is None else f"from {self.low} to {self.high}"


class Constants:
    """An env's constants and tables as attributes, each worked out when it is first read."""

    def __init__(
        self, declarations: Mapping[str, Declaration], given: Mapping[str, Any], rows: Mapping[str, Any] = {}
    ) -> None:
        """`rows` cuts a table down to a period."""
        self._declarations, self._given, self._rows = declarations, given, rows
        self._open: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        declared = self._declarations.get(name)
        if declared is None or declared.field.role not in (Role.CONSTANT, Role.TABLE):
            raise AttributeError(f"{name} is not a constant or a table, so sizes cannot depend on it")
        if name in self._open:
            raise declared.mistake(f"the default of {name} depends on itself")
        self._open.add(name)
        value = self._given[name] if name in self._given else resolve(declared.field.default, self)
        if declared.field.role is Role.TABLE:
            value = opened(value, None if name in self._given else declared)
            value = _table(declared, matched(name, value, self._model(declared, value)))
            value = rows_of(value, *self._rows[name]) if name in self._rows else value
        else:
            value = self._constant(declared, value)
        setattr(self, name, value)
        return value

    def _model(self, declared: Declaration, value: Any) -> Any:
        """The default, whose column names a given table must have. It is worked out only for their sake."""
        if declared.name not in self._given:
            return None
        if column_names(value) or np.ndim(value) == 2:
            with suppress(OSError, InputError):  # the default's own file need not be there
                if column_names(value) or not callable(declared.field.default):
                    return opened(resolve(declared.field.default, self), declared)
        return None

    def _constant(self, declared: Declaration, value: Any) -> Any:
        scalar = scalar_of(declared.annotation)
        if scalar is None:
            return value
        if isinstance(value, Range) or np.ndim(value):
            raise InputError(f"{declared.name} is a constant, so it takes one value for all copies")
        number = setting_of(declared, scalar, self).checked(value).item()
        return scalar.enum(number) if scalar.enum else number


def setting_of(declared: Declaration, scalar: Scalar, constants: Constants) -> Setting:
    field = declared.field
    default = resolve(field.default, constants) if field.role is Role.SETTING else None
    return Setting(
        declared.name, scalar, default, resolve(field.low, constants), resolve(field.high, constants)
    )


def opened(table: Any, default_of: Declaration | None = None) -> Any:
    """The table in a file, where `table` names one. A default's file is looked for beside its class's."""
    if not isinstance(table, str | PathLike):
        return table
    folder = None
    with suppress(OSError, TypeError):  # a notebook has no file
        folder = Path(inspect.getfile(default_of.owner)).parent if default_of else None
    return read_table(fspath(table).removeprefix("@"), folder if isinstance(table, str) else None)


def default_model(declared: Declaration) -> Any:
    """A table's default, where it can be had without the env's constants."""
    with suppress(InputError):  # the default's own file need not be there
        return opened(declared.field.default, declared)
    return None


def table_item(declared: Declaration) -> Scalar:
    scalar = scalar_of(item_type(declared.annotation)[0])
    if scalar is None:
        raise declared.mistake("a table holds numbers: declare it as luban.Array[float] or luban.Array[int]")
    return scalar


def _dimensions(table: Any) -> int | None:
    if column_names(table):
        return 2
    return np.ndim(table) if isinstance(table, list) or hasattr(table, "ndim") else None


def _table(declared: Declaration, value: Any) -> np.ndarray:
    name = declared.name
    if value is None:
        raise InputError(f"the table {name} needs an array: pass {name}=array, or --set {name}=@file.csv")
    item, headings, times = (
        table_item(declared),
        getattr(value, "headings", ()),
        getattr(value, "times", None),
    )
    if item.dtype.itemsize < 8 and any(heading.kind == "time" for heading in headings):
        raise declared.mistake("a table with a column of dates must be a luban.Array[float]")
    try:
        # What is read-only already is shared, so that a large table is held once.
        is_shared = isinstance(value, NamedTable) and not value.flags.writeable
        table = np.array(stored(item, value), order="C", ndmin=1, copy=None if is_shared else True)
    except (TypeError, ValueError) as error:
        raise InputError(f"the table {name} does not fit: {str(error)[:200]}") from None
    default = declared.field.default
    if (dimensions := _dimensions(default)) not in (None, table.ndim):
        raise InputError(
            f"the table {name} must be {dimensions}-D like its default, not of shape {table.shape}. "
            "To read one column of a file, name it: @file.csv:price"
        )
    if not table.size:
        raise InputError(f"the table {name} is empty")
    table.flags.writeable = False
    return NamedTable(table, headings, times) if headings or times else table
