"""The record of a whole copy: the author's fields, then the engine's own."""

from dataclasses import replace
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from luban.engine.declared.settings import table_item
from luban.engine.memory.layout import BOOL, FLOAT, INT, Grid, Kind, Member, Record, Scalar, Slot, Table, pack
from luban.model.actions import ActionLayout, Head
from luban.model.env import NO_WINNER, Struct

if TYPE_CHECKING:
    from luban.engine.declared.blueprint import Blueprint

NO_LIMIT = np.iinfo(np.int64).max
FIRST_LOCAL = "_limit"  # from this member on, the record belongs to its batch and not to a snapshot


class Status(IntEnum):
    """The word `_status`. A step that fails leaves a larger number, which says where and why."""

    RUNNING = 0
    TERMINATED = 1
    TRUNCATED = 2
    NEEDS_RESET = 4


class Action(Struct):
    """One seat's action, with a field for each head."""


class Mask(Struct):
    """One seat's legal-action flags, with an array for each discrete head."""


def lay_out_root(blueprint: "Blueprint") -> Record:
    def per_seat(item: Scalar | Record) -> Kind:
        return item if blueprint.seats == 1 else Grid(item, (blueprint.seats,))

    persists = [slot for slot in blueprint.slots if slot.declared and slot.declared.field.persist]
    action = pack(Action, map(_head_slot, blueprint.action.heads))
    episodic = [slot for slot in blueprint.slots if not (slot.declared and slot.declared.field.persist)]
    episodic += [
        Slot(name, per_seat(FLOAT), declared=blueprint.declarations[name]) for name in blueprint.terms
    ]
    episodic += [Slot(f"_total_{name}", per_seat(FLOAT)) for name in blueprint.terms]
    episodic += [
        Slot(name, per_seat(FLOAT))
        for name in ("_potential", "_shaped", "_total_shaping")
        if blueprint.shaped
    ]
    episodic += [Slot("_status", INT), Slot("_steps", INT), Slot("_actions", per_seat(action))]
    if blueprint.masked:
        episodic += [Slot("_masks", per_seat(_mask(blueprint.action))), Slot("_illegal", per_seat(INT))]
    episodic += [
        Slot("_finished", BOOL),
        Slot("is_success", BOOL),
        Slot("turn", INT),
        Slot("_winner", INT, NO_WINNER),
    ]

    # Words that a step reads lie together; those that only a reset reads come after them.
    kept = [*persists, Slot("rng", blueprint.rng)]
    for prefix in ("_value_", "_low_", "_high_"):
        kept += [
            Slot(prefix + name, Scalar(setting.scalar.dtype)) for name, setting in blueprint.settings.items()
        ]
    kept.append(Slot("_redraw", BOOL))
    kept += [Slot(FIRST_LOCAL, INT, NO_LIMIT)]
    kept += [Slot(f"_table_{name}", Grid(INT, (1 + table.ndim,))) for name, table in blueprint.tables.items()]
    if blueprint.mode.count_clipped:
        kept.append(Slot("_clipped", Grid(INT, (len(blueprint.observation.sensors),))))

    record = pack(blueprint.cls, episodic, kept)
    members = record.members
    members["steps"] = replace(members["_steps"], read_only="Luban counts the steps; read self.steps only")
    members["_choices"] = Member(per_seat(_head_item(blueprint.action.heads[0])), members["_actions"].offset)
    for name, setting in blueprint.settings.items():
        if name in blueprint.declarations and name not in members:
            advice = f"{name} is a setting, fixed within an episode. Copy it into a field to change it"
            members[name] = Member(
                setting.scalar, members[f"_value_{name}"].offset, blueprint.declarations[name], advice
            )
    record.objects = tuple(field.name for field in blueprint.objects)
    record.constants = {**blueprint.constants, "seats": blueprint.seats, "max_steps": blueprint.max_steps}
    for name, table in blueprint.tables.items():
        record.tables[name] = Table(
            table_item(blueprint.declarations[name]), table.ndim, members[f"_table_{name}"].offset
        )
    return record


def _head_item(head: Head) -> Scalar:
    return Scalar(INT.dtype, head.enum) if head.discrete else FLOAT


def _head_slot(head: Head) -> Slot:
    kind = Grid(FLOAT, (head.size,)) if head.is_vector else _head_item(head)
    return Slot(head.name, kind, 0 if head.discrete else min(max(0.0, head.low), head.high))


def _mask(action: ActionLayout) -> Record:
    record = pack(
        Mask, [Slot(head.name, Grid(BOOL, head.mask_shape), True) for head in action.heads if head.discrete]
    )
    record.members["_flags"] = Member(Grid(Scalar(np.dtype(np.int8)), (action.mask_width,)), 0)
    return record
