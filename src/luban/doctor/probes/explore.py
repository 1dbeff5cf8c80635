"""Plays many episodes in many ways. Most of the contract is checked in passing."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from luban.doctor.harness import policies
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.features import Features
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Policy, Subject
from luban.doctor.inspection import attributes
from luban.doctor.inspection.source import TERMINATED, TRUNCATED, names_in

STEPS = 11_000
EPISODE_STEPS = 1_000
ENDLESS = 20_000  # an episode this long counts as one that never ends
MOST_EPISODES = 600


def schedule(lab: Lab) -> Iterator[tuple[str, Policy]]:
    rng = lab.rng("explore")
    constants = iter(lab.controls.constants())
    while True:
        for name in ("random", "sticky", "constant", "extreme", "random", "constant", "biased", "random"):
            if name != "constant":
                yield name, policies.MIXED[name](rng)
            else:
                action = next(constants, None)
                action = lab.controls.extreme(rng) if action is None else action
                yield f"always {lab.controls.show(action)}", policies.constant(action)


def _space_of(observation: Any) -> spaces.Space:
    if isinstance(observation, dict):
        return spaces.Dict({key: _space_of(part) for key, part in observation.items()})
    return spaces.Box(-np.inf, np.inf, np.shape(observation), np.float64)


def _fit_features(lab: Lab) -> None:
    """Where no observation fits the space, go on with one that does, so that this fault hides no other."""
    if lab.episodes or lab.is_luban:
        return
    with Subject(lab) as subject:
        episode = subject.play(0, policies.uniform(lab.rng("fit")), 2)
    if lab.broke("obs-shape") and len(episode) and np.isnan(episode.observations).all():
        with suppress(TypeError, ValueError):
            lab.features = Features(_space_of(subject.seen), lenient=True)


def explore(lab: Lab) -> None:
    _fit_features(lab)
    lab.episodes = []
    allowance = lab.allow(STEPS)
    limit, patient = EPISODE_STEPS, 3
    endless = False
    with Subject(lab) as subject:
        subject.watchful = True
        for number, (name, policy) in enumerate(itertools.islice(schedule(lab), MOST_EPISODES)):
            if not allowance:
                break
            try:
                episode = subject.play(lab.seed(number), policy, limit, name)
            finally:
                lab.episodes.append(subject.episode)
            if not episode.over and patient and not endless:
                before = lab.spent
                endless = not _see_out(lab, subject, policy)
                patient -= 1
                allowance.until += lab.spent - before
                limit = 300 if endless else limit
            if not endless:
                lab.horizon = max(len(episode) for episode in lab.episodes) or None
    if endless:
        lab.horizon = None


def _see_out(lab: Lab, subject: Subject, policy: Policy) -> bool:
    """Play a long episode to its end; False if it has none."""
    episode, known = subject.episode, set(lab.sightings)
    declared = max(
        getattr(layer, "_max_episode_steps", None) or 0 for layer in attributes.layers(subject.env)
    )
    declared = declared or (lab.is_luban and getattr(subject.inner, "max_steps", None)) or 0
    if declared > ENDLESS:
        return True
    early = subject.attributes()
    subject.go_on(policy, ENDLESS)
    if episode.over:
        return True
    for key in set(lab.sightings) - known:  # only this overlong episode reaches them
        del lab.sightings[key]
    _report_endless(lab, episode, early, subject.attributes())
    del episode.actions[300:], episode.rewards[300:], episode.observations[301:]
    return False


def _report_endless(lab: Lab, episode: Episode, early: dict, late: dict) -> None:
    text = f"an episode of {episode.policy} actions is still going after {ENDLESS:,} steps"
    if ended := sum(other.ended for other in lab.episodes):
        text += f", though {ended} others ended"
    statements = lab.source.flow(TRUNCATED) + lab.source.flow(TERMINATED)
    values = {attributes.name_of(path): (early.get(path), value) for path, value in late.items()}
    facts = []
    for name in names_in(statements):
        before, now = values.get(name, (None, None))
        if isinstance(now, int | float | np.number):
            facts.append(f"{name} {'stays at' if before == now else 'has reached'} {now:.6g}")
        else:
            facts.append(name)
    if facts:
        text += f". Its ending depends on: {', '.join(facts)}"
    elif lab.source.returns_literal(TRUNCATED):
        text += ". truncated is a constant, and there is no TimeLimit wrapper"
    place = statements[0].place if statements else lab.source.method("step")
    lab.warn("never-ends", "truncated", text, episode.start(EPISODE_STEPS), place=place)
