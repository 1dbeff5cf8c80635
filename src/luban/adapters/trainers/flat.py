"""Any Luban observation as one vector of floats, which is all that a library's stock networks take."""

from typing import Any

import numpy as np
from gymnasium import spaces

from luban.errors import InputError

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
    if isinstance(space, spaces.Dict):
        return np.concatenate([flattened(part, observations[key]) for key, part in space.items()], axis=1)
    if isinstance(space, spaces.Discrete):
        return (observations[:, None] == np.arange(space.n)).astype(np.float32)
    return observations.reshape(len(observations), spaces.flatdim(space)).astype(np.float32, copy=False)
