"""The record of one episode."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from luban.doctor.inspection.attributes import Path


@dataclass(eq=False)
class Episode:
    seed: int | None
    policy: str = ""
    actions: list[np.ndarray] = field(default_factory=list)
    observations: list[np.ndarray] = field(default_factory=list)  # one more than actions; NaN if unreadable
    rewards: list[float] = field(default_factory=list)  # without `potential` shaping
    shaping: float = 0.0  # summed over the episode
    terminated: bool = False
    truncated: bool = False
    broken: bool = False  # it raised, or gave nothing to go on with
    success: bool | None = None  # the env's own word, where it gives one
    states: list[dict[Path, Any]] = field(default_factory=list)  # beside the observations, where recorded
    terms: dict[str, float] = field(default_factory=dict)
    stray: list[str] = field(default_factory=list)  # generators it used that its seed may not control

    def __len__(self) -> int:
        return len(self.rewards)

    def __bool__(self) -> bool:
        return True

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated

    @property
    def over(self) -> bool:
        return self.terminated or self.truncated or self.broken

    @property
    def total(self) -> float:
        return sum(self.rewards)

    @property
    def shaped_total(self) -> float:
        return sum(self.rewards) + self.shaping

    def copy(self) -> "Episode":
        lists = {name: getattr(self, name)[:] for name in ("actions", "observations", "rewards", "states")}
        return replace(self, **lists)

    def cut(self, steps: int) -> "Episode":
        """The record as it stood after so many steps."""
        if len(self.actions) <= steps:
            return self
        played = self.actions[:steps], self.observations[: steps + 1], self.rewards[:steps]
        return Episode(self.seed, self.policy, *played, stray=self.stray)

    def start(self, steps: int) -> "Episode":
        """Enough of the episode to reproduce its first steps."""
        return Episode(self.seed, self.policy, self.actions[:steps])

    def contrast(self, other: "Episode", step: int, names: list[str]) -> str:
        """What differs at the step where the two part."""
        when = "after reset" if step == 0 else f"at step {step}"
        if step >= min(len(self.observations), len(other.observations)):
            return f"{when} one of them fails"
        mine, theirs = self.observations[step], other.observations[step]
        if (unlike := np.flatnonzero(~_close(mine, theirs))).size:
            return f"{when} {names[unlike[0]]} is {mine[unlike[0]]:.6g} against {theirs[unlike[0]]:.6g}"
        if step and not _close(self.rewards[step - 1], other.rewards[step - 1]):
            return f"{when} the reward is {self.rewards[step - 1]:.6g} against {other.rewards[step - 1]:.6g}"
        return f"{when} only one of them ends"

    def parts_from(self, other: "Episode") -> int | None:
        """The first step at which the two differ (0 is the reset), or None where they agree."""
        count = min(len(self.observations), len(other.observations))
        if count == 0:
            return None if self.broken == other.broken else 0
        same = np.asarray(_close(self.observations[:count], other.observations[:count]).all(axis=1))
        same[1:] &= _close(self.rewards[: count - 1], other.rewards[: count - 1])
        if not same.all():
            return int(same.argmin())
        if self.broken != other.broken and len(self.actions) == len(other.actions):
            return len(self.actions)
        endings = [
            (e.terminated, e.truncated) if len(e) == count - 1 else (False, False) for e in (self, other)
        ]
        return None if endings[0] == endings[1] else count - 1


def _close(first: Any, second: Any) -> np.ndarray:
    return np.isclose(first, second, rtol=1e-7, atol=1e-12, equal_nan=True)


def varied(episodes: list[Episode], count: int) -> list[Episode]:
    """Episodes that between them take the most branches, judging by how they were paid and how they ended."""
    kinds: dict[tuple, Episode] = {}
    for episode in episodes:
        extremes = (float(f"{value:.1g}") for value in (min(episode.rewards), max(episode.rewards)))
        kinds.setdefault((episode.terminated, episode.success, episode.broken, *extremes), episode)
    endings = {kind[:3]: episode for kind, episode in reversed(kinds.items())}
    best = max(episodes, key=lambda episode: max(episode.rewards))
    return list(dict.fromkeys([*endings.values(), best, *kinds.values(), *episodes]))[:count]
