"""Finds the persistent fields that walk through an env's data, and the places where episodes start."""

from typing import Any

import numpy as np

from luban.adapters.base import ENDED
from luban.engine.batch import Batch
from luban.engine.memory.layout import paths_in

FIRST_EPISODES = 16
STEPS = {True: 200_000, False: 20_000}  # the least that a search may take, by whether the env is compiled
MOST_EPISODES = 5000  # unless a table has more rows
Starts = dict[str, np.ndarray]  # each cursor's value before each episode of one pass through the data


def persistent_fields(batch: Batch) -> list[str]:
    kept = [slot for slot in batch.blueprint.slots if slot.declared and slot.declared.field.persist]
    return [path for slot in kept for path in paths_in(slot.name, slot.kind)]


def find_starts(batch: Batch, limit: int | None) -> Starts:
    """Plays two copies at random, one episode after another, until the cursors come round again.

    A cursor moves with the steps or the episodes whatever is played, or else is a whole number that nearly
    always grows. What depends on the play, such as a battery's charge, is not carried over.
    """
    blueprint, rng, names = batch.blueprint, np.random.default_rng(0), persistent_fields(batch)
    tables = blueprint.tables.values()
    most_steps = max([STEPS[batch.compiled], *(2 * table.size for table in tables)])
    most_episodes = max([MOST_EPISODES, *map(len, tables)])
    actions = [blueprint.action.sample(rng, (2, *blueprint.lead)) for _ in range(1009)]

    def values() -> dict[str, np.ndarray]:
        return {name: batch.get(name) for name in names}

    batch.reset(seed=[0, 0])
    # Both copies' values whenever the first, or the second, is about to start an episode.
    seen: tuple[list[dict[str, np.ndarray]], ...] = [], []
    began, steps, enough = [0, 0], 0, FIRST_EPISODES
    while True:
        ended = batch.step(actions[steps % len(actions)])
        steps += 1
        if not ended[1] and (limit is None or steps - min(began) < limit):
            continue
        over = [copy for copy in (0, 1) if ended[0][ENDED][copy] or steps - began[copy] == limit]
        now = values()
        for copy in over:
            seen[copy].append(now)
            began[copy] = steps
        batch.reset(over)
        count = len(seen[0])
        is_last = count >= most_episodes or (
            steps >= most_steps and count >= min(map(len, tables), default=1)
        )
        if is_last or steps >= 20 * most_steps or count >= enough:
            cursors = {name: _column(seen[0], name, 0) for name in names if _is_cursor(seen, name)}
            period = _period(cursors)
            if period or not cursors or count < enough or is_last:
                return {name: column[:period] for name, column in cursors.items()}
            enough *= 2


class Tour:
    """Starts each of so many episodes in its own stretch of the data."""

    def __init__(self, starts: Starts, episodes: int, rng: np.random.Generator) -> None:
        count = len(next(iter(starts.values())))
        places = (np.arange(episodes) + rng.random(episodes)) * count / episodes
        self.starts, self.places, self.taken = starts, rng.permutation(places.astype(int)), 0

    def move(self, batch: Batch, ids: np.ndarray) -> None:
        """Set the cursors of copies that are about to be reset."""
        places = self.places.take(self.taken + np.arange(len(ids)), mode="wrap")
        self.taken += len(ids)
        for name, column in self.starts.items():
            batch.storage.set(name, column[places], ids)


def _column(moments: list[dict[str, np.ndarray]], name: str, copy: int) -> np.ndarray:
    return np.array([moment[name][copy] for moment in moments])


def _is_cursor(seen: Any, name: str) -> bool:
    first, meanwhile, second = _column(seen[0], name, 0), _column(seen[0], name, 1), _column(seen[1], name, 1)
    if (first == first[:1]).all():
        return False
    both = min(len(first), len(second))
    grows = first.dtype.kind == "i" and first.ndim == 1 and (np.diff(first) > 0).mean() >= 0.8
    return bool(grows or np.array_equal(first, meanwhile) or np.array_equal(first[:both], second[:both]))


def _period(cursors: Starts) -> int | None:
    """How many episodes pass before the cursors come back to where they have been."""
    states = [
        b"".join(map(np.ndarray.tobytes, map(np.array, row))) for row in zip(*cursors.values(), strict=True)
    ]
    known = set()
    for index, state in enumerate(states):
        if state in known and state != states[index - 1]:
            return index
        known.add(state)
    return None
