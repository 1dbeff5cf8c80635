"""Makes arrays: empty, from nested sequences, and as views of others."""

from collections import deque
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from luban.compiler.emitting.code import Code, View
from luban.compiler.knowledge.kinds import (
    INT,
    NONE,
    Const,
    Kind,
    Register,
    Tuple,
    Unsupported,
    Value,
    const,
    pack,
    whole,
)
from luban.compiler.knowledge.objects import ARRAY_KINDS, NUMBERS, TEXTS
from luban.compiler.knowledge.sites import ITEM, Site
from luban.compiler.operations import arrays
from luban.compiler.operations.iteration import items_in
from luban.compiler.operations.registry import METHODS, Native, is_static, primitive, static, writes
from luban.compiler.operations.scalars import inner_loop

NESTED = list, tuple, deque, range


def dtype_in(value: Value, default: Any = None) -> Any:
    if value.holds(None):
        return default
    dtype = np.dtype(static(value))
    if dtype.kind not in ARRAY_KINDS or (dtype.kind in "biuf" and dtype.type not in NUMBERS):
        raise Unsupported(f"an array of {dtype} does not compile")
    return dtype


def _shape_in(code: Code, shape: Value) -> list[Register]:
    is_one = all(issubclass(kind.cls, int | np.integer) for kind in shape.kind.members)
    return [code.index(length) for length in ([shape] if is_one else items_in(code, shape))]


@writes(np.zeros, np.empty)
def zeros(code: Code, shape: Value, dtype: Value = NONE) -> Value:
    return code.new_array(_shape_in(code, shape), dtype_in(dtype, np.dtype(float)), is_zeroed=True).value


@primitive
def unfilled(code: Code, shape: Value, dtype: Value) -> Value:
    return code.new_array(_shape_in(code, shape), dtype_in(dtype)).value


@primitive
def unfilled_like(code: Code, array: Value, dtype: Value) -> Value:
    return arrays.new_like(code, code.view(array).shape, dtype_in(dtype), [array]).value


def _inner(code: Code, kind: Kind) -> list[Kind] | None:
    """The kinds of a sequence's items, or None for what is no sequence."""
    if not issubclass(kind.cls, NESTED):
        return None
    if isinstance(kind, Tuple):
        return [INT] if kind.cls is range else list(kind.items)
    site = code.facts.dynamic(kind).site  # type: ignore[attr-defined]
    return list(filter(None, [code.facts.read(code.facts.field(site, ITEM))]))


def depth_of(code: Code, kind: Kind, above: int = 0) -> int:
    if above > 8:
        raise Unsupported("an array cannot be made of a list that holds itself")
    kind = next((member for member in kind.members if member != NONE.kind), kind)
    if kind.cls is np.ndarray:
        return len(code.facts.dynamic(kind).shape)  # type: ignore[attr-defined]
    inner = _inner(code, kind)
    return 0 if inner is None else 1 + (depth_of(code, inner[0], above + 1) if inner else 0)


def _leaf_dtype(code: Code, kind: Any) -> np.dtype | None:
    if kind.cls is np.ndarray:
        return code.facts.dynamic(kind).dtype  # type: ignore[attr-defined]
    if kind.cls in TEXTS and isinstance(kind, Const):
        return np.array(kind.value).dtype
    return NUMBERS.get(kind.cls) or (np.dtype(int) if issubclass(kind.cls, int) else None)


def _dtypes(code: Code, kind: Kind, is_sure: bool, found: dict[np.dtype, bool]) -> dict[np.dtype, bool]:
    """The dtypes of the numbers inside, and whether each is sure to be there."""
    if len(kind.members) > 1:
        options = [_dtypes(code, member, is_sure, {}) for member in kind.members]
        for dtype in dict.fromkeys(dtype for option in options for dtype in option):
            found[dtype] = found.get(dtype) or all(option.get(dtype) for option in options if option)
    elif (inner := _inner(code, kind)) is not None:
        for item in inner:
            _dtypes(code, item, is_sure, found)
    elif dtype := _leaf_dtype(code, kind):  # type: ignore[assignment]
        found[dtype] = found.get(dtype) or is_sure
    return found


