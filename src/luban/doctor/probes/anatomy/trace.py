"""A recording of the env's attributes beside its observations, and experiments that set one of them."""

import copy
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from luban.doctor.harness import policies, stats
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.lab import Inapplicable, Lab
from luban.doctor.harness.subject import Bookmark, Subject
from luban.doctor.inspection import attributes
from luban.doctor.inspection.global_rng import states_of

STEPS, EPISODE_STEPS, EPISODES = 2600, 110, 80
WIDEST, MOST_COLUMNS = 64, 300
ANYWHERE = 12  # sites that are drawn at random
AHEAD = 3  # steps that an experiment follows


@dataclass(frozen=True)
class Series:
    path: attributes.Path
    index: int | None = None  # an item of an array or list; None for the whole value

    @property
    def name(self) -> str:
        return attributes.name_of(self.path) + ("" if self.index is None else f"[{self.index}]")


class Tape:
    """Row by row: `features`, attribute `values`, the step `t` and the `episode` number."""

    def __init__(self, lab: Lab, subject: Subject) -> None:
        self.lab, self.subject = lab, subject
        self.observer, self.observer_is_pure = _find_observer(lab, subject)
        self.episodes: list[Episode] = []
        self.states: list[dict[attributes.Path, Any]] = []
        self._recomputed: list[np.ndarray] = []
        rows = self._record()
        if len(rows) < 40:
            raise Inapplicable("too few steps could be played")
        self.episode, self.t = np.array(rows).T
        self.features = np.array([self.episodes[number].observations[t] for number, t in rows])
        self.recomputed = np.array(self._recomputed) if self._recomputed else None
        self.is_last = np.append(self.episode[1:] != self.episode[:-1], True)
        self.columns, self.values = _tabulate(self.states)
        self._marks: dict[int, tuple[Bookmark, Episode]] = {}

    def _record(self) -> list[tuple[int, int]]:
        lab, subject, rng = self.lab, self.subject, self.lab.rng("tape")
        subject.reset(0)
        allowance, rows = lab.allow(min(STEPS, max(800, 50_000 // (1 + len(subject.attributes()))))), []
        eventful = [
            e for e in lab.episodes if e.terminated and e.seed is not None and len(e) <= EPISODE_STEPS
        ]
        eventful.sort(key=lambda episode: -episode.rewards[-1])
        while allowance and (number := len(self.episodes)) < EPISODES:
            seed, policy = lab.seed(1000 + number), [*policies.MIXED.values()][number % 3](rng)
            if number % 5 == 4 and eventful:
                seed, policy = eventful[0].seed, policies.cycle(eventful.pop(0).actions)  # type: ignore[assignment]
            self.episodes.append(episode := subject.reset(seed))
            while not episode.broken and np.isfinite(episode.observations[-1]).all():
                rows.append((number, len(episode)))
                self.states.append(subject.attributes())
                if self.observer_is_pure and not lab.is_luban:
                    self._recomputed.append(self.look())
                if episode.over or len(episode) >= EPISODE_STEPS:
                    break
                subject.step(policy(subject))
        return rows

    def look(self) -> np.ndarray:
        """The features as the env's own method gives them now."""
        return _look(self.lab, self.subject, self.observer or "")

    @cached_property
    def changes(self) -> np.ndarray:
        """How each column changed in each step."""
        return np.diff(self.values, axis=0)[~self.is_last[:-1]]

    @cached_property
    def is_clock(self) -> np.ndarray:
        if not len(self.changes):
            return np.zeros(len(self.columns), bool)
        usual = np.median(self.changes, axis=0)
        return (np.isclose(self.changes, usual, rtol=1e-4, atol=0).mean(axis=0) > 0.97) & (usual != 0)

    @cached_property
    def predictability(self) -> np.ndarray:
        """How well each column can be told from the observation."""
        return stats.predictability(self.features, self.values, self.episode)

    def persistence(self, column: int) -> float:
        values, within = self.values[:, column], ~self.is_last[:-1]
        return float(stats.correlations(values[1:][within], values[:-1, None][within])[0])

    @cached_property
    def sites(self) -> list[int]:
        """The rows to experiment from: before the most unusual rewards, before endings, and at random."""
        last_safe = (self.lab.horizon or 10**9) - AHEAD - 1
        rows = np.flatnonzero(~self.is_last & ((self.t < last_safe) | (last_safe < 3)))
        if not rows.size:
            return []
        rewards = np.array([self.episodes[self.episode[row]].rewards[self.t[row]] for row in rows])
        order = rows[np.argsort(rewards, kind="stable")]
        endings = [
            row for row in rows if self.is_last[row + 1] and self.episodes[self.episode[row]].terminated
        ]
        anywhere = self.lab.rng("sites").permutation(rows)[:ANYWHERE]
        return [int(row) for row in dict.fromkeys([*anywhere, *order[:-5:-1], *order[:3], *endings[:4]])]

    def visit(self, row: int) -> None:
        """Take the subject to a row, with the same luck ahead each time."""
        subject = self.subject
        if row not in self._marks:
            subject.replay(self.episodes[self.episode[row]].start(self.t[row]))
            mark = subject.bookmark()
            self.lab.ambient.fix(row)
            self._marks[row] = mark, self.run_on(row)
        subject.go_to(self._marks[row][0])
        self.lab.ambient.fix(row)

    def run_on(self, row: int) -> Episode:
        return self.subject.follow(self.episodes[self.episode[row]].actions[self.t[row] :][:AHEAD])

    def expected(self, row: int) -> Episode:
        return self._marks[row][1]

    def put(self, column: Series, donor: int | None = None, shift: float = 0.0) -> bool:
        """Give the subject the value that a column had in the row `donor`, or add `shift` to its own."""
        roots = self.subject.roots()
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            value = copy.copy(attributes.fetch(roots, column.path))
            other = value if donor is None else self.states[donor][column.path]
            if column.index is None:
                value = other + shift if shift else other
            elif isinstance(value, np.ndarray):
                value.flat[column.index] = other.flat[column.index] + shift
            else:
                items = list(value)
                items[column.index] = other[column.index] + shift if shift else other[column.index]
                value = type(value)(items) if type(value) in (list, tuple) else _refilled(value, items)
            return attributes.assign(roots, column.path, value)
        return False

    def read(self, column: Series) -> float:
        """The value that the subject has now, as a row would give it."""
        with suppress(AttributeError, LookupError, TypeError):  # it may come and go
            numbers = attributes.numbers(attributes.fetch(self.subject.roots(), column.path))
            return sum(numbers) + len(numbers) - 1 if column.index is None else numbers[column.index]
        return np.nan

    def donor(self, column: int, row: int) -> int | None:
        """Another row, in which the column has another value."""
        last_safe = (self.lab.horizon or 10**9) - AHEAD - 1
        unlike = (self.values[:, column] != self.values[row, column]) & ~self.is_last
        rows = np.flatnonzero(unlike & ((self.t < last_safe) | (last_safe < 3)))
        return int(rows[(row * 7919 + column) % rows.size]) if rows.size else None


def _refilled(container: Any, items: list[Any]) -> Any:
    container.clear()
    container.extend(items)
    return container


def _look(lab: Lab, subject: Subject, method: str) -> np.ndarray:
    with suppress(Exception):
        seen = getattr(subject.inner, method)()
        features = lab.features.read(seen[0] if lab.is_luban else seen, lambda *_, **__: None)
        if features is not None:
            return features
    return np.full(lab.features.size, np.nan)


def _find_observer(lab: Lab, subject: Subject) -> tuple[str | None, bool]:
    """The method that builds the observation, and whether calling it changes nothing."""
    trial = lab.need_episodes()[0]
    if lab.is_luban:
        return ("observe", True) if _unwrapped_view(subject) else (None, False)
    for method in [] if lab.is_vector else lab.source.observers()[:6]:
        episode = subject.replay(trial.start(min(3, len(trial) - 1)))
        before, generators = (
            subject.attributes(),
            states_of(lab.generators_of(subject.env)) | lab.ambient.states(),
        )
        seen = _look(lab, subject, method)
        if np.isfinite(seen).all() and len(attributes.roots(subject.env)) == 1 and _unwrapped_view(subject):
            untouched = generators == states_of(lab.generators_of(subject.env)) | lab.ambient.states()
            pure = untouched and not attributes.differing(before, subject.attributes())
            subject.reset(trial.seed)
            if not pure or np.allclose(_look(lab, subject, method), episode.observations[0]):
                return method, pure
            if np.allclose(seen, episode.observations[-1]):
                return method, pure
    return None, False


def _unwrapped_view(subject: Subject) -> bool:
    return getattr(subject.inner, "observation_space", None) in (subject.env.observation_space, None)


def _tabulate(states: list[dict[attributes.Path, Any]]) -> tuple[list[Series], np.ndarray]:
    columns: list[Series] = []
    table = []
    for path in states[-1] | states[len(states) // 2]:
        held = [row.get(path) for row in states]
        if all(value is held[0] for value in held):
            continue
        numbers = [attributes.numbers(value) for value in held]
        width = len(numbers[-1])
        flat = isinstance(held[-1], np.ndarray) or (
            hasattr(held[-1], "index") and not isinstance(held[-1], str)
        )
        if (
            flat
            and width <= WIDEST
            and all(len(row) == width for row in numbers)
            and _is_flat(held[-1], width)
        ):
            found = [(Series(path, index), values) for index, values in enumerate(np.array(numbers, float).T)]
        else:
            found = [(Series(path), np.array([sum(row) + len(row) - 1 for row in numbers], float))]
        for column, values in found:
            if np.isfinite(values).all() and np.ptp(values) > 0 and len(columns) < MOST_COLUMNS:
                columns.append(column)
                table.append(values)
    return columns, np.array(table).T.reshape(len(states), len(columns))


def _is_flat(value: Any, width: int) -> bool:
    return isinstance(value, np.ndarray) or len(value) == width
