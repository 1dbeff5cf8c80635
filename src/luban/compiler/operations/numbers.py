"""Python's own numbers. A whole number that would pass 64 bits leaves the step to Python."""

import math
from typing import Any

import numpy as np

from luban.compiler.emitting.builder import Condition, double
from luban.compiler.emitting.code import Code
from luban.compiler.knowledge.kinds import BOOL, FLOAT, INT, Const, Number, Register, Value, const
from luban.compiler.knowledge.objects import NUMBERS
from luban.compiler.operations.registry import primitive, static, writes

SYMBOLS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
FLOAT_INSTRUCTIONS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
_FLOAT_TESTS = {"==": "oeq", "!=": "une", "<": "olt", "<=": "ole", ">": "ogt", ">=": "oge"}
INFINITY, ZERO, ONE = double(math.inf), double(0.0), double(1.0)
PURE = "nounwind willreturn nobuiltin memory(none)"
EXACT_IN_FLOAT = 1 << 53


def is_numeric(value: Value) -> bool:
    return value.cls in NUMBERS or (
        isinstance(value.kind, Const) and isinstance(value.kind.value, int | float)
    )


def number(code: Code, value: Value) -> Value:
    """In registers, and with a member of an `IntEnum` as the number that it is."""
    if value.cls not in NUMBERS:
        value = const((int if isinstance(value.kind.value, int) else float)(value.kind.value))
    return code.lower(value)


def compare_floats(code: Code, a: Register, symbol: str, b: Register) -> Condition:
    return code.emit(f"fcmp {_FLOAT_TESTS[symbol]} double {a}, {b}")


def intrinsic(code: Code, name: str, *arguments: Register) -> Register:
    return code.external(f"llvm.{name}.f64", "double", *(("double", a) for a in arguments))


def from_c(code: Code, name: str, *arguments: Register) -> Register:
    if name in ("sin", "cos", "sqrt"):  # LLVM joins the first two into one call
        return intrinsic(code, name, *arguments)
    return code.external(name, "double", *(("double", a) for a in arguments), attributes=PURE)


def is_finite(code: Code, x: Register) -> Condition:
    return compare_floats(code, intrinsic(code, "fabs", x), "<", INFINITY)


def wrapped(code: Code, register: Register, dtype: np.dtype) -> Register:
    """Cut to the width of `dtype`, and widened again."""
    if dtype.itemsize == 8:
        return register
    if dtype.kind == "f":
        return code.emit(f"fpext float {code.emit(f'fptrunc double {register} to float')} to double")
    narrow = code.emit(f"trunc i64 {register} to i{8 * dtype.itemsize}")
    return code.emit(f"{'sext' if dtype.kind == 'i' else 'zext'} i{8 * dtype.itemsize} {narrow} to i64")


def cast(code: Code, value: Value, cls: type, is_checked: bool = False) -> Value:
    """As NumPy's `astype`. If it is checked, a whole number that does not fit leaves the step to Python."""
    value, kind = number(code, value), Number(cls)
    old, new, register = value.kind.dtype, kind.dtype, value.register
    if old == new:
        return Value(kind, (register,))
    if new.kind == "b":
        is_float = old.kind == "f"
        is_true = compare_floats(code, register, "!=", ZERO) if is_float else code.compare(register, "!=", 0)
        return code.lower(code.boolean(is_true, cls))
    if new.kind == "f":
        if old.kind != "f":
            register = code.emit(f"{'uitofp' if old == np.uint64 else 'sitofp'} i64 {register} to double")
        return Value(kind, (wrapped(code, register, new),))
    if old.kind == "f":
        limit = double(2.0 ** (63 if new.itemsize == 8 else 31))
        code.fail_if(code.negate(compare_floats(code, intrinsic(code, "fabs", register), "<", limit)))
        register, is_checked = code.emit(f"fptosi double {register} to i64"), is_checked or new == np.uint64
    if is_checked and not np.can_cast(old, new):
        code.fail_if(code.compare(wrapped(code, register, new), "!=", register))
        code.fail_if(np.uint64 in (old, new) and code.compare(register, "<", 0))
    return Value(kind, (register if np.can_cast(old, new) else wrapped(code, register, new),))


