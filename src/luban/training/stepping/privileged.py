"""What a critic sees beyond its actor's observation. It is needed only in training."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from luban.errors import InputError
from luban.training.stepping.games import GameStepper
from luban.training.stepping.stepper import Stepper

TEAM = "team"


def privileged(names: Sequence[str], stepper: Stepper) -> np.ndarray:
    """[rows, numbers], on a scale that is linear near zero and logarithmic beyond, so any unit will do."""
    parts = [_others(stepper) if name == TEAM else _field(stepper, name) for name in names]
    if isinstance(stepper, GameStepper):  # the same state is worth more to one seat than to another
        parts.append(np.eye(stepper.seats)[stepper.own[1]])
    numbers = np.nan_to_num(np.concatenate(parts, 1, dtype=np.float32))
    return np.sign(numbers) * np.log1p(np.abs(numbers))


def _others(stepper: Stepper) -> np.ndarray:
    if not isinstance(stepper, GameStepper):
        raise InputError(f"critic_sees {TEAM} needs a game with several seats")
    games, seats = stepper.own
    others = (seats[:, None] + np.arange(1, stepper.seats)) % stepper.seats
    return np.concatenate(
        [part[games[:, None], others].reshape(len(games), -1) for part in stepper.all_obs], 1
    )


def _field(stepper: Stepper, name: str) -> np.ndarray:
    inner: Any = stepper.inner
    try:
        values = np.asarray(inner.get(name) if hasattr(inner, "get") else inner.get_attr(name))
        if values.dtype.names:
            raise TypeError(f"name its fields one by one, as {name}.{values.dtype.names[0]}")
        return stepper.by_row(values.astype(np.float32).reshape(stepper.copies, -1))
    except (AttributeError, NotImplementedError, TypeError, ValueError) as error:
        raise InputError(f"critic_sees names {name!r}, which gives no numbers: {error}") from None
