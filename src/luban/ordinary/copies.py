"""Steps the copies. A step that compiled code cannot finish is undone, and taken by Python."""

import os
import random
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from luban.compiler.emitting.module import CAUSE_BITS, INTERRUPTED, NO_MEMORY, Place
from luban.compiler.memory.layout import WORD, Copy
from luban.ordinary import driver
from luban.ordinary.build import Build
from luban.ordinary.driver import NO_SEED, RESET, REWIND, STEP
from luban.ordinary.instances import (
    GLOBAL_GENERATORS,
    objects_in,
)
from luban.ordinary.snapshots import Snapshots


class Copies(Snapshots):
    def __init__(self, build: Build, count: int, factory: Callable[[], Any], threads: int = 1) -> None:
        super().__init__(build, count, factory, threads)
        self.exits: Counter[Place] = Counter()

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
