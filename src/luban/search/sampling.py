"""A planner for one seat and any action space: it plays many futures, and follows the best."""

import math
from typing import Any

import numpy as np

from luban.search.leaves import Guide, play_out
from luban.search.simulator import Seen, Simulator, fresh_streams, mapped


class Sampler:
    """Without chance, it keeps the best whole plan that it has met, so it never does worse than its guide.

    With chance, it tries several first actions on the same random streams, and leaves the guide's own only
    for one that is clearly better.
    """

    def __init__(
        self, simulator: Simulator, guide: Guide | None, rng: np.random.Generator, steps: int
    ) -> None:
        self.simulator, self.guide, self.rng, self.steps = simulator, guide, rng, steps
        self.has_chance = False
        self._plans: dict[bytes, list[Any]] = {}  # by the state that each is to be followed from

    def forget(self, keep: np.ndarray) -> None:
        """Drop the plans for all but these states."""
        self._plans = {key: self._plans[key] for key in map(bytes, keep) if key in self._plans}

    def decide(self, states: np.ndarray, futures: int, redraw: bool) -> tuple[Any, np.ndarray]:
        """An action for each state, and the return that it promises."""
        if not (self.has_chance or redraw) and (found := self._best_plans(states, futures)):
            return found
        self.has_chance = True
        return self._best_first_actions(states, futures, redraw)

    def _actions(self, seen: Seen, rows: np.ndarray, drawn: np.ndarray) -> Any:
        obs, masks = seen.movers(rows)
        if self.guide:
            return self.guide.propose(obs, masks, drawn, self.rng)
        return self.simulator.random_actions(self.rng, masks)

    def _best_plans(self, states: np.ndarray, futures: int) -> tuple[Any, np.ndarray] | None:
        """None if a future draws a random number, as the best would then be the luckiest."""
        simulator, rng, count = self.simulator, self.rng, len(states) * futures
        game, number = np.divmod(np.arange(count), futures)
        plans = [self._plans.get(bytes(state), []) for state in states]
        lengths = np.array([len(plan) for plan in plans])
        # Future 0 is the plan so far or else the guide's best. The others follow that plan for a while and,
        # after a change, either return to it or go on as the guide would.
        leaves_at = np.where(number == 0, self.steps, (lengths[game] + 1) * rng.random(count) ** 2 // 1)
        returns_to_plan = (number % 2 == 1) & (simulator.choices == 0 or self.guide is None)
        daring = np.where(number == 0, 0, rng.random(count) ** 2)
        played: list[tuple[np.ndarray, Any]] = []

        def move(seen: Seen, rows: np.ndarray, ids: np.ndarray) -> Any:
            step, luck = len(played), rng.random(len(ids))
            actions = self._actions(seen, rows, (step == leaves_at[ids]) | (luck < daring[ids]))
            if step < lengths.max():
                some = next(plan[step] for plan in plans if step < len(plan))
                planned = mapped(
                    lambda *parts: np.stack(parts)[game[ids]],
                    *[p[step] if step < len(p) else some for p in plans],
                )
                returning = returns_to_plan[ids] & (step > leaves_at[ids]) & (luck > daring[ids] / 2)
                if simulator.choices:
                    returning &= seen.masks[rows, 0, planned] > 0
                follows = (step < lengths[game[ids]]) & ((step < leaves_at[ids]) | returning)
                actions = _where(follows, planned, actions)
            played.append((ids, actions))
            return actions

        simulator.load(states[game], fresh_streams(rng, count))
        totals = play_out(simulator, simulator.look(count), np.arange(count), move, self.steps)
        if simulator.save(count)[1].any():
            return None
        totals = totals.reshape(-1, futures)
        best = np.arange(len(states)) * futures + totals.argmax(1)
        plans = [[] for _ in states]
        for ids, actions in played:
            rows = np.minimum(np.searchsorted(ids, best), len(ids) - 1)
            chosen = mapped(lambda part, rows=rows: part[rows], actions)
            for index in np.flatnonzero(ids[rows] == best):
                plans[index].append(mapped(lambda part, index=index: part[index], chosen))
        first = mapped(lambda part: part[best], played[0][1])
        simulator.load(states, fresh_streams(rng, len(states)))
        simulator.step(np.arange(len(states)), first)
        for state, plan in zip(simulator.save(len(states))[0], plans, strict=True):
            self._plans[bytes(state)] = plan[1:]
        return first, totals.max(1)

    def _best_first_actions(self, states: np.ndarray, futures: int, redraw: bool) -> tuple[Any, np.ndarray]:
        simulator, rng, games = self.simulator, self.rng, len(states)
        options = max(
            2, min(round(math.sqrt(futures / 4)), simulator.choices + 1 if simulator.choices else 32)
        )
        repeats = max(2, futures // options)
        game, option, repeat = np.indices((games, options, repeats)).reshape(3, -1)
        simulator.load(states, fresh_streams(rng, games))
        seen, rows = simulator.look(games), np.arange(games * options)
        candidates = self._actions(seen, rows // options, rows % options > 0)
        if simulator.choices:  # the guide's best, and then other choices with no repeats
            obs, masks = seen.movers(np.arange(games))
            scores = rng.gumbel(size=masks.shape) + (self.guide.appraise(obs, masks)[0] if self.guide else 0)
            order = np.argsort(np.where(masks > 0, -scores, np.inf), 1)
            ranks = np.arange(-1, options - 1) % np.maximum(masks.sum(1, keepdims=True), 1)
            candidates = np.where(rows % options > 0, np.take_along_axis(order, ranks, 1).ravel(), candidates)
        first = [mapped(lambda part: part[game * options + option], candidates)]

        def move(seen: Seen, rows: np.ndarray, ids: np.ndarray) -> Any:
            return first.pop() if first else self._actions(seen, rows, np.zeros(len(ids), bool))

        simulator.load(states[game], fresh_streams(rng, games * repeats)[game * repeats + repeat])
        seen = simulator.look(len(game), redraw)
        totals = play_out(simulator, seen, np.arange(len(game)), move, self.steps).reshape(games, options, -1)
        gains = totals - totals[:, :1]
        doubt = gains.std(2, ddof=1) / math.sqrt(repeats) if self.guide else 0
        best = np.arange(games) * options + (gains.mean(2) - doubt).argmax(1)
        return mapped(lambda part: part[best], candidates), totals.mean(2).ravel()[best]


def _where(rows: np.ndarray, chosen: Any, others: Any) -> Any:
    return mapped(lambda a, b: np.where(rows.reshape(-1, *[1] * (a.ndim - 1)), a, b), chosen, others)
