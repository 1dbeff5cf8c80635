"""Output arrays that the caller may keep."""

import math
from sys import getrefcount

import numpy as np

from luban.engine.contract import Column
from luban.engine.memory.aligned import aligned_zeros

LARGE_BYTES = 1 << 15
SPARE_BUFFERS = 3


class Outputs:
    """A large buffer is used again once nothing refers to it, as new memory costs a page fault every 4 kB."""

    def __init__(self, columns: list[Column], count: int) -> None:
        self._columns = columns
        self._full = [((count, *column.shape), column.dtype) for column in columns]
        if any(math.prod(shape) * dtype.itemsize >= LARGE_BYTES for shape, dtype in self._full):
            self._pools = [[aligned_zeros(*spec)] for spec in self._full]
            buffer = self._pools[0][0]
            self._unused_count = getrefcount(buffer.base)  # every view of a buffer refers to its base
            self.for_all = self._recycled  # type: ignore[method-assign]

    def for_all(self) -> list[np.ndarray]:
        empty = np.empty
        return [empty(shape, dtype) for shape, dtype in self._full]

    def _recycled(self) -> list[np.ndarray]:
        rows, unused_count = [], self._unused_count
        for pool in self._pools:
            for buffer in pool:
                if getrefcount(buffer.base) == unused_count:
                    break
            else:
                buffer = aligned_zeros(buffer.shape, buffer.dtype)
                pool[:] = [buffer, *pool[: SPARE_BUFFERS - 1]]
            rows.append(buffer.view())
        return rows

    def for_some(self, rows: int) -> list[np.ndarray]:
        return [np.empty((rows, *column.shape), column.dtype) for column in self._columns]
