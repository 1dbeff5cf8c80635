"""Faults in the arithmetic of a reward: a dead term, a level, a pole, a seam, a loop that keeps one value."""

import ast
import re
from itertools import pairwise

import numpy as np

from luban.doctor.harness import stats
from luban.doctor.harness.lab import Lab
from luban.doctor.inspection.operands import REWARD_NAME, Site
from luban.doctor.inspection.source import REWARD
from luban.doctor.inspection.syntax import vocabulary
from luban.doctor.probes.rewards.ledger import Entry, Ledger, column, follow_on, operands_of

EARLIER = vocabulary("prev previous last old before prior former past")
TOTAL = vocabulary(
    "worth wealth equity portfolio balance total cumulative cum profit pnl score travelled traveled "
    "odometer value nav capital assets cash money distance progress earnings revenue"
)
TURNS = {2 * np.pi: "2π", 360.0: "360"}


def judge_terms(lab: Lab, ledger: Ledger) -> None:
    for site in ledger.sites:
        entries, left, right = operands_of(site, ledger.entries)
        if len(entries) < 20 or not (np.isfinite(left).all() and np.isfinite(right).all()):
            continue
        if site.kind is ast.Assign:
            _judge_loop(lab, site, entries)
        elif site.kind in (ast.Div, ast.FloorDiv):
            _judge_division(lab, site, entries, left, right)
        else:
            _judge_difference(lab, site, entries, left, right)
    _judge_overwriting(lab, ledger)
    _judge_level(lab, ledger.entries)
    _judge_seams(lab, ledger)


def _judge_difference(
    lab: Lab, site: Site, entries: list[Entry], left: np.ndarray, right: np.ndarray
) -> None:
    """A difference between then and now, in which one side is not from the moment that it should be."""
    within = follow_on(entries)
    moves = [(np.diff(side, axis=0) != 0).any(axis=1)[within].sum() for side in (left, right)]
    meanings = [lab.source.meaning(side) for side in site.sides]
    if max(moves) < 20:
        return
    if np.array_equal(left, right) and (EARLIER.search(" ".join(meanings)) or _alike(meanings)):
        outcome = "0" if site.kind is ast.Sub else site.kind in (ast.LtE, ast.GtE)
        text = (
            f"`{site.text}` is {outcome} at all {len(entries):,} steps that reach it, as its two sides are "
            "always equal although they change. That part of the reward is dead"
        )
        lab.warn("reward-dead-term", site.text, text, entries[0].episode.start(20), place=site.place)
    for side, moved in zip(site.sides, moves, strict=True):
        stale = re.search(r"self\.\w+", side)
        is_difference = site.kind is ast.Sub and not moved and stale and EARLIER.search(stale[0])
        if (
            stale
            and is_difference
            and _is_gain_so_far(entries, left - right)
            and not lab.source.assigned_after_reset(stale[0])
        ):
            text = (
                f"{stale[0]} is never updated in an episode, so `{site.text}` is the whole change since the "
                "start, and each step pays again what the earlier steps paid"
            )
            lab.warn("reward-cumulative", "reward", text, entries[0].episode.start(20), place=site.place)


def _is_gain_so_far(entries: list[Entry], gains: np.ndarray) -> bool:
    """Whether a difference starts from nothing and is what the reward follows, unlike the days left."""
    sizes, t = np.linalg.norm(gains, axis=1), column(entries, lambda entry: entry.t)
    stride = np.linalg.norm(np.diff(gains, axis=0), axis=1)[follow_on(entries)].max()
    likeness = stats.correlations(column(entries, lambda entry: entry.reward), np.c_[gains, sizes]).max()
    return bool((t == 0).any() and sizes[t == 0].max() <= 2 * stride and likeness > 0.3)


def _alike(meanings: list[str]) -> bool:
    """Whether both sides come down to one expression."""
    return len({meaning.rpartition(" = ")[2] for meaning in meanings}) == 1


