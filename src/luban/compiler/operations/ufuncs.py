"""NumPy's elementwise functions, on numbers and arrays alike."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from luban.compiler.emitting.code import Code
from luban.compiler.knowledge.kinds import NONE, Value, const
from luban.compiler.knowledge.objects import TEXTS
from luban.compiler.operations import arrays, scalars
from luban.compiler.operations.making import NESTED, dtype_in
from luban.compiler.operations.numbers import is_numeric
from luban.compiler.operations.registry import primitive


def _dtype(code: Code, operand: Value) -> Any:
    if operand.cls is np.ndarray:
        return code.lower(operand).kind.dtype
    return np.dtype(operand.cls) if operand.cls in TEXTS else scalars.weak_dtype(operand.cls)


def call(code: Code, ufunc: np.ufunc, operands: Sequence[Value], out: Value = NONE) -> Value | None:
    if any(issubclass(operand.cls, NESTED) for operand in operands):
        made = [code.run(np.asarray, x) if issubclass(x.cls, NESTED) else x for x in operands]
        return code.dispatch_all(made, lambda made: call(code, ufunc, made, out) or code.fail())
    if ufunc.signature or not all(x.cls is np.ndarray or x.cls in TEXTS or is_numeric(x) for x in operands):
        return None
    given = [_dtype(code, operand) for operand in operands]
    if any(np.dtype(dtype).kind in "US" for dtype in given):
        if ufunc not in (np.equal, np.not_equal) or np.dtype(given[0]).kind != np.dtype(given[1]).kind:
            return None
        compare = operator.eq if ufunc is np.equal else operator.ne
        return _map(code, operands, np.dtype(bool), lambda *items: code.run(compare, *items), out)
    dtypes = scalars.resolve(code, ufunc, given, None if out.holds(None) else _dtype(code, out))
    return _map(code, operands, dtypes[-1], lambda *items: scalars.apply(code, ufunc, dtypes, items), out)


def _map(code: Code, operands: Sequence[Value], dtype: np.dtype, compute: Any, out: Value = NONE) -> Value:
    shapes = [code.view(operand).shape for operand in operands if operand.cls is np.ndarray]
    if not out.holds(None):
        code.changing(out)
        target = code.view(out)
        code.fail_if(any(len(shape) > len(target.shape) for shape in shapes), ValueError)
        kept = [operand if operand is out else arrays.apart(code, operand, target) for operand in operands]
        arrays.fill(code, target, kept, compute)
        return out
    if not any(shapes):
        return compute(*(arrays.load(code, code.view(x)) if x.cls is np.ndarray else x for x in operands))
    target = arrays.new_like(code, arrays.common_shape(code, shapes), dtype, operands)
    arrays.fill(code, target, operands, compute)
    return target.value


@primitive
def elementwise(code: Code, function: Value, dtype: Value, *operands: Value) -> Value:
    shapes = [code.view(operand).shape for operand in operands if operand.cls is np.ndarray]
    target = code.new_array(arrays.common_shape(code, shapes), dtype_in(dtype))
    arrays.fill(code, target, operands, lambda *items: code.call(function, items, {}))
    return target.value


@primitive
def result_dtype(code: Code, *operands: Value) -> Value:
    dtypes = [_dtype(code, operand) for operand in operands]
    return const(np.result_type(*(dtype(0) if dtype is int or dtype is float else dtype for dtype in dtypes)))


def applied_where(ufunc: Any, *operands: Any, out: Any, where: Any) -> Any:
    result = ufunc(*operands, out=out.copy())
    np.copyto(out, result, where=where)
    return out
