"""Gradient descent, with a rate that is given at each step so that a schedule needs no recompile."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from optax.contrib import MuonDimensionNumbers, muon

MUON_STEP = 0.4  # its root mean square at a rate of 1, which is about what Adam's comes to


class Optimiser:
    def __init__(
        self, max_grad_norm: float, weight_decay: float = 0, muon_for: Callable[[str], bool] | None = None
    ) -> None:
        """Adam, but for the matrices whose names `muon_for` accepts."""
        self.is_adam = muon_for is None
        direction = optax.scale_by_adam(eps=1e-7)
        if muon_for:  # a rate of -1 leaves the bare direction
            matrices = partial(_matrices, muon_for)
            direction = muon(-1.0, muon_weight_dimension_numbers=matrices, consistent_rms=MUON_STEP)
        decay = [optax.add_decayed_weights(weight_decay)] if weight_decay else []
        self.transform = optax.chain(optax.clip_by_global_norm(max_grad_norm), direction, *decay)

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


def _matrices(accepts: Callable[[str], bool], weights: dict[str, Any]) -> dict[str, Any]:
    return {
        name: MuonDimensionNumbers() if np.ndim(array) == 2 and accepts(name) else None
        for name, array in weights.items()
    }
