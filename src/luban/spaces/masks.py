"""Finds the action mask of any env, and draws an action that it allows.

An env may give its mask in `info`, in a dict observation, or by an `action_masks()` method. Here a mask is
one flat array of booleans: the choices of each discrete part of the action space, end to end.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from luban.errors import InputError

MASK_KEY = "action_mask"
MaskMethod = Callable[[], Any]


def mask_method(env: gym.Env) -> MaskMethod | None:
    """The env's `action_masks`, under any wrappers."""
    return env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None


def masks_given(
    observation: Any, info: Any, method: MaskMethod | None, space: Any = None
) -> Iterator[tuple[str, np.ndarray]]:
    """Each place that holds a mask, best first, with its flags in the env's own dtype."""
    for name, holder in (("info", info), ("obs", observation)):
        if isinstance(holder, dict) and holder.get(MASK_KEY) is not None:
            yield f"{name}[{MASK_KEY!r}]", flags_of(holder[MASK_KEY], space)
    if method and (mask := method()) is not None:
        yield "action_masks()", flags_of(mask, space)


def mask_of(observation: Any, info: Any, method: MaskMethod | None, space: Any = None) -> np.ndarray | None:
    """The mask of the present step, or None where the env gives none."""
    for _, flags in masks_given(observation, info, method, space):
        return flags.astype(bool)
    return None


def flags_of(mask: Any, space: Any) -> np.ndarray:
    """A flat mask from any of the forms that Gymnasium's `space.sample` takes."""
    if mask is None:
        return np.ones(sum(choice_counts(space)), np.int8)
    if isinstance(mask, Mapping):
        parts = space.items() if isinstance(space, Mapping) else dict.fromkeys(mask).items()
        return np.concatenate([flags_of(mask.get(key), part) for key, part in parts])
    if isinstance(space, spaces.MultiBinary) and np.size(mask) == np.prod(space.shape):
        forced = np.ravel(mask)  # 0 and 1 force that value, and 2 leaves it free
        return np.column_stack([forced != 1, forced != 0]).ravel()
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):  # a row for each part
        is_aligned = isinstance(space, spaces.Tuple | tuple) and len(space) == len(mask)
        return np.concatenate([flags_of(row, space[i] if is_aligned else None) for i, row in enumerate(mask)])
    return np.ravel(mask)


def choice_counts(space: spaces.Space) -> list[int]:
    """The number of choices in each discrete part."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, Mapping) else space
        return [count for part in parts for count in choice_counts(part)]
    if isinstance(space, spaces.MultiBinary):
        return [2] * int(np.prod(space.shape))
    return np.ravel(getattr(space, "nvec", getattr(space, "n", []))).tolist()


def sample_legal(space: spaces.Space, mask: np.ndarray | None) -> Any:
    """A random action that `mask` allows, drawn from the space's own generator."""
    if mask is None or not (counts := choice_counts(space)):
        return space.sample()
    if mask.size != sum(counts):
        raise InputError(f"the action mask has {mask.size} flags, but {space} has {sum(counts)} choices")
    return _sample(space, iter(np.split(mask, np.cumsum(counts))))


def _sample(space: Any, rows: Iterator[np.ndarray]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _sample(part, rows) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_sample(part, rows) for part in space)
    allowed = [np.flatnonzero(next(rows)) for _ in choice_counts(space)]
    if not allowed:
        return space.sample()
    picks = [space.np_random.choice(legal) if legal.size else 0 for legal in allowed]
    return (np.reshape(picks, space.shape) + getattr(space, "start", 0)).astype(space.dtype)[()]


class MaskKeeper(gym.Wrapper):
    """Remembers the last observation and info, so that the mask can be asked for at any time."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._method = mask_method(env)

    def reset(self, **arguments: Any) -> Any:
        self._last: Any = self.env.reset(**arguments)
        return self._last

    def step(self, action: Any) -> Any:
        self._last = self.env.step(action)
        return self._last

    def mask(self) -> np.ndarray | None:
        return mask_of(self._last[0], self._last[-1], self._method, self.action_space)

    def sample_action(self) -> Any:
        return sample_legal(self.action_space, self.mask())
