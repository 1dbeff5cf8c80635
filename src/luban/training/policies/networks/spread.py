"""How widely a policy draws its controls."""

from typing import Any

import numpy as np

from luban.training.policies.networks.layers import Weights
from luban.training.policies.spec import PolicySpec

LOG_STD_RANGE = (-5.0, 1.0)


def first_spread(spec: PolicySpec, std: float) -> Weights:
    """What an actor needs beside its network's weights, in order to draw its controls."""
    controls = spec.interface.num_controls
    return {"log_std": np.full(controls, np.log(std), "f")} if controls and not spec.squashed else {}


def log_spread(xp: Any, spec: PolicySpec, weights: Weights, outputs: Any) -> Any:
    """The log standard deviation of the controls: for each row if they are squashed, or else for all."""
    if not spec.squashed:
        return weights["log_std"][:, None]
    low, high = LOG_STD_RANGE
    return low + (high - low) * (xp.tanh(outputs[spec.interface.num_controls :] + 1) + 1) / 2
