"""What a measurement means, in sentences: who is better, whether limits hold, and whether it will last."""

import math
from collections.abc import Mapping
from typing import Literal

from luban.training.scoring.limits import limits_of
from luban.training.scoring.scores import Evaluation

Standing = Literal["better", "worse", "level"]


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def standing(other: Evaluation) -> Standing:
    """Of the first player, against `other`."""
    low, high = other.difference_interval or (0, 0)
    return "better" if low > 0 else "worse" if high < 0 else "level"


def label(name: str, other: Evaluation) -> str:
    settings = ", ".join(f"{key}={value}" for key, value in other.tuned.items())
    return f"{name} ({settings})" if settings else name


def versus(name: str, other: Evaluation) -> str:
    assert other.difference is not None
    who = {"random": "random play", "do nothing": "doing nothing"}.get(name, label(name, other))
    words = {"better": "Better than", "worse": "Worse than", "level": "No better than"}[standing(other)]
    interval = " to ".join(map(number, other.difference_interval or ())) or "unknown"
    kind = "paired 95% interval" if other.paired else "95% interval"
    lead = "+" * (other.difference > 0) + number(other.difference)
    return f"{words} {who}: {lead} an episode, {kind} {interval}."


def limit_lines(evaluation: Evaluation) -> list[str]:
    lines = []
    for limit in limits_of(list(evaluation.limits)):
        mean = f"the mean is {number(evaluation.metrics[limit.metric])}"
        lines.append(
            f"The limit {limit} {'is kept' if evaluation.limits[str(limit)] else 'is NOT kept'}: {mean}."
        )
    return lines


def overfitting(baselines: Mapping[str, Evaluation], periods: Mapping[str, Evaluation]) -> str | None:
    """Periods differ in what anyone can earn, so the lead over the best baseline is what is compared."""
    if "training" not in periods or not baselines:
        return None
    name = max(baselines, key=lambda name: baselines[name].return_mean)
    test, trained = baselines[name], periods["training"].against[name]
    if not (test.difference_interval and trained.difference_interval):
        return None
    assert test.difference is not None and trained.difference is not None
    doubt = math.hypot(*(each.difference_interval[1] - each.difference for each in (test, trained)))  # type: ignore[index, operator]
    if trained.difference - test.difference <= max(doubt, abs(trained.difference) / 2):
        return None
    return (
        f"It does much better on the data that it trained on: against {name} it gains "
        f"{number(trained.difference)} an episode there, and {number(test.difference)} in the test period."
    )
