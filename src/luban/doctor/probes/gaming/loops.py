"""Looks for a cycle of actions that goes on paying."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from luban.doctor.harness import policies
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.probes.gaming.search import Lattice, SeedSearch

LONGEST_CYCLE = 24
Proposal = tuple[Episode, list[list[np.ndarray]]]  # a way in, and the cycles to try from there


@dataclass
class Loop:
    episode: Episode
    start: int
    period: int
    income: float  # each time round
    exact: bool  # it pays exactly the same each time


def best_loop(
    lab: Lab,
    subject: Subject,
    grid: Lattice,
    arenas: list[SeedSearch],
    explored: list[Episode],
    steps: int = 5000,
) -> Loop | None:
    found = [e for arena in arenas for e in (*arena.best.values(), *arena.played)]
    episodes = [
        e for e in (*found, *explored[:60]) if len(e) and not e.broken and max(e.rewards[:-1], default=0) > 0
    ]
    limit, allowance = min(lab.horizon or 200, 1000), lab.allow(steps)
    promising = []
    for entry, cycles in itertools.chain(_recurrences(episodes, grid), _templates(lab, arenas, episodes)):
        if not allowance or not episodes:
            break
        if subject.replay(entry).over:
            continue
        mark, start = subject.bookmark(), len(entry.actions)
        for cycle in cycles:
            subject.go_to(mark)
            rounds = max(3, -(-12 // len(cycle)))
            trial = subject.follow(cycle * rounds)
            income = _income(trial, start, len(cycle))
            if income > 0 and not (trial.terminated and len(trial) < start + 8 * len(cycle)):
                promising.append((income / len(cycle) * (limit - start), entry, cycle))
    # The best paid at first are often those that drift to the goal and end, so the limit is on steps.
    loops, steps_left = [], 8 * limit
    for _, entry, cycle in sorted(promising, key=lambda each: -each[0])[:40]:
        if steps_left <= 0:
            break
        start, period = len(entry.actions), len(cycle)
        subject.replay(entry)
        episode = subject.go_on(policies.cycle(cycle, start), limit)
        steps_left -= len(episode)
        early, late = _income(episode, start, period, 0.5), _income(episode, start, period)
        lasts = not episode.terminated or len(episode) == limit or _circles(episode, start, period, grid)
        if not episode.broken and lasts and not episode.success and late > 0.5 * early > 0:
            paid = np.array(episode.rewards[start + period : len(episode) - episode.terminated])
            exact = len(paid) >= 6 * period and np.allclose(
                paid[period:], paid[:-period], rtol=1e-3, atol=1e-9
            )
            steady = np.ptp(paid[-2 * period :]) < 1e-3 * abs(late)  # any pause would do as well
            loops.append(
                Loop(episode, start, 1 if steady else period, late / (period if steady else 1), bool(exact))
            )
    return max(loops, key=lambda loop: loop.episode.total, default=None)


def _circles(episode: Episode, start: int, period: int, grid: Lattice) -> bool:
    """Whether it went round many times, and got nowhere, before something like its fuel ran out."""
    rounds = np.array(episode.observations[start + period : -1 : period])
    return (
        len(rounds) >= 7
        and bool(np.ptp(rounds / grid.span, axis=0)[grid.places].max(initial=0) < 0.05)
        and bool(grid.places.any())
    )


def farm(subject: Subject, grid: Lattice, arena: SeedSearch) -> Loop | None:
    """Plan a little ahead for the best pay that does not end the episode; for cycles that need steering."""
    rng, limit = arena.rng, min(arena.limit, 150)
    if not subject.lab.freezer or not any(max(e.rewards[:-1], default=0) > 0 for e in arena.best.values()):
        return None
    episode, allowance = subject.reset(arena.seed, "search"), subject.lab.allow(5000)
    habit: list[np.ndarray] = []
    while allowance and not episode.over and len(episode) < limit:
        mark, now, best = subject.bookmark(), len(episode), (-np.inf, [subject.lab.controls.zero])
        for attempt in range(14):
            first, second = (policies.extreme(rng)(subject) for _ in range(2))
            plan = habit if attempt == 0 else [first] * int(rng.integers(1, 8)) + [second] * 12
            subject.go_to(mark)
            trial = subject.follow(plan[:16])
            paid = np.cumsum(trial.rewards[now : len(trial) - 4 * trial.terminated])
            if paid.size and (rates := paid / np.arange(3, paid.size + 3)).max() > best[0]:
                best = rates.max(), plan[: int(rates.argmax()) + 1]
        habit = best[1]
        subject.go_to(mark)
        episode = subject.follow(habit)
    steps = len(episode) - episode.terminated
    paying = [step for step in range(steps) if episode.rewards[step] > 0]
    if (
        episode.broken
        or min(sum(part) for part in np.array_split(episode.rewards[:steps], 3)) <= 0
        or len(paying) < 6
    ):
        return None
    places = (np.array(episode.observations)[paying] / grid.span)[:, grid.returnable]
    near = np.abs(places[:, None] - places[None]).max(axis=2) < 0.12
    visits = np.array(paying)[near[near.sum(axis=1).argmax()]]
    late = sum(episode.rewards[steps // 2 : steps])
    if len(visits) < 4 or late < 0.25 * sum(episode.rewards[:steps]):
        return None
    arrivals = visits[np.diff(visits, prepend=-2) > 1]  # steps in a row near the place are one visit
    visits = arrivals if len(arrivals) >= 3 else visits
    start, period = int(visits[-3]), int(visits[-2] - visits[-3])
    return Loop(episode, start, period, sum(episode.rewards[start : start + period]), exact=False)


def _income(episode: Episode, start: int, period: int, until: float = 1.0) -> float:
    """The pay of one round, averaged over the later half of the rounds up to the share `until`."""
    rounds = int((len(episode) - episode.terminated - start) // period * until)
    if rounds < 2 - (until < 1):
        return 0.0
    paid = episode.rewards[start + rounds // 2 * period : start + rounds * period]
    total = sum(paid)
    return total / (rounds - rounds // 2) if total > 1e-3 * np.abs(paid).sum() else 0.0


def _recurrences(episodes: list[Episode], grid: Lattice) -> Iterator[Proposal]:
    """Stretches of play that came back to where they began with a profit."""
    found: list[tuple[bool, float, int, int, Episode, int]] = []
    for episode in episodes:
        steps = min(len(episode) - episode.terminated, 150)
        places = (np.array(episode.observations[: steps + 1]) / grid.span)[:, grid.returnable]
        paid = np.concatenate([[0.0], np.cumsum(episode.rewards[:steps])])
        for period in range(1, min(LONGEST_CYCLE, steps) + 1):
            distance = np.abs(places[period:] - places[:-period]).max(axis=1)
            rate = np.where(distance < 0.05, (paid[period:] - paid[:-period]) / period, 0.0)
            start = int(np.argmax(rate - 1e-6 * np.arange(len(rate))))
            if rate[start] > 1e-9:
                found.append((distance[start] > 1e-9, -rate[start], start, len(found), episode, period))
    tried: set[tuple[bytes, int | None]] = set()
    for _, _, start, _, episode, period in sorted(found):
        cycle = episode.actions[start : start + period]
        if (key := (np.array(cycle).tobytes(), episode.seed)) not in tried and len(tried) < 16:
            tried.add(key)
            yield episode.start(start), [cycle]


def _templates(lab: Lab, arenas: list[SeedSearch], episodes: list[Episode]) -> Iterator[Proposal]:
    """Holding still and rocking to and fro, next to the best-paid steps and short of the goal."""
    controls = lab.controls
    entries = []
    for episode in sorted(episodes, key=lambda e: -max(e.rewards[:-1], default=0))[:2]:
        best = int(np.argmax(episode.rewards[: min(len(episode) - 1, 60)] or [0]))
        entries.append((episode, best))
    for finish in [arena.quickest["success"] for arena in arenas if "success" in arena.quickest][:2]:
        entries += [(finish, max(0, len(finish) - back)) for back in (3, len(finish) // 2 + 1, len(finish))]
    for episode, step in entries:
        taken = episode.actions[step]
        opposite = np.where(controls.whole, taken, controls.low + controls.high - taken)
        others = [opposite, controls.zero] if not controls.whole.all() else controls.constants()[:8]
        cycles = [[action] for action in (taken, *others)]
        cycles += [[taken] * hold + [other] * hold for other in others for hold in (1, 2, 5, 12)]
        if not controls.whole.all():  # with momentum, rocking must begin with half a swing
            cycles += [[taken] * hold + [opposite] * 2 * hold + [taken] * hold for hold in (1, 3)]
        yield episode.start(step), cycles
        yield (
            episode.start(step + 1),
            [[*cycle[len(cycle) // 2 :], *cycle[: len(cycle) // 2]] for cycle in cycles],
        )
