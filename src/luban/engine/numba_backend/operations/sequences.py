"""Tuples, lists, ranges, constant dicts, and the built-in functions that loop over any of them."""

import math
import operator
from functools import partial, reduce
from typing import Any

from numba.core import types

from luban.engine.numba_backend import internals
from luban.engine.numba_backend.handlers import (
    BIT,
    WORD,
    Code,
    Implementation,
    Mistake,
    Value,
    constant,
    handles,
)
from luban.engine.numba_backend.inference.types import (
    Bound,
    Lazy,
    Member,
    References,
    common_type,
    described,
    is_lookup,
    is_number,
    is_spread,
    is_whole,
    plain,
    types_within,
    widest,
)
from luban.engine.numba_backend.library import core, grids, iterables, lookups, ordering, reductions
from luban.engine.numba_backend.operations.arrays import indices_in

MOST_ITEMS_TO_SELECT = 9


def _uniform(kind: Any) -> Any:
    """A tuple type with one item type that holds every item of `kind`, or None."""

    def common(kinds: list[Any]) -> Any:
        if all(map(is_number, kinds)):
            return common_type(*kinds)
        if len(set(kinds)) == 1:
            return kinds[0]
        if all(isinstance(kind, types.Array) for kind in kinds):
            return reduce(lambda first, second: first and first.unify(None, second), kinds)
        if all(isinstance(kind, types.BaseAnonymousTuple) and len(kind) == len(kinds[0]) for kind in kinds):
            items = [common(list(column)) for column in zip(*kinds, strict=True)]
            return None if None in items else types.BaseTuple.from_types(items)
        return None

    if not len(kind) or (item := common(list(kind))) is None:
        raise Mistake(
            f"to loop over {described(kind)} or index it with a variable, its items must be of one type"
        )
    return types.UniTuple(item, len(kind))


def _as_uniform(code: Code, items: Value) -> Value:
    kind = _uniform(items.type)
    values = [code.cast(item, kind.dtype) for item in code.items(items)]
    return Value(kind, code.context.make_tuple(code.builder, kind, values))


@handles("getiter")
def _iterator(items: Any) -> Any:
    def emit(code: Code, value: Value) -> Any:
        return code.native(
            "getiter", _as_uniform(code, code.items(value)[0] if is_lookup(items) else value)
        ).llvm

    if not isinstance(items, types.BaseTuple):
        return None
    return Implementation(_uniform(items[0] if is_lookup(items) else items).iterator_type, emit)


@handles(core.iterable)
def _iterable(items: Any) -> Any:
    if is_lookup(items):
        return lookups.LOOKUP_METHODS["keys"]
    if isinstance(items, types.BaseTuple):
        return Implementation(_uniform(items), lambda code, value: code.kept(_as_uniform(code, value)))
    return Implementation(items, Code.kept)


def _checked(code: Code, items: Value, index: Value) -> Value:
    return Value(types.int64, code.position(index, code.apply(len, items).llvm))


@handles(operator.getitem)
def _get(items: Any, index: Any) -> Any:
    known = getattr(index, "literal_value", None)
    if is_lookup(items):
        if not isinstance(known, str):
            return lookups.lookup
        if index not in items[0]:
            raise Mistake(f"this dict has no key {known!r}")
        at = list(items[0]).index(index)
        return Implementation(
            items[1][at], lambda code, value, _: code.kept(code.items(code.items(value)[1])[at])
        )
    if not isinstance(items, types.BaseTuple | types.List | types.RangeType) or not all(
        map(is_whole, indices_in(index))
    ):
        return None
    if isinstance(items, types.RangeType):
        return iterables.range_item
    if isinstance(items, types.List):
        return Implementation(
            items.dtype, lambda code, a, i: code.native(operator.getitem, a, _checked(code, a, i)).llvm
        )
    if known is not None and -len(items) <= known < len(items):
        return Implementation(items[known], lambda code, value, _: code.kept(code.items(value)[known]))
    return Implementation(_uniform(items).dtype, _pick)


def _pick(code: Code, items: Value, index: Value) -> Any:
    """A short tuple's item is chosen without a branch, which would often be mispredicted."""
    uniform, position = _as_uniform(code, items), _checked(code, items, index)
    if len(items.type) > MOST_ITEMS_TO_SELECT:
        return code.native(operator.getitem, uniform, position).llvm
    chosen, *others = (item.llvm for item in code.items(uniform))
    for at, item in enumerate(others, start=1):
        chosen = code.builder.select(code.builder.icmp_signed("==", position.llvm, WORD(at)), item, chosen)
    return code.kept(Value(uniform.type.dtype, chosen))


def _check_item(items: types.List, value: Any) -> None:
    """Numba would cut a float down to the list's ints."""
    if not _holds(items.dtype, value):
        raise Mistake(
            f"this list began with {described(items.dtype)} and cannot hold this; begin it with 0.0"
        )


def _holds(kind: Any, value: Any) -> bool:
    if isinstance(kind, types.BaseTuple) and isinstance(value, types.BaseTuple):
        return all(map(_holds, kind, value))
    return not (is_number(value) and is_number(kind)) or widest(value, kind) == widest(kind)


