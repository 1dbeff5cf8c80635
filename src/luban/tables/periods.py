"""Rows as a course of time: their order and gaps, the windows that fit, and a split into three periods."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from luban.errors import InputError
from luban.tables.named import MICROSECONDS, Times

PERIODS = ("training", "validation", "test")
DAY = np.timedelta64(1, "D")
Rows = tuple[int, int]  # the first, and the one after the last


def shown(time: np.datetime64) -> str:
    return re.sub(r"(T00:00)?:00\.0+$|\.0+$", "", str(time.astype(MICROSECONDS))).replace("T", " ")


def check_series(name: str, times: Times) -> None:
    """For a table with no window. Unevenly spaced times are left alone, as they may be events."""
    steps = np.diff(np.sort(times.steady))
    steps = steps[steps > np.timedelta64(0)]
    is_even = len(steps) >= 20 and (steps == np.median(steps)).mean() >= 0.9
    if is_even and len(steps) >= 0.9 * (len(times.steady) - 1):
        require_ordered(name, times)
        if len(gaps := gaps_in(times)):
            warnings.warn(
                f"the table {name} {_gap(times, gaps)}. Fill it in, or avoid it with a luban.window",
                stacklevel=2,
            )


def require_ordered(name: str, times: Times) -> None:
    if np.isnat(times.steady).any():
        raise InputError(f"row {np.isnat(times.steady).argmax()} of the table {name} has no time")
    if (wrong := np.diff(times.steady) <= np.timedelta64(0)).any():
        row = int(wrong.argmax()) + 1
        before, time = map(shown, times.local[row - 1 : row + 1])
        if (times.steady[:row] == times.steady[row]).any():
            raise InputError(
                f"the table {name} holds the time {time} twice. Keep one row for each time. If the clocks "
                "changed then, give the times with their time zone, or in UTC"
            )
        raise InputError(f"the table {name} is not in order of time: {time} follows {before}. Sort it")


def gaps_in(times: Times) -> np.ndarray:
    """The rows after which at least one is missing. Months of unequal length make no gap."""
    steps = np.diff(times.steady)
    return np.flatnonzero(steps > 1.5 * np.median(steps)) if len(steps) else np.zeros(0, int)


def _gap(times: Times, gaps: np.ndarray) -> str:
    more = f", and {len(gaps) - 1:,} more" if len(gaps) > 1 else ""
    return f"has a gap from {shown(times.local[gaps[0]])} to {shown(times.local[gaps[0] + 1])}{more}"


def window_starts(name: str, table: Any, window: Any, within: Rows) -> np.ndarray:
    """The first row of each window that lies whole in `within`. `window` is a `luban.model.fields.Window`."""
    times, (first, stop) = getattr(table, "times", None), within
    if times:
        require_ordered(name, times)
    starts = _aligned(name, len(table), times, window.at, window.every)
    starts = starts[(starts - window.behind >= first) & (starts + window.rows <= stop)]
    if not len(starts):
        span = f"the table {name} has" if within == (0, len(table)) else f"{described(table, within)} has"
        raise InputError(
            f"{span} {stop - first:,} rows, in which no window of {window.behind + window.rows:,} fits"
        )
    if times and not window.gaps and len(gaps := gaps_in(times)):
        crossed = gaps.searchsorted(starts + window.rows - 1) > gaps.searchsorted(starts - window.behind)
        advice = "If such breaks are part of the data, as weekends are, give luban.window gaps=True"
        if crossed.mean() > 0.5:
            raise InputError(
                f"the table {name} {_gap(times, gaps)}, so most windows would cross one. {advice}"
            )
        if crossed.any():
            warnings.warn(
                f"the table {name} {_gap(times, gaps)}. Windows that cross one are left out", stacklevel=2
            )
        starts = starts[~crossed]
    return starts


def _aligned(name: str, count: int, times: Times | None, at: int | str, every: int | None) -> np.ndarray:
    if isinstance(at, str):
        if not times:
            raise InputError(f"windows start at {at}, but the table {name} has no column of dates")
        hours, minutes = map(int, at.split(":"))
        matches = np.flatnonzero(
            times.local - times.local.astype("M8[D]") == np.timedelta64(60 * hours + minutes, "m")
        )
        if not len(matches):
            raise InputError(f"windows start at {at}, but no row of the table {name} has that time")
        step = np.median(np.diff(times.steady)) if count > 1 else DAY
        days = (every * step) / DAY if every else 1
        if days % 1 == 0:  # by the clock, so that a change of clocks or a gap does not shift them
            dates = times.local[matches].astype("M8[D]").astype(int)
            return matches[(dates - dates[0]) % days == 0]
        at = int(matches[0])
    if times and every and at < count and count > 1:
        step = np.median(np.diff(times.steady))
        if len(gaps_in(times)) and step <= DAY:  # rows no longer keep time
            ticks = np.round((times.steady - times.steady[at]) / step)
            return np.flatnonzero((ticks >= 0) & (ticks % every == 0))
    return np.arange(at, count, every or 1)


def split_rows(name: str, table: Any, split: Sequence[str]) -> dict[str, Rows]:
    """`split` is the two dates on which validation and test begin, or the share of each period."""
    times, count = getattr(table, "times", None), len(table)
    if times:
        require_ordered(name, times)
    if _are_shares(split):
        cuts = np.round(np.cumsum(list(map(float, split[:2]))) * count).astype(int)
        if times and times.local[-1] - times.local[0] >= 20 * DAY:  # whole days, as rules often count them
            days = (times.local[cuts.clip(0, count - 1)] - times.local[0]) // DAY
            cuts = np.where(cuts < count, times.local.searchsorted(times.local[0] + days * DAY), count)
    elif not times:
        raise InputError(
            f"the table {name} has no column of dates, so split it by shares, such as 0.7,0.15,0.15"
        )
    else:
        cuts = times.local.searchsorted(np.array(split, MICROSECONDS))
    ends = [0, *cuts.tolist(), count]
    for period, first, stop in zip(PERIODS, ends, ends[1:], strict=False):
        if stop <= first:
            whole = f"the table {name} holds {described(table, (0, count))}"
            raise InputError(f"the split {', '.join(split)} leaves the {period} period empty: {whole}")
    return {period: (ends[at], ends[at + 1]) for at, period in enumerate(PERIODS)}


def checked_split(given: Any) -> tuple[str, ...]:
    """Raises a ValueError that says what a split must be."""
    items = (
        given.split(",") if isinstance(given, str) else given if isinstance(given, list | tuple) else [given]
    )
    split = tuple(str(item).strip() for item in items)
    split = tuple(str(float(item[:-1]) / 100) if re.fullmatch(r"[\d.]+%", item) else item for item in split)
    if _are_shares(split):
        total = sum(map(float, split))
        if (len(split) == 2 and total < 1) or (len(split) == 3 and abs(total - 1) < 1e-6):
            return split
    elif len(split) == 2 and all(re.fullmatch(r"\d{4}(-\d\d){0,2}([ T][\d:]+)?", item) for item in split):
        try:
            np.array(split, MICROSECONDS)
            return split
        except ValueError:
            pass
    raise ValueError(
        "the dates on which validation and test begin, as 2025-01-01,2025-07-01, or three shares that "
        "add up to 1, as 0.7,0.15,0.15"
    )


def _are_shares(split: Sequence[str]) -> bool:
    return all(re.fullmatch(r"0?\.\d+|[01](\.0*)?", item) for item in split)


def described(table: Any, rows: Rows) -> str:
    if times := getattr(table, "times", None):
        return f"{shown(times.local[rows[0]])} to {shown(times.local[rows[1] - 1])}"
    return f"rows {rows[0]:,} to {rows[1] - 1:,}"
