"""A recording of each step's reward, beside its info and the operands that went into it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from luban.doctor.harness import policies
from luban.doctor.harness.episode import Episode, varied
from luban.doctor.harness.lab import Inapplicable, Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.inspection.operands import Site, watching
from luban.doctor.inspection.source import REWARD, names_in

STEPS, EPISODE_STEPS = 2000, 200


@dataclass
class Entry:
    episode: Episode
    t: int  # the number of steps before this one
    numbers: dict[str, float]  # from the info, and the attributes that the reward is computed from
    operands: dict[Site, list[tuple[np.ndarray, np.ndarray]]]

    @property
    def reward(self) -> float:
        return self.episode.rewards[self.t]

    @property
    def so_far(self) -> Episode:
        return self.episode.start(self.t + 1)


class Ledger:
    def __init__(self, lab: Lab, subject: Subject) -> None:
        self.lab, self.subject = lab, subject
        self.statements = [] if lab.is_luban else lab.source.flow(REWARD) + lab.source.flow(None, "reward")
        self._attributes = [name for name in names_in(self.statements, 20) if name.startswith("self.")]
        self._sites: dict[tuple[Any, ...], Site] = {}
        explored = lab.need_episodes()
        mixed = [episode for episode in explored if episode.policy in policies.MIXED]
        self.entries = self.record(list(dict.fromkeys([*varied(explored, 4), *mixed])), STEPS)
        if len(self.entries) < 40:
            raise Inapplicable("too few steps could be played")

    @property
    def sites(self) -> list[Site]:
        return list(self._sites.values())

    def record(self, episodes: list[Episode], steps: int) -> list[Entry]:
        subject, entries, allowance = self.subject, [], self.lab.allow(steps)
        with watching(self.lab.source, self.statements) as sites:
            known = [self._sites.setdefault((s.place, s.kind, s.text), s) for s in sites]
            for trial in episodes:
                episode = subject.reset(trial.seed, trial.policy)
                for action in trial.actions[:EPISODE_STEPS]:
                    if episode.over:
                        break
                    for site in sites:
                        site.calls = []
                    subject.step(action)
                    if not episode.broken:
                        operands = {same: s.calls for s, same in zip(sites, known, strict=True) if s.calls}
                        entries.append(Entry(episode, len(episode) - 1, self._numbers(), operands))
                if not allowance:
                    break
        return entries

    def _numbers(self) -> dict[str, float]:
        held = {name: getattr(self.subject.inner, name[5:], None) for name in self._attributes}
        told = {f"info[{key!r}]": value for key, value in self.subject.info.items()}
        return {
            k: float(v) for k, v in (held | told).items() if isinstance(v, int | float | np.number | np.bool_)
        }


def operands_of(site: Site, entries: list[Entry]) -> tuple[list[Entry], np.ndarray, np.ndarray]:
    """The steps that reached a site, and its two operands there, each as [step, number]."""
    reached = [entry for entry in entries if site in entry.operands]
    shapes = [(left.size, right.size) for entry in reached for left, right in entry.operands[site][-1:]]
    reached = [entry for entry, shape in zip(reached, shapes, strict=True) if shape == shapes[0]]
    left, right = (np.array([entry.operands[site][-1][side] for entry in reached]) for side in (0, 1))
    return reached, *np.broadcast_arrays(left, right)  # type: ignore[return-value]


def column(entries: list[Entry], read: Callable[[Entry], Any]) -> np.ndarray:
    return np.array([read(entry) for entry in entries], float)


def follow_on(entries: list[Entry]) -> np.ndarray:
    """For each entry but the first: whether it is the step after the one before it."""
    return np.diff(column(entries, lambda entry: entry.t)) == 1
