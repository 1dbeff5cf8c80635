"""Plain Python that is compiled in place of built-in and NumPy functions. It is never run as Python."""

import itertools
import math
import operator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

EMPTY = "the sequence is empty"


def unwrapped(value: Any) -> Any:
    """A value that is known not to be None. The compiler supplies it."""


def enclose(function: Any, captured: Any) -> Any:
    """A nested function with the variables that it reads. The compiler supplies it."""


def flat(values: Any) -> Any:
    """The numbers of an array, tuple or list in one dimension. The compiler supplies it."""


def iterable(items: Any) -> Any:
    """The items, with those of a tuple made one type. The compiler supplies it."""


def same(value: Any) -> Any:
    return value


def require_assigned(is_assigned: bool) -> None:
    if not is_assigned:
        raise UnboundLocalError("a variable is read here before it has been assigned")


def require_same_length(a: Any, b: Any) -> None:
    if len(a) != len(b):
        raise ValueError("the arguments of zip differ in length")


def enum_member(members: Any, value: int) -> int:
    if value not in members:
        raise ValueError("this number is not a member of the enum")
    return value


# Numbers


def same_or_both_none(a: Any, b: Any) -> bool:
    if a is None or b is None:
        return a is None and b is None
    return unwrapped(a) == unwrapped(b)


def not_same(a: Any, b: Any) -> bool:
    return not same_or_both_none(a, b)


def is_present(value: Any) -> bool:
    return value is not None


def is_present_and_true(value: Any) -> bool:
    return value is not None and bool(unwrapped(value))


def quotient_and_rest(a: Any, b: Any) -> Any:
    return a // b, a % b


def whole_power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise ValueError("an int to a negative power is a float; write the base as a float")
    if abs(math.pow(float(base), float(exponent))) >= 2.0**63:
        raise OverflowError("a whole number no longer fits in 64 bits")
    result = 1
    for bit in range(62, -1, -1):
        if exponent >> bit:
            result *= result * (base if exponent >> bit & 1 else 1)
    return result


def power(base: float, exponent: float) -> float:
    if base == 0 and exponent < 0:
        raise ZeroDivisionError("0 cannot be raised to a negative power")
    if base < 0 and exponent != np.floor(exponent):
        raise ValueError("a negative number to a fractional power is not a real number")
    return np.sqrt(base) if exponent == 0.5 else math.pow(float(base), float(exponent))


def clip_number(a: Any, a_min: Any, a_max: Any) -> Any:
    if a_min is not None:
        a = max(a, a_min)
    if a_max is not None:
        a = min(a, a_max)
    return a


# Arrays


def zeros(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 0.0, dtype)


def ones(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 1.0, dtype)


def flat_copy(values: Any) -> Any:
    return flat(np.array(values))


def as_array(values: Any) -> Any:
    return np.array(values)


def either(condition: Any, x: Any, y: Any) -> Any:
    return x if condition else y


def row_and_column(indices: int, shape: Any) -> Any:
    if not 0 <= indices < shape[0] * shape[1]:
        raise ValueError("the index is outside the shape")
    return divmod(indices, shape[1])


@cache
def along_axis(reduction: Any) -> Any:
    def reduced(values: Any, axis: int) -> Any:
        if not -2 <= axis < 2:
            raise ValueError("a 2-D array has the axes 0 and 1")
        if axis % 2:
            return np.array([reduction(values[i, :]) for i in range(values.shape[0])])
        return np.array([reduction(values[:, i]) for i in range(values.shape[1])])

    return reduced


class Spread(NamedTuple):
    """`tuple(array)`, whose length is not known while compiling. It can index a grid and be compared."""

    values: Any


def spread(values: Any) -> Any:
    return Spread(np.array(values))


def items_of(value: Any) -> Any:
    """The array in a `Spread`; any other value as it is. The compiler supplies it."""


