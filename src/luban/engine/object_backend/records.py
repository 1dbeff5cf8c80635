"""Envs, structs and their arrays as values of the compiler's."""

from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from luban.compiler.emitting.code import Code
from luban.compiler.emitting.flow import Refused
from luban.compiler.knowledge import kinds
from luban.compiler.knowledge.kinds import DECLINED, NONE, Array, Tuple, Unsupported, Value, const
from luban.compiler.operations import arrays
from luban.compiler.operations.registry import Native, static
from luban.engine import advice
from luban.engine.memory.layout import WORD_BYTES, Grid, Record, Scalar, article
from luban.engine.object_backend import numbers, places
from luban.engine.object_backend.numbers import Label
from luban.engine.object_backend.places import Spot

WHOLE_ENUM_ARRAY = "an array of a plain enum takes whole numbers as indices here; use a loop, or an IntEnum"


class Part(kinds.Kind):
    """A struct, or an array whose items are no numbers."""

    layout = "pp"

    def __init__(self, cls: type, laid_out: Record | Grid, name: str = "") -> None:
        self.cls = self.family = self.key = cls
        self.laid_out, self.name = laid_out, name

    @property
    def site(self) -> Any:
        """Asked for by the operations of a real list."""
        raise Unsupported(
            f"this use of {article(self.cls.__name__)} does not compile; go through it in a loop"
        )


def spot_of(value: Value) -> Spot:
    return Spot(value.kind.laid_out, *value.registers)


def _is_numbers(kind: Any) -> bool:
    is_grid = isinstance(kind, Grid) and isinstance(kind.item, Scalar)
    return is_grid and (not kind.item.enum or issubclass(kind.item.enum, int))


def value_at(code: Code, spot: Spot, name: str = "") -> Value:
    kind: Any = spot.kind
    if isinstance(kind, Scalar):
        return numbers.read(code, spot.data, kind)
    if _is_numbers(kind):
        view = arrays.at_address(code, spot.data, kind.shape, kind.item.dtype)
        return numbers.labelled(code, view, Label(name, kind.item))
    key = Part, kind, name * isinstance(kind, Grid) * isinstance(getattr(kind, "item", None), Scalar)
    if key not in code.facts.derived:
        cls = _struct_class(kind) if isinstance(kind, Record) else _array_class(kind)
        code.facts.derived[key] = Part(cls, kind, name)
    return Value(code.facts.derived[key], (spot.data, spot.links))


def _member(name: str, code: Code, struct: Value) -> Value:
    spot, record = spot_of(struct), struct.kind.laid_out
    found = record.members[name]
    if isinstance(found.kind, Scalar):
        return numbers.read(code, code.at(spot.data, found.offset), found.kind)
    if name in record.dtype.names:
        return value_at(code, places.current(code, places.member(code, spot, name)), name)
    # The glue's second name for other members. No rule is running, so nothing needs an old value.
    places.gather(code, spot, spot.data)
    copy = code.new_array(found.kind.shape, found.kind.item.dtype)
    places.copy_bytes(
        code, data := arrays.address(code, copy), code.at(spot.data, found.offset), found.kind.dtype.itemsize
    )
    return value_at(code, Spot(found.kind, data, spot.links), name)


def _table(name: str, code: Code, env: Value) -> Value:
    table = env.kind.laid_out.tables[name]
    if table.headings:
        raise Unsupported(
            f"{name} has named columns, and does not compile beside sets, dicts, objects or recursion"
        )
    address, *shape = (
        code.emit(
            f"load {'i64' if at else 'ptr'}, ptr {code.at(env.register, table.offset + WORD_BYTES * at)}"
        )
        for at in range(1 + table.ndim)
    )
    view = arrays.at_address(code, address, shape, table.item.dtype)
    return numbers.labelled(code, view, Label(name, table.item), is_read_only=True)


def _no_field(code: Code, struct: Value, name: Value) -> Value:
    raise Refused(advice.no_field(struct.kind.laid_out, static(name)))


def is_same(code: Code, left: Value, right: Value) -> Value:
    return code.boolean(left.cls is right.cls and code.emit(f"icmp eq ptr {left.register}, {right.register}"))


def _struct_class(record: Record) -> type:
    parts: dict[str, Any] = {name: property(Native(partial(_member, name))) for name in record.members}
    parts |= {name: staticmethod(x) if callable(x) else x for name, x in record.constants.items()}
    parts |= {name: property(Native(partial(_table, name))) for name in record.tables}
    if record.cls.__eq__ is object.__eq__:
        parts["__eq__"] = Native(lambda code, a, b: is_same(code, a, b) if a.cls is b.cls else DECLINED)
    parts |= {"__getattr__": Native(_no_field), "__module__": record.cls.__module__}
    return type(record.cls.__name__, (record.cls,), parts)


def _indexed(code: Code, array: Value, index: Value) -> Spot:
    spot = spot_of(array)
    for part in index.items if isinstance(index.kind, Tuple) and index.cls is tuple else [index]:
        if not isinstance(spot.kind, Grid):
            raise Refused("this gives more indices than the array has axes")
        if not all(issubclass(kind.cls, int | np.integer | None) for kind in part.kind.members):
            raise Refused(advice.STRUCT_SLICE if places.is_structs(spot.kind) else WHOLE_ENUM_ARRAY)
        at, length = code.index(part), spot.kind.shape[0]
        at = code.select(code.compare(at, "<", 0), code.add(at, length), at)
        message = advice.bad_index(length) if places.is_structs(spot.kind) else "index out of range"
        numbers.raise_if(code, code.compare(at, ">=", length, unsigned=True), IndexError, message)
        spot = places.item(code, spot, at)
    return spot


