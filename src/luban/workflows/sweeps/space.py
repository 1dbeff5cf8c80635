"""What a search may try: ranges and lists of values, as Optuna's distributions."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from luban.adapters.targets import Target
from luban.errors import InputError
from luban.model.fields import Range
from luban.workflows.sweeps.grid import MOST_RUNS, OPTION, Choice, Variant, axes_of, variant_of

SECONDS = {"s": 1, "min": 60, "h": 3600}
DIGITS = 3  # of a value that is drawn, so that a person can type it again


@dataclass(frozen=True)
class Budget:
    trials: int = MOST_RUNS
    seconds: float = math.inf  # of training, added up over the trials

    @classmethod
    def of(cls, given: int | str) -> "Budget":
        text = str(given).strip().lower()
        if re.fullmatch(r"\d{1,9}", text) and 0 < int(text) <= MOST_RUNS:
            return cls(trials=int(text))
        if (match := re.fullmatch(r"(\d*\.?\d+) ?(s|min|h)", text)) and float(match[1]):
            return cls(seconds=float(match[1]) * SECONDS[match[2]])
        raise InputError(
            f"the budget is a number of trials from 1 to {MOST_RUNS:,}, or a time such as 30min or 2h, "
            f"not {given!r}"
        )


class Space:
    def __init__(self, target: Target, vary: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        if not vary:
            raise InputError("a search needs something to vary, such as --vary learning_rate=1e-4..1e-2")
        ranges = {typed: found for typed, values in vary.items() if (found := _range_in(values))}
        for typed, ends in ranges.items():
            if not (isinstance(ends.low, Real) and isinstance(ends.high, Real) and ends.low < ends.high):
                raise InputError(f"the range of {typed} must go from a lower number to a higher one")
        listed = {**vary, **{typed: [ends.low, ends.high] for typed, ends in ranges.items()}}
        self.axes = dict(zip(vary, axes_of(target, listed, options), strict=True))
        self.distributions = {
            typed: _distribution(axis, typed in ranges) for typed, axis in self.axes.items()
        }

    def variant(self, drawn: Mapping[str, Any]) -> Variant:
        """`drawn` holds a number for each range, and a position for each list."""
        choices = []
        for typed, axis in self.axes.items():
            value, (kind, name, low), high = drawn[typed], axis[0], axis[-1][2]
            if isinstance(self.distributions[typed], CategoricalDistribution):
                value = axis[value][2]
            elif isinstance(value, float):
                digits = DIGITS + max(0, math.floor(math.log10(max(abs(low), abs(high)) / (high - low))))
                value = min(max(float(f"{value:.{digits}g}"), low), high)
            choices.append((kind, name, value))
        return variant_of(self.axes, choices)

    def extremes(self) -> list[Variant]:
        """Between them they hold every listed value and both ends of every range."""
        axes = self.axes.values()
        places = range(max(map(len, axes)))
        return [variant_of(self.axes, [axis[min(at, len(axis) - 1)] for axis in axes]) for at in places]


def _range_in(values: Any) -> Range | None:
    value = values[0] if isinstance(values, list | tuple) and len(values) == 1 else values
    return value if isinstance(value, Range) else None


def _distribution(axis: list[Choice], is_range: bool) -> BaseDistribution:
    if not is_range:
        return CategoricalDistribution(range(len(axis)))
    (kind, name, low), (_, _, high) = axis
    if kind == OPTION and not isinstance(low, Real):
        raise InputError(f"the option {name} is no number, so it takes a list of values and not a range")
    distribution = IntDistribution if isinstance(low, int) and isinstance(high, int) else FloatDistribution
    return distribution(low, high, log=low > 0 and high >= 10 * low)
