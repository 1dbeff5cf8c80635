"""Compiled versions of the functions that the model marks with `primitive`."""

from typing import Any

import numpy as np

from luban.compiler.emitting.builder import double, signed
from luban.compiler.emitting.code import Code
from luban.compiler.emitting.flow import Refused
from luban.compiler.knowledge.kinds import FLOAT, INT, NONE, Value
from luban.compiler.operations.registry import replaces, writes
from luban.engine import contract
from luban.engine.object_backend import places, records
from luban.model import rng, struct


@writes(struct.restore_defaults)
def restore_defaults(code: Code, value: Value) -> Value:
    places.restore_defaults(code, records.spot_of(value))
    return NONE


@writes(rng.next_unit)
def next_unit(code: Code, stream: Value) -> Value:
    def folded(bits: str, shift: int) -> str:
        return code.emit(f"xor i64 {bits}, {code.emit(f'lshr i64 {bits}, {shift}')}")

    bits = code.emit(f"add i64 {code.get(stream, '_state').register}, {signed(rng.GAMMA)}")
    records.set_member(code, stream, "_state", Value(INT, (bits,)))
    for shift, factor in rng.MIXERS:
        bits = code.emit(f"mul i64 {folded(bits, shift)}, {signed(factor)}")
    bits = code.emit(f"lshr i64 {folded(bits, rng.LAST_SHIFT)}, 12")
    return Value(
        FLOAT, (code.emit(f"fmul double {code.emit(f'sitofp i64 {bits} to double')}, {double(2.0**-52)}"),)
    )


@replaces(rng.size_of)
def size_of(size: Any, first: Any, second: Any) -> Any:
    if size is not None:
        return size
    return (
        first.shape
        if isinstance(first, np.ndarray)
        else second.shape
        if isinstance(second, np.ndarray)
        else None
    )


@writes(rng.swap_items)
def swap_items(code: Code, items: Value, i: Value, j: Value) -> Value:
    if isinstance(items.kind, records.Part):
        laid_out: Any = items.kind.laid_out
        if places.is_structs(laid_out) or laid_out.shape[1:]:
            raise Refused(rng.SHUFFLE_ADVICE)
    return code.call_python(rng.swap_items, [items, i, j], {})


@replaces(contract.clip_into)
def clip_into(column: Any, start: int, values: Any, low: int, high: int) -> None:
    for at, value in enumerate(values.ravel()):
        column[start + at] = min(max(value, low), high)
