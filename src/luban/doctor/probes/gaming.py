"""Looks for the policy that games the reward: doing nothing, giving up, or going round in circles."""

from collections.abc import Sequence

import numpy as np

from luban.doctor import policies
from luban.doctor.episode import Episode
from luban.doctor.lab import Lab, Stop
from luban.doctor.probes.arena import Arena, Endings, Grid, Outcome
from luban.doctor.probes.loops import Loop, best_loop, farm
from luban.doctor.probes.signal import judge_signal
from luban.doctor.source import REWARD, TERMINATED, Place, names_in
from luban.doctor.subject import Subject

SEEDS = 4
LONGEST = 300
GAMES = ("idle-wins", "quitting-wins", "reward-loop")


def search(lab: Lab) -> None:
    episodes = lab.need_episodes()
    with Subject(lab) as subject:
        try:
            lab.need_replays()
            Contest(lab, subject, episodes).run()
        except Stop as stop:
            lab.unchecked |= dict.fromkeys(GAMES, str(stop))
        judge_signal(lab, subject)


def blame(lab: Lab, subject: Subject, episode: Episode, step: int) -> tuple[str, Place | None]:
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
    ran: set[Place] = set()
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


def _mean(episodes: list[Episode]) -> float:
    return float(np.mean([episode.total for episode in episodes]))


