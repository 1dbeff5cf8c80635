"""What all probes share: the target, the budget, the episodes played and the faults seen along the way."""

import faulthandler
import inspect
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import IO, Any
from unittest import mock

import gymnasium as gym
import numpy as np

from luban.adapters.legacy import accepts, has_modern_spaces
from luban.adapters.one_slot import OneSlot
from luban.adapters.targets import Target
from luban.doctor.harness.controls import Controls
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.features import Features
from luban.doctor.inspection import attributes
from luban.doctor.inspection.as_written import AsWritten, declares_spaces
from luban.doctor.inspection.freezer import Freezer
from luban.doctor.inspection.global_rng import Ambient, mix
from luban.doctor.inspection.one_seat import OneSeat, is_pettingzoo
from luban.doctor.inspection.shared_state import Commons
from luban.doctor.inspection.source import Source, SourceLine
from luban.doctor.process.job import COMPILE_SECONDS, Assignment
from luban.doctor.process.journal import Journal
from luban.doctor.report.findings import SEVERITIES, Severity

DRAWING = ("graphics", "rendering")  # probes in which any call may draw
NORMALISERS = {"NormalizeObservation": "obs-scale", "NormalizeReward": "reward-scale"}
BUILD_PATIENCE = 3  # importing and building may take this many times as long as any other call
COSTS = {"step": 1, "reset": 3, "copying": 2, "constructor": 10}  # budgets are counted in these, not seconds


class Stop(BaseException):
    """The probe must end now, for the reason given. No `except Exception` may swallow it."""


class OutOfTime(Stop):
    """The probe has had its share of the budget."""


class Halt(Stop):
    """What the probe found makes the work of all later ones meaningless."""


class Inapplicable(Stop):
    """The probe has nothing to examine in this env, however long it is given."""


@dataclass
class Sighting:
    """The first time that a rule was seen broken by one culprit."""

    rule: str
    culprit: str
    text: str
    episode: Episode | None
    severity: Severity = "error"
    place: SourceLine | None = None
    feature: int | None = None  # to name the attribute behind it
    position: int | None = None  # within the tuple that `step` returns, to find the lines behind it


class Watchdog:
    """Ends this process, leaving a traceback in `log`, when one call takes too long."""

    def __init__(self, log: IO[str], patience: float) -> None:
        self._log, self._patience, self._due = log, patience, 0.0
        faulthandler.enable(log)

    def feed(self, now: float) -> None:
        if now > self._due:
            self._due = now + 0.25
            faulthandler.dump_traceback_later(self._patience + 0.25, file=self._log, exit=True)

    def relax(self, compiles: bool = False) -> None:
        self._due = 0.0
        seconds = BUILD_PATIENCE * max(self._patience, 10)
        faulthandler.dump_traceback_later(max(seconds, COMPILE_SECONDS * compiles), file=self._log, exit=True)


@dataclass
class Allowance:
    """True until so many more steps have been spent."""

    lab: "Lab"
    until: int

    def __bool__(self) -> bool:
        return self.lab.spent < self.until