def same_items(a: Any, b: Any) -> bool:
    left, right = items_of(a), items_of(b)
    return len(left) == len(right) and all(left[i] == right[i] for i in range(len(left)))


def other_items(a: Any, b: Any) -> bool:
    return not same_items(a, b)


def get_at_spread(grid: Any, index: Any) -> Any:
    row, column = index.values
    return grid[row, column]


def set_at_spread(grid: Any, index: Any, value: Any) -> None:
    row, column = index.values
    grid[row, column] = value


def array_length(array: Any) -> int:
    return array.shape[0]


def _flags_for(array: Any, mask: Any) -> Any:
    if array.shape != mask.shape:
        raise IndexError("the mask's shape is not the array's")
    return flat(mask)


def set_where(array: Any, mask: Any, value: Any) -> None:
    numbers = flat(array)
    for i, flag in enumerate(_flags_for(array, mask)):
        if flag:
            numbers[i] = value


def get_where(array: Any, mask: Any) -> Any:
    numbers, count = flat(array).copy(), 0
    for i, flag in enumerate(_flags_for(array, mask)):
        numbers[count] = numbers[i]
        count += flag
    return numbers[:count]


def clip_array(a: Any, a_min: Any, a_max: Any) -> Any:
    clipped = np.asarray(a)
    if a_min is not None:
        clipped = np.maximum(clipped, a_min)
    if a_max is not None:
        clipped = np.minimum(clipped, a_max)
    return clipped


def clip_into(column: Any, start: int, values: Any, low: int, high: int) -> None:
    numbers = flat(values)
    for i in range(len(numbers)):
        column[start + i] = min(max(numbers[i], low), high)


def dot(a: Any, b: Any) -> Any:
    if len(a) != len(b):
        raise ValueError("the vectors differ in length")
    return sum(a[i] * b[i] for i in range(len(a)))


def norm(values: Any) -> float:
    return np.sqrt(sum(float(value) ** 2 for value in flat(values)))


def distance(p: Any, q: Any) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return np.sqrt(sum(float(p[i] - q[i]) ** 2 for i in range(len(p))))


def count_nonzero(values: Any) -> int:
    return sum(value != 0 for value in flat(values))


def argmin(values: Any) -> int:
    numbers = flat(values)
    return min(range(len(numbers)), key=lambda i: numbers[i])


def argmax(values: Any) -> int:
    numbers = flat(values)
    return max(range(len(numbers)), key=lambda i: numbers[i])


def argsort(a: Any, kind: Any = None) -> Any:
    return order_of(a, False)


def sort(a: Any) -> Any:
    return np.asarray(a)[order_of(a, False)]


REDUCTIONS = {
    "sum": lambda values: sum(flat(values)),
    "mean": lambda values: sum(flat(values)) / len(flat(values)),
    "min": lambda values: min(flat(values)),
    "max": lambda values: max(flat(values)),
    "any": lambda values: any(flat(values)),
    "all": lambda values: all(flat(values)),
    "argmin": argmin,
    "argmax": argmax,
}


# Sequences


def numbers_below(count: int) -> Any:
    return range(count)


def range_item(numbers: Any, index: int) -> int:
    if not -len(numbers) <= index < len(numbers):
        raise IndexError("index out of range")
    return numbers.start + numbers.step * (index + len(numbers) * (index < 0))


def swap(items: Any, i: int, j: int) -> None:
    items[i], items[j] = items[j], items[i]


def contains(items: Any, wanted: Any) -> bool:
    return any(item == wanted for item in items)


def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def as_list(items: Any) -> Any:
    return [item for item in items]


def backwards(items: Any) -> Any:
    return [items[len(items) - 1 - i] for i in range(len(items))]


def _best(items: Any, key: Any, is_better: Any) -> Any:
    best = best_key = None
    for item in items:
        item_key = key(item)
        if best_key is None or is_better(item_key, unwrapped(best_key)):
            best, best_key = item, item_key
    return best


