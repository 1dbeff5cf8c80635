"""A brief training, by fitted Q-iteration on the episodes that have been played.

It takes a fraction of a second and gives the same policy on every run. It is no match for `luban train`,
so what it earns is only ever taken as proof that so much can be earned.
"""

from dataclasses import dataclass

import numpy as np

from luban.doctor.harness import policies
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Policy, Subject

GAMMA, SWEEPS, ROUNDS = 0.95, 30, 3
ROUND_STEPS, MOST_ROWS, LONGEST = 1200, 7000, 300
BUMPS, LEVELS, MOST_INPUTS, MOST_WEIGHTS = 32, 5, 64, 700


@dataclass
class Lesson:
    policy: Policy
    learned: list[Episode]
    random: list[Episode]  # on the same seeds

    @property
    def margin(self) -> float:
        """How much more the policy earns than random play, in standard errors."""
        gains = np.subtract([e.total for e in self.learned], [e.total for e in self.random])
        return float(gains.mean() / (gains.std() / np.sqrt(len(gains)) + 1e-12))


class FittedQ:
    """Q is a rich function of the observation, plus a plainer one for each control's setting."""

    def __init__(self, lab: Lab, episodes: list[Episode]) -> None:
        controls = self.controls = lab.controls
        table = np.concatenate([episode.observations for episode in episodes])
        varying = (np.ptp(table, axis=0) > 0) & ~lab.features.is_mask
        named = varying & (lab.features.kinds == "category") & (np.ptp(table, axis=0) <= MOST_INPUTS)
        self.numbers = np.flatnonzero(varying & ~named)
        pairs = [(f, value) for f in np.flatnonzero(named) for value in np.unique(table[:, f])]
        self.named, self.values = np.array([f for f, _ in pairs], int), np.array([v for _, v in pairs])
        self.mean, self.spread = table[:, self.numbers].mean(axis=0), table[:, self.numbers].std(axis=0)
        rng, count = lab.rng("learner"), len(self.numbers)
        self.waves = rng.normal(0, 1 / np.sqrt(max(count, 1)), (count, BUMPS if count else 0))
        self.phases = rng.uniform(0, 2 * np.pi, self.waves.shape[1])
        self.pairs = np.triu_indices(count) if count <= 8 else (np.arange(count),) * 2
        self.listed = controls.whole & (controls.high - controls.low < 16)
        self.settings = [
            np.arange(low, high + 1) if listed else np.linspace(low, high, LEVELS).round(0 if whole else 9)
            for low, high, listed, whole in zip(
                controls.low, controls.high, self.listed, controls.whole, strict=True
            )
        ]
        self.bases = [self._basis(i, values) for i, values in enumerate(self.settings)]
        inputs = 1 + count + len(pairs)
        self.fits = (
            1 < inputs <= 2 * MOST_INPUTS and inputs * sum(b.shape[1] for b in self.bases) <= MOST_WEIGHTS
        )
        self.weights: list[np.ndarray] = []  # for each control: [plain inputs, settings]

    def _basis(self, control: int, values: np.ndarray) -> np.ndarray:
        if self.listed[control]:
            return (values[:, None] == self.settings[control][1:]).astype(float)
        low, high = self.controls.low[control], self.controls.high[control]
        scaled = (2 * values - low - high) / max(high - low, 1e-12)
        return np.column_stack([scaled, scaled**2])

    def _plain(self, table: np.ndarray) -> np.ndarray:
        scaled = ((table[:, self.numbers] - self.mean) / self.spread).clip(-4, 4)
        return np.concatenate([np.ones((len(table), 1)), scaled, table[:, self.named] == self.values], axis=1)

    def _rich(self, plain: np.ndarray) -> np.ndarray:
        x = plain[:, 1 : 1 + len(self.numbers)]
        return np.hstack(
            [plain, x[:, self.pairs[0]] * x[:, self.pairs[1]], np.cos(x @ self.waves + self.phases)]
        )

    def fit(self, episodes: list[Episode]) -> None:
        """The latest episodes count first."""
        episodes = episodes[::-1]
        rows = slice(MOST_ROWS)
        before = self._plain(np.concatenate([e.observations[:-1] for e in episodes])[rows])
        after = self._plain(np.concatenate([e.observations[1:] for e in episodes])[rows])
        actions = np.concatenate([e.actions for e in episodes])[rows]
        rewards = np.concatenate([e.rewards for e in episodes])[rows]
        goes_on = np.concatenate([np.arange(len(e)) < len(e) - e.terminated for e in episodes])[rows]
        crossed = [
            (before[:, :, None] * self._basis(i, actions[:, i])[:, None]).reshape(len(before), -1)
            for i in range(len(self.bases))
        ]
        rich_after = self._rich(after)
        design = np.hstack([self._rich(before), *crossed])
        solver = np.linalg.inv(design.T @ design + 0.1 * np.eye(design.shape[1]))
        ends = np.cumsum([rich_after.shape[1], *(part.shape[1] for part in crossed)])[:-1]
        least, most = min(rewards.min(), 0) / (1 - GAMMA), max(rewards.max(), 0) / (1 - GAMMA)
        future = np.zeros(len(rewards))
        for _ in range(SWEEPS):
            value, *parts = np.split(solver @ ((rewards + GAMMA * goes_on * future) @ design), ends)
            self.weights = [
                w.reshape(after.shape[1], -1) @ b.T for w, b in zip(parts, self.bases, strict=True)
            ]
            best = sum((weights.T @ after.T).max(axis=0) for weights in self.weights)
            future = (rich_after @ value + best).clip(least, most)

    def policy(self) -> Policy:
        weights = self.weights

        def act(subject: Subject) -> np.ndarray:
            plain = self._plain(subject.episode.observations[-1][None])[0]
            scores = [plain @ each for each in weights]
            if subject.mask is not None and len(scores) == 1 and self.listed[0]:
                scores[0][~subject.mask] = -np.inf
            return np.array(
                [values[score.argmax()] for values, score in zip(self.settings, scores, strict=True)]
            )

        return act


