"""Trains briefly, and holds what the agent then does against what the env says that it is for."""

import ast
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from luban.doctor.harness import policies, stats
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.learner import Lesson, learn
from luban.doctor.inspection.operands import Site
from luban.doctor.inspection.source import REWARD, TERMINATED
from luban.doctor.inspection.syntax import vocabulary
from luban.doctor.probes.rewards.ledger import Entry, Ledger, column, follow_on, operands_of
from luban.doctor.probes.rewards.terms import EARLIER, judge_pole

GOAL = vocabulary("goal target setpoint set_point desired destination dest reference ref")
ERROR = vocabulary("error err deviation miss")
DISTANCE = vocabulary("distance dist d")
ARRIVAL = vocabulary("success reached arrived solved won found goal exit finished delivered")
SUCCESS = vocabulary("success reached arrived solved won")
STAYING = re.compile(
    r"\b(hold|keep|stay|maintain|balanc|track|remain|hover|regulat|follow|stabili)", re.IGNORECASE
)


@dataclass
class Gap:
    """How far the env is from what it calls its goal."""

    name: str
    read: Callable[[Entry], float]  # NaN where a step does not tell


def judge_aims(lab: Lab, ledger: Ledger) -> None:
    suspects = [gap for gap in _gaps(lab, ledger) if _pays_for(gap, ledger.entries)]
    flags = [name for name in ledger.entries[0].numbers if name.startswith("info") and SUCCESS.search(name)]
    divisions = [site for site in ledger.sites if site.kind is ast.Div and _divisor_varies(site, ledger)]
    goal = next((each for each in ledger.statements if any(map(_speaks_of_arrival, each.parts))), None)
    played = [episode for episode in lab.episodes + lab.discoveries if len(episode)]
    prize = max(max(episode.rewards) for episode in played)
    ends = any(
        e.terminated and (e.success or e.rewards[-1] == prize) and len(e) != lab.horizon for e in played
    )
    may_repeat = not ends and bool(flags or (goal and any(e.rewards.count(prize) > 1 for e in played)))
    if not (suspects or divisions or may_repeat or lab.lessons):
        return
    lesson = learn(lab, ledger.subject)
    learned = ledger.record(lesson.learned, 2000) if lesson else []
    if lesson:
        _judge_result(lab, lesson)
    if lesson and suspects and lesson.margin > 3:
        chance = ledger.record(lesson.random, 2000)
        any(_flees(lab, gap, lesson, learned, chance, ledger.entries) for gap in suspects[:6])
    for gap in suspects[:1] if not lab.broke("reward-misleads") else ():
        _judge_direction(lab, gap, ledger.entries)
    for site in divisions if not lab.broke("reward-pole") else ():
        more = (
            ledger.record([e for e in lab.episodes if 0 < len(e) <= 100], 9000)
            if _is_rare(site, ledger)
            else []
        )
        judge_pole(lab, site, *operands_of(site, learned + (more or ledger.entries)))
    if may_repeat:
        entries = ledger.entries + learned + ledger.record(lab.discoveries[:3], 600)
        done = column(entries, lambda e: e.numbers.get(flags[0], 0) if flags else e.reward == prize) > 0
        _judge_success(lab, ledger, f"{flags[0]} is true" if flags else "the goal is reached", entries, done)


def _speaks_of_arrival(part: ast.expr) -> bool:
    """Whether a condition in the reward is about having got somewhere."""
    tests = [node.test for node in ast.walk(part) if isinstance(node, ast.IfExp)]
    tests += [part] * isinstance(part, ast.Compare | ast.Name | ast.BoolOp)
    return any(ARRIVAL.search(ast.unparse(test)) for test in tests)


def _divisor_varies(site: Site, ledger: Ledger) -> bool:
    entries, _, divisors = operands_of(site, ledger.entries)
    return len(entries) >= 5 and np.abs(divisors).min() < 0.5 * np.median(np.abs(divisors))


def _is_rare(site: Site, ledger: Ledger) -> bool:
    return sum(site in entry.operands for entry in ledger.entries) < 300


def _judge_result(lab: Lab, lesson: Lesson) -> None:
    if lesson.margin < -4:
        learned, chance = (np.mean([e.total for e in runs]) for runs in (lesson.learned, lesson.random))
        text = (
            f"after a brief training the agent earns {learned:.3g} an episode, and random play {chance:.3g}"
        )
        lab.note("below-random", "learner", text)