@handles(operator.iadd)
def _join_in_place(items: Any, others: Any) -> Any:
    if not (isinstance(items, types.List) and items.is_precise() and isinstance(others, types.IterableType)):
        return None
    _check_item(items, others.iterator_type.yield_type)
    return iterables.extended


@handles(operator.setitem)
def _set(items: Any, index: Any, value: Any) -> Implementation | None:
    if isinstance(items, types.BaseTuple):
        raise Mistake(
            "a tuple, or a list or dict from outside the rules, cannot change. Keep state in a field"
        )
    if not (isinstance(items, types.List) and items.is_precise() and is_whole(indices_in(index)[0])):
        return None
    _check_item(items, value)
    return Implementation(
        types.none, lambda code, a, i, item: code.native(operator.setitem, a, _checked(code, a, i), item).llvm
    )


@handles(operator.contains)
def _contains(items: Any, wanted: Any) -> Any:
    def emit(code: Code, values: Value, item: Value) -> Any:
        return reduce(
            code.builder.or_,
            [code.apply(operator.eq, item, other).llvm for other in code.items(values)],
            BIT(0),
        )

    if is_lookup(items):
        return lookups.lookup_contains
    if isinstance(items, types.BaseTuple):
        return Implementation(types.boolean, emit)
    is_flat = isinstance(items, types.List | References | types.IteratorType) or (
        getattr(items, "ndim", 0) == 1 and is_number(wanted)
    )
    if is_flat:
        return iterables.contains
    if not isinstance(items, types.Array):
        return None
    return iterables.has_member if isinstance(wanted, Member) else iterables.array_contains


@handles(len)
def _length(items: Any) -> Any:
    if isinstance(items, types.BaseTuple):
        return constant(len(items[0] if is_lookup(items) else items))
    return grids.array_length if isinstance(items, types.Array) else None


def _on_lookup(function: Any, items: Any, *others: Any) -> Any:
    return function if is_lookup(items) else None


for _name, _function in lookups.LOOKUP_METHODS.items():
    handles(f".{_name}")(partial(_on_lookup, _function))


@handles(tuple)
def _tuple(items: Any) -> Any:
    if isinstance(items, types.IteratorType):
        return grids.spread_items
    return grids.spread if isinstance(items, types.Array | types.List) else None


@handles(grids.items_of)
def _items_of(value: Any) -> Any:
    return (
        Implementation(value[0], lambda code, spread: code.kept(code.items(spread)[0]))
        if is_spread(value)
        else core.same
    )


handles(operator.eq)(lambda a, b: grids.same_items if is_spread(a) or is_spread(b) else None)
handles(operator.ne)(lambda a, b: grids.other_items if is_spread(a) or is_spread(b) else None)


def _same_tuples(is_equal: bool, left: Any, right: Any) -> Implementation | None:
    """Item by item, as Numba would take an enum's member for its value."""

    def emit(code: Code, a: Value, b: Value) -> Any:
        pairs = zip(code.items(a), code.items(b), strict=False)
        alike = reduce(
            code.builder.and_,
            [code.apply(operator.eq, *pair).llvm for pair in pairs],
            BIT(len(left) == len(right)),
        )
        return alike if is_equal else code.builder.not_(alike)

    are_tuples = isinstance(left, types.BaseTuple) and isinstance(right, types.BaseTuple)
    has_members = any(isinstance(part, Member) for kind in (left, right) for part in types_within(kind))
    return Implementation(types.boolean, emit) if are_tuples and has_members else None


handles(operator.eq)(partial(_same_tuples, True))
handles(operator.ne)(partial(_same_tuples, False))


@handles(iterables.settled)
def _settled(items: Any) -> Any:
    return iterables.as_list if isinstance(items, Lazy) else Implementation(items, Code.kept)


@handles(range)
def _range(*bounds: Any) -> None:
    if any(isinstance(bound, types.Float) for bound in bounds):
        raise Mistake("range takes whole numbers, not a float. Use int(...) or //")


def _extreme(function: Any, of_several: Any, *items: Any, key: Any = None, default: Any = None) -> Any:
    if len(items) > 1:
        return of_several
    return function[default is not None]


handles(min)(partial(_extreme, (ordering.least, ordering.least_or), ordering.least_of))
handles(max)(partial(_extreme, (ordering.greatest, ordering.greatest_or), ordering.greatest_of))
for _builtin, _function in iterables.BUILT_INS.items():
    handles(_builtin)(lambda *_, _function=_function, **__: _function)
handles(".sort")(lambda items, **_: ordering.sort_list if isinstance(items, types.List) else None)
handles(math.dist)(lambda p, q: reductions.distance)


@handles(core.unwrapped)
def _unwrapped(kind: Any) -> Implementation:
    """The typer has already turned `X or None` into X."""
    return Implementation(kind, Code.kept)


@handles(core.enclose)
def _enclose(function: Any, captured: Any) -> Implementation:
    bound = Bound(function, plain(captured))
    return Implementation(bound, lambda code, _, first: bind(code, bound, first))


def bind(code: Code, bound: Bound, first: Value) -> Any:
    value = code.context.make_helper(code.builder, bound)
    value.first = code.kept(Value(bound.parts[1], code.cast(first, bound.parts[1])))
    return internals.value_of(value)
