"""The `math` functions that rules lean on, as polynomials that LLVM can run on several copies at once.

Each is within a few units of the last place of the C library's. The series are Taylor's, after a reduction
that makes the argument small.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial, reduce
from typing import Any

import numpy as np
from numba.core import types

from luban.engine.numba_backend.handlers import DOUBLE, WORD, Code, Implementation, Value, handles
from luban.engine.numba_backend.inference.types import is_number

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")
LOG_2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068")
ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, and leaves that number in the low bits
MANTISSA_BITS, EXPONENT_BIAS = 52, 1023
DOMAIN = "math domain error"


class Real:
    """A float in LLVM, with Python's operators."""

    def __init__(self, code: Code, value: Any) -> None:
        self.code, self.llvm = code, DOUBLE(value) if isinstance(value, int | float) else value

    def _operand(self, other: Any) -> Any:
        return other.llvm if isinstance(other, Real) else DOUBLE(other)

    def _emit(self, instruction: str, other: Any) -> "Real":
        return Real(self.code, getattr(self.code.builder, instruction)(self.llvm, self._operand(other)))

    def __add__(self, other: Any) -> "Real":
        return self._emit("fadd", other)

    def __sub__(self, other: Any) -> "Real":
        return self._emit("fsub", other)

    def __mul__(self, other: Any) -> "Real":
        return self._emit("fmul", other)

    def __truediv__(self, other: Any) -> "Real":
        return self._emit("fdiv", other)

    def __neg__(self) -> "Real":
        return Real(self.code, self.code.builder.fneg(self.llvm))

    def holds(self, symbol: str, other: Any) -> Any:
        return self.code.builder.fcmp_ordered(symbol, self.llvm, self._operand(other))

    def call(self, intrinsic: str, *others: Any) -> "Real":
        return Real(self.code, self.code.intrinsic(intrinsic, self.llvm, *map(self._operand, others)))

    def unless(self, condition: Any, other: Any) -> "Real":
        return Real(self.code, self.code.builder.select(condition, self._operand(other), self.llvm))

    def clipped(self, low: float, high: float) -> "Real":
        return self.unless(self.holds("<", low), low).unless(self.holds(">", high), high)

    @property
    def bits(self) -> Any:
        return self.code.builder.bitcast(self.llvm, WORD)

    def with_bits(self, bits: Any) -> "Real":
        return Real(self.code, self.code.builder.bitcast(bits, DOUBLE))

    def series(self, coefficients: Sequence[float]) -> "Real":
        """The polynomial with these coefficients, lowest power first. Pairing terms halves the chain."""
        pairs = [coefficients[i : i + 2] for i in range(0, len(coefficients), 2)]
        terms = [
            self.call("fmuladd", pair[1], pair[0]) if pair[1:] else Real(self.code, pair[0]) for pair in pairs
        ]
        square = self * self
        return reduce(lambda total, term: total.call("fmuladd", square, term), reversed(terms))

    def reduced(self, period: Fraction, pieces: int) -> tuple["Real", "Real"]:
        """What is left after the nearest multiple of `period`, and that multiple plus `ROUNDER`."""
        shifted = self.call("fmuladd", float(1 / period), ROUNDER)
        count, rest = shifted - ROUNDER, self
        for _ in range(pieces):
            rest = count.call("fma", -float(period), rest)
            period -= Fraction(float(period))
        return rest, shifted


def _wave(quarter_turns: int, x: Real) -> Real:
    """Sine, a number of quarter turns ahead. Sine and cosine of one angle share nearly all of this."""
    builder = x.code.builder
    rest, shifted = x.reduced(PI / 2, 2)
    square = rest * rest
    sine = (rest * square).call(
        "fmuladd", square.series([(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 8)]), rest
    )
    cosine = square.call(
        "fmuladd", square.series([(-1) ** n / math.factorial(2 * n) for n in range(1, 9)]), 1.0
    )
    is_odd = builder.icmp_signed("<", builder.shl(shifted.bits, WORD(63)), WORD(0))
    value = cosine.unless(is_odd, sine) if quarter_turns else sine.unless(is_odd, cosine)
    sign = builder.and_(builder.shl(builder.add(shifted.bits, WORD(quarter_turns)), WORD(62)), WORD(-(2**63)))
    return value.with_bits(builder.xor(value.bits, sign))


def _exp(x: Real) -> Real:
    def two_to(shifted: Real) -> Real:
        builder = x.code.builder
        return x.with_bits(builder.shl(builder.add(shifted.bits, WORD(EXPONENT_BIAS)), WORD(MANTISSA_BITS)))

    rest, shifted = x.clipped(-750, 750).reduced(LOG_2, 2)
    value = rest.call("fmuladd", rest.series([1 / math.factorial(n) for n in range(1, 14)]), 1.0)
    half = (shifted - ROUNDER).call(
        "fmuladd", 0.5, ROUNDER
    )  # two factors, as one could leave a float's range
    return value * two_to(half) * two_to(shifted - half + ROUNDER)


