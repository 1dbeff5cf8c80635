"""Listens between the env and its wrappers, to see what each layer does with a step."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from luban.doctor.harness.episode import Episode, varied
from luban.doctor.harness.lab import Inapplicable, Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.inspection import attributes
from luban.doctor.inspection.source import REWARD
from luban.doctor.inspection.syntax import vocabulary

STEPS = 1500
COUNTS_EPISODES = vocabulary("statistics stats monitor record recorder logger log logging episode")


@dataclass
class Calls:
    """What one layer was asked and answered during one outer step."""

    rewards: list[float] = field(default_factory=list)
    endings: list[bool] = field(default_factory=list)
    resets: list[Any] = field(default_factory=list)


@contextmanager
def _listening(layers: list[Any], heard: list[Calls]) -> Iterator[None]:
    def listen(at: int, layer: Any) -> None:
        step, reset = layer.step, layer.reset

        def stepped(*arguments: Any, **options: Any) -> Any:
            result = step(*arguments, **options)
            heard[at].rewards.append(float(result[1]))
            heard[at].endings.append(any(np.any(flag) for flag in result[2:-1]))
            return result

        def restarted(*arguments: Any, **options: Any) -> Any:
            heard[at].resets.append(result := reset(*arguments, **options))
            return result

        vars(layer).update(step=stepped, reset=restarted)

    own = [{key: vars(layer)[key] for key in ("step", "reset") if key in vars(layer)} for layer in layers]
    for at, layer in enumerate(layers):
        listen(at, layer)
    try:
        yield
    finally:
        for layer, kept in zip(layers, own, strict=True):
            del layer.step, layer.reset
            vars(layer).update(kept)


def layers(lab: Lab) -> None:
    episodes = [episode for episode in lab.need_episodes() if not episode.broken]
    if lab.is_vector or lab.broke("bad-return") or not episodes:
        raise Inapplicable("its steps cannot be followed through its layers")
    allowance, steps = lab.allow(STEPS), []
    with Subject(lab) as subject:
        subject.tampered, subject.may_renew = True, False
        stack = [layer for layer in attributes.layers(subject.env) if hasattr(layer, "__dict__")]
        for trial in dict.fromkeys([*varied(episodes, 3), *episodes[: 12 if len(stack) > 1 else 2]]):
            episode, heard = subject.reset(trial.seed), [Calls() for _ in stack]
            with _listening(stack, heard):
                for action in trial.actions[:1000]:
                    heard[:] = [Calls() for _ in stack]
                    subject.follow([action])
                    steps.append((episode, len(episode), heard[:]))
                    if episode.over:
                        break
            if not allowance:
                break
    steps = [step for step in steps if not step[0].broken]
    _judge_resets(lab, stack, steps)
    for at in range(1, len(stack)):
        _judge_repeats(lab, type(stack[at]), [(e, t, heard[at - 1], heard[at]) for e, t, heard in steps])
    _judge_order(lab, stack, steps)


def _judge_resets(lab: Lab, stack: list[Any], steps: list[tuple[Episode, int, list[Calls]]]) -> None:
    for episode, t, heard in steps:
        if not (results := [result for calls in heard for result in calls.resets]):
            continue
        first = results[-1][0] if isinstance(results[-1], tuple) else results[-1]
        seen = lab.features.read(first, lambda *_, **__: None)
        place = lab.source.find(r"(self|env)\.reset\(", within="step")
        if t < len(episode) or not episode.ended:
            text = f"step {t} calls reset and the episode goes on, so a trainer joins two episodes"
            # A new start after a lost life is part of some games, but then they end in some other way.
            severity = "warning" if lab.horizon is None or any(heard[0].endings) else "note"
        elif seen is not None and np.allclose(seen, episode.observations[t]):
            text = "the last step calls reset, and returns the next episode's first observation for its own"
            severity = "warning"
        else:
            text, severity = "the last step calls reset, which the trainer then calls again", "note"
        lab.sight("reset-in-step", "reset", text, episode.start(t), severity=severity, place=place)


def _judge_repeats(lab: Lab, wrapper: type, steps: list[tuple[Episode, int, Calls, Calls]]) -> None:
    """A wrapper that takes several inner steps for one."""
    repeats = [step for step in steps if len(step[2].rewards) > 1 and len(step[3].rewards) == 1]
    name, place = wrapper.__name__, lab.source.use_of_class(wrapper, REWARD)
    for which, index in (("last", -1), ("first", 0)):
        lost = [step for step in repeats if not np.isclose(sum(step[2].rewards), step[2].rewards[index])]
        varying = [step for step in lost if np.ptp(step[2].rewards) > 1e-6]
        if len(varying) >= 2 and all(
            np.isclose(outer.rewards[0], inner.rewards[index]) for *_, inner, outer in repeats
        ):
            episode, t, inner, outer = max(varying, key=lambda step: np.ptp(step[2].rewards))
            text = (
                f"{name} keeps only the {which} reward of its inner steps: they paid "
                f"{', '.join(f'{reward:.3g}' for reward in inner.rewards[:8])}, "
                f"and it passed on {outer.rewards[0]:.3g}"
            )
            return lab.warn("reward-lost", name, text, episode.start(t), place=place)
    for episode, t, inner, _ in repeats:
        if any(inner.endings[:-1]) and not inner.resets:
            text = (
                f"{name} goes on stepping the env after its episode has ended, "
                "so the ending's reward is lost or repeated"
            )
            return lab.warn("reward-lost", name, text, episode.start(t), place=place)


def _awaits_endings(wrapper: Any) -> bool:
    with suppress(OSError, TypeError):
        return re.search(r"\bif\b.*(trunc|done)", inspect.getsource(wrapper.step)) is not None
    return False


def _judge_order(lab: Lab, stack: list[Any], steps: list[tuple[Episode, int, list[Calls]]]) -> None:
    names = [type(layer).__name__ for layer in stack]
    endings = [(episode, heard) for episode, t, heard in steps if episode.ended and t == len(episode)]
    for at, name in enumerate(names):
        if not at or not COUNTS_EPISODES.search(name) or not _awaits_endings(type(stack[at])):
            continue
        place = lab.source.find(rf"(?<!class )\b{name}\(")
        for episode, heard in endings:
            if heard[at].endings and not any(heard[at].endings):
                ender = next(names[i] for i in range(at, len(names)) if any(heard[i].endings))
                text = (
                    f"{name} lies inside {ender}, so it never sees the "
                    f"episodes that {ender} ends, and records none"
                )
                return lab.warn("wrapper-order", name, text, episode, place=place)
        if name in ("RecordEpisodeStatistics", "Monitor") and not set(names[:at]) & {name}:
            for inner in set(names[:at]) & {"NormalizeReward", "ClipReward"}:
                if any(heard[0].rewards != heard[at].rewards for _, _, heard in steps):
                    text = f"{name} lies outside {inner}, so it records returns that are not the env's own"
                    return lab.warn("wrapper-order", name, text, place=place)
