"""The copies of one compiled env. A step that compiled code cannot finish is undone, and taken by Python."""

import ctypes
import os
import random
import secrets
import traceback
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from luban.compiler.emitting.module import CAUSE_BITS, INTERRUPTED, NO_MEMORY, Context, Place
from luban.compiler.knowledge.kinds import Unsupported
from luban.compiler.library.generators import next_entropy
from luban.compiler.memory.decoding import Decoder
from luban.compiler.memory.encoding import HEAP, RECORD, Image, Mismatch
from luban.compiler.memory.layout import WORD, Copy
from luban.compiler.program import deep_recursion
from luban.ordinary import driver
from luban.ordinary.build import Build
from luban.ordinary.driver import INSTALL, NO_SEED, RELEASE, RESET, REWIND, SAVE, STEP
from luban.ordinary.instances import (
    GLOBAL_GENERATORS,
    duplicate,
    global_states,
    objects_in,
    set_global_states,
)
from luban.ordinary.outputs import Arrays, Column

FIRST_NURSERY, LARGEST_NURSERY = 1 << 20, 1 << 30
MOST_REMEMBERED = 1 << 14
FEWEST_ROWS_PER_THREAD = 64


@dataclass
class Twin:
    """A copy as Python objects. They are up to date only while the copy is not in compiled memory."""

    env: Any
    image: Image | None = None
    generators: Any = None  # the states of the global ones
    is_borrowed: bool = False  # a snapshot or another copy has it too


@dataclass(frozen=True, eq=False)
class Saved:
    """Some copies, apart from their batch."""

    build: Build
    records: np.ndarray
    addresses: np.ndarray  # that the records had
    heaps: np.ndarray
    starts: np.ndarray  # of each copy's part of `heaps`
    twins: list[Twin | None]
    observed: list[np.ndarray] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: Any) -> "Saved":
        rows = np.atleast_1d(np.arange(len(self))[index])
        parts = {name: getattr(self, name)[rows] for name in ("records", "addresses", "starts")}
        return replace(
            self, **parts, twins=[self.twins[row] for row in rows], observed=[x[rows] for x in self.observed]
        )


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


