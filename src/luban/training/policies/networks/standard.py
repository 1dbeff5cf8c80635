"""Luban's own network: encoders, hidden layers, a memory if it is asked for, and the heads."""

from functools import partial
from typing import Any

import numpy as np

from luban.spaces.leaves import Arrays
from luban.training.policies.networks.encoders import encoders_for
from luban.training.policies.networks.entities import Entities
from luban.training.policies.networks.layers import Backend, Cost, Layer, Weights, orthogonal_weights
from luban.training.policies.networks.pointers import Pointers
from luban.training.policies.networks.protocol import Scan
from luban.training.policies.spec import PolicySpec


class Standard:
    def __init__(self, spec: PolicySpec, acts: bool) -> None:
        self.spec, self.encoders = spec, encoders_for(spec)
        self.context = sum(encoder.width for encoder in self.encoders)
        self.entities = Entities(spec, self.context) if spec.interface.sets else None
        self.pointers = (
            Pointers(spec, spec.hidden[-1] + spec.memory) if acts and spec.interface.pointers else None
        )
        self.outputs = self.pointers.plain if self.pointers else spec.action_outputs if acts else 0

    def init(self, rng: np.random.Generator, gain: float, values: int = 0, extra: int = 0) -> Weights:
        weights = orthogonal_weights(self._layers(gain, values, extra), rng)
        return weights | (self.entities.places() if self.entities else {})

    def apply(
        self,
        backend: Backend,
        weights: Weights,
        scales: Weights,
        obs: Arrays,
        memory: Any = None,
        extra: Any = None,
        scan: Scan | None = None,
    ) -> tuple[Any, Any]:
        spec, xp = self.spec, backend.xp
        parts = [encoder(backend, weights, scales, obs) for encoder in self.encoders]
        summary, items = self.entities(backend, weights, scales, obs, parts) if self.entities else ([], [])
        x = backend.joined([*parts, *summary, *([] if extra is None else [extra])])
        for depth in range(len(spec.hidden)):
            x = backend.activate(spec.activation, backend.layer(weights, f"hidden{depth}", x))
        if spec.memory:  # only the recurrent unit has to go step by step
            step, inputs = partial(self._remember, backend, weights), backend.layer(weights, "gru.input", x)
            memory = scan(step, inputs) if scan else step(inputs, memory)
            x = xp.concatenate([x, memory], 1)
        plain: Any = backend.layer(weights, "head", x).T if "head.bias" in weights else None
        if not self.pointers:
            return plain, memory
        values = [plain[self.outputs :]] if self.spec.shared else []
        return backend.joined([*self.pointers(backend, weights, plain, x, items), *values], 0), memory

    def adapted(self, weights: Weights) -> Weights:
        return weights | (self.entities.adapted(weights) if self.entities else {})

    def rescaled(self, weights: Weights, values: int, gain: float, shift: float) -> Weights:
        weight, bias = np.array(weights["head.weight"]), np.array(weights["head.bias"])
        weight[:, -values:] *= gain
        bias[-values:] = gain * bias[-values:] + shift
        return weights | {"head.weight": weight, "head.bias": bias}

    def is_inner(self, name: str) -> bool:
        return not name.startswith("head")

    @property
    def cost(self) -> Cost:
        return Cost.of(self._layers(0, 0, 0))

    def _layers(self, gain: float, values: int, extra: int) -> dict[str, Layer]:
        layers = {name: layer for encoder in self.encoders for name, layer in encoder.layers.items()}
        size = extra + self.context
        if self.entities:
            layers, size = layers | self.entities.layers, size + self.entities.width
        for depth, width in enumerate(self.spec.hidden):
            layers[f"hidden{depth}"], size = Layer(size, width), width
        if memory := self.spec.memory:
            layers |= {"gru.input": Layer(size, 3 * memory, 1), "gru.state": Layer(memory, 3 * memory, 1)}
        if self.outputs + values:
            layers["head"] = Layer(size + memory, self.outputs + values, gain)
        return layers | dict(self.pointers.layers(gain) if self.pointers else ())

    def _remember(self, backend: Backend, weights: Weights, inputs: Any, memory: Any) -> Any:
        """One step of a gated recurrent unit."""
        xp, size, state = backend.xp, self.spec.memory, backend.layer(weights, "gru.state", memory)
        gates = xp.tanh((inputs[:, : 2 * size] + state[:, : 2 * size]) * 0.5) * 0.5 + 0.5
        candidate = xp.tanh(inputs[:, 2 * size :] + gates[:, :size] * state[:, 2 * size :])
        return candidate + gates[:, size:] * (memory - candidate)
