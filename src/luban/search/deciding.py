"""Decides for live copies of an env: picks the planner, and keeps it from what an agent cannot know."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from luban.errors import InputError
from luban.search import tree
from luban.search.leaves import Guide, chooser, guided, random_playout
from luban.search.opening import require_no_secret, simulator_for
from luban.search.plans import PlanKeeper
from luban.search.sampling import best_first_actions
from luban.search.simulator import CannotSearch, as_rows, fresh_streams, mapped

GAME_DISCOUNT = 0.997  # so that a quick win is preferred, and a slow loss
HORIZON = 200  # the steps that a future of one seat is played for
MOST_GUESSES = 32  # at what is hidden; each gets a tree of its own
MOST_FUTURES_AT_ONCE = 1 << 12


class Decision(NamedTuple):
    """Each array has a row for each copy. Values are returns of the seat that is to move."""

    actions: Any
    value: np.ndarray
    visits: np.ndarray | None  # [copies, choices], where a tree was searched
    values: np.ndarray | None  # likewise, and NaN for a choice that was not tried
    is_upper_bound: bool  # whether the search could see what an agent cannot


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class Search:
    def __init__(
        self,
        env: Any,
        simulations: int,
        guide: Guide | None,
        rng: np.random.Generator,
        upper_bound: bool = False,
    ) -> None:
        if isinstance(simulations, bool) or not isinstance(simulations, int | np.integer) or simulations < 1:
            raise InputError(
                f"the number of simulations must be a whole number from 1 up, not {simulations!r}"
            )
        simulator = self.simulator = simulator_for(env)
        self.env, self.simulations, self.guide, self.rng = env, int(simulations), guide, rng
        self.upper_bound, self.redraws = upper_bound, simulator.redraws and not upper_bound
        if not upper_bound:
            require_no_secret(simulator, ", or ask for an upper bound with --upper-bound or upper_bound=True")
        self._keeper, self._has_chance = (
            PlanKeeper(simulator, chooser(simulator, guide, rng), rng, HORIZON),
            False,
        )

    def decide(self, copies: Any = slice(None), masks: Any = None) -> Decision:
        """A copy whose episode has ended gets any action, and NaN as its value."""
        states = self.simulator.states_of(self.env, masks)[copies]
        self.simulator.load(states, fresh_streams(self.rng, len(states)))
        seen = self.simulator.look(len(states))
        if not seen.ended.any():
            return self._decide(states)
        anything = self.simulator.random_actions(self.rng, seen.movers(np.arange(len(states)))[1])
        whole = Decision(anything, np.full(len(states), np.nan), None, None, self.upper_bound)
        if self.simulator.seats > 1:
            shape = len(states), self.simulator.choices
            whole = whole._replace(visits=np.zeros(shape, int), values=np.full(shape, np.nan))
        if len(live := np.flatnonzero(~seen.ended)):
            for arrays, found in zip(whole[:4], self._decide(states[live]), strict=False):
                if arrays is not None:
                    mapped(lambda array, part: array.__setitem__(live, part), arrays, found)
        return whole

    def _decide(self, states: np.ndarray) -> Decision:
        worlds = self._guesses(states) if self.redraws else states[:, None]
        self._has_chance |= bool((worlds != states[:, None]).any())
        with _blas().limit(limits=1):  # its threads only spin on products so small
            return self._grow_trees(worlds) if self.simulator.seats > 1 else self._plan(states)

    def _plan(self, states: np.ndarray) -> Decision:
        tree.trees_that_fit(self.simulator, 4 * (states.shape[1] + HORIZON), self.simulations)
        earlier, self._keeper.kept = self._keeper.kept, {}
        step, parts = max(1, MOST_FUTURES_AT_ONCE // self.simulations), []
        for some in np.split(states, range(step, len(states), step)):
            found = None if self._has_chance else self._keeper.decide(some, self.simulations, earlier)
            self._has_chance = found is None
            parts.append(
                found
                or best_first_actions(
                    self.simulator, self.guide, self.rng, some, self.simulations, HORIZON, self.redraws
                )
            )
        actions, value = mapped(lambda *arrays: np.concatenate(arrays), *parts)
        return Decision(actions, value, None, None, self.upper_bound)

    def _guesses(self, states: np.ndarray) -> np.ndarray:
        """[copies, guesses, words]: states that the mover cannot tell from the true one."""
        simulator, guesses = self.simulator, int(np.clip(np.sqrt(self.simulations / 2), 1, MOST_GUESSES))
        rows = np.arange(len(states) * guesses)
        simulator.load(states[rows // guesses], fresh_streams(self.rng, len(rows)))
        before = as_rows(simulator.look(len(rows)).movers(rows))
        is_noisy = simulator.save(len(rows))[1].any()
        after = as_rows(simulator.look(len(rows), redraw=True).movers(rows))
        if not is_noisy and not np.array_equal(before, after):
            reason = "`redraw_hidden` changed the mover's observation or legal actions, which it must keep"
            raise CannotSearch(simulator.name, reason)
        worlds = simulator.save(len(rows))[0].reshape(len(states), guesses, -1)
        return worlds[:, :1] if (worlds == worlds[:, :1]).all() else worlds

    def _grow_trees(self, worlds: np.ndarray) -> Decision:
        simulator, (copies, guesses, words) = self.simulator, worlds.shape
        states, each = worlds.reshape(-1, words), self.simulations // guesses
        step = min(len(states), tree.trees_that_fit(simulator, words, each))
        forest = tree.Forest(
            simulator, step, words, each, tree.PUCT if self.guide else tree.UCT, GAME_DISCOUNT
        )
        estimator = guided(self.guide, self.rng) if self.guide else random_playout
        parts = [
            forest.search(states[at : at + step], estimator, self.rng) for at in range(0, len(states), step)
        ]
        roots = tree.Roots(*map(np.concatenate, zip(*parts, strict=True)))

        def summed(array: np.ndarray) -> np.ndarray:
            return array.reshape(copies, guesses, -1).sum(1)

        shares, tried = summed(tree.preferences(roots, simulator.is_decisive)), summed(roots.visits > 0)
        values = np.where(tried > 0, summed(roots.values) / np.maximum(tried, 1), np.nan)
        actions = (shares + 1e-6 * np.nan_to_num(values) * (shares > 0)).argmax(1)
        return Decision(
            actions, values[np.arange(copies), actions], summed(roots.visits), values, self.upper_bound
        )
