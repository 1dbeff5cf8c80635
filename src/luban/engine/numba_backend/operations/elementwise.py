"""Arithmetic on whole arrays, with NumPy's result types and broadcasting.

These are plain loops, which LLVM unrolls where it knows the shapes. Numba's own spend longer on working
out the broadcast than on a small vector.
"""

import operator
from functools import partial
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.np.numpy_support import as_dtype, from_dtype

from luban.engine import advice
from luban.engine.numba_backend.handlers import WORD, Code, Implementation, Mistake, Value, handles
from luban.engine.numba_backend.inference.types import (
    Member,
    Stored,
    array_of,
    for_numba,
    is_long_list,
    is_narrow,
    is_number,
    is_whole,
    widest,
)
from luban.engine.numba_backend.library import grids, iterables, reductions, scalars
from luban.engine.numba_backend.operations.arrays import (
    BOOL_INDEX,
    check_store,
    indices_in,
    item_address,
    item_type,
    load,
    nested_shape,
    new_array,
    shape_of,
    store,
)
from luban.engine.numba_backend.operations.numbers import fitted, rounded

ARITHMETIC = (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and_",
    "or_",
    "xor",
    "lshift",
    "rshift",
)
OPERATORS = (*ARITHMETIC, "lt", "le", "gt", "ge", "eq", "ne", "neg", "invert")
FUNCTIONS = {f for f in vars(np).values() if isinstance(f, np.ufunc) and f.nout == 1 and not f.signature}
WRAPPING = (operator.add, operator.sub, operator.mul)
SAMPLES = {types.boolean: True, types.int64: 1, types.float64: 1.0}
MISMATCH = "the shapes of these arrays do not match"


