"""Strings that are built as the code runs. Most of their methods are called in Python."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from luban.compiler.emitting.code import Code
from luban.compiler.emitting.module import HAS_MESSAGE
from luban.compiler.knowledge.kinds import INT, STR, Const, Text, Value, const
from luban.compiler.knowledge.objects import NUMBERS
from luban.compiler.operations import arrays, callouts
from luban.compiler.operations.registry import (
    Caught,
    class_attribute,
    is_static,
    primitive,
    static,
    unsplit,
    writes,
)


def is_text(value: Value, base: Any = str | bytes) -> bool:
    return all(
        issubclass(kind.cls, base) and kind.cls in (str, bytes, np.str_, np.bytes_)
        for kind in value.kind.members
    )


def _view(code: Code, value: Value) -> Any:
    return arrays.text_view(code.dispatch(value, lambda one: Value(STR, code.lower(one).registers)))


def joined(code: Code, pieces: Sequence[Value]) -> Value:
    if all(map(is_static, pieces)):
        return const("".join(map(static, pieces)))
    views, length = [_view(code, piece) for piece in pieces], 0
    for view in views:
        length = code.add(length, view.shape[0])
    made, at = code.new_array([length], arrays.BYTE), 0
    for view in views:
        arrays.copy_bytes(code, arrays.address(code, made, at), arrays.address(code, view), view.shape[0])
        at = code.add(at, view.shape[0])
    return Value(STR, (made.block, length))


def equal(code: Code, left: Value, right: Value) -> Any:
    if isinstance(right.kind, Const):
        left, right = right, left
    a, b = _view(code, left), _view(code, right)

    def compare() -> Value:
        pointers = [("ptr", arrays.address(code, view)) for view in (a, b)]
        order = code.external("memcmp", "i32", *pointers, ("i64", a.shape[0]))
        return code.boolean(code.emit(f"icmp eq i32 {order}, 0"))

    return code.truth(code.choose(code.compare(a.shape[0], "==", b.shape[0]), compare, lambda: const(False)))


@writes(str)
def as_text(code: Code, value: Value) -> Value:
    if value.cls is Caught:
        code.fail_if(code.compare(code.emit(f"and i64 {value.register}, {HAS_MESSAGE}"), "==", 0))
        return value.items[1]
    if is_text(value, str):
        return Value(STR, code.lower(value).registers)
    if value.cls in NUMBERS and NUMBERS[value.cls].kind in "iu":
        return code.send(code.run(int, value), "_digits")
    if hasattr(own := class_attribute(value.cls, "__str__"), "__code__"):
        return code.run(own, value)
    return callouts.call(code, str, [value], {})


def formatted(code: Code, value: Value, spec: Value) -> Value:
    def one(value: Value) -> Value:
        is_plain = value.cls is Caught or value.cls.__format__ is object.__format__ or is_text(value, str)
        is_whole = value.cls in NUMBERS and NUMBERS[value.cls].kind in "iu"
        if (spec == const("") and (is_plain or is_whole)) or (spec == const("d") and is_whole):
            return code.run(str, value)
        return code.run(format, value, spec)

    return code.dispatch(value, one)


@unsplit
def format_as(code: Code, value: Value, spec: Value) -> Value:
    return formatted(code, value, spec)


@unsplit
def concatenated(code: Code, pieces: Value) -> Value:
    return joined(code, pieces.items)


@primitive
def bytes_in(code: Code, text: Value) -> Value:
    return arrays.text_view(code.lower(text)).value


@primitive
def text_from(code: Code, array: Value, cls: Value = const(str)) -> Value:
    """From the start of a new array of bytes."""
    return Value(Text(static(cls)), (array.register, code.view(array).shape[0]))


@primitive
def hash_of_bytes(code: Code, text: Value) -> Value:
    """By the function and the secret of this process, so that sets of strings have Python's order."""
    find = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_size_t))(("PyHash_GetFuncDef", ctypes.pythonapi))
    view, function = arrays.text_view(code.lower(text)), code.from_table("hash", find()[0])
    return Value(
        INT, (code.invoke(function, "i64", ("ptr", arrays.address(code, view)), ("i64", view.shape[0])),)
    )


@primitive
def hash_of_constant(code: Code, value: Value) -> Value:
    thing = static(value)
    return Value(INT, (code.from_table(("hash", value.kind), hash(thing), "i64"),))
