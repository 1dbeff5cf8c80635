"""Hands values to Python: for infos, for printing, and for functions that only Python has."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from luban.compiler.emitting.code import Code
from luban.compiler.knowledge.kinds import (
    BLOCK,
    MISSING,
    Array,
    Const,
    Kind,
    Number,
    Reference,
    Register,
    Text,
    Tuple,
    Unsupported,
    Value,
    const,
    pack,
)
from luban.compiler.knowledge.objects import SEQUENCES, is_instance, is_stored, lives_in_registers
from luban.compiler.knowledge.sites import ITEM, Key
from luban.compiler.operations import arrays
from luban.compiler.operations.dicts import field_keys, has_fields, is_ordered

DICTS = dict, OrderedDict, Counter, defaultdict
ARRAY_DATA = object.__basicsize__  # where an ndarray keeps the address of its data; its shape is two words on


@contextmanager
def holding_python(code: Code) -> Iterator[None]:
    state = code.external("PyGILState_Ensure", "i32")
    yield
    code.external("PyGILState_Release", "void", ("i32", state))


def check_boxable(code: Code, kind: Kind, depth: int = 0) -> None:
    """Comes before the lock is taken, as nothing may leave while it is held."""
    for part in kind.walk():
        if isinstance(part, Const) and (
            part.cls is np.ndarray or is_stored(part.value) or is_instance(part.value)
        ):
            part = part if code.facts.is_data(part.value) else code.facts.dynamic(part)
        if isinstance(part, Reference) and part.cls in (*SEQUENCES, *DICTS) and depth < 8:
            for inner in _inner_kinds(code, part):
                check_boxable(code, inner, depth + 1)
        elif not isinstance(part, Const | Number | Text | Array | Tuple) or lives_in_registers(part.cls):
            raise Unsupported(f"a {part} cannot be handed to Python here")


def _inner_kinds(code: Code, kind: Reference) -> list[Kind]:
    facts = code.facts
    if kind.cls not in DICTS:
        return list(filter(None, [facts.read(facts.field(kind.site, ITEM))]))
    if not facts.read(kind.site.root.is_hashed) and not is_ordered(code, kind.site):
        kind.site.root.is_hashed.update(True)  # Python will see the order of its keys
    is_hashed = facts.read(kind.site.root.is_hashed)
    names = ("_keys", "_values", "default_factory") if is_hashed else map(Key, field_keys(code, kind.site))
    return list(filter(None, (facts.read(facts.field(kind.site, name)) for name in names)))


def release(code: Code, thing: Register) -> None:
    code.external("Py_DecRef", "void", ("ptr", thing))


def _tuple(code: Code, things: Sequence[Register]) -> Register:
    made = code.external("PyTuple_New", "ptr", ("i64", len(things)))
    for at, thing in enumerate(things):
        code.external("PyTuple_SetItem", "i32", ("ptr", made), ("i64", at), ("ptr", thing))
    return made


def call_object(code: Code, function: Any, things: Sequence[Register]) -> Register:
    """Takes over the references to the arguments."""
    arguments = _tuple(code, things)
    result = code.external(
        "PyObject_CallObject", "ptr", ("ptr", code.python_object(function)), ("ptr", arguments)
    )
    release(code, arguments)
    return result


def box(code: Code, value: Value) -> Register:
    """A new reference to a Python object that equals the value."""
    return code.dispatch(value, lambda one: Value(BLOCK, (_box(code, one),))).register


def _box(code: Code, value: Value) -> Register:
    kind = value.kind
    if isinstance(kind, Const):
        if (kind.cls is np.ndarray or is_stored(kind.value)) and not code.facts.is_data(kind.value):
            return _box(code, code.lower(value))
        code.external("Py_IncRef", "void", ("ptr", thing := code.python_object(kind.value)))
        return thing
    if isinstance(kind, Number):
        maker = {"f": "PyFloat_FromDouble", "u": "PyLong_FromUnsignedLongLong"}.get(
            kind.dtype.kind, "PyLong_FromLongLong"
        )
        thing = code.external(maker, "ptr", ("double" if kind.layout == "d" else "i64", value.register))
        return thing if kind.cls in (int, float) else call_object(code, kind.cls, [thing])
    if isinstance(kind, Text):
        maker = "PyUnicode_FromStringAndSize" if issubclass(kind.cls, str) else "PyBytes_FromStringAndSize"
        thing = code.external(
            maker, "ptr", ("ptr", arrays.address(code, arrays.text_view(value))), ("i64", value.registers[1])
        )
        return thing if kind.cls in (str, bytes) else call_object(code, kind.cls, [thing])
    if isinstance(kind, Tuple):
        things = [box(code, item) for item in value.items]
        if kind.cls is tuple:
            return _tuple(code, things)
        return call_object(code, kind.cls, [_tuple(code, things)] if kind.cls is list else things)
    if isinstance(kind, Array):
        view = code.view(value)
        thing = call_object(
            code, np.empty, [box(code, pack(arrays.shape_value(view.shape))), box(code, const(view.dtype))]
        )
        target = arrays.at_address(
            code, code.emit(f"load ptr, ptr {code.at(thing, ARRAY_DATA)}"), view.shape, view.dtype
        )
        size = view.dtype.itemsize
        arrays.walk(
            code,
            view.shape,
            [target, view],
            lambda at: arrays.copy_bytes(
                code, arrays.address(code, target, at[0]), arrays.address(code, view, at[1]), size
            ),
        )
        return thing
    return _box_dict(code, value) if kind.cls in DICTS else _box_sequence(code, value)


def _box_sequence(code: Code, value: Value) -> Register:
    made = code.external("PyList_New", "ptr", ("i64", length := code.length(value)))

    def one(at: Register) -> None:
        code.external(
            "PyList_SetItem", "i32", ("ptr", made), ("i64", at), ("ptr", box(code, code.load_item(value, at)))
        )

    code.count(lambda: length, one)
    if value.cls is list:
        return made
    return call_object(
        code, value.cls, [made, box(code, code.load_field(value, "maxlen"))] if value.cls is deque else [made]
    )


def _box_dict(code: Code, value: Value) -> Register:
    made = code.external("PyDict_New", "ptr")

    def add(key: Value, item: Value) -> None:
        if item != MISSING:
            pair = box(code, key), box(code, item)
            code.external("PyDict_SetItem", "i32", ("ptr", made), *(("ptr", thing) for thing in pair))
            for thing in pair:
                release(code, thing)

    if has_fields(code, value):
        for key in field_keys(code, code.site(value)):
            code.dispatch(code.load_field(value, Key(key)), partial(add, const(key)))
    else:
        code.each(code.send(value, "items"), lambda pair: add(*pair.items))
    if value.cls is defaultdict:
        return call_object(code, defaultdict, [box(code, code.load_field(value, "default_factory")), made])
    return made if value.cls is dict else call_object(code, value.cls, [made])


def hand_over(code: Code, function: Callable[..., Any], values: Sequence[Value]) -> Register:
    """Calls a Python function, and gives a new reference to its result."""
    for value in values:
        check_boxable(code, value.kind)
    with holding_python(code):
        result = call_object(code, function, [box(code, value) for value in values])
    return result


def with_keywords(function: Callable[..., Any], keywords: Mapping[str, Any], values: Sequence[Any]) -> Any:
    """Calls it with the last values as these keywords."""
    split = len(values) - len(keywords)
    return function(*values[:split], **dict(zip(keywords, values[split:], strict=True)))
