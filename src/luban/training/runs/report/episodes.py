"""The sections of a report that watch the policy play: its best and worst episodes, and what it leans on."""

import re
from collections import defaultdict
from html import escape
from typing import Any

import numpy as np

from luban.tables.periods import shown
from luban.training.policies.policy import Policy
from luban.training.runs.report import charts
from luban.training.runs.report.reliance import Sampler, reliance
from luban.training.runs.verdict import number
from luban.training.scoring.contest import Contest
from luban.training.scoring.scores import Evaluation

MOST_NUMBERS = 2e7  # recorded
MOST_STEPS_IN_PYTHON = 2000
MOST_PANELS, MOST_FEATURES = 12, 12


def watched(contest: Contest, policy: Policy, measured: Evaluation) -> str:
    stepper, sampler = contest.trials.stepper, Sampler(policy)
    batch = getattr(stepper.inner, "batch", None) if stepper.metric_names is not None else None
    width = batch.storage.width if batch else 16 + sum(leaf.size for leaf in policy.interface.observations)
    steps = min(MOST_NUMBERS / width, 3e5 if stepper.has_cheap_steps else MOST_STEPS_IN_PYTHON)
    count = int(np.clip(steps / measured.length_mean, 2, max(2, measured.episodes)))
    evaluation = contest.measure(sampler, count, record=True)
    shares = reliance(sampler)
    memory = " The policy's memory was empty for this." if policy.spec.memory else ""
    return (
        _episodes(evaluation, batch, [name for name, _ in shares])
        + "<h2>What it leans on</h2><p>Each feature in turn was replaced by its value at another moment. "
        "A bar is how much of the action then changed: the share of choices, or of a control's range. "
        f"Features that say the same thing can hide each other.{memory}</p>"
        f"{charts.bars(shares[:MOST_FEATURES])}"
    )


def _episodes(evaluation: Evaluation, batch: Any, leant_on: list[str]) -> str:
    played, recorded = evaluation.played, evaluation.recorded
    chosen = {"best": int(played["return"].argmax()), "worst": int(played["return"].argmin())}
    facts = [
        f"the {name} earned {number(played['return'][at])}"
        + (f" from {shown(played['start'][at])}" if "start" in played else "")
        for name, at in chosen.items()
    ]
    rows = {name: np.flatnonzero(recorded["episode"] == at) for name, at in chosen.items()}
    panels = [
        charts.lines(title, {name: (recorded["step"][at], read(at)) for name, at in rows.items()}, "steps")
        for title, read in list(_quantities(recorded, batch, leant_on).items())[:MOST_PANELS]
    ]
    return (
        f"<h2>Best and worst episodes</h2>"
        f"<p>Of {evaluation.episodes:,} episodes, {escape(' and '.join(facts))}.</p>"
        f'<div class="charts small">{"".join(panels)}</div>'
    )


def _quantities(recorded: dict[str, Any], batch: Any, leant_on: list[str]) -> dict[str, Any]:
    """A function from some rows to the values there, for each quantity, the most telling first."""
    fields = defaultdict(list)
    for name, column in recorded.items():
        if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
            fields[name if name in leant_on else re.sub(r"\[.*?\]", "", name)].append(column)

    def means(names: list[str]) -> dict[str, Any]:
        return {
            name
            + (f", mean of {len(fields[name])}" if len(fields[name]) > 1 else ""): lambda at, name=name: (
                np.mean([column[at] for column in fields[name]], 0)
            )
            for name in names
            if name in fields
        }

    first = ["reward", *(name for name in fields if name.partition(".")[0] == "action")]
    quantities = means(first + (batch.blueprint.infos if batch else []))
    if batch and (windows := batch.blueprint.windows):
        table, row = batch.blueprint.whole_tables[windows.table], recorded[windows.field]
        for heading in [h for h in getattr(table, "headings", ()) if h.kind in ("number", "whole")][:4]:
            quantities[heading.name] = lambda at, name=heading.name: table[name].take(row[at], mode="clip")
    return quantities | means(leant_on)