def as_float(code: Code, value: Value) -> Register:
    return cast(code, value, float).register


def _exactly_as_float(code: Code, value: Value) -> Register:
    if value.cls is int:
        shifted = code.emit(f"add i64 {value.register}, {EXACT_IN_FLOAT}")
        code.fail_if(code.compare(shifted, ">", 2 * EXACT_IN_FLOAT, unsigned=True))
    return as_float(code, value)


def checked(code: Code, name: str, a: Register, b: Register) -> Register:
    if "WHOLE_NUMBERS_FIT" in code.frame.function.__globals__:
        return code.emit(f"{name} nsw i64 {a}, {b}")
    both = code.external(f"llvm.s{name}.with.overflow.i64", "{i64, i1}", ("i64", a), ("i64", b))
    code.fail_if(code.emit(f"extractvalue {{i64, i1}} {both}, 1"))
    return code.emit(f"extractvalue {{i64, i1}} {both}, 0")


def divide_wholes(code: Code, a: Register, b: Register) -> tuple[Register, Register]:
    """Rounding down, for a divisor that is not zero."""
    code.fail_if(code.both(code.compare(b, "==", -1), code.compare(a, "==", -(1 << 63))))
    quotient, rest = code.emit(f"sdiv i64 {a}, {b}"), code.emit(f"srem i64 {a}, {b}")
    is_off = code.both(code.compare(rest, "!=", 0), code.compare(code.emit(f"xor i64 {rest}, {b}"), "<", 0))
    return code.select(is_off, code.add(quotient, -1), quotient), code.select(is_off, code.add(rest, b), rest)


def divide_floats(code: Code, a: Register, b: Register) -> tuple[Register, Register]:
    """As CPython and NumPy both do it, for a divisor that is not zero."""
    is_small = compare_floats(code, intrinsic(code, "fabs", a), "<", intrinsic(code, "fabs", b))
    rest = code.choose(
        is_small, lambda: Value(FLOAT, (a,)), lambda: Value(FLOAT, (from_c(code, "fmod", a, b),))
    ).register
    quotient = code.emit(f"fdiv double {code.emit(f'fsub double {a}, {rest}')}, {b}")
    has_rest = compare_floats(code, rest, "!=", ZERO)
    signs_differ = code.emit(
        f"xor i1 {compare_floats(code, b, '<', ZERO)}, {compare_floats(code, rest, '<', ZERO)}"
    )
    is_off = code.both(has_rest, signs_differ)
    rest = code.select(is_off, code.emit(f"fadd double {rest}, {b}"), rest, "double")
    quotient = code.select(is_off, code.emit(f"fsub double {quotient}, {ONE}"), quotient, "double")
    floor = intrinsic(code, "floor", quotient)
    is_nearer_next = compare_floats(code, code.emit(f"fsub double {quotient}, {floor}"), ">", double(0.5))
    floor = code.select(is_nearer_next, code.emit(f"fadd double {floor}, {ONE}"), floor, "double")
    signed_zero = intrinsic(code, "copysign", ZERO, code.emit(f"fdiv double {a}, {b}"))
    return (
        code.select(compare_floats(code, quotient, "!=", ZERO), floor, signed_zero, "double"),
        code.select(has_rest, rest, intrinsic(code, "copysign", ZERO, b), "double"),
    )


def power(code: Code, a: Register, b: Register) -> Register:
    """The C library's `pow`. A square that is far from a tie in rounding cannot come out otherwise."""
    if b != double(2.0):
        return from_c(code, "pow", a, b)
    square = code.emit(f"fmul double {a}, {a}")
    error = intrinsic(code, "fma", a, a, code.emit(f"fneg double {square}"))
    is_safe = compare_floats(code, intrinsic(code, "fma", error, double(1.04), square), "==", square)
    return code.choose(
        is_safe, lambda: Value(FLOAT, (square,)), lambda: Value(FLOAT, (from_c(code, "pow", a, b),))
    ).register


