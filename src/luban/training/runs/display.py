"""What a person sees of a run: what was chosen, live progress, and the result."""

import math
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column, Table
from rich.text import Text

from luban.training.plan import Plan
from luban.training.result import TrainingResult
from luban.training.runs.verdict import label, number
from luban.training.scoring.limits import limits_of
from luban.training.scoring.scores import Evaluation, Interval
from luban.training.searching import UPPER_BOUND
from luban.training.session import Update

SECONDS_BETWEEN_LINES = 5
STEADIED_OVER = 0.04  # of the steps so far; one update may have seen only a few long episodes end


def brief(count: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{letter}"
    return f"{count:.0f}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def _range(interval: Interval | None, shown: Any = number) -> str:
    return f"{shown(interval[0])} to {shown(interval[1])}" if interval else "-"


def _percent(rate: float) -> str:
    return f"{rate:.1%}"


def result_columns(rows: dict[str, Evaluation]) -> dict[str, Any]:
    """For each column that any of the evaluations has, a function from one of them to its cell."""
    columns: dict[str, Any] = {"episodes": lambda row: f"{row.episodes:,}"}
    if any(row.win_rate is not None for row in rows.values()):
        columns["win"] = lambda row: _percent(row.win_rate)
        columns["95% interval"] = lambda row: _range(row.win_interval, _percent).replace("% to", " to")
        columns["draw"] = lambda row: _percent(row.draw_rate)
        columns["loss"] = lambda row: _percent(row.loss_rate)
        columns["return"] = lambda row: number(row.return_mean)
    else:
        columns["return"] = lambda row: number(row.return_mean)
        columns["95% interval"] = lambda row: _range(row.return_interval)
        if any(row.success_rate is not None for row in rows.values()):
            columns["success"] = lambda row: _percent(row.success_rate or 0)
        for limit in limits_of(list(next(iter(rows.values())).limits)):
            columns[limit.metric] = lambda row, name=limit.metric: number(row.metrics.get(name, math.nan))
        columns["length"] = lambda row: number(row.length_mean)
    return columns


def results_table(rows: dict[str, Evaluation]) -> Table:
    columns = result_columns(rows)
    headers = [Column(name, justify="right", overflow="fold") for name in columns]
    table = Table(
        Column("", overflow="fold"), *headers, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0)
    )
    for name, row in rows.items():
        table.add_row(Text(label(name, row)), *(cell(row) for cell in columns.values()))
    return table


def details(evaluation: Evaluation) -> list[str]:
    """What an evaluation holds beyond its line in the table."""
    lines = [
        f"From seat {seat['seat']} against {evaluation.opponent}: {_percent(seat['win_rate'])} won, "
        f"{_percent(seat['draw_rate'])} drawn, {_percent(seat['loss_rate'])} lost "
        f"in {seat['episodes']} games."
        for seat in evaluation.seats
    ]
    if evaluation.search:
        lines.append(f"Each move followed a search of {evaluation.search:,} simulations.")
    if evaluation.upper_bound:
        lines.append(UPPER_BOUND)
    if evaluation.period:
        lines.append(f"Period: {evaluation.period}.")
    if evaluation.windows:
        times = evaluation.episodes // evaluation.windows
        lines.append(
            f"{evaluation.windows:,} windows, played {'once' if times == 1 else f'{times} times'} each."
        )
    if evaluation.openings:
        steps = f"{evaluation.openings} random step{'s' * (evaluation.openings > 1)}"
        lines.append(f"Each game began with {steps}, so that the games differ.")
    if (distinct := evaluation.distinct_games) and distinct < evaluation.episodes:
        lines.append(f"Distinct games: {distinct:,}. The intervals count only those.")
    if evaluation.success_interval:
        lines.append(f"Success, 95% interval: {_range(evaluation.success_interval, _percent)}.")
    for title, values in (("Reward terms", evaluation.reward_terms), ("Metrics", evaluation.metrics)):
        if values:
            lines.append(f"{title} an episode: {', '.join(f'{k} {number(v)}' for k, v in values.items())}.")
    if evaluation.cut_episodes:
        lines.append(
            f"{evaluation.cut_episodes} episodes were cut before they ended; --episode-limit sets where."
        )
    return lines


