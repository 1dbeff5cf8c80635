"""Making, indexing and reducing NumPy arrays. Every index and every store is checked."""

import operator
from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.registry import cpu_target

from luban.engine.contract import clip_into
from luban.engine.numba_backend import internals
from luban.engine.numba_backend.handlers import WORD, Code, Implementation, Mistake, Value, handles
from luban.engine.numba_backend.inference.types import (
    Member,
    Stored,
    array_of,
    common_type,
    for_numba,
    is_narrow,
    is_number,
    is_spread,
    is_whole,
    item_of,
    scalar_in,
    scalar_of_type,
    widest,
)
from luban.engine.numba_backend.library import core, grids, iterables, reductions, scalars
from luban.engine.numba_backend.operations.numbers import check_fits, narrowed

BOOL_INDEX = "NumPy takes a bool as a mask, not as 0 or 1. Use int(...)"
MAX_LOCAL_ITEMS = 1 << 30
PYTHON_DTYPES: dict[Any, Any] = {float: types.float64, int: types.int64, bool: types.boolean}


def array_at(code: Code, kind: types.Array, address: Any, shape: list[Any], owner: Any = None) -> Any:
    """A C-ordered array over memory that `owner`, or else the record, keeps alive."""
    array = code.context.make_array(kind)(code.context, code.builder)
    strides = [WORD(scalar_of_type(kind.dtype).dtype.itemsize)]
    for length in shape[:0:-1]:
        strides.insert(0, code.builder.mul(strides[0], length))
    data = code.builder.bitcast(address, array.data.type)
    code.context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=owner
    )
    return internals.value_of(array)


def parts_of(code: Code, array: Value) -> Any:
    return code.context.make_array(array.type)(code.context, code.builder, array.llvm)


def shape_of(code: Code, array: Value) -> list[Any]:
    return cgutils.unpack_tuple(code.builder, parts_of(code, array).shape)


def item_address(code: Code, array: Value, indices: list[Any]) -> Any:
    builder, parts = code.builder, parts_of(code, array)
    if array.type.layout != "C":
        return cgutils.get_item_pointer(code.context, builder, array.type, parts, indices)
    flat = indices[0]
    for length, index in zip(shape_of(code, array)[1:], indices[1:], strict=True):
        flat = builder.add(builder.mul(flat, length, flags=["nsw"]), index, flags=["nsw"])
    return builder.gep(parts.data, [flat], inbounds=True)


def load(code: Code, kind: Any, address: Any) -> Any:
    """The number of type `kind` in memory, as a bool, int or float."""
    if kind == types.boolean:
        return code.builder.icmp_unsigned("!=", code.builder.load(address), address.type.pointee(0))
    return code.cast(Value(kind, code.builder.load(address)), widest(kind))


def store(code: Code, name: str, kind: Any, address: Any, value: Value) -> None:
    code.context.pack_value(
        code.builder, kind, narrowed(code, name, scalar_of_type(kind), value, kind), address
    )


def new_array(code: Code, kind: types.Array, shape: list[Any]) -> Value:
    builder = code.builder
    count = reduce(
        builder.fmul, [builder.uitofp(length, code.context.get_value_type(types.float64)) for length in shape]
    )
    too_large = builder.fcmp_ordered(">", count, count.type(MAX_LOCAL_ITEMS))
    code.fail_if(too_large, ValueError, f"an array in the rules may have from 0 to {MAX_LOCAL_ITEMS:,} items")
    size = reduce(builder.mul, shape, WORD(scalar_of_type(kind.dtype).dtype.itemsize))
    owner = code.context.nrt.meminfo_alloc(builder, size)
    return Value(kind, array_at(code, kind, code.context.nrt.meminfo_data(builder, owner), shape, owner))


def _dtype(given: Any, default: Any) -> Any:
    if given is None or given == types.none:
        return default
    return PYTHON_DTYPES.get(getattr(given, "typing_key", None)) or getattr(given, "dtype", None)


def _items_of(code: Code, value: Value) -> Iterator[Value]:
    """The numbers in a nest of tuples."""
    for item in code.items(value):
        yield from _items_of(code, item) if isinstance(item.type, types.BaseTuple) else [item]


