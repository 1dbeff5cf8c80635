"""Plays whole episodes, and sums them up with confidence intervals."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from luban.errors import InputError
from luban.training.policies.policy import Player
from luban.training.stepping.stepper import Episodes, Stepper, merged

Z95 = 1.959964
Interval = tuple[float, float]


def play(player: Player, stepper: Stepper, episodes: int) -> Episodes:
    """Counts the first episodes to start, as the first to end would be the short ones.

    Where rows differ, as in their seats, each plays an equal share.
    """
    sides = stepper.sides
    each = episodes // len(sides) if stepper.rows_differ else min(1, episodes // len(sides))
    owed = np.zeros(stepper.rows, int)
    owed[sides] = each
    owed[sides[: episodes - owed.sum() if stepper.rows_differ or not each else 0]] += 1
    unstarted = episodes - owed.sum()
    player.reset()
    kept = []
    while owed.any():
        ended = stepper.step(player.act(stepper.obs, stepper.mask, stepper.acting)).ended
        if stepper.finished:
            player.reset(ended)
            batch = stepper.drain()
            counted = owed[batch["row"]] > 0
            resting = batch["row"][counted][unstarted:]
            unstarted -= counted.sum() - len(resting)
            owed[resting] -= 1
            if counted.any():
                kept.append(selected(batch, counted))
    player.reset()
    return merged(kept)


def selected(episodes: Episodes, which: np.ndarray) -> Episodes:
    return {name: column[which] for name, column in episodes.items()}


def standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1) / math.sqrt(len(values))) if len(values) > 1 else math.inf


def mean_interval(values: np.ndarray, distinct: int | None = None) -> Interval | None:
    """Student's 95% interval. Repeats among the values, beyond the `distinct` ones, do not narrow it."""
    if (count := distinct or len(values)) < 2:
        return None
    from scipy.special import stdtrit

    half = float(stdtrit(count - 1, 0.975)) * standard_error(values) * math.sqrt(len(values) / count)
    return float(values.mean() - half), float(values.mean() + half)


def grouped_interval(values: np.ndarray, groups: np.ndarray) -> Interval | None:
    """As `mean_interval`, where a group of values, such as the repeats of one day, is one sample."""
    _, members = np.unique(groups, return_inverse=True)
    sums = np.bincount(members, values - values.mean())
    return mean_interval(values.mean() + sums * len(sums) / len(values))


def rate_interval(flags: np.ndarray, distinct: int | None = None) -> Interval:
    """Wilson's 95% interval, which holds near 0 and 1 too."""
    rate, widening = float(flags.mean()), Z95**2 / (distinct or len(flags))
    half = math.sqrt(rate * (1 - rate) * widening + widening**2 / 4)
    return max(0.0, (rate + widening / 2 - half) / (1 + widening)), min(
        1.0, (rate + widening / 2 + half) / (1 + widening)
    )


def means(episodes: Episodes, prefix: str) -> dict[str, float]:
    """The mean of each column under `prefix`, over the episodes that have a value."""
    columns = {
        name: column[~np.isnan(column)] for name, column in episodes.items() if name.startswith(prefix)
    }
    return {
        name.removeprefix(prefix): float(column.mean()) for name, column in columns.items() if len(column)
    }


