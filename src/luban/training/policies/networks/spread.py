"""How widely a policy draws its controls."""

from typing import Any

import numpy as np

from luban.training.policies.networks.layers import Weights
from luban.training.policies.sets.resizing import refitted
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


def spread_adapted(trained: PolicySpec, spec: PolicySpec, weights: Weights) -> Weights:
    """The same for heads that have grown or shrunk with their sets."""
    if "log_std" not in weights:
        return {}
    old, new = ([head.size for head in each.interface.heads if not head.discrete] for each in (trained, spec))
    parts = np.split(weights["log_std"], np.cumsum(old)[:-1])
    return {"log_std": np.concatenate([refitted(part, size) for part, size in zip(parts, new, strict=True)])}
