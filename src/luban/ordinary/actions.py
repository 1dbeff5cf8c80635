"""Packs a batch of actions into rows of bytes, and gives each copy its own as `SyncVectorEnv` would."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from luban.compiler.emitting.code import Code
from luban.compiler.knowledge.kinds import Number, Unsupported, Value, const, pack
from luban.compiler.knowledge.objects import NUMBERS, Marker
from luban.compiler.operations import arrays
from luban.compiler.operations.dicts import dict_of
from luban.compiler.operations.machine import pointer
from luban.compiler.operations.registry import primitive, static
from luban.errors import InputError

ARRAY_SPACES = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary


def leaves(space: spaces.Space, value: Any = None) -> Iterator[tuple[spaces.Space, Any]]:
    """The spaces that hold no others, each with its part of `value`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from leaves(part, None if value is None else value[key])
    else:
        yield space, value


def assemble(space: spaces.Space, parts: Iterator[Any], as_dict: Any = dict, as_tuple: Any = tuple) -> Any:
    if isinstance(space, spaces.Dict):
        return as_dict(
            [(key, assemble(part, parts, as_dict, as_tuple)) for key, part in space.spaces.items()]
        )
    if isinstance(space, spaces.Tuple):
        return as_tuple([assemble(part, parts, as_dict, as_tuple) for part in space.spaces])
    return next(parts)


class Form(Marker):
    """The types of the numbers in an action. Results can depend on them, so each form is compiled."""

    def __init__(self, space: spaces.Space, classes: tuple[type, ...] | None = None) -> None:
        self.space, parts = space, [part for part, _ in leaves(space)]
        if odd := [part for part in parts if not isinstance(part, ARRAY_SPACES)]:
            raise Unsupported(f"an action space of {type(odd[0]).__name__} does not compile")
        self.classes = classes or tuple(np.dtype(part.dtype).type for part in parts)
        fields = [
            (f"f{at}", cls, part.shape)
            for at, (cls, part) in enumerate(zip(self.classes, parts, strict=True))
        ]
        self.dtype = np.dtype(fields, align=True)

    def action(self, rows: np.ndarray, row: int) -> Any:
        record = rows[row : row + 1].reshape(-1).view(np.uint8).view(self.dtype)[0]
        parts = [record[at] for at in range(len(self.classes))]
        return assemble(
            self.space, (x.copy() if x.shape else cls(x) for cls, x in zip(self.classes, parts, strict=True))
        )


def columns_of(space: spaces.Space, actions: Any, count: int) -> tuple[tuple[type, ...], list[np.ndarray]]:
    classes, columns = [], []
    try:
        for part, given in leaves(space, actions):
            column, shape = np.asarray(given), (count, *(part.shape or ()))
            if column.shape != shape or column.dtype.type not in NUMBERS:
                raise ValueError(
                    f"expected numbers in the shape {shape}, not {column.dtype} in {column.shape}"
                )
            is_pythons = isinstance(given, list | tuple) and type(given[0]) in (bool, int, float)
            classes.append(type(column[0].item()) if is_pythons else column.dtype.type)
            columns.append(column)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"the actions do not fit {count} copies of {space}: {error}. No copy has moved"
        ) from None
    return tuple(classes), columns


def rows_of(form: Form, columns: list[np.ndarray]) -> np.ndarray:
    if len(columns) == 1:
        return np.ascontiguousarray(columns[0])
    rows = np.zeros(len(columns[0]), form.dtype)
    for name, column in zip(form.dtype.names or (), columns, strict=True):
        rows[name] = column
    return rows


@primitive
def read_action(code: Code, form: Value, address: Value) -> Value:
    known, start, parts = static(form), pointer(code, address), []
    for cls, (dtype, offset) in zip(known.classes, known.dtype.fields.values(), strict=True):
        view = arrays.at_address(code, code.at(start, offset), dtype.shape, dtype.base)
        if dtype.shape:
            parts.append(arrays.copied(code, view.value))
        else:
            number = code.emit(f"load {arrays.memory_type(dtype)}, ptr {arrays.address(code, view)}")
            parts.append(Value(Number(cls), arrays.widened(code, number, dtype).registers))
    return assemble(
        known.space, iter(parts), lambda pairs: dict_of(code, [(const(k), v) for k, v in pairs]), pack
    )