def _dtypes_met(code: Code, value: Value, dtypes: list[np.dtype]) -> Register:
    """A bit for each of `dtypes` that is among the numbers inside."""
    key = code.new_scope("dtypes"), "met"
    code.variables[key] = Value(INT, (0,))

    def visit(item: Value) -> None:
        if issubclass(item.cls, NESTED):
            return code.each(item, lambda inner: code.dispatch(inner, visit))
        dtype = _leaf_dtype(code, item.kind) or code.fail()
        bits = code.emit(f"or i64 {code.variables[key].register}, {1 << dtypes.index(dtype)}")
        code.variables[key] = Value(INT, (bits,))

    visit(value)
    return code.variables.pop(key).register


def _lengths(code: Code, value: Value, depth: int) -> Value:
    if not depth:
        return const(())
    if value.cls is np.ndarray:
        shape = code.view(value).shape
        code.fail_if(len(shape) != depth)
        return pack(arrays.shape_value(shape))
    code.fail_if(not issubclass(value.cls, NESTED))
    length = code.run(len, value)
    if depth == 1:
        return pack([length])
    code.fail_if(code.negate(code.truth(length)))
    first = code.send(value, "__getitem__", const(0))
    return pack([length, *code.dispatch(first, lambda item: _lengths(code, item, depth - 1)).items])


def write_nested(code: Code, view: View, value: Value) -> None:
    """Fills the view from a sequence of exactly its shape."""
    if value.cls is np.ndarray:
        source = code.view(value)
        code.fail_if(len(source.shape) != len(view.shape))
        for ours, theirs in zip(view.shape, source.shape, strict=True):
            code.fail_if(code.compare(ours, "!=", theirs))
        return arrays.fill(code, view, [replace(source, shape=view.shape).value], lambda item: item)
    code.fail_if(issubclass(value.cls, NESTED) != bool(view.shape))
    if not view.shape:
        return arrays.store(code, view, 0, value, is_checked=True)
    code.fail_if(code.compare(code.index(code.run(len, value)), "!=", view.shape[0]))

    def write(at: Register, item: Value) -> None:
        offset = code.add(view.offset, code.multiply(at, view.strides[0]))
        row = replace(view, offset=offset, shape=view.shape[1:], strides=view.strides[1:])
        code.dispatch(item, lambda one: write_nested(code, row, one))

    if isinstance(value.kind, Tuple) and value.cls is not range:
        for at, item in enumerate(value.items):
            write(at, item)
    else:
        code.count(lambda: view.shape[0], lambda at: write(at, code.send(value, "__getitem__", whole(at))))


@writes(np.array)
def array(
    code: Code, object: Value, dtype: Value = NONE, *, ndmin: Value = const(0), copy: Value = const(True)
) -> Any:
    wanted = dtype_in(dtype)
    if not static(copy):
        return None
    if object.cls is np.ndarray:
        made = arrays.copied(code, object, wanted, keeps_order=True)
    elif not (issubclass(object.cls, NESTED) or _leaf_dtype(code, object.kind)):
        return code.run(np.array, code.send(object, "to_numpy"), dtype, ndmin=ndmin)
    elif (
        is_static(object)
        and code.facts.is_data(thing := static(object))
        and np.size(np.array(thing, np.object_)) > 8
    ):
        made = arrays.copied(
            code, const(code.facts.derived.setdefault((object.kind, wanted), np.array(thing, wanted)))
        )
    else:
        made = _from_nested(code, object, wanted)
    for _ in range(static(ndmin) - depth_of(code, object.kind)):
        made = code.send(made, "__getitem__", NONE)
    return made


