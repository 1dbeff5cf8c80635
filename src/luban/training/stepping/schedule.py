"""Numbers episodes as they start, so that every player meets the same world in episode k."""

from typing import Any

import numpy as np

from luban.adapters.base import BatchView


def windows_for(available: int, episodes: int) -> np.ndarray:
    """Each window equally often and in order or, for fewer episodes than windows, evenly spread ones."""
    if episodes >= available:
        return np.repeat(np.arange(available), episodes // available)
    return ((np.arange(episodes) + 0.5) * available / episodes).astype(int)


class Schedule:
    """Episode k has the seed `seed + k` and, in an env over data, the window `windows[k]`."""

    def __init__(
        self, copies: int, seed: int, windows: np.ndarray | None = None, reseeds: bool = True
    ) -> None:
        self.seed, self.windows, self.reseeds, self.taken = seed, windows, reseeds, 0
        self.numbers = np.zeros(copies, int)  # of each copy's present episode

    def begin(self, env: Any, ids: np.ndarray) -> list[int | None] | None:
        """Prepare copies that are about to be reset, and give the seeds that the reset must be passed."""
        numbers = self.numbers[ids] = self.taken + np.arange(len(ids))
        self.taken += len(ids)
        if not self.reseeds:
            return None
        if isinstance(env, BatchView):  # a seeded reset would also clear its persistent fields
            env.batch.reseed(ids, self.seed + numbers)
            if self.windows is not None:
                env.batch.configure({"window": self.windows.take(numbers, mode="wrap")}, ids)
            return None
        seeds = dict(zip(ids.tolist(), (self.seed + numbers).tolist(), strict=True))
        return [seeds.get(index) for index in range(len(self.numbers))]