class Lab:
    target: Target
    controls: Controls
    features: Features
    source: Source
    env_class: type  # inside all wrappers
    metadata: dict[str, Any]

    def __init__(self, job: Assignment, journal: Journal, watchdog: Watchdog) -> None:
        self.job, self.journal, self.watchdog = job, journal, watchdog
        self.ambient = Ambient()
        self.commons = Commons([])
        self.steps = self.spent = self.calls = 0
        self.deadline = float("inf")
        self._deadly = {
            "render" if d.probe in DRAWING and d.call != "close" else d.call: d for d in job.deaths
        }
        fatal = [
            death.count for call, death in self._deadly.items() if call not in ("render", "copying", "close")
        ]
        self._fatal_call = min(fatal, default=float("inf"))

        self.sightings: dict[tuple[str, str], Sighting] = {}
        self.unchecked: dict[str, str] = {}  # rule: why it does not apply, or not in full
        self.cut_short: dict[str, Stop] = {}  # rule: what ended its check, while the probe went on
        self.episodes: list[Episode] = []  # from exploring
        self.discoveries: list[Episode] = []  # from searching
        self.feature_sources: dict[int, str] = {}  # the attribute that each feature follows
        self.returns: dict[str, list[float]] = {}  # by policy, over the same seeds
        self.lessons: list[Any] = []  # what `learn` gave, once it has run
        self.info_types: dict[Any, str] = {}

        self.horizon: int | None = None  # the longest episode, if all of them end
        self.is_luban = False
        self.is_vector = False
        self.is_pettingzoo = False
        self.seats = 1
        self.step_seconds, self.is_slow, self.is_slow_to_build = 0.0, False, False
        self.has_masks = False
        self.bare = False  # the wrappers of its id choke on an old-style env
        self.pin = True  # its generators must be set from outside, since it may ignore the seed
        self.renew = False  # its episodes leak into each other, so each gets a new instance
        self.repeatable = True  # a replay gives the same episode
        self.holds_resources = False
        self.freezer: Freezer | None = None  # where a copy continues an episode faithfully

    def enter(self, call: str) -> None:
        """Announce a call into the env."""
        now = time.monotonic()
        self.calls += 1
        if self.calls >= self._fatal_call:
            raise Stop("the env hangs or ends the process")
        if call in self._deadly and call in ("render", "copying"):
            raise Stop(f"{call} {self._deadly[call].cause}")
        if now > self.deadline:
            raise OutOfTime("time ran out")
        self.spent += COSTS.get(call, 0)
        if self.is_luban and self.steps == 0:
            self.watchdog.relax()
        else:
            self.watchdog.feed(now)
        self.journal.enter(call, self.calls)

    def close(self, env: Any) -> Exception | None:
        if "close" in self._deadly or not hasattr(env, "close"):
            return None
        self.watchdog.feed(time.monotonic())
        self.journal.enter("close", self.calls)
        try:
            env.close()
        except Exception as error:
            return error
        finally:
            self.journal.enter("checking", self.calls)
        return None

    def allow(self, steps: float) -> Allowance:
        return Allowance(self, self.spent + int(steps))

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(mix(purpose, self.job.seed))

    def seed(self, number: int) -> int:
        """The seed of one episode. The first is always 0, which careless code takes for no seed."""
        return number and number + 100_000 * self.job.seed

    def build_raw(self, salt: int = 0, clean: bool = True, **options: Any) -> Any:
        """A new instance. `salt` chooses the randomness around it; `clean` undoes what others left behind."""
        self.enter("constructor")
        self.watchdog.relax(compiles=self.is_luban)
        if clean:
            self.commons.restore()
        self.ambient.fix("constructor", salt)
        with self._mode_forced(options.get("render_mode")):
            env = self.target.make_raw(bare=self.bare, **options)
        # Their statistics are meant to outlive an episode, and would keep any from being replayed.
        for layer in attributes.layers(env):
            if rule := NORMALISERS.get(type(layer).__name__):
                layer.update_running_mean, self.unchecked[rule] = False, "a wrapper normalises it"
        return env

    def _mode_forced(self, render_mode: str | None) -> AbstractContextManager[Any]:
        """A factory that takes no render mode may still build a class that does."""
        if (
            render_mode is None
            or isinstance(self.target.creator, type)
            or accepts(self.target.creator, "render_mode")
        ):
            return nullcontext()
        build = self.env_class.__init__  # type: ignore[misc]
        if not accepts(build, "render_mode"):
            raise Inapplicable("its factory takes no render_mode")

        def build_drawn(*arguments: Any, **settings: Any) -> None:
            bound = inspect.signature(build).bind(*arguments, **settings)
            if "render_mode" in bound.signature.parameters:
                bound.arguments["render_mode"] = render_mode
                build(*bound.args, **bound.kwargs)
            else:
                build(*arguments, **settings | {"render_mode": render_mode})

        return mock.patch.object(self.env_class, "__init__", build_drawn)

    def build(self, salt: int = 0, clean: bool = True, **options: Any) -> Any:
        """A new instance that has spaces and steps one copy, but is otherwise as its author left it."""
        return self.view(self.build_raw(salt, clean, **options), options.get("render_mode"))

    def view(self, env: Any, render_mode: str | None = None) -> Any:
        if isinstance(env, gym.vector.VectorEnv):
            return OneSlot(env, slot=0)
        if is_pettingzoo(env):
            return OneSeat(env)
        if (self.bare or not has_modern_spaces(env)) and declares_spaces(env):
            limit = self.target.spec.max_episode_steps if self.target.spec else None
            return AsWritten(env, self.target.settings.get("action_space"), render_mode, limit)
        if self.bare or not has_modern_spaces(env):
            return self.target.modernise(env, render_mode)
        return env

    def sight(
        self, rule: str, culprit: str, text: str, episode: Episode | None = None, **details: Any
    ) -> None:
        known = self.sightings.get((rule, culprit))
        graver = known and SEVERITIES.index(details.get("severity", "error")) < SEVERITIES.index(
            known.severity
        )
        if known is None or graver or (known.episode and known.episode.seed is None):
            start = episode.start(len(episode.actions)) if episode else None
            self.sightings[rule, culprit] = Sighting(rule, culprit, text, start, **details)

    def warn(
        self, rule: str, culprit: str, text: str, episode: Episode | None = None, **details: Any
    ) -> None:
        self.sight(rule, culprit, text, episode, severity="warning", **details)

    def note(
        self, rule: str, culprit: str, text: str, episode: Episode | None = None, **details: Any
    ) -> None:
        self.sight(rule, culprit, text, episode, severity="note", **details)

    def describe(self, feature: int) -> str:
        name, source = self.features.names[feature], self.feature_sources.get(feature)
        return f"{name} ({source})" if source and not name.endswith(")") else name

    def broke(self, *rules: str) -> bool:
        return any(s.rule in rules and s.severity != "note" for s in self.sightings.values())

    def need_episodes(self) -> list[Episode]:
        """The explored episodes that got anywhere."""
        usable = [e for e in self.episodes if len(e) and np.isfinite(e.observations[0]).all()]
        if not usable:
            raise Stop("no episode could be played")
        return usable

    def need_replays(self) -> list[Episode]:
        if not self.repeatable:
            raise Inapplicable("the env does not repeat an episode, even with its generators fixed")
        return self.need_episodes()

    def generators_of(self, env: Any) -> dict[str, Any]:
        return {} if self.is_luban else attributes.generators(attributes.roots(env))
