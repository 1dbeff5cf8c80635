"""Plain Python that is compiled in place of built-in and NumPy functions. It is never run as Python."""

import itertools
import math
import operator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

BAD_MASK = "the mask's shape is not the array's"
EMPTY = "the sequence is empty"


def unwrapped(value: Any) -> Any:
    """A value that is known not to be None. The compiler supplies it."""


def enclose(function: Any, captured: Any) -> Any:
    """A nested function with the variables that it reads. The compiler supplies it."""


def flat(values: Any) -> Any:
    """The numbers of an array, tuple or list in one dimension. The compiler supplies it."""


def iterable(items: Any) -> Any:
    """The items, with those of a tuple made one type. The compiler supplies it."""


def fused(a: float, b: float, c: float) -> float:  # type: ignore[empty-body]
    """`a * b + c`, rounded once. The compiler supplies it."""


def same(value: Any) -> Any:
    return value


def require_assigned(is_assigned: bool) -> None:
    if not is_assigned:
        raise UnboundLocalError("a variable is read here before it has been assigned")


def require_same_length(a: Any, b: Any) -> None:
    if len(a) != len(b):
        raise ValueError("the arguments of zip differ in length")


def enum_member(members: Any, value: Any) -> Any:
    found = next((member for member in members if member.value == value.value), None)
    if found is None:
        raise ValueError("this number is not a member of the enum")
    return unwrapped(found)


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
    if abs(np.power(float(base), float(exponent))) >= 2.0**63:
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


def whole_fmod(a: int, b: int) -> int:
    rest = abs(a) % abs(b)
    return -rest if a < 0 else rest


def round_real(number: float, ndigits: int) -> float:
    """Python rounds the exact value, so what scaling has lost settles a tie."""
    scale = np.power(10.0, float(abs(ndigits)))
    scaled = number * scale if ndigits >= 0 else number / scale
    if not abs(scaled) < 2.0**52:
        return number
    lost = fused(number, scale, -scaled) if ndigits >= 0 else fused(-scaled, scale, number)
    nearest = np.rint(scaled)
    if abs(nearest - scaled) == 0.5 and lost != 0:
        nearest = scaled + math.copysign(0.5, lost)
    return nearest / scale if ndigits >= 0 else nearest * scale


def round_whole(number: int, ndigits: int) -> int:
    unit = 10 ** max(-ndigits, 0)
    count, rest = divmod(number, unit)
    return unit * (count + (2 * rest + count % 2 > unit))


def clip_number(a: Any, a_min: Any, a_max: Any) -> Any:
    if a_min is not None:
        a = np.maximum(a, a_min)
    if a_max is not None:
        a = np.minimum(a, a_max)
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


def members_as_array(members: Any) -> Any:
    array = np.full(len(members), members[0])
    for i, member in enumerate(members):
        array[i] = member
    return array


def stacked(arrays: Any) -> Any:
    return np.stack(arrays)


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


def spread_items(items: Any) -> Any:
    return spread(list(items))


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
        raise IndexError(BAD_MASK)
    return flat(mask)


def set_where(array: Any, mask: Any, value: Any) -> None:
    numbers = flat(array)
    for i, flag in enumerate(_flags_for(array, mask)):
        if flag:
            numbers[i] = value


def set_each_where(array: Any, mask: Any, values: Any) -> None:
    _flags_for(array, mask)
    set_scattered(array, mask, values)


def set_scattered(array: Any, index: Any, values: Any) -> None:
    """Assign through an array of indices or a mask, by reading which places it names."""
    places = np.arange(array.size).reshape(array.shape)[index]
    numbers = np.full(places.shape, flat(array)[0])
    numbers[:] = values
    updated = np.array(array)
    for place, number in zip(flat(places), flat(numbers), strict=False):
        flat(updated)[place] = number
    array[:] = updated


def get_listed(array: Any, index: Any) -> Any:
    return array[np.array(index)]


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


def in_type_of(values: Any, number: Any) -> Any:
    """The number as a float32 if the values are such, and else as it is. The compiler supplies it."""


def widened(value: Any) -> Any:
    """A small NumPy integer as an int; any other value as it is. The compiler supplies it."""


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


def array_contains(array: Any, wanted: Any) -> bool:
    return (array == wanted).any()


def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def as_list(items: Any) -> Any:
    return [item for item in items]


def backwards(items: Any) -> Any:
    ordered = iterable(items)
    return map(lambda i: ordered[i], range(len(ordered) - 1, -1, -1))


def first_item(items: Any) -> Any:
    for item in items:
        return item
    raise StopIteration


def first_item_or(items: Any, default: Any) -> Any:
    for item in items:
        return item
    return default


def true_items(_: None, items: Any) -> Any:
    return filter(bool, items)


def settled(items: Any) -> Any:
    """A list of what `map` or `filter` gives; any other value as it is. The compiler supplies it."""


def extended(items: Any, others: Any) -> Any:
    for item in list(others):
        items.append(item)
    return items


def has_items(items: Any) -> bool:
    return len(items) > 0


@cache
def on_lists(operation: Any, left_is_long: bool, right_is_long: bool) -> Any:
    """A long constant list is an array in memory, and is made a list again to be joined or repeated."""
    first, second = (as_list if is_long else same for is_long in (left_is_long, right_is_long))
    return lambda a, b: operation(first(a), second(b))


@cache
def into_last(function: Any, count: int) -> Any:
    def stored(out: Any, values: Any) -> Any:
        out[:] = values
        return out

    if count == 1:
        return lambda a, out: stored(out, function(a))
    return lambda a, b, out: stored(out, function(a, b))


@cache
def reflected(method: Any) -> Any:
    return lambda a, b: method(b, a)


@cache
def negated(method: Any) -> Any:
    return lambda a, b: not method(a, b)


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


def product_of_two(first: Any, second: Any) -> Any:
    seconds = list(second)
    return [(a, b) for a in first for b in seconds]


def pairs_of(source: Any, r: int) -> Any:
    items = list(source)
    if r != 2:
        raise ValueError("itertools.combinations compiles for pairs only")
    return [(items[i], items[j]) for i in range(len(items)) for j in range(i + 1, len(items))]


CHECKED = (total, product_of, round_whole)  # these stand for Python, whose whole numbers never wrap around
BUILT_INS: dict[Any, Any] = {
    itertools.product: product_of_two,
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