def _from_nested(code: Code, value: Value, wanted: np.dtype | None) -> Value:
    shape = [code.index(length) for length in _lengths(code, value, depth_of(code, value.kind)).items]

    def make(dtype: np.dtype) -> Value:
        write_nested(code, view := code.new_array(shape, dtype), value)
        return view.value

    if wanted and wanted.itemsize:
        return make(wanted)
    found = _dtypes(code, value.kind, True, {})
    sure, dtypes = [dtype for dtype in found if found[dtype]], list(found)
    widest = np.result_type(*dtypes) if dtypes else np.dtype(float)
    if widest != np.float64:  # with no items it would be float
        code.fail_if(code.compare(code.product(shape), "==", 0))
    if not dtypes:
        code.fail_if(code.compare(code.product(shape), "!=", 0))
    if not dtypes or (sure and np.result_type(*sure) == widest):
        return make(widest)
    met, outcomes = _dtypes_met(code, value, dtypes), dict[np.dtype, Any]()
    for count in range(1, len(dtypes) + 1):
        for some in combinations(dtypes, count):
            if set(sure) <= set(some) and (dtype := np.result_type(*some)) != widest:
                is_met = code.compare(met, "==", sum(1 << dtypes.index(one) for one in some))
                outcomes[dtype] = code.either(outcomes.get(dtype, False), is_met)

    def pick(options: list[tuple[np.dtype, Any]]) -> Value:
        if not options:
            return make(widest)
        return code.choose(options[0][1], lambda: make(options[0][0]), lambda: pick(options[1:]))

    return pick(list(outcomes.items()))


@writes(np.asarray, np.asanyarray)
def as_array(code: Code, a: Value, dtype: Value = NONE) -> Value:
    if a.cls is np.ndarray and dtype_in(dtype, own := code.lower(a).kind.dtype) == own:
        return a
    if hasattr(a.cls, "to_numpy"):
        return code.run(np.asarray, code.send(a, "to_numpy"), dtype)
    return code.run(np.array, a, dtype)


@writes((np.ndarray, "copy"))
def copy(code: Code, array: Value) -> Value:
    return arrays.copied(code, array)


@primitive
def strided(code: Code, array: Value, offset: Value, shape: Value, strides: Value) -> Value:
    """A view of the same memory."""
    view = code.view(array)
    start, lengths, steps = (
        code.add(view.offset, code.index(offset)),
        _shape_in(code, shape),
        _shape_in(code, strides),
    )
    return replace(view, offset=start, shape=lengths, strides=steps, is_dense=False).value


@primitive
def in_shape(code: Code, array: Value, shape: Value) -> Value:
    """The same items in another shape: a view if they lie in order, and otherwise a copy."""
    view, lengths = code.view(array), _shape_in(code, shape)

    def dense(view: View) -> Value:
        return replace(
            view, shape=lengths, strides=code.dense_strides(lengths, view.dtype), is_dense=True
        ).value

    def read_only_copy() -> Value:
        # NumPy might give a view, so a write to this copy must leave the step to Python.
        site = code.note("reshaped", lambda: Site(np.ndarray))
        site.root.is_read_only.update(True)
        return dense(replace(code.view(arrays.copied(code, array)), source=site))

    is_in_order: Any = True
    for length, stride, wanted in zip(
        view.shape, view.strides, code.dense_strides(view.shape, view.dtype), strict=True
    ):
        is_in_order = code.both(
            is_in_order, code.either(code.compare(stride, "==", wanted), code.compare(length, "==", 1))
        )
    return code.choose(view.is_dense or is_in_order, lambda: dense(view), read_only_copy)


@primitive
def call_inner_loop(code: Code, ufunc: Value, operands: Value, lengths: Value, steps: Value) -> Value:
    """Runs a generalised ufunc once, which is how NumPy reaches BLAS."""
    views = [code.view(operand) for operand in operands.items]
    rows = [
        ("ptr", [arrays.address(code, view) for view in views]),
        ("i64", [1, *_shape_in(code, lengths)]),
        ("i64", [0] * len(views) + _shape_in(code, steps)),
    ]
    tables = []
    for kind, row in rows:
        tables.append(("ptr", table := code.scratch(len(row))))
        for at, register in enumerate(row):
            code.do(f"store {kind} {register}, ptr {code.at(table, 8 * at)}")
    (_, loop), data = inner_loop(code, static(ufunc), [view.dtype for view in views])
    code.invoke(loop, "void", *tables, data)
    return NONE


def _attribute(name: str, read: Any) -> None:
    METHODS[np.ndarray, name] = property(Native(lambda code, array: read(code, code.view(array))))


_attribute("shape", lambda code, view: pack(arrays.shape_value(view.shape)))
_attribute("strides", lambda code, view: pack(arrays.shape_value(view.strides)))
_attribute("ndim", lambda code, view: const(len(view.shape)))
_attribute("size", lambda code, view: whole(code.product(view.shape)))
_attribute("dtype", lambda code, view: const(view.dtype))
