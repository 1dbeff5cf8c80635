"""NumPy's functions on single numbers: a few written out, and the rest by NumPy's own inner loops."""

import ctypes
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from luban.compiler.emitting.builder import TYPES, double
from luban.compiler.emitting.code import Code
from luban.compiler.knowledge.kinds import Number, Register, Unsupported, Value
from luban.compiler.knowledge.objects import NUMBERS
from luban.compiler.operations import numbers
from luban.compiler.operations.numbers import ZERO, cast, compare_floats, intrinsic, wrapped

COMPARISONS = dict(
    zip(
        ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"],
        numbers.SYMBOLS.values(),
        strict=True,
    )
)
_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul"}
_BITWISE = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
_OF_BOOLEANS = {"add": "or", "multiply": "and", "maximum": "or", "minimum": "and", **_BITWISE}
_INTRINSICS = {"absolute": "fabs", "fabs": "fabs", "rint": "roundeven"} | {
    n: n for n in ("sqrt", "floor", "ceil", "trunc")
}
_FACTORS = dict.fromkeys(("radians", "deg2rad"), math.pi / 180) | dict.fromkeys(
    ("degrees", "rad2deg"), 180 / math.pi
)
_LOOPS_OFFSET = object.__basicsize__ + 16  # in a ufunc, after four ints, are its loops and then their data


def weak_dtype(cls: type) -> Any:
    """Python's own int and float give way to the other operand."""
    return (
        cls if cls in (int, float) else NUMBERS.get(cls) or np.dtype(int if issubclass(cls, int) else float)
    )


def resolve(
    code: Code, ufunc: np.ufunc, dtypes: Sequence[Any], out: np.dtype | None = None
) -> tuple[np.dtype, ...]:
    """The dtypes that NumPy would work in, and that of the result."""
    if ufunc.nout != 1 or ufunc.nin != len(dtypes):
        raise Unsupported(f"this use of {ufunc.__name__} does not compile")
    if ufunc.__name__ in COMPARISONS and all(np.dtype(dtype).kind in "biu" for dtype in dtypes):
        is_unsigned = any(dtype is not int and dtype == np.uint64 for dtype in dtypes)
        return (np.dtype(np.uint64 if is_unsigned else int),) * 2 + (np.dtype(bool),)
    try:
        resolved = ufunc.resolve_dtypes((*dtypes, out))
    except TypeError:
        code.fail(TypeError)
    if not all(dtype.type in NUMBERS for dtype in resolved):
        raise Unsupported(f"{ufunc.__name__} on {resolved[0]} does not compile")
    return resolved


def apply(code: Code, ufunc: np.ufunc, dtypes: Sequence[np.dtype], values: Sequence[Value]) -> Value:
    is_comparison = ufunc.__name__ in COMPARISONS
    operands = [
        cast(code, value, dtype.type, is_checked=is_comparison or value.cls is int).register
        for value, dtype in zip(values, dtypes, strict=False)
    ]
    is_numpys = getattr(np, ufunc.__name__, None) is ufunc
    write = _on_floats if dtypes[0].kind == "f" else _on_wholes
    result = is_numpys and (
        _test(code, ufunc.__name__, dtypes[0], *operands) or write(code, ufunc.__name__, dtypes[0], *operands)
    )
    if isinstance(result, Value):
        return result
    if result is None or result is False:
        return Value(Number(dtypes[-1].type), (_by_inner_loop(code, ufunc, dtypes, operands),))
    return Value(Number(dtypes[-1].type), (wrapped(code, result, dtypes[-1]),))


def _test(code: Code, name: str, dtype: np.dtype, a: Register, b: Register = None) -> Value | None:
    is_float = dtype.kind == "f"

    def is_true(x: Register) -> Any:
        return compare_floats(code, x, "!=", ZERO) if is_float else code.compare(x, "!=", 0)

    if name in COMPARISONS:
        symbol = COMPARISONS[name]
        found = (
            compare_floats(code, a, symbol, b) if is_float else code.compare(a, symbol, b, dtype == np.uint64)
        )
    elif name in ("logical_and", "logical_or"):
        found = (code.both if name == "logical_and" else code.either)(is_true(a), is_true(b))
    elif name == "logical_not" or (name == "invert" and dtype.kind == "b"):
        found = code.negate(is_true(a))
    elif name == "isnan":
        found = is_float and compare_floats(code, a, "!=", a)
    elif name == "isfinite":
        found = not is_float or numbers.is_finite(code, a)
    elif name == "isinf":
        found = is_float and compare_floats(code, intrinsic(code, "fabs", a), "==", numbers.INFINITY)
    else:
        return None
    return code.boolean(found, np.bool_)


