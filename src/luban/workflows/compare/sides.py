"""Each of the two envs as flat numbers in the same units, and the policies that both are played with."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from luban.adapters.playing import PlayedEnv, declared_limit
from luban.adapters.targets import Target
from luban.errors import InputError
from luban.spaces.bounds import finite_bounds
from luban.spaces.masks import choice_counts
from luban.spaces.nesting import built, chosen, simple_spaces

MOST_FEATURES = 512  # of a larger observation, this many evenly spaced ones are compared
TOLERANCE = 1e-4  # of a quantity's typical size; float32 rounding stays far below it
OTHER_SEEDS = 1 << 30  # added to one side's seeds, so that the two draw apart
STICKINESS = (0.0, 0.0, 0.7, 0.95)  # the chance of repeating the last action, by episode


class Wish(NamedTuple):
    """A policy's random numbers for one step. Each side turns them into an action that is legal there."""

    preferences: np.ndarray  # one for each choice of each discrete part
    controls: np.ndarray  # in [-1, 1]


class Outcome(NamedTuple):
    seen: np.ndarray
    reward: float
    terminated: bool
    truncated: bool
    action: np.ndarray  # one-hot choices, then controls


def flat(value: Any) -> np.ndarray:
    if isinstance(value, dict | tuple):
        parts = [value[key] for key in sorted(value)] if isinstance(value, dict) else value
        return np.concatenate([flat(part) for part in parts])
    return np.array(value, float).ravel()


class Side:
    def __init__(self, role: str, target: Target) -> None:
        self.role, self.target, self.env = role, target, PlayedEnv(target.make())
        self.rules, self.limit = self.env.view, declared_limit(self.env)
        simple = dict(simple_spaces(self.env.action_space))
        # Two envs may order a Dict's keys differently, and each mask follows its own env's order.
        self._parts = {path: simple[path] for path in sorted(simple)}
        numbers = itertools.count()
        flags = {path: list(itertools.islice(numbers, sum(choice_counts(simple[path])))) for path in simple}
        self._flags = np.array([flag for path in self._parts for flag in flags[path]], int)
        self.choices = [size for part in self._parts.values() for size in choice_counts(part)]
        self.controls = sum(part.low.size for part in simple.values() if isinstance(part, spaces.Box))
        self.uses_mask = False
        self.width = len(flat(self.env.reset(seed=0)[0]))
        self.kept = np.unique(np.linspace(0, self.width - 1, MOST_FEATURES).astype(int))
        self.factor, self.shift = np.ones(self.width), np.zeros(self.width)
        self.bounds = np.full((2, self.width), [[-np.inf], [np.inf]])

    @property
    def mask(self) -> Any:
        """In the order of `choices`, or None where the env gives no flag for each."""
        mask = self.env.mask()
        return mask[self._flags] if mask is not None and mask.shape == self._flags.shape else None

    @property
    def has_mask(self) -> bool:
        return self.mask is not None

    def by_feature(self, name: str) -> list[Any]:
        """A Luban env's `feature_names` or `sensor_ranges`, in the flat order."""
        values = getattr(self.rules, name)
        return (
            [item for key in sorted(values) for item in values[key]] if isinstance(values, dict) else values
        )

    def seen(self, observation: Any = None) -> np.ndarray:
        numbers = flat(self.env.observation if observation is None else observation)
        numbers = (numbers * self.factor + self.shift).clip(*self.bounds)[self.kept]
        return np.concatenate([numbers, self.mask[:MOST_FEATURES]]) if self.uses_mask else numbers

    def reset(self, seed: int) -> np.ndarray:
        self.env.reset(seed=seed)
        return self.seen()

    def step(self, wish: Wish) -> Outcome:
        scores = wish.preferences + (self.mask if self.uses_mask else 0)
        taken, starts = np.zeros(len(scores)), np.cumsum([0, *self.choices])
        picks = [
            int(scores[start : start + size].argmax())
            for start, size in zip(starts, self.choices, strict=False)
        ]
        taken[starts[:-1] + np.array(picks, int)] = 1
        sources = iter(picks), iter(wish.controls.tolist())
        parts = {path: _action(part, *sources) for path, part in self._parts.items()}
        action = built(self.env.action_space, lambda path, _: parts[path])
        try:
            _, reward, terminated, truncated, _ = self.env.step(action)
        except Exception as error:
            if not self.uses_mask and self.has_mask and not self.mask[taken > 0].all():
                raise InputError(
                    f"the {self.role} fails on an action that its mask forbids, and the other env gives no "
                    "mask to keep to. Give both the same mask"
                ) from error
            raise
        return Outcome(
            self.seen(),
            float(reward) - self.env.shaping(),
            bool(terminated),
            bool(truncated),
            np.append(taken, wish.controls),
        )

    def wishes(self, seed: int, episode: int) -> Iterator[Wish]:
        rng = np.random.default_rng([seed, episode])
        while True:
            wish = Wish(rng.random(sum(self.choices)), rng.uniform(-1.1, 1.1, self.controls).clip(-1, 1))
            for _ in range(rng.geometric(1 - STICKINESS[episode % len(STICKINESS)])):
                yield wish

    def close(self) -> None:
        self.env.close()


