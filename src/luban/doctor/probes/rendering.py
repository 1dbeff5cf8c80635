"""Tries every declared render mode, off screen."""

import re
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np

from luban.doctor.harness.audit import describe
from luban.doctor.harness.episode import Episode, varied
from luban.doctor.harness.lab import Inapplicable, Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.inspection import attributes
from luban.doctor.inspection.global_rng import states_of

PIXELS = 10_000_000  # per mode; large frames are drawn less often
NO_SCREEN = re.compile(
    r"OpenGL|GLFW|\bEGL|OSMesa|gladLoad|X11|DISPLAY|[Nn]o (available "
    r")?(video|display)|MUJOCO_GL|mujoco|glfw|pyglet"
)


def rendering(lab: Lab) -> None:
    pygame = sys.modules.get("pygame")
    if pygame and pygame.display.get_init() and pygame.display.get_surface() and not _mode_given(lab):
        text = "the env opens a window although no render_mode was asked for"
        lab.warn("render-broken", "window", text, place=lab.source.find(r"set_mode\("))
    modes = lab.metadata.get("render_modes") or []
    if not modes or lab.is_vector:
        raise Inapplicable("it declares no render modes")
    if isinstance(modes, str):
        text = f"metadata['render_modes'] is the text {modes!r}, not a list"
        lab.sight("render-broken", "render_modes", text, place=lab.source.find("render_modes"))
        modes = [modes]
    trials = sorted(varied(lab.need_episodes(), 4), key=len)
    for mode in sorted(modes, key=lambda mode: mode == "human"):
        if mode != "human" and mode.endswith("_list"):
            continue
        with _waits_recorded() as waits:
            Screening(lab, mode, waits).run(
                [trials[0].start(5)] if mode == "human" and _paced(lab) else trials
            )


def try_graphics(lab: Lab) -> None:
    """Draw one frame. OpenGL aborts the process where it has no display, which costs least at the start."""
    if "rgb_array" in (lab.metadata.get("render_modes") or ()) and sys.modules.keys() & {
        "mujoco",
        "glfw",
        "pyglet",
    }:
        lab.enter("render")
        with suppress(Exception), Subject(lab, render_mode="rgb_array") as subject:
            subject.reset(0)
            lab.enter("render")
            subject.env.render()


def _mode_given(lab: Lab) -> bool:
    return lab.target.settings.get("render_mode") == "human"


def _paced(lab: Lab) -> bool:
    """Whether showing frames takes real time, as under pygame's clock."""
    return (
        lab.is_luban
        or "pygame" in sys.modules
        or lab.source.find(r"pygame|mujoco|pause\(|waitKey") is not None
    )


@contextmanager
def _waits_recorded() -> Iterator[list[tuple[str, float]]]:
    """Off screen, calls that would wait for a person return at once. Note them instead."""
    waits: list[tuple[str, float]] = []

    def show(*_: Any, block: bool | None = None) -> None:
        if block or (block is None and not sys.modules["matplotlib.pyplot"].isinteractive()):
            waits.append(("plt.show()", np.inf))

    def ask(*_: Any) -> str:
        waits.append(("input()", np.inf))
        return ""

    def sleep(seconds: float) -> None:
        if sys._getframe(1).f_globals.get("__name__") != "subprocess":  # which polls, as for a list of fonts
            waits.append(("time.sleep", seconds))

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(time, "sleep", sleep))
        stack.enter_context(mock.patch("builtins.input", ask))
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            stack.enter_context(mock.patch.object(pyplot, "show", show))
        if cv2 := sys.modules.get("cv2"):
            key = lambda delay=0: waits.append(("cv2.waitKey", delay / 1000 or np.inf)) or -1  # type: ignore[func-returns-value]  # noqa: E731
            stack.enter_context(mock.patch.multiple(cv2, waitKey=key, imshow=lambda *_: None))
        yield waits


