"""The loop over copies, which is compiled together with the glue."""

import math
from typing import Any

from luban.compiler.emitting.code import Code
from luban.compiler.emitting.module import CAUSE_BITS, INTERRUPTED, Context
from luban.compiler.knowledge.kinds import NONE, Value, const, pack
from luban.compiler.knowledge.objects import Marker
from luban.compiler.memory.layout import HEADER, WORD, Copy
from luban.compiler.operations import arrays
from luban.compiler.operations.boxing import ARRAY_DATA
from luban.compiler.operations.machine import fixed_word, peek, pointer, poke, set_context_word, status_of
from luban.compiler.operations.registry import Parts, outlined, primitive, static
from luban.engine.contract import END_ROW, FIRST_ROW, FLAGS, OP, Flag, Op, Result, Status, Unit
from luban.engine.memory.layout import Scalar
from luban.engine.object_backend import numbers, places, records

WHOLE_NUMBERS_FIT = True
# The words of a call. Its second half passes for the compiler's copy, with the record as its heap.
FREES_GIL, ARGUMENTS, ABSENT, CALL_WORDS = 0, 1, 2, 8
COPY = 4 * WORD
FAILURE_SHIFT = 3  # puts the compiler's status above every `Status`
TUPLE_ITEMS = tuple.__basicsize__


class Job(Marker):
    def __init__(self, unit: Unit) -> None:
        self.unit, self.accepts, self.columns = unit, unit.accepts, (*unit.inputs, *unit.outputs)
        self.operations = tuple((int(op), function) for op, function in unit.operations.items())
        self.record_bytes, self.status = unit.record.dtype.itemsize, unit.record.members["_status"].offset
        self.row = type("Row", (Parts,), {"__annotations__": {column.name: Any for column in self.columns}})


def _data_of(call: int, number: int) -> int:
    """The address of the numbers in one of the arguments, or zero for None."""
    array = peek(peek(call + ARGUMENTS * WORD) + TUPLE_ITEMS + number * WORD)
    return 0 if array == peek(call + ABSENT * WORD) else peek(array + ARRAY_DATA)


@primitive
def row_of(code: Code, job: Value, call: Value, row: Value) -> Value:
    cells = []
    for number, column in enumerate(static(job).columns):
        width, start = math.prod(column.shape), code.run(_data_of, call, const(2 + number))
        offset = code.multiply(code.index(row), width * column.dtype.itemsize)
        data = code.emit(f"getelementptr i8, ptr {pointer(code, start)}, i64 {offset}")
        view, label = (
            arrays.at_address(code, data, [width], column.dtype),
            numbers.Label(column.name, Scalar(column.dtype)),
        )
        is_input = number < len(static(job).unit.inputs)
        cells.append(numbers.labelled(code, view, label) if is_input else view.value)
    return pack(cells, static(job).row)


@primitive
def env_at(code: Code, job: Value, record: Value) -> Value:
    return records.value_at(code, places.unmoved(code, static(job).unit.record, pointer(code, record)))


@primitive
def bring_home(code: Code, env: Value) -> Value:
    places.gather(code, records.spot_of(env), env.register)
    return NONE


@outlined
def _perform(operation: Any, job: Any, env: Any, call: int, row: int) -> None:
    operation(env, row_of(job, call, row))


@outlined
def _run(job: Any, op: int, call: int, record: int, row: int) -> int:
    set_context_word(Context.TOP, fixed_word(Context.START))
    set_context_word(Context.DEPTH, 0)
    poke(call + COPY + Copy.HEAP, record - HEADER)
    poke(call + COPY + Copy.HEAP_END, record + job.record_bytes)
    poke(call + COPY + places.LAST_MOVED, 0)
    env, status = env_at(job, record), 0
    for number, operation in job.operations:
        if op == number:
            status = status_of(call + COPY, _perform, operation, job, env, call, row)
    bring_home(env)
    return status


def main(job: Any, call: int, order: int) -> int:
    op, flags, result = peek(order + OP * WORD), peek(order + FLAGS * WORD), 0
    rows = range(peek(order + FIRST_ROW * WORD), peek(order + END_ROW * WORD))
    if flags & Flag.CHECK and not all(job.accepts(row_of(job, call, row)) for row in rows):
        return Result.REFUSED
    if flags & Flag.CHECK_ONLY:
        return 0
    words, ids = _data_of(call, 0), _data_of(call, 1)
    for row in rows:
        record = words + (peek(ids + row * WORD) if ids else row) * job.record_bytes
        if op == int(Op.RESTART) or (flags & Flag.RESTART and peek(record + job.status)):
            status = _run(job, int(Op.START), call, record, row) or _run(job, int(Op.OPEN), call, record, row)
        else:
            status = _run(job, op, call, record, row)
        if status & (1 << CAUSE_BITS) - 1 == INTERRUPTED:
            poke(record + job.status, int(Status.NEEDS_RESET))
            return 0
        if status:
            poke(record + job.status, status << FAILURE_SHIFT)
        result |= Result.FAILED if status else Result.ENDED if peek(record + job.status) else 0
    return result
