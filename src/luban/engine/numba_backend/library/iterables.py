"""Lists, ranges and the built-in functions over them."""

import itertools
import math
from functools import cache
from typing import Any

from luban.engine.numba_backend.library.core import flat, iterable, same
from luban.engine.numba_backend.library.ordering import in_order
from luban.engine.numba_backend.library.scalars import is_close, round_whole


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


def has_member(array: Any, wanted: Any) -> bool:
    return contains(flat(array), wanted)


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


def keep_truth(_: Any, item: Any) -> bool:
    return bool(item)


def keep_item(_: Any, item: Any) -> Any:
    return item