def learn(lab: Lab, subject: Subject) -> Lesson | None:
    """Trains once for each examination. None where the env's spaces are too large for so small a learner."""
    if not lab.lessons:
        lab.lessons.append(_train(lab, subject))
    return lab.lessons[0]


def _usable(episodes: list[Episode]) -> list[Episode]:
    whole = [e for e in episodes if 0 < len(e) == len(e.actions) == len(e.observations) - 1]
    return [e for e in whole if not e.broken and np.isfinite(e.observations).all()]


def _train(lab: Lab, subject: Subject) -> Lesson | None:
    episodes = _usable(lab.episodes)
    if not episodes or lab.features.opaque or subject.tables is not None:
        return None
    learner = FittedQ(lab, episodes)
    if not learner.fits:
        return None
    rng, limit = lab.rng("learning"), min(lab.horizon or LONGEST, LONGEST)
    seeds = [lab.seed(5000 + number) for number in range(int(np.clip(900 // limit, 6, 16)))]
    random, best = policies.uniform(rng), None
    chance = [subject.play(seed, random, limit, "random") for seed in seeds]
    for round_ in range(ROUNDS):
        learner.fit(episodes)
        greedy = learner.policy()
        played = [subject.play(seed, greedy, limit, "learned") for seed in seeds]
        if best is None or sum(e.total for e in played) > sum(e.total for e in best.learned):
            best = Lesson(greedy, played, chance)
        allowance = lab.allow(ROUND_STEPS * (round_ < ROUNDS - 1))
        while allowance:
            exploring = policies.mostly(greedy, random, rng)
            episodes += _usable([subject.play(lab.seed(6000 + lab.spent), exploring, limit)])
    return best
