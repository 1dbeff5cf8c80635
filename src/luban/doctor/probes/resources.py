"""What an env leaves behind after `close`, and whether its memory grows from episode to episode."""

import atexit
import gc
import os
import sys
import tempfile
import threading
import time
import tracemalloc
import weakref
from contextlib import suppress
from multiprocessing.process import BaseProcess
from subprocess import Popen
from typing import Any

import psutil

from luban.doctor.harness import policies
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.inspection import attributes
from luban.doctor.inspection.source import SourceLine

GRACE = 0.6  # seconds for a thread or process that was told to stop
OPENS = {
    "process": r"Popen\(|Process\(|Pool\(|PoolExecutor\(|fork\(",
    "thread": r"Thread\(|Timer\(|Pool\w*\(",
    "file": r"open\(|socket\w*\(|Temporary|mkstemp|pipe\(|Pipe\(|connect\(|Handler\(",
    "temporary file": r"mk[ds]temp|Temporary",
    "figure": r"figure\(|subplots\(",
}
FAST_GROWTH = 6  # bytes a step: about one number kept for good


def _held() -> dict[tuple[str, Any], str]:
    """Everything that this process holds, by kind and identity."""
    me = psutil.Process()
    found: dict[tuple[str, Any], str] = {
        ("thread", t): f"the thread {t.name!r}" for t in threading.enumerate()
    }
    for child in me.children(recursive=True):
        with suppress(psutil.Error):
            command = " ".join(child.cmdline())
            if child.status() != psutil.STATUS_ZOMBIE and "multiprocessing.resource_tracker" not in command:
                found["process", child.pid] = f"the process `{command:.60}`"
    for descriptor in map(int, os.listdir("/dev/fd")) if os.path.isdir("/dev/fd") else ():
        with suppress(OSError):  # the listing's own descriptor is closed by now
            kind = {0o14: "socket", 0o01: "pipe"}.get(os.fstat(descriptor).st_mode >> 12, "file")
            found["file", descriptor] = f"an open {kind}"
    if os.name == "nt":  # which has no /dev/fd
        found |= {("file", file.path): "an open file" for file in me.open_files()}
        found |= {("file", (link.laddr, link.raddr)): "an open socket" for link in me.net_connections()}
    found |= {("temporary file", name): "a temporary file" for name in os.listdir(tempfile.gettempdir())}
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        found |= {("figure", number): "a Matplotlib figure" for number in pyplot.get_fignums()}
    return found


def _holds(value: Any, kind: str, identity: Any) -> bool:
    with suppress(Exception):
        if isinstance(value, Popen | BaseProcess):
            return kind == "process" and value.pid == identity
        if kind == "thread":
            return value is identity or identity in getattr(value, "_threads", ())
        if kind == "file":
            return (value if type(value) is int and identity > 9 else value.fileno()) == identity
        return kind == "temporary file" and identity in os.fspath(getattr(value, "name", value))
    return False


def resources(lab: Lab) -> None:
    drawn = "rgb_array" in (lab.metadata.get("render_modes") or ()) and not lab.is_luban
    _lifetime(lab, render=False)
    if drawn and lab.source.find(r"def render\(") and lab.source.find(r"matplotlib|open\(|Popen|Thread"):
        with suppress(Exception):  # the rendering probe reports this
            with Subject(lab, render_mode="rgb_array") as first:  # a library opens some things once, for good
                first.reset(0)
                lab.enter("render")
                first.env.render()
            _lifetime(lab, render=True)


def _lifetime(lab: Lab, render: bool) -> None:
    gc.collect()
    before, exit_hooks = _held(), atexit._ncallbacks()
    subject = Subject(lab, render_mode="rgb_array") if render else Subject(lab)
    subject.may_renew = False
    try:
        usable = [episode for episode in lab.episodes if episode.ended] or lab.episodes
        for episode in [*sorted(usable[:12], key=len)[:1], *(episode.start(10) for episode in usable[:2])]:
            subject.replay(episode.start(300))
            if render:
                lab.enter("render")
                subject.env.render()
        lab.holds_resources |= bool(_held().keys() - before.keys())
        owned = list(attributes.walk(attributes.roots(subject.env) | lab.commons.roots()))
    finally:
        error = lab.close(subject.env)
    if error:
        text = f"close raises {type(error).__name__}: {error!s:.200}"
        lab.sight("resource-leak", "close", text, place=lab.source.raised_at(error))
    waited = time.monotonic() + GRACE
    while (left := {k: v for k, v in _held().items() if k not in before}) and time.monotonic() < waited:
        time.sleep(0.02)
    _report_leftovers(lab, left, owned)
    if not error and (error := lab.close(subject.env)):
        text = f"a second close raises {type(error).__name__}: {error!s:.200}"
        lab.note("resource-leak", "close", text, place=lab.source.raised_at(error))
    if atexit._ncallbacks() > exit_hooks and lab.source.find(r"atexit\.register"):
        survivor = weakref.ref(subject.inner)
        del subject, owned
        gc.collect()
        if survivor() is not None:
            text = "atexit.register keeps the env and all it holds in memory after close"
            lab.warn("resource-leak", "atexit", text, place=lab.source.find(r"atexit\.register"))


