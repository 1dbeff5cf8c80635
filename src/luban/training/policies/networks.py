"""The network, written once over a backend: NumPy to act, JAX to learn, and a recorder for ONNX."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from luban.spaces.leaves import Arrays, Leaf
from luban.training.policies import features
from luban.training.policies.spec import PolicySpec

Weights = dict[str, Any]
LARGEST_FINAL_MAP = 40  # cells


@dataclass(frozen=True)
class Backend:
    xp: Any  # NumPy, or a module like it
    dense: Callable[[Any, Any, Any], Any] = lambda x, weight, bias: x @ weight + bias
    relu: Callable[[Any], Any] | None = None

    def layer(self, weights: Weights, name: str, x: Any) -> Any:
        return self.dense(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def activate(self, activation: str, x: Any) -> Any:
        if activation == "tanh":
            return self.xp.tanh(x)
        return self.relu(x) if self.relu else self.xp.maximum(x, 0.0)


NUMPY = Backend(np)


@dataclass(frozen=True)
class Convolution:
    kernel: int
    stride: int
    inputs: int  # channels
    shape: tuple[int, int, int]  # of the output


def convolutions(leaf: Leaf) -> Iterator[Convolution]:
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


def layer_shapes(spec: PolicySpec, outputs: int, extra_inputs: int = 0) -> dict[str, tuple[int, int]]:
    shapes = {}
    size = extra_inputs + sum(map(features.width, features.flat_leaves(spec)))
    for index, leaf in enumerate(spec.interface.observations):
        if features.is_convolved(spec, leaf):
            for depth, layer in enumerate(convolutions(leaf)):
                shapes[f"grid{index}.{depth}"] = (layer.kernel**2 * layer.inputs, layer.shape[2])
            size += math.prod(layer.shape)
    for depth, width in enumerate(spec.hidden):
        shapes[f"hidden{depth}"], size = (size, width), width
    if memory := spec.memory:
        shapes["gru.input"], shapes["gru.state"] = (size, 3 * memory), (memory, 3 * memory)
    return {**shapes, "head": (size + memory, outputs)}


def multiplications(spec: PolicySpec, outputs: int) -> int:
    """The cost of one row through the network."""
    shapes = layer_shapes(spec, outputs)
    cells = {
        f"grid{index}.{depth}": layer.shape[0] * layer.shape[1]
        for index, leaf in enumerate(spec.interface.observations)
        if features.is_convolved(spec, leaf)
        for depth, layer in enumerate(convolutions(leaf))
    }
    return sum(math.prod(shape) * cells.get(name, 1) for name, shape in shapes.items())


def initial_weights(
    spec: PolicySpec, rng: np.random.Generator, outputs: int, head_gain: float, extra_inputs: int = 0
) -> Weights:
    weights = {}
    for name, (rows, columns) in layer_shapes(spec, outputs, extra_inputs).items():
        gain = head_gain if name == "head" else 1.0 if name.startswith("gru") else math.sqrt(2)
        basis = np.linalg.qr(rng.normal(size=(max(rows, columns), min(rows, columns))))[0]
        basis *= rng.choice([-1, 1], basis.shape[1])
        weights[f"{name}.weight"] = np.ascontiguousarray(gain * (basis if rows >= columns else basis.T), "f")
        weights[f"{name}.bias"] = np.zeros(columns, np.float32)
    return weights


def trunk(
    backend: Backend, spec: PolicySpec, weights: Weights, scales: Weights, obs: Arrays, extra: Any = None
) -> Any:
    """The last hidden layer, [rows, width]. `extra` holds further inputs, such as a critic's action."""
    xp = backend.xp
    parts = [features.standardised(xp, spec, scales, obs)] if features.flat_leaves(spec) else []
    for index, leaf in enumerate(spec.interface.observations):
        if features.is_convolved(spec, leaf):
            grid = features.image(xp, leaf, obs[index])
            sides = features.image_shape(leaf)
            for depth, layer in enumerate(convolutions(leaf)):
                mixed = backend.layer(weights, f"grid{index}.{depth}", _patches(xp, grid, sides, layer))
                grid, sides = backend.activate("relu", mixed).reshape(-1, *layer.shape), layer.shape
            parts.append(grid.reshape(-1, math.prod(sides)))
    if extra is not None:
        parts.append(extra)
    x = parts[0] if len(parts) == 1 else xp.concatenate(parts, 1)
    for depth in range(len(spec.hidden)):
        x = backend.activate(spec.activation, backend.layer(weights, f"hidden{depth}", x))
    return x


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


def remember(backend: Backend, weights: Weights, size: int, inputs: Any, memory: Any) -> Any:
    """One step of a gated recurrent unit. `inputs` have been through the layer `gru.input`."""
    xp, state = backend.xp, backend.layer(weights, "gru.state", memory)
    gates = xp.tanh((inputs[:, : 2 * size] + state[:, : 2 * size]) * 0.5) * 0.5 + 0.5
    candidate = xp.tanh(inputs[:, 2 * size :] + gates[:, :size] * state[:, 2 * size :])
    return candidate + gates[:, size:] * (memory - candidate)


def forward(
    backend: Backend, spec: PolicySpec, weights: Weights, scales: Weights, obs: Arrays, memory: Any = None
) -> tuple[Any, Any]:
    """The outputs as [outputs, rows], the layout in which narrow heads vectorise, and the new memory."""
    x = trunk(backend, spec, weights, scales, obs)
    if spec.memory:
        memory = remember(backend, weights, spec.memory, backend.layer(weights, "gru.input", x), memory)
        x = backend.xp.concatenate([x, memory], 1)
    return backend.layer(weights, "head", x).T, memory
