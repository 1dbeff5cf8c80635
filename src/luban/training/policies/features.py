"""Turns observations into a network's input: one-hot choices, standardised numbers and grids."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from luban.spaces.leaves import Arrays, Leaf, storage_for, take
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
    if np.dtype(leaf.dtype).kind in "iu" and len(leaf.shape) >= 2 and 2 <= high - low < MOST_TILE_KINDS:
        return np.arange(low, high + 1, dtype=np.float32)
    return None


def is_one_hot(leaf: Leaf) -> bool:
    return leaf.discrete or tile_kinds(leaf) is not None


def width(leaf: Leaf) -> int:
    """How many inputs the leaf becomes."""
    kinds = tile_kinds(leaf)
    return sum(leaf.counts()) if leaf.discrete else leaf.size * (1 if kinds is None else len(kinds))


def is_convolved(spec: PolicySpec, leaf: Leaf) -> bool:
    return spec.convolve and is_grid(leaf)


def flat_leaves(spec: PolicySpec) -> list[Leaf]:
    return [leaf for leaf in spec.interface.observations if not is_convolved(spec, leaf)]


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
    return tuple(
        (array.astype(np.float64) - np.reshape(origin, leaf.shape)).astype(np.float32) if origin else array
        for leaf, array, origin in zip(spec.interface.observations, obs, spec.origins, strict=True)
    )


def vector(xp: Any, spec: PolicySpec, obs: Arrays) -> Any:
    """Every leaf that no convolution reads, as [rows, features]."""
    parts = []
    for leaf, array in zip(spec.interface.observations, obs, strict=True):
        if is_convolved(spec, leaf):
            continue
        numbers = array.reshape(-1, leaf.size).astype(np.float32)
        if leaf.discrete:
            counts, starts = leaf.counts(), leaf.bounds()[0]
            values = np.concatenate([start + np.arange(n) for start, n in zip(starts, counts, strict=True)])
            spread = numbers if leaf.size == 1 else xp.take(numbers, np.arange(leaf.size).repeat(counts), 1)
            numbers = xp.equal(spread, values.astype(np.float32)).astype(np.float32)
        elif (kinds := tile_kinds(leaf)) is not None:
            flags = xp.equal(numbers.reshape(-1, leaf.size, 1), kinds)
            numbers = flags.astype(np.float32).reshape(-1, width(leaf))
        parts.append(numbers)
    return parts[0] if len(parts) == 1 else xp.concatenate(parts, 1)


def standardised(xp: Any, spec: PolicySpec, scales: dict[str, Any], obs: Arrays) -> Any:
    numbers = vector(xp, spec, obs)
    if not spec.normalise:
        return numbers
    return xp.minimum(xp.maximum((numbers - scales["mean"]) * scales["scale"], -CLIP), CLIP)


def image(xp: Any, leaf: Leaf, array: Any) -> Any:
    """A grid as [rows, height, width, channels], in about [0, 1]."""
    shape = (*leaf.shape, 1)[:3]
    grid = array.reshape(-1, *shape).astype(np.float32)
    if shape[0] < min(shape[1:]):  # channels first
        grid, shape = xp.transpose(grid, (0, 2, 3, 1)), (*shape[1:], shape[0])
    if (kinds := tile_kinds(leaf)) is not None:
        flags = xp.equal(grid.reshape(-1, *shape, 1), kinds).astype(np.float32)
        return flags.reshape(-1, *shape[:2], shape[2] * len(kinds))
    low, high = min(leaf.low), max(leaf.high)
    return (grid - low) * (1 / (high - low)) if 0 < high - low < 1e6 else grid


def image_shape(leaf: Leaf) -> Sequence[int]:
    return image(np, leaf, storage_for([leaf], 1)[0]).shape[1:]


class Normaliser:
    """The running mean and spread of each measured feature."""

    def __init__(self, spec: PolicySpec) -> None:
        self.spec = spec
        leaves = flat_leaves(spec)
        self.measured = np.repeat([not is_one_hot(leaf) for leaf in leaves], [*map(width, leaves)]).astype(
            bool
        )
        size = len(self.measured)
        self.moments = np.zeros((3, size))  # count, mean, variance

    def update(self, obs: Arrays, rng: np.random.Generator) -> None:
        if not (self.spec.normalise and self.measured.any()):
            return
        if len(obs[0]) > (most := min(ROWS_SAMPLED, MOST_NUMBERS_SAMPLED // len(self.measured))):
            obs = take(obs, rng.integers(len(obs[0]), size=most))
        numbers = vector(np, self.spec, obs).astype(float)
        count, mean, variance = self.moments
        share = len(numbers) / (count + len(numbers))
        shift = numbers.mean(0) - mean
        variance = (1 - share) * (variance + share * shift**2) + share * numbers.var(0)
        self.moments = np.array([count + len(numbers), mean + share * shift, variance])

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
