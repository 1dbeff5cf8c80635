"""Lets a batch answer as a list of single envs would, which is how SB3 and Tianshou address one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from luban.adapters.base import ManyCopies, first_of
from luban.engine.batch import Rows
from luban.engine.inputs import copy_numbers
from luban.engine.interpreter import view_env
from luban.errors import InputError, suggest

Info = dict[str, Any]
SHARED = (
    *("metadata", "render_mode", "spec", "rules", "compiled", "bots", "action_layout"),
    *("action_names", "feature_names", "metric_names", "sensor_ranges"),
)
METHODS = ("get", "set", "configure", "observe", "suggest", "reward_terms", "snapshot", "restore", "render")


class UnknownAttributeError(InputError, AttributeError):
    """The libraries test for an attribute by catching AttributeError."""


def by_copy(values: Any) -> list[Any]:
    """One value for each row of an array or of a dict of arrays, with single numbers as Python's own."""
    if isinstance(values, dict):
        return [
            dict(zip(values, row, strict=True)) for row in zip(*map(by_copy, values.values()), strict=True)
        ]
    return values.tolist() if isinstance(values, np.ndarray) and values.ndim == 1 else list(values)


def scattered(seed: Any, runner: int = 0) -> Any:
    """Moves neighbouring seeds far apart. Copy i adds i to its seed, and RLlib's runner w adds w."""
    if not isinstance(seed, int | np.integer):
        return seed
    return int(np.random.SeedSequence([int(seed), runner]).generate_state(1, np.uint64)[0]) >> 1


class SeparateCopies(ManyCopies):
    spec: Any = None

    def _open_copies(self, *arguments: Any) -> None:
        self._open(*arguments)
        blueprint = self.batch.blueprint
        self.single_observation_space = blueprint.observation.space()
        self.single_action_space = blueprint.action.space()
        self._own_infos = [(key, index) for key, index in self._step_infos if key != "action_mask"]
        self._mask_at = dict(self._step_infos).get("action_mask")

    def _refuse_mixed_actions(self, library: str) -> None:
        if self.action_layout.mixed:
            self._close()
            raise InputError(
                f"{library} cannot take the Dict action of {self.rules.__name__}, which mixes choices and "
                "controls. Train it with `luban train` or RLlib, or declare each control as a luban.Discrete"
            )

    def _infos(self, rows: Rows) -> list[Info]:
        """A dict of its own for each row, with the fields that are reported on every step."""
        infos: list[Info] = [{} for _ in range(len(rows[0]))]
        for key, index in self._own_infos:
            for info, value in zip(infos, by_copy(rows[index]), strict=True):
                info[key] = value
        return infos

    def _add_totals(self, infos: list[Info], rows: Rows, ended: np.ndarray) -> None:
        """Give the infos of the rows `ended` their episodes' totals."""
        for key, index in self._episode_infos:
            for info, value in zip(infos, by_copy(rows[index][ended]), strict=True):
                info[key] = value
        terms = [info.setdefault("reward_terms", {}) for info in infos]
        for key, index in self._term_totals:
            for paid, total in zip(terms, rows[index][ended].tolist(), strict=True):
                paid[key] = total

    def _masks(self, rows: Rows) -> np.ndarray:
        layout = self.action_layout
        if self._mask_at is None:
            return np.ones((len(rows[0]), sum(head.size for head in layout.heads)), bool)
        return layout.independent_masks(rows[self._mask_at])

    def _numbers(self, ids: Any) -> np.ndarray:
        count = self.batch.count
        ids = list(ids) if isinstance(ids, Iterator) else ids
        return np.arange(count) if ids is None else np.asarray(copy_numbers(ids, count, distinct=False))

    def _read(self, name: str, ids: Any) -> list[Any]:
        batch, ids = self.batch, self._numbers(ids)
        if name in ("observation_space", "action_space"):
            return [getattr(self, f"single_{name}")] * len(ids)
        if name in SHARED and name not in batch.blueprint.declarations:
            return [getattr(self, name)] * len(ids)
        if name in batch.blueprint.open_settings:  # as it was set, unless it is drawn from a range
            low, high = batch.get(f"_low_{name}", ids), batch.get(f"_high_{name}", ids)
            return by_copy(np.where(low == high, low, batch.get(name, ids)))
        if self._is_field(name):
            return by_copy(batch.get(name, ids))
        if name in METHODS or callable(getattr(self.rules, name, None)):
            return [
                lambda *args, i=i, **kwargs: self._call_one(name, i, *args, **kwargs) for i in ids.tolist()
            ]
        if hasattr(self.rules, name):
            return [getattr(batch.view(index), name) for index in ids.tolist()]
        raise self._unknown(name)

    def _write(self, name: str, value: Any, ids: Any) -> None:
        if name in self.batch.blueprint.open_settings or name in self.settings:
            self.configure(None if ids is None else self._numbers(ids), **{name: value})
        elif self._is_field(name):
            self.batch.set({name: value}, self._numbers(ids))
        else:
            raise self._unknown(name, "field or setting")

    def _is_field(self, path: str) -> bool:
        return (
            path == "steps" or path.replace("[", ".").partition(".")[0] in self.batch.blueprint.declarations
        )

    def _unknown(self, name: str, kind: str = "attribute") -> Exception:
        known = [*self.batch.blueprint.declarations, *self.batch.blueprint.open_settings]
        return UnknownAttributeError(f"{self.rules.__name__} has no {kind} {name!r}. {suggest(name, known)}")

    def _call_one(self, name: str, index: int, /, *args: Any, **kwargs: Any) -> Any:
        """A method of the single env, or one of the author's own, on one copy."""
        if name == "get":
            return first_of(self.get(args[0] if args else kwargs["name"], index))
        if name in ("set", "snapshot", "restore"):
            return getattr(self, name)(*args, **kwargs, ids=index)
        if name == "configure":
            return self.configure(index, **kwargs)
        if name == "observe":
            rows = self.batch.show(index)
            return first_of(self.observation_in(rows)), first_of(self.info_in(rows, False))
        if name in ("suggest", "reward_terms"):
            return by_copy(getattr(self, name)(*args, **kwargs))[index]
        if name == "render":
            return self.viewer.frame(index) if self.render_mode == "rgb_array" else self._render()
        if name in self.batch.blueprint.hooks or not callable(getattr(self.rules, name, None)):
            raise self._unknown(name, "helper method")
        return self._call_authors(name, index, args, kwargs)

    def _call_authors(self, name: str, index: int, args: tuple, kwargs: dict[str, Any]) -> Any:
        """Runs it as plain Python, and keeps whatever it changes."""
        batch, ids = self.batch, np.array([index])
        before = batch.storage.gather(ids)
        words = before.copy()
        env = (
            view_env(batch.blueprint, words[0])
            if batch.compiled
            else batch._runner.env(batch.storage.words, index)
        )
        result = getattr(env, name)(*args, **kwargs)
        if batch.compiled:
            batch.storage.scatter(ids, words)
        if (batch.storage.gather(ids) != before).any() and not batch.get("_status", ids).any():
            batch.set({}, ids)  # brings the observation, mask and potential up to date
        return result
