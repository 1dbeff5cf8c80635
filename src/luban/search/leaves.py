"""Ways to estimate a new leaf: by playing on, or by asking a network."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from luban.engine.declared.glue.episodes import LONGEST_PLAYOUT
from luban.search.simulator import Seen, Simulator

NO_LOGITS = np.empty((0, 0), np.float32)


class Estimate(NamedTuple):
    logits: np.ndarray  # [rows, choices] float32, or `NO_LOGITS`
    values: np.ndarray  # [rows, seats] float64


class Guide(Protocol):
    """A trained policy, as a search asks it. It is given the mover's observations and masks."""

    def appraise(self, obs: Any, masks: np.ndarray) -> tuple[np.ndarray, Any]:
        """Logits as [rows, choices] and, if it has them, the mover's values in a game of two."""

    def propose(self, obs: Any, masks: np.ndarray, drawn: np.ndarray, rng: np.random.Generator) -> Any:
        """Its best actions, but a draw from the policy in the rows that are `drawn`."""


# Is given the simulator, what its first copies show, and those of them to estimate. It may step them.
Estimator = Callable[[Simulator, Seen, np.ndarray], Estimate]
# Is given what some copies show, the rows among them that go on, and their copy numbers. It gives actions.
Mover = Callable[[Seen, np.ndarray, np.ndarray], Any]
# Is given what some copies show, some rows, and which of them are to be drawn at random. It gives actions.
Chooser = Callable[[Seen, np.ndarray, np.ndarray], Any]


def chooser(simulator: Simulator, guide: Guide | None, rng: np.random.Generator) -> Chooser:
    def choose(seen: Seen, rows: np.ndarray, drawn: np.ndarray) -> Any:
        obs, masks = seen.movers(rows)
        return guide.propose(obs, masks, drawn, rng) if guide else simulator.random_actions(rng, masks)

    return choose


def play_out(simulator: Simulator, seen: Seen, rows: np.ndarray, move: Mover, steps: int) -> np.ndarray:
    """Step the copies `rows` until they end, and give what each seat earns, as [all rows, seats]."""
    totals, ids = np.zeros(seen.rewards.shape), rows
    for _ in range(steps):
        if not len(ids):
            break
        seen = simulator.step(ids, move(seen, rows, ids))
        totals[ids] += seen.rewards
        rows = np.flatnonzero(~seen.ended)
        ids = ids[rows]
    return totals


def random_playout(simulator: Simulator, seen: Seen, rows: np.ndarray) -> Estimate:
    return Estimate(NO_LOGITS, simulator.play_out(rows))


def guided(guide: Guide, rng: np.random.Generator) -> Estimator:
    """The guide's values or, where it has none, one playout by the guide."""

    def move(seen: Seen, rows: np.ndarray, _: np.ndarray) -> Any:
        return guide.propose(*seen.movers(rows), np.ones(len(rows), bool), rng)

    def estimate(simulator: Simulator, seen: Seen, rows: np.ndarray) -> Estimate:
        logits, own = guide.appraise(*seen.movers(rows))
        if own is None:
            return Estimate(logits, play_out(simulator, seen, rows, move, LONGEST_PLAYOUT)[rows])
        first = (own * (1 - 2 * seen.turn[rows])).astype(float)
        return Estimate(logits, np.stack([first, -first], 1))

    return estimate