def _judge_division(lab: Lab, site: Site, entries: list[Entry], left: np.ndarray, right: np.ndarray) -> None:
    if site.kind is ast.FloorDiv:
        shares = np.abs(left / right)
        if shares.max() < 1 and len(np.unique(left)) >= 5 and not (left < 0).any() and len(entries) >= 200:
            text = f"`{site.text}` rounds down to 0 at all {len(entries):,} steps that reach it"
            is_term = REWARD_NAME.search(site.target) or REWARD_NAME.search(site.place.code.partition("=")[0])
            severity = "warning" if is_term else "note"
            lab.sight(
                "reward-dead-term", site.text, text, entries[0].so_far, severity=severity, place=site.place
            )
        return
    judge_pole(lab, site, entries, left, right)


def judge_pole(
    lab: Lab, site: Site, entries: list[Entry], dividends: np.ndarray, divisors: np.ndarray
) -> None:
    """A divisor that comes near 0, and takes the reward with it."""
    nearness, paid = np.abs(divisors).min(axis=1), np.abs(column(entries, lambda entry: entry.reward))
    if len(np.unique(nearness)) < 15 or not np.median(paid):
        return
    crosses = bool(((divisors.min(axis=0) < 0) & (divisors.max(axis=0) > 0)).any())
    ratio, worst = 10 if crosses else 40, int(paid.argmax())
    nearest = nearness <= np.percentile(nearness, 10)
    rises = np.median(paid[nearest]) > 2 * np.median(paid)  # so that a bonus at the goal is no pole
    is_spike = paid[worst] > ratio * np.median(paid) and nearness[worst] * ratio < np.median(nearness)
    quotients = np.abs(dividends / (divisors + 1e-100)).max(axis=1, keepdims=True)
    if is_spike and rises and stats.correlations(paid, quotients)[0] > 0.9:
        text = (
            f"the divisor of `{site.text}` {'passes through' if crosses else 'comes near'} 0: at "
            f"{nearness[worst]:.2g} the step pays "
            f"{entries[worst].reward:.4g}, where {np.median(paid):.2g} is usual"
        )
        lab.warn("reward-pole", site.text, text, entries[worst].so_far, place=site.place)


def _judge_loop(lab: Lab, site: Site, entries: list[Entry]) -> None:
    """A reward that is assigned in each sub-step, where it should be added up."""
    values = [[left.sum() for left, _ in entry.operands[site]] for entry in entries]
    last, whole = np.array([each[-1] for each in values]), np.array([sum(each) for each in values])
    lost = np.abs(whole - last)
    if (
        np.count_nonzero(lost) >= 3
        and stats.correlations(column(entries, lambda e: e.reward), last[:, None])[0] > 0.5
        and not lab.broke("reward-lost")
    ):
        at = int(lost.argmax())
        text = (
            f"{site.target} is assigned anew in each of "
            f"{len(values[at])} sub-steps, so only the last is paid: "
            f"{last[at]:.3g}, where together they earned {whole[at]:.3g}"
        )
        # Where the sub-steps pay much the same, the last is a fair sample of them.
        severity = "note" if stats.correlations(whole, last[:, None])[0] > 0.98 else "warning"
        lab.sight("reward-lost", site.target, text, entries[at].so_far, severity=severity, place=site.place)


def _judge_overwriting(lab: Lab, ledger: Ledger) -> None:
    """A term that is added to the reward, which a later line then assigns afresh."""
    for term, overwriter, name in lab.source.overwritten(REWARD_NAME):
        if any(statement.place == term for statement in ledger.statements):
            text = f"`{term.code}` has no effect, as line {overwriter.line} always assigns {name} afresh"
            lab.warn("reward-dead-term", name, text, place=term)


