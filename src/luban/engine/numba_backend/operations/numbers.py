"""Operators and built-in functions on numbers, with Python's meanings: no narrow types, no silent zeros."""

import math
import operator
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.np.numpy_support import as_dtype, from_dtype

from luban.engine import advice
from luban.engine.memory.layout import Scalar
from luban.engine.numba_backend.handlers import (
    BIT,
    DOUBLE,
    WORD,
    Code,
    Implementation,
    Mistake,
    Value,
    constant,
    handles,
)
from luban.engine.numba_backend.inference.types import (
    Member,
    Reference,
    common_type,
    described,
    is_long_list,
    is_narrow,
    is_number,
    is_whole,
    widest,
)
from luban.engine.numba_backend.library import core, iterables, scalars

OVERFLOW = "a whole number no longer fits in 64 bits"
NARROW = "this overflows a small NumPy integer type, which would wrap around. Use int(...) or .astype(int)"
INEXACT = "a whole number beyond 2**53 would be rounded here, as it meets a float"
COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


def _with_in_place(name: str) -> tuple[Any, Any]:
    return getattr(operator, name), getattr(operator, f"i{name.rstrip('_')}")


def numpy_type(name: str, *kinds: Any) -> Any:
    """The type that NumPy gives where a small scalar takes part; a Python number takes on its type."""
    samples = [as_dtype(k).type(1) if is_narrow(k) else 1 if is_whole(k) else 1.0 for k in kinds]
    return from_dtype(getattr(operator, name)(*samples).dtype)


def _on_narrow(name: str, left: Any, right: Any) -> Implementation:
    kind = numpy_type(name, left, right)

    def emit(code: Code, *values: Value) -> Any:
        operands = [rounded(code, value, kind) for value in values]
        return fitted(code, code.apply(getattr(operator, name), *operands), kind)

    return Implementation(kind, emit)


def rounded(code: Code, value: Value, kind: Any) -> Value:
    """As a Python number, after NumPy has made it a float32 where that is the operation's type."""
    value = Value(kind, code.cast(value, kind)) if kind == types.float32 else value
    return Value(widest(value.type), code.cast(value, widest(value.type)))


def fitted(code: Code, value: Value, kind: Any) -> Any:
    """`value` as the type `kind`, failing where a whole number would wrap around."""
    result = code.cast(value, kind)
    if isinstance(kind, types.Integer) and is_narrow(kind):
        differs = code.builder.icmp_signed("!=", code.int(Value(kind, result)), code.int(value))
        code.fail_if(differs, OverflowError, NARROW)
    return result


def require_exact(code: Code, value: Value) -> None:
    if value.type == types.int64 and code.lower.checks_overflow:
        shifted = code.builder.add(value.llvm, WORD(2**53))
        code.fail_if(code.builder.icmp_unsigned(">", shifted, WORD(2**54)), OverflowError, INEXACT)


def _overflows(builder: Any, name: str, a: Any, b: Any) -> Any:
    if name == "mul":
        return builder.extract_value(builder.smul_with_overflow(a, b), 1)
    test = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(BIT, [WORD, WORD]), f"{name}_overflows"
    )
    return builder.call(test, [a, b])


def _arithmetic(name: str, left: Any, right: Any) -> Implementation | None:
    if not (is_number(left) and is_number(right)):
        return None
    if is_narrow(left) or is_narrow(right):
        return _on_narrow(name, left, right)
    kind = types.float64 if name == "truediv" else widest(left, right, types.int64)

    def emit(code: Code, *values: Value) -> Any:
        builder, (a, b) = code.builder, (code.cast(value, kind) for value in values)
        if name == "truediv":
            code.fail_if(builder.fcmp_ordered("==", b, DOUBLE(0)), ZeroDivisionError, "division by zero")
            return builder.fdiv(a, b)
        if name in ("floordiv", "mod"):
            return _divide(code, name, a, b) if kind == types.int64 else _divide_floats(code, name, a, b)
        if kind == types.float64:
            return getattr(builder, f"f{name}")(a, b)
        is_count = types.boolean in (left, right)  # one at a time, it cannot get that far
        if code.lower.checks_overflow and not is_count:
            code.fail_if(_overflows(builder, name, a, b), OverflowError, OVERFLOW)
        return getattr(builder, name)(a, b)

    return Implementation(kind, emit)


