"""Finding, sorting and counting in arrays."""

import bisect
from typing import Any

import numpy as np

from luban.compiler.library.sequences import sorting_order
from luban.compiler.operations.callouts import in_python
from luban.compiler.operations.making import unfilled
from luban.compiler.operations.objects import leave
from luban.compiler.operations.registry import outlined, replaces
from luban.compiler.operations.ufuncs import elementwise


@replaces(np.argwhere)
def places_of_nonzero(a: Any) -> Any:
    return _nonzero(np.asarray(a)).T


@outlined
def _nonzero(a: Any) -> Any:
    if not a.ndim:
        leave()
    made, found = unfilled((a.ndim, int(np.count_nonzero(a))), np.int64), 0
    for index in np.ndindex(a.shape):
        if a[index]:
            for axis, at in enumerate(index):
                made[axis, found] = at
            found += 1
    return made


@replaces(np.nonzero, (np.ndarray, "nonzero"))
def nonzero(a: Any) -> Any:
    return tuple(_nonzero(np.asarray(a)))


@replaces(np.flatnonzero)
def flat_nonzero(a: Any) -> Any:
    return _nonzero(np.ravel(a))[0]


def _order(line: Any) -> Any:
    if line.dtype.kind == "f" and np.isnan(line).any():
        leave()
    made = unfilled(len(line), np.int64)
    for at, place in enumerate(sorting_order(line, False)):
        made[at] = place
    return made


@replaces(np.argsort, (np.ndarray, "argsort"))
def sorting_places(a: Any, axis: int = -1, kind: Any = None) -> Any:
    x = np.asarray(a)
    if x.ndim == 1 and axis in (0, -1):
        order = _order(x)
        if kind in ("stable", "mergesort") or (x[order[1:]] != x[order[:-1]]).all():
            return order
        order[:] = in_python(np.argsort, x, kind=kind)  # only NumPy knows how it orders ties
        return order
    return in_python(np.argsort, x, axis, kind)


@replaces(np.sort)
def in_order(a: Any, axis: int = -1) -> Any:
    made = np.array(a)
    made.sort(axis)
    return made


@replaces((np.ndarray, "sort"))
def sort(a: Any, axis: int = -1) -> None:
    lines = np.moveaxis(a, axis, -1)
    for index in np.ndindex(lines.shape[:-1]):
        lines[index] = lines[index][_order(lines[index])]


@replaces(np.median)
def median(a: Any) -> Any:
    line = np.sort(np.ravel(a))
    return np.mean(line[(len(line) - 1) // 2 : len(line) // 2 + 1])


@replaces(np.unique)
def unique(ar: Any) -> Any:
    line = np.sort(np.ravel(ar))
    is_new = np.ones(len(line), bool)
    is_new[1:] = line[1:] != line[:-1]
    return line[is_new]


@replaces(np.searchsorted, (np.ndarray, "searchsorted"))
def search_sorted(a: Any, v: Any, side: str = "left") -> Any:
    line, wanted = np.asarray(a), np.asarray(v)
    if np.isnan(wanted).any() or (len(line) and line[-1] != line[-1]):
        leave()
    search = bisect.bisect_left if side == "left" else bisect.bisect_right
    return elementwise(lambda item: search(line, item), np.int64, wanted)[()]


@replaces(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges = np.asarray(bins)
    if not (edges[1:] >= edges[:-1]).all():
        leave()
    return np.searchsorted(edges, x, "left" if right else "right")


@replaces(np.isin)
def is_among(element: Any, test_elements: Any) -> Any:
    options = np.ravel(test_elements)
    return elementwise(lambda item: item in options, bool, np.asarray(element))


@replaces(np.bincount)
def bin_counts(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    places = np.asarray(x)
    if (
        places.ndim != 1
        or places.dtype.kind == "f"
        or (places < 0).any()
        or not (weights is None or len(weights) == len(places))
    ):
        leave()
    if weights is not None and not len(places):
        leave()  # NumPy then gives whole numbers
    made = np.zeros(
        max(int(places.max()) + 1 if len(places) else 0, int(minlength)),
        np.int64 if weights is None else float,
    )
    for at, place in enumerate(places):
        made[int(place)] += 1 if weights is None else float(weights[at])
    return made


@replaces(np.interp)
def interpolate(x: Any, xp: Any, fp: Any) -> Any:
    knots, heights = np.asarray(xp, float), np.asarray(fp, float)
    if len(knots) != len(heights) or not len(knots) or not (knots[1:] > knots[:-1]).all():
        leave()

    def one(point: Any) -> Any:
        at = bisect.bisect_right(knots, point) - 1
        if point != point or at < 0 or at == len(knots) - 1 or knots[at] == point:
            return point if point != point else heights[max(at, 0)]
        height = (heights[at + 1] - heights[at]) / (knots[at + 1] - knots[at]) * (
            point - knots[at]
        ) + heights[at]
        return height if height == height else leave()

    return elementwise(one, float, np.asarray(x, float))[()]
