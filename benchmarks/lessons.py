"""Reruns the guide's design lessons, prints a table for each and draws its plot.

python benchmarks/lessons.py [LESSON ...] [--seeds 5] [--scale 1] [--out docs/images]

Within a lesson, the designs share a small network, options and steps, except for what each one names.
"""

import argparse
import csv
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from applied import play
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from timing import print_table

import luban
from luban.envs.applied.grid import value_iteration

EPISODES = 1000
SMALL = {"hidden": (32, 32), "rollout": 16, "gae_lambda": 0.8, "learning_rate": 8e-3, "entropy_floor": 0}
CALM = {"wind_x": 0.0, "wind_y": 0.0, "mass": 1.0}


@dataclass
class Design:
    settings: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)


@dataclass
class Lesson:
    env: str
    steps: int
    options: dict
    designs: dict[str, Design]
    measures: dict[str, Callable]  # of a function that plays the policy, and of the policy
    curve: str = "return"  # a column of metrics.csv
    references: dict = field(default_factory=lambda: {"Scripted baseline": "baseline"})


def mean(key, **settings):
    """A measure: the mean of the return or of an info, in the design's env with `settings` changed."""

    def measure(played, policy):
        returns, info = played(**settings)
        return float(np.mean(returns if key == "return" else info[key]))

    return measure


def exact_values():
    return value_iteration(luban.make("luban/Grid-v0"))


def start_error(played, policy):
    """How far the table's value of the start is from the exact one."""
    if not hasattr(policy, "weights"):
        return np.nan
    start = luban.make("luban/Grid-v0").reset(seed=0)[0]
    return abs(policy.weights["table"][start].max() - exact_values()[start].max())


RETURN, SUCCESS = {"Return": mean("return")}, {"Success": mean("is_success")}
UNSCALED = {"normalise_observations": False}
LESSONS = {
    "scaling": lambda: Lesson(
        "Irrigation",
        300_000,
        SMALL | {"gamma": 0.9},
        {
            "Scaled": Design({}, UNSCALED),
            "Raw": Design({"raw": True}, UNSCALED),
            "Raw, trainer normalises": Design({"raw": True}),
        },
        RETURN,
    ),
    "actions": lambda: Lesson(
        "Arm",
        800_000,
        SMALL | {"gamma": 0.9},
        {"Box(3)": Design(), "Discrete(27)": Design({"discrete": True})},
        RETURN | {"Error (mm)": mean("error_mm"), "Chatter (V a step)": mean("chatter_volts")},
    ),
    "masks": lambda: Lesson(
        "Factory",
        400_000,
        SMALL | {"gamma": 0.95, "sets": "none"},
        {
            "Masks": Design(),
            "No masks": Design({"masks": False}),
            "No masks, no discount": Design({"masks": False}, {"gamma": 1.0}),
        },
        RETURN | {"Changeovers": mean("changeovers")},
        references={"Shortest job": "shortest_job", "Earliest due": "earliest_due", "Tuned ATCS": "baseline"},
    ),
    "rewards": lambda: Lesson(
        "Door",
        400_000,
        SMALL,
        {pay.capitalize(): Design({"pay": pay}) for pay in ("SPARSE", "MILESTONES", "POTENTIAL", "FARMABLE")},
        SUCCESS | {"Its own return": mean("return")},
        curve="success",
    ),
    "walls": lambda: Lesson(
        "Room",
        400_000,
        SMALL | {"gamma": 0.97},
        {walls.capitalize(): Design({"walls": walls}) for walls in ("BLOCK", "PENALISE", "KILL")},
        SUCCESS | {"Metres walked": mean("walked")},
        curve="success",
    ),
    "velocity": lambda: Lesson(
        "AimLead",
        300_000,
        SMALL | {"gamma": 0.8},
        {"With velocity": Design(), "Without": Design({"hide_velocity": True})},
        {"Hits": mean("hits"), "Shots": mean("shots")},
        curve="metric/hits",
        references={"Bot that leads": "expert", "Bot that does not": "direct"},
    ),
    "randomisation": lambda: Lesson(
        "Drone",
        1_000_000,
        SMALL | {"gamma": 0.97},
        {
            "Calm only": Design(CALM),
            "Randomised": Design(),
            "Randomised, curriculum": Design({}, {"curriculum": {"obstacles": [0, 6]}}),
        },
        {
            "Success, calm": mean("is_success", **CALM),
            "Success, any weather": mean(
                "is_success", wind_x=luban.Range(-3, 3), wind_y=luban.Range(-3, 3), mass=luban.Range(0.6, 1.6)
            ),
        },
        curve="success",
    ),
    "tabular": lambda: Lesson(
        "Grid",
        0,
        {"algo": "q", "num_envs": 32},
        {f"{steps // 1000}k steps": Design({}, {"steps": steps}) for steps in (10_000, 40_000, 200_000)},
        RETURN | {"Error of the start's value": start_error},
        references={
            "Scripted baseline": "baseline",
            "Value iteration": lambda states, mask, best=exact_values().argmax(1): best[states],  # noqa: B008
        },
    ),
}


