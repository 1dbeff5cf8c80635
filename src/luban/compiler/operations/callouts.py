"""Functions that have no compiled version, but no effects either, are called in Python from compiled code.

A trial on made-up arguments proposes the kind of the result, and each real result is held to it.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from luban.compiler.emitting.code import Code
from luban.compiler.emitting.module import INTERRUPTED, Context
from luban.compiler.knowledge.kinds import (
    INT,
    NONE,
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
    pack,
)
from luban.compiler.knowledge.objects import NUMBERS, SEQUENCES, TEXTS, Marker
from luban.compiler.knowledge.sites import ITEM, Key
from luban.compiler.operations import arrays
from luban.compiler.operations.boxing import ARRAY_DATA, hand_over, holding_python, release, with_keywords
from luban.compiler.operations.registry import Caught, primitive, static

_TRIALS = [
    (1, 0.5, 3, "1"),
    (2, 0.25, 2, "a"),
    (0, 1.0, 1, "a b"),
]  # a whole number, a float, a length, a text


def _sample(code: Code, kind: Any, trial: tuple[Any, ...]) -> Any:
    whole, real, length, text = trial
    kind = kind.members[-1]
    if isinstance(kind, Const):
        return kind.value.copy() if kind.cls in (np.ndarray, list, dict) else kind.value
    if isinstance(kind, Number):
        return kind.cls(real if kind.layout == "d" else whole)
    if isinstance(kind, Text):
        return kind.cls(text if issubclass(kind.cls, str) else text.encode())
    if isinstance(kind, Array):
        shape = [length if n is None else n for n in kind.shape]
        numbers = np.random.default_rng(0).random(shape)
        return np.array(
            numbers / max(numbers.sum(), 1e-9) if kind.dtype.kind == "f" else numbers * (whole + 1),
            kind.dtype,
        )
    if isinstance(kind, Tuple):
        items = [_sample(code, item, trial) for item in kind.items]
        return kind.cls(items) if kind.cls in (tuple, list) else kind.cls(*items)
    if isinstance(kind, Reference) and kind.cls in SEQUENCES:
        item, known = (code.facts.read(code.facts.field(kind.site, name)) for name in (ITEM, "#length"))
        return kind.cls([_sample(code, item, trial)] * getattr(known, "value", length) if item else [])
    if isinstance(kind, Reference) and kind.cls is dict:
        return {
            key: _sample(code, code.facts.field(kind.site, Key(key)).value, trial) for key in kind.site.keys
        }
    raise Unsupported(f"a {kind} cannot be handed to Python here")


def _kind_of(result: Any) -> Kind:
    if type(result) in NUMBERS:
        return Number(type(result))
    if type(result) in TEXTS:
        return Text(type(result))
    if type(result) is np.ndarray and result.dtype.type in NUMBERS:
        return Array(result.dtype, [None] * result.ndim)
    if isinstance(result, tuple) and len(result) <= 16:
        return Tuple([_kind_of(item) for item in result], type(result))
    if result is None:
        return NONE.kind
    raise Unsupported(f"its result is a {type(result).__name__}")


def _flatten(result: Any, kind: Any, given: Sequence[Any], flat: list[Any]) -> None:
    """Raises ValueError for a result that is not of the kind."""
    if type(result) is not kind.cls or (isinstance(kind, Tuple) and len(result) != len(kind.items)):
        raise ValueError
    if isinstance(kind, Tuple):
        for item, inner in zip(result, kind.items, strict=True):
            _flatten(item, inner, given, flat)
    elif isinstance(kind, Array):
        is_view = any(np.may_share_memory(result, other) for other in given if type(other) is np.ndarray)
        if result.dtype != kind.dtype or result.ndim != len(kind.shape) or is_view:
            raise ValueError
        flat.append(np.asarray(result, order="C"))
    elif isinstance(kind, Text):
        flat.append(np.frombuffer(result.encode() if isinstance(result, str) else result, np.uint8))
    elif isinstance(kind, Number):
        flat.append(
            np.array(result, float if kind.layout == "d" else np.uint64 if kind.dtype == np.uint64 else int)
        )


def read_only(values: Sequence[Any]) -> list[Any]:
    values = [value.view() if type(value) is np.ndarray else value for value in values]
    for value in values:
        if type(value) is np.ndarray:
            value.flags.writeable = False
    return values


class Callout(Marker):
    def __init__(self, function: Any, keywords: Sequence[str]) -> None:
        self.function, self.keywords = function, dict.fromkeys(keywords)
        self.kind: Any = None

    def run(self, values: Sequence[Any]) -> Any:
        # The arrays are copies, so a change to one would be lost.
        return with_keywords(self.function, self.keywords, read_only(values))

    def __call__(self, *values: Any) -> Any:
        """The parts of the result as arrays, or None if Python must take the step."""
        flat: list[Any] = []
        try:
            _flatten(self.run(values), self.kind, values, flat)
        except Exception:
            return None
        return tuple(flat)


def call(code: Code, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    name = getattr(function, "__name__", function)
    return code.dispatch_all(
        [*arguments, *keywords.values()], lambda values: _call(code, function, name, values, list(keywords))
    )


def _call(code: Code, function: Any, name: str, values: list[Value], keywords: list[str]) -> Value:
    code.facts.changes_of(function)  # such as a spline, which must be alike in all copies
    key = Const(function), tuple(keywords), tuple(value.kind for value in values)
    callout = code.facts.derived.setdefault(key, Callout(function, keywords))
    for trial in _TRIALS:
        if callout.kind is None:
            samples = [_sample(code, value.kind, trial) for value in values]
            try:
                with warnings.catch_warnings(action="ignore"):
                    kind = _kind_of(result := callout.run(samples))
                _flatten(result, kind, samples, [])
                callout.kind = kind
            except Exception:
                continue
    if callout.kind is None:
        raise Unsupported(f"{name} does not compile with these arguments")
    result = hand_over(code, callout, values)
    code.fail_if(code.emit(f"icmp eq ptr {result}, null"), INTERRUPTED)
    code.fail_if(code.emit(f"icmp eq ptr {result}, {code.python_object(None)}"))
    value = _unbox(code, callout.kind, result, iter(range(1 << 16)))
    with holding_python(code):
        release(code, result)
    return value


def _unbox(code: Code, kind: Any, flat: Register, numbers: Any) -> Value:
    if isinstance(kind, Const):
        return Value(kind)
    if isinstance(kind, Tuple):
        return pack([_unbox(code, item, flat, numbers) for item in kind.items], kind.cls)
    part = code.external("PyTuple_GetItem", "ptr", ("ptr", flat), ("i64", next(numbers)))
    data, lengths = (code.emit(f"load ptr, ptr {code.at(part, ARRAY_DATA + at)}") for at in (0, 16))
    if isinstance(kind, Number):
        return Value(kind, (code.emit(f"load {'double' if kind.layout == 'd' else 'i64'}, ptr {data}"),))
    is_text = isinstance(kind, Text)
    shape = [
        code.emit(f"load i64, ptr {code.at(lengths, 8 * axis)}")
        for axis in range(1 if is_text else len(kind.shape))
    ]
    made = arrays.copied(
        code, arrays.at_address(code, data, shape, arrays.BYTE if is_text else kind.dtype).value
    )
    return Value(kind, (made.register, shape[0])) if is_text else made


@primitive
def in_python(code: Code, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
    return call(code, static(function), arguments, keywords)


class Effect(Marker):
    """A call such as `print`. It waits in a list until the step is sure to count."""

    def __init__(self, function: Any, keywords: Sequence[str], waiting: list[Any]) -> None:
        self.function, self.keywords, self.waiting = function, dict.fromkeys(keywords), waiting

    def __call__(self, copy: int, *values: Any) -> None:
        self.waiting.append((copy, self, values))

    def happen(self, values: Sequence[Any]) -> None:
        with_keywords(self.function, self.keywords, values)


def effect(code: Code, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    made = Effect(function, list(keywords), code.module.effects)
    waiting = code.facts.derived.setdefault((function, *keywords), made)
    values = [
        code.run(str, value) if value.cls is Caught else value for value in (*arguments, *keywords.values())
    ]

    def record() -> None:
        result = hand_over(code, waiting, [Value(INT, (code.emit("ptrtoint ptr %copy to i64"),)), *values])
        code.fail_if(code.emit(f"icmp eq ptr {result}, null"), INTERRUPTED)
        with holding_python(code):
            release(code, result)

    is_replaying = code.emit(f"load volatile i64, ptr {code.at('%context', Context.IS_REPLAYING)}")
    return code.choose(code.compare(is_replaying, "==", 0), record)
