"""Indexing arrays: by numbers and slices, which gives views, and by arrays and masks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from luban.compiler.emitting.code import Code, View
from luban.compiler.knowledge.kinds import NONE, Const, Register, Tuple, Unsupported, Value, const, whole
from luban.compiler.operations import arrays
from luban.compiler.operations.iteration import items_in, known_length
from luban.compiler.operations.making import NESTED, depth_of, write_nested
from luban.compiler.operations.numbers import is_numeric
from luban.compiler.operations.registry import is_static, static, writes
from luban.compiler.operations.sequences import slice_of


@dataclass
class Picked:
    """What an index selects. The arrays in it step through a block of axes that starts at `axis`."""

    view: View  # with stride zero along that block
    picks: list[tuple[View, Register, Register]]  # each array of indices, and its axis's length and stride
    is_item: bool

    def walk(self, code: Code, other: View | None, body: Callable[[Register, Register], Any]) -> None:
        def one(offsets: list[Register]) -> None:
            offset = offsets[0]
            for (indices, length, stride), at in zip(self.picks, offsets[1:], strict=False):
                index = code.position(code.index(arrays.load(code, indices, at)), length)
                offset = code.add(offset, code.multiply(index, stride))
            body(offset, offsets[-1])

        views = [self.view, *(pick[0] for pick in self.picks), *filter(None, [other])]
        arrays.walk(code, self.view.shape, views, one)


def _is_whole(part: Value) -> bool:
    return all(issubclass(kind.cls, int | np.integer) and kind.cls is not bool for kind in part.kind.members)


def _as_indices(items: Any) -> Any:
    return np.asarray(items) if len(items) else np.zeros(0, np.int64)


def _with_parts(code: Code, view: View, index: Value, step: Callable[[Picked], Value]) -> Value:
    parts = [index]
    if issubclass(index.cls, tuple):
        parts = items_in(code, index, None if known_length(code, index) is not None else len(view.shape))
    parts = [whole(code.index(part)) if _is_whole(part) else part for part in parts]

    def with_arrays(parts: list[Value]) -> Value:
        parts = [code.run(_as_indices, part) if issubclass(part.cls, NESTED) else part for part in parts]
        return code.dispatch_all(parts, lambda parts: step(_pick(code, view, parts)))

    return code.dispatch_all(parts, with_arrays)


def _axes_used(code: Code, part: Value) -> int:
    if part.cls is np.ndarray:
        return len(view.shape) if (view := code.view(part)).dtype == bool else 1
    return not (part.holds(None) or part.holds(...))


def _pick(code: Code, view: View, parts: list[Value]) -> Picked:
    free = len(view.shape) - sum(_axes_used(code, part) for part in parts)
    code.fail_if(free < 0, IndexError)
    has_ellipsis = any(part.holds(...) for part in parts)
    axes = iter(zip(view.shape, view.strides, strict=True))
    kept: list[tuple[Register, Register]] = []
    offset, is_dense, picks, places = view.offset, view.is_dense, [], []
    for at, part in enumerate(parts if has_ellipsis else [*parts, const(...)]):
        if part.holds(...):
            kept += [next(axes) for _ in range(free)]
        elif part.holds(None):
            kept.append((1, 0))
        elif part.cls is slice:
            length, stride = next(axes)
            start, step, count = slice_of(code, part, length)
            is_whole = all(item.holds(None) for item in part.items)
            is_dense &= is_whole or (step == 1 and not kept)
            offset = code.add(offset, code.multiply(start, stride))
            kept.append((count, code.multiply(stride, step)))
        elif part.cls is np.ndarray:
            picks += _picks(code, part, axes)
            places.append((at, len(kept)))
        elif _is_whole(part):
            length, stride = next(axes)
            offset = code.add(offset, code.multiply(code.position(code.index(part), length), stride))
            is_dense &= not kept
            places.append((at, len(kept)))
        elif part.cls in (bool, np.bool_):
            raise Unsupported("indexing an array by True or False does not compile")
        else:
            code.fail(IndexError)
    if picks:
        block = arrays.common_shape(code, [indices.shape for indices, _, _ in picks])
        axis = places[0][1] if places[-1][0] - places[0][0] < len(places) else 0
        after = len(kept) - axis
        kept[axis:axis] = [(length, 0) for length in block]
        for number, (indices, *rest) in enumerate(picks):
            strides = [0] * axis + arrays.stretched(code, indices, block).strides + [0] * after
            picks[number] = (replace(indices, strides=strides, is_dense=False), *rest)  # type: ignore[assignment]
    shape, strides = [length for length, _ in kept], [stride for _, stride in kept]
    is_dense = is_dense and not picks
    strides = code.dense_strides(shape, view.dtype) if is_dense else strides
    picked = replace(view, offset=offset, shape=shape, strides=strides, is_dense=is_dense)
    return Picked(picked, picks, not kept and not has_ellipsis)


def _picks(code: Code, part: Value, axes: Any) -> list[tuple[View, Register, Register]]:
    indices = code.view(part)
    if indices.dtype != bool:
        code.fail_if(indices.dtype.kind not in "iu")
        return [(indices, *next(axes))]  # type: ignore[list-item]
    if not indices.shape:
        raise Unsupported("indexing an array by True or False does not compile")
    own = [next(axes) for _ in indices.shape]
    for (length, _), given in zip(own, indices.shape, strict=True):
        code.fail_if(code.compare(length, "!=", given), IndexError)
    return [
        (code.view(found), *axis)  # type: ignore[misc]
        for found, axis in zip(code.run(np.nonzero, part).items, own, strict=True)
    ]


@writes((np.ndarray, "__getitem__"))
def get(code: Code, array: Value, index: Value) -> Value:
    if isinstance(array.kind, Const) and is_static(index) and code.facts.is_data(array.kind.value):
        places = np.atleast_1d(np.array(static(index), object)).tolist()
        if (
            len(places) == array.kind.value.ndim
            and all(type(place) is int for place in places)
            and index.cls is not list
        ):
            code.fail_if(
                not all(-n <= i < n for i, n in zip(places, array.kind.value.shape, strict=True)), IndexError
            )
            return const(array.kind.value[tuple(places)])

    def read(picked: Picked) -> Value:
        if not picked.picks:
            return arrays.load(code, picked.view) if picked.is_item else picked.view.value
        made = code.new_array(picked.view.shape, picked.view.dtype)
        picked.walk(
            code, made, lambda at, to: arrays.store(code, made, to, arrays.load(code, picked.view, at))
        )
        return arrays.load(code, made) if picked.is_item else made.value

    return _with_parts(code, code.view(array), index, read)


@writes((np.ndarray, "__setitem__"))
def put(code: Code, array: Value, index: Value, value: Value) -> Value:
    code.changing(array)

    def write(picked: Picked) -> Value:
        view, given = picked.view, value
        if is_numeric(given) or issubclass(given.cls, str | bytes):
            picked.walk(code, None, lambda at, _: arrays.store(code, view, at, given, is_checked=True))
            return NONE
        is_flat_tuple = (
            isinstance(given.kind, Tuple) and given.cls in (tuple, list) and depth_of(code, given.kind) == 1
        )
        if is_flat_tuple and not picked.picks and len(view.shape) == 1 and len(given.items) > 1:
            write_nested(code, view, given)
            return NONE
        if given.cls is not np.ndarray:
            given = code.run(np.array, given, const(view.dtype))
        code.fail_if(picked.is_item and bool(code.view(given).shape))
        source = arrays.stretched(code, code.view(arrays.apart(code, given, view)), view.shape)
        picked.walk(code, source, lambda at, of: arrays.store(code, view, at, arrays.load(code, source, of)))
        return NONE

    return _with_parts(code, code.view(array), index, write)


@writes((np.ndarray, "__len__"))
def length(code: Code, array: Value) -> Value:
    code.fail_if(not (shape := code.view(array).shape), TypeError)
    return whole(shape[0])
