"""Simple ways of playing, which between them reach most branches."""

from collections.abc import Callable

import numpy as np

from luban.doctor.harness.subject import Policy, Subject


def uniform(rng: np.random.Generator) -> Policy:
    """Any legal action, afresh each step."""

    def act(subject: Subject) -> np.ndarray:
        controls = subject.lab.controls
        if subject.tables is not None:
            return controls.flatten(subject.inner.action_layout.sample(rng, (), subject.tables))
        action = controls.random(rng)
        return action if subject.mask is None else controls.legalise(action, subject.mask, rng)

    return act


def constant(action: np.ndarray) -> Policy:
    return lambda _: action


def bot(name: str) -> Policy:
    """One of a Luban env's own scripted players."""
    return lambda subject: subject.lab.controls.flatten(subject.inner.suggest(name))


def cycle(actions: list[np.ndarray], start: int = 0) -> Policy:
    """Repeat `actions`, beginning at step `start`."""
    return lambda subject: actions[(len(subject.episode) - start) % len(actions)]


def sticky(rng: np.random.Generator, draw: Policy | None = None) -> Policy:
    """Hold each action for a while; how long differs from one episode to the next."""
    choose, change = draw or uniform(rng), rng.choice([0.05, 0.15, 0.4])
    held = None

    def act(subject: Subject) -> np.ndarray:
        nonlocal held
        if held is None or rng.random() < change:
            held = choose(subject)
        return held

    return act


def extreme(rng: np.random.Generator) -> Policy:
    return sticky(rng, lambda subject: subject.lab.controls.extreme(rng))


def biased(rng: np.random.Generator) -> Policy:
    """Mostly a few favourite actions."""
    choose = uniform(rng)
    favourites: list[np.ndarray] = []

    def act(subject: Subject) -> np.ndarray:
        if len(favourites) < 2:
            favourites.append(choose(subject))
        return favourites[rng.integers(len(favourites))] if rng.random() < 0.8 else choose(subject)

    return act


MIXED: dict[str, Callable[[np.random.Generator], Policy]] = {
    "random": uniform,
    "sticky": sticky,
    "extreme": extreme,
    "biased": biased,
}


def mostly(usual: Policy, other: Policy, rng: np.random.Generator) -> Policy:
    return lambda subject: (other if rng.random() < 0.3 else usual)(subject)
