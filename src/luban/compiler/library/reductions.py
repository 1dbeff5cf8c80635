"""Sums, extremes and products of arrays, in NumPy's own order of operations."""

import math
from typing import Any

import numpy as np

from luban.compiler.library.shapes import axis_in
from luban.compiler.operations.callouts import in_python
from luban.compiler.operations.making import call_inner_loop, unfilled
from luban.compiler.operations.objects import leave
from luban.compiler.operations.registry import folded, outlined, replaces

PAIRWISE_BLOCK = 128


def targets(*names: str) -> list[Any]:
    """The function and the methods of each name."""
    return [
        target
        for name in names
        for target in (getattr(np, name), (np.ndarray, name), (np.generic, name))
        if not isinstance(target, tuple) or hasattr(target[0], name)
    ]


def along(a: Any, axis: Any, keepdims: bool, dtype: Any, reduce: Any) -> Any:
    """Applies a function of a 1-D array to the whole array, or to each line along an axis."""
    if axis is None:
        result = reduce(a if a.ndim == 1 else a.ravel())
        return np.full((1,) * a.ndim, result) if keepdims else result
    lines = _merged(a, axis) if isinstance(axis, tuple) else np.moveaxis(a, axis, -1)
    made = unfilled(lines.shape[:-1], dtype)
    for index in np.ndindex(made.shape):
        made[index] = reduce(lines[index])
    if keepdims and isinstance(axis, tuple):
        leave("keepdims with several axes does not compile")
    return np.expand_dims(made, axis_in(axis, a.ndim)) if keepdims else made[()]


@folded
def _other_axes(axes: Any, ndim: int) -> Any:
    return tuple(axis for axis in range(ndim) if axis not in axes and axis - ndim not in axes)


def _merged(a: Any, axes: Any) -> Any:
    """With these axes made into one, which comes last."""
    others = _other_axes(axes, a.ndim)
    lengths = tuple(a.shape[axis] for axis in others)
    return a.transpose(others + axes).copy().reshape((*lengths, math.prod(a.shape[axis] for axis in axes)))


@folded
def _sum_type(dtype: Any, wanted: Any) -> Any:
    return np.zeros(0, dtype).sum(dtype=wanted).dtype.type


@folded
def _mean_type(dtype: Any, wanted: Any) -> Any:
    return np.zeros(1, dtype).mean(dtype=wanted).dtype.type


def _in_turn(line: Any, cls: Any) -> Any:
    total = cls(0)
    for item in line:
        total = total + item.astype(cls)
    return total


def _pairwise(line: Any, cls: Any) -> Any:
    return _in_turn(line, cls) if len(line) < 8 else _long_pairwise(line, cls)


@outlined
def _long_pairwise(line: Any, cls: Any) -> Any:
    length = len(line)
    if length > PAIRWISE_BLOCK:
        half = length // 2 - length // 2 % 8
        return _long_pairwise(line[:half], cls) + _long_pairwise(line[half:], cls)
    sums, whole = line[:8].astype(cls), length - length % 8
    for start in range(8, whole, 8):
        for lane in range(8):
            sums[lane] += line[start + lane].astype(cls)
    total = ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]))
    for item in line[whole:]:
        total = total + item.astype(cls)
    return total


