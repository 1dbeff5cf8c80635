"""Whether the env can be pickled and copied, and whether the copy is a true one."""

import copy
import inspect
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gymnasium.utils import EzPickle

from luban.doctor.harness.episode import Episode, varied
from luban.doctor.harness.lab import Inapplicable, Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.inspection import attributes
from luban.doctor.inspection.freezer import Freezer, SnapshotFreezer


def altered_settings(lab: Lab) -> dict[str, Any]:
    """Slightly different values for the constructor's fractional arguments, or else for one whole number."""
    if lab.is_luban:
        return {}
    with suppress(TypeError, ValueError):
        defaults = {name: p.default for name, p in inspect.signature(lab.target.creator).parameters.items()}
        given = {**defaults, **(lab.target.spec.kwargs if lab.target.spec else {}), **lab.target.settings}
        fractions = {name: 0.75 * value for name, value in given.items() if type(value) is float and value}
        wholes = [(name, value + 1) for name, value in given.items() if type(value) is int]
        return fractions or dict(wholes[:1])
    return {}


def _pickled(lab: Lab) -> Callable[[Any], Any]:
    # The env's own classes may have been sent here by value, and then have no name to be pickled by.
    freezer = Freezer(lambda value: isinstance(value, type) and value in lab.source.classes)
    return lambda value: freezer.thaw(freezer.freeze(value))


def copying(lab: Lab) -> None:
    episodes = lab.need_episodes()
    trial = max(episodes[:8], key=len).start(60)
    if lab.env_class.__module__.startswith("gymnasium.vector"):
        raise Inapplicable("Gymnasium's vector envs are not meant to be copied")
    try:
        if _can_copy(lab, trial, "copy.deepcopy", copy.deepcopy) and _can_copy(
            lab, trial, "pickle", _pickled(lab)
        ):
            _keeps_settings(lab, trial)
        else:
            lab.unchecked["copy-differs"] = "the env cannot be copied"
    finally:
        if lab.repeatable and not lab.holds_resources and not lab.broke("shared-state", "global-rng"):
            _choose_freezer(lab, trial)


def _can_copy(lab: Lab, trial: Episode, how: str, duplicate: Callable[[Any], Any]) -> bool:
    half = len(trial.actions) // 2
    with Subject(lab) as subject:
        subject.replay(trial.start(half))
        lab.enter("copying")
        try:
            twin = duplicate(subject.env)
        except Exception as error:
            return _report_failure(lab, subject, how, duplicate, error)
        if lab.repeatable:
            _compare_futures(lab, subject, twin, trial, half, how)
        lab.close(twin)
    return True


def _report_failure(
    lab: Lab, subject: Subject, how: str, duplicate: Callable[[Any], Any], error: Exception
) -> bool:
    def fails(value: Any) -> bool:
        with suppress(Exception):
            duplicate(value)
            return False
        return True

    roots = attributes.roots(subject.env)
    if not any(
        fails({k: v for k, v in getattr(root, "__dict__", {}).items() if k != "env"})
        for root in roots.values()
    ) and not fails(subject.inner):  # only a stock wrapper stands in the way
        return False
    failing = {
        path: value
        for path, value in attributes.walk(roots)
        if len(path) > 1 and path[1] != "env" and fails(value)
    }
    first = next(iter(failing), None)
    chain = [path for path in failing if first and path[: len(first)] == first]
    # Stop at the first object of a library: its insides mean nothing to the author.
    path = next((p for p in chain if not _is_own(lab, failing[p])), first)
    text = f"{how} fails with {type(error).__name__}: {error!s:.120}"
    name = attributes.name_of(path) if path else "env"
    if path:
        text = f"{name} holds a {type(failing[path]).__name__}, so {text}"
    place = lab.source.definition(name) if path else lab.source.raised_at(error)
    lab.sight("unpicklable", name, text, place=place, severity="warning" if how == "pickle" else "error")
    return False


def _is_own(lab: Lab, value: Any) -> bool:
    return isinstance(value, dict | list | tuple) or any(
        type(value).__module__ == m.__name__ for m in lab.source.modules
    )