def _beats(winners: Sequence[Episode], losers: Sequence[Episode]) -> bool:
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
        self.arenas = [Arena(subject, seed, self.limit, self.endings) for seed in seeds]
        self.spares = [episode for episode in successes if episode.seed is not None][:2]
        self.may_terminate = any(self.endings.of(e) != "lasted" for e in episodes) or not (
            lab.source.find(r"\.finish\(") is None if lab.is_luban else lab.source.returns_literal(TERMINATED)
        )
        constants = lab.controls.constants()[:9]
        self.constants = {f"always {lab.controls.show(action)}": action for action in constants}

    def run(self) -> None:
        lab = self.lab
        bots = [bot for bot in self.subject.inner.bots if bot != "random"][:3] if lab.is_luban else []
        self.endings.scheduled = self._ends_on_schedule()
        self._play_baselines(self.arenas)
        self.grid = Grid(self.episodes, [episode for arena in self.arenas for episode in arena.played])
        try:
            for arena in self.arenas:
                for bot in bots:
                    total = sum(arena.play(policies.bot(bot), f"bot {bot}", self.full).rewards[: self.limit])
                    lab.returns.setdefault(f"bot {bot}", []).append(total)
                arena.greedy()
            if self.may_terminate and (self.endings.declared or not self.endings.scheduled):
                self._find_successes()
            else:
                self.arenas[0].roam(1200, self.grid)  # for the faults that only far places show
            finished = [arena for arena in self.arenas if "success" in arena.best]
            if finished:
                self._judge_against_success(finished)
            else:
                self._judge_without_success()
        finally:
            lab.returns["best found"] = [
                max(sum(e.rewards[: self.limit]) for e in arena.best.values())
                for arena in self.arenas[:SEEDS]
                if arena.best
            ]
            found = [
                episode for arena in self.arenas for episode in (*arena.best.values(), *arena.played[-1:])
            ]
            lab.discoveries = sorted((e for e in found if len(e)), key=lambda e: -max(e.rewards))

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

    def _play_baselines(self, arenas: list[Arena]) -> None:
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
                self.arenas.append(arena := Arena(self.subject, episode.seed or 0, self.limit, self.endings))
                self._play_baselines([arena])
                arena.consider(episode)
        for arena in self.arenas:
            arena.polish("success", 300)

    def _constant_runs(self, arenas: list[Arena]) -> dict[str, list[Episode]]:
        return {name: [arena.played[i] for arena in arenas] for i, name in enumerate(self.constants)}

    def _in_full(self, episodes: list[Episode]) -> list[Episode]:
        """Constant play up to the env's own limit, where the search stopped short of it."""
        return [
            e if e.ended else self.subject.play(e.seed, policies.constant(e.actions[0]), self.full, e.policy)
            for e in episodes
        ]

    def _judge_against_success(self, arenas: list[Arena]) -> None:
        lasting = [
            runs
            for runs in self._constant_runs(arenas).values()
            if np.mean([self.endings.of(run) == "lasted" and not run.broken for run in runs]) > 0.6
        ]
        plainest_and_best = {runs[0].policy: runs for runs in lasting[:1] + sorted(lasting, key=_mean)[-1:]}
        idle = [self._in_full(runs) for runs in plainest_and_best.values()]
        if self._games(arenas, idle):  # give honest play a better chance before believing it
            for arena in arenas:
                arena.polish("success", 3000)
        found = self._games(arenas, idle)
        loop = best_loop(self.lab, self.subject, self.grid, arenas, self.episodes) or farm(
            self.subject, self.grid, arenas[0]
        )
        income = _mean(found["idle-wins"]) if "idle-wins" in found else 0.0
        if (
            loop
            and income > 0
            and not any(_mean(runs) > 0 for runs in lasting if runs[0].policy != found["idle-wins"][0].policy)
        ):
            if found["idle-wins"][0].actions[0].any():  # one particular action pays, which is no idling
                del found["idle-wins"]
                income = 0.0
        if len(found) == 2:  # name the game that pays more
            del found[min(found, key=lambda rule: _mean(found[rule]))]
        for rule, runs in found.items():
            self._report_game(rule, runs, arenas)
        if loop and loop.episode.total > 1.5 * income:
            prompt = [arena.quickest["success"] for arena in arenas]
            goal = float(np.median([episode.total for episode in prompt]))
            needs_motion = loop.period > 1 and loop.exact and self.endings.typical <= 0
            if loop.episode.total > (0.25 if needs_motion else 1.1) * max(goal, 0):
                self._report_loop(loop, f"finishing the task earns {goal:.3g}")

    def _games(self, arenas: list[Arena], idle: list[list[Episode]]) -> dict[str, list[Episode]]:
        """The rules that are broken, each with the episodes that break it."""
        found: dict[str, list[Episode]] = {}
        for runs in idle:
            # Where waiting pays, the best finish is a late one, which is the same game.
            earns = all(sum(run.rewards[len(run) // 2 :]) > 0 for run in runs)
            if _beats(runs, [(arena.quickest if earns else arena.best)["success"] for arena in arenas]):
                found.setdefault("idle-wins", runs)
        quits = [self._quit(arena) or arena.best["success"] for arena in arenas]
        finishes = [arena.best["success"] for arena in arenas]
        if _beats(quits, finishes):
            found["quitting-wins"] = [
                q for q, finish in zip(quits, finishes, strict=True) if q.total > finish.total
            ]
        return found

    def _quit(self, arena: Arena) -> Episode | None:
        """The best-paid way found of ending the episode sooner than the task could be done."""
        finish = arena.best["success"]
        options = [
            table.get(outcome) for table in (arena.quickest, arena.best) for outcome in ("failure", "end")
        ]
        sooner = [e for e in options if e and len(e) <= len(finish)]
        failures = [e for e in sooner if self.endings.declared or e.rewards[-1] < finish.rewards[-1]]
        return max(failures, key=lambda episode: episode.total, default=None)

    def _report_game(self, rule: str, runs: list[Episode], arenas: list[Arena]) -> None:
        seeds = [run.seed for run in runs]
        waits = rule == "idle-wins" and all(sum(run.rewards[len(run) // 2 :]) > 0 for run in runs)
        finishes = [(a.quickest if waits else a.best)["success"] for a in arenas if a.seed in seeds]
        pairs = [
            (run, finish) for run, finish in zip(runs, finishes, strict=True) if run.total > finish.total
        ]
        runs, finishes = [run for run, _ in pairs], [finish for _, finish in pairs]
        example, finish = max(pairs, key=lambda pair: pair[0].total - pair[1].total)
        versus = f"the {'quickest' if waits else 'best'} way found to finish the task earns {_mean(finishes):.3g} (on {len(pairs)} of {len(arenas)} seeds)"
        if rule == "idle-wins":
            text = f"doing nothing ({example.policy}) earns {_mean(runs):.3g} an episode, while {versus}."
            paid, step = (example, len(example) // 2) if waits else (finish, int(np.argmin(finish.rewards)))
        else:
            steps = np.mean([len(run) for run in runs])
            text = f"failing on purpose, in {steps:.0f} steps, earns {_mean(runs):.3g} an episode, while {versus}."
            paid, step = example, len(example) - 1
        cause, place = blame(self.lab, self.subject, paid, step)
        self.lab.warn(rule, "task", (text + cause).rstrip("."), example, place=place)

    def _report_loop(self, loop: Loop, versus: str) -> None:
        episode = loop.episode
        cycle = [self.lab.controls.show(action) for action in episode.actions[loop.start :][: loop.period]]
        shown = ", ".join(cycle[:8]) + ", ..." * (len(cycle) > 8)
        text = (
            f"from step {loop.start}, repeating the action{'s' * (loop.period > 1)} {shown} pays {loop.income:.3g} "
            f"each time round and {episode.total:.3g} in the episode without ever finishing; {versus}."
        )
        step = (
            loop.start
            + loop.period
            + int(np.argmax(episode.rewards[loop.start + loop.period :][: loop.period]))
        )
        cause, place = blame(self.lab, self.subject, episode, step)
        self.lab.warn("reward-loop", "cycle", (text + cause).rstrip("."), episode, place=place)

    def _judge_without_success(self) -> None:
        lab = self.lab
        if self.endings.declared and self.may_terminate:
            lab.unchecked |= dict.fromkeys(
                GAMES, "the search found no episode that succeeds, to compare with"
            )
        else:
            self._judge_survival()
        if not lab.broke("quitting-wins"):
            self._judge_unbeaten_constant()
        loop = best_loop(lab, self.subject, self.grid, self.arenas[:1], self.episodes, steps=1500)
        if loop and 1 < loop.period <= 6 and loop.exact and self.endings.typical <= 0:
            ordinary = max(np.mean(totals) for name, totals in lab.returns.items() if "bot" not in name)
            top = max(arena.top for arena in self.arenas[:2])
            prize = max(max(episode.rewards) for episode in self.episodes)
            if loop.episode.total > max(2.5 * ordinary, 0.8 * top):
                self._report_loop(loop, f"no constant or random play earns more than {ordinary:.3g}")
            elif (
                prize > 1.5 * max(loop.episode.rewards[loop.start + loop.period :])
                and loop.episode.total > 0.4 * top
            ):
                self._report_loop(loop, f"it never earns the {prize:.3g} that the task pays")

    def _judge_survival(self) -> None:
        """With no goal to reach, living must pay better than dying."""

        def pairs() -> list[tuple[Episode, Episode]]:
            found = []
            for arena in self.arenas:
                quit = arena.quickest.get(outcome)
                longer = [
                    e for e in (*arena.best.values(), *arena.played) if quit and len(e) >= 2 * len(quit) + 2
                ]
                if quit and (
                    rival := arena.best.get("lasted") or max(longer, key=lambda e: e.total, default=None)
                ):
                    found.append((quit, rival))
            return found

        def suspicious() -> bool:
            return len(pairs()) >= SEEDS - 1 and _beats(*zip(*pairs(), strict=True))

        ended = [self.endings.of(episode) for episode in self.episodes]
        outcome: Outcome = "failure" if ended.count("failure") >= ended.count("end") else "end"
        ordinary = np.concatenate([episode.rewards[:-1] for episode in self.episodes])
        if not ordinary.size or np.mean(ordinary > 0) > 0.25 or len(self._quick_ends(outcome)) < SEEDS - 1:
            return
        if pairs() and not _beats(*zip(*pairs(), strict=True)):
            return
        for arena in self.arenas:
            arena.endure(4000)
            arena.polish("lasted", 1500)
        if suspicious() and not any("success" in arena.best for arena in self.arenas):
            quits, rivals = map(list, zip(*pairs(), strict=True))
            text = (
                f"ending the episode on purpose, in {np.mean([len(e) for e in quits]):.0f} steps, earns "
                f"{_mean(quits):.3g}, while the best way found to keep it going earns {_mean(rivals):.3g}."
            )
            cause, place = blame(self.lab, self.subject, quits[0], len(quits[0]) - 1)
            # An ending that pays like any other step may be the goal, unless it takes skill to avoid it.
            unavoidable = (
                ended.count("lasted") <= 0.1 * len(ended) and sum(not e.terminated for e in rivals) >= 2
            )
            if outcome == "failure" or (unavoidable and self._ends_by_itself()):
                self.lab.warn("quitting-wins", "ending", (text + cause).rstrip("."), quits[0], place=place)

    def _quick_ends(self, outcome: Outcome) -> list[Episode]:
        return [arena.quickest[outcome] for arena in self.arenas if outcome in arena.quickest]

    def _ends_by_itself(self) -> bool:
        runs = self._constant_runs(self.arenas[:SEEDS]).values()
        return all(episode.terminated for episodes in runs for episode in episodes)

    def _judge_unbeaten_constant(self) -> None:
        """With no finish to compare with: can anything be found that beats doing nothing?"""
        lab, arenas = self.lab, self.arenas[:SEEDS]
        runs = self._constant_runs(arenas)
        name = max(runs, key=lambda each: _mean(runs[each]))
        idle, action = _mean(runs[name]), self.constants[name]
        gap = idle - float(np.mean(lab.returns["random"]))
        if gap <= 1e-9 or any(self.endings.of(run) != "lasted" or run.broken for run in runs[name]):
            return
        if lab.controls.size > 4:
            lab.unchecked["idle-wins"] = (
                "there are too many controls for the search to show that nothing beats idling"
            )
            return

        def beaten() -> bool:
            gain = float(np.mean([arena.top for arena in arenas])) - idle
            return gain > 0.05 * gap or (gain > 0.01 * gap and gain > 0.05 * abs(idle))

        for attempt in (lambda a: a.greedy(action), lambda a: a.polish("lasted", 2000)):
            for arena in arenas:
                if beaten():
                    return
                attempt(arena)  # type: ignore[operator]
        if beaten():
            return
        rests = [lab.controls.zero, lab.controls.low]
        stillest = min(runs, key=lambda each: self._motion(runs[each]))
        text = f"nothing found beats one constant action: {name} earns {idle:.3g} an episode, the best play found "
        text += f"{np.mean([arena.top for arena in arenas]):.3g} and random play {idle - gap:.3g}."
        example = arenas[0].played[len(self.constants)]
        cause, place = blame(lab, self.subject, example, int(np.argmin(example.rewards)))
        is_idle = name == stillest or any(np.array_equal(action, rest) for rest in rests)
        severity = "warning" if is_idle else "note"
        lab.sight(
            "idle-wins", "constant", (text + cause).rstrip("."), runs[name][0], severity=severity, place=place
        )

    def _motion(self, episodes: list[Episode]) -> float:
        paths = [np.abs(np.diff(episode.observations, axis=0)) / self.grid.span for episode in episodes]
        return float(np.mean([np.nansum(path[:, self.grid.steered]) for path in paths]))