@replaces(*targets("sum"))
def total(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if isinstance(a, list) and axis is None and dtype is None and not keepdims and not a:
        return np.float64(0)
    x = np.asarray(a)
    cls = _sum_type(x.dtype, dtype)
    if isinstance(axis, tuple) and issubclass(cls, np.floating):
        return in_python(np.sum, x, axis, dtype, keepdims=keepdims)  # only NumPy knows its order
    # NumPy pairs terms only along the axis that lies closest together in memory.
    is_paired = issubclass(cls, np.floating) and (
        not isinstance(axis, int)
        or all(
            n == 1 or abs(x.strides[axis]) <= abs(stride)
            for n, stride in zip(x.shape, x.strides, strict=True)
        )
    )
    return along(
        x, axis, keepdims, cls, lambda line: _pairwise(line, cls) if is_paired else _in_turn(line, cls)
    )


def _count(a: Any, axis: Any) -> int:
    if isinstance(axis, tuple):
        return math.prod(a.shape[one] for one in axis)
    return a.size if axis is None else a.shape[axis]


@replaces(*targets("mean"))
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    x = np.asarray(a)
    cls = _mean_type(x.dtype, dtype)
    return (np.sum(x, axis, cls, keepdims=keepdims) / np.int64(_count(x, axis))).astype(cls)


@replaces(np.average)
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    return np.mean(a, axis) if weights is None else in_python(np.average, a, axis, weights)


@replaces(*targets("var"))
def variance(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    x = np.asarray(a)
    squares = np.sum(np.square(x - np.mean(x, axis, keepdims=True)), axis, keepdims=keepdims)
    return (squares / np.int64(max(_count(x, axis) - ddof, 0))).astype(squares.dtype)


@replaces(*targets("std"))
def deviation(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


def _fold(line: Any, function: Any, start: Any) -> Any:
    for item in line:
        start = function(start, item)
    return start


@replaces(*targets("prod"))
def product(a: Any, axis: Any = None) -> Any:
    x = np.asarray(a)
    cls = _sum_type(x.dtype, None)
    return along(x, axis, False, cls, lambda line: _fold(line, np.multiply, cls(1)))


def _first(line: Any, initial: Any) -> Any:
    if initial is None and not len(line):
        raise ValueError
    return line[0] if initial is None else line.dtype.type(initial)


@replaces(*targets("max", "amax"))
def greatest(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Any:
    x = np.asarray(a)
    return along(x, axis, keepdims, x.dtype, lambda line: _fold(line, np.maximum, _first(line, initial)))


@replaces(*targets("min", "amin"))
def least(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Any:
    x = np.asarray(a)
    return along(x, axis, keepdims, x.dtype, lambda line: _fold(line, np.minimum, _first(line, initial)))


@replaces(np.ptp)
def spread(a: Any, axis: Any = None) -> Any:
    return np.max(a, axis) - np.min(a, axis)


def _place_of_best(line: Any, is_better: Any) -> Any:
    best, place = _first(line, None), 0
    for at, item in enumerate(line):
        if item != item or (line.dtype == bool and is_better is np.greater and item):
            return np.int64(at)
        if is_better(item, best):
            best, place = item, at
    return np.int64(place)


@replaces(*targets("argmax"))
def place_of_greatest(a: Any, axis: Any = None) -> Any:
    return along(np.asarray(a), axis, False, np.int64, lambda line: _place_of_best(line, np.greater))


@replaces(*targets("argmin"))
def place_of_least(a: Any, axis: Any = None) -> Any:
    return along(np.asarray(a), axis, False, np.int64, lambda line: _place_of_best(line, np.less))


def _one_kind(a: Any) -> Any:
    if not isinstance(a, np.ndarray | np.generic | list | tuple | bool | int | float):
        leave("NumPy takes this as one object, and not item by item")
    return np.asarray(a)


@replaces(*targets("any"))
def any_of(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return along(_one_kind(a), axis, keepdims, bool, lambda line: _fold(line, np.logical_or, np.False_))


@replaces(*targets("all"))
def all_of(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return along(_one_kind(a), axis, keepdims, bool, lambda line: _fold(line, np.logical_and, np.True_))


COUNT_TYPE = type(np.count_nonzero([1]))


@replaces(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None) -> Any:
    counts = along(
        np.asarray(a), axis, False, np.int64, lambda line: _fold(line, lambda n, x: n + bool(x), np.int64(0))
    )
    return COUNT_TYPE(counts) if axis is None else counts


def _running(a: Any, axis: Any, dtype: Any, function: Any) -> Any:
    x = np.ravel(a) if axis is None else np.asarray(a)
    made = x.astype(_sum_type(x.dtype, dtype))
    lines = np.moveaxis(made, axis or 0, -1)
    for index in np.ndindex(lines.shape[:-1]):
        line = lines[index]
        for at in range(1, len(line)):
            line[at] = function(line[at - 1], line[at])
    return made


@replaces(*targets("cumsum"))
def running_total(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return _running(a, axis, dtype, np.add)


@replaces(*targets("cumprod"))
def running_product(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return _running(a, axis, dtype, np.multiply)


@replaces(np.maximum.accumulate)
def running_greatest(array: Any, axis: int = 0) -> Any:
    return _running(array, axis, np.asarray(array).dtype, np.maximum)


@replaces(np.minimum.accumulate)
def running_least(array: Any, axis: int = 0) -> Any:
    return _running(array, axis, np.asarray(array).dtype, np.minimum)


def _reduces_with(ufunc: np.ufunc, function: Any) -> None:
    @replaces(ufunc.reduce)
    def reduce(array: Any, axis: Any = 0) -> Any:
        return function(array, axis)


_reduces_with(np.add, np.sum)
_reduces_with(np.multiply, np.prod)
_reduces_with(np.maximum, np.max)
_reduces_with(np.minimum, np.min)
_reduces_with(np.logical_or, np.any)
_reduces_with(np.logical_and, np.all)


@replaces(np.array_equal)
def are_equal(a1: Any, a2: Any) -> bool:
    if a1 is None or a2 is None:
        return a1 is None and a2 is None
    x, y = np.asarray(a1), np.asarray(a2)
    return x.shape == y.shape and all(
        first == second for first, second in zip(x.ravel(), y.ravel(), strict=False)
    )


@replaces(np.matmul)
def matrix_product(x1: Any, x2: Any) -> Any:
    a, b = np.asarray(x1), np.asarray(x2)
    if not (0 < a.ndim <= 2 and 0 < b.ndim <= 2):
        return in_python(np.matmul, a, b)
    if a.shape[-1] != b.shape[0]:
        raise ValueError
    dtype = np.promote_types(a.dtype, b.dtype)
    left, right = (
        np.asarray(a if a.ndim == 2 else a[None], dtype),
        np.asarray(b if b.ndim == 2 else b[:, None], dtype),
    )
    made = unfilled((len(left), right.shape[1]), dtype)
    if dtype.kind != "f":
        for row, column in np.ndindex(made.shape):
            made[row, column] = _in_turn(left[row] * right[:, column], dtype.type)
    elif a.ndim == b.ndim == 1:
        call_inner_loop(np.vecdot, (left, right, made), (len(a),), (left.strides[1], right.strides[0]))
    else:
        call_inner_loop(
            np.matmul,
            (left, right, made),
            (*left.shape, made.shape[1]),
            left.strides + right.strides + made.strides,
        )
    return made[slice(None) if a.ndim == 2 else 0, slice(None) if b.ndim == 2 else 0]


@replaces(np.dot, (np.ndarray, "dot"))
def dot(a: Any, b: Any) -> Any:
    x, y = np.asarray(a), np.asarray(b)
    if x.ndim > 2 or y.ndim > 2:
        return in_python(np.dot, x, y)
    return x @ y if x.ndim and y.ndim else x * y


@replaces(np.outer)
def outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


@replaces(np.cross)
def cross(a: Any, b: Any) -> Any:
    x, y = np.asarray(a), np.asarray(b)
    if x.shape != (3,) or y.shape != (3,):
        return in_python(np.cross, x, y)
    return np.array([x[1] * y[2] - x[2] * y[1], x[2] * y[0] - x[0] * y[2], x[0] * y[1] - x[1] * y[0]])


@replaces(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    a = np.asarray(x)
    a = a if a.dtype.kind == "f" else a.astype(float)
    if axis is None and not keepdims and (ord is None or (ord == 2 and a.ndim == 1)):
        return np.sqrt(a.ravel() @ a.ravel())
    if not (isinstance(axis, int) or (axis is None and a.ndim == 1)) or ord not in (None, 1, 2, np.inf):
        return in_python(np.linalg.norm, a, ord, axis, keepdims)
    if ord == 1 or ord == np.inf:
        return (np.sum if ord == 1 else np.max)(np.abs(a), axis, keepdims=keepdims)
    return np.sqrt(np.sum(a * a, axis, keepdims=keepdims))


@folded
def _subscripts(text: str) -> Any:
    """For each operand and the result, the places of its axes among all the letters."""
    given, arrow, wanted = text.replace(" ", "").partition("->")
    letters = list(dict.fromkeys(wanted + given.replace(",", "")))
    places = [tuple(map(letters.index, part)) for part in (*given.split(","), wanted)]
    sources = [
        next((n, own.index(at)) for n, own in enumerate(places) if at in own) for at in range(len(letters))
    ]
    return (tuple(places[:-1]), places[-1], tuple(sources)) if arrow and "." not in text else None


@replaces(np.einsum)
def einsum(subscripts: str, *operands: Any, dtype: Any = None) -> Any:
    plan = _subscripts(subscripts)
    if (
        plan is None
        or any(np.asarray(x).dtype != np.int64 for x in operands)
        or dtype not in (None, np.int64, int)
    ):
        return in_python(
            np.einsum, subscripts, *operands, dtype=dtype
        )  # the order of a sum of floats would show
    given, wanted, sources = plan
    lengths = tuple(operands[number].shape[axis] for number, axis in sources)
    if any(x.shape != tuple(lengths[at] for at in own) for x, own in zip(operands, given, strict=True)):
        leave()
    made = np.zeros(tuple(lengths[at] for at in wanted), np.int64)
    for index in np.ndindex(lengths):
        terms = tuple(x[tuple(index[at] for at in own)] for x, own in zip(operands, given, strict=True))
        made[tuple(index[at] for at in wanted)] += _fold(terms, np.multiply, np.int64(1))
    return made[()]