def _divide(code: Code, name: str, a: Any, b: Any) -> Any:
    builder = code.builder
    code.fail_if(
        builder.icmp_signed("==", b, WORD(0)), ZeroDivisionError, "integer division or modulo by zero"
    )
    traps = builder.and_(builder.icmp_signed("==", b, WORD(-1)), builder.icmp_signed("==", a, WORD(-(2**63))))
    code.fail_if(traps, OverflowError, OVERFLOW)
    rest = builder.srem(a, b)
    signs_differ = builder.icmp_signed("<", builder.xor(rest, b), WORD(0))
    rounded_up = builder.and_(builder.icmp_signed("!=", rest, WORD(0)), signs_differ)
    if name == "mod":
        return builder.add(rest, builder.select(rounded_up, b, WORD(0)))
    return builder.sub(builder.sdiv(a, b), builder.zext(rounded_up, WORD))


def _divide_floats(code: Code, name: str, a: Any, b: Any) -> Any:
    return code.native(getattr(operator, name), Value(types.float64, a), Value(types.float64, b)).llvm


def _bitwise(name: str, left: Any, right: Any) -> Implementation | None:
    if not (is_whole(left) and is_whole(right)):
        return None
    kind = numpy_type(name, left, right) if is_narrow(left) or is_narrow(right) else widest(left, right)
    return Implementation(
        kind, lambda code, a, b: getattr(code.builder, name)(code.cast(a, kind), code.cast(b, kind))
    )


def _shift(name: str, left: Any, right: Any) -> Implementation | None:
    def emit(code: Code, value: Value, places: Value) -> Any:
        builder, a, b = code.builder, code.int(value), code.int(places)
        code.fail_if(builder.icmp_signed("<", b, WORD(0)), ValueError, "negative shift count")
        is_far = builder.icmp_signed(">", b, WORD(63))
        b = builder.select(is_far, WORD(63), b)
        if name == "rshift":
            return builder.ashr(a, b)
        shifted = builder.select(is_far, WORD(0), builder.shl(a, b))
        code.fail_if(builder.icmp_signed("!=", builder.ashr(shifted, b), a), OverflowError, OVERFLOW)
        return shifted

    if not (is_whole(left) and is_whole(right)):
        return None
    return (
        _on_narrow(name, left, right)
        if is_narrow(left) or is_narrow(right)
        else Implementation(types.int64, emit)
    )


def _comparison(symbol: str, left: Any, right: Any) -> Implementation | None:
    def emit(code: Code, a: Value, b: Value) -> Any:
        if is_whole(left) and is_whole(right):
            return code.builder.icmp_signed(symbol, code.int(a), code.int(b))
        compare = code.builder.fcmp_unordered if symbol == "!=" else code.builder.fcmp_ordered
        if types.float32 in (left, right):
            a, b = (rounded(code, value, numpy_type("add", left, right)) for value in (a, b))
        for whole, real in ((a, b), (b, a)):
            if whole.type == types.int64:  # beside a smaller float, rounding cannot change the answer
                size = code.intrinsic("fabs", code.float(real))
                with cgutils.if_unlikely(code.builder, code.builder.fcmp_ordered(">=", size, DOUBLE(2**53))):
                    require_exact(code, whole)
        return compare(symbol, code.float(a), code.float(b))

    if symbol in ("==", "!="):
        if left != right and (isinstance(left, Member) or isinstance(right, Member)):
            member, other = (left, right) if isinstance(left, Member) else (right, left)
            if other == types.int64:
                raise Mistake(
                    f"{described(member)} never equals a number. Compare its .value, or use an IntEnum"
                )
            return constant(symbol == "!=") if is_number(other) else None
        if isinstance(left, types.StringLiteral) and isinstance(right, types.StringLiteral):
            return constant((left == right) == (symbol == "=="))
        if isinstance(left, Reference) and isinstance(right, Reference):
            return Implementation(
                types.boolean, lambda code, a, b: code.builder.icmp_unsigned(symbol, a.llvm, b.llvm)
            )
    return Implementation(types.boolean, emit) if is_number(left) and is_number(right) else None


