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
from luban.spaces.nesting import Path, built, chosen, limits, simple_spaces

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


def batch_masks(envs: Any, observations: Any, info: Mapping[str, Any]) -> np.ndarray | None:
    """`mask_of` for a vector env, as [copies, flags]. A copy that gave no mask may do anything."""
    space, count = envs.single_action_space, envs.num_envs
    given, present = info.get(MASK_KEY), info.get(f"_{MASK_KEY}")
    if given is None and isinstance(observations, dict):
        given = observations.get(MASK_KEY)
    if given is None:
        try:
            given = envs.unwrapped.call("action_masks")
        except AttributeError:
            return None
    if isinstance(given, np.ndarray) and given.dtype != object and not isinstance(space, spaces.MultiBinary):
        flags = given.reshape(count, -1).astype(bool)
        return flags if present is None else flags | ~present[:, None]
    rows = [_row(given, index) if present is None or present[index] else None for index in range(count)]
    if all(row is None for row in rows):
        return None
    return np.array([flags_of(row, space) for row in rows], bool)


def _row(batched: Any, index: int) -> Any:
    if not isinstance(batched, Mapping):
        return batched[index]
    marks = {f"_{key}" for key in batched}
    return {
        key: _row(part, index)
        for key, part in batched.items()
        if key not in marks and (f"_{key}" not in batched or batched[f"_{key}"][index])
    }


def choice_counts(space: spaces.Space) -> list[int]:
    """The number of choices in each discrete part."""
    ends = [limits(simple) for _, simple in simple_spaces(space) if not isinstance(simple, spaces.Box)]
    return [count for low, high in filter(None, ends) for count in np.ravel(high - low + 1).tolist()]


def sample_legal(space: spaces.Space, mask: np.ndarray | None, rng: np.random.Generator) -> Any:
    """A random action that `mask` allows."""
    counts = choice_counts(space)
    if mask is None or not counts:
        mask = np.ones(sum(counts), bool)
    if mask.size != sum(counts):
        raise InputError(f"the action mask has {mask.size} flags, but {space} has {sum(counts)} choices")
    rows = iter(np.split(mask, np.cumsum(counts, dtype=int)))

    def draw(_: Path, simple: Any) -> Any:
        if allowed := [np.flatnonzero(next(rows)) for _ in choice_counts(simple)]:
            return chosen(simple, [legal[rng.integers(legal.size)] if legal.size else 0 for legal in allowed])
        simple.seed(int(rng.integers(1 << 31)))
        return simple.sample()

    return built(space, draw)
