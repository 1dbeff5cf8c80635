"""Any observation as one vector of floats, which is all that a library's stock networks take."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from luban.errors import InputError
from luban.spaces.masks import choice_counts
from luban.spaces.nesting import part_at, simple_spaces

MOST_FEATURES = 1 << 20


def is_flat(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype == np.float32


def flat_space(space: spaces.Space) -> spaces.Box:
    if (width := spaces.flatdim(space)) > MOST_FEATURES:
        raise InputError(
            f"as one vector this observation has {width:,} numbers, and the limit is {MOST_FEATURES:,}. "
            "Observe its discrete fields as numbers, or pass flatten=False and bring a network of your own"
        )
    box: Any = spaces.flatten_space(space)
    return spaces.Box(box.low.astype(np.float32), box.high.astype(np.float32))


def flattened(space: Any, observations: Any) -> np.ndarray:
    """`gymnasium.spaces.flatten` for a whole batch at once."""
    columns = []
    for path, simple in simple_spaces(space):
        numbers = np.reshape(part_at(observations, path), (-1, math.prod(simple.shape)))
        if isinstance(simple, spaces.Discrete | spaces.MultiDiscrete):
            starts, counts = np.ravel(simple.start), choice_counts(simple)
            columns += [
                row[:, None] - start == np.arange(n)
                for row, start, n in zip(numbers.T, starts, counts, strict=True)
            ]
        else:
            columns.append(numbers)
    return (columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)).astype(
        np.float32, copy=False
    )
