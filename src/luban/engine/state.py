"""What a batch holds: seeds, settings and fields, read and written by name or as snapshots."""

import copy
import secrets
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded

from luban.engine.contract import Status
from luban.engine.declared.blueprint import Blueprint
from luban.engine.declared.record import FIRST_LOCAL, NO_LIMIT
from luban.engine.declared.table_views import table_view
from luban.engine.inputs import copy_numbers
from luban.engine.interpreter import view_env
from luban.engine.memory.layout import WORD_BYTES
from luban.engine.memory.snapshot import Snapshot
from luban.engine.memory.storage import Change, Ids, Storage
from luban.errors import InputError
from luban.model.rng import WORD, mix


class State:
    def __init__(
        self, blueprint: Blueprint, count: int, runner: Any, settings: Mapping[str, Any], limit: int | None
    ) -> None:
        self.blueprint, self.count, self._runner = blueprint, count, runner
        self.storage = Storage(blueprint.record, count, runner.lanes)
        self._shared_words = blueprint.record.members[FIRST_LOCAL].offset // WORD_BYTES
        self._status_word = blueprint.record.members["_status"].offset // WORD_BYTES
        self.stream_word = blueprint.record.members["rng"].offset // WORD_BYTES
        self._settings: dict[str, Any] = {}
        self.configure(settings)
        for name in settings:
            self.storage.set(f"_value_{name}", self.storage.get(f"_low_{name}"))
        self.storage.set(FIRST_LOCAL, limit or NO_LIMIT)
        for name, table in blueprint.tables.items():
            self.use_table(name, table)
        self.storage.set("_status", Status.NEEDS_RESET)
        self._seed(None, secrets.randbits(63))
        self.unready = True  # some copy may need a reset

    def use_table(self, name: str, table: np.ndarray) -> None:
        """Let the rules read other rows, which must be C-ordered and have the table's dtype and columns."""
        self.blueprint.tables[name] = table
        self.storage.set(f"_table_{name}", [table.ctypes.data, *table.shape])
        for env in getattr(self._runner, "envs", {}).values():
            vars(env)[name] = table_view(table, self.blueprint.record.tables[name], name)

    def reseed(self, ids: np.ndarray, seeds: np.ndarray) -> None:
        """Start the copies' random streams as these seeds would, and leave their persistent fields."""
        self.storage.set("rng._state", _streams(seeds), ids)

    def require_started(self, ids: Ids) -> None:
        if not self.unready:
            return
        waiting = self.storage.get("_status").astype(np.uint64) >= Status.NEEDS_RESET
        self.unready = bool(waiting.any())
        if (asked := waiting if ids is None else waiting[ids]).any():
            first = asked.argmax() if ids is None else ids[asked.argmax()]
            raise ResetNeeded(f"call reset first: copy {first} has not started, or its last step failed")

    def _seed(self, ids: Ids, seed: Any) -> None:
        ids = np.arange(self.count) if ids is None else ids
        if isinstance(seed, int | np.integer) and seed >= 0:
            seeds = ids.astype(np.uint64) + np.uint64(int(seed) & WORD)
        elif (
            isinstance(seed, list | tuple | np.ndarray)
            and len(seed) == self.count
            and all(map(_is_seed, seed))
        ):
            ids = np.array([index for index in ids if seed[index] is not None], np.int64)
            seeds = np.array([int(seed[index]) & WORD for index in ids], np.uint64)
        else:
            raise InputError(
                f"a seed is a whole number from 0 up, or a list with one for each copy, not {seed!r:.80}"
            )
        record = self.blueprint.record
        # Persistent fields lie between the episodic ones and the stream; a seed must fix them too.
        first, stream = record.episodic_bytes // WORD_BYTES, self.stream_word
        rows = np.empty((len(ids), stream + 1 - first), np.int64)
        rows[:, :-1] = np.frombuffer(record.defaults.tobytes(), np.int64)[first:stream]
        rows[:, -1] = _streams(seeds)
        self.storage.scatter(ids, rows, first)

    @property
    def settings(self) -> Mapping[str, Any]:
        """The settings as last given, and the constants."""
        return MappingProxyType({**self._settings, **self.blueprint.constants})

    def configure(self, settings: Mapping[str, Any], ids: Any = None) -> None:
        """Change settings, from each copy's next episode on."""
        ids = copy_numbers(ids, self.count)
        for name, (low, high) in self._ends(settings, ids).items():
            self.storage.set(f"_low_{name}", low, ids)
            self.storage.set(f"_high_{name}", high, ids)
        self.storage.set("_redraw", True, ids)
        self._settings |= settings if ids is None else {}

    def _ends(self, settings: Mapping[str, Any], ids: Ids = None) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        self.blueprint.check_setting_names(settings)
        copies = self.count if ids is None else len(ids)
        return {name: self.blueprint.settings[name].ends(value, copies) for name, value in settings.items()}

    def get(self, name: str, ids: Any = None) -> Any:
        """A field, or the value that a setting has in this episode, with one row for each copy."""
        blueprint, ids = self.blueprint, copy_numbers(ids, self.count, distinct=False)
        rows = range(self.count) if ids is None else ids
        if name in blueprint.record.objects:
            return [self._runner.objects(self.storage, int(index))[name] for index in rows]
        if name in blueprint.record.constants or name in blueprint.tables:
            return [{**blueprint.record.constants, **blueprint.tables}[name]] * len(rows)
        is_hidden_setting = name in blueprint.settings and name not in blueprint.record.members
        return self.storage.get(f"_value_{name}" if is_hidden_setting else name, ids)

    def _changes(self, fields: Mapping[str, Any], ids: Ids) -> list[Change]:
        blueprint = self.blueprint
        for name in fields:
            if name in blueprint.settings or name in blueprint.record.constants or name in blueprint.tables:
                raise InputError(
                    f"{name} is not a field. Pass it to make(...) or, if it is a setting, to configure(...)"
                )
        return [self.storage.change(name, value, ids) for name, value in fields.items()]

    def last_terms(self) -> dict[str, np.ndarray]:
        """What each term paid in the last step, weight included, by copy and seat."""
        paid = {term: (self.get(term).T * self.get(f"{term}_weight")).T for term in self.blueprint.terms}
        paid |= {"shaping": self.get("_shaped")} if self.blueprint.shaped else {}
        if self.blueprint.has_bot_seats:
            return {
                name: values[np.arange(self.count), self.get("_value_seat")] for name, values in paid.items()
            }
        return paid

    def clipped(self) -> dict[str, int]:
        """How many readings of each observed field have been outside its range."""
        if not self.blueprint.mode.count_clipped:
            raise InputError("make the env with count_clipped=True to count clipped readings")
        counts = self.get("_clipped").sum(axis=0).tolist()
        return {
            sensor.name: count
            for sensor, count in zip(self.blueprint.observation.sensors, counts, strict=True)
        }

    def view(self, index: int) -> Any:
        """An instance of the author's class that holds a copy of one copy's state."""
        env = view_env(self.blueprint, self.storage.gather(np.array([index]))[0])
        vars(env).update(self._runner.objects(self.storage, index) if self.blueprint.objects else {})
        return env

    def words_of_first(self, count: int) -> np.ndarray:
        """What a snapshot of the first copies would hold."""
        storage = self.storage
        if storage.lanes == 1:
            return storage.words[:count, : self._shared_words, 0].copy()
        return storage.gather(np.arange(count), 0, self._shared_words)

    def load(self, words: np.ndarray, streams: np.ndarray) -> None:
        """The reverse of `words_of_first`, with no checks, and with other random streams."""
        storage, count = self.storage, len(words)
        if storage.lanes == 1:
            storage.words[:count, : self._shared_words, 0] = words
            storage.words[:count, self.stream_word, 0] = streams
        else:
            storage.scatter(np.arange(count), words)
            storage.scatter(np.arange(count), streams[:, None], self.stream_word)

    def snapshot(self, ids: Any = None) -> Snapshot:
        ids = copy_numbers(ids, self.count, distinct=False)
        objects = None
        if self.blueprint.objects:
            rows = range(self.count) if ids is None else ids.tolist()
            objects = [_copied(self._runner.objects(self.storage, index)) for index in rows]
        return Snapshot(
            self.blueprint.signature,
            self.blueprint.saved_layout,
            self.storage.gather(ids, 0, self._shared_words),
            objects,
        )

    def restore(self, snapshot: Snapshot, ids: Any = None) -> None:
        """Put saved copies back. A snapshot of one copy fills all of `ids`."""
        ids = copy_numbers(ids, self.count)
        rows = range(self.count) if ids is None else ids
        if not isinstance(snapshot, Snapshot):
            raise InputError(f"restore takes a snapshot, not a {type(snapshot).__name__}")
        if snapshot.signature != self.blueprint.signature or snapshot.words.shape[1:] != (
            self._shared_words,
        ):
            raise InputError(
                f"this snapshot is of {snapshot.signature}, not {self.blueprint.signature}: "
                "the class, its fields or its constants differ"
            )
        if len(snapshot) not in (1, len(rows)):
            raise InputError(f"the snapshot holds {len(snapshot)} copies, which cannot fill {len(rows)}")
        self.storage.scatter(ids, snapshot.words)
        for row, index in enumerate(rows if snapshot.objects else ()):
            assert snapshot.objects
            vars(self._runner.env(self.storage.words, int(index))).update(
                _copied(snapshot.objects[row % len(snapshot)])
            )
        # More than the two ending flags is an address, which means nothing outside the process that failed.
        if np.count_nonzero(snapshot.words[:, self._status_word] >> 2):
            statuses = self.storage.get("_status", ids).astype(np.uint64)
            self.storage.set("_status", np.minimum(statuses, int(Status.NEEDS_RESET)), ids)
            self.unready = True


def _streams(seeds: np.ndarray) -> np.ndarray:
    return mix(mix(seeds.astype(np.uint64)) + np.uint64(1)).view(np.int64)


def _is_seed(seed: Any) -> bool:
    return seed is None or (isinstance(seed, int | np.integer) and int(seed) >= 0)


def _copied(objects: dict[str, Any]) -> dict[str, Any]:
    try:
        return copy.deepcopy(objects)
    except Exception as error:
        raise InputError(f"the object fields ({', '.join(objects)}) cannot be copied: {error}") from error