def _judge_level(lab: Lab, entries: list[Entry]) -> None:
    """A reward that is, up to scale, a total that the env keeps."""
    paid, within = column(entries, lambda entry: entry.reward), follow_on(entries)
    moves = np.diff(paid)[within]
    if np.count_nonzero(moves) < 20 or lab.broke("reward-cumulative"):
        return
    first, late = (paid[column(entries, when) > 0] for when in (lambda e: e.t == 0, lambda e: e.t >= 15))
    spreads = len(first) >= 4 and len(late) >= 40 and late.std() > 2.5 * max(first.std(), moves.std())
    for name in entries[0].numbers if spreads else ():
        if TOTAL.search(name) and name.startswith("self."):
            totals = column(entries, lambda entry, name=name: entry.numbers.get(name, 0.0))  # type: ignore[misc]
            if stats.correlations(paid, totals[:, None])[0] > 0.995 and np.cov(paid, totals)[0, 1] > 0:
                text = (
                    f"each step pays the level of {name}, not its change, "
                    "so early gains are paid over and over"
                )
                return lab.warn(
                    "reward-cumulative", "reward", text, entries[0].episode.start(20), position=REWARD
                )


def _judge_seams(lab: Lab, ledger: Ledger) -> None:
    """Where an angle wraps round nothing has happened, so the reward should not jump."""
    views = np.array([entry.episode.observations[entry.t + 1] for entry in ledger.entries])[:, :64]
    angles: list[tuple[str, Site | None, list[Entry], np.ndarray]]
    angles = [(lab.describe(f), None, ledger.entries, views[:, f]) for f in range(views.shape[1])]
    for difference in [each for each in ledger.sites if each.kind is ast.Sub]:
        entries, *sides = operands_of(difference, ledger.entries)
        if len(entries) >= 100:
            angles[:0] = [(difference.sides[i], difference, entries, sides[i][:, 0]) for i in (0, 1)]
    for name, site, entries, values in angles:
        turn = next((turn for turn in TURNS if 0.9 * turn < np.ptp(values) <= 1.001 * turn), None)
        if turn is None:
            continue
        within = follow_on(entries) & ~np.array(
            [b.episode.ended and b.t + 1 == len(b.episode) for _, b in pairwise(entries)]
        )
        moves, jumps = np.diff(values), np.abs(np.diff(column(entries, lambda entry: entry.reward)))
        wraps, smooth = within & (np.abs(moves) > 0.8 * turn), within & (np.abs(moves) < 0.2 * turn)
        if wraps.sum() < 4 or smooth.sum() < 0.8 * within.sum() or np.ptp(np.sign(moves[wraps])) == 0:
            continue
        usual = np.percentile(jumps[smooth], 95)
        if np.median(jumps[wraps]) > 3 * usual or (site and _follows_difference(site, entries, wraps)):
            at = int(np.where(wraps, jumps, 0).argmax())
            text = (
                f"when {name} wraps from {values[at]:.3g} to {values[at + 1]:.3g}, the reward jumps from "
                f"{entries[at].reward:.3g} to {entries[at + 1].reward:.3g}, though it usually moves by "
                f"{np.median(jumps[smooth]):.2g}. A difference of angles "
                f"is not wrapped to half of {TURNS[turn]}"
            )
            where = {"place": site.place} if site else {"position": REWARD}
            return lab.warn("angle-unwrapped", name, text, entries[at + 1].so_far, **where)


def _follows_difference(site: Site, entries: list[Entry], wraps: np.ndarray) -> bool:
    """Whether at the seam the reward moves with the raw difference, which a wrapped one would not."""
    _, left, right = operands_of(site, entries)
    raw, paid = np.diff(np.abs(left - right)[:, 0]), np.diff(column(entries, lambda entry: entry.reward))
    signal = stats.correlations(paid[wraps], raw[wraps, None])[0]
    is_large = np.median(np.abs(paid[wraps])) > 2 * np.median(np.abs(paid[~wraps]))
    return bool(wraps.sum() >= 12 and signal > 0.75 and is_large)
