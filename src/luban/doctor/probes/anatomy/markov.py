"""Three more ways in which an observation tells too little: a mixture, a hidden clock, a missing rate."""

import numpy as np

from luban.doctor.harness import stats
from luban.doctor.harness.lab import Lab
from luban.doctor.inspection import attributes
from luban.doctor.inspection.source import OBSERVATION
from luban.doctor.probes.anatomy.hidden import CLEAR, Effect, Inquiry
from luban.doctor.probes.anatomy.trace import Tape
from luban.doctor.probes.survey import end_is_announced, report_time_limit

NUDGE = 0.003  # in deviations: small enough for the observation to be linear in it


def judge_mixtures(inquiry: Inquiry, shown: list[int]) -> None:
    lab, tape = inquiry.lab, inquiry.tape
    if tape.observer_is_pure and not (lab.broke("hidden-state") or lab.features.opaque or lab.is_luban):
        mixed = [column for column in shown if not tape.is_clock[column] and not inquiry.is_known(column)]
        _blind_directions(inquiry, mixed)
        _mirrors(inquiry, mixed)


def _blind_directions(inquiry: Inquiry, shown: list[int]) -> None:
    """Attributes that the observation mixes, as a distance does, may vary together unseen."""
    tape = inquiry.tape
    smooth = [c for c in shown if not inquiry.is_known(c) and np.unique(tape.values[:, c]).size > 15]
    if not 2 <= len(smooth) <= 12:
        return
    nudges, effect = NUDGE * tape.values[:, smooth].std(axis=0), Effect()
    sites = tape.sites[:8]
    for row in sites:
        slopes = np.array(
            [inquiry.view_shift(row, [c], [nudge]) for c, nudge in zip(smooth, nudges, strict=True)]
        )
        read = np.abs(slopes).max(axis=1) > 0
        if not np.isfinite(slopes).all() or read.sum() < 2:
            continue
        directions, strengths, _ = np.linalg.svd(slopes[read])
        columns = [column for column, is_read in zip(smooth, read, strict=True) if is_read]
        found = Effect()
        for direction in directions.T[int((strengths > 0.03 * strengths[0]).sum()) :]:
            seen = np.abs(inquiry.view_shift(row, columns, direction * nudges[read])).max()
            trial = Effect()
            inquiry.measure(trial, row, tape.run_on(row))
            if trial.sizes and trial.sizes[0] > max(10 * seen, NUDGE * CLEAR):
                found = trial
        effect.sizes += found.sizes
        effect.texts += found.texts
        effect.rows += found.rows
    if len(effect.sizes) >= 0.7 * len(sites):
        _report_mixture(inquiry, smooth, effect, "can shift")


def _mirrors(inquiry: Inquiry, mixed: list[int]) -> None:
    """An observation that drops a sign, as `abs` and `cos` do."""
    tape = inquiry.tape
    signed = [c for c in mixed if min((tape.values[:, c] < 0).mean(), (tape.values[:, c] > 0).mean()) > 0.2]
    groups = {(column,) for column in signed[:6]} | {tuple(signed)} if signed else set()
    for group in sorted(groups):
        effect = Effect()
        for row in tape.sites[:8]:
            if np.abs(inquiry.view_shift(row, list(group), -2 * tape.values[row, list(group)])).max() > 1e-3:
                break
            inquiry.measure(effect, row, tape.run_on(row))
        else:
            if effect.count(CLEAR) >= 4 and not inquiry.lab.broke("hidden-state"):
                _report_mixture(inquiry, list(group), effect, "can change sign")


def _report_mixture(inquiry: Inquiry, columns: list[int], effect: Effect, how: str) -> None:
    tape, row = inquiry.tape, effect.rows[0]
    names = ", ".join(dict.fromkeys(attributes.name_of(tape.columns[column].path) for column in columns))
    text = (
        f"the observation tells only part of {names}, which {how} unseen, and that changes {effect.texts[0]}"
    )
    episode = tape.episodes[tape.episode[row]].start(tape.t[row] + 1)
    inquiry.lab.warn(
        "hidden-state", names, text, episode, place=inquiry.lab.source.method(tape.observer or "")
    )


