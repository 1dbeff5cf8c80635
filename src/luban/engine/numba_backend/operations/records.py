"""Fields, structs and arrays of structs, and the random stream's one step."""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.np.numpy_support import from_dtype

from luban.engine import advice
from luban.engine.memory.layout import WORD_BYTES, Grid, Kind, Record, Scalar
from luban.engine.numba_backend.handlers import (
    DOUBLE,
    WORD,
    Code,
    Implementation,
    Mistake,
    Value,
    constant,
    handles,
)
from luban.engine.numba_backend.inference.aliasing import Place, place_of
from luban.engine.numba_backend.inference.types import (
    Reference,
    References,
    Row,
    is_whole,
    stored_array,
    type_of_kind,
)
from luban.engine.numba_backend.library import core, grids, iterables
from luban.engine.numba_backend.lowering import relocation
from luban.engine.numba_backend.operations.arrays import (
    array_at,
    assign_all,
    indices_in,
    item_type,
    load,
    parts_of,
)
from luban.engine.numba_backend.operations.numbers import check_fits, narrowed
from luban.engine.numba_backend.operations.tables import Named
from luban.model import rng
from luban.model.struct import restore_defaults

MOST_STORES = 48  # up to this many words are cleared one by one, which lets a record live in registers


def _at(code: Code, base: Value, offset: Any, kind: Any = None) -> Any:
    address = code.builder.gep(
        base.llvm, [WORD(offset) if isinstance(offset, int) else offset], inbounds=True
    )
    return (
        address
        if kind is None
        else code.builder.bitcast(address, code.context.get_data_type(kind).as_pointer())
    )


def _read(code: Code, kind: Kind, base: Value, offset: Any) -> Any:
    if isinstance(kind, Scalar):
        return load(code, from_dtype(kind.dtype), _at(code, base, offset, from_dtype(kind.dtype)))
    if isinstance(kind, Grid) and isinstance(kind.item, Scalar):
        return array_at(code, type_of_kind(kind), _at(code, base, offset), list(map(WORD, kind.shape)))
    return _at(code, base, offset)


def _check_write(name: str, kind: Kind, value: Any) -> None:
    if isinstance(kind, Scalar):
        check_fits(name, kind, value)
    elif isinstance(kind, Grid) and isinstance(kind.item, Scalar):
        check_fits(name, kind.item, item_type(value))
    elif not isinstance(kind, Record) or value != Reference(kind):
        raise Mistake(advice.wrong_struct(name))


def _keep_old(code: Code, kind: Kind, field: Any, value: Value) -> None:
    """Assigning a field to itself, as `self.position += step` does, leaves its other names as they are."""
    builder, source = code.builder, value.llvm if isinstance(value.type, Reference) else field.type(None)
    if isinstance(value.type, types.Array) and value.type.layout == "C":
        source = builder.bitcast(parts_of(code, value).data, field.type)
    with builder.if_then(builder.icmp_unsigned("!=", source, field)):
        relocation.keep_old(code, kind, field)


def _write(
    code: Code, name: str, kind: Kind, place: Place | None, base: Value, offset: Any, value: Value
) -> None:
    if place in code.lower.watched:
        _keep_old(code, kind, _at(code, base, offset), value)
    if isinstance(kind, Scalar):
        stored = from_dtype(kind.dtype)
        number = narrowed(code, name, kind, value, stored)
        code.context.pack_value(code.builder, stored, number, _at(code, base, offset, stored))
    elif isinstance(kind, Grid):
        target = Value(type_of_kind(kind), _read(code, kind, base, offset))
        assign_all(code, name, target, value, advice.wrong_shape(name, kind.shape))
    else:
        cgutils.raw_memmove(
            code.builder, _at(code, base, offset), value.llvm, WORD(kind.dtype.itemsize), 1, WORD_BYTES
        )


def field_reader(owner: Any, name: str) -> Implementation | None:
    """How to read `name` where it lies in memory."""
    if isinstance(owner, Row):
        index, column = next((i, column) for i, column in enumerate(owner.columns) if column.name == name)
        pointer = types.CPointer(from_dtype(column.dtype))
        return Implementation(
            pointer, lambda code, row: code.builder.load(_at(code, row, index * WORD_BYTES, pointer))
        )
    if member := owner.record.members.get(name):
        return Implementation(
            type_of_kind(member.kind), lambda code, base: _read(code, member.kind, base, member.offset)
        )
    if table := owner.record.tables.get(name):
        kind = stored_array(table.item, table.ndim, readonly=True)
        kind = Named(kind, table.headings) if table.headings else kind

        def emit(code: Code, base: Value) -> Any:
            offsets = range(table.offset, table.offset + WORD_BYTES * (1 + table.ndim), WORD_BYTES)
            address, *shape = (code.builder.load(_at(code, base, offset, types.int64)) for offset in offsets)
            return array_at(code, kind, code.builder.inttoptr(address, cgutils.voidptr_t), shape)

        return Implementation(kind, emit)
    return None