def nested_shape(kind: Any) -> tuple[tuple[int, ...], Any] | None:
    """The shape and item type of a regular nest of tuples of numbers."""
    if is_number(kind):
        return (), kind
    inner = [nested_shape(item) for item in kind] if isinstance(kind, types.BaseTuple) else []
    found = [item for item in inner if item]
    if not inner or len(found) < len(inner) or len({shape for shape, _ in found}) > 1:
        return None
    return (len(inner), *found[0][0]), common_type(*(item for _, item in found))


def item_type(kind: Any) -> Any:
    """The type of a number, or of the numbers in an array, list or nest of tuples; otherwise `kind`."""
    nest = nested_shape(kind)
    if isinstance(kind, Stored) and isinstance(kind.item, Member):
        return kind.item
    return nest[1] if nest else getattr(kind, "dtype", kind)


def assign_all(code: Code, name: str, target: Value, source: Value, mismatch: str) -> None:
    """Fill a C-ordered array with a number, or with a sequence of the same shape."""
    builder, kind = code.builder, target.type
    if is_number(source.type):
        parts = parts_of(code, target)
        with cgutils.for_range(builder, parts.nitems) as loop:
            store(code, name, kind.dtype, builder.gep(parts.data, [loop.index], inbounds=True), source)
        return
    # A view may overlap the target, as in `self.a = self.a[::-1]`, so it is read through a copy.
    is_ready = isinstance(source.type, types.Array) and source.type.layout == "C"
    array = source if is_ready else code.apply(np.array, source)
    if array.type.ndim != kind.ndim:
        raise Mistake(mismatch)
    differs = map(partial(builder.icmp_signed, "!="), shape_of(code, target), shape_of(code, array))
    code.fail_if(reduce(builder.or_, differs), ValueError, mismatch)
    into, out_of = parts_of(code, target), parts_of(code, array)
    with cgutils.for_range(builder, into.nitems) as loop:
        item = load(code, array.type.dtype, builder.gep(out_of.data, [loop.index], inbounds=True))
        store(
            code,
            name,
            kind.dtype,
            builder.gep(into.data, [loop.index], inbounds=True),
            Value(widest(array.type.dtype), item),
        )
    if not is_ready:
        code.lower.decref(*array)