def _identity(symbol: str, left: Any, right: Any) -> Any:
    """Enums are whole numbers here, so `is` compares them by value."""
    if (
        types.none in (left, right)
        and not isinstance(left, types.Optional)
        and not isinstance(right, types.Optional)
    ):
        return constant((left == right) == (symbol == "=="))
    if types.none not in (left, right) and (
        isinstance(left, types.Optional) or isinstance(right, types.Optional)
    ):
        return scalars.same_or_both_none if symbol == "==" else scalars.not_same
    if is_number(left) and is_number(right) and widest(left) != widest(right):
        return constant(symbol == "!=")
    return _comparison(symbol, left, right)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod"):
    handles(*_with_in_place(_name))(partial(_arithmetic, _name))
for _name in ("and_", "or_", "xor"):
    handles(*_with_in_place(_name))(partial(_bitwise, _name))
for _name in ("lshift", "rshift"):
    handles(*_with_in_place(_name))(partial(_shift, _name))
for _name, _symbol in COMPARISONS.items():
    handles(getattr(operator, _name))(partial(_comparison, _symbol))
handles(operator.is_)(partial(_identity, "=="))
handles(operator.is_not)(partial(_identity, "!="))


@handles(operator.pow, operator.ipow, pow)
def _power(base: Any, exponent: Any) -> Any:
    if not (is_number(base) and is_number(exponent)):
        return None
    times = getattr(exponent, "literal_value", None)
    if times is not None and 1 < times <= 4:

        def multiply_out(code: Code, value: Value, _: Value) -> Any:
            return reduce(partial(code.apply, operator.mul), [value] * times).llvm

        return Implementation(base if is_narrow(base) else widest(base, types.int64), multiply_out)
    if is_narrow(base) or is_narrow(exponent):
        return _on_narrow("pow", base, exponent)
    if is_whole(base) and is_whole(exponent) and (times is None or times >= 0):
        return scalars.whole_power
    return scalars.power


@handles(operator.neg)
def _negative(number: Any) -> Implementation | None:
    def of_whole(code: Code, value: Value) -> Any:
        return code.apply(operator.sub, Value(types.int64, WORD(0)), value).llvm

    if isinstance(number, types.Float):
        return Implementation(number, lambda code, value: code.builder.fneg(value.llvm))
    return (
        Implementation(number if is_narrow(number) else types.int64, of_whole) if is_whole(number) else None
    )


@handles(operator.invert)
def _inverted(number: Any) -> Implementation | None:
    if isinstance(number, types.Boolean):
        raise Mistake("~ on a bool gives -1 or -2 in Python and the opposite in NumPy; write `not`")
    if is_whole(number) and is_narrow(number):
        return Implementation(number, lambda code, value: code.builder.not_(value.llvm))
    return (
        Implementation(types.int64, lambda code, value: code.builder.not_(code.int(value)))
        if is_whole(number)
        else None
    )


@handles(abs, np.abs)
def _absolute(number: Any) -> Implementation | None:
    def of_whole(code: Code, value: Value) -> Any:
        return code.intrinsic(
            "smax", code.int(value), code.apply(operator.neg, Value(types.int64, code.int(value))).llvm
        )

    if isinstance(number, types.Float):
        return Implementation(number, lambda code, value: code.intrinsic("fabs", value.llvm))
    return Implementation(types.int64, of_whole) if is_whole(number) else None


def _extreme(symbol: str, *numbers: Any) -> Implementation | None:
    if len(numbers) < 2 or not all(map(is_number, numbers)):
        return None
    kind = widest(*numbers)

    def emit(code: Code, *values: Value) -> Any:
        builder = code.builder
        compare: Any = {types.float64: builder.fcmp_ordered, types.int64: builder.icmp_signed}.get(
            kind, builder.icmp_unsigned
        )
        for value in values if kind == types.float64 else ():
            require_exact(code, value)
        candidates = [code.cast(value, kind) for value in values]
        best = reduce(
            lambda best, other: builder.select(compare(symbol, other, best), other, best), candidates
        )
        return code.cast(Value(kind, best), common_type(*numbers))

    return Implementation(common_type(*numbers), emit)


