"""A planner for one seat in a world with chance: it tries first actions, and lets the policy do the rest."""

import math
from typing import Any

import numpy as np

from luban.search.leaves import Guide, chooser, play_out
from luban.search.simulator import Seen, Simulator, fresh_streams, mapped


def best_first_actions(
    simulator: Simulator,
    guide: Guide | None,
    rng: np.random.Generator,
    states: np.ndarray,
    futures: int,
    steps: int,
    redraw: bool,
) -> tuple[Any, np.ndarray]:
    """An action for each state, and its mean return.

    Every candidate meets the same random streams, and the guide's own is left only for a clear gain.
    """
    games, choose = len(states), chooser(simulator, guide, rng)
    options = max(2, min(round(math.sqrt(futures / 4)), simulator.choices + 1 if simulator.choices else 32))
    repeats = max(2, futures // options)
    game, option, repeat = np.indices((games, options, repeats)).reshape(3, -1)
    simulator.load(states, fresh_streams(rng, games))
    seen, rows = simulator.look(games), np.arange(games * options)
    candidates = choose(seen, rows // options, rows % options > 0)
    if simulator.choices:  # the guide's best, and then other choices with no repeats
        obs, masks = seen.movers(np.arange(games))
        scores = rng.gumbel(size=masks.shape) + (guide.appraise(obs, masks)[0] if guide else 0)
        order = np.argsort(np.where(masks > 0, -scores, np.inf), 1)
        ranks = np.arange(-1, options - 1) % np.maximum(masks.sum(1, keepdims=True), 1)
        candidates = np.where(rows % options > 0, np.take_along_axis(order, ranks, 1).ravel(), candidates)
    first = [mapped(lambda part: part[game * options + option], candidates)]

    def move(seen: Seen, rows: np.ndarray, ids: np.ndarray) -> Any:
        return first.pop() if first else choose(seen, rows, np.zeros(len(ids), bool))

    simulator.load(states[game], fresh_streams(rng, games * repeats)[game * repeats + repeat])
    seen = simulator.look(len(game), redraw)
    totals = play_out(simulator, seen, np.arange(len(game)), move, steps).reshape(games, options, -1)
    gains = totals - totals[:, :1]
    doubt = gains.std(2, ddof=1) / math.sqrt(repeats) if guide else 0
    best = np.arange(games) * options + (gains.mean(2) - doubt).argmax(1)
    return mapped(lambda part: part[best], candidates), totals.mean(2).ravel()[best]