def _action(space: spaces.Space, picks: Iterator[int], controls: Iterator[float]) -> Any:
    if isinstance(space, spaces.Box):
        units = np.reshape([next(controls) for _ in range(space.low.size)], space.shape)
        low, high = finite_bounds(space.low.astype(float), space.high.astype(float))
        return (low + (high - low) * (units + 1) / 2).astype(space.dtype)
    return chosen(space, [next(picks) for _ in choice_counts(space)])


def feature_names(first: Side, second: Side) -> list[str]:
    named = next((side for side in (second, first) if side.rules), None)
    names = named.by_feature("feature_names") if named else [f"observation[{i}]" for i in range(first.width)]
    flags = [f"action_mask[{i}]" for i in range(min(sum(first.choices), MOST_FEATURES))]
    return [names[i] for i in first.kept] + flags * first.uses_mask


def incompatibilities(first: Side, second: Side) -> list[str]:
    found = []
    if (first.choices, first.controls) != (second.choices, second.controls):
        found.append(
            f"actions: {first.env.action_space} in the original, {second.env.action_space} in the port"
        )
    elif not (first.rules or second.rules) and first.env.action_space != second.env.action_space:
        found.append(
            f"action ranges: {first.env.action_space} in the original, {second.env.action_space} in the port"
        )
    if first.width != second.width:
        found.append(f"observations: {first.width} numbers in the original, {second.width} in the port")
    return found


def use_common_units(first: Side, second: Side, seed: int) -> list[str]:
    """Luban scales its readings. Those that the other side leaves in physical units are scaled back."""
    first.uses_mask = second.uses_mask = first.has_mask and second.has_mask
    notes = []
    if first.env.action_space != second.env.action_space:
        notes.append("Controls were matched by their place in each side's range.")
    if bool(first.rules) == bool(second.rules):
        return notes
    luban, other = (first, second) if first.rules else (second, first)
    low, high, is_scaled = np.array(luban.by_feature("sensor_ranges"), float).T
    ours, theirs = (_sample(side, seed) for side in (luban, other))
    with np.errstate(invalid="ignore"):
        half, middle = np.where(is_scaled, (high - low) / 2, 1), np.where(is_scaled, (high + low) / 2, 0)
    gaps = [np.abs(np.sort(guess, 0) - np.sort(theirs, 0)).mean(0) for guess in (ours, ours * half + middle)]
    if (is_physical := (is_scaled > 0) & (gaps[1] < gaps[0])).any():
        luban.factor, luban.shift = np.where(is_physical, half, 1), np.where(is_physical, middle, 0)
        other.bounds = np.where(is_physical, [low, high], other.bounds)
        names = ", ".join(np.array(luban.by_feature("feature_names"))[is_physical][:8])
        notes.append(f"Compared in physical units, clipped to the {luban.role}'s ranges: {names}.")
    return notes


def _sample(side: Side, seed: int, count: int = 300) -> np.ndarray:
    rows: list[np.ndarray] = []
    while len(rows) < count:
        side.reset(seed + len(rows))
        for _, wish in zip(range(30), side.wishes(seed, len(rows)), strict=False):
            outcome = side.step(wish)
            rows.append(flat(side.env.observation))
            if outcome.terminated or outcome.truncated:
                break
    return np.array(rows[:count])