def _log(x: Real) -> Real:
    builder = x.code.builder
    is_tiny = x.holds("<", 2.0**-1000)
    scaled = x.unless(is_tiny, x * 2.0**100)
    # Split into a power of two and a mantissa between the square roots of 1/2 and 2.
    biased = builder.lshr((scaled * math.sqrt(0.5)).bits, WORD(MANTISSA_BITS))
    mantissa = x.with_bits(
        builder.sub(
            scaled.bits, builder.shl(builder.sub(biased, WORD(EXPONENT_BIAS - 1)), WORD(MANTISSA_BITS))
        )
    )
    power = x.with_bits(builder.or_(biased, Real(x.code, 2.0**52).bits)) - (2.0**52 + EXPONENT_BIAS - 1)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    small = ratio * (ratio * ratio).series([2 / (2 * n + 1) for n in range(11)])
    value = power.unless(is_tiny, power - 100.0).call("fmuladd", float(LOG_2), small)
    value = value.unless(builder.fcmp_unordered("==", x.llvm, DOUBLE(math.inf)), x)
    return value.unless(x.holds("==", 0.0), -math.inf).unless(x.holds("<", 0.0), math.nan)


def _atan2(y: Real, x: Real) -> Real:
    across, up = (side.call("fabs").clipped(0, 1e300) for side in (x, y))
    is_steep = up.holds(">", across)
    short, long = up.unless(is_steep, across), across.unless(is_steep, up)
    is_tiny = long.holds("<", 2.0**-900)
    short, long = (side.unless(is_tiny, side * 2.0**200) for side in (short, long))
    tangent = base = Real(x.code, 0.0)
    for eighths, slope in ((1, math.tan(math.pi / 8)), (2, 1.0)):
        is_past = short.holds(">", long * math.tan((2 * eighths - 1) * math.pi / 16))
        tangent, base = tangent.unless(is_past, slope), base.unless(is_past, eighths * math.pi / 8)
    run = long + tangent * short
    rest = (short - tangent * long) / run.unless(run.holds("==", 0.0), 1.0)
    angle = rest.call("fmuladd", (rest * rest).series([(-1) ** n / (2 * n + 1) for n in range(12)]), base)
    angle = angle.unless(is_steep, -angle + math.pi / 2)
    return angle.unless(x.code.builder.icmp_signed("<", x.bits, WORD(0)), -angle + math.pi).call(
        "copysign", y
    )


def _is_finite(*numbers: Real) -> Any:
    return reduce(numbers[0].code.builder.and_, [x.call("fabs").holds("<", math.inf) for x in numbers])


def _hypot(*sides: Real) -> Real:
    return reduce(Real.__add__, [side * side for side in sides]).call("sqrt")


def _register(
    function: Any,
    compute: Callable[..., Real],
    arity: int | None = 1,
    fails: Callable[..., Any] | None = None,
) -> None:
    def emit(code: Code, *values: Value) -> Any:
        arguments = [Real(code, code.float(value)) for value in values]
        if fails:
            exception, message = (
                (OverflowError, "math range error") if function is math.exp else (ValueError, DOMAIN)
            )
            code.fail_if(fails(*arguments), exception, message)
        return compute(*arguments).llvm

    def handler(*numbers: Any) -> Implementation | None:
        fits = numbers and arity in (None, len(numbers)) and all(map(is_number, numbers))
        return Implementation(types.float64, emit) if fits else None

    handles(function)(handler)


def _from_the_c_library(function: Any, x: Real) -> Real:
    return Real(x.code, x.code.native(function, Value(types.float64, x.llvm)).llvm)


def _if_finite(compute: Callable[..., Real], *arguments: Real) -> Real:
    """Python raises where finite numbers would give NaN or infinity."""
    result, code = compute(*arguments), arguments[0].code
    fails = code.builder.and_(_is_finite(*arguments), code.builder.not_(_is_finite(result)))
    code.fail_if(code.builder.and_(fails, result.holds(">", 0.0)), OverflowError, "math range error")
    code.fail_if(fails, ValueError, DOMAIN)
    return result


# NumPy's give NaN or infinity where `math`'s raise.
for _strict, _lenient, _compute, _arity, _fails in (
    (math.sin, np.sin, partial(_wave, 0), 1, None),
    (math.cos, np.cos, partial(_wave, 1), 1, None),
    (math.tan, np.tan, lambda x: _wave(0, x) / _wave(1, x), 1, None),
    (math.atan, np.arctan, lambda x: _atan2(x, Real(x.code, 1.0)), 1, None),
    (math.atan2, np.arctan2, _atan2, 2, None),
    (math.hypot, np.hypot, _hypot, None, None),
    (math.sqrt, np.sqrt, lambda x: x.call("sqrt"), 1, lambda x: x.holds("<", 0.0)),
    (math.exp, np.exp, _exp, 1, lambda x: x.holds(">", 709.782712893384)),
    (math.log, np.log, _log, 1, lambda x: x.holds("<=", 0.0)),
):
    _register(_strict, _compute, _arity, _fails)
    _register(_lenient, _compute, _arity)
for _function in (math.asin, math.acos):
    _register(_function, partial(_from_the_c_library, _function), 1, lambda x: x.call("fabs").holds(">", 1.0))
for _function in (math.log2, math.log10):
    _register(_function, partial(_from_the_c_library, _function), 1, lambda x: x.holds("<=", 0.0))
for _function in (
    math.log1p,
    math.expm1,
    math.sinh,
    math.cosh,
    math.acosh,
    math.atanh,
    math.gamma,
    math.lgamma,
):
    _register(_function, partial(_if_finite, partial(_from_the_c_library, _function)))
_register(math.pow, partial(_if_finite, lambda x, y: x.call("pow", y)), 2)
_register(math.log, partial(_if_finite, lambda x, base: _log(x) / _log(base)), 2)
_register(math.fmod, lambda x, y: x._emit("frem", y), 2, lambda _, y: y.holds("==", 0.0))
