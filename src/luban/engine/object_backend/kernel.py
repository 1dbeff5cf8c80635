"""Builds the program for a unit, and runs it."""

import linecache
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from luban.compiler.emitting.module import (
    CAUSE_BITS,
    FIRST_EXCEPTION,
    HAS_MESSAGE,
    LEAVES,
    NO_MEMORY,
    Context,
    Place,
)
from luban.compiler.knowledge.kinds import Unsupported
from luban.compiler.memory.encoding import Mismatch
from luban.compiler.memory.layout import HEADER, WORD
from luban.compiler.memory.placement import Placement
from luban.compiler.native.linking import link
from luban.compiler.program import Program, deep_recursion
from luban.engine.contract import FLAGS, DoesNotCompile, Failure, Flag, Unit, failures_in
from luban.engine.declared.glue.support import GLUE_FILE
from luban.engine.memory.storage import Storage
from luban.engine.object_backend import driver
from luban.engine.object_backend.failures import GUARDS, NO_ROOM, NURSERY_BYTES, UNSURE
from luban.engine.object_backend.reader import RulesReader

PLAIN_MESSAGES: dict[type, str] = {
    IndexError: "index out of range",
    KeyError: "this key is not in the dict or set",
    ZeroDivisionError: "division by zero",
}
_building = threading.Lock()


def _drawbacks(program: Program) -> list[Place]:
    """Where a step might stop although Python has an answer, or would wait for Python."""
    found = [place for place in program.module.places if place.file and place.reason == UNSURE]
    calls_python = "PyObject_CallObject" in program.module.declarations
    return found + [Place("", 0, "it calls Python")] * calls_python


class FixedPlacement(Placement):
    """Constant arrays are copied, so that the rules ignore a later change to one."""

    def address_of(self, thing: Any) -> int:
        if not isinstance(thing, np.ndarray):
            return super().address_of(thing)
        key = FixedPlacement, id(thing)
        if key not in self.facts.derived:
            self.facts.derived[key] = thing.copy(order="K")
        return self.facts.derived[key].ctypes.data - HEADER


class Worker:
    """What one thread needs to run the program."""

    def __init__(self, table: list[int]) -> None:
        self.context = np.zeros(max(Context.TABLE // WORD + len(table), 512), np.int64)
        self.context[Context.TABLE // WORD :][: len(table)] = table
        self.nursery, self.call = np.empty(NURSERY_BYTES, np.uint8), np.zeros(driver.CALL_WORDS, np.int64)
        start, self.call[driver.ABSENT] = self.nursery.ctypes.data, id(None)
        words = {Context.START: start, Context.TOP: start, Context.SIZE: NURSERY_BYTES}
        for offset, word in (words | {Context.END: start + NURSERY_BYTES}).items():
            self.context[offset // WORD] = word


class ObjectKernel:
    lanes = 1

    def __init__(self, unit: Unit, is_optional: bool = False) -> None:
        """It is optional for rules that compile elsewhere too, and must then lose them nothing."""
        program = self._program = Program(driver.main, driver.Job(unit), {}, (), RulesReader)
        with _building, deep_recursion():
            linecache.cache[GLUE_FILE] = len(unit.source), None, unit.source.splitlines(True), GLUE_FILE
            try:
                program.settle()
                if obstacles := program.unsupported or (is_optional and _drawbacks(program)):
                    raise DoesNotCompile(obstacles)
                program.module.memory = FixedPlacement(program.facts, program.module, ())
                self._code = link(program.module, program.functions)
            except (Unsupported, Mismatch) as error:
                raise DoesNotCompile([Place("", 0, str(error))]) from None
            finally:
                linecache.cache.pop(GLUE_FILE, None)
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []

    def run(self, order: np.ndarray, *arrays: Any) -> int:
        try:
            worker = self._idle.pop()
        except IndexError:
            self._workers.append(worker := Worker(self._code.table))
        worker.call[driver.FREES_GIL] = order.item(FLAGS) & Flag.RELEASE_GIL
        worker.call[driver.ARGUMENTS] = id(arrays)
        try:
            return self._code.run(worker.context, worker.call, order)
        finally:
            self._idle.append(worker)

    @contextmanager
    def halted(self) -> Iterator[None]:
        """Meanwhile, other threads give up a loop that they are stuck in."""
        self._set_halt(1)
        try:
            yield
        finally:
            self._set_halt(0)

    def _set_halt(self, word: int) -> None:
        for worker in self._workers:
            worker.context[Context.HALT // WORD] = word

    def failures(self, storage: Storage) -> dict[int, Failure]:
        return failures_in(storage.get("_status"), self._failure)

    def _failure(self, status: int) -> Failure:
        number, cause = divmod(status >> driver.FAILURE_SHIFT, 1 << CAUSE_BITS)
        place = list(self._program.module.places)[number]
        where = (place.file, place.line) if place.file else None
        if cause == NO_MEMORY:
            return Failure(MemoryError, NO_ROOM, where)
        if cause == LEAVES:
            return Failure(GUARDS.get(place.reason, RuntimeError), place.reason or UNSURE, where)
        kind = self._program.facts.exceptions.value[cause % HAS_MESSAGE - FIRST_EXCEPTION]
        return Failure(kind, place.reason or PLAIN_MESSAGES.get(kind, ""), where)

    def close(self) -> None:
        self._workers, self._idle = [], []