def judge_hidden_clock(lab: Lab, tape: Tape) -> None:
    """An ending that goes away when a counter is wound back, while the observation stays the same."""
    subject = tape.subject
    ended = sorted((e for e in lab.episodes if e.terminated and 2 < len(e) <= 3000), key=len)[-3:]
    for column in np.flatnonzero(tape.is_clock)[:4]:
        name, verdicts = tape.columns[column].name, []
        for episode in ended:
            subject.replay(episode.start(len(episode) - 1))
            if not tape.put(tape.columns[column], int(np.argmax(tape.t == 1))):
                break
            actual = subject.follow(episode.actions[-1:])
            if not actual.broken and not actual.terminated and len(actual) == len(episode):
                verdicts.append((episode, np.allclose(actual.observations[-1], episode.observations[-1])))
        is_hidden = verdicts and all(unseen for _, unseen in verdicts) and tape.predictability[column] < 0.995
        if is_hidden and not end_is_announced(lab, [episode for episode, _ in verdicts]):
            episode = verdicts[0][0]
            both = " as well as truncated" * episode.truncated
            text = (
                f"step {len(episode)} is reported as terminated{both} "
                f"only because {name} has run out, and the "
                "observation does not show the time. The agent learns "
                "that the world ends there without warning"
            )
            report_time_limit(lab, text, episode)


def judge_history(lab: Lab, tape: Tape) -> None:
    """Where the state is out of reach: does the step before tell what the observation and action cannot?"""
    rows = np.flatnonzero((tape.t > 0) & ~tape.is_last)
    features, smooth = tape.features, lab.features.kinds == "number"
    if lab.features.opaque or len(rows) < 600 or lab.features.size > 24 or len(tape.episodes) < 8:
        return
    actions = np.array([tape.episodes[tape.episode[row]].actions[tape.t[row]] for row in rows])
    before, after = features[rows] - features[rows - 1], features[rows + 1] - features[rows]
    now = np.hstack([features[rows], actions])
    alone = stats.predictability(now, after, tape.episode[rows])
    for feature in np.flatnonzero(smooth & (alone < 0.5) & ((after != 0).mean(axis=0) > 0.7)):
        error = stats.residuals(np.column_stack([now, before[:, feature]]), after[:, feature])
        usual = np.median(np.abs(after[:, feature] - after[:, feature].mean()))
        without = np.median(np.abs(stats.residuals(stats.expand(now), after[:, feature])))
        if without > 0.5 * usual and np.median(np.abs(error)) < 0.15 * without:
            text = (
                f"the next change of {lab.features.names[feature]} "
                "follows from its last change, but not from the "
                f"observation and action (they explain {max(alone[feature], 0):.0%} "
                "of it), so its rate is not observed"
            )
            lab.warn("hidden-state", lab.features.names[feature], text, position=OBSERVATION)
            return


def judge_restart(lab: Lab, tape: Tape) -> None:
    """A last step that winds the env back to its start, and observes that."""
    lasts = np.array(
        [
            row
            for row in np.flatnonzero(tape.is_last)
            if tape.episodes[tape.episode[row]].ended and tape.t[row] > 3
        ],
        int,
    )
    if len(lasts) < 4 or not tape.columns:
        return
    firsts, within = lasts - tape.t[lasts], ~tape.is_last[:-1]
    counts = (tape.values[lasts - 1] - tape.values[firsts] == tape.t[lasts, None] - 1).all(axis=0)
    back = tape.values[lasts] == tape.values[firsts]
    moves = np.abs(np.diff(tape.features, axis=0))
    usual = np.percentile(moves[within & ~tape.is_last[1:]], 99, axis=0)
    for column in np.flatnonzero(counts & (back.sum(axis=0) >= 4)):
        rows = lasts[back[:, column]]
        jumps = (moves[rows - 1] > 1.5 * usual + 1e-9)[:, ~stats.clock_features(tape.episodes)]
        if jumps.any(axis=1).mean() > 0.5:
            text = (
                "the last step starts the next episode: it puts "
                f"{tape.columns[column].name} back to its first "
                "value, and returns an observation of the new start"
            )
            episode = tape.episodes[tape.episode[rows[0]]]
            return lab.warn(
                "reset-in-step",
                "reset",
                text,
                episode,
                place=lab.source.shared_call("reset", "step") or lab.source.last_return("step"),
            )
