"""The record of a whole copy: the author's fields, then the engine's own."""

from dataclasses import replace
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from luban.engine.layout import BOOL, FLOAT, INT, Grid, Kind, Member, Record, Scalar, Slot, Table, pack
from luban.engine.settings import table_item
from luban.model.actions import ActionLayout, Head
from luban.model.env import NO_WINNER, Struct

if TYPE_CHECKING:
    from luban.engine.blueprint import Blueprint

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


def lay_out_root(plan: "Blueprint") -> Record:
    def per_seat(item: Scalar | Record) -> Kind:
        return item if plan.seats == 1 else Grid(item, (plan.seats,))

    persists = [slot for slot in plan.slots if slot.declared and slot.declared.field.persist]
    action = pack(Action, map(_head_slot, plan.action.heads))
    episodic = [slot for slot in plan.slots if not (slot.declared and slot.declared.field.persist)]
    episodic += [Slot(name, per_seat(FLOAT), declared=plan.declarations[name]) for name in plan.terms]
    episodic += [Slot(f"_total_{name}", per_seat(FLOAT)) for name in plan.terms]
    episodic += [
        Slot(name, per_seat(FLOAT)) for name in ("_potential", "_shaped", "_total_shaping") if plan.shaped
    ]
    episodic += [Slot("_status", INT), Slot("_steps", INT), Slot("_actions", per_seat(action))]
    if plan.masked:
        episodic += [Slot("_masks", per_seat(_mask(plan.action))), Slot("_illegal", per_seat(INT))]
    episodic += [
        Slot("_finished", BOOL),
        Slot("is_success", BOOL),
        Slot("turn", INT),
        Slot("_winner", INT, NO_WINNER),
    ]

    # Words that a step reads lie together; those that only a reset reads come after them.
    kept = [*persists, Slot("rng", plan.rng)]
    for prefix in ("_value_", "_low_", "_high_"):
        kept += [Slot(prefix + name, Scalar(setting.scalar.dtype)) for name, setting in plan.settings.items()]
    kept.append(Slot("_redraw", BOOL))
    kept += [Slot(FIRST_LOCAL, INT, NO_LIMIT)]
    kept += [Slot(f"_table_{name}", Grid(INT, (1 + table.ndim,))) for name, table in plan.tables.items()]
    if plan.mode.count_clipped:
        kept.append(Slot("_clipped", Grid(INT, (len(plan.observation.sensors),))))

    record = pack(plan.cls, episodic, kept)
    members = record.members
    members["steps"] = replace(members["_steps"], read_only="Luban counts the steps; read self.steps only")
    members["_choices"] = Member(per_seat(_head_item(plan.action.heads[0])), members["_actions"].offset)
    for name, setting in plan.settings.items():
        if name in plan.declarations and name not in members:
            advice = f"{name} is a setting, fixed within an episode. Copy it into a field to change it"
            members[name] = Member(
                setting.scalar, members[f"_value_{name}"].offset, plan.declarations[name], advice
            )
    record.objects = tuple(field.name for field in plan.objects)
    record.constants = {**plan.constants, "seats": plan.seats, "max_steps": plan.max_steps}
    for name, table in plan.tables.items():
        record.tables[name] = Table(
            table_item(plan.declarations[name]), table.ndim, members[f"_table_{name}"].offset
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
