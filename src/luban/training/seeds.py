"""Random streams that neighbouring seeds, training and evaluation never share."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np

MAX_COPIES = 1 << 20
BAND = 1 << 29  # four of them fit the signed 32-bit seed of an outside simulator


class Use(IntEnum):
    TRAINING = 0
    VALIDATION = 1  # chooses the best policy, so it cannot also measure it
    CONFIRMATION = 2
    EVALUATION = 3


def generator(seed: int, use: Use, *more: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(use, len(more), *more)))


def env_seed(seed: int, use: Use, *more: int) -> int:
    """Copy i is seeded with this plus i, so each use has a band, and a seed is scattered within it."""
    return use * BAND + int(generator(seed, use, 0, 0, *more).integers(BAND - MAX_COPIES))


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Makes an env repeatable even if it draws from `random` or `np.random`, and restores both after."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
