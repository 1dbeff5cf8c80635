"""A run as one HTML page to hand over, with no scripts and nothing to fetch."""

import math
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from luban.training import runs
from luban.training.result import TrainingResult
from luban.training.runs.display import brief, duration, result_columns
from luban.training.runs.metrics import read_metrics
from luban.training.runs.report import charts
from luban.training.runs.report.episodes import watched
from luban.training.runs.verdict import label, number, overfitting, standing
from luban.training.scoring.contest import IDLE, RANDOM, Contest
from luban.training.scoring.limits import limits_of
from luban.training.scoring.scores import Evaluation
from luban.training.stepping.games import GameStepper
from luban.training.storage import write_atomically

FILE = "report.html"
POLICY = "default-src 'none'; style-src 'unsafe-inline'"
CURVES = {"reward/": "Reward terms in training", "eval/versus/": "Share of points against each bot"}


def write_report(result: TrainingResult, contest: Contest | None) -> str | None:
    """Gives back what went wrong, as no report may fail a run."""
    record, problem, play = runs.read_record(result), None, ""
    if contest and not isinstance(contest.trials.stepper, GameStepper):
        try:
            play = watched(contest, result.policy, result.evaluation)
        except Exception as error:  # the env is played again, and may fail
            problem = f"No episodes in the report: {type(error).__name__}: {error}"
    title = escape(record["target"].rpartition(os.sep)[2] if ".py:" in record["target"] else record["target"])
    body = [_verdict(result), _players(result), _periods(result), _curves(result), _terms(result), play]
    page = (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{title}</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        f"<style>{files(__package__).joinpath('page.css').read_text('utf-8')}</style></head><body><main>"
        f'<h1>{title}</h1><p class="faint">{escape(result.options["algo"].upper())}, '
        f"{brief(result.steps)} steps in {duration(result.seconds)}; {escape(result.ending)}.</p>"
        f"{''.join(body)}{_recipe(result.folder, record)}</main></body></html>"
    )
    write_atomically(result.folder / FILE, page.encode(errors="replace"))
    return problem


def headline(result: TrainingResult) -> tuple[str, str]:
    """One sentence, and whether it is good, mixed or bad news."""
    evaluation = result.evaluation
    if evaluation.opponent and evaluation.win_rate is not None:
        return f"It wins {evaluation.win_rate:.0%} of its games against {evaluation.opponent}.", "mixed"
    unbeaten = {name: other for name, other in result.baselines.items() if standing(other) != "better"}
    broken = [limit for limit, is_kept in evaluation.limits.items() if not is_kept]
    # An idle player that breaks a limit is no alternative.
    rivals = [name for name, other in unbeaten.items() if broken or all(other.limits.values())]
    for name, words in ((IDLE, "doing nothing"), (RANDOM, "random play")):
        if name in rivals:
            return f"The agent is no better than {words}.", "bad"
    if broken:
        return f"The agent does not keep the limit {broken[0]}.", "bad"
    if rivals:
        best = max(rivals, key=lambda name: unbeaten[name].return_mean)
        words = "worse than" if standing(unbeaten[best]) == "worse" else "no better than"
        return f"The agent is {words} the rule {label(best, unbeaten[best])}.", "mixed"
    kept = " and keeps its limits" if evaluation.limits else ""
    whom = "every baseline that keeps the limits" if unbeaten else "every baseline"
    if overfitting(result.baselines, result.periods):
        return f"The agent beats {whom}{kept}, but does much better on its training data.", "mixed"
    return f"The agent beats {whom}{kept}.", "good"


def _verdict(result: TrainingResult) -> str:
    sentence, kind = headline(result)
    lines = result.findings()
    if result.threshold is not None:
        lines.append(f"{'Solved' if result.solved else 'Not solved'}: the threshold is {result.threshold:g}.")
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return f'<section class="verdict {kind}"><strong>{escape(sentence)}</strong><ul>{items}</ul></section>'


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f"<th>{escape(cell)}</th>" for cell in header)
    body = ""
    for name, *cells in rows:
        pairs = zip(header[1:], cells, strict=True)
        shown = "".join(f'<td data-name="{escape(title)}">{escape(cell)}</td>' for title, cell in pairs)
        body += f"<tr><th>{escape(name)}</th>{shown}</tr>"
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def _named(result: TrainingResult) -> dict[str, Evaluation]:
    own = {f"vs {each.opponent}" if each.opponent else "the agent": each for each in result.evaluations}
    return own | {label(name, other): other for name, other in result.baselines.items()}


