"""Limits on the mean of a metric: how one is written, how far it is exceeded, and the price that holds it."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from luban.errors import InputError, suggest

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# In standard errors of a check, so that chance seldom takes a later measurement over the limit.
AIM_BELOW, SAFELY_BELOW = 2.5, 2.0
DRIFT = 40.0  # the most that the logarithm of a multiplier can move in a whole run
LEAST, MOST = 1e-4, 30.0  # times the first multiplier


class Limit(NamedTuple):
    metric: str
    sign: int  # 1 for at most, -1 for at least
    bound: float

    def __str__(self) -> str:
        return f"{self.metric}{'<' if self.sign > 0 else '>'}={self.bound!r}"

    def values(self, episodes: Mapping[str, np.ndarray]) -> np.ndarray:
        if (name := f"metric/{self.metric}") not in episodes:
            raise InputError(
                f"the limit {self} needs `{self.metric}` in the info of each episode's last step"
            )
        return np.nan_to_num(episodes[name])


def limits_of(texts: Sequence[str] | None) -> list[Limit]:
    limits = []
    for text in texts or ():
        if not (parts := re.fullmatch(rf"\s*(\w+)\s*(<=?|>=?|=)\s*({NUMBER})\s*(%?)\s*", text)):
            raise ValueError(text)
        limits.append(
            Limit(parts[1], -1 if ">" in parts[2] else 1, float(parts[3]) / (100 if parts[4] else 1))
        )
    return limits


def checked_limits(given: Any) -> tuple[str, ...]:
    """Raises a ValueError that says what the option must be."""
    if isinstance(given, Mapping):
        given = [f"{name}<={bound}" for name, bound in given.items()]
    try:
        if limits := limits_of(given.split(",") if isinstance(given, str) else given):
            return tuple(map(str, limits))
    except (TypeError, ValueError):
        pass
    raise ValueError("a metric and its bound, as short<=0.01 or served>=0.95, with commas between several")


def require_metrics(limits: Sequence[Limit], env: Any) -> None:
    """An ordinary env's infos show only later whether it has them."""
    for limit in limits if hasattr(env, "metric_names") else ():
        if limit.metric not in env.metric_names:
            raise InputError(
                f"the limit {limit} names no field declared with luban.metric(). "
                + suggest(limit.metric, env.metric_names)
            )
        if env.batch.get(limit.metric).ndim > 1:
            raise InputError(f"the limit {limit} needs one number an episode, and {limit.metric} is an array")


def excess(limits: Sequence[Limit], episodes: Mapping[str, np.ndarray], errors: float = 0) -> float:
    """Zero where every mean keeps its limit with so many standard errors to spare, and else above."""
    total = 0.0
    for limit in limits:
        values = limit.values(episodes)
        over = limit.sign * (values.mean() - limit.bound) + errors * _error(values, episodes)
        total += max(0.0, float(over)) / (abs(limit.bound) or 1)
    return total


def samples_in(limit: Limit, episodes: Mapping[str, np.ndarray]) -> float:
    """How many independent episodes these are worth. Failures may crowd into a few hard windows."""
    values = limit.values(episodes)
    return float(values.var() / error**2) if (error := _error(values, episodes)) else len(values)


def _error(values: np.ndarray, episodes: Mapping[str, np.ndarray]) -> float:
    """The standard error of the mean, where repeats of a window are no new samples."""
    groups = (
        np.unique(episodes["group"], return_inverse=True)[1]
        if "group" in episodes
        else np.arange(len(values))
    )
    squares = max((np.bincount(groups, values - values.mean()) ** 2).sum(), len(values) * values.var())
    return math.sqrt(squares) / len(values)


class Multipliers:
    """Charges the learner for each metric as it grows, at a price that rises while its limit is exceeded."""

    def __init__(
        self, limits: Sequence[Limit], prices: dict[str, list[float]], samples: Mapping[str, float]
    ) -> None:
        """`prices` holds the first and the present price for each limit, and is kept up to date.

        `samples` is what a check's episodes are worth for each limit.
        """
        self.limits, self.prices, self.samples = limits, prices, samples
        self._before: dict[str, Any] = {str(limit): 0.0 for limit in limits}
        self._progress: float | None = None

    def __call__(
        self, stepper: Any, info: Mapping[str, Any], reward: np.ndarray, ended: np.ndarray
    ) -> np.ndarray:
        rises = []
        for limit in self.limits:
            name, before = limit.metric, self._before[str(limit)]
            if stepper.metric_names is not None:
                now = stepper.inner.batch.get(name).astype(float)
            else:
                now = np.where(info.get(f"_{name}", name in info), info.get(name, 0), before).astype(float)
                now = np.broadcast_to(now, stepper.copies)
            rises.append(limit.sign * stepper.by_row(now - before))
            self._before[str(limit)] = np.where(ended, 0.0, now)
        stepper.costs = np.column_stack(rises)
        stepper.prices = np.array([self.prices.get(str(limit), [0, 0])[1] for limit in self.limits], float)
        return reward - stepper.costs @ stepper.prices

    def adjust(self, episodes: Mapping[str, np.ndarray], progress: float) -> dict[str, float]:
        if not episodes:
            return {}
        step = min(0.3, DRIFT * (progress - (progress if self._progress is None else self._progress)))
        self._progress = progress
        for limit in self.limits:
            values, returns = limit.values(episodes), episodes["return"]
            margin = AIM_BELOW * values.std() / math.sqrt(self.samples[str(limit)])
            over = limit.sign * (values.mean() - limit.bound) + margin
            # At first a usual difference in the metric costs about as much as one in the return.
            first = max(returns.std(), 0.1 * abs(returns.mean()), 1e-6) / (max(values.std(), abs(over)) or 1)
            first, price = self.prices.get(str(limit), (first, first))
            price *= math.exp(step * over / (abs(over) + margin + 1e-300))
            self.prices[str(limit)] = [float(first), float(np.clip(price, LEAST * first, MOST * first))]
        return {f"multiplier/{limit.metric}": self.prices[str(limit)][1] for limit in self.limits}
