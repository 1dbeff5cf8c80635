"""Compares two envs by their starts and by episodes played with the same actions.

Each test bounds the chance of its result for two envs that are alike, whatever their distributions.
Together they raise a false alarm at most once in `1 / FALSE_ALARM` comparisons.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from time import monotonic
from typing import NamedTuple

import numpy as np

from luban.workflows.compare.sides import OTHER_SEEDS, TOLERANCE, Side, feature_names

FALSE_ALARM = 1e-3
STARTS, STEPS, FEWEST_EPISODES = 3000, 30_000, 160
SHORT_EPISODE, LONG_EPISODE, LONG_EVERY = 150, 1200, 5
RANDOM_FEATURES, MOST_INPUTS_TO_MULTIPLY = 96, 16


class Trajectory(NamedTuple):
    before: np.ndarray  # [step, feature]
    actions: np.ndarray
    after: np.ndarray  # [step, output]: each feature's change, the reward and termination
    summary: list[float]


class Test(NamedTuple):
    chance: float
    subject: str
    text: str


def compare_statistics(first: Side, second: Side, seed: int, seconds: float) -> tuple[list[str], str]:
    names = feature_names(first, second)
    starts = _starts(first, second, seed, monotonic() + seconds / 4)
    pairs = _episodes(first, second, seed, monotonic() + seconds * 3 / 4)
    tests = [*_start_tests(starts, names), *_summary_tests(pairs, names), *_transition_tests(pairs, names)]
    failed = {test.subject: test.text for test in tests if test.chance < FALSE_ALARM / len(tests)}
    steps = sum(len(pair[0].before) for pair in pairs)
    note = f"Compared {len(starts):,} starts and {len(pairs):,} episodes ({steps:,} steps) by statistics."
    if len(pairs) < FEWEST_EPISODES:
        note += " That is too few to show small differences; allow more with --seconds."
    return [f"{subject}: {text}" for subject, text in failed.items()], note


def _starts(first: Side, second: Side, seed: int, deadline: float) -> np.ndarray:
    starts: list[list[np.ndarray]] = []
    while len(starts) < STARTS and (not starts or monotonic() < deadline):
        starts.append([first.reset(seed + len(starts)), second.reset(seed + len(starts) + OTHER_SEEDS)])
    return np.array(starts)


def _episodes(first: Side, second: Side, seed: int, deadline: float) -> list[tuple[Trajectory, Trajectory]]:
    pairs: list[tuple[Trajectory, Trajectory]] = []
    steps = 0
    while (steps < STEPS or len(pairs) < FEWEST_EPISODES) and (not pairs or monotonic() < deadline):
        pairs.append((_play(first, seed, len(pairs), 0), _play(second, seed, len(pairs), OTHER_SEEDS)))
        steps += max(len(episode.before) for episode in pairs[-1])
    return pairs


def _play(side: Side, seed: int, number: int, offset: int) -> Trajectory:
    seen, outcomes = [side.reset(seed + number + offset)], []
    for wish in islice(side.wishes(seed, number), SHORT_EPISODE if number % LONG_EVERY else LONG_EPISODE):
        outcomes.append(last := side.step(wish))
        seen.append(last.seen)
        if last.terminated or last.truncated:
            break
    states, rewards = np.array(seen), [outcome.reward for outcome in outcomes]
    after = np.column_stack([np.diff(states, axis=0), rewards, [outcome.terminated for outcome in outcomes]])
    summary = [len(outcomes), sum(rewards), min(rewards), max(rewards), last.terminated, last.truncated]
    actions = np.array([outcome.action for outcome in outcomes])
    return Trajectory(states[:-1], actions, after, [*summary, *states.mean(0), *states.std(0)])


def _distribution_chance(a: np.ndarray, b: np.ndarray, slack: float) -> float:
    """Kolmogorov and Smirnov's test, and one on how many values of a sample lie beyond all of the other."""
    a, b, count = np.sort(a), np.sort(b), len(a)
    gap = max(
        (np.arange(1, count + 1) - np.searchsorted(y, x + slack, "right")).max() for x, y in ((a, b), (b, a))
    )
    beyond = max(max((x > y[-1] + slack).sum(), (x < y[0] - slack).sum()) for x, y in ((a, b), (b, a)))
    return 2 * min(4 * np.exp(-(max(gap, 0) ** 2) / count), 4 * 0.5**beyond)


def _paired_chance(gaps: np.ndarray) -> float:
    """For envs that are alike a gap has either sign as often, which bounds their sum (Hoeffding)."""
    return 2 * np.exp(-(gaps.sum() ** 2) / (2 * (gaps**2).sum())) if gaps.any() else 1.0


def _spread(values: np.ndarray) -> str:
    if values.min() == values.max():
        return f"always {values[0]:.4g}"
    return f"{values.min():.4g} to {values.max():.4g} (mean {values.mean():.4g})"


