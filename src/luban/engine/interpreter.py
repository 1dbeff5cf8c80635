"""Runs the glue and the author's rules as ordinary Python, one copy at a time."""

import bdb
import copy
import math
import traceback
from types import SimpleNamespace
from typing import Any

import numpy as np

from luban.engine.contract import Failure, Flag, Op, Result, Status, Unit
from luban.engine.declared.blueprint import Blueprint
from luban.engine.declared.table_views import table_view
from luban.engine.memory.storage import Storage
from luban.engine.memory.views import Memory, view_of


def view_env(blueprint: Blueprint, words: np.ndarray) -> Any:
    """The author's class over the words of one record."""
    env = view_of(blueprint.record, Memory(words.data.cast("B")))
    vars(env).update(
        {
            name: table_view(table, blueprint.record.tables[name], name)
            for name, table in blueprint.tables.items()
        }
    )
    return env


class Interpreter:
    lanes = 1

    def __init__(self, blueprint: Blueprint, unit: Unit) -> None:
        self.blueprint, self.unit = blueprint, unit
        self._columns = [
            (column.name, math.prod(column.shape)) for column in (*blueprint.inputs, *blueprint.outputs)
        ]
        self.envs: dict[int, Any] = {}
        self._opened: dict[int, set[str]] = {}  # the object fields that `open` assigned
        self._failures: dict[int, Failure] = {}
        self._author_files = {rule.function.__code__.co_filename for rule in blueprint.reach.rules}

    def env(self, words: np.ndarray, index: int) -> Any:
        if index not in self.envs:
            env = self.envs[index] = view_env(self.blueprint, words[index, :, 0])
            defaults = {field.name: copy.deepcopy(field.field.default) for field in self.blueprint.objects}
            vars(env).update(defaults)
            if not self.blueprint.cls.compiled and callable(getattr(env, "open", None)):
                env.open()
                env._memory.save()
            self._opened[index] = {
                name for name, value in defaults.items() if getattr(env, name) is not value
            }
        return self.envs[index]

    def objects(self, storage: Storage, index: int) -> dict[str, Any]:
        """The object fields of one copy."""
        env = self.env(storage.words, index)
        return {field.name: getattr(env, field.name) for field in self.blueprint.objects}

    def run(self, order: np.ndarray, words: np.ndarray, ids: np.ndarray | None, *arrays: Any) -> int:
        op, first, end, flags = order.tolist()
        cells = [
            (name, width, memoryview(array.reshape(-1)))
            for (name, width), array in zip(self._columns, arrays, strict=False)
            if array is not None
        ]

        def row_of(row: int) -> SimpleNamespace:
            return SimpleNamespace(
                **{name: flat[row * width : (row + 1) * width] for name, width, flat in cells}
            )

        rows = range(first, end)
        if flags & Flag.CHECK and not all(self.unit.accepts(row_of(row)) for row in rows):
            return Result.REFUSED
        result = 0
        with self.blueprint.reach.pins.held():
            for row in () if flags & Flag.CHECK_ONLY else rows:
                result |= self._run_copy(
                    Op(op), flags, words, row if ids is None else int(ids[row]), row_of(row)
                )
        return result

    def _run_copy(self, op: Op, flags: int, words: np.ndarray, index: int, io: SimpleNamespace) -> int:
        env = self.env(words, index)
        env._memory.load()
        try:
            restarts = op is Op.RESTART or (flags & Flag.RESTART and env._status)
            for each in (Op.START, Op.OPEN) if restarts else (op,):
                if each is Op.START:
                    self._clear_objects(index)
                self.unit.operations[each](env, io)
        except BaseException as error:
            env._status = Status.NEEDS_RESET
            if not isinstance(error, Exception) or isinstance(error, bdb.BdbQuit):
                raise
            frames = [
                f for f in traceback.extract_tb(error.__traceback__) if f.filename in self._author_files
            ]
            place = (frames[-1].filename, frames[-1].lineno or 0) if frames else None
            self._failures[index] = Failure(type(error), str(error), place, error)
            return Result.FAILED
        finally:
            env._memory.save()
        return Result.ENDED if env._status else 0

    def _clear_objects(self, index: int) -> None:
        for field in self.blueprint.objects:
            if not field.field.persist and field.name not in self._opened[index]:
                setattr(self.envs[index], field.name, copy.deepcopy(field.field.default))

    def failures(self, storage: Storage) -> dict[int, Failure]:
        failures, self._failures = self._failures, {}
        return failures

    def close(self) -> None:
        while self.envs:
            _, env = self.envs.popitem()
            if not self.blueprint.cls.compiled and callable(getattr(env, "close", None)):
                env.close()