def _report_leftovers(
    lab: Lab, left: dict[tuple[str, Any], str], owned: list[tuple[attributes.Path, Any]]
) -> None:
    for kind, pattern in OPENS.items():
        items = [identity for each, identity in left if each == kind]
        if not items:
            continue
        holders = [
            attributes.name_of(path) for path, value in owned if any(_holds(value, kind, i) for i in items)
        ]
        opened = lab.source.find(pattern)
        text = f"after close, {left[kind, items[0]]} is still there"
        if len(items) > 1:
            text += f", with {len(items) - 1} more of its kind"
        text += f"; {holders[0]} holds it" if holders else f"; see `{opened.code}`" if opened else ""
        place = lab.source.definition(holders[0]) if holders else opened
        severity = "warning" if kind in ("temporary file", "figure") else "error"
        lab.sight("resource-leak", (holders or [kind])[0], text, place=place, severity=severity)
        if kind == "process":  # its pipes and threads go with it
            return


def memory(lab: Lab) -> None:
    lab.need_episodes()
    rng = lab.rng("memory")
    with Subject(lab) as subject:
        subject.may_renew, subject.tampered = False, lab.renew
        count = 0

        def run(steps: int) -> tuple[int, int]:
            nonlocal count
            allowance, first, start = lab.allow(steps), count, lab.steps
            while allowance:
                count += 1
                subject.play(lab.seed(count), policies.uniform(rng), min(lab.horizon or 300, 1000))
            subject.reset(0)
            return lab.steps - start, count - first

        def growth(steps: int) -> tuple[dict[str, int], int, int]:
            before = _weights(lab, subject)
            played = run(steps)
            return {
                name: size - before.get(name, 0) for name, size in _weights(lab, subject).items()
            }, *played

        run(300)
        grown, steps, episodes = growth(1200)
        if not _growing(grown, steps):
            return
        run(min(11_000, int(3e8 * steps / max(grown.values()))))  # past the size of any ordinary cache
        grown, steps, episodes = growth(2500)
        if names := _growing(grown, steps):
            name = names[0]
            place = _allocating_line(lab, lambda: run(200)) or (
                lab.source.definition(name) if name[0] != "(" else None
            )
            subject_name = name if name[0] != "(" else "the process"
            text = (
                f"{subject_name} grew by {grown[name]:,} bytes in {steps:,} "
                f"steps over {episodes} episodes, and reset "
                f"does not shrink it: about {grown[name] / max(steps, 1) * 10:,.0f} MB in ten million steps"
            )
            if place and name[0] == "(":
                text += f". Most of it is allocated by `{place.code}`"
            lab.warn("memory-growth", subject_name, text, place=place)


def _weights(lab: Lab, subject: Subject) -> dict[str, int]:
    gc.collect()
    named = {} if lab.is_luban else attributes.sizes(attributes.roots(subject.env) | lab.commons.roots())
    return named | {"(objects)": 32 * sys.getallocatedblocks(), "(pages)": psutil.Process().memory_info().rss}


def _growing(grown: dict[str, int], steps: int) -> list[str]:
    """Named holders first. The process's own totals are noisy, so they must grow far more."""
    floors = {"(objects)": 24 * steps + 20_000, "(pages)": 2_000 * steps + 8_000_000}
    names = [name for name, size in grown.items() if size > floors.get(name, max(FAST_GROWTH * steps, 2000))]
    return sorted(names, key=lambda name: (name in floors, -grown[name]))


def _allocating_line(lab: Lab, run: Any) -> SourceLine | None:
    tracemalloc.start(4)
    try:
        run()
        statistics = tracemalloc.take_snapshot().statistics("traceback")
    finally:
        tracemalloc.stop()
    frames = (frame for entry in statistics[:5] for frame in reversed(entry.traceback))
    return next((SourceLine(f.filename, f.lineno) for f in frames if lab.source.is_own(f.filename)), None)
