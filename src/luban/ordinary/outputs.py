"""The arrays that copies write their observations, rewards and flags into, from compiled code or Python."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from luban.compiler.emitting.code import Code, View
from luban.compiler.knowledge.kinds import NONE, Register, Value, const
from luban.compiler.knowledge.objects import Marker
from luban.compiler.operations import arrays
from luban.compiler.operations.boxing import box, check_boxable, holding_python, release
from luban.compiler.operations.making import NESTED, write_nested
from luban.compiler.operations.numbers import is_numeric
from luban.compiler.operations.registry import static, unsplit
from luban.ordinary.actions import ARRAY_SPACES, assemble, leaves


class Column(Marker):
    """One row for each copy. Its memory is taken when code that writes to it is loaded."""

    def __init__(self, dtype: Any, shape: tuple[int, ...] = ()) -> None:
        self.dtype, self.shape = np.dtype(dtype), tuple(map(int, shape))

    def row(self, code: Code, row: Register) -> View:
        start = code.from_table(self, lambda: self)
        view = arrays.at_address(code, start, self.shape, self.dtype)
        view.offset = code.multiply(row, int(np.prod(self.shape)) * self.dtype.itemsize)
        return view

    def write_object(self, code: Code, row: Register, value: Value) -> None:
        check_boxable(code, value.kind)
        cell = arrays.address(code, self.row(code, row))
        with holding_python(code):
            old = code.emit(f"load ptr, ptr {cell}")
            code.do(f"store ptr {box(code, value)}, ptr {cell}")
            release(code, old)


class Arrays(dict[Column, np.ndarray]):
    def __init__(self, count: int) -> None:
        self.count = count

    def __missing__(self, column: Column) -> np.ndarray:
        make = np.empty if column.dtype == object else np.zeros
        return self.setdefault(column, make((self.count, *column.shape), column.dtype))


class Observations(Marker):
    def __init__(self, space: spaces.Space) -> None:
        self.space, self._parts = space, [part for part, _ in leaves(space)]
        self.columns = [
            Column(p.dtype, p.shape) if isinstance(p, ARRAY_SPACES) else Column(object)  # type: ignore[arg-type]
            for p in self._parts
        ]

    def put(self, memory: Arrays, row: int, observation: Any) -> None:
        for column, (_, part) in zip(self.columns, leaves(self.space, observation), strict=True):
            if column.dtype == object:
                memory[column][row] = part
            else:
                np.stack([part], out=memory[column][row : row + 1])

    def batch(self, memory: Arrays) -> Any:
        def whole(column: Column, part: spaces.Space) -> Any:
            if column.dtype != object:
                return memory[column].copy()
            return concatenate(part, memory[column].tolist(), create_empty_array(part, 0))  # type: ignore[arg-type]

        return assemble(self.space, map(whole, self.columns, self._parts))

    def singly(self, memory: Arrays, rows: np.ndarray) -> list[Any]:
        parts = [
            memory[c][rows].tolist() if isinstance(p, spaces.Discrete) else memory[c][rows]
            for c, p in zip(self.columns, self._parts, strict=True)
        ]
        if not isinstance(self.space, spaces.Dict | spaces.Tuple):
            return list(parts[0])
        return [assemble(self.space, iter(one)) for one in zip(*parts, strict=True)]


def _write_observed(code: Code, space: spaces.Space, columns: Any, row: Register, value: Value) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            _write_observed(code, part, columns, row, code.send(value, "__getitem__", const(key)))
    elif (column := next(columns)).dtype == object:
        column.write_object(code, row, value)
    else:
        code.dispatch(value, lambda one: _write_array(code, column.row(code, row), code.run(np.asarray, one)))


def _write_array(code: Code, target: View, array: Value) -> None:
    def one(array: Value) -> None:
        code.fail_if(not np.can_cast(code.view(array).dtype, target.dtype, "same_kind"))
        write_nested(code, target, array)

    code.dispatch(array, one)


@unsplit
def write_observation(code: Code, observations: Value, row: Value, value: Value) -> Value:
    known = static(observations)
    _write_observed(code, known.space, iter(known.columns), code.index(row), value)
    return NONE


@unsplit
def write_number(code: Code, column: Value, row: Value, value: Value) -> Value:
    """As NumPy's `array[row] = value`."""
    target = static(column).row(code, code.index(row))

    def one(value: Value) -> None:
        if is_numeric(value):
            arrays.fill(code, target, [value], lambda number: number)
        else:
            code.fail_if(not issubclass(value.cls, (*NESTED, np.ndarray)))
            write_nested(code, target, value)

    return code.dispatch(value, one)