class Copies:
    def __init__(self, build: Build, count: int, factory: Callable[[], Any], threads: int = 1) -> None:
        self.build, self.job, self.count, self._factory = build, build.job, count, factory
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
        self.twins: list[Twin | None] = [None] * count
        self.exits: Counter[Place] = Counter()
        self.is_compiled = True  # false once every copy is to stay in Python
        self.misfits: dict[int, None] = {}  # the copies whose state the code was not compiled for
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

    def _is_in_python(self, row: int) -> bool:
        return not self.records[row, Copy.HEAP // WORD]

    def install(self, image: Image, ids: np.ndarray) -> None:
        record, heap = (
            np.frombuffer(image.record, np.int64).copy(),
            np.frombuffer(image.heap + bytes(1), np.uint8),
        )
        record[Copy.HEAP // WORD], record[Copy.HEAP_TOP // WORD] = HEAP, HEAP + len(image.heap)
        records = np.tile(record, (len(ids), 1))
        own = slice(Copy.STATE // WORD, Copy.OBJECTS // WORD)
        records[:, own] = self.records[ids, own]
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
            self.restore(self.save(ids), ids)  # for the checkpoints

    def _address(self, rows: Any) -> Any:
        return self.records.ctypes.data + rows * self.records.strides[0]

    def adopt(self, row: int, twin: Twin) -> None:
        """Takes a copy's state from Python, where the code can hold it."""
        self.twins[row], ids = twin, np.array([row])
        try:
            if not self.is_compiled:
                return self._manage(RELEASE, ids)
            with self._generators_of(twin):
                twin.image = self.build.encode(twin.env)
            self.install(twin.image, ids)
            self.misfits.pop(row, None)
        except (Mismatch, Unsupported, RecursionError):
            self._manage(RELEASE, ids)
            self.misfits[row] = None

    @contextmanager
    def _generators_of(self, twin: Twin) -> Iterator[None]:
        if not (self.build.uses_global_generators or twin.generators):
            yield
            return
        outer = global_states()
        if twin.generators:
            set_global_states(twin.generators)
        else:
            np.random.seed(secrets.randbits(32))
            random.seed(secrets.randbits(64))
        try:
            yield
        finally:
            twin.generators = global_states()
            set_global_states(outer)

    def twin(self, row: int) -> Twin:
        """The copy as Python objects, brought up to date."""
        twin = self.twins[row] or self._new_twin()
        if twin.is_borrowed:
            twin = self._duplicate(twin)
        self.twins[row] = twin
        if not self._is_in_python(row):
            assert twin.image
            with self._generators_of(twin), deep_recursion():
                Decoder(
                    self.build.placement, self._address(row), twin.image.twins, twin.image.anchors
                ).decode()
        return twin

    def _new_twin(self) -> Twin:
        pristine = Twin(self.build.template, self.build.pristine)
        try:
            image = self.build.encode(env := self._factory())
            if [site for _, site in image.anchors] == [site for _, site in self.build.pristine.anchors]:
                return Twin(env, image)
        except Mismatch:
            pass
        return self._duplicate(pristine)

    def _duplicate(self, twin: Twin) -> Twin:
        image, facts = twin.image or Image(bytearray()), self.build.facts

        def is_shared(thing: Any) -> bool:
            is_global = any(thing is generator for generator in GLOBAL_GENERATORS)
            return (
                is_global
                or id(thing) in self.build.shared
                or (id(thing) in facts.changes and id(thing) not in facts.own)
            )

        with deep_recursion():
            env, twins, anchored = duplicate(
                (twin.env, list(image.twins.values()), [x for x, _ in image.anchors]), is_shared
            )
        anchors = [(thing, site) for thing, (_, site) in zip(anchored, image.anchors, strict=True)]
        return Twin(
            env,
            replace(image, twins=dict(zip(image.twins, twins, strict=True)), anchors=anchors),
            twin.generators,
        )

    @contextmanager
    def in_python(self, row: int) -> Iterator[Any]:
        """Lends the copy's env. Whatever is done to it counts."""
        twin, word = self.twin(row), self.records[row, Copy.ENTROPY // WORD :].view(np.uint64)

        def entropy(bits: int) -> int:
            with np.errstate(over="ignore"):
                word[0], drawn = next_entropy(word[0])
            return drawn

        system, np.random.bit_generator.randbits = np.random.bit_generator.randbits, entropy  # type: ignore[attr-defined]
        try:
            with self._generators_of(twin):
                yield twin.env
        finally:
            np.random.bit_generator.randbits = system  # type: ignore[attr-defined]
            self.adopt(row, twin)

    @contextmanager
    def reseeded(self, row: int, seed: int) -> Iterator[Any]:
        """Lends the copy's env, with new bits in every random generator that it draws from."""
        with self.in_python(row) as env:
            shared, rng = self.build.shared, np.random.default_rng(seed)
            own = [thing for key, thing in objects_in(env).items() if key not in shared]
            for thing in (*own, *(GLOBAL_GENERATORS if self.build.uses_global_generators else ())):
                if isinstance(thing, np.random.Generator):
                    thing.bit_generator.state = type(thing.bit_generator)(rng.integers(1 << 63)).state
                elif isinstance(thing, np.random.RandomState | random.Random):
                    thing.seed(int(rng.integers(1 << 32)))
            yield env

    def save(self, ids: np.ndarray) -> Saved:
        records = self.records[ids]
        sizes = records[:, Copy.HEAP_TOP // WORD] - records[:, Copy.HEAP // WORD]
        heaps, starts = np.empty(sizes.sum() + 1, np.uint8), sizes.cumsum() - sizes
        self._manage(SAVE, ids, starts + heaps.ctypes.data)
        twins = [self.twins[row] for row in ids.tolist()]
        for twin in filter(None, twins):
            twin.is_borrowed = True
        observed = [self.memory[column][ids] for column in self.job.observations.columns]
        return Saved(self.build, records, self._address(ids), heaps, starts, twins, observed)

    def restore(self, saved: Saved, ids: np.ndarray) -> None:
        rows = np.arange(len(ids)) % len(saved)
        for column, values in zip(self.job.observations.columns, saved.observed, strict=True):
            self.memory[column][ids] = values[rows]
        own = slice(Copy.STATE // WORD, Copy.OBJECTS // WORD)
        self.records[ids, own] = saved.records[rows, own]
        if saved.build is not self.build or not self.is_compiled:
            source = Copies(saved.build, len(saved), self._factory)
            source.restore(saved, np.arange(len(saved)))
            for row, at in zip(ids.tolist(), rows.tolist(), strict=True):
                self.adopt(row, source._duplicate(source.twin(at)))
            return
        is_compiled = saved.records[rows, Copy.HEAP // WORD] != 0
        chosen = rows[is_compiled]
        self._install(
            ids[is_compiled],
            saved.records,
            chosen,
            saved.addresses[chosen],
            saved.heaps.ctypes.data + saved.starts[chosen],
        )
        self._manage(RELEASE, ids[~is_compiled])
        if any(saved.twins) or any(self.twins):
            for row, at in zip(ids.tolist(), rows.tolist(), strict=True):
                self.twins[row] = saved.twins[at]

    def reset(self, ids: np.ndarray, seeds: np.ndarray) -> None:
        self.play(self._order(RESET, ids, WORD), seeds, ids)

    def step(self, form: int, actions: np.ndarray) -> None:
        self.play(self._steps[form], actions, None)

    def step_some(self, actions: np.ndarray, ids: np.ndarray) -> None:
        self.play(self._order(STEP, ids, self.job.forms[0].dtype.itemsize), actions, ids)

    def play(self, order: np.ndarray, data: np.ndarray, ids: np.ndarray | None) -> None:
        try:
            is_alone = len(self._workers) == 1
            if self._run(self._context, order, data) if is_alone else self._run_on_threads(order, data):
                self._finish_in_python(order, data, ids)
        except BaseException:
            self._rewind_failures()
            self.job.infos.forget(self.memory, slice(None))
            raise
        finally:
            if self._effects:
                self._let_effects_happen()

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

    def _let_effects_happen(self) -> None:
        waiting, self._effects[:] = sorted(self._effects, key=lambda effect: effect[0]), []
        for _, effect, values in waiting:
            effect.happen(values)

    def _rewind_failures(self) -> dict[int, int]:
        failed = np.flatnonzero(self._statuses)
        statuses = dict(zip(failed.tolist(), self._statuses[failed].tolist(), strict=True))
        self._statuses[failed] = 0
        undone = set(self._address(failed).tolist())
        self._effects[:] = [effect for effect in self._effects if effect[0] not in undone]
        self._manage(REWIND, failed[self.records[failed, Copy.HEAP // WORD] != 0])
        self.job.infos.forget(self.memory, failed)
        return statuses

    def _finish_in_python(self, order: np.ndarray, data: np.ndarray, ids: np.ndarray | None) -> None:
        op, room = int(order[driver.OP // WORD]), len(self._workers[0].nursery)
        for row, status in self._rewind_failures().items():
            at = row if ids is None else int(np.flatnonzero(ids == row)[0])
            cause, place = status % (1 << CAUSE_BITS), self.build.place_of(status)
            if cause == NO_MEMORY:
                if len(self._workers[0].nursery) == room:  # an earlier copy may have made room already
                    self._grow_nurseries(row, place)
                one = np.array([row])
                self.play(self._order(op, one, order[driver.STRIDE // WORD]), data[at : at + 1], one)
            elif cause != INTERRUPTED:
                was_compiled = not self._is_in_python(row)
                if op == RESET:
                    self.reset_in_python(row, None if data[at] == NO_SEED else int(data[at]), None)
                else:
                    self._step_in_python(row, self.job.forms[op - STEP].action(data, at))
                self.exits[place] += was_compiled

    def _grow_nurseries(self, row: int, place: Place) -> None:
        if (size := 4 * len(self._workers[0].nursery)) > LARGEST_NURSERY:
            reason = f"copy {row} needs more than {LARGEST_NURSERY >> 30} GiB for one step and its state"
            raise MemoryError(f"{place._replace(reason=reason)}. With compiled=False there is no such limit")
        for worker in self._workers:
            worker.make_room(size)

    @contextmanager
    def _playing(self, row: int) -> Iterator[Any]:
        try:
            with self.in_python(row) as env:
                yield env
        except Exception as error:
            frames = [
                f
                for f in traceback.extract_tb(error.__traceback__)
                if f"{os.sep}luban{os.sep}" not in f.filename
            ]
            error.add_note(
                f"in copy {row}" + (f", at {frames[-1].filename}:{frames[-1].lineno}" if frames else "")
            )
            raise

    def _show(self, row: int, observation: Any, info: Any, has_ended: bool = False) -> None:
        self.job.observations.put(self.memory, row, observation)
        self.job.infos.put(self.memory, row, (), info)
        self.records[row, Copy.HAS_ENDED // WORD] = has_ended

    def reset_in_python(self, row: int, seed: int | None, options: Any) -> None:
        with self._playing(row) as env:
            if seed is not None and self.twins[row].generators:  # type: ignore[union-attr]
                np.random.seed(seed & 0xFFFFFFFF)
                random.seed(seed)
            self._show(row, *env.reset(seed=seed, options=options))

    def _step_in_python(self, row: int, action: Any) -> None:
        job, memory, has_ended = self.job, self.memory, self.records[row, Copy.HAS_ENDED // WORD]
        rewards, terminated, truncated = (
            memory[column] for column in (job.rewards, job.terminated, job.truncated)
        )
        with self._playing(row) as env:
            assert job.resets_next or not has_ended, "its episode has ended, so it must be reset first"
            if has_ended:
                rewards[row] = terminated[row] = truncated[row] = 0
                return self._show(row, *env.reset())
            observation, rewards[row], terminated[row], truncated[row], info = env.step(action)
            has_ended = terminated[row] or truncated[row]
            if not (has_ended and job.resets_at_once):
                return self._show(row, observation, info, has_ended)
            job.last_observations.put(memory, row, observation)
            job.infos.put(memory, row, ("final_info",), info)
            self._show(row, *env.reset())
