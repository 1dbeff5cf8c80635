"""What every view of a batch offers beside its own `reset` and `step`."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from luban.adapters.attributes import RulesAttributes
from luban.adapters.discount import DiscountFollower
from luban.engine.batch import Batch, Rows
from luban.engine.contract import Status
from luban.engine.memory.snapshot import Snapshot
from luban.errors import InputError, suggest
from luban.model.actions import ActionLayout
from luban.model.env import Env
from luban.model.fields import Range

if TYPE_CHECKING:
    from luban.render.viewer import Viewer

RENDER_MODES = ["human", "rgb_array"]
REWARD, TERMINATED, TRUNCATED, ENDED, FIRST_OBSERVED = range(5)  # positions in a batch's rows
Rules = type[Env] | str  # a class, or `module:Class`


def class_of(rules: Rules) -> type[Env]:
    return resolve_name(rules) if isinstance(rules, str) else rules


class BatchView(RulesAttributes):
    batch: Batch
    render_mode: str | None
    _follower: DiscountFollower | None = None

    def _open(self, rules: Rules, count: int, render_mode: str | None, options: dict[str, Any]) -> None:
        if render_mode not in (None, *RENDER_MODES):
            raise InputError(
                f"there is no render mode {render_mode!r}. {suggest(render_mode or '', RENDER_MODES)}"
            )
        self.batch, self.render_mode = Batch(class_of(rules), count, **options), render_mode
        blueprint = self.batch.blueprint
        if blueprint.shaped and "discount" not in options:
            self._follower = DiscountFollower(self.batch)
        self.metadata = {
            "render_modes": RENDER_MODES,
            "render_fps": blueprint.cls.fps,
            "name": blueprint.cls.__name__,
        }
        positions = {column.name: index for index, column in enumerate(blueprint.outputs)}
        self._step_infos, self._episode_infos, self._term_totals = (
            [(column.key, positions[column.name]) for column in columns]
            for columns in (blueprint.step_infos, blueprint.episode_infos, blueprint.term_totals)
        )
        self._keys = (
            [part.key for part in blueprint.observation.parts] if blueprint.observation.is_dict else None
        )
        if render_mode == "human":
            self.viewer.open_window()

    def observation_in(self, rows: Rows) -> Any:
        return (
            dict(zip(self._keys, rows[FIRST_OBSERVED:], strict=False)) if self._keys else rows[FIRST_OBSERVED]
        )

    def info_in(self, rows: Rows, with_totals: bool) -> dict[str, Any]:
        """The info of every step and, on request, each episode's totals so far."""
        info: dict[str, Any] = {key: rows[index] for key, index in self._step_infos}
        if with_totals:
            info |= {key: rows[index] for key, index in self._episode_infos}
            info["reward_terms"] = {key: rows[index] for key, index in self._term_totals}
        return info

    @property
    def rules(self) -> type[Env]:
        return self.batch.blueprint.cls

    @property
    def compiled(self) -> bool:
        return self.batch.compiled

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.batch.settings

    @property
    def bots(self) -> list[str]:
        return self.batch.blueprint.bots

    @property
    def action_layout(self) -> ActionLayout:
        return self.batch.blueprint.action

    @property
    def action_names(self) -> list[str]:
        return self.action_layout.names

    @property
    def metric_names(self) -> list[str]:
        return self.batch.blueprint.metrics

    @property
    def feature_names(self) -> Any:
        """A name for each number of the observation: a list or, for a `Dict`, a dict of lists."""
        layout = self.batch.blueprint.observation
        return layout.by_part([part.names for part in layout.parts])

    @property
    def sensor_ranges(self) -> Any:
        """For each feature, the range it is clipped to and whether it is then scaled to [-1, 1]."""
        layout = self.batch.blueprint.observation
        return layout.by_part([part.ranges for part in layout.parts])

    def configure(self, ids: Any = None, /, **settings: Any) -> None:
        """Change settings of all copies or of `ids`, from each copy's next episode on."""
        self.batch.configure(settings, ids)
        if "discount" in settings:
            self._follower = None

    def _assign(self, name: str, value: Any) -> None:
        """At once, as on an ordinary env. A range and a game's seating wait for the next episode."""
        batch, blueprint = self.batch, self.batch.blueprint
        if name in blueprint.settings or name in blueprint.constants or name in blueprint.tables:
            self.configure(**{name: value})
            if isinstance(value, Range) or (blueprint.seats > 1 and name in ("seat", "opponent")):
                return
            batch.storage.set(f"_value_{name}", batch.storage.get(f"_low_{name}"))
            if len(playing := np.flatnonzero(batch.get("_status") == Status.RUNNING)):
                batch.set({}, playing)  # brings the observation, mask and potential up to date
        elif name in blueprint.declarations:
            batch.set({name: value})
        else:
            raise InputError(
                f"{name} is part of the class {blueprint.cls.__name__}, so the rules "
                "would not see a new value. "
                "Declare it with luban.setting, or change it in a subclass"
            )

    def _follow_trainer(self) -> None:
        if self._follower:
            self._follower.before_reset(self.batch)

    def clipped(self) -> dict[str, int]:
        """How many readings of each field were outside its range. Needs `count_clipped=True`."""
        return self.batch.clipped()

    def snapshot(self, ids: Any = None) -> Snapshot:
        return self.batch.snapshot(ids)

    def restore(self, snapshot: Snapshot, ids: Any = None) -> None:
        self.batch.restore(snapshot, ids)

    def legal_actions(self, rng: np.random.Generator) -> Any:
        """A uniformly random legal action for each copy."""
        blueprint = self.batch.blueprint
        masks = self.info_in(self.batch.show(), False)["action_mask"] if blueprint.masked else None
        return blueprint.action.sample(rng, (self.batch.count, *blueprint.lead), masks)

    @cached_property
    def viewer(self) -> "Viewer":
        from luban.render.viewer import Viewer

        return Viewer(self.batch)

    def _render(self) -> Any:
        """The first copy's frame in `rgb_array` mode. In `human` mode it goes to the window."""
        if self.render_mode == "human":
            self.viewer.show()
        return self.viewer.frame() if self.render_mode == "rgb_array" else None

    def _close(self) -> None:
        if "viewer" in vars(self):
            vars(self).pop("viewer").close()
        if "batch" in vars(self):
            self.batch.close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "viewer"}


