"""Any number of copies of one class: reset by ids and step by ids."""

import copy
import math
import secrets
from collections.abc import Mapping
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
import psutil
from gymnasium.error import ResetNeeded

from luban.engine import faults
from luban.engine.blueprint import Blueprint, Mode
from luban.engine.buffers import Outputs
from luban.engine.glue import Op, write_glue
from luban.engine.inputs import action_columns, actions_from, copy_numbers
from luban.engine.interpreter import Interpreter, view_env
from luban.engine.layout import WORD_BYTES
from luban.engine.root import FIRST_LOCAL, NO_LIMIT, Status
from luban.engine.runner import Flag, Result, order
from luban.engine.snapshot import Snapshot
from luban.engine.storage import Change, Ids, Storage
from luban.engine.threads import Team
from luban.errors import InputError, suggest
from luban.model.env import Env
from luban.model.rng import WORD, mix

GIL_FREE_BYTES = 1 << 20  # with less state than this, a call is over before another thread could use the time
Rows = list[np.ndarray]  # one array for each of `Blueprint.outputs`


class Batch:
    """Holds the copies. Methods that take `ids` return rows for those copies only; None means all."""

    def __init__(
        self,
        cls: type[Env],
        count: int,
        *,
        solo: bool = True,
        compiled: bool = True,
        threads: int = 1,
        max_episode_steps: int | None = None,
        count_clipped: bool = False,
        strict_masks: bool = False,
        **values: Any,
    ) -> None:
        for name, number in ("num_envs", count), ("threads", threads):
            if not isinstance(number, int | np.integer) or number < 1:
                raise InputError(f"{name} must be a whole number from 1 up, not {number!r}")
        plan = self.plan = Blueprint(cls, values, Mode(solo, count_clipped, strict_masks))
        self.count, self.compiled = int(count), bool(compiled and cls.compiled)
        self.limit = _step_limit(plan, max_episode_steps)
        self._options = {"solo": solo, "compiled": compiled, "threads": threads}
        self._options |= {"max_episode_steps": max_episode_steps, "count_clipped": count_clipped}
        self._options |= {"strict_masks": strict_masks, **plan.constants, **plan.tables}
        settings = {name: values.get(name, plan.settings[name].default) for name in plan.open_settings}
        self._ends(settings)
        _check_memory(plan, self.count)

        self._runner: Any = self._build_runner()
        self._team = Team(self._runner, threads) if threads > 1 and self.compiled else None
        self.run = (self._team or self._runner).run
        self.storage = Storage(plan.record, self.count, self._runner.lanes)
        self.outputs = Outputs(plan.outputs, self.count)
        self._shared_words = plan.record.members[FIRST_LOCAL].offset // WORD_BYTES
        self._flags = Flag.RELEASE_GIL * (self.storage.words.nbytes >= GIL_FREE_BYTES)
        self._steps = [
            order(Op.STEP, 0, self.count, self._flags | Flag.CHECK | flag) for flag in (0, Flag.RESTART)
        ]
        self._repeats_exactly = solo and not count_clipped
        self._choice_shape = (self.count, *plan.inputs[0].shape) if plan.inputs[1].shape[-1] == 0 else None

        self._settings: dict[str, Any] = {}
        self.configure(settings)
        for name in settings:
            self.storage.set(f"_value_{name}", self.storage.get(f"_low_{name}"))
        self.storage.set(FIRST_LOCAL, self.limit or NO_LIMIT)
        for name, table in plan.tables.items():
            self.storage.set(f"_table_{name}", [table.ctypes.data, *table.shape])
        self.storage.set("_status", Status.NEEDS_RESET)
        self._seed(None, secrets.randbits(63))
        self.unready = True  # some copy may need a reset

    def _build_runner(self) -> Any:
        glue = write_glue(self.plan)
        if not self.compiled:
            return Interpreter(self.plan, glue)
        from luban.engine.compiler.kernel import load_kernel

        return load_kernel(self.plan, glue)

    # Episodes

    def reset(self, ids: Any = None, seed: Any = None, fields: Mapping[str, Any] | None = None) -> Rows:
        """Start new episodes. `seed` is a number, to which each copy adds its own, or one for each copy."""
        ids = copy_numbers(ids, self.count)
        changes = fields and self._changes(fields, ids)
        if seed is not None:
            self._seed(ids, seed)
        if not changes:
            return self.restart(ids)
        rows = self._rows_for(ids)
        self._call(Op.START, ids, rows)
        self.storage.apply(changes, ids)
        self._call(Op.OPEN, ids, rows)
        return rows

    def restart(self, ids: Ids) -> Rows:
        """`reset`, for ids that are known to be a valid array."""
        rows = self._rows_for(ids)
        self._call(Op.RESTART, ids, rows)
        return rows

    def step(self, actions: Any, restart: bool = False) -> tuple[Rows, int]:
        """Step every copy, and say whether any has ended. One that had ended stays so, unless `restart`."""
        if self.unready:
            self.require_started(None)
        controls = None
        is_ready = type(actions) is np.ndarray and actions.shape == self._choice_shape
        if not (is_ready and actions.dtype is _INT64 and actions.flags.c_contiguous):
            actions, controls = action_columns(self.plan, actions, (self.count,))
        rows = self.outputs.for_all()
        try:
            result = self.run(self._steps[restart], self.storage.words, None, actions, controls, None, *rows)
        except BaseException:
            self.unready = True
            raise
        if result > Result.ENDED:
            self.raise_for(result, actions, controls, None)
        return rows, result

    def step_some(self, actions: Any, ids: Any) -> Rows:
        ids = copy_numbers(ids, self.count)
        if self.unready:
            self.require_started(ids)
        rows = self._rows_for(ids)
        self._call(Op.STEP, ids, rows, (*action_columns(self.plan, actions, (len(rows[0]),)), None))
        return rows

    def show(self, ids: Any = None) -> Rows:
        """The outputs for the present state, which is left as it is."""
        ids = copy_numbers(ids, self.count)
        self.require_started(ids)
        rows = self._rows_for(ids)
        if self._repeats_exactly:
            self._call(Op.REPEAT, ids, rows)
            return rows
        before = self.storage.gather(ids)  # `observe` runs again, and may draw random numbers
        self._call(Op.REPEAT if self.plan.mode.solo else Op.OPEN, ids, rows)
        self.storage.scatter(ids, before)
        return rows

    def overlay(self, ids: np.ndarray, newer: Rows) -> Rows:
        """Rows for all copies, given those for `ids`."""
        rows = self.show()
        for column, part in zip(rows, () if self._repeats_exactly else newer, strict=False):
            column[ids] = part
        return rows

    def suggest(self, bots: Any) -> Any:
        """What bots would do now: one name, one for each copy, or one for each copy and seat."""
        self.require_started(None)
        plan, names = self.plan, np.asarray(bots, object)
        playable = plan.bots if len(plan.bots) > 1 or plan.seats > 1 else []
        numbers = {None: -1} | {name: number for number, name in enumerate(playable)}
        for name in set(names.flat) - numbers.keys():
            raise InputError(f"{plan.cls.__name__} has no bot {name!r}. {suggest(str(name), playable)}")
        choices, controls, asked = (
            np.zeros((self.count, *column.shape), column.dtype) for column in plan.inputs
        )
        if names.shape != asked.shape[: names.ndim]:
            raise InputError(f"name one bot, or give names in the shape {asked.shape}")
        asked.T[...] = np.reshape([numbers[name] for name in names.flat], names.shape).T
        self._call(Op.SUGGEST, None, [None] * len(plan.outputs), (choices, controls, asked))
        return actions_from(plan, choices, controls)

    def _rows_for(self, ids: Ids) -> Rows:
        return self.outputs.for_all() if ids is None else self.outputs.for_some(len(ids))

    def _call(self, op: Op, ids: Ids, rows: Any, inputs: tuple[Any, Any, Any] = (None, None, None)) -> None:
        flags = self._flags | Flag.CHECK * (op is Op.STEP)
        was_unready, self.unready = self.unready, True  # an interrupt leaves some copy half way
        count = self.count if ids is None else len(ids)
        result = self.run(order(op, 0, count, flags), self.storage.words, ids, *inputs, *rows)
        self.unready = was_unready
        if result > Result.ENDED:
            self.raise_for(result, inputs[0], inputs[1], ids)

    def raise_for(self, result: int, choices: Any, controls: Any, ids: Ids) -> None:
        if result & Result.REFUSED:
            raise faults.refusal(self.plan, choices, controls, ids)
        self.unready = True
        failures = self._runner.failures(self.storage)
        self.storage.set("_status", Status.NEEDS_RESET, np.array(list(failures)))
        raise faults.error_for(failures, self.plan, self.storage)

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
        record = self.plan.record
        # Persistent fields lie between the episodic ones and the stream; a seed must fix them too.
        first, stream = record.episodic_bytes // WORD_BYTES, record.members["rng"].offset // WORD_BYTES
        rows = np.empty((len(ids), stream + 1 - first), np.int64)
        rows[:, :-1] = np.frombuffer(record.defaults.tobytes(), np.int64)[first:stream]
        rows[:, -1] = mix(mix(seeds) + np.uint64(1)).view(np.int64)
        self.storage.scatter(ids, rows, first)

    # Settings and fields

    @property
    def settings(self) -> Mapping[str, Any]:
        """The settings as last given, and the constants."""
        return MappingProxyType({**self._settings, **self.plan.constants})

    def configure(self, settings: Mapping[str, Any], ids: Any = None) -> None:
        """Change settings, from each copy's next episode on."""
        ids = copy_numbers(ids, self.count)
        for name, (low, high) in self._ends(settings, ids).items():
            self.storage.set(f"_low_{name}", low, ids)
            self.storage.set(f"_high_{name}", high, ids)
        self.storage.set("_redraw", True, ids)
        self._settings |= settings if ids is None else {}

    def _ends(self, settings: Mapping[str, Any], ids: Ids = None) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        self.plan.check_setting_names(settings)
        copies = self.count if ids is None else len(ids)
        return {name: self.plan.settings[name].ends(value, copies) for name, value in settings.items()}

    def get(self, name: str, ids: Any = None) -> Any:
        """A field, or the value that a setting has in this episode, with one row for each copy."""
        plan, ids = self.plan, copy_numbers(ids, self.count, distinct=False)
        rows = range(self.count) if ids is None else ids
        if name in plan.record.objects:
            return [self._runner.objects(self.storage, int(index))[name] for index in rows]
        if name in plan.record.constants or name in plan.tables:
            return [{**plan.record.constants, **plan.tables}[name]] * len(rows)
        is_hidden_setting = name in plan.settings and name not in plan.record.members
        return self.storage.get(f"_value_{name}" if is_hidden_setting else name, ids)

    def set(self, fields: Mapping[str, Any], ids: Any = None) -> Rows:
        """Change fields in mid-episode, and bring derived fields, masks and potentials up to date."""
        ids = copy_numbers(ids, self.count)
        self.require_started(ids)
        self.storage.apply(self._changes(fields, ids), ids)
        rows = self._rows_for(ids)
        self._call(Op.OPEN, ids, rows)
        return rows

    def _changes(self, fields: Mapping[str, Any], ids: Ids) -> list[Change]:
        plan = self.plan
        for name in fields:
            if name in plan.settings or name in plan.record.constants or name in plan.tables:
                raise InputError(
                    f"{name} is not a field. Pass it to make(...) or, if it is a setting, to configure(...)"
                )
        return [self.storage.change(name, value, ids) for name, value in fields.items()]

    def last_terms(self) -> dict[str, np.ndarray]:
        """What each term paid in the last step, weight included, by copy and seat."""
        paid = {term: (self.get(term).T * self.get(f"{term}_weight")).T for term in self.plan.terms}
        paid |= {"shaping": self.get("_shaped")} if self.plan.shaped else {}
        if self.plan.has_bot_seats:
            return {
                name: values[np.arange(self.count), self.get("_value_seat")] for name, values in paid.items()
            }
        return paid

    def clipped(self) -> dict[str, int]:
        """How many readings of each observed field have been outside its range."""
        if not self.plan.mode.count_clipped:
            raise InputError("make the env with count_clipped=True to count clipped readings")
        counts = self.get("_clipped").sum(axis=0).tolist()
        return {
            sensor.name: count for sensor, count in zip(self.plan.observation.sensors, counts, strict=True)
        }

    def view(self, index: int) -> Any:
        """An instance of the author's class that holds a copy of one copy's state."""
        env = view_env(self.plan, self.storage.gather(np.array([index]))[0])
        vars(env).update(self._runner.objects(self.storage, index) if self.plan.objects else {})
        return env

    # Snapshots

    def snapshot(self, ids: Any = None) -> Snapshot:
        ids = copy_numbers(ids, self.count, distinct=False)
        objects = None
        if self.plan.objects:
            rows = range(self.count) if ids is None else ids.tolist()
            objects = [_copied(self._runner.objects(self.storage, index)) for index in rows]
        return Snapshot(self.plan.signature, self.storage.gather(ids, 0, self._shared_words), objects)

    def restore(self, snapshot: Snapshot, ids: Any = None) -> None:
        """Put saved copies back. A snapshot of one copy fills all of `ids`."""
        ids = copy_numbers(ids, self.count)
        rows = range(self.count) if ids is None else ids
        if not isinstance(snapshot, Snapshot):
            raise InputError(f"restore takes a snapshot, not a {type(snapshot).__name__}")
        if snapshot.signature != self.plan.signature or snapshot.words.shape[1:] != (self._shared_words,):
            raise InputError(
                f"this snapshot is of {snapshot.signature}, not {self.plan.signature}: "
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
        status = snapshot.words[:, self.plan.record.members["_status"].offset // WORD_BYTES]
        self.unready = self.unready or np.count_nonzero(status >> 2) > 0  # more than the two ending flags

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild = partial(Batch, self.plan.cls, self.count, **self._options, **self._settings)
        return rebuild, (), self.snapshot()

    __setstate__ = restore

    def close(self) -> None:
        for part in (self._team, self._runner):
            if part:
                part.close()
        self._team, self.unready = None, True
        self.storage.set("_status", Status.NEEDS_RESET)


_INT64 = np.dtype(np.int64)


def _is_seed(seed: Any) -> bool:
    return seed is None or (isinstance(seed, int | np.integer) and seed >= 0)


def _copied(objects: dict[str, Any]) -> dict[str, Any]:
    try:
        return copy.deepcopy(objects)
    except Exception as error:
        raise InputError(f"the object fields ({', '.join(objects)}) cannot be copied: {error}") from error


def _step_limit(plan: Blueprint, given: int | None) -> int | None:
    """Gymnasium's convention: None keeps the class's limit, and -1 lifts it."""
    if given is None or given == -1:
        return None if given else plan.max_steps
    if not isinstance(given, int | np.integer) or given < 1:
        raise InputError(
            f"max_episode_steps must be a whole number from 1 up, or -1 for no limit, not {given!r}"
        )
    return int(given)


def _check_memory(plan: Blueprint, count: int) -> None:
    outputs = sum(math.prod(column.shape) * column.dtype.itemsize for column in plan.outputs)
    needed = count * (plan.record.dtype.itemsize + 2 * outputs)  # the caller still holds the last step's
    if needed > 1 << 24 and needed > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{count:,} copies of {plan.cls.__name__} need {needed / 2**30:,.1f} GiB, "
            f"but {free / 2**30:,.1f} GiB of memory is free. Use fewer copies"
        )
