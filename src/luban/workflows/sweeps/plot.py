"""Draws a sweep: learning curves with confidence bands, and the final scores beneath."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from luban.training.runs.metrics import read_metrics
from luban.training.scoring.scores import mean_interval
from luban.training.storage import write_atomically
from luban.workflows.sweeps.ranking import RankedVariant, Sweep

MOST_CURVES, MOST_SCORES = 8, 30
POINTS, ENOUGH_POINTS = 120, 8
PLAIN = {"parse_math": False}  # a `$` in a user's value is no formula


def column_for(sweep: Sweep) -> str | None:
    """The evaluations during training or, where those are few, the training episodes themselves."""
    best, measure = sweep.rows[0], sweep.rank_by
    wanted = [f"eval/versus/{best.evaluations[0].opponent}", "win_rate"] if measure == "win" else []
    wanted += [f"eval/{measure}", f"metric/{measure}", measure]
    lines = read_metrics(best.runs[0])
    counts = {name: min(sum(name in line for line in lines), ENOUGH_POINTS) for name in wanted}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def curve_of(row: RankedVariant, column: str | None) -> tuple[np.ndarray, np.ndarray] | None:
    """Steps, and a value for each seed and step. A run that stopped early keeps its last value."""
    seeds = [
        np.array([(line["steps"], line[column]) for line in read_metrics(run) if column in line]).T
        for run in row.runs
    ]
    if not all(seed.size for seed in seeds):
        return None
    steps = np.linspace(max(seed[0, 0] for seed in seeds), max(seed[0, -1] for seed in seeds), POINTS)
    return steps, np.array([np.interp(steps, *seed) for seed in seeds])


def draw(sweep: Sweep, title: str, path: Path) -> None:
    rows = sweep.rows[:MOST_SCORES]
    heights = [3.6, 0.5 + 0.28 * len(rows)]
    figure = Figure((9, sum(heights) + 1.3), layout="constrained")
    figure.suptitle(title, fontweight="bold", **PLAIN)
    panels: Any = figure.subfigures(2, height_ratios=np.add(heights, 0.5))
    curves, scores = (panel.subplots() for panel in panels)
    _curves(curves, sweep)
    _scores(scores, sweep, rows)
    _save(figure, [curves, scores], path)


def draw_search(sweep: Sweep, title: str, path: Path) -> None:
    """Each trial's score against its cost, and the winner's on fresh seeds."""
    figure = Figure((8, 4.5), layout="constrained")
    figure.suptitle(title, fontweight="bold", **PLAIN)
    axes = figure.subplots()
    for stopped, marker, label in ((False, "o", "finished"), (True, "x", "stopped early")):
        if points := [(trial.seconds, trial.score) for trial in sweep.trials if trial.stopped == stopped]:
            axes.plot(*zip(*points, strict=True), marker, label=label)
    for row in sweep.rows:
        axes.plot(sweep.trials[0].seconds, row.mean, "*", markersize=14, label="the winner, on fresh seeds")
    axes.set(xlabel="seconds of training", ylabel=sweep.rank_by, xlim=0)
    axes.legend(frameon=False)
    _save(figure, [axes], path)


def _save(figure: Figure, panels: list[Any], path: Path) -> None:
    for axes in panels:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    FigureCanvasAgg(figure).print_png(image := io.BytesIO())
    write_atomically(path, image.getvalue())


def _curves(axes: Any, sweep: Sweep) -> None:
    seen, column = [], column_for(sweep)
    for place, row in enumerate(sweep.rows[:MOST_CURVES]):
        if curve := curve_of(row, column):
            steps, values = curve
            seen += [values.min(), values.max()]
            style = {"color": f"C{place}", "zorder": 3 - place / MOST_CURVES}
            axes.plot(steps, values.mean(0), label=f"#{place + 1}", marker="o", markevery=[-1], ms=4, **style)
            if len(values) > 1:
                low, high = np.array([mean_interval(point) for point in values.T]).T
                axes.fill_between(steps, low, high, color=f"C{place}", alpha=0.15, linewidth=0)
    if seen:
        _keep_in_scale(axes.get_ylim(), axes.set_ylim, seen)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    own = ", each under its own settings" if sweep.score_with else ""
    axes.set_title(f"During training{own}: mean over seeds, with 95% bands", loc="left", fontsize=10)
    axes.set(xlabel="steps", ylabel=column)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _scores(axes: Any, sweep: Sweep, rows: list[RankedVariant]) -> None:
    for place, row in enumerate(rows):
        colour = f"C{place}" if place < MOST_CURVES else "grey"
        if row.interval:
            axes.hlines(place, *row.interval, color=colour, linewidth=6, alpha=0.3)
        axes.plot(row.scores, [place] * len(row.scores), "|", color=colour, markersize=9)
        axes.plot(row.mean, place, "o", color=colour)
    labels = [f"{row.variant.label:.70}   #{place}" for place, row in enumerate(rows, 1)]
    axes.set_yticks(range(len(rows)), labels, fontsize=9, **PLAIN)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    _keep_in_scale(axes.get_xlim(), axes.set_xlim, [score for row in rows for score in row.scores])
    alike = ", all measured alike" if sweep.score_with else ""
    axes.set_xlabel(f"final {sweep.rank_by}{alike}: each seed, mean and 95% interval")


def _keep_in_scale(limits: tuple[float, float], apply: Any, values: list[float]) -> None:
    """With few seeds an interval can dwarf the data, and is then cut off."""
    margin = 0.5 * (max(values) - min(values)) or 0.5
    apply(max(limits[0], min(values) - margin), min(limits[1], max(values) + margin))
