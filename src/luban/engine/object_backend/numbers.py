"""The numbers in fields: they are read as Python's, and checked on the way in."""

import operator
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, Flag
from typing import Any, NamedTuple

import numpy as np

from luban.compiler.emitting.code import Code, View
from luban.compiler.emitting.flow import Refused
from luban.compiler.knowledge.kinds import (
    Array,
    Const,
    Kind,
    Number,
    Register,
    Tuple,
    Unsupported,
    Value,
    const,
)
from luban.compiler.knowledge.sites import ITEM, Site
from luban.compiler.operations import arrays
from luban.compiler.operations.making import NESTED
from luban.compiler.operations.numbers import cast, is_numeric
from luban.engine import advice
from luban.engine.memory.layout import Scalar
from luban.errors import DefinitionError


class Label(NamedTuple):
    """The field that an array lies in. The array's site holds it, so it follows every view."""

    name: str
    scalar: Scalar


def labelled(code: Code, view: View, label: Label, is_read_only: bool = False) -> Value:
    site = code.facts.derived.setdefault((label, is_read_only), Site(np.ndarray))
    if not site.root.names.value:
        site.names.update((label,))
        site.is_read_only.update(is_read_only)
    return replace(view, source=site).value


def label_of(code: Code, value: Value) -> Label | None:
    if not (isinstance(value.kind, Array) and value.kind.source):
        return None
    labels = [name for name in code.facts.read(value.kind.source.root.names) if isinstance(name, Label)]
    if len({label.scalar for label in labels}) > 1:
        raise Unsupported(
            f"one name may hold {labels[0].name} or {labels[-1].name}, whose items differ in type"
        )
    return Label(" or ".join(label.name for label in labels), labels[0].scalar) if labels else None


def raise_if(code: Code, condition: Any, cls: type[Exception], message: str) -> None:
    outer, code.place = code.place, code.place._replace(reason=message)
    code.fail_if(condition, cls)
    code.place = outer


def as_python(code: Code, item: Value, scalar: Scalar | None = None) -> Value:
    """A NumPy number as a Python number, or as the member of an enum."""
    if not (isinstance(item.kind, Number) and issubclass(item.cls, np.generic)):
        return item
    item = cast(code, item, type(item.cls().item()), is_checked=True)
    if not (scalar and scalar.enum):
        return item
    if issubclass(scalar.enum, Flag):
        raise Unsupported(f"a field of {scalar.noun}, a Flag, does not compile beside sets, dicts or objects")
    members: dict[int, Any] = {member.value: lambda m=member: const(m) for member in scalar.enum}
    message = f"this number is not a valid {scalar.noun}"
    return code.switch(
        item.register, members | {min(members) - 1: lambda: raise_if(code, True, ValueError, message)}
    )


def at(code: Code, address: Register, scalar: Scalar) -> View:
    return arrays.at_address(code, address, (), scalar.dtype)


def read(code: Code, address: Register, scalar: Scalar) -> Value:
    return as_python(code, arrays.load(code, at(code, address, scalar)), scalar)


def _objection(label: Label, cls: type) -> str:
    name, scalar = label
    if issubclass(cls, Enum) and not issubclass(cls, int):
        return "" if cls is scalar.enum else advice.wrong_member(name, scalar, cls)
    allowed = (int, np.integer, np.bool_, *((float, np.floating) if scalar.noun == "float" else ()))
    return "" if issubclass(cls, allowed) else advice.wrong_type(name, scalar, cls.__name__)


def each_allowed(code: Code, value: Value, objection: Callable[[Kind], str], step: Any) -> Value:
    """A value that is always wrong is refused now, and one that may be wrong when it is."""
    if all(map(objection, value.kind.members)):
        raise Refused(objection(value.kind.members[-1]))

    def one(value: Value) -> Any:
        raise_if(code, bool(message := objection(value.kind)), DefinitionError, message)
        return step(value)

    return code.dispatch(value, one)


def checked(code: Code, label: Label, value: Value) -> Value:
    """One value as the field holds it."""
    scalar = label.scalar

    def one(value: Value) -> Value:
        value = const(value.kind.value.value) if issubclass(value.cls, Enum) else value
        if scalar.limits:
            whole = cast(code, value, int, is_checked=True).register
            outside = [code.compare(whole, "<", scalar.limits[0]), code.compare(whole, ">", scalar.limits[1])]
            raise_if(code, code.either(*outside), OverflowError, advice.out_of_range(*label))
        return cast(code, value, scalar.dtype.type)

    return each_allowed(code, value, lambda kind: _objection(label, kind.cls), one)


def write(code: Code, address: Register, label: Label, value: Value) -> None:
    arrays.store(code, at(code, address, label.scalar), 0, checked(code, label, value))


def is_many(value: Value) -> bool:
    return issubclass(value.cls, (*NESTED, np.ndarray))


def _leaves(code: Code, kind: Any) -> list[Kind]:
    if kind.cls is range or not issubclass(kind.cls, NESTED):
        return [kind]
    if isinstance(kind, Tuple):
        inner = list(kind.items)
    else:
        inner = [code.facts.read(code.facts.field(code.facts.dynamic(kind).site, ITEM))]  # type: ignore[attr-defined]
    return [leaf for item in inner if item for member in item.members for leaf in _leaves(code, member)]


def checked_items(code: Code, label: Label, value: Value, step: Callable[[Value], Any]) -> Value:
    """Gives `step` a number, or an array, that the field can hold."""
    if not is_many(value):
        return step(checked(code, label, value))
    for leaf in _leaves(code, value.kind):
        if isinstance(leaf, Const) and not is_numeric(Value(leaf)) and leaf.cls is not np.ndarray:
            checked(code, label, Value(leaf))

    def objection(kind: Any) -> str:
        return _objection(label, code.facts.dynamic(kind).dtype.type)  # type: ignore[attr-defined]

    def one(array: Value) -> Any:
        view = code.view(array)
        if label.scalar.limits and (label.scalar.enum or not np.can_cast(view.dtype, label.scalar.dtype)):
            arrays.walk(
                code, view.shape, [view], lambda at: checked(code, label, arrays.load(code, view, at[0]))
            )
        return step(array)

    return each_allowed(code, code.run(np.asarray, value), objection, one)


WRAPPING = operator.add, operator.sub, operator.mul, operator.pow, operator.lshift


def may_wrap(function: Any, operands: list[Value]) -> bool:
    """Whether a small array meets an int, which NumPy would widen it for if the int came from an array."""
    return (
        any(function is other for other in WRAPPING)
        and any(isinstance(x.kind, Number) and x.cls is int for x in operands)
        and any(
            isinstance(x.kind, Array) and x.kind.dtype.kind in "iu" and x.kind.dtype.itemsize < 8
            for x in operands
        )
    )


def without_wrapping(function: Any, left: Any, right: Any, result: Any) -> Any:
    if (function(np.asarray(left, np.int64), np.asarray(right, np.int64)) != result).any():
        raise OverflowError("this wraps around in a small array; widen it first with .astype(np.int64)")
    return result
