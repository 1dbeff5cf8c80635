"""Gradient descent, with a rate that is given at each step so that a schedule needs no recompile."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from optax.contrib import MuonDimensionNumbers, muon

from luban.training.options import Options

MUON_STEP = 0.4  # its root mean square at a rate of 1, which is about what Adam's comes to


class Optimiser:
    def __init__(self, options: Options) -> None:
        self.is_adam = options.optimiser == "adam"
        direction = optax.scale_by_adam(eps=1e-7)
        if not self.is_adam:  # a rate of -1 leaves the bare direction
            direction = muon(-1.0, muon_weight_dimension_numbers=_inner_matrices, consistent_rms=MUON_STEP)
        decay = [optax.add_decayed_weights(options.weight_decay)] if options.weight_decay else []
        self.transform = optax.chain(optax.clip_by_global_norm(options.max_grad_norm), direction, *decay)

    def start(self, weights: Any) -> Any:
        if not self.is_adam:
            return jax.jit(self.transform.init)(weights)
        shapes = jax.eval_shape(self.transform.init, weights)  # Adam starts from zeros, so compile nothing
        return jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)

    def descend(
        self, loss: Callable[[Any], Any], weights: Any, state: Any, rate: Any
    ) -> tuple[Any, Any, Any]:
        """One step down `loss`, which gives a number and a report. Returns weights, state and report."""
        gradients, report = jax.grad(loss, has_aux=True)(weights)
        steps, state = self.transform.update(gradients, state, weights)
        return jax.tree.map(lambda weight, step: weight - rate * step, weights, steps), state, report


def _inner_matrices(weights: dict[str, Any]) -> dict[str, Any]:
    """Muon suits these. The output layer and the biases are left to Adam."""
    return {
        name: MuonDimensionNumbers() if np.ndim(array) == 2 and name != "head.weight" else None
        for name, array in weights.items()
    }
