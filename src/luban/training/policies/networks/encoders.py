"""Encoders: each turns one part of an observation into a row of numbers, and knows nothing of actions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from luban.spaces.leaves import Arrays, Leaf
from luban.training.policies import features
from luban.training.policies.networks.layers import Backend, Layer, Weights
from luban.training.policies.spec import PolicySpec, Sensor

LARGEST_FINAL_MAP = 40  # cells


class Encoder(Protocol):
    width: int
    layers: dict[str, Layer]

    def __call__(self, backend: Backend, weights: Weights, scales: Weights, obs: Arrays) -> Any:
        """[rows, width]"""


class Flat:
    """The numbers that have no structure."""

    def __init__(self, spec: PolicySpec) -> None:
        self.spec, self.width = spec, sum(map(features.width, features.flat_leaves(spec)))
        self.layers: dict[str, Layer] = {}

    def __call__(self, backend: Backend, weights: Weights, scales: Weights, obs: Arrays) -> Any:
        return features.standardised(backend.xp, self.spec, scales, obs)


class Levels:
    """A flag for each whole value of the readings that have a few, as the cells of a board do.

    From one number for "theirs, empty, mine", plain layers learn patterns several times more slowly.
    """

    def __init__(self, index: int, leaf: Leaf, sensors: tuple[Sensor, ...]) -> None:
        self.index, self.size, flags = index, leaf.size, []
        for at, (low, high, is_scaled) in enumerate(sensors):
            if low.is_integer() and high.is_integer() and 2 <= high - low < features.MOST_TILE_KINDS:
                scale, shift = ((high - low) / 2, (high + low) / 2) if is_scaled else (1, 0)
                flags += [(at, scale, level - shift) for level in range(int(low), int(high) + 1)]
        self.width, self.places = len(flags), np.array([at for at, _, _ in flags], np.int64)
        _, self.scales, self.levels = np.array(flags, np.float32).reshape(-1, 3).T
        self.layers: dict[str, Layer] = {}

    def __call__(self, backend: Backend, weights: Weights, scales: Weights, obs: Arrays) -> Any:
        xp, numbers = backend.xp, obs[self.index].reshape(-1, self.size).astype(np.float32)
        gaps = xp.take(numbers, self.places, 1) * self.scales - self.levels
        return xp.maximum(gaps * gaps * -3.0 + 2.0, -1.0)  # 2 at the level, and -1 at the others


@dataclass(frozen=True)
class Convolution:
    kernel: int
    stride: int
    inputs: int  # channels
    shape: tuple[int, int, int]  # of the output


class Grid:
    """Convolutions over one leaf."""

    def __init__(self, index: int, leaf: Leaf) -> None:
        self.index, self.leaf = index, leaf
        self.steps = {f"grid{index}.{depth}": step for depth, step in enumerate(_convolutions(leaf))}
        self.layers = {
            name: Layer(step.kernel**2 * step.inputs, step.shape[2], uses=step.shape[0] * step.shape[1])
            for name, step in self.steps.items()
        }
        self.width = math.prod([*self.steps.values()][-1].shape)

    def __call__(self, backend: Backend, weights: Weights, scales: Weights, obs: Arrays) -> Any:
        grid, sides = features.image(backend.xp, self.leaf, obs[self.index]), features.image_shape(self.leaf)
        for name, step in self.steps.items():
            mixed = backend.layer(weights, name, _patches(backend.xp, grid, sides, step))
            grid, sides = backend.activate("relu", mixed).reshape(-1, *step.shape), step.shape
        return grid.reshape(-1, self.width)


def encoders_for(spec: PolicySpec) -> list[Encoder]:
    leaves = enumerate(spec.interface.observations)
    grids = [Grid(index, leaf) for index, leaf in leaves if features.is_convolved(spec, leaf)]
    sensors = enumerate(zip(spec.interface.observations, spec.interface.sensors or (), strict=False))
    levels = [Levels(index, *pair) for index, pair in sensors if spec.levels and _is_vector(pair[0])]
    return [encoder for encoder in list[Encoder]([Flat(spec), *grids, *levels]) if encoder.width]


def _is_vector(leaf: Leaf) -> bool:
    return len(leaf.shape) == 1 and not leaf.discrete


def _convolutions(leaf: Leaf) -> Iterator[Convolution]:
    """Layers that shrink a grid to a few cells. Each pads its input just enough to read every cell."""
    height, width, channels = features.image_shape(leaf)
    for depth in range(16):
        if depth and height * width <= LARGEST_FINAL_MAP:
            return
        side = max(height, width)
        kernel, stride = (4, 4) if side >= 48 else (3, 1) if depth == 0 and side <= 16 else (3, 2)
        height, width = (max(1, math.ceil((n - kernel) / stride) + 1) for n in (height, width))
        layer = Convolution(kernel, stride, channels, (height, width, 32 if depth else 16))
        channels = layer.shape[2]
        yield layer


def _patches(xp: Any, grid: Any, sides: Any, layer: Convolution) -> Any:
    """[rows * cells, kernel * kernel * channels], so that one matrix product convolves."""
    kernel, stride = layer.kernel, layer.stride
    down, across = ((n - 1) * stride + 1 for n in layer.shape[:2])
    padding = [(0, 0), (0, down + kernel - 1 - sides[0]), (0, across + kernel - 1 - sides[1]), (0, 0)]
    grid = xp.pad(grid, padding)
    views = [
        grid[:, y : y + down : stride, x : x + across : stride] for y in range(kernel) for x in range(kernel)
    ]
    return xp.concatenate(views, 3).reshape(-1, kernel * kernel * layer.inputs)