def measured(lesson, player, settings):
    known = {}

    def played(**changes):
        if (key := repr(changes)) not in known:
            known[key] = play(lesson.env, player, EPISODES, **settings | changes)
        return known[key]

    return [measure(played, player) for measure in lesson.measures.values()]


def trial(lesson, design, seed, scale):
    """One run's learning curve [steps, value], and its policy's measures on fresh episodes."""
    options = {"steps": lesson.steps, **lesson.options, **design.options}
    options["steps"] = round(scale * options["steps"])
    with tempfile.TemporaryDirectory() as folder:
        run = luban.train(
            f"luban/{lesson.env}-v0",
            out=Path(folder, "run"),
            settings=design.settings,
            seed=seed,
            recommended=False,
            eval_episodes=2,
            media=False,
            quiet=True,
            **options,
        )
        with (run.folder / "metrics.csv").open() as file:
            curve = [
                (row["steps"], row[lesson.curve]) for row in csv.DictReader(file) if row.get(lesson.curve)
            ]
    return np.array(curve, float).reshape(-1, 2).T, measured(lesson, run.policy, design.settings)


def plot(lesson, curves, scores, references, file):
    """Every seed is drawn: as a line while it trains, and as a dot for each final measure."""
    figure = Figure(figsize=(5 + 1.9 * len(lesson.measures), 3), dpi=90, layout="constrained")
    left, *panels = figure.subplots(
        1, 1 + len(lesson.measures), width_ratios=[2.6] + [1] * len(lesson.measures)
    )
    left.set(title=f"{lesson.env}: {lesson.curve.split('/')[-1]} in training", xlabel="Thousand steps")
    for index, label in enumerate(lesson.designs):
        for seed, (steps, values) in enumerate(curves[label]):
            left.plot(steps / 1000, values, f"C{index}", lw=1, alpha=0.7, label=None if seed else label)
        for panel, values in zip(panels, scores[label].T, strict=True):
            panel.plot(index + np.linspace(-0.2, 0.2, len(values)), values, f"C{index}o", ms=4)
    for (label, values), dashes in zip(references.items(), ("--", ":", "-."), strict=False):
        for panel, value in zip(panels, values, strict=True):
            panel.axhline(value, color="0.3", ls=dashes, lw=1, label=label if panel is panels[0] else None)
    for panel, name in zip(panels, lesson.measures, strict=True):
        panel.set(title=name, xticks=[], xlim=(-0.6, len(lesson.designs) - 0.4))
    for panel in (left, *panels):
        panel.spines[["top", "right"]].set_visible(False)
        panel.title.set_fontsize(10)
    figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    Image.fromarray(np.asarray(canvas.buffer_rgba())).quantize(96).save(file, optimize=True)


def teach(name, seeds, scale, out):
    lesson, began = LESSONS[name](), time.process_time()
    curves, scores = {}, {}
    for label, design in lesson.designs.items():
        curves[label], measures = zip(
            *(trial(lesson, design, seed, scale) for seed in range(seeds)), strict=True
        )
        scores[label] = np.array(measures)
    references = {label: measured(lesson, player, {}) for label, player in lesson.references.items()}
    plot(lesson, curves, scores, references, out / f"lesson-{name}.png")
    print(f"\n{name}: {lesson.env}, mean (range) of {seeds} seeds, {time.process_time() - began:.0f} CPU s")
    rows = [
        [label, *(f"{column.mean():.2f} ({column.min():.2f} to {column.max():.2f})" for column in values.T)]
        for label, values in scores.items()
    ]
    rows += [
        [label, *("" if np.isnan(v) else f"{v:.2f}" for v in values)] for label, values in references.items()
    ]
    print_table(["Design", *lesson.measures], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("lessons", nargs="*", metavar="LESSON", help=f"all by default: {', '.join(LESSONS)}")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every run's steps")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "images")
    arguments = parser.parse_args()
    if unknown := set(arguments.lessons) - set(LESSONS):
        parser.error(f"there is no lesson {unknown.pop()!r}; choose from {', '.join(LESSONS)}")
    if arguments.seeds < 1 or not arguments.scale > 0:
        parser.error("--seeds and --scale must be above zero")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.lessons or LESSONS:
        teach(name, arguments.seeds, arguments.scale, arguments.out)
