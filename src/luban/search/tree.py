"""One tree search, over many games at once. The choice of branch and the leaf's estimate are parts."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import psutil

from luban.errors import InputError
from luban.search import kernels
from luban.search.leaves import Estimator
from luban.search.simulator import Seen, Simulator, fresh_streams

MOST_CONSIDERED = 16  # the first moves that sequential halving starts from


@dataclass(frozen=True)
class Branching:
    rule: int
    exploration: float  # in spans of the returns that have been seen


UCT = Branching(kernels.UCT, 0.7)  # needs no priors
PUCT = Branching(kernels.PUCT, 0.9)
GUMBEL = Branching(kernels.HALVING, 0.9)  # improves on its priors with very few simulations


class Roots(NamedTuple):
    """What was found about each first move, as [games, choices]. Values are the mover's."""

    legal: np.ndarray
    visits: np.ndarray
    values: np.ndarray  # the mean return, or the exact one
    proven: np.ndarray
    priors: np.ndarray
    estimates: np.ndarray  # [games], before the search
    solved: np.ndarray  # [games]


def bytes_of_a_tree(simulator: Simulator, words: int, simulations: int) -> int:
    node = (
        kernels.NODE.itemsize + 8 * words + 16 * simulator.seats + simulator.choices * kernels.EDGE.itemsize
    )
    return (simulations + 1) * node


