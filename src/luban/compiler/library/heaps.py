"""`bisect` and `heapq`."""

import bisect
import heapq
from typing import Any

from luban.compiler.operations.registry import outlined, replaces


@replaces(bisect.bisect_left)
def bisect_left(a: Any, x: Any, lo: int = 0, hi: Any = None) -> Any:
    return _bisect(a, lambda item: item < x, lo, len(a) if hi is None else hi)


@replaces(bisect.bisect_right)
def bisect_right(a: Any, x: Any, lo: int = 0, hi: Any = None) -> Any:
    return _bisect(a, lambda item: not x < item, lo, len(a) if hi is None else hi)


def _bisect(items: Any, is_before: Any, low: int, high: int) -> int:
    while low < high:
        middle = (low + high) // 2
        if is_before(items[middle]):
            low = middle + 1
        else:
            high = middle
    return low


@replaces(bisect.insort)
def insort(a: Any, x: Any) -> None:
    a.insert(bisect.bisect_right(a, x), x)


@outlined
def _sift_down(heap: Any, start: int, at: int) -> None:
    item = heap[at]
    while at > start and item < heap[(at - 1) >> 1]:
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = item


@outlined
def _sift_up(heap: Any, at: int) -> None:
    """The hole goes to the bottom first, as in Python's own, so that equal items end in the same places."""
    start, item = at, heap[at]
    while (child := 2 * at + 1) < len(heap):
        child += child + 1 < len(heap) and not heap[child] < heap[child + 1]
        heap[at], at = heap[child], child
    heap[at] = item
    _sift_down(heap, start, at)


@replaces(heapq.heappush)
def heap_push(heap: Any, item: Any) -> None:
    heap.append(item)
    _sift_down(heap, 0, len(heap) - 1)


@replaces(heapq.heappop)
def heap_pop(heap: Any) -> Any:
    last = heap.pop()
    return heapq.heapreplace(heap, last) if heap else last


@replaces(heapq.heapreplace)
def heap_replace(heap: Any, item: Any) -> Any:
    smallest, heap[0] = heap[0], item
    _sift_up(heap, 0)
    return smallest


@replaces(heapq.heapify)
def heapify(heap: Any) -> None:
    for at in reversed(range(len(heap) // 2)):
        _sift_up(heap, at)


@replaces(heapq.nsmallest)
def smallest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key)[: max(n, 0)]


@replaces(heapq.nlargest)
def largest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]