class Screening:
    """One render mode, over a few episodes."""

    def __init__(self, lab: Lab, mode: str, waits: list[tuple[str, float]]) -> None:
        self.lab, self.mode, self.waits = lab, mode, waits
        self.pixels = 0
        self.first_shape: tuple[int, ...] | None = None
        self.digests: set[int] = set()
        self.last: tuple[Any, int] | None = None
        self.failed = False

    def fault(self, text: str, episode: Episode | None = None, **details: Any) -> None:
        self.failed = True
        details["place"] = details.get("place") or self.lab.source.last_return("render")
        self.lab.sight("render-broken", self.mode, f"in mode {self.mode!r}, {text}", episode, **details)

    def crash(self, what: str, error: BaseException, episode: Episode | None = None) -> None:
        text = f"{type(error).__name__}: {error!s:.200}"
        if isinstance(error, ImportError | gym.error.DependencyNotInstalled) or NO_SCREEN.search(text):
            self.failed = True
            self.lab.unchecked["render-broken"] = f"mode {self.mode!r} cannot run on this machine ({text})"
        else:
            self.fault(f"{what} raises {text}", episode, place=self.lab.source.raised_at(error))

    def run(self, trials: list[Episode]) -> None:
        lab = self.lab
        try:
            lab.enter("render")
            subject = Subject(lab, render_mode=self.mode)
        except Exception as error:
            return self.crash("the constructor", error)
        seen: set[bytes] = set()
        with subject:
            subject.tampered = True
            for trial in trials:
                if self.failed or self.pixels > PIXELS:
                    break
                shown = self.watch(subject, trial.start(300))
                seen |= {observation.tobytes() for observation in shown.observations}
                self.compare(subject, shown)
        if not self.failed and len(self.digests) == 1 and len(seen) > 5:
            self.fault(
                f"render gives the same frame for {len(seen)} different observations", severity="warning"
            )

    def watch(self, subject: Subject, trial: Episode) -> Episode:
        subject.reset(trial.seed)
        self.frame(subject)
        every = 1
        for number, action in enumerate(trial.actions, 1):
            if self.failed or subject.episode.over:
                break
            if self.mode == "human":
                self.lab.enter("render")  # in this mode, step draws too
            subject.step(action)
            if number % every == 0 or subject.episode.ended:
                size = self.frame(subject)
                every = 1 + size * len(trial.actions) * 2 // PIXELS
        return subject.episode

    def frame(self, subject: Subject) -> int:
        """Draw and judge one frame; return what it cost, in pixels."""
        episode = subject.episode
        if episode.broken:
            return 0
        self.lab.enter("render")
        self.waits[:] = self.waits if self.mode == "human" else []
        try:
            frame = subject.env.render()
        except (Exception, SystemExit) as error:
            self.crash("render", error, episode)
            return 0
        for call, seconds in self.waits:
            if seconds >= (1.0 if self.mode == "human" else 0.005):
                wait = "waits for a person" if seconds == np.inf else f"waits {seconds:g} s a frame"
                place = self.lab.source.find(re.escape(call.rpartition(".")[2].rstrip("()")) + r"\(")
                self.fault(f"render blocks: {call} {wait}", episode, place=place, severity="warning")
        if problem := self.problem(frame):
            self.fault(problem, episode)
        size = max(frame.size // 3 if isinstance(frame, np.ndarray) else 0, 20_000)
        size = max(size, 500_000) if "matplotlib.pyplot" in sys.modules else size
        self.pixels += size
        return size

    def problem(self, frame: Any) -> str | None:
        if self.mode == "human":
            return None
        if self.mode == "ansi":
            text = frame.getvalue() if hasattr(frame, "getvalue") else frame
            if not isinstance(text, str):
                return f"render returns {describe(frame)}, not text"
            self.digests.add(zlib.crc32(text.encode(errors="replace")))
            return None
        if self.mode != "rgb_array":
            return "render returns None" if frame is None and "array" in self.mode else None
        if not isinstance(frame, np.ndarray):
            return f"render returns {describe(frame)}, not an array"
        if frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
            return f"the frame has shape {frame.shape}, not (height, width, 3)"
        if frame.dtype != np.uint8:
            return f"the frame holds {frame.dtype} from {frame.min():g} to {frame.max():g}, not uint8"
        self.first_shape = self.first_shape or frame.shape
        if frame.shape != self.first_shape:
            return (
                f"the frame's shape changes from {self.first_shape} to {frame.shape}, which no video can hold"
            )
        if self.last and zlib.crc32(self.last[0].tobytes()) != self.last[1]:
            return (
                "render overwrites the frame that it returned before, so a recording repeats its last frame"
            )
        self.last = frame, zlib.crc32(frame.tobytes())
        self.digests.add(self.last[1])
        return None

    def compare(self, subject: Subject, shown: Episode) -> None:
        if self.failed or not self.lab.repeatable:
            return
        with Subject(self.lab) as plain:
            unseen = plain.replay(shown)
        if (step := shown.parts_from(unseen)) is None:
            return
        if shown.broken and subject.error:
            return self.crash("stepping", subject.error, shown)
        subject.replay(shown.start(max(step - 1, 0)))
        before = subject.attributes() | self.random_states(subject)
        self.frame(subject)
        changed = [
            attributes.name_of(p)
            for p in attributes.differing(before, subject.attributes() | self.random_states(subject))
        ]
        text = (
            "rendering changes the episode: "
            f"{shown.contrast(unseen, step, self.lab.features.names)} without it"
        )
        text += f". render alters {', '.join(changed[:4])}" if changed else ""
        self.fault(text, shown.start(step), place=self.lab.source.method("render"))

    def random_states(self, subject: Subject) -> dict[attributes.Path, Any]:
        return {(name,): repr(now) for name, now in states_of(self.lab.generators_of(subject.env)).items()}
