"""What an algorithm may ask of a network. Only the network knows the names of its weights."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from luban.spaces.leaves import Arrays
from luban.training.policies.networks.layers import Backend, Cost, Weights

# Given one step of a memory, `(inputs, memory) -> memory`, and the inputs of every step, it gives the
# memory after each. Both are [time * rows, width].
Scan = Callable[[Callable[[Any, Any], Any], Any], Any]


class Network(Protocol):
    """Its outputs are those of the action, if it acts, and then its estimates of value."""

    def init(self, rng: np.random.Generator, gain: float, values: int = 0, extra: int = 0) -> Weights:
        """`gain` scales the first outputs, and `extra` counts the inputs beside the observation."""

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
        """The outputs as [outputs, rows], the layout in which narrow heads vectorise, and the new memory.

        With `scan`, the rows are whole sequences.
        """

    def rescaled(self, weights: Weights, values: int, gain: float, shift: float) -> Weights:
        """Weights whose last `values` outputs are `gain` times what they were, plus `shift`."""

    def adapted(self, weights: Weights) -> Weights:
        """Weights for this network, from those of the same one with other numbers of entities."""

    def is_inner(self, name: str) -> bool:
        """Whether a weight lies before the outputs."""

    @property
    def cost(self) -> Cost: ...
