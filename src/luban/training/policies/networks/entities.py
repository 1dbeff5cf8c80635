"""The encoder of sets: one small network for every entity, which also sees a summary of all the others."""

from typing import Any

import numpy as np

from luban.spaces.leaves import Arrays
from luban.training.policies import features
from luban.training.policies.networks.layers import Backend, Layer, Weights
from luban.training.policies.sets.resizing import refitted
from luban.training.policies.spec import PolicySpec


class Entities:
    """Entities are [count, rows, width]: a summary over the first axis vectorises, and heads need it so."""

    def __init__(self, spec: PolicySpec, context: int) -> None:
        """`context` is the width of what the other encoders give."""
        self.spec, self.sets = spec, spec.interface.sets
        self.width = len(self.sets) * (2 * spec.entity_layers[-1] + 1)
        self.layers: dict[str, Layer] = {}
        for index, entities in enumerate(self.sets):
            inputs, summary = entities.width, context
            for depth, width in enumerate(spec.entity_layers):
                self.layers[f"set{index}.{depth}"] = Layer(inputs, width, uses=entities.count)
                if summary:
                    self.layers[f"set{index}.{depth}.context"] = Layer(summary, width, 0.5)
                inputs, summary = width, context + len(self.sets) * (2 * width + 1)

    def places(self) -> Weights:
        """What is learnt of each place in an array, where it matters: the first city may be the depot."""
        width = self.spec.entity_layers[0]
        return {f"places{i}": np.zeros((each.count, 1, width), "f") for i, each in enumerate(self.sets)}

    def adapted(self, weights: Weights) -> Weights:
        return {name: refitted(weights[name], len(array)) for name, array in self.places().items()}

    def __call__(
        self, backend: Backend, weights: Weights, scales: Weights, obs: Arrays, context: list[Any]
    ) -> tuple[list[Any], list[Any]]:
        """The parts of the summary, each [rows, width], and the entities of each set."""
        xp, summary = backend.xp, list[Any]()
        items, presence = map(list, zip(*features.standardised_sets(xp, self.spec, scales, obs), strict=True))
        inputs = [entities.width for entities in self.sets]
        for depth, width in enumerate(self.spec.entity_layers):
            shared = backend.joined([*context, *summary]) if context or summary else None
            summary = []
            for index, entities in enumerate(self.sets):
                name, before = f"set{index}.{depth}", items[index]
                x = backend.layer(weights, name, before.reshape(-1, inputs[index]))
                x = x.reshape(entities.count, -1, width)
                if shared is not None:
                    x = x + backend.layer(weights, f"{name}.context", shared)
                x = backend.activate("relu", x if depth else x + weights[f"places{index}"])
                items[index] = x + before if depth and width == inputs[index] else x
                summary += _pooled(xp, items[index], presence[index], entities.count)
            inputs = [width] * len(self.sets)
        return summary, items


def _pooled(xp: Any, items: Any, present: Any, count: int) -> list[Any]:
    """The mean and the largest values of the entities that are there, and their share. None is negative."""
    there, number = items * present, present.sum(0)
    return [there.sum(0) / xp.maximum(number, 1.0), there.max(0), number * (1 / count)]
