"""Arrays that start on a cache line: no vector store then straddles two, and JAX reads them with no copy."""

import math
from typing import Any

import numpy as np

CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)
