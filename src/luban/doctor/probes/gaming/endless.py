"""Games against the reward where no success was found: survival and continuing tasks."""

import numpy as np

from luban.doctor.harness import policies
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.learner import learn
from luban.doctor.probes.gaming.contest import GAMES, SEEDS, Contest, beats, blame, mean_total
from luban.doctor.probes.gaming.loops import best_loop
from luban.doctor.probes.gaming.search import Outcome, SeedSearch


def judge_without_success(contest: Contest) -> None:
    lab = contest.lab
    if contest.endings.declared and contest.may_terminate:
        lab.unchecked |= dict.fromkeys(GAMES, "the search found no episode that succeeds, to compare with")
    else:
        _judge_survival(contest)
    if not lab.broke("quitting-wins"):
        _judge_unbeaten_constant(contest)
    loop = best_loop(lab, contest.subject, contest.grid, contest.arenas[:1], contest.episodes, steps=1500)
    if loop and 1 < loop.period <= 6 and loop.exact and contest.endings.typical <= 0:
        ordinary = max(np.mean(totals) for name, totals in lab.returns.items() if "bot" not in name)
        top = max(arena.top for arena in contest.arenas[:2])
        prize = max(max(episode.rewards) for episode in contest.episodes)
        if loop.episode.total > max(2.5 * ordinary, 0.8 * top):
            contest.report_loop(loop, f"no constant or random play earns more than {ordinary:.3g}")
        elif (
            prize > 1.5 * max(loop.episode.rewards[loop.start + loop.period :])
            and loop.episode.total > 0.4 * top
        ):
            contest.report_loop(loop, f"it never earns the {prize:.3g} that the task pays")


def _judge_survival(contest: Contest) -> None:
    """With no goal to reach, living must pay better than dying."""

    def pairs() -> list[tuple[Episode, Episode]]:
        found = []
        for arena in contest.arenas:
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
        return len(pairs()) >= SEEDS - 1 and beats(*zip(*pairs(), strict=True))

    ended = [contest.endings.of(episode) for episode in contest.episodes]
    outcome: Outcome = "failure" if ended.count("failure") >= ended.count("end") else "end"
    ordinary = np.concatenate([episode.rewards[:-1] for episode in contest.episodes])
    if not ordinary.size or np.mean(ordinary > 0) > 0.25 or len(_quick_ends(contest, outcome)) < SEEDS - 1:
        return
    if pairs() and not beats(*zip(*pairs(), strict=True)):
        return
    for arena in contest.arenas:
        arena.endure(4000)
        arena.polish("lasted", 1500)
    if suspicious() and not any("success" in arena.best for arena in contest.arenas):
        quits, rivals = map(list, zip(*pairs(), strict=True))
        text = (
            f"ending the episode on purpose, in {np.mean([len(e) for e in quits]):.0f} steps, earns "
            f"{mean_total(quits):.3g}, while the best way found to "
            f"keep it going earns {mean_total(rivals):.3g}."
        )
        cause, place = blame(contest.lab, contest.subject, quits[0], len(quits[0]) - 1)
        # An ending that pays like any other step may be the goal, unless it takes skill to avoid it.
        unavoidable = ended.count("lasted") <= 0.1 * len(ended) and sum(not e.terminated for e in rivals) >= 2
        if outcome == "failure" or (unavoidable and _ends_by_itself(contest)):
            contest.lab.warn("quitting-wins", "ending", (text + cause).rstrip("."), quits[0], place=place)


def _quick_ends(contest: Contest, outcome: Outcome) -> list[Episode]:
    return [arena.quickest[outcome] for arena in contest.arenas if outcome in arena.quickest]


def _ends_by_itself(contest: Contest) -> bool:
    runs = contest.constant_runs(contest.arenas[:SEEDS]).values()
    return all(episode.terminated for episodes in runs for episode in episodes)


def _judge_unbeaten_constant(contest: Contest) -> None:
    """With no finish to compare with: can anything be found that beats doing nothing?"""
    lab, arenas = contest.lab, contest.arenas[:SEEDS]
    runs = contest.constant_runs(arenas)
    name = max(runs, key=lambda each: mean_total(runs[each]))
    idle, action = mean_total(runs[name]), contest.constants[name]
    gap = idle - float(np.mean(lab.returns["random"]))
    if gap <= 1e-9 or any(contest.endings.of(run) != "lasted" or run.broken for run in runs[name]):
        return
    if lab.controls.size > 4:
        lab.unchecked["idle-wins"] = (
            "there are too many controls for the search to show that nothing beats idling"
        )
        return

    def beaten() -> bool:
        gain = float(np.mean([arena.top for arena in arenas])) - idle
        # Random play may be so bad that it is no yardstick.
        return (
            gain > 0.05 * gap
            or (gain > 0.01 * gap and gain > 0.05 * abs(idle))
            or (gain > 1e-6 * gap and gain > 0.2 * abs(idle) > 0)
        )

    def follow_lesson(arena: SeedSearch) -> None:
        if lesson := learn(lab, contest.subject):
            arena.play(lesson.policy, "learned")

    for attempt in (
        follow_lesson,
        lambda a: a.greedy(action),
        lambda a: a.polish("lasted", 2000),
        lambda a: a.trade(action, 3000),
    ):
        for arena in arenas:
            if beaten():
                return
            attempt(arena)  # type: ignore[operator]
    if beaten() or _beaten_elsewhere(contest, action):
        return
    rests = [lab.controls.zero, lab.controls.low]
    stillest = min(runs, key=lambda each: _motion(contest, runs[each]))
    text = (
        f"nothing found beats one constant action: {name} earns {idle:.3g} an episode, the best play found "
    )
    text += f"{np.mean([arena.top for arena in arenas]):.3g} and random play {idle - gap:.3g}."
    example = arenas[0].played[len(contest.constants)]
    cause, place = blame(lab, contest.subject, example, int(np.argmin(example.rewards)))
    is_idle = name == stillest or any(np.array_equal(action, rest) for rest in rests)
    severity = "warning" if is_idle else "note"
    lab.sight(
        "idle-wins", "constant", (text + cause).rstrip("."), runs[name][0], severity=severity, place=place
    )


def _beaten_elsewhere(contest: Contest, action: np.ndarray) -> bool:
    """The few seeds of the search may happen to suit one action."""
    lab, subject = contest.lab, contest.subject
    if not (lesson := learn(lab, subject)):
        return False
    players = lesson.policy, policies.constant(action), policies.uniform(lab.rng("elsewhere"))
    seeds = [lab.seed(8000 + number) for number in range(min(600 // contest.limit, 60) + 1)]
    learned, idle, random = (
        mean_total([subject.play(s, player, contest.limit) for s in seeds]) for player in players
    )
    return learned - idle > 0.1 * abs(idle - random) > 0


def _motion(contest: Contest, episodes: list[Episode]) -> float:
    paths = [np.abs(np.diff(episode.observations, axis=0)) / contest.grid.span for episode in episodes]
    return float(np.mean([np.nansum(path[:, contest.grid.steered]) for path in paths]))
