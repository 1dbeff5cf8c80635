"""The causal test: change a table's later rows, and see what the agent is shown before their time."""

import re
from collections.abc import Callable

import numpy as np

from luban.doctor.harness import stats
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.inspection.source import OBSERVATION
from luban.doctor.inspection.syntax import vocabulary
from luban.doctor.probes.look_ahead.tables import Table, is_declared, tables_of

MOMENTS = (3, 8)  # steps after which the observation is examined
ANNOUNCED = re.compile(
    r"forecast|day.?ahead|preview|upcoming|schedul|announc|in advance|predict|publish", re.IGNORECASE
)
MEASURED = vocabulary(
    "price prices close df data series demand load sales returns "
    "weather wind solar rain inflow history market outdoor outside ambient temperature pv irradiance traffic"
)


def under(subject: Subject, trial: Episode, name: str, start: int) -> Episode:
    """The trial in a world where a table differs from row `start` on. It may be drawn anew by each reset."""
    subject.reset(trial.seed)
    table = next((table for table in tables_of(subject) if table.name == name), None)
    if table is None or start >= len(table.values):
        return subject.follow(trial.actions)
    with table.altered(start):
        return subject.follow(trial.actions)


def last_row_read(
    subject: Subject, trial: Episode, table: Table, read: Callable[[Episode], np.ndarray]
) -> int:
    """The last row of a table that decides what `read` takes from the trial; -1 if none does."""
    expected = read(subject.replay(trial))
    low, high = -1, len(table.values)
    while high - low > 1:
        middle = (low + high) // 2 if low >= 0 else 0
        actual = under(subject, trial, table.name, middle)
        differs = len(actual) < len(trial.actions) or not np.allclose(
            read(actual), expected, rtol=1e-6, atol=1e-9
        )
        low, high = (middle, high) if differs else (low, middle)
    return low


def judge_rows(lab: Lab, subject: Subject) -> None:
    trials = [e for e in lab.episodes if e.policy == "random" and len(e) > MOMENTS[-1] + 1 and not e.broken][
        :3
    ]
    if not trials:
        return
    subject.reset(trials[0].seed)
    for table in tables_of(subject):
        if (
            table.is_writable
            and not is_declared(subject, table.name)
            and _shows_later_rows(lab, subject, trials, table)
        ):
            return


def _shows_later_rows(lab: Lab, subject: Subject, trials: list[Episode], table: Table) -> bool:
    trial, (early, late) = trials[0], MOMENTS
    shown = [last_row_read(subject, trial.start(t), table, lambda e: e.observations[-1]) for t in MOMENTS]
    if shown[0] < 0 or shown[1] - shown[0] < late - early:  # no cursor runs through this table
        return False
    # Some actions are paid nothing whatever the data, so several are tried after the observation.
    choices = [*lab.controls.constants()[:3], trial.actions[late]]
    endings = [Episode(trial.seed, "", [*trial.actions[:late], action]) for action in choices]
    paid = max(
        last_row_read(subject, ending, table, lambda e: np.array(e.rewards[-1:])) for ending in endings
    )
    stride = (shown[1] - shown[0]) // (late - early)
    if paid < shown[0] - 64 * stride or paid < 0 or shown[1] < paid + stride:
        return False
    actual = under(subject, trial.start(late), table.name, paid + 1)
    changed = np.flatnonzero(~np.isclose(actual.observations[-1], trial.observations[late], rtol=1e-6))
    features = [f for f in changed.tolist() if not is_declared(subject, lab.describe(f))]
    if not features:
        return False
    text = (
        f"{lab.describe(features[0])} depends on {table.name} up to row {shown[1]}, while the next reward is "
        f"settled on row {paid}: changing only the later rows changes what the agent sees before it acts"
    )
    # A course or a timetable may rightly be seen ahead; a measurement may not.
    is_measured = MEASURED.search(table.name) and _is_irregular(table)
    severity = "warning" if is_measured and not lab.source.mentions(ANNOUNCED) else "note"
    lab.sight(
        "look-ahead",
        table.name,
        text,
        trial.start(late),
        severity=severity,
        position=OBSERVATION,
        place=lab.source.use_of(table.name, OBSERVATION),
    )
    return severity == "warning"


def _is_irregular(table: Table) -> bool:
    """Whether some column neither repeats nor follows from its own past, as a tariff or a sine would."""
    for values in np.nan_to_num(table.values[:2000].T):
        past = np.lib.stride_tricks.sliding_window_view(values[:-1], 6)
        if (
            len(np.unique(values.round(9))) > 30
            and stats.residuals(past, values[6:]).std() > 1e-3 * values.std()
        ):
            return True
    return False
