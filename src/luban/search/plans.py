"""A planner for one seat in a world without chance: it keeps the best whole plan, and tries variations."""

from operator import itemgetter
from typing import Any

import numpy as np

from luban.search.leaves import Chooser, play_out
from luban.search.simulator import Seen, Simulator, as_rows, fresh_streams, mapped

FIRST_ROUNDS = 8  # before a plan's first move, which cannot be taken back
# A variation leaves the plan for the policy, draws one action anew, reverses a stretch of the plan, swaps
# two neighbouring stretches, or moves one action.
UNCHANGED, REGROWN, REDRAWN, REVERSED, SWAPPED, MOVED = range(6)
# The share that is regrown, where actions are choices and where not. The others cost far less.
REGROWN_CHOICES, REGROWN_OTHERS = 1 / 8, 1 / 2


Plan = Any  # actions, whose first axis is the step


class PlanKeeper:
    """Its first plan is the policy's own, so it never does worse than that over the steps that it plans."""

    def __init__(self, simulator: Simulator, choose: Chooser, rng: np.random.Generator, steps: int) -> None:
        self.simulator, self.choose, self.rng, self.steps = simulator, choose, rng, steps
        self.kept: dict[bytes, Any] = {}  # the rest of each plan, by the view that it goes on from

    def decide(
        self, states: np.ndarray, futures: int, earlier: dict[bytes, Any]
    ) -> tuple[Any, np.ndarray] | None:
        """An action for each state, and its return. None if a future meets chance: the best would be luck."""
        simulator, ids = self.simulator, np.arange(len(states))
        simulator.load(states, fresh_streams(self.rng, len(ids)))
        seen = simulator.look(len(ids))
        nothing = mapped(lambda part: part[:0], self.choose(seen, ids[:1], np.zeros(1, bool)))
        plans = [earlier.get(key, nothing) for key in _keys(seen)]
        new, returns = np.flatnonzero([not _length(plan) for plan in plans]), np.zeros(len(ids))
        for rows in [ids] + [new] * (FIRST_ROUNDS - 1 if len(new) else 0):
            if not (found := self._improved(states[rows], [plans[row] for row in rows], futures)):
                return None
            for row, plan, earned in zip(rows, *found, strict=True):
                plans[row], returns[row] = plan, earned
        first = mapped(lambda *parts: np.stack([part[0] for part in parts]), *plans)
        simulator.load(states, fresh_streams(self.rng, len(ids)))
        for key, plan in zip(_keys(simulator.step(ids, first)), plans, strict=True):
            self.kept[key] = mapped(lambda part: part[1:], plan)
        return first, returns

    def _improved(
        self, states: np.ndarray, plans: list[Plan], futures: int
    ) -> tuple[list[Plan], np.ndarray] | None:
        simulator, count = self.simulator, len(states) * futures
        variations = Variations(plans, futures, simulator.choices > 0, self.choose, self.rng)
        simulator.load(states[variations.copy], fresh_streams(self.rng, len(states))[variations.copy])
        totals = play_out(simulator, simulator.look(count), np.arange(count), variations.move, self.steps)
        if simulator.save(count)[1].any():
            return None
        totals = totals.reshape(-1, futures)
        return variations.taken(np.arange(len(states)) * futures + totals.argmax(1)), totals.max(1)


class Variations:
    """Plays `futures` variations of each plan, the first of which is the plan itself."""

    def __init__(
        self, plans: list[Plan], futures: int, has_choices: bool, choose: Chooser, rng: np.random.Generator
    ) -> None:
        self.choose, self.rng, self.has_choices = choose, rng, has_choices
        self.copy, number = np.divmod(np.arange(len(plans) * futures), futures)
        lengths, count = np.array(list(map(_length, plans)))[self.copy], len(self.copy)
        kinds = rng.integers(REDRAWN, MOVED + 1 if has_choices else REDRAWN + 1, count)
        kinds[(rng.random(count) < (REGROWN_CHOICES if has_choices else REGROWN_OTHERS)) | (lengths == 0)] = (
            REGROWN
        )
        kinds[number == 0] = UNCHANGED
        start, middle, end = np.sort((rng.random((3, count)) * (lengths + 1)).astype(int), 0)
        steps = max(1, lengths.max())
        order = _shuffled(kinds[:, None], start[:, None], middle[:, None], end[:, None], steps, rng)
        self.planned = mapped(lambda *parts: _padded(*parts)[self.copy[:, None], order], *plans)
        self.is_left = np.arange(steps) < np.where(kinds == REGROWN, start, lengths)[:, None]
        self.drawn_at = np.where((kinds == REGROWN) | (kinds == REDRAWN), start, -1)
        self.daring = rng.random(count) ** 0.5 * (kinds == REGROWN)  # how often it draws from the policy
        self.played: list[tuple[np.ndarray, Any]] = []

    def move(self, seen: Seen, rows: np.ndarray, ids: np.ndarray) -> Any:
        """The first action left in each plan that is legal now. Without one, the policy chooses."""
        usable, each = self.is_left[ids], np.arange(len(ids))
        if self.has_choices:
            usable &= seen.masks[rows[:, None], 0, self.planned[ids]] > 0
        at, is_drawn = usable.argmax(1), self.drawn_at[ids] == len(self.played)
        actions = mapped(lambda part: part[ids, at], self.planned)
        self.is_left[ids, at] &= ~usable[each, at]
        if len(asked := np.flatnonzero(is_drawn | ~usable[each, at])):
            is_drawn = is_drawn[asked] | (self.rng.random(len(asked)) < self.daring[ids[asked]])
            mapped(
                lambda part, new: part.__setitem__(asked, new),
                actions,
                self.choose(seen, rows[asked], is_drawn),
            )
        self.played.append((ids, actions))
        return actions

    def taken(self, futures: np.ndarray) -> list[Plan]:
        """What some futures have played."""
        steps, lengths = [], np.zeros(len(futures), int)
        for ids, actions in self.played:
            rows = np.minimum(np.searchsorted(ids, futures), len(ids) - 1)
            steps.append(mapped(itemgetter(rows), actions))
            lengths += ids[rows] == futures
        whole = mapped(lambda *parts: np.stack(parts, 1), *steps)
        return [mapped(itemgetter(np.s_[row, :length]), whole) for row, length in enumerate(lengths)]


def _keys(seen: Seen) -> list[bytes]:
    return list(map(bytes, as_rows(seen.obs)))


def _length(plan: Plan) -> int:
    return len(
        next(iter(plan.values())) if isinstance(plan, dict) else plan[0] if isinstance(plan, tuple) else plan
    )


def _padded(*parts: np.ndarray) -> np.ndarray:
    whole = np.zeros((len(parts), max(1, *map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
    for row, part in enumerate(parts):
        whole[row, : len(part)] = part
    return whole


def _shuffled(
    kinds: np.ndarray, start: Any, middle: Any, end: Any, steps: int, rng: np.random.Generator
) -> np.ndarray:
    """[futures, steps]: the order in which to take a plan's steps, changed from `start` up to `end`."""
    at = np.arange(steps)
    shift = np.where(kinds == SWAPPED, middle - start, rng.choice([-1, 1], kinds.shape))
    inside = np.where(
        kinds == REVERSED, start + end - 1 - at, start + (at - start + shift) % np.maximum(end - start, 1)
    )
    return np.where((at >= start) & (at < end) & (kinds >= REVERSED), inside, at)
