"""Loops. A generator is inlined around the body that takes its items, so it is as lazy as Python's."""

import operator
from collections import deque
from collections.abc import Callable
from types import GeneratorType
from typing import Any

import numpy as np

from luban.compiler.emitting.code import Code
from luban.compiler.emitting.flow import Unreachable
from luban.compiler.knowledge.kinds import (
    MOST_TUPLE_ITEMS,
    Const,
    Tuple,
    Union,
    Unsupported,
    Value,
    Virtual,
    const,
    pack,
    whole,
)
from luban.compiler.knowledge.objects import is_number
from luban.compiler.knowledge.sites import Fact
from luban.compiler.operations.registry import primitive, writes
from luban.compiler.operations.sequences import frozen

Body = Callable[[Value], Any]
INDEXED = list, tuple, deque, range, np.ndarray
MOST_UNROLLED = 8  # rounds of one loop; and for loops within loops, 64 in all
MOST_SPELLED_OUT = 16


def generator(
    code: Code, scope: int, run: Callable[[Body], Any], is_steady: bool, indexed: Any = None
) -> Value:
    """A generator is steady if it has no jumps that could skip a `yield`."""
    code.variables[scope, "#is_fresh"] = const(True)

    def use_up() -> None:
        if not code.kept(scope, "#is_fresh").holds(True):
            raise Unsupported("an iterator is used a second time, or in a loop that it was not made in")
        code.variables[scope, "#is_fresh"] = const(False)

    def consume(body: Body) -> None:
        use_up()
        consumer = code.frame, code.catchers, code.place
        code.is_steady &= is_steady

        def give(item: Value) -> None:
            own = code.frame, code.catchers, code.place
            code.frame, code.catchers, code.place = consumer
            body(item)
            code.frame, code.catchers, code.place = own

        run(give)

    return Value(Virtual(GeneratorType, scope, consume, indexed and (lambda: use_up() or indexed())))  # type: ignore[func-returns-value]


def known_length(code: Code, value: Value) -> int | None:
    if isinstance(value.kind, Union | Virtual) or not issubclass(value.cls, INDEXED):
        return None
    length = code.run(len, value)
    return length.kind.value if isinstance(length.kind, Const) else None


def _unrolls(code: Code, sequence: Value, length: int | None) -> bool:
    if length is None:
        return False
    if code.spells_out and length <= MOST_SPELLED_OUT:
        return True
    if sequence.cls is range or sequence.cls is np.ndarray:
        return length <= 1
    live = frozen(code, sequence)
    is_mixed = isinstance(sequence.kind, Tuple) or (live is not None and not all(map(is_number, live)))
    return is_mixed and (length <= 1 or (length <= MOST_UNROLLED and code.unrolled * length <= 64))


def _rounds(code: Code, sequences: list[Value], body: Callable[[list[Value]], Any]) -> None:
    """Goes through sequences side by side, asking for their lengths anew at each round."""
    hint, code.loop_hint = code.loop_hint, {}

    def length() -> Any:
        shortest = code.index(code.run(len, sequences[0]))
        for other in sequences[1:]:
            shortest = code.least(shortest, code.index(code.run(len, other)))
        return shortest

    def one(at: Any) -> None:
        body([_item(code, sequence, at) for sequence in sequences])

    lengths = [known_length(code, sequence) for sequence in sequences]
    if None in lengths or not any(_unrolls(code, sequence, min(lengths)) for sequence in sequences):  # type: ignore[type-var]
        return code.count(length, one, hint)
    outer, code.unrolled = code.unrolled, code.unrolled * min(lengths)  # type: ignore[operator, type-var]
    try:
        for at in range(min(lengths)):  # type: ignore[type-var, arg-type]
            one(at)
    finally:
        code.unrolled = outer


def _item(code: Code, sequence: Value, at: Any) -> Value:
    if sequence.cls is range:
        start, _, step = map(code.index, sequence.items)
        return whole(code.add(start, code.multiply(at, step)))
    if sequence.cls is np.ndarray or isinstance(sequence.kind, Tuple) or isinstance(at, int):
        return code.send(sequence, "__getitem__", whole(at))
    return code.load_item(sequence, at)


def each(code: Code, iterable: Value, body: Body) -> None:
    if isinstance(iterable.kind, Union):
        code.dispatch(iterable, lambda one: each(code, one, body))
    elif iterable.cls is GeneratorType and isinstance(iterable.kind, Virtual):
        code.loop_hint = {}
        iterable.kind.run(body)
    elif _is_indexed(iterable):
        _rounds(code, [iterable], lambda items: body(items[0]))
    elif not hasattr(iterable.cls, "__iter__") and not hasattr(iterable.cls, "__getitem__"):
        code.fail(TypeError)
    else:
        code.loop_hint = {}
        iterator = code.send(iterable, "__iter__")
        is_object = hasattr(iterator.cls, "__next__") and not isinstance(iterator.kind, Virtual)
        each(code, code.run(advancing, iterator) if is_object else iterator, body)


