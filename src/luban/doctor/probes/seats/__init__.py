"""Takes each seat of a game in turn: whether it keeps the contract, and sees what its own actions do."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from luban.doctor.harness import policies
from luban.doctor.harness.audit import fingerprint
from luban.doctor.harness.controls import Controls
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.features import Features
from luban.doctor.harness.lab import Inapplicable, Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.inspection.one_seat import OneSeat
from luban.doctor.inspection.source import OBSERVATION

STEPS, MOST_SEATS, TRIALS, TRIAL_STEPS, CHANGED = 1200, 8, 8, 12, 2
ONE_AGENT = r"agents\[(0|-1)\]|agent_selection"


@dataclass
class Sight:
    """What changing a seat's first actions changed, over some trials."""

    name: str
    space: Any
    own_view: int = 0
    other_views: int = 0
    later_rewards: int = 0
    alike: bool = True  # all agents always saw the same

    @property
    def is_blind(self) -> bool:
        return not self.own_view and self.later_rewards >= TRIALS / 2


def seats(lab: Lab) -> None:
    if lab.seats < 2:
        raise Inapplicable("it has one agent")
    sights = []
    for seat in sorted({*range(min(lab.seats, MOST_SEATS) - 1), lab.seats - 1}):
        with _seated(lab, seat) as (subject, name):
            rng, allowance, number = lab.rng(f"seat {seat}"), lab.allow(STEPS), 0
            subject.watchful = True
            while allowance and (seat or lab.is_luban):  # exploring took the first
                number += 1
                subject.play(lab.seed(number), [*policies.MIXED.values()][number % 3](rng), 300)
            if lab.repeatable:
                subject.tampered = True
                sights.append(_vary(lab, subject, Sight(name, subject.env.observation_space)))
    _judge_views(lab, sights)


@contextmanager
def _seated(lab: Lab, seat: int) -> Iterator[tuple[Subject, str]]:
    """A subject in one seat. What is seen there is filed under its name, unless the first seat showed it."""
    kept = lab.controls, lab.features, lab.sightings, lab.info_types
    if lab.is_luban:
        subject, name = Subject(lab, seat=seat), f"seat {seat}"
    else:
        view = OneSeat(lab.build_raw(), seat)
        subject, name = Subject(lab, env=view), str(view.agent)
        lab.controls, lab.features = Controls(view.action_space), Features(view.observation_space)
    lab.sightings, lab.info_types = {}, {}
    try:
        with subject:
            yield subject, name
    finally:
        seen = lab.sightings
        lab.controls, lab.features, lab.sightings, lab.info_types = kept
        for key, sighting in seen.items():
            text = f"for {name}, {sighting.text}"
            lab.sightings.setdefault(key, replace(sighting, text=text, episode=None, feature=None))


def _vary(lab: Lab, subject: Subject, sight: Sight) -> Sight:
    for number in range(TRIALS):
        rng = lab.rng(f"vary {number}")
        actions = [lab.controls.random(rng) for _ in range(TRIAL_STEPS)]
        (one, others), (two, others_then) = (
            _follow(subject, lab.seed(number), [first] * CHANGED + actions, sight)
            for first in (lab.controls.low, lab.controls.high)
        )
        count = min(len(one), len(two))
        sight.own_view += not np.array_equal(one.observations[:count], two.observations[:count])
        sight.other_views += others[:count] != others_then[:count]
        sight.later_rewards += one.rewards[CHANGED + 1 : count] != two.rewards[CHANGED + 1 : count]
    return sight


def _follow(
    subject: Subject, seed: int, actions: list[np.ndarray], sight: Sight
) -> tuple[Episode, list[Any]]:
    episode, others = subject.reset(seed), []
    for action in actions:
        if episode.over:
            break
        if isinstance(subject.env, OneSeat):
            views = [fingerprint(view) for view in subject.env.views().values()]
            sight.alike &= all(view == views[0] for view in views)
            others.append(views)
        # Heads that depend on each other need a legal draw, which then follows from the action given.
        draw = policies.uniform(subject.lab.rng(str(action)))
        subject.step(action if subject.tables is None else draw(subject))
    sight.alike &= bool(others)
    return episode, others


def _judge_views(lab: Lab, sights: list[Sight]) -> None:
    observers = ["observe", *lab.source.observers(takes_arguments=True)]
    place = next(filter(None, (lab.source.find(ONE_AGENT, within=name) for name in observers)), None)
    alike = bool(sights) and all(sight.alike for sight in sights)
    for sight in sights:
        peers = [other for other in sights if other is not sight and other.space == sight.space]
        if sight.is_blind and peers and (alike or sight.other_views or any(peer.own_view for peer in peers)):
            whose = (
                "every agent is given the same observation"
                if alike
                else f"{sight.name} is not given its own view"
            )
            text = (
                f"{whose}: the actions of {sight.name} decide its later "
                "rewards, but never change what it sees"
            )
            return lab.warn("shared-view", sight.name, text, place=place, position=OBSERVATION)
    if alike and place:
        text = "every agent is given the same observation, which is built for one of them"
        lab.warn("shared-view", "observation", text, place=place)