def _on_floats(code: Code, name: str, dtype: np.dtype, a: Register, b: Register = None) -> Register:
    """Doubles rounded to float32 give float32's own results for these."""
    if name in (*_ARITHMETIC, "divide", "square"):
        instruction = {"divide": "div", "square": "mul", **_ARITHMETIC}[name]
        return code.emit(f"f{instruction} double {a}, {a if b is None else b}")
    if name in _INTRINSICS:
        return intrinsic(code, _INTRINSICS[name], a)
    if name in ("negative", "positive"):
        return code.emit(f"fneg double {a}") if name == "negative" else a
    if name in ("maximum", "minimum"):
        is_first = compare_floats(code, a, ">" if name == "maximum" else "<", b)
        return code.select(code.either(is_first, compare_floats(code, a, "!=", a)), a, b, "double")
    if dtype.itemsize < 8:
        return None
    if name in _FACTORS:
        return code.emit(f"fmul double {a}, {double(_FACTORS[name])}")
    if name in ("floor_divide", "remainder"):
        code.fail_if(compare_floats(code, b, "==", ZERO))
        return numbers.divide_floats(code, a, b)[name == "remainder"]
    return numbers.from_c(code, name, a) if name in ("sin", "cos") and _is_the_c_librarys(name) else None


@cache
def _is_the_c_librarys(name: str) -> bool:
    angles = np.random.default_rng(0).normal(0, 3, 5000)
    return getattr(np, name)(angles).tolist() == list(map(getattr(math, name), angles.tolist()))


def _on_wholes(code: Code, name: str, dtype: np.dtype, a: Register, b: Register = None) -> Register:
    is_unsigned, bits = dtype.kind == "u", 8 * dtype.itemsize
    if dtype.kind == "b":
        return code.emit(f"{_OF_BOOLEANS[name]} i64 {a}, {b}") if name in _OF_BOOLEANS else None
    if instruction := (_ARITHMETIC | _BITWISE).get(name):
        return code.emit(f"{instruction} i64 {a}, {b}")
    if instruction := {
        "square": f"mul i64 {a}, {a}",
        "negative": f"sub i64 0, {a}",
        "invert": f"xor i64 {a}, -1",
    }.get(name):
        return code.emit(instruction)
    if name == "absolute":
        return a if is_unsigned else code.external("llvm.abs.i64", "i64", ("i64", a), ("i1", 0))
    if name in ("maximum", "minimum"):
        return code.select(code.compare(a, ">" if name == "maximum" else "<", b, is_unsigned), a, b)
    if name in ("floor_divide", "remainder"):
        is_zero = code.compare(b, "==", 0)  # NumPy then gives zero
        a, b = code.select(is_zero, 0, a), code.select(is_zero, 1, b)
        if is_unsigned:
            return code.emit(f"{'urem' if name == 'remainder' else 'udiv'} i64 {a}, {b}")
        return numbers.divide_wholes(code, a, b)[name == "remainder"]
    if name in ("left_shift", "right_shift"):
        code.fail_if(code.compare(b, ">=", bits, unsigned=True))
        return code.emit(
            f"{'shl' if name == 'left_shift' else 'lshr' if is_unsigned else 'ashr'} i64 {a}, {b}"
        )
    if name == "power":
        code.fail_if(code.compare(b, "<", 0))
        return numbers.whole_power(code, a, b, lambda x, y: code.emit(f"mul i64 {x}, {y}")).register
    return None


