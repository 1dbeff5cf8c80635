"""Numbers the rows of a table of action values."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from luban.errors import InputError
from luban.spaces.leaves import Arrays, Leaf, join
from luban.training.policies.spec import Interface

Discretiser = Callable[[Any], Any]  # from a batch of observations to a state for each


def _levels(leaf: Leaf, bins: int) -> list[int] | None:
    if leaf.discrete:
        return leaf.counts()
    if not all(abs(bound) < 1e9 for bound in leaf.low + leaf.high):
        return None
    if not leaf.dtype.startswith("float"):
        return [min(count, bins or count) for count in leaf.counts()]
    return [bins] * leaf.size if bins else None


def count_states(interface: Interface, bins: int = 0) -> int | None:
    """How many states there are, with each Box number cut into `bins`; None where there is no end to them."""
    levels = [_levels(leaf, bins) for leaf in interface.observations]
    return None if None in levels else math.prod(math.prod(counts) for counts in levels if counts)


def state_numbers(xp: Any, interface: Interface, bins: int, obs: Arrays) -> Any:
    state, stride = 0, 1
    for leaf, array in zip(interface.observations, obs, strict=True):
        low, gain, top, strides, states = _ruler(leaf, bins)
        level = (array.reshape(-1, leaf.size).astype(np.float64) - low) * gain
        level = xp.minimum(xp.maximum(level, 0.0), top).astype(np.int64)
        state = (level * (stride * strides)).sum(1) + state
        stride *= states
    return state


@lru_cache(maxsize=256)
def _ruler(leaf: Leaf, bins: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    counts = np.array(_levels(leaf, bins))
    low, high = leaf.bounds()
    span = np.maximum(high - low, 1e-30) if leaf.dtype.startswith("float") else high - low + 1
    return low, counts / span, counts - 1.0, np.cumprod(counts) // counts, int(counts.prod())


def discretised(discretise: Discretiser, interface: Interface, obs: Arrays, num_states: int) -> np.ndarray:
    states = np.asarray(discretise(join(interface.observations, obs)))
    if states.shape != (len(obs[0]),) or states.dtype.kind not in "biu":
        raise InputError(
            f"the discretiser must give one whole number for each observation of a batch, but for "
            f"{len(obs[0])} it gave {states.dtype} of shape {states.shape}"
        )
    if states.min() < 0 or states.max() >= num_states:
        worst = states.min() if states.min() < 0 else states.max()
        raise InputError(
            f"the discretiser gave the state {int(worst)}, but num_states allows 0 to {num_states - 1}"
        )
    return states.astype(np.int64)
