"""Arithmetic and comparison of single values."""

import math
from typing import Any

import numpy as np

from luban.engine.numba_backend.library.core import fused, unwrapped


def same_or_both_none(a: Any, b: Any) -> bool:
    if a is None or b is None:
        return a is None and b is None
    return unwrapped(a) == unwrapped(b)


def not_same(a: Any, b: Any) -> bool:
    return not same_or_both_none(a, b)


def is_present(value: Any) -> bool:
    return value is not None


def is_present_and_true(value: Any) -> bool:
    return value is not None and bool(unwrapped(value))


def quotient_and_rest(a: Any, b: Any) -> Any:
    return a // b, a % b


def whole_power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise ValueError("an int to a negative power is a float; write the base as a float")
    if abs(np.power(float(base), float(exponent))) >= 2.0**63:
        raise OverflowError("a whole number no longer fits in 64 bits")
    result = 1
    for bit in range(62, -1, -1):
        if exponent >> bit:
            result *= result * (base if exponent >> bit & 1 else 1)
    return result


def power(base: float, exponent: float) -> float:
    if base == 0 and exponent < 0:
        raise ZeroDivisionError("0 cannot be raised to a negative power")
    if base < 0 and exponent != np.floor(exponent):
        raise ValueError("a negative number to a fractional power is not a real number")
    return np.sqrt(base) if exponent == 0.5 else math.pow(float(base), float(exponent))


def whole_fmod(a: int, b: int) -> int:
    rest = abs(a) % abs(b)
    return -rest if a < 0 else rest


def round_real(number: float, ndigits: int) -> float:
    """Python rounds the exact value, so what scaling has lost settles a tie."""
    scale = np.power(10.0, float(abs(ndigits)))
    scaled = number * scale if ndigits >= 0 else number / scale
    if not abs(scaled) < 2.0**52:
        return number
    lost = fused(number, scale, -scaled) if ndigits >= 0 else fused(-scaled, scale, number)
    nearest = np.rint(scaled)
    if abs(nearest - scaled) == 0.5 and lost != 0:
        nearest = scaled + math.copysign(0.5, lost)
    return nearest / scale if ndigits >= 0 else nearest * scale


def round_whole(number: int, ndigits: int) -> int:
    unit = 10 ** max(-ndigits, 0)
    count, rest = divmod(number, unit)
    return unit * (count + (2 * rest + count % 2 > unit))


def clip_number(a: Any, a_min: Any, a_max: Any) -> Any:
    if a_min is not None:
        a = np.maximum(a, a_min)
    if a_max is not None:
        a = np.minimum(a, a_max)
    return a


def is_close(a: float, b: float, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return a == b or abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol) < math.inf
