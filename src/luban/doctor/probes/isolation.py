"""Whether an episode is touched by earlier episodes, or by other instances."""

from contextlib import suppress

import numpy as np

from luban.doctor.harness import policies
from luban.doctor.harness.episode import Episode, varied
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.inspection import attributes
from luban.doctor.inspection.source import OBSERVATION
from luban.doctor.probes.copying import altered_settings
from luban.doctor.probes.explore import explore


def leaks(lab: Lab) -> None:
    episodes = lab.need_replays()
    chosen = varied(episodes, 2 if lab.is_luban else 8)  # Luban clears every field itself
    allowance = lab.allow(2500)
    for episode in chosen:
        if allowance and _leaks_into(lab, [episode], episode):
            return _start_over(lab)
    if lab.is_luban:
        return None
    # The explored episodes ran on one instance, so each had all the earlier ones behind it.
    played = lab.episodes
    successors = [played[i + 1] for i, episode in enumerate(played[:-1]) if episode in chosen]
    failed = [episode for episode in played if episode.broken][:1]
    late = varied([episode for episode in played[-len(played) // 4 :] if len(episode)] or chosen, 4)
    for episode in dict.fromkeys([*failed, *late, *successors, *played[1:24]]):
        trial = episode.start(200 if episode in late or episode in failed else 12)
        with Subject(lab) as subject:
            differs = subject.replay(trial).parts_from(episode) is not None
        if differs:
            history = played[: played.index(episode)]
            if _leaks_into(lab, history[-1:], trial) or _leaks_into(lab, history, trial):
                return _start_over(lab)
    _leaks_into(lab, [chosen[0].start(len(chosen[0]) // 2 + 1)], chosen[-1].start(60))


def _start_over(lab: Lab) -> None:
    """Explore again on new instances: what does not show then was only the leak at work."""
    lab.renew = True
    for key, sighting in list(lab.sightings.items()):
        if sighting.rule in ("obs-out-of-bounds", "never-ends", "action-crash", "reset-crash", "non-finite"):
            del lab.sightings[key]
    explore(lab)


def _leaks_into(lab: Lab, history: list[Episode], trial: Episode) -> bool:
    with Subject(lab) as subject:
        if lab.pin:  # a generator that is made on first use must exist before it can be fixed
            subject.reset(trial.seed)
        subject.reset(trial.seed)
        clean, expected = subject.attributes(), subject.follow(trial.actions)
    with Subject(lab) as subject:
        for earlier in history:
            subject.replay(earlier)
        subject.reset(trial.seed)
        dirty, actual = subject.attributes(), subject.follow(trial.actions)
    shared = lab.commons.changed()
    if (step := expected.parts_from(actual)) is None:
        return False
    contrast = actual.contrast(expected, step, lab.features.names)
    suspects = [path for path in attributes.differing(clean, dirty) if path in dirty]
    guilty = [path for path in suspects[:20] if _alters(lab, expected.start(max(step, 3)), path, dirty[path])]
    heals = step == 0 < len(actual) and np.allclose(actual.observations[1], expected.observations[1])
    if heals and not suspects and not shared and not lab.is_luban:
        text = f"reset returns an observation left over from the last episode: {contrast} on a new instance"
        lab.sight(
            "obs-stale", "reset", text, trial.start(0), position=OBSERVATION, place=lab.source.method("reset")
        )
        return True
    # What reset assigns may merely be computed from what it forgets.
    paths = sorted(guilty or suspects, key=lambda path: lab.source.assigns("reset", attributes.name_of(path)))
    names = [attributes.name_of(path) for path in paths[:3]] + shared[:2]
    text = (
        "one seed and the same actions play differently after an "
        f"earlier episode: {contrast} on a new instance"
    )
    if paths:
        text += f". After reset {names[0]} is {_brief(dirty[paths[0]])}, not {_brief(clean.get(paths[0]))}"
    if others := names[bool(paths) :]:
        text += f". Carried over{' too' * bool(paths)}: {', '.join(others)}"
    place = lab.source.definition(names[0]) if names else lab.source.method("reset")
    lab.sight("reset-leak", (names or ["reset"])[0], text, trial.start(step), place=place)
    return True


def _brief(value: object) -> str:
    text = f"{value:.6g}" if isinstance(value, float | np.floating) else " ".join(str(value).split())
    return text if len(text) <= 40 else f"{text[:37]}..."


def _alters(lab: Lab, trial: Episode, path: attributes.Path, value: object) -> bool:
    with Subject(lab) as subject:
        expected = subject.replay(trial)
    with Subject(lab) as subject:
        subject.tampered = True
        subject.reset(trial.seed)
        assigned = attributes.assign(subject.roots(), path, value)
        return assigned and subject.follow(trial.actions).parts_from(expected) is not None


def sharing(lab: Lab) -> None:
    episodes = lab.need_replays()
    allowance = lab.allow(1200)
    rng = lab.rng("sharing")
    for number, episode in enumerate(varied(episodes, 5)):
        trial = episode.start(120)
        with Subject(lab) as subject:
            alone = subject.replay(trial)
        with Subject(lab) as subject:
            subject.tampered = True
            subject.reset(trial.seed)
            changed = _disturb(lab, subject, trial, policies.sticky(rng), other_settings=number == 1)
        if (step := alone.parts_from(subject.episode)) is not None:
            return _report_sharing(lab, subject.episode, alone, step, changed)
        if not allowance:
            break


def _disturb(
    lab: Lab, subject: Subject, trial: Episode, policy: policies.Policy, other_settings: bool
) -> list[str]:
    """Follow the trial while a second instance is built, played and reset beside it.

    Gives the names of the common values that changed meanwhile.
    """
    changed: list[str] = []
    with lab.ambient.shielded():
        env = None
        with suppress(Exception):  # it may refuse those settings
            env = lab.build(clean=False, **altered_settings(lab)) if other_settings else None
        other = Subject(lab, env=env or lab.build(clean=False))
        other.tampered = True
        other.reset(lab.seed(777))
    with other:
        for number, action in enumerate(trial.actions):
            with lab.ambient.shielded():
                if other.episode.over or number == len(trial.actions) // 2:
                    other.reset(lab.seed(778 + number))
                other.go_on(policy, len(other.episode) + 1)
            subject.follow([action])
            changed += lab.commons.changed() if number % 10 < 2 else []
    return list(dict.fromkeys(changed))


def _report_sharing(lab: Lab, beside: Episode, alone: Episode, step: int, names: list[str]) -> None:
    if not names and lab.broke("global-rng", "shared-state"):
        return
    contrast = beside.contrast(alone, step, lab.features.names)
    text = f"an episode changes when a second instance runs beside it: {contrast} when alone"
    if names:
        text += f". The instances share and change {', '.join(names[:4])}"
    place = (
        lab.source.definition(names[0]) if names else lab.source.find(r"open\(|np\.(save|load)|cache|environ")
    )
    if place and not names:
        text += f". See `{place.code}`"
    lab.sight("shared-state", (names or ["instances"])[0], text, alone.start(step), place=place)
