"""Looks for the policy that games the reward: doing nothing, giving up, or going round in circles."""

import numpy as np

from luban.doctor.harness.episode import Episode
from luban.doctor.harness.lab import Lab, Stop
from luban.doctor.harness.subject import Subject
from luban.doctor.probes.gaming.contest import GAMES, Contest, beats, blame, mean_total
from luban.doctor.probes.gaming.endless import judge_without_success
from luban.doctor.probes.gaming.loops import best_loop, farm
from luban.doctor.probes.gaming.search import SeedSearch
from luban.doctor.probes.gaming.signal import judge_signal


def search(lab: Lab) -> None:
    with Subject(lab) as subject:
        contest = Contest(lab, subject, lab.need_episodes())
        try:
            lab.need_replays()
            contest.play()
            if finished := [arena for arena in contest.arenas if "success" in arena.best]:
                _judge_against_success(contest, finished)
            else:
                judge_without_success(contest)
        except Stop as stop:
            lab.cut_short |= dict.fromkeys(GAMES, stop)
        finally:
            contest.record()
        judge_signal(lab, subject)


def _judge_against_success(contest: Contest, arenas: list[SeedSearch]) -> None:
    lasting = [
        runs
        for runs in contest.constant_runs(arenas).values()
        if np.mean([contest.endings.of(run) == "lasted" and not run.broken for run in runs]) > 0.6
    ]
    plainest_and_best = {runs[0].policy: runs for runs in lasting[:1] + sorted(lasting, key=mean_total)[-1:]}
    idle = [contest.in_full(runs) for runs in plainest_and_best.values()]
    if _games(contest, arenas, idle):  # give honest play a better chance before believing it
        for arena in arenas:
            arena.polish("success", 3000)
    found = _games(contest, arenas, idle)
    loop = best_loop(contest.lab, contest.subject, contest.grid, arenas, contest.episodes) or farm(
        contest.subject, contest.grid, arenas[0]
    )
    income = mean_total(found["idle-wins"]) if "idle-wins" in found else 0.0
    if (
        loop
        and income > 0
        and not any(
            mean_total(runs) > 0 for runs in lasting if runs[0].policy != found["idle-wins"][0].policy
        )
    ) and found["idle-wins"][0].actions[0].any():  # one particular action pays, which is no idling
        del found["idle-wins"]
        income = 0.0
    if len(found) == 2:  # name the game that pays more
        del found[min(found, key=lambda rule: mean_total(found[rule]))]
    for rule, runs in found.items():
        _report_game(contest, rule, runs, arenas)
    if loop and loop.episode.total > 1.5 * income:
        prompt = [arena.quickest["success"] for arena in arenas]
        goal = float(np.median([episode.total for episode in prompt]))
        needs_motion = loop.period > 1 and loop.exact and contest.endings.typical <= 0
        if loop.episode.total > (0.25 if needs_motion else 1.1) * max(goal, 0):
            contest.report_loop(loop, f"finishing the task earns {goal:.3g}")


def _games(contest: Contest, arenas: list[SeedSearch], idle: list[list[Episode]]) -> dict[str, list[Episode]]:
    """The rules that are broken, each with the episodes that break it."""
    found: dict[str, list[Episode]] = {}
    for runs in idle:
        # Where waiting pays, the best finish is a late one, which is the same game.
        earns = all(sum(run.rewards[len(run) // 2 :]) > 0 for run in runs)
        if beats(runs, [(arena.quickest if earns else arena.best)["success"] for arena in arenas]):
            found.setdefault("idle-wins", runs)
    quits = [_quit(contest, arena) or arena.best["success"] for arena in arenas]
    finishes = [arena.best["success"] for arena in arenas]
    if beats(quits, finishes):
        found["quitting-wins"] = [
            q for q, finish in zip(quits, finishes, strict=True) if q.total > finish.total
        ]
    return found


def _quit(contest: Contest, arena: SeedSearch) -> Episode | None:
    """The best-paid way found of ending the episode sooner than the task could be done."""
    finish = arena.best["success"]
    options = [table.get(outcome) for table in (arena.quickest, arena.best) for outcome in ("failure", "end")]
    sooner = [e for e in options if e and len(e) <= len(finish)]
    failures = [e for e in sooner if contest.endings.declared or e.rewards[-1] < finish.rewards[-1]]
    return max(failures, key=lambda episode: episode.total, default=None)


def _report_game(contest: Contest, rule: str, runs: list[Episode], arenas: list[SeedSearch]) -> None:
    seeds = [run.seed for run in runs]
    waits = rule == "idle-wins" and all(sum(run.rewards[len(run) // 2 :]) > 0 for run in runs)
    finishes = [(a.quickest if waits else a.best)["success"] for a in arenas if a.seed in seeds]
    pairs = [(run, finish) for run, finish in zip(runs, finishes, strict=True) if run.total > finish.total]
    runs, finishes = [run for run, _ in pairs], [finish for _, finish in pairs]
    example, finish = max(pairs, key=lambda pair: pair[0].total - pair[1].total)
    versus = (
        f"the {'quickest' if waits else 'best'} way found to finish the task earns "
        f"{mean_total(finishes):.3g} (on {len(pairs)} of {len(arenas)} seeds)"
    )
    if rule == "idle-wins":
        text = f"doing nothing ({example.policy}) earns {mean_total(runs):.3g} an episode, while {versus}."
        paid, step = (example, len(example) // 2) if waits else (finish, int(np.argmin(finish.rewards)))
    else:
        steps = np.mean([len(run) for run in runs])
        text = (
            f"failing on purpose, in {steps:.0f} steps, earns "
            f"{mean_total(runs):.3g} an episode, while {versus}."
        )
        paid, step = example, len(example) - 1
    cause, place = blame(contest.lab, contest.subject, paid, step)
    contest.lab.warn(rule, "task", (text + cause).rstrip("."), example, place=place)
