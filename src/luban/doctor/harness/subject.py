"""One instance under examination. Every call to it is announced, audited and recorded."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from luban.adapters.legacy import call_reset
from luban.doctor.harness import audit
from luban.doctor.harness.controls import label
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.lab import Lab
from luban.doctor.inspection import attributes
from luban.doctor.inspection.fields import Fields
from luban.doctor.inspection.global_rng import mix, reseed, states_of
from luban.doctor.inspection.source import OBSERVATION

Policy = Callable[["Subject"], np.ndarray]


@dataclass
class Bookmark:
    """A moment of an episode to come back to: by a saved copy where that is faithful, or else by replay."""

    episode: Episode
    mask: np.ndarray | None
    tables: np.ndarray | None
    saved: Any


class Subject:
    def __init__(self, lab: Lab, salt: int = 0, env: Any = None, **options: Any) -> None:
        self.lab, self.salt, self._options = lab, salt, options
        self._adopt(lab.build(salt, **options) if env is None else env)
        self.episode = Episode(None)
        self.mask: np.ndarray | None = None
        self.tables: np.ndarray | None = None  # a Luban env's mask, where it has several heads
        self.seen: Any = None  # the last observation, as it was returned
        self.info: dict[Any, Any] = {}
        self.watchful = False  # also watch the generators, the reward terms and what was handed over
        self.tampered = False  # its state was set from outside, so what it does is not its fault
        self.may_renew = env is None
        self.pin = lab.pin
        self.error: BaseException | None = None
        self._used = False
        self._handed: deque[tuple[str, Any, Any]] = deque(maxlen=4)
        self._pinned: dict[str, Any] = {}

    def _adopt(self, env: Any) -> None:
        layers = attributes.layers(env)
        self.env, self.inner = env, layers[0]
        self._masker = next(
            (layer.action_masks for layer in layers[::-1] if hasattr(layer, "action_masks")), None
        )

    def __enter__(self) -> "Subject":
        return self

    def __exit__(self, *_: object) -> None:
        self.lab.close(self.env)

    def complain(self, rule: str, culprit: str, text: str, **details: Any) -> None:
        if not self.tampered:
            if rule.startswith("obs-") or "feature" in details:
                details.setdefault("position", OBSERVATION)
            self.lab.sight(rule, culprit, text, self.episode, **details)

    def reset(self, seed: int | None, policy: str = "") -> Episode:
        lab = self.lab
        if lab.renew and self.may_renew and self._used and seed is not None:
            lab.close(self.env)
            self._adopt(lab.build(self.salt, **self._options))
        self._used = True
        self.episode = episode = Episode(seed, policy)
        lab.journal.begin(seed, [])
        lab.enter("reset")
        self._pinned = {}
        if seed is not None:
            lab.ambient.fix(seed, self.salt)
            if self.pin:
                self._pin(seed)
        if self.watchful:
            self._before = self._random_states()
        try:
            result = call_reset(self.env, seed)
        except (Exception, SystemExit) as error:
            self._crash("reset", error)
        else:
            self._receive(*audit.reset_result(result, lab.features.space, self.complain), "reset")
        return episode

    def _pin(self, seed: int) -> None:
        """Set the env's own generators from the seed, in case it does not."""
        for name, generator in self.lab.generators_of(self.env).items():
            if name.endswith(".np_random"):  # made on first use, so a new instance would have none to set
                self._forget(generator)
            else:
                reseed(generator, mix(name, seed, self.salt))
                self._pinned[name] = generator

    def _forget(self, generator: Any) -> None:
        for _, owner in attributes.walk(attributes.roots(self.env)):
            if isinstance(owner, gym.Env | gym.Space) and getattr(owner, "_np_random", None) is generator:
                owner._np_random = None
        reseed(generator, mix(self.episode.seed, self.salt))  # it may be known by other names too

    def step(self, vector: np.ndarray) -> None:
        lab, episode = self.lab, self.episode
        if self.mask is not None:
            vector = lab.controls.legalise(vector, self.mask)
        action = lab.controls.build(vector)
        lab.steps += 1
        lab.journal.act(len(episode.actions), vector, lab.steps)
        lab.enter("step")
        episode.actions.append(vector)
        if self.watchful and not isinstance(action, np.generic):
            self._handed.append(("action", action, audit.fingerprint(action)))
        try:
            raw = self.env.step(action)
        except (Exception, SystemExit) as error:
            self._crash("step", error)
            return
        if (result := audit.step_result(raw, self.complain)) is None or not math.isfinite(result[1]):
            episode.broken = True
            return
        observation, reward, episode.terminated, episode.truncated, info = result
        episode.rewards.append(
            self._without_shaping(reward, info.get("reward_terms", {})) if lab.is_luban else reward
        )
        if info and isinstance(
            success := info.get("is_success", info.get("success")), int | float | np.generic
        ):
            episode.success = bool(success)
        self._receive(observation, info, "step")

    def _without_shaping(self, reward: float, totals: dict[str, Any]) -> float:
        episode = self.episode
        if self.watchful:
            episode.terms = {name: float(total) for name, total in totals.items()}
        if "shaping" not in totals:
            return reward
        terms = self.inner.reward_terms()
        shaping = float(terms.pop("shaping"))
        episode.shaping += shaping
        task = float(sum(terms.values()))
        # The sum of the terms is exact, but knows nothing of clipping or of wrappers.
        return task if math.isclose(task + shaping, reward, rel_tol=1e-4, abs_tol=1e-5) else reward - shaping

    def _receive(self, observation: Any, info: dict[Any, Any], call: str) -> None:
        lab, episode = self.lab, self.episode
        vector, self.seen, self.info = None, observation, info
        if observation is not None or call == "step":
            vector = lab.features.read(observation, self.complain)
        if vector is None:
            vector = np.full(lab.features.size, np.nan)
        elif not math.isfinite(vector.sum()):
            episode.broken = True
        episode.observations.append(vector)
        if self.watchful:
            for name, value, before in self._handed:
                if (now := audit.fingerprint(value)) != before:
                    self._overwritten(name, value, before, now, call)
            self._handed.append(("obs", observation, audit.fingerprint(observation)))
        if info and not self.tampered and not (lab.is_luban and not self.watchful):
            audit.check_info(info, episode.ended, lab.info_types, self.complain)
            if self.watchful:
                self._handed.append(("info", info, audit.fingerprint(info)))
        self.mask = None
        if (lab.controls.heads or lab.is_luban) and not episode.over:
            self._read_mask(observation, info)

    def _read_mask(self, observation: Any, info: dict[Any, Any]) -> None:
        lab = self.lab
        if lab.is_luban and len(lab.controls.heads) != 1:  # its heads may depend on each other
            self.tables = info.get("action_mask")
            return
        try:
            masker = None if lab.is_luban else self._masker
            self.mask = audit.read_mask(masker, observation, info, lab.controls.heads, self.complain)
        except Exception as error:
            text = f"reading the mask raises {type(error).__name__}: {error}"
            self.complain("action-mask", "action_masks()", text, place=lab.source.raised_at(error))
        lab.has_masks |= self.mask is not None

    def _overwritten(self, name: str, value: Any, before: Any, now: Any, call: str) -> None:
        lab = self.lab
        if isinstance(before, dict) and (keys := [key for key in before if before[key] != now.get(key)]):
            name, part = label(name, (keys[0],)), value.get(keys[0])
            value = part if isinstance(part, np.ndarray | list | dict) else value
        if name.startswith("action"):
            self.complain("action-mutated", name, f"{call} overwrites the caller's {name}")
        elif ("obs-aliasing", name) not in lab.sightings:
            parts = [value, *value] if isinstance(value, tuple) else [value]
            holders = (
                attributes.name_of(path)
                for path, held in attributes.walk(attributes.roots(self.env) | lab.commons.roots())
                if any(_overlap(held, part) for part in parts)
            )
            holder = next(holders, "a buffer that the env keeps")
            text = f"the {name} handed out shares memory with {holder}, and a later {call} overwrites it"
            severity = "error" if name.startswith("obs") else "warning"
            self.complain("obs-aliasing", name, text, severity=severity, position=0 if name[0] == "o" else 4)

    def _crash(self, call: str, error: BaseException) -> None:
        self.episode.broken, self.error = True, error
        place = self.lab.source.raised_at(error)
        text = f"raises {type(error).__name__}: {error!s:.200}"
        culprit = f"{type(error).__name__} at {place.line if place else call}"
        if call == "reset":
            self.complain("reset-crash", culprit, f"reset {text}", place=place)
        else:
            action = self.lab.controls.show(self.episode.actions[-1])
            self.complain("action-crash", culprit, f"step with the valid action {action} {text}", place=place)

    def roots(self) -> dict[str, Any]:
        return {"self": Fields(self.inner)} if self.lab.is_luban else attributes.roots(self.env)

    def attributes(self) -> dict[attributes.Path, Any]:
        return attributes.values(self.roots())

    def _random_states(self) -> dict[str, Any]:
        ambient = self.lab.ambient
        return states_of(self._pinned) | ambient.states() | {"entropy": ambient.entropy_draws}

    def play(self, seed: int | None, policy: Policy, limit: int, name: str = "") -> Episode:
        episode = self.reset(seed, name)
        self.go_on(policy, limit)
        if self.watchful:
            episode.stray = [
                key for key, now in self._random_states().items() if now != self._before.get(key, now)
            ]
        return episode

    def go_on(self, policy: Policy, limit: int) -> Episode:
        """Play until the episode is over or has `limit` steps."""
        episode = self.episode
        while not episode.over and len(episode.rewards) < limit:
            self.step(policy(self))
        return episode

    def follow(self, actions: Iterable[np.ndarray]) -> Episode:
        for action in actions:
            if self.episode.over:
                break
            self.step(action)
        return self.episode

    def replay(self, episode: Episode) -> Episode:
        self.reset(episode.seed, episode.policy)
        return self.follow(episode.actions)

    def bookmark(self) -> Bookmark:
        saved = None
        if self.lab.freezer:
            self.lab.enter("copying")
            saved = self.lab.freezer.freeze(self.env)
        return Bookmark(self.episode.copy(), self.mask, self.tables, saved)

    def go_to(self, bookmark: Bookmark) -> None:
        if bookmark.saved is None or self.lab.freezer is None:
            self.replay(bookmark.episode)
            return
        self.lab.enter("copying")
        self._adopt(self.lab.freezer.thaw(bookmark.saved, self.env))
        self.episode, self.mask, self.tables = bookmark.episode.copy(), bookmark.mask, bookmark.tables
        self.lab.journal.begin(self.episode.seed, self.episode.actions)


def _overlap(held: Any, value: Any) -> bool:
    if isinstance(held, np.ndarray) and isinstance(value, np.ndarray):
        return bool(np.may_share_memory(held, value))
    return held is value and isinstance(value, list | dict)
