"""A sweep's result: its variants in order, each averaged over its seeds."""

import csv
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.table import Column, Table
from rich.text import Text

from luban.adapters.targets import Target
from luban.errors import InputError, suggest
from luban.model.fields import Role
from luban.training.runs.display import brief, number
from luban.training.runs.sheets import inert
from luban.training.scoring.scores import Evaluation, Interval, mean_interval
from luban.training.storage import read_json, reading, write_atomically
from luban.workflows.sweeps.grid import Variant
from luban.workflows.sweeps.job import SCORE

MEASURES = {"return": "return_mean", "success": "success_rate", "win": "win_rate", "length": "length_mean"}


@dataclass(frozen=True)
class RankedVariant:
    """One variant. Its lists have an entry for each seed that finished."""

    variant: Variant
    runs: list[Path]
    evaluations: list[Evaluation]
    scores: list[float]
    steps: list[int]

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))

    @property
    def interval(self) -> Interval | None:
        """Student's 95% interval of the mean over seeds."""
        return mean_interval(np.array(self.scores))


@dataclass(frozen=True)
class Trial:
    """One run of a search."""

    variant: Variant
    run: Path
    score: float
    seconds: float
    stopped: bool  # early, for being behind
    stages: dict[str, float]  # its score at some shares of its budget


@dataclass(frozen=True)
class Sweep:
    folder: Path
    rank_by: str
    rows: list[RankedVariant]  # best first
    score_with: dict[str, Any]  # the settings under which every policy was measured
    failures: dict[Path, str]
    trials: list[Trial] = field(default_factory=list)  # of a search, best first; `rows` then has the winner

    def to_json(self) -> dict[str, Any]:
        rows = [
            {"values": row.variant.shown, "mean": row.mean, "interval": row.interval, "scores": row.scores}
            | {"runs": list(map(str, row.runs))}
            for row in self.rows
        ]
        failures = {str(run): problem for run, problem in self.failures.items()}
        trials = [
            {"values": trial.variant.shown, "run": str(trial.run)}
            | {name: getattr(trial, name) for name in ("score", "seconds", "stopped")}
            for trial in self.trials
        ]
        result = {"folder": str(self.folder), "rank_by": self.rank_by, "ranking": rows, "failures": failures}
        return result | ({"trials": trials} if trials else {})


def check_measure(target: Target, measure: str | None) -> None:
    fields = target.declarations.values()
    known = [*MEASURES, *(each.name for each in fields if each.field.role is Role.METRIC)]
    if measure is not None and measure not in known:
        raise InputError(f"cannot rank by {measure!r}. {suggest(measure, known)}")


def measured(evaluation: Evaluation, measure: str) -> float | None:
    return getattr(evaluation, MEASURES[measure]) if measure in MEASURES else evaluation.metrics.get(measure)


def read_score(run: Path) -> tuple[Evaluation, int]:
    with reading(run / SCORE):
        stored = read_json(run / SCORE)
        return Evaluation(**stored["score"]), int(stored["steps"])


def default_measure(evaluation: Evaluation) -> str:
    return "return" if evaluation.win_rate is None else "win"


def rank(
    finished: list[tuple[Variant, list[Path]]], measure: str | None, lowest: bool
) -> tuple[str, list[RankedVariant]]:
    """A variant with seeds that failed comes after those without: its mean leaves out its worst."""
    rows = []
    for variant, runs in finished:
        if runs:
            evaluations, steps = map(list, zip(*map(read_score, runs), strict=True))
            measure = measure or default_measure(evaluations[0])
            scores: list[Any] = [measured(evaluation, measure) for evaluation in evaluations]
            if None in scores:
                raise InputError(
                    f"the env reports no {measure} to rank by. The runs are kept: repeat the sweep with "
                    f"--out {runs[0].parents[1]} and another --rank-by"
                )
            rows.append(RankedVariant(variant, runs, evaluations, scores, steps))
    return measure or "return", sorted(
        rows, key=lambda row: (-len(row.runs), row.mean if lowest else -row.mean)
    )


def _other_measures(sweep: Sweep) -> list[str]:
    others = [name for name in ("return", "success", "win") if name != sweep.rank_by]
    evaluations = [evaluation for row in sweep.rows for evaluation in row.evaluations]
    return [name for name in others if all(measured(each, name) is not None for each in evaluations)]


def _mean_of(row: RankedVariant, measure: str) -> float:
    return float(np.mean([measured(evaluation, measure) or 0.0 for evaluation in row.evaluations]))


def table(sweep: Sweep) -> Table:
    others = _other_measures(sweep)
    names = ["", *sweep.rows[0].variant.shown, sweep.rank_by, "95% interval", *others, "seeds", "steps"]
    columns = [Column(Text(name), justify="right", overflow="fold") for name in names]
    shown = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for place, row in enumerate(sweep.rows, 1):
        interval = " to ".join(map(number, row.interval)) if row.interval else "-"
        cells = [str(place), *row.variant.shown.values(), number(row.mean), interval]
        cells += [number(_mean_of(row, name)) for name in others]
        shown.add_row(*map(Text, [*cells, str(len(row.runs)), brief(float(np.mean(row.steps)))]))
    return shown


def write_csv(sweep: Sweep, path: Path) -> None:
    others, writer = _other_measures(sweep), csv.writer(text := io.StringIO())
    names = map(inert, sweep.rows[0].variant.shown)
    writer.writerow(["rank", *names, sweep.rank_by, "low", "high", *others, "seeds", "folder"])
    for place, row in enumerate(sweep.rows, 1):
        numbers = [row.mean, *(row.interval or ("", "")), *(_mean_of(row, name) for name in others)]
        values = map(inert, row.variant.shown.values())
        writer.writerow([place, *values, *numbers, len(row.runs), inert(row.runs[0].parent.name)])
    write_atomically(path, text.getvalue().encode())


def write_trials(sweep: Sweep, path: Path) -> None:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(
        [*map(inert, sweep.trials[0].variant.shown), sweep.rank_by, "seconds", "stopped", "folder"]
    )
    for trial in sweep.trials:
        values = map(inert, trial.variant.shown.values())
        writer.writerow([*values, trial.score, trial.seconds, trial.stopped, trial.run.parent.name])
    write_atomically(path, text.getvalue().encode())