def _start_tests(starts: np.ndarray, names: list[str]) -> Iterator[Test]:
    for name, (a, b) in zip(names, starts.transpose(2, 1, 0), strict=True):
        chance = _distribution_chance(a, b, TOLERANCE * max(np.abs(a).mean(), 1e-3))
        yield Test(chance, f"{name} at the start", f"{_spread(a)} in the original, {_spread(b)} in the port")


def _summary_tests(pairs: list[tuple[Trajectory, Trajectory]], names: list[str]) -> Iterator[Test]:
    subjects = ["episode length", "return", "lowest reward", "highest reward", "terminated", "truncated"]
    subjects += [f"{name}, {what} over an episode" for what in ("mean", "spread") for name in names]
    summaries = np.array([[episode.summary for episode in pair] for pair in pairs])
    sizes = np.abs(np.concatenate([pair[0].before for pair in pairs])).mean(0)
    sizes = np.concatenate([np.abs(summaries[..., :6]).mean((0, 1)), sizes, sizes])
    for subject, (a, b), size in zip(subjects, summaries.transpose(2, 1, 0), sizes, strict=True):
        slack = TOLERANCE * max(size, 1e-3)
        text = f"{_spread(a)} in the original, {_spread(b)} in the port"
        yield Test(_paired_chance(np.where(np.abs(a - b) > slack, a - b, 0)), subject, text)
        yield Test(_distribution_chance(a, b, slack), subject, text)


def _transition_tests(pairs: list[tuple[Trajectory, Trajectory]], names: list[str]) -> Iterator[Test]:
    """Fit each env's step on some episodes. On the others, does each env lean toward its own fit?"""
    fitted, held_out = pairs[::3], [pair for i, pair in enumerate(pairs) if i % 3]
    if not held_out:
        return
    expand = _expansion([episode for pair in fitted for episode in pair])
    inputs = [np.concatenate([expand(pair[side]) for pair in fitted]) for side in (0, 1)]
    outputs = [np.concatenate([pair[side].after for pair in fitted]) for side in (0, 1)]
    common = _ridge(np.concatenate(inputs), np.concatenate(outputs), 1e-7)
    residuals = [y - x @ common for x, y in zip(inputs, outputs, strict=True)]
    # A strongly damped fit finds a small steady gap under noise; a lightly damped one finds a local gap.
    leans = [
        _ridge(inputs[0], residuals[0], damping) - _ridge(inputs[1], residuals[1], damping)
        for damping in (1e-4, 1)
    ]
    scores = np.zeros((len(held_out), len(leans), common.shape[1]))
    for row, pair in enumerate(held_out):
        for sign, episode in zip((1, -1), pair, strict=True):
            x = expand(episode)
            scores[row] += [sign * ((episode.after - x @ common) * (x @ lean)).mean(0) for lean in leans]
    sizes = np.append(
        np.abs(np.concatenate([pair[0].before for pair in fitted])).mean(0),
        np.abs(outputs[0][:, -2:]).mean(0),
    )
    scores[np.abs(scores) < (TOLERANCE * sizes / 10) ** 2] = 0
    for output, name in enumerate([*(f"the step of {name}" for name in names), "the reward", "termination"]):
        for gaps in scores[..., output].T:
            text = f"differs from the same state and action, by about {np.sqrt(abs(gaps.mean())):.2g}"
            yield Test(min(2 * _paired_chance(gaps), 2 * _paired_chance(np.sign(gaps))), name, text)


def _expansion(episodes: list[Trajectory]) -> Callable[[Trajectory], np.ndarray]:
    """A function from an episode's states and actions to inputs for a linear fit."""
    raw = np.concatenate([np.hstack([episode.before, episode.actions]) for episode in episodes])
    middle, spread = raw.mean(0), raw.std(0) + 1e-9
    rng, width = np.random.default_rng(0), raw.shape[1]
    weights = rng.normal(size=(width, RANDOM_FEATURES)) / np.sqrt(width)
    phases = rng.uniform(0, 2 * np.pi, RANDOM_FEATURES)
    left, right = np.triu_indices(width if width <= MOST_INPUTS_TO_MULTIPLY else 0)

    def expand(episode: Trajectory) -> np.ndarray:
        x = ((np.hstack([episode.before, episode.actions]) - middle) / spread).clip(-8, 8)
        return np.hstack([np.ones((len(x), 1)), x, x[:, left] * x[:, right], np.cos(x @ weights + phases)])

    return expand


def _ridge(inputs: np.ndarray, outputs: np.ndarray, damping: float) -> np.ndarray:
    gram = inputs.T @ inputs + damping * len(inputs) * np.eye(inputs.shape[1])
    return np.linalg.solve(gram, inputs.T @ outputs)
