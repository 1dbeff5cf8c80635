"""Turns observations into a network's input: one-hot choices, standardised numbers, sets and grids."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from luban.spaces.leaves import Arrays, Leaf, storage_for, take
from luban.spaces.text import code_of
from luban.training.policies.sets import EntitySet
from luban.training.policies.spec import PolicySpec

CLIP = 5.0  # standard deviations
MOST_TILE_KINDS = 16
ROWS_SAMPLED = 2048
MOST_NUMBERS_SAMPLED = 1 << 23
FAR_FROM_ZERO = 1 << 16  # beyond this, float32 takes steps of about a hundredth or more


def is_grid(leaf: Leaf) -> bool:
    """Whether a convolution could read the leaf."""
    whole = np.dtype(leaf.dtype).kind in "biu"
    two_sides = len(leaf.shape) in (2, 3) and sorted(leaf.shape)[-2] >= 3
    return not leaf.discrete and two_sides and (whole or len(leaf.shape) == 3)


def tile_kinds(leaf: Leaf) -> np.ndarray | None:
    """The codes in a grid of a few kinds of tile, whose order means nothing."""
    low, high = min(leaf.low), max(leaf.high)
    if leaf.kinds:
        return np.arange(leaf.kinds, dtype=np.float32)
    if np.dtype(leaf.dtype).kind in "iu" and len(leaf.shape) >= 2 and 2 <= high - low < MOST_TILE_KINDS:
        return np.arange(low, high + 1, dtype=np.float32)
    return None


def _tiles(xp: Any, leaf: Leaf, kinds: np.ndarray, numbers: Any) -> Any:
    """From [..., 1] to a flag for each kind. Where there may be more kinds, one number tells those apart."""
    flags = xp.equal(numbers, kinds).astype(np.float32)
    if not leaf.kinds:
        return flags
    beyond = xp.maximum(numbers - kinds[-1], 0.0)
    return xp.concatenate([flags, beyond / (beyond + 4.0) * 4.0], len(flags.shape) - 1)


def is_one_hot(leaf: Leaf) -> bool:
    return leaf.discrete or leaf.text or tile_kinds(leaf) is not None


def width(leaf: Leaf) -> int:
    """How many inputs the leaf becomes."""
    if leaf.text or leaf.discrete:
        return len(leaf.cues) if leaf.text else sum(leaf.counts())
    return leaf.size * (1 if (kinds := tile_kinds(leaf)) is None else len(kinds) + bool(leaf.kinds))


def is_convolved(spec: PolicySpec, leaf: Leaf) -> bool:
    index = spec.interface.observations.index(leaf)
    return spec.convolve and is_grid(leaf) and _outside_sets(spec, index) is None


def _outside_sets(spec: PolicySpec, index: int) -> list[slice] | None:
    """The stretches of a leaf that belong to no set, or None if that is all of it."""
    edges = sorted(
        edge
        for entities in spec.interface.sets
        for block in entities.blocks
        for edge in (block.start, block.start + block.width * entities.count)
        if block.leaf == index
    )
    ends = zip([0, *edges[1::2]], [*edges[::2], spec.interface.observations[index].size], strict=True)
    return [slice(start, stop) for start, stop in ends if start < stop] if edges else None


def _flat_parts(spec: PolicySpec) -> Iterator[tuple[int, Leaf, slice | None]]:
    for index, leaf in enumerate(spec.interface.observations):
        if (stretches := _outside_sets(spec, index)) is not None:
            yield from ((index, replace(leaf, shape=(part.stop - part.start,)), part) for part in stretches)
        elif not is_convolved(spec, leaf):
            yield index, leaf, None


def flat_leaves(spec: PolicySpec) -> list[Leaf]:
    """What is left beside grids and sets."""
    return [leaf for _, leaf, _ in _flat_parts(spec)]


def origins_of(leaves: Sequence[Leaf], first: Arrays) -> tuple[tuple[float, ...], ...]:
    """The first readings of 64-bit numbers that lie far from zero, such as clocks and balances."""
    origins = []
    for leaf, array in zip(leaves, first, strict=True):
        readings = array[0].ravel().astype(float)
        is_wide = leaf.dtype.endswith("64") and not (is_one_hot(leaf) or is_grid(leaf))
        far = is_wide & (np.abs(readings) > FAR_FROM_ZERO)
        origins.append(tuple(np.where(far, readings, 0).tolist()) if far.any() else ())
    return tuple(origins) if any(origins) else ()


def centred(spec: PolicySpec, obs: Arrays) -> Arrays:
    """The env's observations as a network takes them: in float32, a clock would lose its seconds."""
    if not spec.origins:
        return obs
    moved = tuple(
        (array.astype(np.float64) - np.reshape(origin, leaf.shape)).astype(np.float32) if origin else array
        for leaf, array, origin in zip(spec.interface.observations, obs, spec.origins, strict=False)
    )
    return moved + obs[len(moved) :]


def vector(xp: Any, spec: PolicySpec, obs: Arrays) -> Any:
    """The flat leaves, as [rows, features]."""
    parts = []
    for index, leaf, stretch in _flat_parts(spec):
        numbers = obs[index].reshape(-1, spec.interface.observations[index].size).astype(np.float32)
        numbers = numbers[:, stretch] if stretch else numbers
        if leaf.discrete:
            counts, starts = leaf.counts(), leaf.bounds()[0]
            values = np.concatenate([start + np.arange(n) for start, n in zip(starts, counts, strict=True)])
            spread = numbers if leaf.size == 1 else xp.take(numbers, np.arange(leaf.size).repeat(counts), 1)
            numbers = xp.equal(spread, values.astype(np.float32)).astype(np.float32)
        elif (kinds := tile_kinds(leaf)) is not None:
            numbers = _tiles(xp, leaf, kinds, numbers.reshape(-1, leaf.size, 1)).reshape(-1, width(leaf))
        elif leaf.text:
            places, codes = np.array([(place, code_of(piece)) for place, piece in leaf.cues]).T
            numbers = xp.equal(xp.take(numbers, places, 1), codes.astype(np.float32)).astype(np.float32)
        parts.append(numbers)
    return parts[0] if len(parts) == 1 else xp.concatenate(parts, 1)


