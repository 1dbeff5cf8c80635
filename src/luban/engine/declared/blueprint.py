"""A class's definition, with the record of one copy and the columns that go in and out."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from luban.engine.contract import Column
from luban.engine.declared.definition import Definition, Mode
from luban.engine.declared.record import FIRST_LOCAL, lay_out_root
from luban.engine.memory.layout import FLOAT, INT, Grid, Record
from luban.model.env import Env
from luban.tables.periods import Rows


class Blueprint(Definition):
    def __init__(
        self, cls: type[Env], values: Mapping[str, Any], mode: Mode, table_rows: Rows | None = None
    ) -> None:
        super().__init__(cls, values, mode, table_rows)
        self.record: Record = lay_out_root(self)

    @cached_property
    def inputs(self) -> list[Column]:
        heads = self.action.heads
        choices = () if self.action.bare else (sum(head.discrete for head in heads),)
        controls = sum(head.size for head in heads if not head.discrete)
        return [
            Column("choices", INT.dtype, (*self.lead, *choices)),
            Column("controls", FLOAT.dtype, (*self.lead, controls)),
            Column("bots", INT.dtype, self.lead),
        ]

    @cached_property
    def observed(self) -> list[Column]:
        parts = enumerate(self.observation.parts)
        return [Column(f"seen_{i}", part.dtype, (*self.lead, *part.shape)) for i, part in parts]

    @cached_property
    def step_infos(self) -> list[Column]:
        columns = [self._reported(name) for name in self.infos]
        if self.masked:
            columns.append(
                Column("mask", np.dtype(np.int8), (*self.lead, self.action.mask_width), "action_mask")
            )
        if self.in_turns and not self.mode.solo:
            columns.append(Column("turn", INT.dtype, (), "turn"))
        return columns

    @cached_property
    def episode_infos(self) -> list[Column]:
        columns = [self._reported(name) for name in self.metrics]
        if self.has_success:
            columns.append(Column("is_success", np.dtype(bool), (), "is_success"))
        if self.has_winner:
            columns.append(Column("outcome", INT.dtype, self.lead, "outcome"))
        if self.masked:
            columns.append(Column("illegal", INT.dtype, self.lead, "illegal_actions"))
        return columns

    @cached_property
    def term_totals(self) -> list[Column]:
        names = [*self.terms, "shaping"] if self.shaped else self.terms
        return [Column(f"total_{name}", FLOAT.dtype, self.lead, name) for name in names]

    @cached_property
    def outputs(self) -> list[Column]:
        flags = [Column(name, np.dtype(bool), ()) for name in ("terminated", "truncated", "ended")]
        reward = Column("reward", FLOAT.dtype, self.lead)
        return [reward, *flags, *self.observed, *self.step_infos, *self.episode_infos, *self.term_totals]

    def is_per_seat(self, name: str) -> bool:
        kind = self.record.members[name].kind
        return self.seats > 1 and isinstance(kind, Grid) and kind.shape == (self.seats,)

    @cached_property
    def saved_layout(self) -> str:
        """The fields in a snapshot's words, as JSON of a NumPy `descr`."""
        fields = self.record.dtype.descr
        return json.dumps(fields[: [field[0] for field in fields].index(FIRST_LOCAL)])

    @cached_property
    def signature(self) -> str:
        """Equal for two blueprints only if a snapshot of one fits the other."""
        constants = [
            (name, np.asarray(value).tolist()) for name, value in self.constants.items() if _is_data(value)
        ]
        facts = self.cls.__qualname__, self.saved_layout, constants
        return f"{self.cls.__name__}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"

    def _reported(self, name: str) -> Column:
        kind = self.record.members[name].kind
        item, shape = (kind.item, kind.shape) if isinstance(kind, Grid) else (kind, ())
        if isinstance(item, Record):
            raise self.declarations[name].mistake("a metric or info field holds numbers, not structs")
        return Column(f"field_{name}", item.dtype, self.lead if self.is_per_seat(name) else shape, name)


def _is_data(value: Any) -> bool:
    return isinstance(value, int | float | np.ndarray)