handles(min)(partial(_extreme, "<"))
handles(max)(partial(_extreme, ">"))


@handles(bool, operator.truth)
def _truth(kind: Any) -> Any:
    if isinstance(kind, Member | types.IteratorType):
        return constant(True)
    if is_long_list(kind):
        return iterables.has_items
    if is_number(kind):
        return Implementation(
            types.boolean, lambda code, x: code.apply(operator.ne, x, Value(types.boolean, BIT(0))).llvm
        )
    if isinstance(kind, types.Optional):
        return scalars.is_present_and_true
    return constant(kind != types.none) if isinstance(kind, Reference | types.NoneType) else None


@handles(operator.not_)
def _not(kind: Any) -> Implementation:
    return Implementation(types.boolean, lambda code, value: code.builder.not_(code.apply(bool, value).llvm))


@handles(float, np.float64)
def _to_float(number: Any) -> Implementation | None:
    if isinstance(number, types.StringLiteral):
        return Implementation(types.float64, lambda code, _: DOUBLE(float(number.literal_value)))
    return Implementation(types.float64, Code.float) if is_number(number) else None


def _to_narrow(kind: Any, number: Any) -> Implementation | None:
    implementation = Implementation(kind, lambda code, value: fitted(code, code.apply(int, value), kind))
    return implementation if is_number(number) else None


for _kind in (np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32):
    handles(_kind)(partial(_to_narrow, from_dtype(np.dtype(_kind))))


def _to_whole(rounding: str, number: Any) -> Implementation | None:
    def emit(code: Code, value: Value) -> Any:
        builder, real = code.builder, code.float(value)
        too_large = builder.fcmp_unordered(">=", code.intrinsic("fabs", real), DOUBLE(2.0**63))
        code.fail_if(
            too_large, ValueError, "cannot make a whole number of NaN, infinity or a float beyond 2**63"
        )
        return builder.fptosi(code.intrinsic(rounding, real) if rounding else real, WORD)

    return Implementation(types.int64, Code.int if is_whole(number) else emit) if is_number(number) else None


for _function, _rounding in {
    int: "",
    math.trunc: "",
    math.floor: "floor",
    math.ceil: "ceil",
    round: "rint",
}.items():
    handles(_function)(partial(_to_whole, _rounding))


@handles(round)
def _round(number: Any, ndigits: Any) -> Any:
    if not (is_number(number) and is_whole(ndigits)) or is_narrow(number):
        return None
    return scalars.round_whole if is_whole(number) else scalars.round_real


@handles(core.fused)
def _fused(*_: Any) -> Implementation:
    return Implementation(
        types.float64, lambda code, *values: code.intrinsic("fma", *map(code.float, values))
    )


@handles(divmod)
def _divmod(left: Any, right: Any) -> Any:
    return scalars.quotient_and_rest if is_number(left) and is_number(right) else None


def check_fits(name: str, scalar: Scalar, given: Any) -> None:
    """Refuse a type that `scalar` could hold only by changing it."""
    if isinstance(given, Member) and scalar.enum is not given.enum:
        raise Mistake(advice.wrong_member(name, scalar, given.enum))
    if not (is_number(given) if scalar.noun == "float" else is_whole(given)):
        raise Mistake(advice.wrong_type(name, scalar, described(given).split(" ", 1)[-1]))


def narrowed(code: Code, name: str, scalar: Scalar, value: Value, kind: Any) -> Any:
    """`value` as the type `kind` that stores `scalar`, failing where it is out of range."""
    if scalar.limits and (scalar.enum or scalar.dtype.itemsize < 8):
        low, high = scalar.limits
        outside = code.builder.icmp_unsigned(
            ">", code.builder.sub(code.int(value), WORD(low)), WORD(high - low)
        )
        code.fail_if(outside, OverflowError, advice.out_of_range(name, scalar))
    return code.cast(value, kind)