def field_writer(record: Record, name: str, value: Any) -> Implementation:
    if refusal := advice.not_assignable(record, name):
        raise Mistake(refusal)
    member = record.members[name]
    _check_write(name, member.kind, value)
    return Implementation(
        types.none,
        lambda code, base, item: _write(
            code, name, member.kind, place_of(record, name), base, member.offset, item
        ),
    )


def _item(items: References, index: Any) -> Kind:
    indices = indices_in(index)
    if not all(map(is_whole, indices)) or len(indices) > len(items.grid.shape):
        raise Mistake(advice.STRUCT_SLICE)
    rest = items.grid.shape[len(indices) :]
    return Grid(items.grid.item, rest) if rest else items.grid.item


def _offset(code: Code, items: References, index: Value) -> Any:
    indices = code.items(index) if isinstance(index.type, types.BaseTuple) else [index]
    offset, size = WORD(0), items.grid.dtype.itemsize
    for position, length in zip(indices, items.grid.shape, strict=False):
        size //= length
        checked = code.position(position, WORD(length), advice.bad_index(length))
        offset = code.builder.add(
            offset, code.builder.mul(checked, WORD(size), flags=["nsw", "nuw"]), flags=["nsw", "nuw"]
        )
    return offset


@handles(operator.getitem)
def _get(items: Any, index: Any) -> Implementation | None:
    if not isinstance(items, References):
        return None
    return Implementation(
        type_of_kind(_item(items, index)), lambda code, base, at: _at(code, base, _offset(code, items, at))
    )


@handles(operator.setitem)
def _set(items: Any, index: Any, value: Any) -> Implementation | None:
    if not isinstance(items, References):
        return None
    kind = _item(items, index)
    _check_write("an item of this array", kind, value)
    assert isinstance(kind, Record)
    return Implementation(
        types.none,
        lambda code, base, at, item: _write(code, "", kind, kind, base, _offset(code, items, at), item),
    )


@handles(len)
def _length(items: Any) -> Implementation | None:
    return constant(items.grid.shape[0]) if isinstance(items, References) else None


@handles(restore_defaults)
def _restore_defaults(struct: Reference) -> Implementation:
    fresh = struct.record.fresh_bytes

    def emit(code: Code, base: Value) -> None:
        if len(fresh) <= MOST_STORES * WORD_BYTES:
            for index, word in enumerate(memoryview(fresh).cast("q")):
                code.builder.store(WORD(word), _at(code, base, index * WORD_BYTES, types.int64))
        elif not any(fresh):
            cgutils.memset(code.builder, base.llvm, WORD(len(fresh)), 0)
        else:
            data = ir.Constant(ir.ArrayType(ir.IntType(8), len(fresh)), bytearray(fresh))
            source = cgutils.global_constant(code.builder, "defaults", data)
            cgutils.raw_memcpy(code.builder, base.llvm, source, WORD(len(fresh)), 1)

    return Implementation(types.none, emit)


@handles(rng.next_unit)
def _next_unit(stream: Reference) -> Implementation:
    def emit(code: Code, base: Value) -> Any:
        builder, address = code.builder, _at(code, base, 0, types.int64)
        bits = builder.add(builder.load(address), WORD(rng.GAMMA))
        builder.store(bits, address)
        for shift, factor in rng.MIXERS:
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, WORD(shift))), WORD(factor))
        bits = builder.lshr(builder.xor(bits, builder.lshr(bits, WORD(rng.LAST_SHIFT))), WORD(12))
        # As the mantissa of a float in [1, 2), which needs no conversion that AVX2 lacks.
        return builder.fsub(
            builder.bitcast(builder.or_(bits, builder.bitcast(DOUBLE(1), WORD)), DOUBLE), DOUBLE(1)
        )

    return Implementation(types.float64, emit)


@handles(rng.as_options)
def _as_options(options: Any) -> Any:
    return iterables.numbers_below if is_whole(options) else core.same


@handles(rng.as_numbers)
def _as_numbers(value: Any) -> Any:
    return grids.as_array if isinstance(value, types.BaseTuple | types.List) else core.same


@handles(rng.size_of)
def _size_of(size: Any, *parameters: Any) -> Implementation:
    arrays = [i for i, kind in enumerate(parameters) if isinstance(kind, types.Array)]
    if size != types.none or not arrays:
        return Implementation(size, lambda code, given, *_: given.llvm)
    shape = types.UniTuple(types.int64, parameters[arrays[0]].ndim)
    return Implementation(shape, lambda code, _, *values: parts_of(code, values[arrays[0]]).shape)


@handles(rng.swap_items)
def _swap_items(items: Any, i: Any, j: Any) -> Any:
    if not (isinstance(items, types.List) or getattr(items, "ndim", 0) == 1):
        raise Mistake(rng.SHUFFLE_ADVICE)
    return iterables.swap
