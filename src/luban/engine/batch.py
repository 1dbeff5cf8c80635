"""Any number of copies of one class: reset by ids and step by ids."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import psutil

from luban.engine import faults
from luban.engine.contract import Flag, Op, Result, Status, order
from luban.engine.declared.blueprint import Blueprint
from luban.engine.declared.definition import Mode
from luban.engine.declared.glue import write_glue
from luban.engine.inputs import action_columns, actions_from, copy_numbers
from luban.engine.interpreter import Interpreter
from luban.engine.memory.buffers import Outputs
from luban.engine.memory.storage import Ids
from luban.engine.state import State
from luban.engine.threads import Team
from luban.errors import InputError, suggest
from luban.model.env import Env
from luban.model.rng import Rng

GIL_FREE_BYTES = 1 << 20  # with less state than this, a call is over before another thread could use the time
Rows = list[np.ndarray]  # one array for each of `Blueprint.outputs`


class Batch(State):
    """Holds the copies. Methods that take `ids` return rows for those copies only; None means all."""

    def __init__(
        self,
        cls: type[Env],
        count: int,
        /,
        *,
        solo: bool = True,
        compiled: bool = True,
        threads: int = 1,
        max_episode_steps: int | None = None,
        count_clipped: bool = False,
        strict_masks: bool = False,
        table_rows: tuple[int, int] | None = None,
        **values: Any,
    ) -> None:
        for name, number in ("num_envs", count), ("threads", threads):
            if not isinstance(number, int | np.integer) or number < 1:
                raise InputError(f"{name} must be a whole number from 1 up, not {number!r}")
        for name, flag in (
            ("compiled", compiled),
            ("count_clipped", count_clipped),
            ("strict_masks", strict_masks),
        ):
            if flag not in (True, False):
                raise InputError(f"{name} must be true or false, not {flag!r}")
        blueprint = self.blueprint = Blueprint(
            cls, values, Mode(solo, count_clipped, strict_masks), table_rows
        )
        self.count, self.compiled = int(count), bool(compiled and cls.compiled)
        self.limit = _step_limit(blueprint, max_episode_steps)
        self._options: dict[str, Any] = {"solo": solo, "compiled": compiled, "threads": threads}
        self._options |= {"max_episode_steps": max_episode_steps, "count_clipped": count_clipped}
        self._options |= {"strict_masks": strict_masks, **blueprint.constants, **blueprint.whole_tables}
        self._options |= {"table_rows": table_rows} if blueprint.windows else {}
        settings = {
            name: values.get(name, blueprint.settings[name].default) for name in blueprint.open_settings
        }
        for name, value in settings.items():  # before any time goes into compiling
            blueprint.settings[name].ends(value, self.count)
        _check_memory(blueprint, self.count)

        super().__init__(blueprint, self.count, self._build_runner(), settings, self.limit)
        self._team = Team(self._runner, threads) if threads > 1 and self.compiled else None
        self.run: Any = (self._team or self._runner).run
        self.outputs = Outputs(blueprint.outputs, self.count)
        self._flags = Flag.RELEASE_GIL * (self.storage.words.nbytes >= GIL_FREE_BYTES)
        self._steps = [
            order(Op.STEP, 0, self.count, self._flags | Flag.CHECK | flag) for flag in (0, Flag.RESTART)
        ]
        self._repeats_exactly = solo and not count_clipped
        self._choice_shape = (
            (self.count, *blueprint.inputs[0].shape) if blueprint.inputs[1].shape[-1] == 0 else None
        )

    def _build_runner(self) -> Any:
        unit = write_glue(self.blueprint)
        if not self.compiled:
            return Interpreter(self.blueprint, unit)
        from luban.engine.runners import compiled_runner

        return compiled_runner(unit)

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
            actions, controls = action_columns(self.blueprint, actions, (self.count,))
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
        return self.advance(actions, ids)

    def advance(self, actions: Any, ids: Ids) -> Rows:
        """`step_some`, for copies that are known to be valid and started."""
        rows = self._rows_for(ids)
        self._call(Op.STEP, ids, rows, (*action_columns(self.blueprint, actions, (len(rows[0]),)), None))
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
        self._call(Op.REPEAT if self.blueprint.mode.solo else Op.OPEN, ids, rows)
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
        blueprint, names = self.blueprint, np.asarray(bots, object)
        playable = blueprint.bots if len(blueprint.bots) > 1 or blueprint.seats > 1 else []
        numbers = {None: -1} | {name: number for number, name in enumerate(playable)}
        for name in set(names.flat) - numbers.keys():
            raise InputError(f"{blueprint.cls.__name__} has no bot {name!r}. {suggest(str(name), playable)}")
        choices, controls, asked = (
            np.zeros((self.count, *column.shape), column.dtype) for column in blueprint.inputs
        )
        if names.shape != asked.shape[: names.ndim]:
            raise InputError(f"name one bot, or give names in the shape {asked.shape}")
        asked.T[...] = np.reshape([numbers[name] for name in names.flat], names.shape).T
        self._call(Op.SUGGEST, None, [None] * len(blueprint.outputs), (choices, controls, asked))
        return actions_from(blueprint, choices, controls)

    def safeguarded(self, actions: Any) -> Any:
        """The action that `step` would receive in a batch of one copy, with its controls unrounded."""
        blueprint = self.blueprint
        choices, controls = (
            part if part is None else part.copy() for part in action_columns(blueprint, actions, (1,))
        )
        if blueprint.safeguard:
            asked = np.array([len(blueprint.bots)])
            self._call(Op.SUGGEST, None, [None] * len(blueprint.outputs), (choices, controls, asked))
        if not blueprint.action.mixed:
            return (choices if controls is None else controls)[0]  # type: ignore[index]
        return {name: part[0] for name, part in actions_from(blueprint, choices, controls, float).items()}  # type: ignore[arg-type]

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
            raise faults.refusal(self.blueprint, choices, controls, ids)
        self.unready = True
        failures = self._runner.failures(self.storage)
        self.storage.set("_status", Status.NEEDS_RESET, np.array(list(failures)))
        raise faults.error_for(failures, self.blueprint, self.storage)

    def set(self, fields: Mapping[str, Any], ids: Any = None) -> Rows:
        """Change fields in mid-episode, and bring derived fields, masks and potentials up to date."""
        ids = copy_numbers(ids, self.count)
        self.require_started(ids)
        self.storage.apply(self._changes(fields, ids), ids)
        return self.reopen(ids)

    def reopen(self, ids: Ids) -> Rows:
        """Work out the derived fields, masks and potentials again."""
        rows = self._rows_for(ids)
        self._call(Op.OPEN, ids, rows)
        return rows

    def redraw_hidden(self, ids: Ids) -> None:
        self._call(Op.REDRAW, ids, [None] * len(self.blueprint.outputs))

    def play_out(self, ids: np.ndarray) -> np.ndarray:
        """Finish games in turns with random moves, and give what each seat earns meanwhile."""
        earned = np.empty((len(ids), self.blueprint.seats))
        self._call(Op.PLAY_OUT, ids, [earned, *[None] * (len(self.blueprint.outputs) - 1)])
        return earned

    def draw_from(self, stream: Rng) -> None:
        """Make the first copy of an interpreted batch take its random numbers from `stream`."""
        self._runner.env(self.storage.words, 0)._parts["rng"] = stream

    def like(self, count: int, **options: Any) -> "Batch":
        """Another batch that this one's snapshots fit. Settings that were given by copy are the first's."""
        options = self._options | options
        unused = ("opponent", "seat") if self.blueprint.seats > 1 and not options["solo"] else ()
        settings = {
            name: value[0] if isinstance(value, list | tuple | np.ndarray) and np.ndim(value) else value
            for name, value in self._settings.items()
            if name not in unused
        }
        return Batch(self.blueprint.cls, count, **options, **settings)

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild = partial(Batch, self.blueprint.cls, self.count, **self._options, **self._settings)
        return rebuild, (), self.snapshot()

    __setstate__ = State.restore

    def close(self) -> None:
        for part in (self._team, self._runner):
            if part:
                part.close()
        self._team, self.unready = None, True
        self.storage.set("_status", Status.NEEDS_RESET)


_INT64 = np.dtype(np.int64)


def _step_limit(blueprint: Blueprint, given: int | None) -> int | None:
    """Gymnasium's convention: None keeps the class's limit, and -1 lifts it."""
    if given is None or given == -1:
        return None if given else blueprint.max_steps
    if not isinstance(given, int | np.integer) or given < 1:
        raise InputError(
            f"max_episode_steps must be a whole number from 1 up, or -1 for no limit, not {given!r}"
        )
    return int(given)


def _check_memory(blueprint: Blueprint, count: int) -> None:
    outputs = sum(math.prod(column.shape) * column.dtype.itemsize for column in blueprint.outputs)
    needed = count * (blueprint.record.dtype.itemsize + 2 * outputs)  # the caller still holds the last step's
    if needed > 1 << 24 and needed > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{count:,} copies of {blueprint.cls.__name__} need {needed / 2**30:,.1f} GiB, "
            f"but {free / 2**30:,.1f} GiB of memory is free. Use fewer copies"
        )