def least(items: Any, key: Any = same) -> Any:
    return required(_best(items, key, operator.lt))


def greatest(items: Any, key: Any = same) -> Any:
    return required(_best(items, key, operator.gt))


def least_or(items: Any, default: Any, key: Any = same) -> Any:
    return or_else(_best(items, key, operator.lt), default)


def greatest_or(items: Any, default: Any, key: Any = same) -> Any:
    return or_else(_best(items, key, operator.gt), default)


def least_of(a: Any, b: Any, key: Any = same) -> Any:
    return b if key(b) < key(a) else a


def greatest_of(a: Any, b: Any, key: Any = same) -> Any:
    return b if key(b) > key(a) else a


def required(found: Any) -> Any:
    if found is None:
        raise ValueError(EMPTY)
    return unwrapped(found)


def or_else(found: Any, default: Any) -> Any:
    return default if found is None else unwrapped(found)


def order_of(keys: Any, reverse: bool) -> Any:
    """The indices that sort `keys`, by a stable merge sort."""
    count = len(keys)
    order, merged = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for i in range(count):
        order[i] = i
    for doubling in range(63):
        width = 1 << doubling
        if width >= count:
            break
        for start in range(0, count, 2 * width):
            middle, end = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for i in range(start, end):
                takes_right = left == middle
                if left < middle and right < end:
                    a, b = keys[order[left]], keys[order[right]]
                    takes_right = a < b if reverse else b < a
                merged[i] = order[right if takes_right else left]
                left, right = left + (not takes_right), right + takes_right
        order, merged = merged, order
    return order


def in_order(items: Any, key: Any = same, reverse: bool = False) -> Any:
    listed = list(items)
    return [listed[i] for i in order_of([key(item) for item in listed], reverse)]


def sort_list(items: Any, key: Any = same, reverse: bool = False) -> None:
    for i, item in enumerate(in_order(items, key, reverse)):
        items[i] = item


def is_close(a: float, b: float, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return a == b or abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol) < math.inf


def product_of(items: Any, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def pairs_of(items: Any, r: int) -> Any:
    if r != 2:
        raise ValueError("itertools.combinations compiles for pairs only")
    return [(items[i], items[j]) for i in range(len(items)) for j in range(i + 1, len(items))]


BUILT_INS: dict[Any, Any] = {
    filter: lambda test, items: [item for item in items if test(item)],
    map: lambda function, items: [function(item) for item in items],
    itertools.product: lambda first, second: [(a, b) for a in first for b in second],
    itertools.combinations: pairs_of,
    math.isclose: is_close,
    math.prod: product_of,
    sum: total,
    any: lambda items: any(item for item in items),
    all: lambda items: all(item for item in items),
    list: as_list,
    sorted: in_order,
    reversed: backwards,
}


def keep_least(best: Any, item: Any) -> Any:
    return item if best is None or item < best else best


def keep_greatest(best: Any, item: Any) -> Any:
    return item if best is None or item > best else best


def keep_truth(_: Any, item: Any) -> bool:
    return bool(item)


def keep_item(_: Any, item: Any) -> Any:
    return item


# Constant dicts


def _place(table: Any, key: Any) -> int:
    return next((i for i, other in enumerate(table.ordered_keys) if other == key), -1)


def lookup(table: Any, key: Any) -> Any:
    if _place(table, key) < 0:
        raise KeyError("the dict has no such key")
    return table.ordered_values[_place(table, key)]


def lookup_or(table: Any, key: Any, default: Any = None) -> Any:
    return default if _place(table, key) < 0 else table.ordered_values[_place(table, key)]


def lookup_contains(table: Any, key: Any) -> bool:
    return key in table.ordered_keys


LOOKUP_METHODS = {
    "get": lookup_or,
    "keys": lambda table: table.ordered_keys,
    "values": lambda table: table.ordered_values,
    "items": lambda table: [(key, table.ordered_values[i]) for i, key in enumerate(table.ordered_keys)],
}