def trees_that_fit(simulator: Simulator, words: int, simulations: int) -> int:
    each, free = bytes_of_a_tree(simulator, words, simulations), psutil.virtual_memory().available
    if each > free // 2 or (simulations + 1) * simulator.choices >= 2**31:
        raise InputError(
            f"{simulations:,} simulations of {simulator.name} need {each / 2**30:,.1f} GiB, and may "
            f"have half of the {free / 2**30:,.1f} GiB that is free. Use fewer simulations"
        )
    return max(1, min(free // 2, 1 << 30) // each)


class Forest:
    """A tree for each of up to `games` states, which hold `words` numbers each."""

    def __init__(
        self,
        simulator: Simulator,
        games: int,
        words: int,
        simulations: int,
        branching: Branching,
        discount: float,
    ) -> None:
        self.simulator, size = simulator, simulations + 1
        # Unless the game is decisive, the returns seen so far may span far less than all that are possible.
        exploration = branching.exploration * (1 if simulator.is_decisive else 2)
        rule = branching.rule, simulations, simulator.is_decisive, exploration, discount
        self._rules = np.array([rule], kernels.RULE)
        self._schedule = _halving_schedule(simulations if branching.rule == kernels.HALVING else 0)
        self._nodes = np.empty((games, size), kernels.NODE)
        self._edges = np.empty((games, size * simulator.choices), kernels.EDGE)
        self._returns = np.empty((games, size, 2, simulator.seats))
        self._states = np.empty((games, size, words), np.int64)
        self._leaves = np.empty(games, np.int64)

    def search(
        self,
        states: np.ndarray,
        estimator: Estimator,
        rng: np.random.Generator,
        noise: np.ndarray | None = None,
    ) -> Roots:
        """`noise` is Gumbel's, for each game and choice."""
        simulator, total = self.simulator, len(states)
        trees = np.zeros(total, kernels.TREE)
        trees["low"], trees["high"] = (-1, 1) if simulator.is_decisive else (1e30, -1e30)
        memory = trees, self._nodes, self._edges, self._returns
        noise = np.zeros((total, simulator.choices)) if noise is None else noise

        def expand(games: np.ndarray, seen: Seen) -> None:
            saved = simulator.save(len(games))
            found = kernels.grow(*memory, self._states, games, *saved, *seen[1:], self._leaves)
            if found:
                leaves = self._leaves[:found]
                kernels.settle(*memory, self._rules, games[leaves], *estimator(simulator, seen, leaves))

        ids, games, actions, parents = (
            np.arange(total),
            np.arange(total),
            np.empty(total, np.int64),
            states.copy(),
        )
        simulator.load(states, fresh_streams(rng, total))
        expand(games, simulator.look(total))
        while count := kernels.descend(
            *memory,
            self._states,
            self._rules,
            noise,
            self._schedule,
            rng.random(total),
            games,
            parents,
            actions,
        ):
            simulator.load(parents[:count], fresh_streams(rng, count))
            expand(games[:count], simulator.step(ids[:count], actions[:count]))
        return self._roots(total)

    def _roots(self, games: int) -> Roots:
        roots, choices = self._nodes[:games, 0], self.simulator.choices
        game, at = np.nonzero(np.arange(choices) < roots["count"][:, None])
        found, edges = self._edges[game, at], np.zeros((games, choices), kernels.EDGE)
        edges[game, found["action"]] = found
        legal = np.zeros((games, choices), bool)
        legal[game, found["action"]] = True
        proven, solved = edges["is_proven"] > 0, roots["is_proven"] > 0
        return Roots(
            legal, edges["visits"], edges["value"], proven, edges["prior"], roots["estimate"], solved
        )


def preferences(roots: Roots, is_decisive: bool) -> np.ndarray:
    """Each move's share in the decision: that of the visits, unless a proof says otherwise."""
    lost = roots.proven & (roots.values < 0) if is_decisive else np.zeros_like(roots.proven)
    tried = np.where(roots.legal & ~lost, roots.visits + 1e-3, 0)
    exact = np.where(roots.proven, roots.values, -np.inf)
    is_sure = roots.solved | (tried.sum(1) == 0)
    # A proven move is visited no further, so it must win on its value.
    favourite = np.take_along_axis(roots.values, tried.argmax(1)[:, None], 1)[:, 0]
    is_sure |= np.where(lost, -np.inf, exact).max(1) > favourite
    shares = np.where(is_sure[:, None], exact == exact.max(1, keepdims=True), tried)
    return shares / shares.sum(1, keepdims=True)


def improved(roots: Roots, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gumbel's result in a decisive game: the move to make, a better policy, and that policy's value."""
    tried, total = roots.visits > 0, roots.visits.sum(1)
    weights = roots.priors * tried
    mean = (weights * roots.values).sum(1) / np.maximum(weights.sum(1), 1e-30)
    untried = (roots.estimates + total * mean) / (1 + total)
    values = np.where(tried, roots.values, untried[:, None])
    most = roots.visits.max(1, keepdims=True)
    trust = (kernels.VISIT_OFFSET + most) * kernels.VALUE_SCALE / 2
    logits = np.where(roots.legal, np.log(roots.priors + 1e-30) + trust * values, -np.inf)
    best_exact = np.where(roots.proven, values, -np.inf).max(1, keepdims=True)
    is_best = roots.proven & (np.sign(values) == np.sign(best_exact))
    solved = roots.solved[:, None]
    logits = np.where(solved & ~is_best, -np.inf, logits)
    policy = np.exp(logits - logits.max(1, keepdims=True))
    policy /= policy.sum(1, keepdims=True)
    moves = np.where(solved | (roots.visits == most), logits + noise, -np.inf).argmax(1)
    return moves, policy, (policy * values).sum(1)


def _halving_schedule(simulations: int) -> np.ndarray:
    """[moves considered, simulation]: the visits that the next move to be tried has had."""
    table = np.zeros((MOST_CONSIDERED + 1, simulations), np.int32)
    for considered in range(1, MOST_CONSIDERED + 1):
        phases, left, visits = max(1, math.ceil(math.log2(considered))), considered, 0
        due: list[int] = []
        while len(due) < simulations:
            for _ in range(max(1, simulations // (phases * left))):
                due, visits = due + [visits] * left, visits + 1
            left = min(left, max(2, left // 2))
        table[considered] = due[:simulations]
    return table