def _gaps(lab: Lab, ledger: Ledger) -> Iterator[Gap]:
    for site in ledger.sites:
        # `1 - (goal - x)` is no gap, and `last_distance - distance` is the change of one.
        names_goal = any(GOAL.search(side) and not re.search(r"[-+*/]", side) for side in site.sides)
        is_plain = not re.search(r" - |dist|norm|abs|err", " ".join(site.sides))
        if site.kind is ast.Sub and is_plain and (names_goal or ERROR.search(site.target)):

            def between(entry: Entry, site: Site = site) -> float:
                calls = entry.operands.get(site)
                return float(np.linalg.norm(np.subtract(*calls[-1]))) if calls else np.nan

            yield Gap(f"the size of `{site.text}`", between)
    for name in ledger.entries[0].numbers:
        if ERROR.search(name) or (GOAL.search(name) and re.search("dist|gap", name)):
            yield Gap(name, lambda entry, name=name: abs(entry.numbers.get(name, np.nan)))  # type: ignore[misc]
    for site in ledger.sites:
        for side, name in enumerate(site.sides):

            def size(entry: Entry, site: Site = site, side: int = side) -> float:
                calls = entry.operands.get(site)
                return float(np.linalg.norm(calls[-1][side])) if calls else np.nan

            is_distance = name.isidentifier() and DISTANCE.search(name) and not EARLIER.search(name)
            if is_distance and (GOAL.search(lab.source.meaning(name)) or _least_at_success(size, ledger)):
                yield Gap(name, size)
    yield from _observed_gaps(lab, ledger.entries)


def _least_at_success(read: Callable[[Entry], float], ledger: Ledger) -> bool:
    sizes = column(ledger.entries, read)
    won = (
        column(
            ledger.entries, lambda entry: bool(entry.episode.success) and entry.t + 1 == len(entry.episode)
        )
        > 0
    )
    return bool(won.any() and sizes[won].max() <= np.nanpercentile(sizes, 5))


def _observed_gaps(lab: Lab, entries: list[Entry]) -> Iterator[Gap]:
    """Distances from an observed goal to the features that explain the reward together with it."""
    groups: dict[str, list[int]] = {}
    for feature in np.flatnonzero(lab.features.kinds == "number")[:32].tolist():
        name = lab.feature_sources.get(feature) or lab.features.names[feature].rpartition(" (")[2].rstrip(")")
        groups.setdefault(re.sub(r"(\[\d+\]|(?<!^self)[_.][xyz])$", "", name), []).append(feature)
    views = np.array([entry.episode.observations[entry.t + 1] for entry in entries])
    paid = column(entries, lambda entry: entry.reward)
    for (goal, there), (other, here) in itertools.permutations(groups.items(), 2):
        if GOAL.search(goal) and "achieved" not in goal and len(there) == len(here):
            apart = views[:, there] - views[:, here]
            sizes = np.linalg.norm(apart, axis=1)
            together = max(
                *stats.correlations(paid, np.c_[apart, sizes]),
                *stats.correlations(paid[1:], np.diff(sizes)[:, None]),
            )
            if together > max(0.8, stats.correlations(paid, views[:, here + there]).max() + 0.03):

                def distance(entry: Entry, there: list[int] = there, here: list[int] = here) -> float:
                    view = entry.episode.observations[entry.t + 1]
                    return float(np.linalg.norm(view[there] - view[here]))

                yield Gap(f"the distance from {other} to {goal}", distance)


def _pays_for(gap: Gap, entries: list[Entry]) -> bool:
    """Whether steps far from the goal, or away from it, can pay more than the steps nearest to it."""
    sizes, paid = column(entries, gap.read), column(entries, lambda entry: entry.reward)
    known = np.isfinite(sizes)
    if known.sum() < 100 or len(np.unique(sizes[known])) < 4:
        return False
    low, high = np.percentile(sizes[known], [15, 60])
    if np.percentile(paid[sizes >= high], 97) > np.percentile(paid[sizes <= low], 90) + 0.3 * paid.std():
        return _trend(sizes, paid, entries) > -0.95
    return _trend(sizes, paid, entries) > 0.6


def _trend(sizes: np.ndarray, paid: np.ndarray, entries: list[Entry]) -> float:
    """The correlation of the reward with the growth of a gap."""
    growth = np.diff(sizes)
    usable = follow_on(entries) & np.isfinite(growth)
    usable &= column(entries[1:], lambda entry: entry.t + entry.episode.terminated < len(entry.episode)) > 0
    usable &= np.abs(paid[1:] - np.median(paid)) <= np.percentile(np.abs(paid - np.median(paid)), 97)
    if usable.sum() <= 50:
        return 0.0
    return float(np.nan_to_num(np.corrcoef(growth[usable], paid[1:][usable])[0, 1]))


