"""Output arrays that the caller may keep."""

import math
import sys

import numpy as np

from luban.engine.blueprint import Column

LARGE_BYTES = 1 << 16
SPARE_BUFFERS = 3


class Recycler:
    """Reuses a large buffer once nothing refers to it, as new memory costs a page fault every 4 kB."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._shape, self._dtype = shape, dtype
        self._buffers = [np.empty(shape, dtype)]
        self._unused_count = self._references(0)

    def _references(self, index: int) -> int:
        return sys.getrefcount(self._buffers[index])

    def take(self) -> np.ndarray:
        for index in range(len(self._buffers)):
            if self._references(index) == self._unused_count:
                return self._buffers[index].view()  # a view refers to its buffer for as long as it lives
        self._buffers = [np.empty(self._shape, self._dtype), *self._buffers[: SPARE_BUFFERS - 1]]
        return self._buffers[0].view()


class Outputs:
    def __init__(self, columns: list[Column], count: int) -> None:
        self._columns = columns
        self._full = [((count, *column.shape), column.dtype) for column in columns]
        if any(math.prod(shape) * dtype.itemsize >= LARGE_BYTES for shape, dtype in self._full):
            self._recyclers = [Recycler(*spec) for spec in self._full]
            self.for_all = self._recycled  # type: ignore[method-assign]

    def for_all(self) -> list[np.ndarray]:
        empty = np.empty
        return [empty(shape, dtype) for shape, dtype in self._full]

    def _recycled(self) -> list[np.ndarray]:
        return [recycler.take() for recycler in self._recyclers]

    def for_some(self, rows: int) -> list[np.ndarray]:
        return [np.empty((rows, *column.shape), column.dtype) for column in self._columns]