@handles(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Implementation | None:
    lengths = list(shape) if isinstance(shape, types.BaseTuple) else [shape]
    item = is_number(fill_value) and _dtype(dtype, common_type(fill_value))
    if not (item and lengths and all(map(is_whole, lengths))):
        return None
    kind = array_of(item, len(lengths))

    def emit(code: Code, shape: Value, fill_value: Value, dtype: Any = None) -> Any:
        lengths = code.items(shape) if isinstance(shape.type, types.BaseTuple) else [shape]
        array = new_array(code, kind, list(map(code.int, lengths)))
        assign_all(code, "the array", array, fill_value, "")
        return array.llvm

    return Implementation(kind, emit)


# `empty` gives zeros too, so that a seed always repeats.
handles(np.zeros, np.empty)(lambda shape, dtype=None: grids.zeros)
handles(np.ones)(lambda shape, dtype=None: grids.ones)


@handles(".copy", ".astype")
def _copy(source: Any, dtype: Any = None) -> Any:
    implementation = _array(source, dtype) if isinstance(source, types.Array) else None
    if implementation and isinstance(source, Stored):
        item = source.item if dtype is None else widest(implementation.result.dtype)
        return implementation._replace(
            result=Stored(types.Array(implementation.result.dtype, source.ndim, "C"), item, source.is_list)
        )
    return implementation


@handles(np.array, np.copy)
def _array(source: Any, dtype: Any = None) -> Any:
    if isinstance(source, types.List):
        is_of_members = isinstance(source.dtype, Member) and dtype is None
        return grids.members_as_array if is_of_members else None
    nest = nested_shape(source)
    if (
        isinstance(source, types.BaseTuple)
        and dtype is None
        and any(isinstance(s, types.Array) for s in source)
    ):
        return grids.stacked
    ndim = len(nest[0]) if nest else getattr(source, "ndim", 0)
    item = ndim and _dtype(dtype, item_type(source))
    if not item:
        return None
    kind = array_of(item, ndim)
    item = kind.dtype

    def from_tuples(code: Code, source: Value, dtype: Any = None) -> Any:
        assert nest
        array = new_array(code, kind, list(map(WORD, nest[0])))
        for index, value in enumerate(_items_of(code, source)):
            store(
                code,
                "the array",
                item,
                cgutils.gep_inbounds(code.builder, parts_of(code, array).data, index),
                value,
            )
        return array.llvm

    def from_array(code: Code, source: Value, dtype: Any = None) -> Any:
        array = new_array(code, kind, shape_of(code, source))
        with cgutils.loop_nest(code.builder, shape_of(code, source), WORD) as indices:
            value = Value(
                widest(source.type.dtype),
                load(code, source.type.dtype, item_address(code, source, list(indices))),
            )
            if is_whole(item) and item != types.boolean:
                value = code.apply(int, value)
            code.context.pack_value(
                code.builder, item, code.cast(value, item), item_address(code, array, list(indices))
            )
        return array.llvm

    return Implementation(kind, from_tuples if nest else from_array)


@handles(np.asarray)
def _as_array(source: Any, dtype: Any = None) -> Any:
    if isinstance(source, types.Array) and _dtype(dtype, source.dtype) == source.dtype:
        kind = source.array if isinstance(source, Stored) and not isinstance(source.item, Member) else source
        return Implementation(kind, lambda code, source, dtype=None: code.kept(source))
    return _array(source, dtype)


@handles(core.flat)
def _flat(array: Any) -> Any:
    def emit(code: Code, value: Value) -> Any:
        parts = parts_of(code, Value(array, code.kept(value)))
        return array_at(code, array.copy(ndim=1), parts.data, [parts.nitems], parts.meminfo)

    if isinstance(array, types.Array):
        return Implementation(array.copy(ndim=1), emit) if array.layout == "C" else grids.flat_copy
    return grids.flat_copy if isinstance(array, types.BaseTuple) else core.same


def indices_in(index: Any) -> list[Any]:
    indices = list(index) if isinstance(index, types.BaseTuple) else [index]
    if any(isinstance(item, types.Float) for item in indices):
        raise Mistake("an index must be a whole number, not a float. Use int(...) or //")
    return indices


def _checked_address(code: Code, array: Value, index: Value) -> Any:
    indices = code.items(index) if isinstance(index.type, types.BaseTuple) else [index]
    return item_address(code, array, list(map(code.position, indices, shape_of(code, array))))


def _is_one_item(array: Any, index: Any) -> bool:
    return isinstance(array, types.Array) and [*map(is_whole, indices_in(index))] == [True] * array.ndim


@handles(operator.getitem)
def _get(array: Any, index: Any) -> Any:
    if is_spread(index):
        return grids.get_at_spread
    if isinstance(array, types.CPointer):
        return Implementation(
            widest(array.dtype), lambda code, a, i: load(code, array.dtype, _cell(code, a, i))
        )
    if not _is_one_item(array, index):
        return None
    if any(isinstance(part, types.Boolean) for part in indices_in(index)):
        raise Mistake(BOOL_INDEX)

    def emit(code: Code, source: Value, at: Value) -> Any:
        number = load(code, array.dtype, _checked_address(code, source, at))
        return code.cast(Value(widest(array.dtype), number), item_of(array))

    return Implementation(item_of(array), emit)


def _cell(code: Code, column: Value, index: Value) -> Any:
    return code.builder.gep(column.llvm, [code.int(index)], inbounds=True)


@handles(operator.setitem)
def _set(array: Any, index: Any, value: Any) -> Any:
    def into_column(code: Code, column: Value, at: Value, item: Value) -> None:
        code.context.pack_value(
            code.builder, array.dtype, code.cast(item, array.dtype), _cell(code, column, at)
        )

    def into_item(code: Code, target: Value, at: Value, item: Value) -> None:
        store(code, "the array", array.dtype, _checked_address(code, target, at), item)

    if is_spread(index):
        return grids.set_at_spread
    if isinstance(array, types.CPointer):
        return Implementation(types.none, into_column)
    if not isinstance(array, types.Array):
        return None
    check_store(array, value)
    if any(isinstance(part, types.Boolean) for part in indices_in(index)):
        raise Mistake(BOOL_INDEX)
    if _is_one_item(array, index):
        check_fits("an item of this array", scalar_in(array), value)
        return Implementation(types.none, into_item)
    return None


def check_store(array: Any, value: Any) -> None:
    if not array.mutable:
        raise Mistake(
            "this array is a table or a constant, which all copies share. Change a field or a .copy()"
        )
    check_fits("this array", scalar_in(array), item_type(value))


@handles(".fill")
def _fill(array: Any, value: Any) -> Any:
    if isinstance(array, types.Array):
        check_store(array, value)
        if array.layout == "C":
            return Implementation(
                types.none, lambda code, target, item: assign_all(code, "the array", target, item, "")
            )
    return None


@handles(clip_into)
def _clip_into(*_: Any) -> Any:
    return grids.clip_into


def _is_vector(kind: Any) -> bool:
    return is_number(item_type(kind)) and (getattr(kind, "ndim", 1) == 1) and not is_number(kind)


def _whole_array(function: Any, values: Any, axis: Any = None) -> Any:
    if axis is not None:
        return reductions.along_axis(function) if getattr(values, "ndim", 0) == 2 and is_whole(axis) else None
    return function if isinstance(values, types.Array | types.BaseTuple | types.List) else None


for _name, _function in reductions.REDUCTIONS.items():
    handles(getattr(np, _name), f".{_name}")(partial(_whole_array, _function))
handles(np.amin)(partial(_whole_array, reductions.REDUCTIONS["min"]))
handles(np.amax)(partial(_whole_array, reductions.REDUCTIONS["max"]))
handles(np.linalg.norm)(partial(_whole_array, reductions.norm))
handles(np.count_nonzero)(partial(_whole_array, reductions.count_nonzero))
handles(np.argsort, ".argsort")(lambda a, kind=None: reductions.argsort if _is_vector(a) else None)
handles(".tolist")(lambda a: iterables.as_list if _is_vector(a) else None)
handles(np.where)(lambda *values: grids.either if len(values) == 3 and all(map(is_number, values)) else None)
handles(np.unravel_index)(
    lambda index, shape: grids.row_and_column if is_whole(index) and len(shape) == 2 else None
)
handles(np.sort)(lambda a: reductions.sort if _is_vector(a) else None)


@handles(np.dot, ".dot", operator.matmul)
def _dot(a: Any, b: Any) -> Any:
    if not (_is_vector(a) and _is_vector(b)):
        return None
    is_wide = all(item_type(kind) in (types.int64, types.float64) for kind in (a, b))
    return reductions.dot if is_wide else reductions.dot_as_numpy


@handles(core.in_type_of)
def _in_type_of(values: Any, number: Any) -> Implementation:
    kind = types.float32 if item_type(values) == types.float32 else widest(number)
    return Implementation(kind, lambda code, _, value: code.cast(value, kind))


@handles(core.widened)
def _widened(kind: Any) -> Any:
    return Implementation(types.int64, Code.int) if is_whole(kind) and is_narrow(kind) else core.same


@handles(np.clip, ".clip")
def _clip(a: Any, a_min: Any, a_max: Any) -> Any:
    if is_number(a):
        return scalars.clip_number
    return grids.clip_array if isinstance(a, types.Array | types.BaseTuple) else None


def _joined(function: Any, parts: Any, *others: Any) -> Implementation | None:
    """Numba joins only arrays, so the lists and tuples among them are made arrays first."""
    if not isinstance(parts, types.BaseTuple) or all(isinstance(part, types.Array) for part in parts):
        return None
    nests = [nested_shape(part) if isinstance(part, types.BaseTuple) else None for part in parts]
    arrays = [
        types.Array(nest[1], len(nest[0]), "C")
        if nest
        else types.Array(part.dtype, 1, "C")
        if isinstance(part, types.List)
        else part
        for part, nest in zip(parts, nests, strict=True)
    ]
    kind, numba = types.BaseTuple.from_types(arrays), cpu_target.typing_context

    def emit(code: Code, given: Value, *rest: Value) -> Any:
        made = [code.apply(np.asarray, part) for part in code.items(given)]
        cast = [code.cast(part, array) for part, array in zip(made, arrays, strict=True)]
        result = code.native(function, Value(kind, code.context.make_tuple(code.builder, kind, cast)), *rest)
        for part in made:
            code.lower.decref(*part)
        return result.llvm

    return Implementation(
        numba.resolve_function_type(
            numba.resolve_value_type(function), (for_numba(kind), *others), {}
        ).return_type,
        emit,
    )


for _join in (np.concatenate, np.hstack, np.vstack, np.stack):
    handles(_join)(partial(_joined, _join))