class ManyCopies(BatchView):
    """The tools of a view whose arrays have one row for each copy."""

    def get(self, name: str, ids: Any = None) -> Any:
        """A field such as `x` or `minions[2].hp`, or the value that a setting has in this episode."""
        return self.batch.get(name, ids)

    def set(self, name: str, value: Any, ids: Any = None) -> None:
        self.batch.set({name: value}, ids)

    def clone(self, source: Any, ids: Any = None) -> None:
        """Make `ids` (or all copies) exact copies of `source`, random stream included."""
        self.batch.restore(self.batch.snapshot(source), ids)

    def observe(self) -> tuple[Any, dict[str, Any]]:
        """The observation and info of the present state, as after `set` or `restore`."""
        rows = self.batch.show()
        return self.observation_in(rows), self.info_in(rows, False)

    def suggest(self, bots: Any) -> Any:
        """The actions that a bot, or one bot for each copy, would take now."""
        return self.batch.suggest(bots)

    def reward_terms(self) -> dict[str, np.ndarray]:
        """What each term paid in the last step."""
        return self.batch.last_terms()

    def restart(self, rows: Rows, ids: np.ndarray) -> Iterable[Any]:
        """Reset `ids`, put their first observations and infos into `rows`, and give their last ones."""
        fresh, parts = (
            self.batch.restart(ids),
            range(FIRST_OBSERVED, FIRST_OBSERVED + len(self.batch.blueprint.observed)),
        )
        last = [rows[index][ids] for index in parts]
        for index in (*parts, *(index for _, index in self._step_infos)):
            rows[index][ids] = fresh[index]
        if self._keys:
            return [dict(zip(self._keys, values, strict=True)) for values in zip(*last, strict=True)]
        return last[0]

    def _reset(self, seed: Any, options: Mapping[str, Any] | None) -> Rows:
        self._follow_trainer()
        fields, count = dict(options or {}), self.batch.count
        mask = fields.pop("reset_mask", None)
        if mask is None:
            return self.batch.reset(None, seed, fields)
        if np.shape(mask) != (count,) or np.asarray(mask).dtype != bool:
            raise InputError(f"reset_mask must be an array of {count} booleans")
        ids = np.flatnonzero(mask)
        return self.batch.overlay(ids, self.batch.reset(ids, seed, fields))


def first_of(value: Any) -> Any:
    """The first row of an array, or of each array in a dict, with single numbers as Python's own."""
    if isinstance(value, dict):
        return {key: first_of(item) for key, item in value.items()}
    return value[0].item() if isinstance(value[0], np.generic) else value[0]