def advancing(iterator: Any) -> Any:
    while True:
        try:
            item = iterator.__next__()
        except StopIteration:
            return
        yield item


def _is_indexed(value: Value) -> bool:
    return issubclass(value.cls, INDEXED) and not hasattr(value.cls.__iter__, "__code__")


def known_items(code: Code, value: Value) -> list[Value] | None:
    """The items, if their number is known and small."""
    if _is_indexed(value):
        length = known_length(code, value)
        most = (
            MOST_TUPLE_ITEMS if isinstance(value.kind, Tuple) and value.cls is not range else MOST_SPELLED_OUT
        )
        return None if length is None or length > most else [_item(code, value, at) for at in range(length)]
    varies = code.note("items", lambda: Fact(False))
    if code.facts.read(varies):
        return None
    items: list[Value] = []
    outer, depth = (code.spells_out, code.is_steady), code.depth

    def take(item: Value) -> None:
        if code.depth != depth or not code.is_steady or len(items) == MOST_TUPLE_ITEMS:
            varies.update(True)
            raise Unreachable
        items.append(item)

    code.spells_out = code.is_steady = True
    try:
        each(code, value, take)
    finally:
        code.spells_out, code.is_steady = outer
    if varies.value:
        raise Unreachable  # the next pass takes the other way
    return items


def items_in(code: Code, value: Value, count: int | None = None) -> list[Value]:
    """The items one by one, where there must be `count` of them or a known number."""

    def spell_out(value: Value) -> Value:
        items = known_items(code, value)
        if items is None and count is None:
            raise Unsupported("unpacking needs a sequence whose length never changes")
        if items is None:
            listed = value if _is_indexed(value) else code.run(list, value)
            code.fail_if(code.compare(code.index(code.run(len, listed)), "!=", count), ValueError)
            items = [code.send(listed, "__getitem__", const(at)) for at in range(count)]  # type: ignore[arg-type]
        code.fail_if(count not in (None, len(items)), ValueError)
        return pack(items)

    found = code.dispatch(value, spell_out)
    if not isinstance(found.kind, Tuple):
        raise Unsupported("unpacking needs a sequence whose length never changes")
    return found.items


@writes(tuple)
def as_tuple(code: Code, iterable: Value = const(())) -> Value:
    if iterable.cls is tuple:
        return iterable
    items = known_items(code, iterable)
    return code.send(code.run(list, iterable), "_as_tuple") if items is None else pack(items)


def _indexed(code: Code, value: Value) -> Value | None:
    if isinstance(value.kind, Virtual):
        return value.kind.indexed and value.kind.indexed()
    if hasattr(value.cls, "__next__"):  # a list of it would take more items than `zip` does
        return None
    return value if _is_indexed(value) else code.run(list, value)


@writes(zip)
def zipped(code: Code, *iterables: Value, strict: Value = const(False)) -> Value:
    scope = code.new_scope("zip")
    code.variables[scope, "sources"] = pack(iterables)

    def run(give: Body) -> None:
        sources = code.kept(scope, "sources").items
        sequences = [_indexed(code, source) for source in sources]
        if not all(sequences[1:]) or not sources:
            raise Unsupported("zip takes a generator only as its first argument; make a list of the others")
        if not sequences[0]:
            return each(code, code.send(pack(sequences[1:]), "_beside", sources[0], strict), give)  # type: ignore[arg-type]
        _rounds(code, sequences, lambda items: give(pack(items)))  # type: ignore[arg-type]
        for other in sequences[1:] if code.truth(strict) is not False else ():
            code.fail_if(
                code.truth(code.run(operator.ne, code.run(len, other), code.run(len, sequences[0]))),  # type: ignore[arg-type]
                ValueError,
            )

    return generator(code, scope, run, is_steady=True)


@writes(reversed)
def backwards(code: Code, sequence: Value) -> Value:
    if not _is_indexed(sequence):
        if hasattr(getattr(sequence.cls, "__reversed__", None), "__code__"):
            return code.send(sequence, "__reversed__")
        sequence = code.run(list, sequence)
    scope = code.new_scope("reversed")
    code.variables[scope, "source"] = sequence
    code.variables[scope, "length"] = code.run(len, sequence)

    def run(give: Body) -> None:
        source, length = code.kept(scope, "source"), code.index(code.kept(scope, "length"))
        if source.cls is range or isinstance(source.kind, Tuple):
            return each(code, flipped(), give)

        def one(at: Value) -> None:
            code.fail_if(code.compare(code.index(at), ">=", code.index(code.run(len, source))))
            give(_item(code, source, code.index(at)))

        each(code, code.run(range, whole(code.add(length, -1)), const(-1), const(-1)), one)

    def flipped() -> Value:
        source = code.kept(scope, "source")
        if isinstance(source.kind, Tuple) and source.cls is not range:
            return pack(source.items[::-1])
        return code.send(source, "__getitem__", const(slice(None, None, -1)))

    return generator(code, scope, run, is_steady=True, indexed=flipped)


@primitive
def is_indexed(code: Code, value: Value) -> Value:
    return const(_is_indexed(value))
