"""Relates the observation to the env's state: what it shows, what it shows late, and what it hides."""

import numpy as np

from luban.doctor.harness import stats
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.inspection.source import OBSERVATION
from luban.doctor.probes.anatomy.codes import judge_codes, judge_windings
from luban.doctor.probes.anatomy.hidden import Inquiry
from luban.doctor.probes.anatomy.markov import (
    judge_hidden_clock,
    judge_history,
    judge_mixtures,
    judge_restart,
)
from luban.doctor.probes.anatomy.stocks import judge_stocks
from luban.doctor.probes.anatomy.trace import Tape

EXACT = 1 - 1e-8  # a correlation that only a formula gives
MOST_FEATURES = 128


def anatomy(lab: Lab) -> None:
    lab.need_episodes()
    with Subject(lab) as subject:
        tape = Tape(lab, subject)
        subject.tampered = True
        follows = {f: _follows(tape, f) for f in range(min(lab.features.size, MOST_FEATURES))}
        for feature in follows:
            likeness = stats.correlations(tape.features[:, feature], tape.values)
            if columns := follows[feature] or [c for c in np.argsort(-likeness)[:1] if likeness[c] > 0.999]:
                lab.feature_sources[feature] = tape.columns[columns[0]].name
        _recomputed_differs(lab, tape)
        _repeats_at_either_end(lab, tape)
        judge_codes(lab, tape)
        if not lab.broke("reset-in-step"):
            judge_restart(lab, tape)
        lab.need_replays()
        inquiry = Inquiry(lab, tape, follows)
        for feature in follows:
            if not lab.broke("obs-stale"):
                _lags(lab, tape, inquiry, feature)
        judge_hidden_clock(lab, tape)
        if tape.columns:
            shown = inquiry.judge()
            judge_windings(inquiry, shown)
            judge_mixtures(inquiry, shown)
            judge_stocks(lab, tape)
        if not lab.broke("hidden-state") and not inquiry.explains_features:
            judge_history(lab, tape)


def _follows(tape: Tape, feature: int, lag: int = 0, rows: np.ndarray | None = None) -> list[int]:
    """The columns of which a feature is an exact linear function, but for clipping, `lag` steps later."""
    at = np.flatnonzero(tape.t > lag if rows is None else rows)
    at = at if at.size >= 8 or rows is not None or lag else np.arange(len(tape.t))
    values = tape.features[at, feature]
    if not at.size:
        return []
    inside = at[(values > values.min()) & (values < values.max())]
    for chosen in (at, inside):
        if chosen is inside and np.unique(tape.features[inside, feature]).size < 4:
            break
        likeness = stats.correlations(tape.features[chosen, feature], tape.values[chosen - lag])
        if (likeness > EXACT).any():
            return np.flatnonzero(likeness > EXACT).tolist()
    return []


def _stale(lab: Lab, tape: Tape, feature: int, text: str, row: int, **details: object) -> None:
    episode = tape.episodes[tape.episode[row]].start(tape.t[row])
    lab.warn("obs-stale", lab.features.names[feature], text, episode, position=OBSERVATION, **details)


def _recomputed_differs(lab: Lab, tape: Tape) -> None:
    """Compare what was returned with what the env's own method gives just afterwards."""
    if tape.recomputed is None:
        return
    unlike = ~np.isclose(tape.features, tape.recomputed, rtol=1e-5, atol=1e-6) & np.isfinite(tape.recomputed)
    unlike[tape.is_last & np.isin(tape.episode, [n for n, e in enumerate(tape.episodes) if e.terminated])] = (
        False
    )
    late = []
    for feature in np.flatnonzero(unlike.sum(axis=0) >= 2).tolist():
        rows = np.flatnonzero(unlike[:, feature])
        given, true = tape.features[rows, feature], tape.recomputed[rows, feature]
        # A change or an event is rightly cleared once it has been observed.
        cleared = (
            np.ptp(true) == 0 and not (tape.features[:, feature] == true[0]).all() and _always(tape, feature)
        )
        held = np.isclose(given, tape.recomputed[rows - 1, feature]) | np.isclose(
            given, tape.features[rows - 1, feature]
        )
        occasional = len(rows) < 0.5 * len(tape.t)
        if not cleared and (held.mean() > 0.8 or occasional or _follows_nothing(tape, feature)):
            late.append(int(feature))
    if late:
        row = int(unlike[:, late[0]].argmax())
        call = "step" if tape.t[row] else "reset"
        names = ", ".join(lab.describe(feature) for feature in late[:4])
        text = (
            f"{call} returns an out-of-date {names}: at step {tape.t[row]} it gives "
            f"{tape.features[row, late[0]]:.6g}, while {tape.observer}() "
            f"now gives {tape.recomputed[row, late[0]]:.6g}"
        )
        _stale(lab, tape, late[0], text, row, place=lab.source.call_of(tape.observer or "", call))


