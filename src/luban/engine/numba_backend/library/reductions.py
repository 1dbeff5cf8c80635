"""Sums, products, extremes and sorting of arrays."""

import operator
from functools import cache
from typing import Any

import numpy as np

from luban.engine.numba_backend.library.core import EMPTY, flat, in_type_of, widened
from luban.engine.numba_backend.library.ordering import order_of


def dot(a: Any, b: Any) -> Any:
    if len(a) != len(b):
        raise ValueError("the vectors differ in length")
    return sum(a[i] * b[i] for i in range(len(a)))


def dot_as_numpy(a: Any, b: Any) -> Any:
    """For bools and small types, which keep their type."""
    if len(a) != len(b):
        raise ValueError("the vectors differ in length")
    products = np.asarray(a) * np.asarray(b)
    return np.array([products.sum()]).astype(products.dtype)[0]


def sum_of(values: Any) -> Any:
    result = in_type_of(values, 0)
    for value in flat(values):
        result = in_type_of(values, result + widened(value))
    return result


def norm(values: Any) -> float:
    return in_type_of(values, np.sqrt(sum(float(value) ** 2 for value in flat(values))))


def distance(p: Any, q: Any) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return np.sqrt(sum(float(p[i] - q[i]) ** 2 for i in range(len(p))))


def count_nonzero(values: Any) -> int:
    return sum(value != 0 for value in flat(values))


def argmin(values: Any) -> int:
    return _index_of_best(flat(values), operator.lt)


def argmax(values: Any) -> int:
    return _index_of_best(flat(values), operator.gt)


def _index_of_best(numbers: Any, is_better: Any) -> int:
    """For NumPy, the first NaN is both the least and the greatest."""
    if not len(numbers):
        raise ValueError(EMPTY)
    best, value = 0, numbers[0]
    for i in range(1, len(numbers)):
        if value == value and (numbers[i] != numbers[i] or is_better(numbers[i], value)):
            best, value = i, numbers[i]
    return best


def _sorting_keys(a: Any) -> Any:
    """NaN goes last."""
    return [(value != value, value) for value in a]


def argsort(a: Any, kind: Any = None) -> Any:
    return order_of(_sorting_keys(a), False)


def sort(a: Any) -> Any:
    return np.asarray(a)[argsort(a)]


REDUCTIONS = {
    "sum": sum_of,
    "mean": lambda values: in_type_of(values, sum_of(values) / len(flat(values))),
    "min": lambda values: flat(values)[argmin(values)],
    "max": lambda values: flat(values)[argmax(values)],
    "any": lambda values: any(flat(values)),
    "all": lambda values: all(flat(values)),
    "argmin": argmin,
    "argmax": argmax,
}


BAD_MASK = "the mask's shape is not the array's"


@cache
def along_axis(reduction: Any) -> Any:
    def reduced(values: Any, axis: int) -> Any:
        if not -2 <= axis < 2:
            raise ValueError("a 2-D array has the axes 0 and 1")
        if axis % 2:
            return np.array([reduction(values[i, :]) for i in range(values.shape[0])])
        return np.array([reduction(values[:, i]) for i in range(values.shape[1])])

    return reduced