def get_item(code: Code, array: Value, index: Value) -> Value:
    return value_at(code, places.current(code, _indexed(code, array, index)), array.kind.name)


def _set_item(code: Code, array: Value, index: Value, value: Value) -> Value:
    if places.is_structs(array.kind.laid_out):
        return _assign(code, _indexed(code, array, index), array.kind.name, value)
    is_all = index in (const(slice(None)), const(...))
    _fill(code, spot_of(array) if is_all else _indexed(code, array, index), array.kind.name, value)
    return NONE


def _compared(code: Code, array: Value, other: Value) -> Value:
    raise Refused(advice.ARRAY_AND_MEMBER if issubclass(other.cls, Enum) else "compare the items in a loop")


def _copied(code: Code, array: Value) -> Value:
    grid = array.kind.laid_out
    if places.is_structs(grid):
        raise Refused("an array of structs cannot be copied; use list(...)")
    data = arrays.address(code, code.new_array(grid.shape, grid.item.dtype))
    places.copy_bytes(code, data, array.register, grid.dtype.itemsize)
    return Value(array.kind, (data, array.registers[1]))


def _array_class(grid: Grid) -> type:
    """As a kind of list, it is looped over by index, so a loop sees what is assigned meanwhile."""
    parts = {
        "__len__": Native(lambda code, array: const(grid.shape[0])),
        "__getitem__": Native(get_item),
        "__setitem__": Native(_set_item),
        "__eq__": Native(_compared),
        "__ne__": Native(_compared),
        "copy": Native(_copied),
        "fill": Native(lambda code, array, value: _set_item(code, array, const(...), value)),
        "shape": grid.shape,
    }
    return type("array of structs" if places.is_structs(grid) else "array of an enum", (list,), parts)


def _fill(code: Code, spot: Spot, name: str, value: Value) -> None:
    """Writes one value, or an array of the same shape, over a number or an array of numbers."""
    kind: Any = spot.kind
    if isinstance(kind, Scalar):
        return numbers.write(code, spot.data, Label(name, kind), value)
    wrong_shape = advice.wrong_shape(name, kind.shape)

    def from_numbers(given: Value) -> None:
        shape = code.view(given).shape if given.cls is np.ndarray else []
        numbers.raise_if(code, len(shape) not in (0, len(kind.shape)), ValueError, wrong_shape)
        for pair in zip(shape, kind.shape, strict=False):
            numbers.raise_if(code, code.compare(pair[0], "!=", pair[1]), ValueError, wrong_shape)
        arrays.fill(
            code, arrays.at_address(code, spot.data, kind.shape, kind.item.dtype), [given], lambda x: x
        )

    def row_by_row(given: Value) -> None:
        if is_many := numbers.is_many(given):
            given = code.run(list, given)  # it may be the very array that is written
            numbers.raise_if(
                code, code.compare(code.length(given), "!=", kind.shape[0]), ValueError, wrong_shape
            )
        code.count(
            lambda: kind.shape[0],
            lambda at: _fill(
                code, places.item(code, spot, at), name, code.load_item(given, at) if is_many else given
            ),
        )

    if _is_numbers(kind):
        code.dispatch(
            value, lambda one: numbers.checked_items(code, Label(name, kind.item), one, from_numbers)
        )
    else:
        code.dispatch(value, row_by_row)


def _assign(code: Code, home: Spot, name: str, value: Value) -> Value:
    """Copies into an array or struct, unless it is given itself, as `+=` does."""
    kind: Any = home.kind

    def address(value: Value) -> Any:
        if isinstance(value.kind, Part):
            return value.kind.laid_out == kind and value.register
        is_alike = isinstance(value.kind, Array) and value.kind.is_dense and value.kind.source
        return is_alike and value.kind.shape == kind.shape and arrays.address(code, code.view(value))

    def one(value: Value) -> Value:
        def fill(spot: Spot) -> None:
            if isinstance(kind, Record):
                places.gather(code, spot_of(value), spot.data)
            else:
                _fill(code, spot, name, value)

        given = address(value)
        differs = not given or code.emit(f"icmp ne ptr {given}, {places.current(code, home).data}")
        return code.choose(differs, lambda: places.move(code, home, fill))

    def objection(given: kinds.Kind) -> str:
        fits = isinstance(kind, Record) and getattr(given, "laid_out", None) is kind
        return (
            ""
            if fits or (isinstance(kind, Grid) and not places.is_structs(kind))
            else advice.wrong_struct(name)
        )

    return numbers.each_allowed(code, value, objection, one)


def set_member(code: Code, struct: Value, name: str, value: Value) -> Value:
    record, spot = struct.kind.laid_out, spot_of(struct)
    if isinstance(found := getattr(record.cls, name, None), property) and found.fset:
        return code.run(found.fset, struct, value)
    if refusal := advice.not_assignable(record, name):
        raise Refused(refusal)
    if not isinstance((member := record.members[name]).kind, Scalar):
        return _assign(code, places.member(code, spot, name), name, value)
    numbers.write(code, code.at(spot.data, member.offset), Label(name, member.kind), value)
    return NONE
