"""`min`, `max` and sorting, with keys."""

import operator
from typing import Any

import numpy as np

from luban.engine.numba_backend.library.core import EMPTY, same, unwrapped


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


def keep_least(best: Any, item: Any) -> Any:
    return item if best is None or item < best else best


def keep_greatest(best: Any, item: Any) -> Any:
    return item if best is None or item > best else best