def scalar_power(code: Code, dtype: np.dtype, base: Value, times: Value) -> Value:
    """`**` on NumPy's single floats is the C library's, where `np.power` need not be."""
    a = cast(code, base, dtype.type).register
    if dtype.itemsize == 8:
        return Value(Number(dtype.type), (numbers.power(code, a, numbers.exponent(code, times)),))
    a, b = (
        ("float", code.emit(f"fptrunc double {x} to float"))
        for x in (a, cast(code, times, dtype.type).register)
    )
    result = code.external("powf", "float", a, b, attributes=numbers.PURE)
    return Value(Number(dtype.type), (code.emit(f"fpext float {result} to double"),))


def memory_type(dtype: np.dtype) -> str:
    return {"f": "float", "d": "double"}.get(dtype.char, f"i{8 * dtype.itemsize}")


def narrowed(code: Code, register: Register, dtype: np.dtype) -> Register:
    if dtype.itemsize == 8:
        return register
    return code.emit(
        f"{'fptrunc double' if dtype.kind == 'f' else 'trunc i64'} {register} to {memory_type(dtype)}"
    )


def widened(code: Code, register: Register, dtype: np.dtype) -> Value:
    kind = Number(dtype.type)
    if dtype.itemsize < 8:
        instruction = {"f": "fpext", "i": "sext"}.get(dtype.kind, "zext")
        register = code.emit(f"{instruction} {memory_type(dtype)} {register} to {TYPES[kind.layout]}")
    return Value(kind, (register,))


def inner_loop(code: Code, ufunc: np.ufunc, dtypes: Sequence[np.dtype]) -> list[tuple[str, Register]]:
    """The function that NumPy itself would call, and its last argument."""
    signature = "".join(dtype.char for dtype in dtypes[:-1]) + "->" + dtypes[-1].char
    if signature not in ufunc.types:
        raise Unsupported(f"{ufunc.__name__} on {dtypes[0]} does not compile")

    def word(table: int) -> int:
        start = ctypes.c_size_t.from_address(id(ufunc) + _LOOPS_OFFSET + 8 * table).value
        return start and ctypes.c_size_t.from_address(start + 8 * ufunc.types.index(signature)).value

    if not word(0):
        raise Unsupported(f"{ufunc.__name__} on {dtypes[0]} does not compile")
    return [("ptr", code.from_table((ufunc, signature, table), word(table))) for table in (0, 1)]


def _by_inner_loop(
    code: Code, ufunc: np.ufunc, dtypes: Sequence[np.dtype], operands: Sequence[Register]
) -> Register:
    *given, result = types = [memory_type(dtype) for dtype in dtypes]
    name, count = "@loop." + ".".join(types), len(types)
    parameters = "".join(f", {kind} %operand{at}" for at, kind in enumerate(given))
    # The cells lie far apart, as NumPy's vector loops avoid operands that are near their result.
    cells = "".join(
        f"""  %cell{at} = getelementptr [256 x i8], ptr %cells, i64 {at}
  %slot{at} = getelementptr ptr, ptr %slots, i64 {at}
  store ptr %cell{at}, ptr %slot{at}
  %step{at} = getelementptr i64, ptr %steps, i64 {at}
  store i64 {dtype.itemsize}, ptr %step{at}\n"""
        for at, dtype in enumerate(dtypes)
    )
    stores = "".join(f"  store {kind} %operand{at}, ptr %cell{at}\n" for at, kind in enumerate(given))
    code.module.declarations[name] = f"""
define weak {result} {name}(ptr %loop, ptr %data{parameters}) noinline nounwind willreturn {{
  %cells = alloca [{256 * count} x i8], align 16
  %slots = alloca [{count} x ptr]
  %steps = alloca [{count} x i64]
  %length = alloca i64
  store i64 1, ptr %length
{cells}{stores}  call void %loop(ptr %slots, ptr %length, ptr %steps, ptr %data)
  %result = load {result}, ptr %cell{count - 1}
  ret {result} %result
}}"""
    passed = [
        (kind, narrowed(code, x, dtype)) for kind, x, dtype in zip(given, operands, dtypes, strict=False)
    ]
    arguments = ", ".join(f"{kind} {x}" for kind, x in (*inner_loop(code, ufunc, dtypes), *passed))
    return widened(code, code.emit(f"call {result} {name}({arguments}) memory(none)"), dtypes[-1]).register
