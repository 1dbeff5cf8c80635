"""Whether an episode is truncated by a clock, as it should be, or by what the agent did."""

import ast
import re

import numpy as np

from luban.doctor.harness import policies
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.inspection import attributes
from luban.doctor.inspection.source import TRUNCATED, names_in
from luban.doctor.inspection.syntax import vocabulary

VITAL = vocabulary("lives life health hp fuel battery charge energy damage strikes misses cash money balance")
DRAWN = re.compile(r"\.(random|rand|uniform)\(")  # a horizon of random length
TIMELY = vocabulary(
    "t time clock elapsed step steps tick ticks hour hours minute minutes day days second seconds now"
)


def endings(lab: Lab) -> None:
    episodes = lab.need_replays()
    longest = max(map(len, episodes))
    early = [e for e in episodes if e.truncated and not e.terminated and len(e) < longest]
    if len(early) < 3 or lab.is_luban:  # Luban truncates by its step limit alone
        return
    parts = [part for each in lab.source.flow(TRUNCATED) if each.depth <= 1 for part in each.parts]
    if any(DRAWN.search(ast.unparse(part)) for part in parts if isinstance(part, ast.Compare | ast.BoolOp)):
        return
    with Subject(lab) as subject:
        subject.tampered = True
        steered = [(e, other) for e in early[:10] if (other := _outlasted(lab, subject, e))]
        if len(steered) < 3 or _runs_out(subject, [episode for episode, _ in steered] + early[10:20]):
            return
    episode, other = steered[0]
    what = "Success" if all(e.success for e, _ in steered) else "That"
    text = (
        f"truncated depends on the state, not on a clock: on one seed an episode is truncated at step "
        f"{len(episode)}, and with other actions it goes on to step "
        f"{len(other)}. {what} is a true ending, but a "
        "trainer will add the value of what would have followed"
    )
    lab.warn("failure-as-truncated", "truncated", text, episode, position=TRUNCATED)


def _outlasted(lab: Lab, subject: Subject, episode: Episode) -> Episode | None:
    rng = lab.rng("endings")
    for policy in (*map(policies.constant, lab.controls.constants()[:3]), policies.uniform(rng)):
        other = subject.play(episode.seed, policy, len(episode) + 20)
        if len(other) > len(episode) and not other.broken:
            return other
    return None


def _runs_out(subject: Subject, episodes: list[Episode]) -> bool:
    """Whether some count explains every truncation: of time that actions use up, or of steps spent stuck."""
    histories = []
    for episode in episodes:
        subject.reset(episode.seed)
        states = [subject.attributes()]
        for action in episode.actions:
            subject.follow([action])
            states.append(subject.attributes())
        histories.append(states)
    limits = [layer for layer in attributes.layers(subject.env) if type(layer).__name__ == "TimeLimit"]
    if any(layer._elapsed_steps >= layer._max_episode_steps for layer in limits):  # it counts inner steps
        return True
    deciding = names_in(subject.lab.source.flow(TRUNCATED), 50)
    deciding = [] if VITAL.search(" ".join(deciding)) else deciding
    for path, value in histories[0][-1].items():
        name = attributes.name_of(path)
        if not isinstance(value, int | float | np.number) or isinstance(value, bool) or VITAL.search(name):
            continue
        series = [
            np.array([attributes.numbers(state.get(path))[0] for state in states]) for states in histories
        ]
        for sign in (1, -1):
            moves = np.concatenate([np.diff(sign * values) for values in series])
            at_limit = min(sign * v[-1] for v in series) > max((sign * v[:-1]).max() for v in series)
            restarts = np.concatenate([values[1:] for values in series]) == series[0][0]
            is_count = ((moves == 1) | (moves == 0) | restarts).all() and (moves == 1).sum() >= 3 * len(
                series
            )
            is_time = (moves >= 0).all() and (TIMELY.search(name) or (moves > 0).mean() > 0.95)
            # The limit may differ from one episode to the next, and then the uneven steps give it away.
            is_clock = is_time and TIMELY.search(name) and name in deciding and np.ptp(moves) > 1e-6
            if is_clock or (at_limit and (is_count or is_time)):
                return True
    return False
