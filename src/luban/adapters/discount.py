"""Keeps the discount of an env's shaping equal to the gamma of the library that trains on it."""

import sys
import warnings
from operator import attrgetter
from types import FrameType, SimpleNamespace

import numpy as np

from luban.engine.batch import Batch

# No library hands its gamma to the env, so it is read from the frame that calls `reset`.
GAMMA_IN = {
    "stable_baselines3.common.base_class": "self.gamma",
    "stable_baselines3.common.evaluation": "model.gamma",
    "sb3_contrib.ppo_mask": "self.gamma",
    "tianshou.trainer": "self.algorithm.gamma",
    "ray.rllib.env": "self.config.gamma",
}
# These either give the discount themselves or leave shaping out.
OWN_TOOLS = ("luban.training", "luban.workflows", "luban.doctor")
KNOWN = (*GAMMA_IN, *OWN_TOOLS)


class DiscountFollower:
    """For a shaped env that was given no `discount`. It stands down once the user sets one."""

    def __init__(self, batch: Batch) -> None:
        self._discount, self._is_settled = batch.settings["discount"], False

    def before_reset(self, batch: Batch) -> None:
        if not np.array_equal(batch.settings["discount"], self._discount):
            return
        frame: FrameType | None = sys._getframe()
        while frame:
            if (module := frame.f_globals.get("__name__") or "").startswith(KNOWN):
                if module.startswith(OWN_TOOLS):
                    return
                if (gamma := _gamma_in(frame, module)) is not None:
                    self._discount, self._is_settled = gamma, True
                    batch.configure({"discount": gamma})
                    return
            frame = frame.f_back
        if not self._is_settled and batch.get("_low_shaping_weight").any():
            warnings.warn(
                f"{batch.blueprint.cls.__name__} shapes its reward with "
                f"discount={self._discount}. Under another "
                "gamma, shaping can change which policy is best. Pass discount=gamma when you make the env",
                stacklevel=4,
            )
        self._is_settled = True


def _gamma_in(frame: FrameType, module: str) -> float | None:
    path = next(path for prefix, path in GAMMA_IN.items() if module.startswith(prefix))
    try:
        return float(attrgetter(path)(SimpleNamespace(**frame.f_locals)))
    except (AttributeError, TypeError):
        return None