def _sample(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return np.ones([1] * kind.ndim, as_dtype(kind.dtype))
    if is_narrow(kind):
        return as_dtype(kind).type(1)
    if isinstance(kind, types.List) and is_number(kind.dtype):
        return np.ones(1, as_dtype(kind.dtype))
    nest = nested_shape(kind)
    return nest and (np.ones([1] * len(nest[0]), as_dtype(nest[1])) if nest[0] else SAMPLES[widest(kind)])


def _on_items(code: Code, operation: Any, items: list[Value]) -> Value:
    if operation is np.where:
        condition, x, y = items
        kind = widest(x.type, y.type)
        return Value(
            kind,
            code.builder.select(code.apply(bool, condition).llvm, code.cast(x, kind), code.cast(y, kind)),
        )
    if operation is operator.invert:
        return code.apply(operator.not_ if items[0].type == types.boolean else operation, *items)
    if operation in (operator.pow, np.power):
        return code.apply(
            scalars.whole_power if all(is_whole(item.type) for item in items) else np.power, *items
        )
    if operation in WRAPPING and all(is_whole(item.type) for item in items):
        return Value(types.int64, getattr(code.builder, operation.__name__)(*map(code.int, items)))
    if (
        operation in (operator.eq, operator.ne)
        and len({isinstance(item.type, types.Float) for item in items}) > 1
    ):
        items = [Value(types.float64, code.float(item)) for item in items]
    if operation is operator.truediv:  # NumPy gives infinity where Python raises
        return Value(types.float64, code.builder.fdiv(*map(code.float, items)))
    return code.apply(operation, *items)


def _elementwise(operation: Any, *kinds: Any, in_place: bool = False) -> Any:
    samples = [_sample(kind) for kind in kinds]
    arrays: Any = (
        types.Array | types.BaseTuple | types.List if isinstance(operation, np.ufunc) else types.Array
    )
    if not any(isinstance(kind, arrays) for kind in kinds) or any(sample is None for sample in samples):
        return None
    only_lists = any(map(is_long_list, kinds)) and all(
        is_long_list(k) or not isinstance(k, types.Array) for k in kinds
    )
    if only_lists and len(kinds) == 2 and operation in vars(operator).values():
        return iterables.on_lists(operation, *map(is_long_list, kinds))
    enums = {
        item if isinstance(item, Member) else None for item in map(item_type, kinds[operation is np.where :])
    }
    if enums != {None} and (len(enums) > 1 or operation not in (operator.eq, operator.ne, np.where)):
        raise Mistake("an array of an enum can only be compared with that enum, by == or !=. Use an IntEnum")
    if operation is not np.where and any(isinstance(kind, Member) for kind in kinds):
        raise Mistake(advice.ARRAY_AND_MEMBER)
    try:
        with np.errstate(all="ignore"):
            example = operation(*samples)
    except TypeError:
        raise Mistake(f"NumPy has no {operation.__name__.rstrip('_')} for these types of arrays") from None
    if example.dtype == np.float16:
        raise Mistake("NumPy works this out in float16 for so small a type. Use .astype(float) first")
    common = from_dtype(np.result_type(*samples))
    # An int that NumPy made would widen a small array, where one of Python's wraps around with it.
    is_bound = operation in (np.minimum, np.maximum)
    may_widen = (types.int64 in kinds and not in_place) or is_bound
    kind = types.Array(from_dtype(example.dtype), example.ndim, "C")
    if operation is np.where and enums != {None}:
        kind = array_of(enums.pop(), kind.ndim)
    if in_place:
        check_store(kinds[0], kind)
        if not np.can_cast(example.dtype, as_dtype(kinds[0].dtype), "same_kind"):
            raise Mistake(
                f"NumPy cannot store {example.dtype} in place in an array of {kinds[0].dtype}. Use .astype"
            )

    def emit(code: Code, *values: Value) -> Any:
        builder = code.builder
        for value in values if is_narrow(kind.dtype) and not is_bound else ():
            if is_whole(value.type):
                fitted(code, value, kind.dtype)
        made = [
            code.apply(np.array, value) if isinstance(value.type, types.BaseTuple | types.List) else None
            for value in values
        ]
        operands = [array or value for array, value in zip(made, values, strict=True)]
        shapes = [[] if is_number(operand.type) else shape_of(code, operand) for operand in operands]
        shape = _broadcast(code, shapes, kind.ndim)
        result = new_array(code, kind, shape)
        with cgutils.loop_nest(builder, shape, WORD) as indices:
            items = [_item(code, *pair, indices) for pair in zip(operands, shapes, strict=True)]
            value = _on_items(code, operation, [rounded(code, item, common) for item in items])
            item = fitted(code, value, kind.dtype) if may_widen else code.cast(value, kind.dtype)
            code.context.pack_value(builder, kind.dtype, item, item_address(code, result, list(indices)))
        for array in filter(None, made):
            code.lower.decref(*array)
        if not in_place:
            return result.llvm
        _copy_back(code, values[0], result)
        code.lower.decref(*result)
        return code.kept(values[0])

    return (
        Implementation(kinds[0] if in_place else kind, emit)
        if not in_place or kinds[0].ndim == kind.ndim
        else None
    )


def _broadcast(code: Code, shapes: list[list[Any]], ndim: int) -> list[Any]:
    builder, common = code.builder, [WORD(1)] * ndim
    for shape in shapes:
        for axis, length in enumerate(shape, start=ndim - len(shape)):
            is_one = builder.icmp_signed("==", common[axis], WORD(1))
            common[axis] = builder.select(is_one, length, common[axis])
            fits = builder.or_(
                *(builder.icmp_signed("==", length, other) for other in (common[axis], WORD(1)))
            )
            code.fail_if(builder.not_(fits), ValueError, MISMATCH)
    return common


def _item(code: Code, operand: Value, shape: list[Any], indices: Any) -> Value:
    if not shape:
        return operand
    pairs = zip(shape, indices[len(indices) - len(shape) :], strict=True)
    own = [code.builder.select(code.builder.icmp_signed("==", n, WORD(1)), WORD(0), i) for n, i in pairs]
    return Value(widest(operand.type.dtype), load(code, operand.type.dtype, item_address(code, operand, own)))


def _copy_back(code: Code, target: Value, result: Value) -> None:
    shape, item = shape_of(code, target), target.type.dtype
    for own, other in zip(shape, shape_of(code, result), strict=True):
        code.fail_if(code.builder.icmp_signed("!=", own, other), ValueError, MISMATCH)
    with cgutils.loop_nest(code.builder, shape, WORD) as indices:
        value = code.cast(_item(code, result, shape, indices), item)
        code.context.pack_value(code.builder, item, value, item_address(code, target, list(indices)))


@handles(operator.setitem)
def _set_part(array: Any, index: Any, value: Any) -> Any:
    """Numba's own takes seconds to compile, and stores without checking."""
    if _is_mask(array, index):
        return grids.set_where if is_number(value) else grids.set_each_where
    if not isinstance(array, types.Array):
        return None
    if not all(is_whole(part) or isinstance(part, types.SliceType) for part in indices_in(index)):
        return grids.set_scattered

    def emit(code: Code, whole: Value, at: Value, given: Value) -> None:
        target = code.native(operator.getitem, whole, at)
        source = given if is_number(value) else code.apply(np.array, given)  # a copy, as the two may overlap
        shape, own = shape_of(code, target), [] if is_number(value) else shape_of(code, source)
        if len(own) > len(shape):
            raise Mistake(MISMATCH)
        for length, common in zip(shape, _broadcast(code, [shape, own], len(shape)), strict=True):
            code.fail_if(code.builder.icmp_signed("!=", length, common), ValueError, MISMATCH)
        with cgutils.loop_nest(code.builder, shape, WORD) as indices:
            address = item_address(code, target, list(indices))
            store(code, "the array", array.dtype, address, _item(code, source, own, indices))
        for made in (target, source):
            code.lower.decref(*made)

    return Implementation(types.none, emit)


def _is_mask(array: Any, index: Any) -> bool:
    both = isinstance(array, types.Array) and isinstance(index, types.Array)
    return both and index.dtype == types.boolean and index.ndim == array.ndim and array.layout == "C"


@handles(operator.getitem)
def _get_part(array: Any, index: Any) -> Any:
    """Numba does not hold a mask to the length of its axis."""
    if _is_mask(array, index):
        return grids.get_where
    if not isinstance(array, types.Array):
        return None
    parts = indices_in(index)
    if any(isinstance(part, types.Boolean) for part in parts):
        raise Mistake(BOOL_INDEX)
    if isinstance(index, types.List):
        return grids.get_listed
    if isinstance(index, types.Array) and index.dtype == types.boolean and index.ndim == array.ndim > 1:
        return grids.get_where
    if not any(getattr(part, "dtype", None) == types.boolean for part in parts):
        return None
    if not all(isinstance(part, types.Array | types.Integer | types.SliceType) for part in parts):
        raise Mistake("a mask cannot be combined with None or ... in one index")

    def emit(code: Code, whole: Value, at: Value) -> Any:
        lengths = iter(shape_of(code, whole))
        for part in code.items(at) if isinstance(index, types.BaseTuple) else [at]:
            is_mask = getattr(part.type, "dtype", None) == types.boolean
            for own, length in zip(shape_of(code, part) if is_mask else [None], lengths, strict=False):
                if is_mask:
                    code.fail_if(code.builder.icmp_signed("!=", own, length), IndexError, reductions.BAD_MASK)
        return code.native(operator.getitem, whole, at).llvm

    signature = cpu_target.typing_context.resolve_function_type(
        operator.getitem, (for_numba(array), for_numba(index)), {}
    )
    if signature and isinstance(array, Stored):
        return Implementation(Stored(signature.return_type, array.item), emit)
    return signature and Implementation(signature.return_type, emit)


def _in_place(operation: Any, target: Any, other: Any) -> Implementation | None:
    return _elementwise(operation, target, other, in_place=True) if isinstance(target, types.Array) else None


def _extreme(name: str, left: Any, right: Any) -> Implementation | None:
    """Unlike Python's `min` and `max`, NumPy's pass a NaN on."""
    if not (is_number(left) and is_number(right)):
        return None
    kind = widest(left, right, types.int64)
    intrinsic = name if kind == types.float64 else f"s{name[:3]}"
    return Implementation(
        kind, lambda code, a, b: code.intrinsic(intrinsic, code.cast(a, kind), code.cast(b, kind))
    )


def _function(operation: Any, *kinds: Any) -> Any:
    """A further argument of a NumPy function is where its result goes."""
    count = getattr(operation, "nin", 1)
    if len(kinds) == count + 1 and isinstance(kinds[-1], types.Array):
        return iterables.into_last(operation, count)
    return _elementwise(operation, *kinds) if len(kinds) == count else None


for _name in OPERATORS:
    handles(getattr(operator, _name))(partial(_elementwise, getattr(operator, _name)))
for _operation in (abs, *FUNCTIONS):
    handles(_operation)(partial(_function, _operation))
handles(np.where)(lambda condition, x, y: _elementwise(np.where, condition, x, y))
handles(np.fmod)(lambda a, b: scalars.whole_fmod if is_whole(a) and is_whole(b) else None)
for _name in ARITHMETIC:
    handles(getattr(operator, f"i{_name.rstrip('_')}"))(partial(_in_place, getattr(operator, _name)))
for _name in ("minimum", "maximum"):
    handles(getattr(np, _name))(partial(_extreme, _name))
