"""Gives each copy of an env its own streams behind the global `random` and `np.random`."""

import ctypes
import hashlib
import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

MT19937_BYTES = 625 * 4  # its words, and its place among them
legacy: Any = np.random  # NumPy's stubs leave out the functions that swap its generator
PYTHONS: Any = random.random.__self__  # type: ignore[attr-defined]
PYTHONS_WORDS = (ctypes.c_char * MT19937_BYTES).from_address(id(PYTHONS) + object.__basicsize__)


@contextmanager
def callers_streams_kept() -> Iterator[None]:
    generator, state = legacy.get_bit_generator(), random.getstate()
    try:
        yield
    finally:
        legacy.set_bit_generator(generator)
        random.setstate(state)


def seed_from_globals() -> int:
    """For what an env draws before its first seed. It follows the caller's seeds, and leaves them alone."""
    states = pickle.dumps((random.getstate(), np.random.get_state(legacy=False)))
    return int.from_bytes(hashlib.sha256(states).digest()[:3])


class OwnStreams:
    """A context for use inside `callers_streams_kept`. It copies raw bytes, as `setstate` is slow."""

    def __init__(self, seed: int) -> None:
        self._generator = np.random.MT19937(0)
        self._words = (ctypes.c_char * MT19937_BYTES).from_address(self._generator.ctypes.state_address)
        self._with_spare_normal: Any = None  # NumPy makes normals in pairs, and a swap drops the second
        legacy.set_bit_generator(self._generator)
        self.seed(seed)
        self._keep_pythons()

    def seed(self, seed: int) -> None:
        np.random.seed(seed if seed < 1 << 32 else [seed >> 32 & 0xFFFFFFFF, seed & 0xFFFFFFFF])
        random.seed(int(seed))

    def __enter__(self) -> None:
        legacy.set_bit_generator(self._generator)
        if self._with_spare_normal:
            np.random.set_state(self._with_spare_normal)
        self._words_before = self._words.raw
        PYTHONS_WORDS.raw, PYTHONS.gauss_next = self._pythons

    def __exit__(self, *error: object) -> None:
        if self._with_spare_normal or self._words_before != self._words.raw:
            state = np.random.get_state(legacy=False)
            self._with_spare_normal = state if state["has_gauss"] else None
        self._keep_pythons()

    def _keep_pythons(self) -> None:
        self._pythons = PYTHONS_WORDS.raw, PYTHONS.gauss_next
