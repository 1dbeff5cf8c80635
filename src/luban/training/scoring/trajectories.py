"""Records every step of a measurement: the state that a player met, what it did, and what came of it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from luban.engine.memory.layout import WORD_BYTES
from luban.errors import InputError
from luban.model.fields import Role
from luban.spaces.leaves import Arrays, Leaf
from luban.training.policies.policy import Player
from luban.training.stepping.stepper import Stepper

MOST_BYTES = 4 << 30
MOST_COLUMNS = 256  # of one field or part of an observation; a larger one is left out
Columns = dict[str, Any]


class Recorder:
    """Stands in for a player. A Luban class is recorded by its fields, and any other by its observation."""

    def __init__(self, player: Player, episodes: int) -> None:
        self.player, self.episodes = player, episodes

    def attach(self, stepper: Stepper) -> None:
        self.stepper, self.batch = (
            stepper,
            getattr(stepper.inner, "batch", None) if stepper.metric_names is not None else None,
        )
        stepper.watcher = self._after
        self._parts: dict[Any, list[np.ndarray]] = defaultdict(list)
        self._bytes = 0
        self._before: list[str] = []
        self._later: dict[str, str] = {}  # by column: the fields that are read after the step
        if self.batch:
            self._choose_fields(self.batch.blueprint)

    def act(self, obs: Arrays, mask: np.ndarray | None, acting: np.ndarray | None = None) -> Any:
        stepper = self.stepper
        assert stepper.schedule
        ids = self._ids = np.flatnonzero(stepper.schedule.numbers < self.episodes)
        self._keep("episode", stepper.schedule.numbers[ids])
        self._keep("step", stepper.lengths[ids])
        if self.batch:  # before the player acts, as a bot may change fields
            for span in self._spans:
                self._keep(span, self.batch.storage.gather(ids, *span))
        action = self.player.act(obs, mask, acting)
        if not self.batch:
            self._keep_leaves("observation", stepper.interface.observations, obs)
            self._keep_leaves("action", stepper.interface.actions, stepper.decoded(action))
        return action

    def reset(self, rows: Any = None) -> None:
        self.player.reset(rows)

    def columns(self) -> Columns:
        """In the order of episodes and steps."""
        numbers = {name: np.concatenate(self._parts[name]) for name in ("episode", "step")}
        lengths = np.bincount(numbers["episode"])
        places = (np.cumsum(lengths) - lengths)[numbers["episode"]] + numbers["step"]
        whole = {name: _in_order(self._parts.pop(name), places) for name in list(self._parts)}
        columns: Columns = {name: whole.pop(name) for name in numbers}
        if self.batch:
            words = {span: whole.pop(span) for span in self._spans}
            for path in self._before:
                columns |= self._field(path, words)
            if (windows := self.batch.blueprint.windows) and (
                times := getattr(self.batch.blueprint.whole_tables[windows.table], "times", None)
            ):
                columns = (
                    dict(list(columns.items())[:2])
                    | {"time": times.local.take(columns[windows.field], mode="clip")}
                    | columns
                )
        for name, values in whole.items():
            scalar = self.batch.storage.place(self._later[name]).scalar if name in self._later else None  # type: ignore[union-attr]
            columns |= {key: _labelled(column, scalar) for key, column in _spread(name, values)}
        return columns

    def _choose_fields(self, blueprint: Any) -> None:
        storage = self.batch.storage  # type: ignore[union-attr]
        for path in blueprint.field_paths:
            if np.prod(storage.place(path).shape) > MOST_COLUMNS:
                continue
            if blueprint.declarations[path.partition(".")[0]].field.role is Role.STATE:
                self._before.append(path)
            else:
                self._later[path] = path
        self._before += [name for name in blueprint.settings if name in blueprint.declarations]
        seat = "_actions" if blueprint.seats == 1 else None
        for head in blueprint.action.heads if seat else ():
            self._later["action" if blueprint.action.bare else f"action.{head.name}"] = (
                f"_actions.{head.name}"
            )
        episodic = blueprint.record.episodic_bytes // WORD_BYTES
        places = [storage.place(path) for path in self._before]
        groups = [[p for p in places if (p.first < episodic) == is_episodic] for is_episodic in (True, False)]
        self._spans = [(min(p.first for p in group), max(p.last for p in group)) for group in groups if group]

    def _after(
        self, stepper: Stepper, info: Mapping[str, Any], reward: np.ndarray, ended: np.ndarray
    ) -> np.ndarray:
        ids, shaping = self._ids, 0.0
        if self.batch:
            for name, path in self._later.items():
                self._keep(name, self.batch.storage.get(path, ids))
            terms = self.batch.last_terms()
            shaping = terms.pop("shaping", 0.0)
            for name, paid in terms.items():
                self._keep(f"reward.{name}", paid[ids])
        self._keep("reward", (reward - shaping)[ids])
        return reward

    def _keep_leaves(self, whole: str, leaves: tuple[Leaf, ...], parts: Arrays) -> None:
        for leaf, part in zip(leaves, parts, strict=False):
            if leaf.size <= MOST_COLUMNS:
                self._keep(".".join([whole, *map(str, leaf.path)]), part[self._ids])

    def _keep(self, name: Any, values: np.ndarray) -> None:
        self._parts[name].append(values)
        self._bytes += values.nbytes
        if self._bytes > MOST_BYTES:
            raise InputError(
                f"these trajectories would need over {MOST_BYTES >> 30} GiB. Record fewer episodes"
            )

    def _field(self, path: str, words: dict[tuple[int, int], np.ndarray]) -> Columns:
        """Each number of a field, as a view of the word that holds it."""
        place = self.batch.storage.place(path)  # type: ignore[union-attr]
        (first, _), rows = next(pair for pair in words.items() if pair[0][0] <= place.first < pair[0][1])
        shape, strides = (len(rows), *place.shape), (rows.strides[0], *place.strides)
        values = np.ndarray(
            shape, place.scalar.dtype, rows, (place.first - first) * WORD_BYTES + place.offset, strides
        )
        return {
            self._name(path, index): _labelled(values[:, *index], place.scalar)
            for index in np.ndindex(place.shape)
        }

    def _name(self, path: str, index: tuple[int, ...]) -> str:
        """As `get` takes it, such as `vans[2].need_kwh`."""
        kind, steps = self.batch.blueprint.record, []  # type: ignore[union-attr]
        for step in path.split("."):
            kind = kind.members[step].kind
            depth, kind = len(getattr(kind, "shape", ())), getattr(kind, "item", kind)
            steps.append(step + (str(list(index[:depth])) if depth else ""))
            index = index[depth:]
        return ".".join(steps)


def _in_order(parts: list[np.ndarray], places: np.ndarray) -> np.ndarray:
    """Each part is let go as soon as it is in place."""
    whole, end = np.empty((len(places), *parts[0].shape[1:]), parts[0].dtype), len(places)
    while parts:
        part = parts.pop()
        whole[places[end - len(part) : end]], end = part, end - len(part)
    return whole


def _spread(name: str, values: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    for index in np.ndindex(values.shape[1:]):
        yield name + (str(list(index)) if index else ""), values[:, *index]


def _labelled(column: np.ndarray, scalar: Any) -> Any:
    if not (scalar and scalar.enum):
        return column
    import pandas as pd

    return pd.Categorical(column, [member.value for member in scalar.enum]).rename_categories(
        [member.name for member in scalar.enum]
    )