def _judge_direction(lab: Lab, gap: Gap, entries: list[Entry]) -> None:
    """Pay for progress with its sign reversed, which a prize at the goal may outweigh in the end."""
    if _trend(column(entries, gap.read), column(entries, lambda entry: entry.reward), entries) > 0.8:
        text = f"each step pays more when {gap.name} grows, so it is paid to move away from the goal"
        lab.warn("reward-misleads", gap.name, text, entries[0].episode.start(20), position=REWARD)


def _flees(
    lab: Lab, gap: Gap, lesson: Lesson, learned: list[Entry], chance: list[Entry], explored: list[Entry]
) -> bool:
    late, usual = (
        [entry for entry in run if 2 * entry.t >= min(len(entry.episode), 200) - 1]
        for run in (learned, chance)
    )
    far, near = (np.nanmean(column(run, gap.read)) for run in (late, usual))
    sizes, paid = column(explored, gap.read), column(explored, lambda entry: entry.reward)
    at_goal = paid[sizes <= np.nanpercentile(sizes, 10)].mean()
    # Being far must itself pay, or else the agent is only saving effort or passing a minimum.
    gains = column(late, lambda entry: entry.reward).mean() > at_goal + 0.3 * paid.std()
    alone = stats.residuals(
        stats.action_terms(np.array([e.episode.actions[e.t] for e in explored]), lab.controls.whole), paid
    )
    both = [entry for entry in explored + late if np.isfinite(gap.read(entry)) and entry.reward >= at_goal]
    gains = (
        gains and np.corrcoef(column(both, gap.read), column(both, lambda entry: entry.reward))[0, 1] > 0.3
    )
    leads = _trend(sizes, paid, explored) > 0.6 or (gains and alone.std() > 0.7 * paid.std())
    if not (far > 1.25 * near and leads) or any(episode.success for episode in lesson.learned[1:]):
        return False
    totals = [np.mean([episode.total for episode in runs]) for runs in (lesson.learned, lesson.random)]
    text = (
        "the reward leads away from the goal. After a brief training "
        f"the agent earns {totals[0]:.3g} against "
        f"random play's {totals[1]:.3g}, and {gap.name} ends at {far:.3g} against {near:.3g}"
    )
    ends, limits = np.array([e.observations[-1] for e in lesson.learned]), lab.features.limits()
    moved = (ends != np.array([e.observations[0] for e in lesson.learned])).all(axis=0)
    if (
        pinned := np.flatnonzero(moved & (np.isclose(ends, limits[:, None]).any(axis=0).mean(axis=0) > 0.8))
    ).size:
        text += f". It pins {lab.describe(int(pinned[0]))} at a bound whatever the goal is"
    lab.warn(
        "reward-misleads",
        gap.name,
        f"{text}. Look for a wrong sign or a missing abs",
        lesson.learned[0],
        position=REWARD,
    )
    return True


def _judge_success(lab: Lab, ledger: Ledger, what: str, entries: list[Entry], done: np.ndarray) -> None:
    """A prize for getting there, paid at every step of staying there."""
    paid = column(entries, lambda entry: entry.reward)
    again = np.flatnonzero(done[1:] & done[:-1] & follow_on(entries)) + 1
    # Staying for some steps may be what ends it.
    ends = column(entries, lambda e: e.episode.terminated and e.t + 1 == len(e.episode) != lab.horizon) > 0
    if len(again) < 5 or done.all() or (done & ends).any():
        return
    # Success must last by itself. A new goal or a new question may also be met twice in a row.
    blind = follow_on(entries) & (column(entries[1:], lambda e: e.episode.policy in policies.MIXED) > 0)
    steps = blind if (blind & done[:-1]).sum() >= 10 else follow_on(entries)
    if done[1:][steps & done[:-1]].mean() < max(0.3, 4 * done[1:][steps & ~done[:-1]].mean()):
        return
    prize, usual = np.median(paid[again]), np.percentile(np.abs(paid[~done]), 75)
    if prize <= 0 or prize < 5 * usual or hasattr(ledger.subject.inner, "compute_reward"):
        return
    episodes = [entries[at].episode for at in again]
    example = max(dict.fromkeys(episodes), key=episodes.count)
    text = (
        f"{what}, yet the episode goes on and pays {prize:.3g} again at each step: "
        f"{episodes.count(example) + 1} times in one episode"
    )
    is_meant = STAYING.search(lab.source.description) or (prize <= 1 and not usual)
    lab.sight(
        "success-continues",
        "success",
        text,
        example,
        severity="note" if is_meant else "warning",
        position=TERMINATED,
    )
