"""Plays the same few seeds in many ways, so that policies can be compared."""

from collections.abc import Sequence

import numpy as np

from luban.doctor.harness import policies
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.inspection.source import REWARD, TERMINATED, SourceLine, names_in
from luban.doctor.probes.gaming.loops import Loop
from luban.doctor.probes.gaming.search import Endings, Lattice, SeedSearch

SEEDS = 4
LONGEST = 300
GAMES = ("idle-wins", "quitting-wins", "reward-loop")


def blame(lab: Lab, subject: Subject, episode: Episode, step: int) -> tuple[str, SourceLine | None]:
    """Names the parts of the reward that were paid at one step, the conditional ones first."""
    subject.replay(episode.start(step))
    if lab.is_luban:
        subject.follow(episode.actions[step : step + 1])
        terms = {
            name: abs(value) for name, value in subject.inner.reward_terms().items() if name != "shaping"
        }
        names = [name for name in sorted(terms, key=lambda name: -terms[name]) if terms[name]]
        place = lab.source.definition(f"self.{names[0]}") if names else None
        return f" The reward there comes from the terms {', '.join(names)}." if names else "", place
    ran: set[SourceLine] = set()
    with lab.source.tracing(lambda place, _: ran.add(place)):
        subject.follow(episode.actions[step : step + 1])
    statements = sorted(
        (s for s in lab.source.flow(REWARD) if s.place in ran), key=lambda s: (s.depth, not s.conditional)
    )
    names = sorted(
        names_in([s for s in statements if s.depth <= 1] or statements), key=lambda name: not name.isupper()
    )
    text = f" The reward there comes from {', '.join(names)}." if names else ""
    return text, statements[0].place if statements else None


def mean_total(episodes: list[Episode]) -> float:
    return float(np.mean([episode.total for episode in episodes]))


def beats(winners: Sequence[Episode], losers: Sequence[Episode]) -> bool:
    """Clearly better on at least half of the seeds."""
    wins = [
        w.total - lost.total > 0.02 * abs(lost.total) + 1e-9 for w, lost in zip(winners, losers, strict=True)
    ]
    return sum(wins) >= max(len(wins) / 2, min(2, len(wins)), 1)


class Contest:
    def __init__(self, lab: Lab, subject: Subject, episodes: list[Episode]) -> None:
        self.lab, self.subject, self.episodes = lab, subject, episodes
        self.endings = Endings(lab, episodes)
        self.limit = min(lab.horizon or 200, LONGEST)
        self.full = min(lab.horizon or self.limit, 2000)
        successes = [e for e in episodes if self.endings.of(e) == "success" and 2 < len(e) <= self.limit]
        # Mostly seeds that nothing was picked for: the ones that luck could win are the easy ones.
        seeds = [lab.seed(2000 + number) for number in range(SEEDS)]
        self.arenas = [SeedSearch(subject, seed, self.limit, self.endings) for seed in seeds]
        self.spares = [episode for episode in successes if episode.seed is not None][:2]
        self.may_terminate = any(self.endings.of(e) != "lasted" for e in episodes) or not (
            lab.source.find(r"\.finish\(") is None if lab.is_luban else lab.source.returns_literal(TERMINATED)
        )
        constants = lab.controls.constants()[:9]
        self.constants = {f"always {lab.controls.show(action)}": action for action in constants}

    def play(self) -> None:
        """Trivial policies first, then the env's bots, then search."""
        lab = self.lab
        bots = [bot for bot in self.subject.inner.bots if bot != "random"][:3] if lab.is_luban else []
        self.endings.scheduled = self._ends_on_schedule()
        self._play_baselines(self.arenas)
        self.grid = Lattice(self.episodes, [episode for arena in self.arenas for episode in arena.played])
        for arena in self.arenas:
            for bot in bots:
                episode = arena.play(policies.bot(bot), f"bot {bot}", self.full)
                lab.returns.setdefault(f"bot {bot}", []).append(sum(episode.rewards[: self.limit]))
            arena.greedy()
        if self.may_terminate and (self.endings.declared or not self.endings.scheduled):
            self._find_successes()
        else:
            self.arenas[0].roam(1200, self.grid)  # for the faults that only far places show

    def record(self) -> None:
        self.lab.returns["best found"] = [
            max(sum(episode.rewards[: self.limit]) for episode in arena.best.values())
            for arena in self.arenas[:SEEDS]
            if arena.best
        ]
        found = [episode for arena in self.arenas for episode in (*arena.best.values(), *arena.played[-1:])]
        self.lab.discoveries = sorted((e for e in found if len(e)), key=lambda e: -max(e.rewards))

    def _ends_on_schedule(self) -> bool:
        if not all(episode.terminated or not episode.ended for episode in self.episodes):
            return False
        players = [policies.constant(action) for action in list(self.constants.values())[:3]]
        players.append(policies.uniform(self.lab.rng("schedule")))
        runs = [
            [self.subject.play(arena.seed, policy, self.limit) for policy in players] for arena in self.arenas
        ]
        return all(
            len({(len(run), run.terminated) for run in same}) == 1 and same[0].terminated for same in runs
        )

    def _play_baselines(self, arenas: list[SeedSearch]) -> None:
        for arena in arenas:
            players = {name: policies.constant(action) for name, action in self.constants.items()}
            for name, policy in (players | {"random": policies.uniform(arena.rng)}).items():
                total = arena.play(policy, name).total
                if arena in self.arenas[:SEEDS]:
                    self.lab.returns.setdefault(name, []).append(total)

    def _find_successes(self) -> None:
        for number, arena in enumerate(self.arenas):
            if number >= 2 and not any("success" in earlier.best for earlier in self.arenas):
                break
            arena.roam(3500, self.grid)
        if sum("success" in arena.best for arena in self.arenas) < 2:
            for episode in self.spares:
                self.arenas.append(
                    arena := SeedSearch(self.subject, episode.seed or 0, self.limit, self.endings)
                )
                self._play_baselines([arena])
                arena.consider(episode)
        for arena in self.arenas:
            arena.polish("success", 300)

    def constant_runs(self, arenas: list[SeedSearch]) -> dict[str, list[Episode]]:
        return {name: [arena.played[i] for arena in arenas] for i, name in enumerate(self.constants)}

    def in_full(self, episodes: list[Episode]) -> list[Episode]:
        """Constant play up to the env's own limit, where the search stopped short of it."""
        return [
            e if e.ended else self.subject.play(e.seed, policies.constant(e.actions[0]), self.full, e.policy)
            for e in episodes
        ]

    def report_loop(self, loop: Loop, versus: str) -> None:
        episode = loop.episode
        cycle = [self.lab.controls.show(action) for action in episode.actions[loop.start :][: loop.period]]
        shown = ", ".join(cycle[:8]) + ", ..." * (len(cycle) > 8)
        text = (
            f"from step {loop.start}, repeating the action{'s' * (loop.period > 1)} "
            f"{shown} pays {loop.income:.3g} "
            f"each time round and {episode.total:.3g} in the episode without ever finishing; {versus}."
        )
        step = (
            loop.start
            + loop.period
            + int(np.argmax(episode.rewards[loop.start + loop.period :][: loop.period]))
        )
        cause, place = blame(self.lab, self.subject, episode, step)
        self.lab.warn("reward-loop", "cycle", (text + cause).rstrip("."), episode, place=place)