def exponent(code: Code, value: Value) -> Register:
    return double(float(value.kind.value)) if isinstance(value.kind, Const) else as_float(code, value)


def whole_power(code: Code, base: Register, times: Register, multiply: Any) -> Value:
    """By squaring, for `times` from zero up."""
    if isinstance(times, int) and times <= 4:
        result: Register = 1
        for _ in range(times):
            result = multiply(result, base)
        return Value(INT, (result,))
    key = code.new_scope("power"), "result"
    code.variables[key] = Value(INT, (1,))
    bits = code.subtract(64, code.external("llvm.ctlz.i64", "i64", ("i64", times), ("i1", 0)))

    def step(done: Register) -> None:
        so_far = code.variables[key].register
        bit = code.emit(f"lshr i64 {times}, {code.subtract(code.add(bits, -1), done)}")
        factor = code.select(code.emit(f"trunc i64 {bit} to i1"), base, 1)
        code.variables[key] = Value(INT, (multiply(multiply(so_far, so_far), factor),))

    code.count(lambda: bits, step, {key: INT})
    return code.variables.pop(key)


def binary(code: Code, name: str, left: Value, right: Value) -> Value | None:
    a, b = number(code, left), number(code, right)
    is_float = float in (a.cls, b.cls)
    if name in SYMBOLS:
        if not is_float:
            return code.boolean(code.compare(a.register, SYMBOLS[name], b.register))
        return code.boolean(
            compare_floats(code, _exactly_as_float(code, a), SYMBOLS[name], _exactly_as_float(code, b))
        )
    if name in ("truediv", "floordiv", "mod"):
        code.fail_if(code.negate(code.truth(right)), ZeroDivisionError)
    if name == "pow":
        if is_float:
            return _float_power(code, a, right)
        return code.choose(
            code.compare(b.register, "<", 0),
            lambda: _float_power(code, a, right),
            lambda: whole_power(code, a.register, b.register, lambda x, y: checked(code, "mul", x, y)),
        )
    if is_float or name == "truediv":
        x, y = ((as_float if is_float else _exactly_as_float)(code, value) for value in (a, b))
        if name in ("floordiv", "mod"):
            return Value(FLOAT, (divide_floats(code, x, y)[name == "mod"],))
        instruction = FLOAT_INSTRUCTIONS.get(name) or code.fail(TypeError)
        return Value(FLOAT, (code.emit(f"{instruction} double {x}, {y}"),))
    if name in ("and", "or", "xor"):
        return Value(
            BOOL if a.cls is b.cls is bool else INT, (code.emit(f"{name} i64 {a.register}, {b.register}"),)
        )
    return Value(INT, (_whole_binary(code, name, a.register, b.register),))


def _float_power(code: Code, base: Value, times: Value) -> Value:
    result = power(code, as_float(code, base), exponent(code, times))
    code.fail_if(code.negate(is_finite(code, result)))
    return Value(FLOAT, (result,))


def _whole_binary(code: Code, name: str, a: Register, b: Register) -> Register:
    if name in ("add", "sub", "mul"):
        return checked(code, name, a, b)
    if name in ("floordiv", "mod"):
        return divide_wholes(code, a, b)[name == "mod"]
    code.fail_if(name == "matmul", TypeError)
    code.fail_if(code.compare(b, "<", 0), ValueError)
    if name == "rshift":
        return code.emit(f"ashr i64 {a}, {code.least(b, 63)}")
    code.fail_if(code.compare(b, ">", 62))
    return checked(code, "mul", a, code.emit(f"shl i64 1, {b}"))


