"""Whether drawing on a stock still pays once the stock is gone."""

import itertools

import numpy as np

from luban.doctor.harness import policies
from luban.doctor.harness.lab import Lab
from luban.doctor.inspection.source import REWARD
from luban.doctor.inspection.syntax import vocabulary
from luban.doctor.probes.anatomy.trace import Tape

STOCK = vocabulary(
    "stock stored store storage inventory shares held holdings charge soc battery energy reserve supply units"
)
MOMENTS = 12


def judge_stocks(lab: Lab, tape: Tape) -> None:
    falling = [c for c in range(len(tape.columns)) if not tape.is_clock[c] and (tape.changes[:, c] < 0).any()]
    stocks = [c for c in falling if tape.values[tape.t == 0, c].min() >= 0 and _runs_out(tape.values[:, c])]
    any(_pays_when_empty(lab, tape, column) for column in stocks[:4])


def _is_empty(values: np.ndarray) -> np.ndarray:
    """Nearly so, as a store that something flows into is never seen quite empty."""
    floor = max(values.min(), 0)
    return values <= floor + 0.06 * (np.percentile(values, 95) - floor) * (len(np.unique(values)) > 30)


def _runs_out(values: np.ndarray) -> bool:
    return bool(0.03 < _is_empty(values).mean() < 0.98)


def _pays_when_empty(lab: Lab, tape: Tape, column: int) -> bool:
    actions, values, name = lab.controls.constants()[:7], tape.values[:, column], tape.columns[column].name
    is_empty, usable = _is_empty(values), ~tape.is_last & ~np.roll(tape.is_last, -1)
    stocked, empty = (
        lab.rng("stocks").permutation(np.flatnonzero(usable & where))[:MOMENTS]
        for where in (values >= np.median(values[~is_empty]), is_empty)
    )
    if min(len(stocked), len(empty)) < MOMENTS:
        return False
    moved, paid = _outcomes(tape, column, stocked, actions)
    moved_empty, paid_empty = _outcomes(tape, column, empty, actions)
    for sell, keep in itertools.permutations(range(len(actions)), 2):
        drawn, drawn_empty = (each[:, keep] - each[:, sell] for each in (moved, moved_empty))
        gain, gain_empty = (each[:, sell] - each[:, keep] for each in (paid, paid_empty))
        if not ((moved[:, sell] < 0).all() and (drawn > 0).all() and (gain_empty > 1e-9).mean() > 0.85):
            continue
        if (moved[:, keep] == 1).all():  # a count of steps since something, which is no stock
            continue
        # How much of the usual is still taken, and how much of the usual is still paid.
        taken, kept = drawn_empty.mean() / drawn.mean(), gain_empty.mean() / gain.mean()
        is_income = bool((np.abs(paid_empty[:, keep]) < 0.1 * gain_empty).all())
        is_income = (
            is_income
            and values.min() < 0.1 * values.max()
            and _only_draws(tape, empty, actions[sell], actions[keep])
        )
        if overdraws := values.min() < 0:
            is_fault = is_income and kept > 0.5 and _never_repaid(tape, actions[sell])
        else:
            is_stock = is_income or bool(STOCK.search(name) and not moved[:, keep].any())
            is_fault = is_stock and taken < 0.4 and kept > max(0.5, 2.2 * taken)
        if not is_fault:
            continue
        text = (
            f"the action {lab.controls.show(actions[sell])} draws on "
            f"{name}, and pays as much when there is none "
            f"left: with {name} at {values[empty[0]]:.3g} it earns {gain_empty[0]:.3g} more than "
            f"{lab.controls.show(actions[keep])}, and "
            f"{'the debt is never charged' if overdraws else 'takes little or nothing'}"
        )
        example = tape.episodes[tape.episode[empty[0]]].start(tape.t[empty[0]])
        example.actions.append(actions[sell])
        lab.warn("reward-for-nothing", name, text, example, position=REWARD)
        return True
    return False


def _never_repaid(tape: Tape, sell: np.ndarray) -> bool:
    """Selling short is fair where it is settled or limited."""
    episode = tape.subject.play(tape.lab.seed(1), policies.constant(sell), 1000)
    return len(episode) >= (tape.lab.horizon or 0) and min(episode.rewards, default=0) > 0


def _outcomes(tape: Tape, column: int, rows: np.ndarray, actions: list[np.ndarray]) -> np.ndarray:
    """The change of a column and the reward, each as [row, action]. NaN where an action is not allowed."""
    found = np.full((2, len(rows), len(actions)), np.nan)
    for (i, row), (j, action) in itertools.product(enumerate(rows.tolist()), enumerate(actions)):
        tape.visit(row)
        episode = tape.subject.follow([action])
        if not episode.broken and np.array_equal(episode.actions[-1], action):
            found[:, i, j] = tape.read(tape.columns[column]) - tape.values[row, column], episode.rewards[-1]
    return found


def _only_draws(tape: Tape, rows: np.ndarray, sell: np.ndarray, keep: np.ndarray) -> bool:
    """Whether, with the stock gone, the two actions lead to much the same observation."""
    views = []
    for action in (sell, keep):
        tape.visit(int(rows[0]))
        views.append(tape.subject.follow([action]).observations[-1])
    return int((views[0] != views[1]).sum()) <= 1  # the takings or the debt may be observed
