"""Calls NumPy's own C functions for distributions, on a compiled generator."""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from luban.compiler.emitting.builder import TYPES
from luban.compiler.emitting.code import Code
from luban.compiler.knowledge.kinds import FLOAT, INT, Unsupported, Value
from luban.compiler.knowledge.objects import stand_in
from luban.compiler.operations.registry import primitive, static

BINOMIAL_WORDS = 20  # for what `random_binomial` keeps between calls


@cache
def _address(name: str) -> int | None:
    function = getattr(ctypes.CDLL(np.random._generator.__file__), name, None)
    return function and ctypes.cast(function, ctypes.c_void_p).value


def _callback(code: Code, function: Any, generator: Value, result: str) -> str:
    callee, _ = code.specialise(function, [generator])
    name, kind = callee.symbol[:-1] + '.for.c"', callee.result_type
    loads = "".join(
        f"  %at{at} = getelementptr ptr, ptr %state, i64 {at}\n  %part{at} = load ptr, ptr %at{at}\n"
        for at in range(3)
    )
    narrow = "trunc i64 %number to i32" if result == "i32" else f"bitcast {result} %number to {result}"
    code.function.helpers[name] = f"""define internal {result} {name}(ptr %state) {{
{loads}  %both = call {kind} {callee.symbol}(ptr %part0, ptr %part1, ptr %part2)
  %number = extractvalue {kind} %both, 1
  %result = {narrow}
  ret {result} %result
}}"""
    return name


@primitive
def draw_in_c(code: Code, generator: Value, name: Value, result: Value, *parameters: Value) -> Value:
    if not (address := _address(symbol := "random_" + static(name))):
        raise Unsupported(f"this NumPy does not offer {static(name)} to compiled code")
    library, generator = stand_in(generator.cls), code.lower(generator)
    steps = (library.next_64, "i64"), (library.next_32, "i32"), (library.next_double, "double")
    state, bits = code.scratch(3), code.scratch(5)
    for table, row in (
        (state, ["%context", "%copy", generator.register]),
        (bits, [state, *(_callback(code, function, generator, kind) for function, kind in steps)]),
    ):
        for at, pointer in enumerate(row):
            code.do(f"store ptr {pointer}, ptr {code.at(table, 8 * at)}")
    passed = [(TYPES[value.kind.layout], value.register) for value in map(code.lower, parameters)]
    if symbol == "random_binomial":
        passed.append(("ptr", kept := code.scratch(BINOMIAL_WORDS)))
        code.do(f"store i64 0, ptr {kept}")
    kind = FLOAT if static(result) is float else INT
    return Value(
        kind, (code.invoke(code.from_table(symbol, address), TYPES[kind.layout], ("ptr", bits), *passed),)
    )