def unary(code: Code, name: str, value: Value) -> Value:
    x = (value := number(code, value)).register
    if value.cls is float:
        code.fail_if(name == "invert", TypeError)
        results = {"neg": lambda: code.emit(f"fneg double {x}"), "abs": lambda: intrinsic(code, "fabs", x)}
        return Value(FLOAT, (results.get(name, lambda: x)(),))
    if name in ("neg", "abs"):
        negated = checked(code, "sub", 0, x)
        x = negated if name == "neg" else code.greatest(x, negated)
    return Value(INT, (code.emit(f"xor i64 {x}, -1") if name == "invert" else x,))


def _one_number(code: Code, value: Value) -> Value | None:
    if value.cls is np.ndarray and code.lower(value).kind.shape == ():
        return code.send(value, "__getitem__", const(()))
    return value if is_numeric(value) else None


def _write_conversion(cls: type) -> None:
    @writes(cls)
    def convert(code: Code, value: Value) -> Value | None:
        if found := _one_number(code, value):
            return cast(
                code,
                found,
                cls,
                is_checked=cls is int or found.cls in (int, float) or found.cls not in NUMBERS,
            )
        if cls in (int, float):
            return (
                code.send(value, f"__{cls.__name__}__")
                if hasattr(value.cls, "__dict__") and not issubclass(value.cls, str | np.ndarray)
                else None
            )
        return code.run(np.array, value, const(cls))


def _write_rounding(function: Any, name: str) -> None:
    @writes(function)
    def to_whole(code: Code, value: Value) -> Value | None:
        if not is_numeric(value):
            return None
        if (value := number(code, value)).kind.layout == "d":
            value = Value(FLOAT, (intrinsic(code, name, value.register),))
        return cast(code, value, int, is_checked=True)


def _write_math(function: Any) -> None:
    @writes(function)
    def apply(code: Code, *values: Value) -> Value | None:
        numbers = [_one_number(code, value) for value in values]
        if not all(numbers) or len(numbers) != 1 + (function in _OF_TWO):
            return None
        x = as_float(code, numbers[0])  # type: ignore[arg-type]
        others = [exponent(code, value) for value in numbers[1:]]  # type: ignore[arg-type]
        result = (
            power(code, x, *others) if function is math.pow else from_c(code, function.__name__, x, *others)
        )
        code.fail_if(code.negate(is_finite(code, result)))  # Python may raise
        return Value(FLOAT, (result,))


@primitive
def float_intrinsic(code: Code, name: Value, *values: Value) -> Value:
    return Value(FLOAT, (intrinsic(code, static(name), *(as_float(code, value) for value in values)),))


@primitive
def natural_log(code: Code, value: Value) -> Value:
    code.fail_if(code.negate(is_finite(code, result := from_c(code, "log", as_float(code, value)))))
    return Value(FLOAT, (result,))


@primitive
def high_product(code: Code, a: Value, b: Value) -> Value:
    """The upper word of the product of two unsigned words."""
    x, y = (code.emit(f"zext i64 {code.lower(value).register} to i128") for value in (a, b))
    upper = code.emit(f"lshr i128 {code.emit(f'mul i128 {x}, {y}')}, 64")
    return Value(Number(np.uint64), (code.emit(f"trunc i128 {upper} to i64"),))


@primitive
def wrap_to(code: Code, cls: Value, value: Value) -> Value:
    return cast(code, value, static(cls))


@writes((int, "bit_length"))
def bit_length(code: Code, value: Value) -> Value:
    zeros = code.external("llvm.ctlz.i64", "i64", ("i64", unary(code, "abs", value).register), ("i1", 0))
    return Value(INT, (code.subtract(64, zeros),))


_OF_TWO = math.atan2, math.pow, math.fmod
_OF_ONE = "sin cos tan asin acos atan sinh cosh tanh exp expm1 log2 log10 log1p sqrt erf erfc"
for _cls in NUMBERS.keys() - {bool}:
    _write_conversion(_cls)
for _function in (math.floor, math.ceil, math.trunc):
    _write_rounding(_function, _function.__name__)
for _function in (*_OF_TWO, *(getattr(math, name) for name in _OF_ONE.split())):  # type: ignore[assignment]
    _write_math(_function)
