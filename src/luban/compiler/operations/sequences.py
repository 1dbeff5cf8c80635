"""Tuples, lists and ranges. The library builds their other methods on these."""

from collections import deque
from typing import Any

from luban.compiler.emitting.code import Code
from luban.compiler.knowledge.kinds import (
    BLOCK,
    INT,
    NONE,
    Const,
    Register,
    Tuple,
    Unsupported,
    Value,
    const,
    pack,
    whole,
)
from luban.compiler.knowledge.objects import SEQUENCES
from luban.compiler.memory.layout import HEADER, WORD
from luban.compiler.operations.arrays import copy_bytes
from luban.compiler.operations.registry import is_static, primitive, static, unsplit, writes


def of_sequences(name: str, classes: Any = SEQUENCES) -> list[tuple[type, str]]:
    return [(cls, name) for cls in classes]


def frozen(code: Code, value: Value) -> Any:
    """The live container that the value is, if no code changes it."""
    return (
        value.kind.value if isinstance(value.kind, Const) and code.facts.is_frozen(value.kind.value) else None
    )


def slice_of(code: Code, bounds: Value, length: Register) -> tuple[Register, Register, Register]:
    """The start, step and count of a slice."""
    start, stop, step = bounds.items
    stride = code.index(code.dispatch(step, lambda one: const(1) if one.holds(None) else one))
    code.fail_if(code.compare(stride, "==", 0), ValueError)
    is_backward = code.compare(stride, "<", 0)
    low, high = code.select(is_backward, -1, 0), code.select(is_backward, code.add(length, -1), length)

    def bound(value: Value, default: Register) -> Register:
        def one(value: Value) -> Value:
            if value.holds(None):
                return whole(default)
            index = code.index(value)
            from_end = code.greatest(code.add(index, length), low)
            return whole(code.select(code.compare(index, "<", 0), from_end, code.least(index, high)))

        return code.index(code.dispatch(value, one))

    first, last = (
        bound(start, code.select(is_backward, high, low)),
        bound(stop, code.select(is_backward, low, high)),
    )
    return first, stride, range_length(code, first, last, stride)


def range_length(code: Code, start: Register, stop: Register, step: Register) -> Register:
    is_backward = code.compare(step, "<", 0)
    span = code.select(is_backward, code.subtract(start, stop), code.subtract(stop, start))
    size = code.select(is_backward, code.subtract(0, step), step)
    return code.divide(code.add(code.greatest(span, 0), code.add(size, -1)), size)


@primitive
def slice_parts(code: Code, bounds: Value, length: Value) -> Value:
    return pack([whole(part) for part in slice_of(code, bounds, code.index(length))])


@writes(slice)
@unsplit
def make_slice(code: Code, *bounds: Value) -> Value:
    return pack([NONE, *bounds, NONE] if len(bounds) == 1 else [*bounds, NONE][:3], slice)


@writes(range)
@unsplit
def make_range(code: Code, *bounds: Value) -> Value:
    numbers = [code.index(bound) for bound in bounds]
    for number in numbers:  # so that its length is a whole number too
        code.fail_if(code.either(code.compare(number, ">", 1 << 61), code.compare(number, "<", -(1 << 61))))
    start, stop, step = [0, *numbers, 1] if len(numbers) == 1 else [*numbers, 1][:3]
    code.fail_if(code.compare(step, "==", 0), ValueError)
    return pack([whole(start), whole(stop), whole(step)], range)


@writes(*of_sequences("__len__", (*SEQUENCES, range)))
def length(code: Code, sequence: Value) -> Value:
    if sequence.cls is range:
        return whole(range_length(code, *map(code.index, sequence.items)))
    if isinstance(sequence.kind, Tuple):
        return const(len(sequence.kind.items))
    return const(len(live)) if (live := frozen(code, sequence)) is not None else whole(code.length(sequence))


@writes(*of_sequences("__getitem__", (*SEQUENCES, range)))
@unsplit
def get(code: Code, sequence: Value, index: Value) -> Value:
    if any(kind.cls is slice for kind in index.kind.members):
        if isinstance(sequence.kind, Tuple) and sequence.cls is not range and is_static(index):
            part = pack(sequence.items[static(index)])
            return code.run(list, part) if sequence.cls is list else part
        return code.send(sequence, "_slice", index)
    at = code.position(code.index(index), code.index(length(code, sequence)))
    if sequence.cls is range:
        start, _, step = map(code.index, sequence.items)
        return whole(code.add(start, code.multiply(at, step)))
    if isinstance(sequence.kind, Tuple):
        code.fail_if(not sequence.kind.items, IndexError)
        return code.switch(at, {number: lambda item=item: item for number, item in enumerate(sequence.items)})  # type: ignore[misc]
    if isinstance(at, int) and (live := frozen(code, sequence)) is not None:
        return const(live[at])
    return code.load_item(sequence, at)


def _changing(code: Code, sequence: Value) -> None:
    if isinstance(sequence.kind, Tuple):
        raise Unsupported("changing this list does not compile; give it a name of its own first")
    code.changing(sequence)


@writes(*of_sequences("__setitem__", (list, deque)))
@unsplit
def put(code: Code, sequence: Value, index: Value, value: Value) -> Value:
    if index.cls is slice:
        return code.send(sequence, "_assign", index, value)
    _changing(code, sequence)
    code.store_item(sequence, code.position(code.index(index), code.length(sequence)), value)
    return NONE


@primitive
def resize(code: Code, sequence: Value, length: Value) -> Value:
    """Any new items are yet to be set."""
    _changing(code, sequence)
    wanted, layout = code.index(length), code.item_layout(sequence)

    def grow() -> None:
        room = code.add(code.add(wanted, code.divide(wanted, 2)), 4)
        block, old = code.allocate_items(room, layout), code.load_field(sequence, "#block").register
        size = code.multiply(code.length(sequence), WORD * len(layout))
        copy_bytes(code, code.at(block, HEADER), code.at(old, HEADER), size)
        code.store_field(sequence, "#block", Value(BLOCK, (block,)))
        code.store_field(sequence, "#room", Value(INT, (room,)))

    code.choose(code.compare(wanted, ">", code.index(code.load_field(sequence, "#room"))), grow)
    code.store_field(sequence, "#length", Value(INT, (wanted,)))
    return NONE


@primitive
def blank(code: Code, cls: Value, length: Value, **fields: Value) -> Value:
    """A new list or tuple whose items are yet to be set, by `set_new`."""
    made = code.new_sequence(code.index(length), code.sequence_site(static(cls)))
    for name, value in fields.items():
        code.store_field(made, name, value, is_new=True)
    return made


@unsplit
def set_new(code: Code, sequence: Value, index: Value, value: Value) -> Value:
    code.store_item(sequence, code.index(index), value, is_new=True)
    return NONE


@unsplit
def item_at(code: Code, sequence: Value, index: Value) -> Value:
    """With no test of the index."""
    return code.load_item(sequence, code.index(index))


@unsplit
def set_at(code: Code, sequence: Value, index: Value, value: Value) -> Value:
    _changing(code, sequence)
    code.store_item(sequence, code.index(index), value)
    return NONE


@primitive
def is_spelled_out(code: Code, value: Value) -> Value:
    """Whether each item has registers and a kind of its own."""
    return const(isinstance(value.kind, Tuple) and issubclass(value.cls, tuple | list))


@primitive
def side_by_side(code: Code, *sequences: Value) -> Value:
    return pack([item for sequence in sequences for item in sequence.items])