def _always(tape: Tape, feature: int) -> bool:
    return tape.recomputed is not None and np.ptp(tape.recomputed[:, feature]) == 0


def _follows_nothing(tape: Tape, feature: int) -> bool:
    """Whether the returned feature is more than the method's value with noise or scaling added."""
    assert tape.recomputed is not None
    given, true = tape.features[1:, feature], tape.recomputed[:, feature, None]
    return bool(stats.correlations(given, true[:-1])[0] > stats.correlations(given, true[1:])[0] + 1e-4)


def _repeats_at_either_end(lab: Lab, tape: Tape) -> None:
    """An observation that changes at nearly every step, but never at the first or never at the last."""
    episodes = [e for e in lab.episodes if len(e) > 3 and not e.broken and np.isfinite(e.observations).all()]
    if len(episodes) < 5 or lab.broke("obs-stale"):
        return
    clocks = stats.clock_features(episodes)
    moves = [(np.diff(e.observations, axis=0) != 0)[:, ~clocks].any(axis=1) for e in episodes]
    usually = np.mean([move[1:-1].mean() for move in moves])
    agreed = tape.recomputed is not None and np.allclose(tape.recomputed, tape.features, atol=1e-6)
    if usually > 0.3 and not any(move[0] for move in moves) and not agreed and _first_step_acts(tape):
        text = "the first step always returns the observation of the reset, though the state has moved on: "
        _stale(lab, tape, 0, text + "the observation lags one step behind", int(np.argmax(tape.t == 1)))
    for ending in ("truncated", "terminated"):
        last = [move[-2:] for move, e in zip(moves, episodes, strict=True) if getattr(e, ending)]
        if sum(before for before, _ in last) >= 8 and not any(final for _, final in last):
            example = next(e for e in episodes if getattr(e, ending))
            text = f"the last step of a {ending} episode always returns the observation of the step before"
            severity = (
                "warning" if ending == "truncated" else "note"
            )  # nothing is learned from a terminal one
            lab.sight("obs-stale", ending, text, example, severity=severity, position=OBSERVATION)


def _first_step_acts(tape: Tape) -> bool:
    first = np.flatnonzero(tape.t == 1)
    return not tape.columns or bool((tape.values[first] != tape.values[first - 1])[:, ~tape.is_clock].any())


def _lags(lab: Lab, tape: Tape, inquiry: Inquiry, feature: int) -> None:
    """A feature that gives an attribute's old value, while no feature gives its present one."""
    name, present = lab.features.names[feature], inquiry.follows[feature]
    values = tape.features[:, feature]

    def is_only_a_copy() -> bool:
        effects = [inquiry.effect(column) for column in present[:3]]
        return not any(effect.on_reward or effect.features - {feature} for effect in effects)

    for lag in (1, 2, 3, 4):
        for column in _follows(tape, feature, lag):
            if inquiry.is_known(column) or inquiry.echoes_action(column):
                continue
            if (
                (not present or tape.persistence(column) > 0.5)
                and inquiry.matters(column)
                and is_only_a_copy()
            ):
                text = (
                    f"{name} gives {tape.columns[column].name} as it was {lag} step{'s' * (lag > 1)} earlier"
                )
                return _stale(
                    lab, tape, feature, f"{text}, and nothing gives it as it is", int(np.argmax(tape.t > lag))
                )
    renewed = (tape.t == 0) | (values != np.roll(values, 1))
    telling = renewed.mean() < 0.9 and np.unique(values).size >= 4  # two values fit any line
    for column in _follows(tape, feature, rows=renewed) if telling else []:
        missed = ~renewed & (tape.values[:, column] != np.roll(tape.values[:, column], 1))
        if (
            missed.sum() >= 5
            and not inquiry.is_known(column)
            and inquiry.matters(column)
            and is_only_a_copy()
        ):
            frozen = (
                "keeps its value from the reset"
                if not renewed[tape.t > 0].any()
                else "often keeps its old value"
            )
            text = f"{name} starts as {tape.columns[column].name}, but {frozen} when that changes"
            return _stale(lab, tape, feature, text, int(missed.argmax()))
    for column in present[:1]:
        start, later = tape.t == 0, tape.t > 0
        if (
            not later.any()
            or np.ptp(tape.values[start, column]) == 0
            or np.ptp(tape.values[later, column]) == 0
        ):
            continue
        line = np.polyfit(tape.values[later, column], values[later], 1)
        exact = np.allclose(
            np.polyval(line, tape.values[later, column]), values[later], atol=1e-4 * np.ptp(values)
        )
        wrong = start & (np.abs(np.polyval(line, tape.values[:, column]) - values) > 0.01 * np.ptp(values))
        if (
            exact
            and wrong.sum() > 0.5 * start.sum()
            and inquiry.matters(column)
            and not lab.broke("reset-leak")
        ):
            text = f"{name} gives {tape.columns[column].name} after every step, but not after reset"
            return _stale(
                lab, tape, feature, text, int(wrong.argmax()), place=lab.source.last_return("reset")
            )