class Display:
    """A live bar on a terminal, and a plain line every few seconds anywhere else."""

    def __init__(self, quiet: bool) -> None:
        self.console = Console(quiet=quiet, highlight=False, markup=False)
        self.quiet = quiet
        self.bar = Progress(
            BarColumn(12),
            TextColumn("{task.description}", markup=False),
            console=self.console,
            transient=True,
            refresh_per_second=4,
            disable=quiet or not self.console.is_terminal,
        )
        self.task = self.bar.add_task("starting", total=1.0)
        self.first: Update | None = None
        self.shown, self.steps = 0.0, 0
        self.steadied: dict[str, float] = {}

    def __enter__(self) -> None:
        if not self.bar.disable:
            self.bar.start()

    def __exit__(self, *error: object) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def say(self, text: str) -> None:
        self.console.print(text, soft_wrap=True)

    def announce(self, plan: Plan, folder: Path, device: str) -> None:
        options = plan.options
        budget = f"{options.minutes:g} minutes" if options.minutes else f"{brief(options.steps)} steps"
        algo = options.algo.rpartition(":")[2].upper()
        self.say(f"Training {plan.target.name} with {algo} ({plan.reason}) into {folder}")
        self.say(
            f"{options.num_envs} copies, {options.model()}, gamma {options.gamma:g}, "
            f"{'up to ' if options.early_stop else ''}{budget}, on the {device.upper()}."
            + (f" The env recommends: {', '.join(plan.recommended)}." if plan.recommended else "")
        )

    def show(self, update: Update) -> None:
        first = self.first = self.first or update
        self._steady(update)
        wait = SECONDS_BETWEEN_LINES if self.bar.disable else 0.1
        if update is first:  # it took the compile time, so speeds are measured from here
            self.shown = update.seconds - wait + min(wait, 1)
        if self.quiet or update is first or (update.seconds - self.shown < wait and update.progress < 1):
            return
        self.shown, seconds = update.seconds, update.seconds - first.seconds
        metrics = update.metrics | self.steadied
        parts = [f"{brief(update.steps)} steps"]
        parts += [
            f"{name} {number(metrics[key])}"
            for name, key in (("return", "return"), ("eval", "eval/return"))
            if key in metrics
        ]
        parts += [
            f"{name} {metrics[key]:.0%}"
            for name, key in (("success", "success"), ("wins", "win_rate"))
            if key in metrics
        ]
        parts += [f"Elo {metrics['eval/rating']:.0f}"] if "eval/rating" in metrics else []
        parts.append(f"{brief((update.steps - first.steps) / seconds)}/s")
        left = seconds * (1 - update.progress) / max(update.progress - first.progress, 1e-9)
        line = "  ".join([*parts, f"{duration(left)} left"])
        if self.bar.disable:
            self.say(f"{update.progress:4.0%}  {line}")
        self.bar.update(self.task, completed=update.progress, description=line)

    def _steady(self, update: Update) -> None:
        share = min(1, (update.steps - self.steps) / (STEADIED_OVER * update.steps))
        self.steps = update.steps
        for key in {"return", "success", "win_rate"} & set(update.metrics):
            before = self.steadied.get(key, update.metrics[key])
            self.steadied[key] = before + share * (update.metrics[key] - before)

    def summarise(self, result: TrainingResult) -> None:
        self.say(
            f"Ended after {brief(result.steps)} steps and {duration(result.seconds)}: {result.ending}.\n"
        )
        rows = {f"vs {row.opponent}" if row.opponent else "trained": row for row in result.evaluations}
        self.console.print(results_table(rows | result.baselines))
        lines = ["", *details(result.evaluation), *result.findings()]
        if result.ratings:
            lines.insert(1, "Random and do-nothing play met all of those bots.")
            lines.append(
                f"Elo: {', '.join(f'{name} {rating:.0f}' for name, rating in result.ratings.items())}."
            )
        if result.threshold is not None:
            lines.append(
                f"{'Solved' if result.solved else 'Not solved'}: the threshold is {result.threshold:g}."
            )
        self.say("\n".join([*lines, f"The run is in {result.folder}"]))
