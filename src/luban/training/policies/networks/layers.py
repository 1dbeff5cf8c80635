"""What networks are written in: a backend, which is NumPy to act, JAX to learn, or a recorder for ONNX."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Weights = dict[str, Any]


@dataclass(frozen=True)
class Backend:
    xp: Any  # NumPy, or a module like it
    dense: Callable[[Any, Any, Any], Any] = lambda x, weight, bias: x @ weight + bias
    relu: Callable[[Any], Any] | None = None

    def layer(self, weights: Weights, name: str, x: Any) -> Any:
        return self.dense(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def joined(self, parts: Sequence[Any], axis: int = 1) -> Any:
        return parts[0] if len(parts) == 1 else self.xp.concatenate(parts, axis)

    def activate(self, activation: str, x: Any) -> Any:
        if activation == "tanh":
            return self.xp.tanh(x)
        return self.relu(x) if self.relu else self.xp.maximum(x, 0.0)


NUMPY = Backend(np)


@dataclass(frozen=True)
class Layer:
    inputs: int
    outputs: int
    gain: float = math.sqrt(2)
    uses: int = 1  # for one observation: a convolution is used at every cell


@dataclass(frozen=True)
class Cost:
    weights: int
    multiplications: int  # for one observation
    activations: int  # likewise

    @classmethod
    def of(cls, layers: Mapping[str, Layer]) -> "Cost":
        return cls(
            sum(layer.inputs * layer.outputs for layer in layers.values()),
            sum(layer.inputs * layer.outputs * layer.uses for layer in layers.values()),
            sum(layer.outputs * layer.uses for layer in layers.values()),
        )


def orthogonal_weights(layers: Mapping[str, Layer], rng: np.random.Generator) -> Weights:
    weights = {}
    for name, layer in layers.items():
        rows, columns = layer.inputs, layer.outputs
        basis = np.linalg.qr(rng.normal(size=(max(rows, columns), min(rows, columns))))[0]
        basis *= layer.gain * rng.choice([-1, 1], basis.shape[1])
        weights[f"{name}.weight"] = np.ascontiguousarray(basis if rows >= columns else basis.T, "f")
        weights[f"{name}.bias"] = np.zeros(columns, np.float32)
    return weights
