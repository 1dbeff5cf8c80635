"""Puts both envs in one state, takes one action in each, and compares what comes out.

A Luban env is given the other's state through the observed fields, and through fields that share a name
with the other's attributes. The same is first done between two copies of the Luban env: whatever differs
there depends on chance or on state that was not carried over, and is left to the statistics.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from copy import copy
from itertools import islice
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from luban.adapters.playing import PlayedEnv
from luban.errors import InputError
from luban.workflows.compare.sides import OTHER_SEEDS, TOLERANCE, Side, feature_names, flat

STEPS, LONGEST_EPISODE = 3000, 100
LOCKSTEP_EPISODES, LOCKSTEP_STEPS = 40, 25  # later, rounding could have grown into a real gap
SURE_EPISODES = 12  # chance puts this many mismatches all on one side once in 4,096 tries


class Mismatch(NamedTuple):
    episode: int
    step: int
    leader: float
    follower: float


class Trial(NamedTuple):
    steps: int
    episodes: int
    mismatches: dict[int, list[Mismatch]]  # by output: the features, the reward, then termination


def compare_steps(first: Side, second: Side, seed: int, seconds: float) -> tuple[list[str], str]:
    names = [*feature_names(first, second), "the reward", "terminated"]
    leader, follower = (first, second) if second.rules else (second, first)
    found: dict[int, list[Mismatch]] = {}
    matched: set[int] = set()
    steps = 0
    if follower.rules:
        shared = _shared_names(leader, follower)
        for fields in ([], shared)[: 1 + bool(shared)]:
            trial, outputs = _calibrated(leader, follower, fields, seed, seconds / 4, len(names))
            sure = min(SURE_EPISODES, max(trial.episodes // 2, 1))
            for output in outputs - matched:
                if len({mismatch.episode for mismatch in trial.mismatches[output]}) >= sure:
                    found[output] = trial.mismatches[output]
            matched, steps = matched | outputs, max(steps, trial.steps)
            if len(matched) == len(names):
                break
    elif _share_a_stream(first, second, seed):
        trial = _trial(
            leader,
            follower,
            lambda: True,
            seed,
            seconds,
            LOCKSTEP_STEPS,
            LOCKSTEP_EPISODES * LOCKSTEP_STEPS,
            0,
        )
        found, matched, steps = (
            {k: v for k, v in trial.mismatches.items() if v},
            set(range(len(names))),
            trial.steps,
        )
    if not matched:
        return [], "States could not be matched, so nothing was compared step by step."
    differences = []
    for output, mismatches in sorted(found.items()):
        worst = max(mismatches, key=lambda mismatch: abs(mismatch.leader - mismatch.follower))
        values = {leader.role: worst.leader, follower.role: worst.follower}
        differences.append(
            f"{names[output]} differs after {len(mismatches):,} of {steps:,} matched steps, for example "
            f"{values['original']:.6g} in the original and {values['port']:.6g} in the port "
            f"(seed {seed + worst.episode}, step {worst.step})"
        )
    left = [name for output, name in enumerate(names) if output not in matched]
    rest = (
        f", except {', '.join(left[:6])}{', ...' * (len(left) > 6)}, which depend on chance or hidden state"
        if left
        else ""
    )
    return differences, f"Compared {steps:,} steps from matched states{rest}."


def _calibrated(
    leader: Side, follower: Side, fields: list[str], seed: int, seconds: float, outputs: int
) -> tuple[Trial, set[int]]:
    """The trial, and the outputs that it can judge."""
    with closing(copy(follower)) as twin:
        twin.env = PlayedEnv(follower.target.make())
        twin.rules = twin.env.view
        null = _trial(twin, follower, _matcher(twin, follower, fields), seed + OTHER_SEEDS // 2, seconds)
    trial = _trial(leader, follower, _matcher(leader, follower, fields), seed, seconds)
    if min(null.steps, trial.steps) < 2 * SURE_EPISODES or 2 * null.episodes < trial.episodes:
        return trial._replace(steps=0), set()
    return trial, {output for output in range(outputs) if not null.mismatches[output]}


def _trial(
    leader: Side,
    follower: Side,
    match: Callable[[], bool],
    seed: int,
    seconds: float,
    longest: int = LONGEST_EPISODE,
    steps: int = STEPS,
    offset: int = OTHER_SEEDS,
) -> Trial:
    deadline, tried, episode = monotonic() + seconds, 0, 0
    places, pairs = [], []
    while tried < steps and monotonic() < deadline:
        leader.reset(seed + episode)
        follower.reset(seed + episode + offset)
        for step, wish in enumerate(islice(leader.wishes(seed, episode), longest), start=1):
            tried += 1
            try:
                is_matched, followed = match(), follower.step(wish)
            except Exception as error:
                if not hasattr(error, "failed_copies"):
                    raise
                break  # half a state may be an impossible one; the statistics will meet a real fault
            outcomes = leader.step(wish), followed
            if is_matched:
                places.append((episode, step))
                pairs.append([[*outcome.seen, outcome.reward, outcome.terminated] for outcome in outcomes])
            if any(outcome.terminated or outcome.truncated for outcome in outcomes):
                break
        episode += 1
    mismatches: dict[int, list[Mismatch]] = defaultdict(list)
    if pairs:
        values = np.array(pairs)
        allowed = TOLERANCE * (np.abs(values).mean((0, 1)) / 10 + np.abs(values).max(1))
        for row, output in np.argwhere(~(np.abs(values[:, 0] - values[:, 1]) <= allowed)).tolist():
            mismatches[output].append(Mismatch(*places[row], *values[row, :, output].tolist()))
    return Trial(len(pairs), len({episode for episode, _ in places}), mismatches)


def _share_a_stream(first: Side, second: Side, seed: int) -> bool:
    starts = np.array([[side.reset(seed + i) for side in (first, second)] for i in range(8)])
    return (
        np.allclose(starts[:, 0], starts[:, 1], rtol=TOLERANCE) and len(np.unique(starts[:, 0], axis=0)) > 4
    )


def _attribute(side: Side, name: str) -> Any:
    return side.rules.get(name) if side.rules else getattr(side.env.unwrapped, name)


def _shared_names(leader: Side, follower: Side) -> list[str]:
    names = []
    for name in (slot.name for slot in follower.rules.batch.blueprint.slots):
        with suppress(AttributeError, TypeError, ValueError):
            if np.asarray(_attribute(leader, name), float).shape == np.shape(follower.rules.get(name)):
                names.append(name)
    return names


def _matcher(leader: Side, follower: Side, shared: list[str]) -> Callable[[], bool]:
    """A function that gives the follower the leader's state, and says whether they now look the same."""
    parts = sorted(follower.rules.batch.blueprint.observation.parts, key=lambda part: part.key)
    owners = [
        owner
        for part in parts
        for owner in ([None] if part.form == "discrete" else [s for _, s in part.features])
    ]
    columns: dict[Any, list[int]] = defaultdict(list)
    for column, sensor in enumerate(owners):
        columns[sensor].append(column)
    columns.pop(None, None)

    def match() -> bool:
        own = (flat(leader.env.observation) * leader.factor + leader.shift - follower.shift) / follower.factor
        fields = {sensor.name: _reading(sensor, own[at]) for sensor, at in columns.items()}
        fields |= {name: _attribute(leader, name) for name in shared}
        try:
            rows = follower.rules.batch.set(fields)
        except InputError:
            return False
        follower.env.observation, info = follower.rules.first_in(rows)
        follower.env.info |= info
        return np.allclose(follower.seen(), leader.seen(), rtol=TOLERANCE, atol=TOLERANCE / 10)

    return match


def _reading(sensor: Any, features: np.ndarray) -> np.ndarray:
    """The field's value that gives these features."""
    if sensor.coding == "one_hot":
        features = np.array([value for value, _ in sensor.levels])[
            features.reshape(-1, sensor.flags).argmax(1)
        ]
    elif sensor.coding == "scaled":
        features = sensor.low + (features + 1) * (sensor.high - sensor.low) / 2
    return (features if sensor.scalar.noun == "float" else features.round()).reshape(sensor.shape)
