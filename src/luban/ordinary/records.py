"""The copies of one compiled env as they lie in memory, and the threads that run code on them."""

import ctypes
import os
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from luban.compiler.emitting.module import Context, Place
from luban.compiler.memory.encoding import HEAP, RECORD, Image
from luban.compiler.memory.layout import WORD, Copy
from luban.ordinary import driver
from luban.ordinary.build import Build
from luban.ordinary.driver import CHECKPOINT, INSTALL, RELEASE, STEP
from luban.ordinary.outputs import Arrays, Column

FIRST_NURSERY, LARGEST_NURSERY = 1 << 20, 1 << 30
MOST_REMEMBERED = 1 << 14
FEWEST_ROWS_PER_THREAD = 64
OWN_WORDS = slice(Copy.STATE // WORD, Copy.OBJECTS // WORD)  # of a copy's state, but of no Python object


class Worker:
    """What one thread needs to run compiled code."""

    def __init__(self, build: Build, table: Sequence[int]) -> None:
        self.context = np.zeros(max(Context.TABLE // WORD + len(table), 512), np.int64)
        self.context[Context.TABLE // WORD :][: len(table)] = table
        self._remembered = np.empty(MOST_REMEMBERED + 1, np.int64)
        start = self._remembered.ctypes.data
        entry = WORD + max(-(-form.dtype.itemsize // WORD) * WORD for form in build.job.forms)
        self._set(REMEMBERED_START=start, REMEMBERED_END=start + WORD * MOST_REMEMBERED, ENTRY_BYTES=entry)
        self._set(
            RECORD_BYTES=build.placement.record_bytes,
            MOST_LOGGED=1 << 40 if build.program.module.is_repeatable else 1,
        )
        self.make_room(FIRST_NURSERY)

    def _set(self, **words: int) -> None:
        for name, word in words.items():
            self.context[getattr(Context, name) // WORD] = word

    def make_room(self, size: int) -> None:
        self.nursery = np.empty(size, np.uint8)
        start = self.nursery.ctypes.data
        self._set(START=start, TOP=start, SIZE=size, END=start + size)


def _release(run: Any, *arguments: Any) -> None:
    run(*arguments[:3])


class Records:
    def __init__(self, build: Build, count: int, threads: int) -> None:
        self.build, self.job, self.count = build, build.job, count
        self.memory, self._run, self._effects = Arrays(count), build.code.run, build.program.module.effects
        table = [
            self.memory[word].ctypes.data if isinstance(word, Column) else word for word in build.code.table
        ]
        self._workers = [
            Worker(build, table) for _ in range(max(min(threads, count // FEWEST_ROWS_PER_THREAD), 1))
        ]
        self._context, self._pool, self._pool_owner = self._workers[0].context, None, 0
        self.records = np.zeros((count, build.placement.record_bytes // WORD), np.int64)
        self.records[:, Copy.ENTROPY // WORD] = np.random.default_rng().integers(1 << 63, size=count)
        self._statuses = np.zeros(count, np.int64)
        self._steps = [
            self._order(STEP + at, None, form.dtype.itemsize) for at, form in enumerate(self.job.forms)
        ]
        self.close = weakref.finalize(
            self, _release, self._run, self._context, self._order(RELEASE, None), self.records, build
        )

    def _order(self, op: int, ids: np.ndarray | None, stride: int = 0) -> np.ndarray:
        count, address = (self.count, 0) if ids is None else (len(ids), ids.ctypes.data)
        return np.array(
            [0, op, 0, count, address, stride, self.records.ctypes.data, self._statuses.ctypes.data], np.int64
        )

    def _manage(self, op: int, ids: np.ndarray, data: np.ndarray | None = None) -> None:
        data = self.records if data is None else data
        if self._run(self._context, self._order(op, ids, data.strides[0]), data):
            self._statuses[ids] = 0
            raise MemoryError("there is no memory left for the copies' state")

    def _address(self, rows: Any) -> Any:
        return self.records.ctypes.data + rows * self.records.strides[0]

    def _is_in_python(self, row: int) -> bool:
        return not self.records[row, Copy.HEAP // WORD]

    def install(self, image: Image, ids: np.ndarray) -> None:
        record, heap = (
            np.frombuffer(image.record, np.int64).copy(),
            np.frombuffer(image.heap + bytes(1), np.uint8),
        )
        record[Copy.HEAP // WORD], record[Copy.HEAP_TOP // WORD] = HEAP, HEAP + len(image.heap)
        records = np.tile(record, (len(ids), 1))
        records[:, OWN_WORDS] = self.records[ids, OWN_WORDS]
        self._install(ids, records, np.arange(len(ids)), RECORD, heap.ctypes.data)

    def _install(
        self, ids: np.ndarray, records: np.ndarray, rows: np.ndarray, addresses: Any, heaps: Any
    ) -> None:
        data = np.empty((len(ids), 3), np.int64)
        data[:, 0], data[:, 1], data[:, 2] = records.ctypes.data + rows * records.strides[0], addresses, heaps
        self._manage(INSTALL, ids, data)

    def fill(self, image: Image, is_reseeded: Sequence[bool]) -> None:
        """Every copy starts from one image. The generators that are marked get bits of their own."""
        spans, entropy = (
            [span for span, flag in zip(image.entropy, is_reseeded, strict=True) if flag],
            np.random.default_rng(),
        )
        self.install(image, ids := np.arange(self.count))
        for _, address, size in spans:
            is_in_heap = address >= HEAP
            starts = self.records[:, Copy.HEAP // WORD] if is_in_heap else self._address(ids)
            for start in (starts + (address - (HEAP if is_in_heap else RECORD))).tolist():
                ctypes.memmove(start, entropy.bytes(size), size)
        if spans:
            self._manage(CHECKPOINT, ids)

    def _run_on_threads(self, order: np.ndarray, data: np.ndarray) -> int:
        if self._pool_owner != os.getpid():  # a pool does not survive a fork
            self._pool, self._pool_owner = ThreadPoolExecutor(len(self._workers) - 1, "luban"), os.getpid()  # type: ignore[assignment]
        orders = np.tile(order, (len(self._workers), 1))
        edges = np.linspace(0, order[driver.END // WORD], len(orders) + 1).astype(int)
        orders[:, 0], orders[:, driver.FIRST // WORD], orders[:, driver.END // WORD] = (
            1,
            edges[:-1],
            edges[1:],
        )
        futures = [
            self._pool.submit(self._run, w.context, part, data)  # type: ignore[attr-defined]
            for w, part in zip(self._workers[1:], orders[1:], strict=True)
        ]
        try:
            return self._run(self._context, orders[0], data) + sum(future.result() for future in futures)
        except BaseException:
            for halt in (1, 0):
                for worker in self._workers:
                    worker.context[Context.HALT // WORD] = halt
                wait(futures)
            raise

    def _grow_nurseries(self, row: int, place: Place) -> None:
        if (size := 4 * len(self._workers[0].nursery)) > LARGEST_NURSERY:
            reason = f"copy {row} needs more than {LARGEST_NURSERY >> 30} GiB for one step and its state"
            raise MemoryError(f"{place._replace(reason=reason)}. With compiled=False there is no such limit")
        for worker in self._workers:
            worker.make_room(size)
