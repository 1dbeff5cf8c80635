"""Arithmetic on whole arrays, with NumPy's result types and broadcasting.

These are plain loops, which LLVM unrolls where it knows the shapes. Numba's own spend longer on working
out the broadcast than on a small vector.
"""

import operator
from functools import partial
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.np.numpy_support import as_dtype, from_dtype

from luban.engine.compiler import library
from luban.engine.compiler.operations.arrays import (
    check_store,
    indices_in,
    item_address,
    load,
    nested_shape,
    new_array,
    shape_of,
    store,
)
from luban.engine.compiler.plans import WORD, Code, Mistake, Plan, Value, handles
from luban.engine.compiler.types import is_number, is_whole, widest

ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "and_", "or_", "xor")
OPERATORS = (*ARITHMETIC, "lt", "le", "gt", "ge", "eq", "ne", "neg")
FUNCTIONS = (
    abs,
    np.abs,
    np.sqrt,
    np.sin,
    np.cos,
    np.exp,
    np.log,
    np.arctan2,
    np.hypot,
    np.minimum,
    np.maximum,
)
SAMPLES = {types.boolean: True, types.int64: 1, types.float64: 1.0}
MISMATCH = "the shapes of these arrays do not match"


def _sample(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return np.ones([1] * kind.ndim, as_dtype(kind.dtype))
    nest = nested_shape(kind)
    return nest and (np.full([1] * len(nest[0]), SAMPLES[nest[1]]) if nest[0] else SAMPLES[widest(kind)])


def _on_items(code: Code, operation: Any, items: list[Value]) -> Value:
    if operation is operator.truediv:  # NumPy gives infinity where Python raises
        return Value(types.float64, code.builder.fdiv(*map(code.float, items)))
    return code.apply(operation, *items)


def _elementwise(operation: Any, *kinds: Any, in_place: bool = False) -> Plan | None:
    samples = [_sample(kind) for kind in kinds]
    if not any(isinstance(kind, types.Array) for kind in kinds) or any(sample is None for sample in samples):
        return None
    try:
        example = operation(*samples)
    except TypeError:
        return None
    kind = types.Array(
        from_dtype(np.dtype(float) if example.dtype == np.float16 else example.dtype), example.ndim, "C"
    )
    if in_place:
        check_store(kinds[0], kind)

    def emit(code: Code, *values: Value) -> Any:
        builder = code.builder
        made = [
            code.apply(np.array, value) if isinstance(value.type, types.BaseTuple) else None
            for value in values
        ]
        operands = [array or value for array, value in zip(made, values, strict=True)]
        shapes = [[] if is_number(operand.type) else shape_of(code, operand) for operand in operands]
        shape = _broadcast(code, shapes, kind.ndim)
        result = new_array(code, kind, shape)
        with cgutils.loop_nest(builder, shape, WORD) as indices:
            items = [_item(code, *pair, indices) for pair in zip(operands, shapes, strict=True)]
            item = code.cast(_on_items(code, operation, items), kind.dtype)
            code.context.pack_value(builder, kind.dtype, item, item_address(code, result, list(indices)))
        for array in filter(None, made):
            code.lower.decref(*array)
        if not in_place:
            return result.llvm
        _copy_back(code, values[0], result)
        code.lower.decref(*result)
        return code.kept(values[0])

    return Plan(kinds[0] if in_place else kind, emit) if not in_place or kinds[0].ndim == kind.ndim else None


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
        return library.set_where if is_number(value) else None
    if not isinstance(array, types.Array):
        return None
    if not all(is_whole(part) or isinstance(part, types.SliceType) for part in indices_in(index)):
        return None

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

    return Plan(types.none, emit)


def _is_mask(array: Any, index: Any) -> bool:
    both = isinstance(array, types.Array) and isinstance(index, types.Array)
    return both and index.dtype == types.boolean and index.ndim == array.ndim and array.layout == "C"


handles(operator.getitem)(lambda array, index: library.get_where if _is_mask(array, index) else None)


def _in_place(operation: Any, target: Any, other: Any) -> Plan | None:
    return _elementwise(operation, target, other, in_place=True) if isinstance(target, types.Array) else None


def _extreme(name: str, left: Any, right: Any) -> Plan | None:
    """Unlike Python's `min` and `max`, NumPy's pass a NaN on."""
    if not (is_number(left) and is_number(right)):
        return None
    kind = widest(left, right, types.int64)
    intrinsic = name if kind == types.float64 else f"s{name[:3]}"
    return Plan(kind, lambda code, a, b: code.intrinsic(intrinsic, code.cast(a, kind), code.cast(b, kind)))


for _operation in (*(getattr(operator, name) for name in OPERATORS), *FUNCTIONS):
    handles(_operation)(partial(_elementwise, _operation))
for _name in ARITHMETIC:
    handles(getattr(operator, f"i{_name.rstrip('_')}"))(partial(_in_place, getattr(operator, _name)))
for _name in ("minimum", "maximum"):
    handles(getattr(np, _name))(partial(_extreme, _name))
