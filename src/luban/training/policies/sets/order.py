"""Tells from random play whether an entity's place in its array means something."""

import numpy as np

from luban.spaces.leaves import Arrays
from luban.training.policies import features
from luban.training.policies.sets import EntitySet

CLEAR = 0.4  # a difference in correlation, or in standard deviations, that chance seldom gives


def order_matters(entities: EntitySet, seen: Arrays) -> bool:
    """It does in a window that slides, in a profile whose neighbours are alike, and where places differ.

    `seen` is [time, copies, ...].
    """
    time, copies = seen[0].shape[:2]
    obs = tuple(part.reshape(-1, *part.shape[2:]) for part in seen)
    numbers, present = features.entities(np, entities, obs)
    shape = entities.count, time, copies, -1
    numbers, present = numbers.reshape(shape).astype(float), present.reshape(shape)

    def mean(values: np.ndarray, weights: np.ndarray, axes: tuple[int, ...] = (0, 1, 2)) -> np.ndarray:
        return (values * weights).sum(axes) / np.maximum(weights.sum(axes), 1)

    scores = numbers - mean(numbers, present)
    scores /= np.sqrt(mean(scores**2, present)) + 1e-6

    def likeness(places: int, steps: int) -> np.ndarray:
        """Of each field with itself, so many places on and steps later."""
        later, there = (np.roll(array, places, 0)[:, steps:] for array in (scores, present))
        return mean(scores[:, : time - steps] * later, present[:, : time - steps] * there)

    among = (scores - (scores * present).sum(0) / np.maximum(present.sum(0), 1)) ** 2
    if mean(among, present).max() < CLEAR:  # the entities have not been seen to differ
        return True
    far = entities.count // 2
    is_often_there = present.any(1).sum(1)[:, 0] >= 0.75 * copies
    by_place = mean(scores, present, (1, 2))[is_often_there]
    signs = [likeness(1, 0) - likeness(far, 0), *(likeness(side, 1) - likeness(far, 1) for side in (1, -1))]
    signs += [by_place.std(0)] if len(by_place) else []
    return bool(np.max(signs) > CLEAR)