@dataclass(frozen=True)
class Evaluation:
    """How a policy did. Intervals are at 95%, and returns leave out `potential` shaping."""

    episodes: int
    return_mean: float
    return_std: float
    length_mean: float
    return_interval: Interval | None = None
    success_rate: float | None = None
    success_interval: Interval | None = None
    opponent: str | None = None
    win_rate: float | None = None
    win_interval: Interval | None = None
    draw_rate: float | None = None
    loss_rate: float | None = None
    seats: list[dict[str, float]] = field(default_factory=list)  # the three rates from each seat
    reward_terms: dict[str, float] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    cut_episodes: int = 0  # ended by `episode_limit`, and not by the env
    distinct_games: int | None = None  # those that the intervals count
    openings: int | None = None  # the random steps that began each game
    search: int | None = None  # the simulations before each move
    upper_bound: bool | None = None  # whether a search could see what an agent cannot
    period: str | None = None  # of split data, with its first and last time
    windows: int | None = None  # how many of the data's windows were played
    limits: dict[str, bool] = field(default_factory=dict)  # whether each was kept
    tuned: dict[str, Any] = field(default_factory=dict)  # the settings that a bot played with
    against: dict[str, "Evaluation"] = field(default_factory=dict)  # the other players of a comparison
    difference: float | None = None  # for one of those: the first player's mean return, less this one's
    difference_interval: Interval | None = None
    paired: bool | None = None  # whether both played the same episodes
    name: str = field(default="trained", compare=False)  # of the player
    played: Episodes = field(default_factory=dict, repr=False, compare=False)
    recorded: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, episodes: Episodes, opponent: str | None = None) -> "Evaluation":
        returns = episodes["return"]
        distinct = max(1, int((~episodes["repeat"]).sum())) if "repeat" in episodes else None
        more: dict[str, Any] = {"distinct_games": distinct, "played": episodes}
        interval = mean_interval(returns, distinct)
        if "group" in episodes:
            interval, distinct = (
                grouped_interval(returns, episodes["group"]),
                len(np.unique(episodes["group"])),
            )
            more["windows"] = len(np.unique(episodes["window"]))
        if "opening" in episodes:
            more["openings"] = int(episodes["opening"].max())
        if "success" in episodes:
            success = np.nan_to_num(episodes["success"]) > 0
            more |= {
                "success_rate": float(success.mean()),
                "success_interval": rate_interval(success, distinct),
            }
        if "outcome" in episodes:
            outcomes = np.nan_to_num(episodes["outcome"])
            more |= _rates(outcomes) | {"win_interval": rate_interval(outcomes > 0, distinct)}
            seats = episodes.get("seat", np.zeros(0))
            more["seats"] = [
                {"seat": seat, "episodes": int((seats == seat).sum()), **_rates(outcomes[seats == seat])}
                for seat in np.unique(seats).tolist()
            ]
        return cls(
            len(returns),
            float(returns.mean()),
            float(returns.std()),
            float(episodes["length"].mean()),
            interval,
            opponent=opponent,
            reward_terms=means(episodes, "reward/"),
            metrics=means(episodes, "metric/"),
            cut_episodes=int(episodes["cut"].sum()),
            **more,
        )

    def to_json(self) -> dict[str, Any]:
        """The fields that apply."""
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.compare}
        values["against"] = {name: other.to_json() for name, other in self.against.items()}
        return {name: value for name, value in values.items() if value not in (None, [], {})}

    @property
    def per_episode(self) -> Any:
        """A DataFrame with a row for each episode of each player."""
        return self._frame(lambda each: _episode_columns(each.played))

    @property
    def trajectories(self) -> Any:
        """A DataFrame with a row for each step of each player."""
        if not self.recorded:
            raise InputError("no steps were recorded; pass trajectories=True to luban.evaluate")
        return self._frame(lambda each: each.recorded)

    def _frame(self, columns: Callable[["Evaluation"], dict[str, Any]]) -> Any:
        import pandas as pd

        players = {self.name: self, **self.against}
        frames = [pd.DataFrame(columns(each), copy=False) for each in players.values()]
        frame = pd.concat(frames, ignore_index=True) if self.against else frames[0]
        names = pd.Categorical.from_codes(
            np.repeat(range(len(frames)), list(map(len, frames))), list(players)
        )
        with warnings.catch_warnings(action="ignore"):  # pandas would rather have the columns in one block
            frame.insert(0, "player", names, allow_duplicates=True)
        return frame


def compared(first: Evaluation, other: Evaluation) -> Evaluation:
    """`other`, with its difference from `first`: episode by episode where they played the same ones."""
    if "episode" in first.played and "episode" in other.played:
        count = min(first.episodes, other.episodes)
        gaps = first.played["return"][:count] - other.played["return"][:count]
        interval = grouped_interval(gaps, first.played.get("group", first.played["episode"])[:count])
        return replace(other, difference=float(gaps.mean()), difference_interval=interval, paired=True)
    gap, interval = first.return_mean - other.return_mean, None
    if first.return_interval and other.return_interval:
        half = math.hypot(*(each.return_interval[1] - each.return_mean for each in (first, other)))  # type: ignore[index]
        interval = gap - half, gap + half
    return replace(other, difference=gap, difference_interval=interval, paired=False)


def _episode_columns(played: Episodes) -> dict[str, Any]:
    columns = {"episode": np.arange(len(played["return"]))}
    columns |= {name: played[name] for name in ("window", "first_row", "start", "seat") if name in played}
    columns |= {
        name: played[name] for name in ("return", "length", "cut", "success", "outcome") if name in played
    }
    return columns | {name.replace("/", ".", 1): column for name, column in played.items() if "/" in name}


def _rates(outcomes: np.ndarray) -> dict[str, float]:
    flags = {"win_rate": outcomes > 0, "draw_rate": outcomes == 0, "loss_rate": outcomes < 0}
    return {name: float(flag.mean()) for name, flag in flags.items()}
