"""Gathers the copies' infos into one, as `SyncVectorEnv` does.

Each key has a column for each type that it is seen with, and flags for the copies that filled it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from luban.compiler.emitting.code import Code
from luban.compiler.knowledge.kinds import MISSING, Array, Const, Register, Value, const
from luban.compiler.knowledge.objects import NUMBERS, Marker
from luban.compiler.knowledge.sites import Key
from luban.compiler.operations import arrays
from luban.compiler.operations.dicts import field_keys, has_fields
from luban.compiler.operations.registry import static, unsplit
from luban.ordinary.outputs import Arrays, Column

Path = tuple[Any, ...]
NUMPY_BOOLEANS = np.array([None, None], object)
NUMPY_BOOLEANS[0], NUMPY_BOOLEANS[1] = np.False_, np.True_
LOOSE = "loose"  # the form of a value that only Python can sort into columns


class Entry(NamedTuple):
    flags: Column
    values: Column | None  # none for a dict


class Infos(Marker):
    def __init__(self) -> None:
        self._entries: dict[tuple[Path, Any], Entry] = {}
        self._loose: list[tuple[Path, Any]] = []

    def entry(self, path: Path, form: Any) -> Entry:
        """A form is `dict`, `object`, `LOOSE`, the type of a number, or an array's dtype and shape."""
        if (path, form) not in self._entries:
            values = (
                None
                if form is dict
                else Column(*form)
                if isinstance(form, tuple)
                else Column(object if form == LOOSE else form)
            )
            self._entries[path, form] = Entry(Column(bool), values)
            self._loose += [(path, self._entries[path, form])] * (form is LOOSE)
        return self._entries[path, form]

    def put(self, memory: Arrays, row: int, path: Path, value: Any) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                self.put(memory, row, (*path, key), item)
        form: Any = dict if isinstance(value, dict) else object
        if isinstance(value, np.ndarray) and value.dtype != object:
            form = value.dtype, value.shape
        elif type(value) in NUMBERS or isinstance(value, np.number):
            form = type(value)
        if path:
            flags, values = self.entry(path, form)
            memory[flags][row] = True
            if values:
                memory[values][row] = value

    def forget(self, memory: Arrays, rows: Any) -> None:
        for entry in self._entries.values():
            if entry.flags in memory:
                memory[entry.flags][rows] = False

    def gather(self, memory: Arrays) -> dict[Any, Any]:
        """Also clears the flags, for the next step."""
        if not self._entries:
            return {}
        present: dict[Path, list[tuple[Any, np.ndarray, Any]]] = {}
        for path, (flags, values) in self._loose:
            for row in np.flatnonzero(memory[flags]).tolist():
                self.put(memory, row, path, memory[values][row])
            memory[flags].fill(False)
        for (path, form), (flags, values) in self._entries.items():
            if (filled := memory.get(flags)) is not None and np.count_nonzero(filled):
                present.setdefault(path, []).append((form, filled.copy(), values and memory[values]))
                filled.fill(False)
        infos: dict[Path, dict[Any, Any]] = {(): {}}
        for path, columns in sorted(present.items(), key=_depth):
            merged, filled = _merged(columns)
            infos[path[:-1]][path[-1]], infos[path[:-1]][f"_{path[-1]}"] = merged, filled
            if type(merged) is dict:
                infos[path] = merged
        return infos[()]


def _depth(item: tuple[Path, Any]) -> int:
    return len(item[0])


def _merged(columns: Sequence[tuple[Any, np.ndarray, Any]]) -> tuple[Any, np.ndarray]:
    """The first copy that has the key decides its dtype."""
    form, filled, values = (
        columns[0] if len(columns) == 1 else min(columns, key=lambda column: column[1].argmax())
    )
    if form is dict:
        return {}, filled
    if len(columns) == 1 and form is not np.bool_ and np.count_nonzero(filled) == len(filled):
        return values.copy(), filled
    holds_objects = form is np.bool_ or any(other is object for other, _, _ in columns)
    merged = np.empty(len(filled), object) if holds_objects else np.zeros_like(values)
    for form, flags, values in columns:
        chosen = values[flags]
        if holds_objects and form is np.bool_:
            chosen = NUMPY_BOOLEANS[chosen.view(np.uint8)]
        elif holds_objects and form not in (object, bool, int, float):
            chosen = np.fromiter(chosen, object, len(chosen))
        merged[flags], filled = chosen, filled | flags
    return merged, filled


def _write(code: Code, infos: Infos, path: Path, row: Register, value: Value) -> None:
    kind, form = value.kind, object
    if value == MISSING:
        return
    if isinstance(kind, Const) and value.cls is np.ndarray:
        kind = code.lower(value).kind
    if issubclass(value.cls, dict):
        form = dict if has_fields(code, value) else LOOSE  # type: ignore[assignment]
    elif isinstance(kind, Array):
        form = LOOSE if None in kind.shape or kind.dtype.kind in "US" else (kind.dtype, kind.shape)  # type: ignore[assignment]
    elif value.cls in NUMBERS:
        form = value.cls
    code.fail_if(not path and form is not dict and form is not LOOSE)
    if form is dict:
        for key in field_keys(code, code.site(value)):
            code.dispatch(
                code.load_field(value, Key(key)),
                lambda item, key=key: _write(code, infos, (*path, key), row, item),  # type: ignore[misc]
            )
        if not path:
            return
    flags, values = infos.entry(path, form)
    arrays.store(code, flags.row(code, row), 0, const(True))
    if values and values.dtype == object:
        values.write_object(code, row, value)
    elif values:
        arrays.fill(code, values.row(code, row), [value], lambda item: item)


@unsplit
def write_info(code: Code, infos: Value, path: Value, row: Value, info: Value) -> Value:
    return code.dispatch(info, lambda one: _write(code, static(infos), static(path), code.index(row), one))
