"""Splits a call over threads when it holds enough work to repay the hand-off."""

import os
from concurrent.futures import ThreadPoolExecutor, wait
from functools import reduce
from operator import or_
from time import perf_counter
from typing import Any

import numpy as np

from luban.engine.contract import END_ROW, FLAGS, OP, Flag, Result, order

SECONDS_PER_THREAD = 100e-6  # a hand-off costs about half of this


class Team:
    """A runner that hands whole blocks of copies to several threads. Copies never affect one another."""

    def __init__(self, kernel: Any, threads: int) -> None:
        self._kernel, self._run, self._threads, self._lanes = kernel, kernel.run, threads, kernel.lanes
        self._pool: ThreadPoolExecutor | None = None
        self._pool_owner = 0
        self._seconds_per_row: dict[int, float] = {}  # by operation, on one thread

    def run(self, whole: np.ndarray, *arguments: Any) -> int:
        op, rows, flags = int(whole[OP]), int(whole[END_ROW]), int(whole[FLAGS])
        helpful = min(self._threads, int(rows * self._seconds_per_row.get(op, 0) / SECONDS_PER_THREAD), rows)
        if helpful < 2:
            return self._timed(whole, rows, arguments)
        if flags & Flag.CHECK and self._run(order(op, 0, rows, Flag.CHECK | Flag.CHECK_ONLY), *arguments):
            return Result.REFUSED
        share = -(-rows // (helpful * self._lanes)) * self._lanes
        flags = flags & ~Flag.CHECK | Flag.RELEASE_GIL
        own, *others = [order(op, first, min(first + share, rows), flags) for first in range(0, rows, share)]
        if self._pool is None or self._pool_owner != os.getpid():  # a pool does not survive a fork
            self._pool, self._pool_owner = ThreadPoolExecutor(self._threads - 1, "luban"), os.getpid()
        futures = [self._pool.submit(self._run, other, *arguments) for other in others]
        try:
            return reduce(or_, (future.result() for future in futures), self._timed(own, share, arguments))
        except BaseException:
            with self._kernel.halted():
                wait(futures)
            raise

    def _timed(self, share: np.ndarray, rows: int, arguments: tuple[Any, ...]) -> int:
        started = perf_counter()
        result = self._run(share, *arguments)
        self._seconds_per_row[int(share[OP])] = (perf_counter() - started) / max(rows, 1)
        return result

    def close(self) -> None:
        if self._pool and self._pool_owner == os.getpid():
            self._pool.shutdown()
        self._pool = None