def _players(result: TrainingResult) -> str:
    players, evaluation = _named(result), result.evaluation
    columns = result_columns(players)
    note = "Measured on episodes that training never saw"
    note += f", in the period {evaluation.period}." if evaluation.period else "."
    note += (
        f" Repeats of one of its {evaluation.windows:,} windows count as one sample."
        if evaluation.windows
        else ""
    )
    rows = ([name, *(cell(each) for cell in columns.values())] for name, each in players.items())
    return f"<h2>Against the baselines</h2><p>{escape(note)}</p>{_table(['', *columns], rows)}"


def _periods(result: TrainingResult) -> str:
    if not result.periods:
        return ""
    rival = max(result.baselines, key=lambda name: result.baselines[name].return_mean)
    limits = limits_of(list(result.evaluation.limits))
    pairs = [(each, each.against[rival]) for each in result.periods.values()]
    rows = [
        [
            str(own.period),
            *map(number, (own.return_mean, other.difference or 0)),
            *(number(own.metrics[limit.metric]) for limit in limits),
        ]
        for own, other in [*pairs, (result.evaluation, result.baselines[rival])]
    ]
    return (
        "<h2>By period</h2><p>It learnt from the first, was chosen on the second, "
        "and is judged on the third.</p>"
        + _table(["", "return", f"lead over {rival}", *(limit.metric for limit in limits)], rows)
    )


def _curves(result: TrainingResult) -> str:
    rows = read_metrics(result.folder)

    def series(columns: Mapping[str, str], start: float = 0) -> dict[str, Any]:
        shown = [row for row in rows if row["steps"] >= start]
        return {
            name: np.reshape([(row["steps"], row[column]) for row in shown if column in row], (-1, 2)).T
            for name, column in columns.items()
        }

    def both(title: str, column: str, levels: Mapping[str, float], start: float = 0) -> str:
        drawn = series({"training": column, "checks": f"eval/{column}"}, start)
        return charts.lines(title, drawn, "steps", levels)

    baselines = result.periods["validation"].against if result.periods else result.baselines
    panels = [
        both("Return", "return", {label(name, each): each.return_mean for name, each in baselines.items()})
    ]
    panels.append(both("Success rate", "success", {}))
    for limit in limits_of(list(result.evaluation.limits)):
        title = f"{limit.metric}, after the first tenth"  # whose large values would hide the limit
        panels.append(both(title, f"metric/{limit.metric}", {"limit": limit.bound}, result.steps / 10))
    names = list(dict.fromkeys(name for row in rows for name in row))
    for start, title in CURVES.items():
        columns = {name.removeprefix(start): name for name in names if name.startswith(start)}
        panels.append(charts.lines(title, series(columns), "steps"))
    return f'<h2>Learning</h2><div class="charts">{"".join(panels)}</div>'


def _terms(result: TrainingResult) -> str:
    players, evaluation = _named(result), result.evaluation
    rows = [
        [f"{kind} {name}", *(number(getattr(each, field).get(name, math.nan)) for each in players.values())]
        for kind, field in (("reward", "reward_terms"), ("metric", "metrics"))
        for name in getattr(evaluation, field)
    ]
    return (
        f"<h2>Reward terms and metrics</h2><p>Means an episode.</p>{_table(['', *players], rows)}"
        if rows
        else ""
    )


def _recipe(folder: Path, record: Mapping[str, Any]) -> str:
    words, notes = ["luban", "train", record["target"]], []
    for name, value in record["settings"].items():
        if isinstance(value, dict) and "range" in value:
            value = "..".join(map(str, value["range"]))
        elif isinstance(value, dict):
            shown = value.get("path") or value.get("unsaved") or "data, which the run holds"
            notes.append(f"The setting {name} was {shown}.")
            continue
        words += [] if name == "discount" and "gamma" in record["given"] else ["--set", f"{name}={value}"]
    for name in record["given"]:
        value, flag = record["options"].get(name), name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif name == "curriculum":
            notes.append(f"Its curriculum, {value}, goes in a --config file.")
        elif value is not None:
            words.append(f"--{flag}={_typed(value)}")
    words += ["--init", record["init"]] if record.get("init") else []
    options = ([name, _typed(value)] for name, value in record["options"].items() if value is not None)
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    commands = f"{shlex.join(words)}\n{shlex.join(['luban', 'eval', str(folder)])}"
    return (
        f"<h2>Reproduce it</h2><pre>{escape(commands)}</pre>"
        f"{''.join(f'<p>{escape(note)}</p>' for note in notes)}"
        f"<details><summary>Every option</summary>{_table(['option', 'value'], options)}</details>"
        f'<p class="faint">{escape(versions)}</p>'
    )


def _typed(value: Any) -> str:
    if isinstance(value, dict):
        return ";".join(f"{name}={_typed(item)}" for name, item in value.items())
    return ",".join(map(_typed, value)) if isinstance(value, list) else str(value)
