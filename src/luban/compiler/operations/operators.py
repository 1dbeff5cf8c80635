"""Operators, by Python's protocol: numbers, arrays, then the special methods of either side."""

import operator
from enum import Enum
from types import FunctionType
from typing import Any

import numpy as np

from luban.compiler.emitting.code import Code
from luban.compiler.knowledge.kinds import (
    DECLINED,
    NONE,
    Array,
    Const,
    Kind,
    Number,
    Reference,
    Text,
    Union,
    Unsupported,
    Value,
    Virtual,
    const,
)
from luban.compiler.knowledge.objects import ABSENT, NUMBERS, Parts, is_instance, is_stored, package_of
from luban.compiler.operations import arrays, numbers, scalars, text, ufuncs
from luban.compiler.operations.making import NESTED
from luban.compiler.operations.numbers import SYMBOLS, is_numeric
from luban.compiler.operations.registry import Native, class_attribute, static, unsplit, writes

UFUNCS = {
    **dict(zip(SYMBOLS, scalars.COMPARISONS, strict=True)),
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"},
    **{
        "mod": "remainder",
        "pow": "power",
        "lshift": "left_shift",
        "rshift": "right_shift",
        "matmul": "matmul",
    },
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
}
UNARY = {"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute}
MIRRORS = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def special(cls: type, name: str) -> Any:
    """A special method that can be compiled, or None."""
    found = class_attribute(cls, f"__{name}__")
    return found if isinstance(found, Native | FunctionType) and package_of(found) != "enum" else None


def _is_numpys(value: Value) -> bool:
    return issubclass(value.cls, np.ndarray | np.number | np.bool_)


def _is_label(kind: Kind) -> bool:
    """Whether it equals nothing but itself."""
    if not isinstance(kind, Const):
        return False
    is_plain_enum = isinstance(kind.value, Enum) and not isinstance(kind.value, int | float | str)
    return kind.cls in (str, type(None)) or (is_plain_enum and not special(kind.cls, "eq"))


def _same_member(code: Code, left: Value, right: Value) -> Any:
    if isinstance(left.kind, Union) and isinstance(right.kind, Union):
        return code.compare(left.register, "==", right.register)
    one, many = (right, left) if isinstance(left.kind, Union) else (left, right)
    return code.is_among(many, lambda kind: kind == one.kind)


def binary(code: Code, name: str, left: Value, right: Value) -> Value:
    if name in ("eq", "ne"):
        is_equal = None
        if all(map(_is_label, (*left.kind.members, *right.kind.members))):
            is_equal = _same_member(code, left, right)
        elif any(text.is_text(left, base) and text.is_text(right, base) for base in (str, bytes)):
            is_equal = text.equal(code, left, right)
        if is_equal is not None:
            return code.boolean(is_equal if name == "eq" else code.negate(is_equal))
    if name == "add" and text.is_text(left, str) and text.is_text(right, str):
        return text.joined(code, [left, right])
    if isinstance(left.kind, Union) or isinstance(right.kind, Union):
        return code.dispatch_all(
            [left, right], lambda both: code.run(getattr(operator, f"__{name}__"), *both)
        )
    is_overridden = any(
        isinstance(x.kind, Const) and isinstance(x.kind.value, Enum) and special(x.cls, name)
        for x in (left, right)
    )
    if is_numeric(left) and is_numeric(right) and not is_overridden:
        if not (_is_numpys(left) or _is_numpys(right)):
            return numbers.binary(code, name, left, right)  # type: ignore[return-value]
        dtype = (
            name == "pow"
            and scalars.resolve(code, np.power, [scalars.weak_dtype(x.cls) for x in (left, right)])[-1]
        )
        if dtype is not False and dtype.kind == "f":
            return scalars.scalar_power(code, dtype, left, right)
    if not is_overridden and _is_for_numpy(name, left, right):
        return _by_numpy(code, name, left, right)
    return _by_methods(code, name, left, right)


def _is_for_numpy(name: str, left: Value, right: Value) -> bool:
    if not (_is_numpys(left) or _is_numpys(right)):
        return False
    has_array = np.ndarray in (left.cls, right.cls)
    if name == "mul" and not has_array and any(issubclass(x.cls, NESTED) for x in (left, right)):
        return False  # this repeats the sequence
    if issubclass(left.cls, NESTED) and hasattr(getattr(left.cls, f"__{name}__", None), "__code__"):
        return False
    return all(
        is_numeric(x)
        or issubclass(x.cls, (*NESTED, np.ndarray))
        or (has_array and text.is_text(x) and name in MIRRORS)
        for x in (left, right)
    )


def _by_numpy(code: Code, name: str, left: Value, right: Value, out: Value = NONE) -> Value:
    if name == "matmul":
        code.fail_if(not out.holds(None))
        return code.run(np.matmul, left, right)
    ufunc, operands = getattr(np, UFUNCS[name]), [left, right]
    if (
        name == "pow"
        and left.cls is np.ndarray
        and right.cls in (int, float)
        and isinstance(right.kind, Const)
    ):
        is_float = code.lower(left).kind.dtype.kind == "f"
        if (right.kind.value == 2 and (is_float or right.cls is int)) or (
            right.kind.value == 0.5 and is_float
        ):
            ufunc, operands = np.square if right.kind.value == 2 else np.sqrt, [left]
    if result := ufuncs.call(code, ufunc, operands, out):
        return result
    raise Unsupported(f"this operation on a {left.kind} and a {right.kind} does not compile")


def _by_methods(code: Code, name: str, left: Value, right: Value) -> Value:
    attempts = [(name, left, right), (MIRRORS.get(name, "r" + name), right, left)]
    if left.cls is not right.cls and issubclass(right.cls, left.cls):
        attempts.reverse()

    def attempt(rest: list[Any]) -> Value:
        if not rest:
            return _when_declined(code, name, left, right)
        method_name, first, second = rest[0]
        method = special(first.cls, method_name)
        if method_name == "ne" and not method and (method := special(first.cls, "eq")):
            result = code.run(method, first, second)
            result = code.dispatch(
                result, lambda one: one if one == DECLINED else code.run(operator.not_, one)
            )
        else:
            result = code.run(method, first, second) if method else DECLINED
        is_declined = code.is_among(result, lambda kind: kind == DECLINED.kind)
        return code.choose(
            is_declined,
            lambda: attempt(rest[1:]),
            lambda: code.narrow(result, lambda kind: kind != DECLINED.kind),
        )

    return attempt(attempts)


def _when_declined(code: Code, name: str, left: Value, right: Value) -> Value:
    code.fail_if(name not in ("eq", "ne") and NONE in (left, right), TypeError)
    for side, other in (left, right), (right, left):
        is_understood = (
            not isinstance(side.kind, Const) or is_instance(side.kind.value) or is_stored(side.kind.value)
        )
        is_understood |= side.cls in (*NUMBERS, str, bytes, np.str_, np.bytes_) or issubclass(
            side.cls, Enum | type | FunctionType | None
        )
        is_unlike = (
            not issubclass(other.cls, side.cls) or special(side.cls, "eq") or side.cls.__eq__ is object.__eq__
        )
        if not (is_understood and is_unlike) or side.cls is np.ndarray:
            raise Unsupported(f"this operation on a {left.kind} and a {right.kind} does not compile")
    if name not in ("eq", "ne"):
        code.fail()
    if any(issubclass(x.cls, str) for x in (left, right)) and all(
        issubclass(x.cls, str) for x in (left, right)
    ):
        return binary(
            code,
            name,
            *(const(str.__str__(static(x))) if issubclass(x.cls, Enum) else x for x in (left, right)),
        )
    is_same = code.truth(identical.write(code, left, right))
    cls = np.bool_ if _is_numpys(left) or _is_numpys(right) else bool
    return code.boolean(
        is_same if name == "eq" else code.negate(is_same), cls if NONE not in (left, right) else bool
    )


def in_place(code: Code, name: str, left: Value, right: Value) -> Value:
    def one(left: Value) -> Value:
        if left.cls is np.ndarray:
            return code.dispatch(right, lambda other: _by_numpy(code, name, left, other, out=left))
        if method := special(left.cls, "i" + name):
            return code.run(method, left, right)
        return code.run(getattr(operator, f"__{name}__"), left, right)

    is_plain = not any(kind.cls is np.ndarray or special(kind.cls, "i" + name) for kind in left.kind.members)
    return one(left) if is_plain else code.dispatch(left, one)


def unary(code: Code, name: str, value: Value) -> Value | None:
    if _is_numpys(value):
        return ufuncs.call(code, UNARY[name], [value])
    if method := special(value.cls, name):
        return code.run(method, value)
    return (
        numbers.unary(code, name, value)
        if is_numeric(value)
        else code.fail(TypeError if value == NONE else 1)
    )


@writes(operator.is_)
@unsplit
def identical(code: Code, left: Value, right: Value) -> Value:
    def one(both: list[Value]) -> Value:
        a, b = both
        if a.cls is not b.cls:
            return const(False)
        if (
            isinstance(a.kind, Const)
            and isinstance(b.kind, Const)
            and (a.cls not in (int, float, str) or a == b)
        ):
            return const(a.kind == b.kind)
        if a.cls in (bool, np.bool_):
            return code.boolean(code.compare(code.lower(a).register, "==", code.lower(b).register))
        a, b = code.lower(a), code.lower(b)
        if isinstance(a.kind, Reference) and isinstance(b.kind, Reference):
            return code.boolean(code.emit(f"icmp eq ptr {a.register}, {b.register}"))
        # Equal values may be one object or two, and only Python knows which.
        code.fail_if(
            code.emit(f"icmp eq ptr {a.register}, {b.register}")
            if isinstance(a.kind, Array)
            else code.truth(code.run(operator.eq, a, b))
        )
        return const(False)

    if any(_is_label(x.kind) and x.cls is not str for x in (left, right)):
        return code.boolean(_same_member(code, left, right))
    return code.dispatch_all([left, right], one)


@writes(bool, operator.truth)
@unsplit
def truth(code: Code, value: Value = const(False)) -> Value:
    def is_plain(kind: Kind) -> bool:
        return not (hasattr(kind.cls, "__bool__") or hasattr(kind.cls, "__len__")) or isinstance(
            kind, Virtual
        )

    def one(value: Value) -> Value:
        if is_plain(value.kind) or value == NONE:
            return const(value != NONE)
        if (
            isinstance(value.kind, Const)
            and not special(value.cls, "bool")
            and code.facts.is_data(value.kind.value)
            and value.cls is not np.ndarray
        ):
            return const(bool(value.kind.value))
        if isinstance(value.kind, Number):
            return numbers.cast(code, value, bool)
        if isinstance(value.kind, Text):
            return code.boolean(code.compare(value.registers[1], "!=", 0))
        if value.cls is np.ndarray:
            view = code.view(value)
            code.fail_if(code.compare(code.product(view.shape), "!=", 1), ValueError)
            return one(arrays.load(code, view))
        method = special(value.cls, "bool")
        return code.run(bool, code.run(method, value) if method else code.run(len, value))

    if all(is_plain(kind) or kind == NONE.kind for kind in value.kind.members):
        return code.boolean(code.is_among(value, lambda kind: kind != NONE.kind))
    return code.dispatch(value, one)


@writes(operator.not_)
@unsplit
def negation(code: Code, value: Value) -> Value:
    return code.boolean(code.negate(code.truth(value)))


def _type_alias(code: Code, generic: Value, parameters: Value) -> Value | None:
    """Such as `np.dtype[np.floating]`, which code hands to `typing.cast`."""
    cls = generic.kind.value if isinstance(generic.kind, Const) else None
    if not (isinstance(cls, type) and hasattr(cls, "__class_getitem__") and not issubclass(cls, Enum)):
        return None
    return const(code.facts.derived.setdefault((cls, parameters.kind), cls[static(parameters)]))  # type: ignore[index]


def _write_delegate(function: Any, name: str) -> None:
    @writes(function)
    @unsplit
    def delegate(code: Code, container: Value, *others: Value) -> Value:
        def one(container: Value) -> Value:
            cls = container.cls
            if name == "getitem" and (alias := _type_alias(code, container, others[0])):
                return alias
            if method := special(cls, name):
                return code.run(method, container, *others)
            if name == "contains" and special(cls, "iter"):
                return code.send(code.run(list, container), "__contains__", *others)
            if class_attribute(cls, f"__{name}__") is ABSENT and not issubclass(cls, type):
                code.fail(IndexError if name == "getitem" and issubclass(cls, np.generic) else TypeError)
            raise Unsupported(f"this use of a {container.kind} does not compile")

        return code.dispatch(container, one)


@writes(isinstance)
@unsplit
def is_instance_of(code: Code, value: Value, classes: Value) -> Value:
    def test(wanted: Value) -> Value:
        return code.boolean(code.is_among(value, lambda kind: is_subclass(kind, static(wanted))))

    require_class(code, value)
    return code.dispatch(classes, test)


def require_class(code: Code, value: Value) -> None:
    """An env must never see the class of what stands in for a row, a view or an exception."""
    if not code.frame.is_library and any(issubclass(kind.cls, Parts) for kind in value.kind.members):
        raise Unsupported("asking for the class of this value does not compile")


def is_subclass(kind: Kind, classes: Any) -> bool:
    return isinstance(kind.value, classes) if isinstance(kind, Const) else issubclass(kind.cls, classes)


@writes(type)
def type_of(code: Code, value: Value) -> Value:
    require_class(code, value)
    return const(value.cls)


@writes(callable)
def is_callable(code: Code, value: Value) -> Value:
    return const(any("__call__" in vars(base) for base in value.cls.__mro__))


def _register(name: str, function: Any, write: Any) -> None:
    def operate(code: Code, *operands: Value) -> Any:
        return write(code, name, *operands)

    writes(function)(Native(operate, splits=write is unary))


for _name in UFUNCS:
    _register(_name, getattr(operator, f"__{_name}__"), binary)
    if _name not in MIRRORS:
        _register(_name, getattr(operator, f"__i{_name}__"), in_place)
for _name in UNARY:
    _register(_name, getattr(operator, f"__{_name}__"), unary)
_register("abs", abs, unary)
for _name in ("getitem", "setitem", "delitem", "contains"):
    _write_delegate(getattr(operator, _name), _name)
_write_delegate(len, "len")
