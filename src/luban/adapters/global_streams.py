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
    """A context for use inside `callers_streams_kept`. A state is slow to read, so only a change is."""

    def __init__(self, seed: int) -> None:
        self._generator = np.random.MT19937(0)
        self._address = self._generator.ctypes.state_address
        self._with_spare_normal: Any = None  # NumPy makes normals in pairs, and a swap drops the second
        legacy.set_bit_generator(self._generator)
        self.seed(seed)
        self._keep(random.getstate())

    def seed(self, seed: int) -> None:
        np.random.seed(seed if seed < 1 << 32 else [seed >> 32 & 0xFFFFFFFF, seed & 0xFFFFFFFF])
        random.seed(int(seed))

    def __enter__(self) -> None:
        legacy.set_bit_generator(self._generator)
        if self._with_spare_normal:
            np.random.set_state(self._with_spare_normal)
        self._words = ctypes.string_at(self._address, MT19937_BYTES)
        random.setstate(self._state)

    def __exit__(self, *error: object) -> None:
        if self._with_spare_normal or self._words != ctypes.string_at(self._address, MT19937_BYTES):
            state = np.random.get_state(legacy=False)
            self._with_spare_normal = state if state["has_gauss"] else None
        # One draw tells whether `random` has moved, and is then put back.
        if random.getrandbits(32) != self._next_word or self._state[2] is not None:
            version, words, spare = random.getstate()
            self._keep((version, (*words[:-1], words[-1] - 1), spare))

    def _keep(self, state: Any) -> None:
        random.setstate(state)
        self._state, self._next_word = state, random.getrandbits(32)