def _compare_futures(lab: Lab, subject: Subject, twin: Any, trial: Episode, half: int, how: str) -> None:
    lost = sorted(
        set(getattr(subject.inner, "__dict__", {})) - set(getattr(attributes.layers(twin)[0], "__dict__", {}))
    )
    before = subject.attributes()
    other = Subject(lab, env=twin)
    other.tampered, other.episode, other.mask = True, subject.episode.copy(), subject.mask
    lost = [f"self.{name}" for name in lost] or [
        attributes.name_of(p) for p in attributes.differing(before, other.attributes())
    ]
    runs = []
    for player in (subject, other):
        lab.ambient.fix("copies")
        runs.append(player.follow(trial.actions[half:]))
    if (step := runs[1].parts_from(runs[0])) is None or lab.broke("shared-state", "global-rng"):
        return
    text = f"a copy made by {how} in mid-episode does not go on as the original does"
    text += f": {runs[1].contrast(runs[0], step, lab.features.names)}"
    place = (
        lab.source.method("__getstate__")
        or lab.source.method("__deepcopy__")
        or lab.source.method("__reduce__")
    )
    if isinstance(subject.inner, EzPickle):
        lab.note("copy-differs", "EzPickle", f"{text}. EzPickle rebuilds the env from its arguments")
        return
    if lost:
        text += f". It loses {', '.join(lost[:4])}"
    # An outside process or connection cannot be copied, so to leave it behind is all that an author can do.
    severity = "note" if lab.holds_resources else "warning"
    lab.sight("unpicklable", (lost or ["copy"])[0], text, trial.start(step), place=place, severity=severity)


def _keeps_settings(lab: Lab, trial: Episode) -> None:
    for settings in (altered_settings(lab), {}):
        try:
            subject = Subject(lab, **settings)
        except Exception:  # it may refuse those settings
            continue
        with subject:
            lab.enter("copying")
            with Subject(lab, env=copy.deepcopy(subject.env)) as other:
                subject.tampered = other.tampered = True
                changed = [
                    attributes.name_of(path)
                    for path in attributes.differing(subject.attributes(), other.attributes())
                ]
                original = subject.replay(trial)
                lab.commons.restore()
                copied = other.replay(trial)
        if changed and lab.repeatable and (step := copied.parts_from(original)) is not None:
            given = ", ".join(
                f"{name}={value!r:.30}" for name, value in {**lab.target.settings, **settings}.items()
            )
            text = (
                f"a copy of the env built with {given or 'its defaults'} has another {', '.join(changed[:4])}"
            )
            text += (
                ", and plays the same seed differently: "
                f"{copied.contrast(original, step, lab.features.names)}"
            )
            place = lab.source.find(r"EzPickle\.__init__|def __(reduce|getstate|deepcopy)__")
            lab.sight("copy-differs", changed[0], text, place=place)
            return


def _large_attributes(env: Any) -> dict[str, tuple[Any, bytes]]:
    found = {}
    for name, value in getattr(attributes.layers(env)[0], "__dict__", {}).items():
        with suppress(Exception):
            if not isinstance(value, attributes.GENERATORS) and len(data := pickle.dumps(value)) > 3000:
                found[name] = value, data
    return found


def _choose_freezer(lab: Lab, trial: Episode) -> None:
    """Let later probes go back in time by copying, if a copy is faithful and quick."""
    half = len(trial.actions) // 2
    with Subject(lab) as subject:
        if isinstance(subject.inner, EzPickle) and not lab.is_luban:
            return
        subject.tampered, subject.may_renew = True, False
        large = {} if lab.is_luban else _large_attributes(subject.env)
        for episode in varied(lab.need_episodes(), 4) if large else ():
            subject.replay(episode.start(200))
        now = _large_attributes(subject.env) if large else {}
        tables = [name for name, (value, data) in large.items() if name in now and now[name][1] == data]
        subject.replay(trial.start(half))
        lab.enter("copying")
        with suppress(Exception):
            lab.freezer = SnapshotFreezer() if lab.is_luban else Freezer(tables=tables)
            mark = subject.bookmark()
            expected = subject.follow(trial.actions[half:])
            subject.go_to(mark)
            small = lab.is_luban or len(mark.saved) < 100_000
            if small and subject.follow(trial.actions[half:]).parts_from(expected) is None:
                return
        lab.freezer = None
