"""Functions of numbers that are built on others."""

import math
from typing import Any

import numpy as np

from luban.compiler.operations.callouts import in_python
from luban.compiler.operations.numbers import float_intrinsic, natural_log
from luban.compiler.operations.objects import is_constant, leave
from luban.compiler.operations.registry import methods_of, replaces
from luban.compiler.operations.ufuncs import elementwise, result_dtype


@replaces(math.log)
def logarithm(x: Any, base: Any = None) -> Any:
    return natural_log(x) if base is None else natural_log(x) / natural_log(base)


@replaces(math.fabs)
def magnitude(x: Any) -> Any:
    return abs(float(x))


@replaces(math.copysign)
def with_sign(x: Any, y: Any) -> Any:
    return float_intrinsic("copysign", x, y)


@replaces(math.isnan)
def is_nan(x: Any) -> bool:
    return float(x) != float(x)


@replaces(math.isinf)
def is_infinite(x: Any) -> bool:
    return abs(float(x)) == math.inf


@replaces(math.isfinite)
def is_finite(x: Any) -> bool:
    return abs(float(x)) < math.inf


@replaces(math.radians)
def radians(x: Any) -> float:
    return float(x) * (math.pi / 180)


@replaces(math.degrees)
def degrees(x: Any) -> float:
    return float(x) * (180 / math.pi)


@replaces(math.isclose)
def is_close(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    x, y = float(a), float(b)
    return x == y or bool(abs(x - y) < math.inf and abs(x - y) <= max(rel_tol * max(abs(x), abs(y)), abs_tol))


@replaces(math.prod)
def product(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


@replaces(math.gcd)
def common_divisor(a: int, b: int) -> int:
    x, y = abs(int(a)), abs(int(b))
    while y:
        x, y = y, x % y
    return x


def _norm(sides: Any) -> float:
    """Correctly rounded, as Python's is: the sum is kept in two floats, and the root is then corrected."""
    high = low = 0.0
    for side in sides:
        square = side * side
        added = high + square
        low += float_intrinsic("fma", side, side, -square) + (
            (high - (added - (added - high))) + (square - (added - high))
        )
        high = added
        if side and not 1e-140 < abs(side) < 1e140:
            leave()
    root = math.sqrt(high)
    return root and root + (float_intrinsic("fma", -root, root, high) + low) / (2 * root)


@replaces(math.hypot)
def hypotenuse(*sides: Any) -> float:
    return _norm(float(side) for side in sides)


@replaces(math.dist)
def distance(p: Any, q: Any) -> float:
    return _norm(float(a) - float(b) for a, b in zip(p, q, strict=True))


@replaces(round)
def rounded(number: Any, ndigits: Any = None) -> Any:
    if not isinstance(number, int | float | np.number):
        return number.__round__() if ndigits is None else number.__round__(ndigits)
    if ndigits is None:
        return (
            int(number) if isinstance(number, int | np.integer) else int(float_intrinsic("roundeven", number))
        )
    if isinstance(number, np.number):
        return np.round(number, ndigits)
    if not isinstance(number, float) or not 0 <= ndigits <= 15:
        return in_python(round, number, ndigits)
    # Python rounds the exact decimal value, so a product that only looks like a tie is settled by its error.
    scale = float(10**ndigits)
    scaled = number * scale
    if not abs(scaled) < 1e15:
        return in_python(round, number, ndigits)
    nearest, error = float_intrinsic("roundeven", scaled), float_intrinsic("fma", number, scale, -scaled)
    if abs(scaled - nearest) == 0.5 and error:
        nearest = scaled + math.copysign(0.5, error)
    return math.copysign(nearest / scale, number)


def strong(a: Any) -> Any:
    """What NumPy's functions make of an argument first: an array, or a number with a dtype of its own."""
    return a if isinstance(a, np.ndarray | np.generic) else np.asarray(a)[()]


@replaces(np.round, np.around, (np.ndarray, "round"), (np.floating, "round"))
def round_to(a: Any, decimals: int = 0) -> Any:
    x = strong(a)
    if x.dtype.kind != "f" or (is_constant(decimals) and decimals < 0):
        return in_python(np.round, x, decimals)
    if decimals < 0:
        leave()
    return np.rint(x * float(10**decimals)) / float(10**decimals)


@replaces(np.clip, (np.ndarray, "clip"), (np.generic, "clip"))
def clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    low, high, x = min if a_min is None else a_min, max if a_max is None else a_max, strong(a)
    x = x if low is None else np.maximum(x, low)
    x = x if high is None else np.minimum(x, high)
    if out is None:
        return x.copy() if low is None and high is None else x
    np.positive(x, out=out)
    return out


@replaces(np.isclose)
def are_close(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    x, y = _operand(a), _operand(b) * 1.0
    return (np.abs(x - y) <= atol + rtol * np.abs(y)) & np.isfinite(y) | np.equal(x, y)


def _operand(a: Any) -> Any:
    return a if isinstance(a, int | float | np.generic) else np.asarray(a)


@replaces(np.allclose)
def all_close(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    return bool(np.all(np.isclose(a, b, rtol, atol)))


@replaces(np.where)
def where(condition: Any, *options: Any) -> Any:
    if not options:
        return np.nonzero(condition)
    x, y = _operand(options[0]), _operand(options[1])
    cls = result_dtype(x, y).type
    return elementwise(lambda test, a, b: cls(a) if test else cls(b), cls, _operand(condition), x, y)


@replaces(np.nan_to_num)
def nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    a = strong(x)
    if a.dtype.kind != "f":
        return a.copy()
    high = np.finfo(a.dtype).max if posinf is None else posinf
    low = np.finfo(a.dtype).min if neginf is None else neginf
    cls = a.dtype.type
    return elementwise(
        lambda v: cls(nan if v != v else high if v == np.inf else low if v == -np.inf else v), cls, a
    )[()]


@replaces(np.isscalar)
def is_scalar(element: Any) -> bool:
    return isinstance(element, np.generic) or type(element) in (int, float, bool, str, bytes)


@methods_of(float)
class Float:
    def is_integer(self: Any) -> bool:
        return bool(abs(self) < math.inf and self == float_intrinsic("floor", self))