def standardised(xp: Any, spec: PolicySpec, scales: dict[str, Any], obs: Arrays) -> Any:
    return _scaled(xp, spec, scales, vector(xp, spec, obs), slice(sum(map(width, flat_leaves(spec)))))


def _scaled(xp: Any, spec: PolicySpec, scales: dict[str, Any], numbers: Any, own: slice) -> Any:
    if not spec.normalise:
        return numbers
    return xp.minimum(xp.maximum((numbers - scales["mean"][own]) * scales["scale"][own], -CLIP), CLIP)


def entities(xp: Any, which: EntitySet, obs: Arrays) -> tuple[Any, Any]:
    """A set as [count, rows, width], and as [count, rows, 1] a one for each entity that is there."""
    parts = []
    for block in which.blocks:
        numbers = obs[block.leaf].reshape(-1, math.prod(obs[block.leaf].shape[1:])).astype(np.float32)
        own = numbers[:, block.start : block.start + which.count * block.width]
        parts.append(xp.transpose(own.reshape(-1, which.count, block.width), (1, 0, 2)))
    numbers = parts[0] if len(parts) == 1 else xp.concatenate(parts, 2)
    gaps = numbers - np.array(which.blank, np.float32)
    sign = (gaps * gaps).sum(2) if which.presence is None else gaps[:, :, which.presence : which.presence + 1]
    return numbers, xp.greater(sign, 1e-10).astype(np.float32).reshape(which.count, -1, 1)


def standardised_sets(xp: Any, spec: PolicySpec, scales: dict[str, Any], obs: Arrays) -> Iterator[Any]:
    """As `entities`, for each set. All the entities of one share their scales."""
    start = sum(map(width, flat_leaves(spec)))
    for which in spec.interface.sets:
        numbers, present = entities(xp, which, obs)
        yield _scaled(xp, spec, scales, numbers, slice(start, start := start + which.width)), present


def image(xp: Any, leaf: Leaf, array: Any) -> Any:
    """A grid as [rows, height, width, channels], in about [0, 1]."""
    shape = (*leaf.shape, 1)[:3]
    grid = array.reshape(-1, *shape).astype(np.float32)
    if shape[0] < min(shape[1:]):  # channels first
        grid, shape = xp.transpose(grid, (0, 2, 3, 1)), (*shape[1:], shape[0])
    if (kinds := tile_kinds(leaf)) is not None:
        flags = _tiles(xp, leaf, kinds, grid.reshape(-1, *shape, 1))
        return flags.reshape(-1, *shape[:2], width(leaf) // (shape[0] * shape[1]))
    low, high = min(leaf.low), max(leaf.high)
    return (grid - low) * (1 / (high - low)) if 0 < high - low < 1e6 else grid


def image_shape(leaf: Leaf) -> Sequence[int]:
    return image(np, leaf, storage_for([leaf], 1)[0]).shape[1:]


class Normaliser:
    """The running mean and spread of each measured feature."""

    def __init__(self, spec: PolicySpec) -> None:
        self.spec = spec
        leaves = flat_leaves(spec)
        measured = np.repeat([not is_one_hot(leaf) for leaf in leaves], [*map(width, leaves)])
        self.measured = np.r_[measured, np.ones(sum(each.width for each in spec.interface.sets))].astype(bool)
        size = len(self.measured)
        self.moments = np.zeros((3, size))  # count, mean, variance

    def update(self, obs: Arrays, rng: np.random.Generator) -> None:
        if not (self.spec.normalise and self.measured.any()):
            return
        spec = self.spec
        row = len(self.measured) + sum(each.count * each.width for each in spec.interface.sets)
        if len(obs[0]) > (most := min(ROWS_SAMPLED, MOST_NUMBERS_SAMPLED // row)):
            obs = take(obs, rng.integers(len(obs[0]), size=most))
        parts = [vector(np, spec, obs).astype(float)] if flat_leaves(spec) else []
        for numbers, present in (entities(np, each, obs) for each in spec.interface.sets):
            parts.append(numbers[(present > 0)[..., 0] | ~present.any()].astype(float))
        count, mean, variance = self.moments
        share = len(obs[0]) / (count + len(obs[0]))
        shift = np.concatenate([part.mean(0) for part in parts]) - mean
        seen = np.concatenate([part.var(0) for part in parts])
        variance = (1 - share) * (variance + share * shift**2) + share * seen
        self.moments = np.array([count + len(obs[0]), mean + share * shift, variance])

    def scales(self) -> dict[str, np.ndarray]:
        _, mean, variance = self.moments
        # A feature that has never varied is not magnified, so it does no harm when it first does.
        varies = self.measured & (variance > 1e-12 * mean**2)
        return {
            "mean": np.where(self.measured, mean, 0).astype(np.float32),
            "scale": (np.where(varies, variance, 1) ** -0.5).astype(np.float32),
        }

    def adopt(self, scales: dict[str, np.ndarray]) -> None:
        """Go on from a trained policy's scales, and change them only slowly."""
        count = np.full(len(self.measured), 100.0 * ROWS_SAMPLED)
        self.moments = np.array([count, scales["mean"], scales["scale"].astype(float) ** -2])
