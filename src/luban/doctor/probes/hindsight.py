"""Whether a goal env's `compute_reward` can relabel stored steps, as hindsight replay asks it to."""

from typing import Any

import numpy as np
from gymnasium import spaces

from luban.doctor.harness import policies
from luban.doctor.harness.audit import describe
from luban.doctor.harness.lab import Inapplicable, Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.inspection import attributes

EPISODES, STEPS = 5, 7
KEYS = ("achieved_goal", "desired_goal")


def hindsight(lab: Lab) -> None:
    space = lab.features.space
    if not isinstance(space, spaces.Dict) or not set(KEYS) <= space.keys() or lab.broke("obs-shape"):
        raise Inapplicable("it is no goal env")
    with Subject(lab) as subject:
        owners = [layer for layer in attributes.layers(subject.env) if hasattr(type(layer), "compute_reward")]
        if not owners:
            raise Inapplicable("it has no compute_reward")
        subject.tampered, subject.may_renew = True, False
        policy, steps = policies.sticky(lab.rng("hindsight")), []
        for number in range(EPISODES):
            episode = subject.reset(lab.seed(number))
            while not episode.over and len(episode) < STEPS:
                subject.step(policy(subject))
                if not episode.broken:
                    steps.append(
                        (*(np.array(subject.seen[key]) for key in KEYS), subject.info, episode.rewards[-1])
                    )
        if len(steps) < 2:
            raise Inapplicable("too few steps could be played")
        is_bare = all(
            type(layer).__module__.endswith("common") for layer in attributes.layers(subject.env)[1:]
        )
        try:
            found = _problem(owners[-1].compute_reward, steps, is_bare)
        except Exception as error:
            text = (
                f"compute_reward raises {type(error).__name__} on stored "
                f"steps or a batch of them: {error!s:.200}"
            )
            return lab.sight("goal-reward", "compute_reward", text, place=lab.source.raised_at(error))
    if found:
        lab.sight(
            "goal-reward",
            "compute_reward",
            found[1],
            severity=found[0],
            place=lab.source.last_return("compute_reward"),
        )


def _problem(compute: Any, steps: list[tuple[Any, ...]], is_bare: bool) -> tuple[str, str] | None:
    achieved, desired, infos, paid = (np.array(part) for part in zip(*steps, strict=True))
    # Goals that were reached are what hindsight adds, and a sparse reward differs on no others.
    achieved, desired, infos = np.r_[achieved, achieved], np.r_[desired, achieved], np.r_[infos, infos]
    singly = np.array(
        [np.asarray(compute(*step)).item() for step in zip(achieved, desired, infos, strict=True)], float
    )
    batch = compute(achieved, desired, infos)
    if np.shape(batch) != singly.shape:
        return (
            "error",
            (
                f"compute_reward gives {describe(batch)} for a batch of "
                f"{len(singly)} steps, not one reward for each"
            ),
        )
    if not (same := np.isclose(batch, singly, rtol=1e-4, atol=1e-6)).all():
        at = same.argmin()
        return (
            "error",
            f"compute_reward gives {batch[at]:.4g} for a step in a batch, and {singly[at]:.4g} for it alone",
        )
    stored, reached = np.split(singly, 2)
    if (
        np.array_equal(stored, reached)
        and np.abs(achieved - desired)[: len(paid)].max() > 0.5 * np.abs(desired).max()
    ):
        return (
            "warning",
            (
                "compute_reward gives the same whether or not desired_goal "
                "is reached, so it ignores that argument"
            ),
        )
    if is_bare and (unlike := ~np.isclose(stored, paid, rtol=1e-4, atol=1e-5)).mean() > 0.3:
        at = unlike.argmax()
        return (
            "warning",
            (
                f"step paid {paid[at]:.4g}, but compute_reward later gives "
                f"{stored[at]:.4g} for the same goals and info"
            ),
        )
    return None
