"""The record of a whole copy: the author's fields, then the engine's own."""

from dataclasses import replace

import numpy as np

from luban.engine.declared.definition import Definition
from luban.engine.declared.settings import table_item
from luban.engine.memory.layout import (
    BOOL,
    FLOAT,
    INT,
    WORD_BYTES,
    Grid,
    Kind,
    Member,
    Record,
    Scalar,
    Slot,
    Table,
    pack,
)
from luban.model.actions import ActionLayout, Head
from luban.model.env import NO_WINNER
from luban.model.struct import Struct
from luban.tables.named import Heading

NO_LIMIT = np.iinfo(np.int64).max
FIRST_LOCAL = "_limit"  # from this member on, the record belongs to its batch and not to a snapshot


class Action(Struct):
    """One seat's action, with a field for each head."""


class Mask(Struct):
    """One seat's legal-action flags, with an array for each discrete head."""


def lay_out_root(definition: Definition) -> Record:
    def per_seat(item: Scalar | Record) -> Kind:
        return item if definition.seats == 1 else Grid(item, (definition.seats,))

    persists = [slot for slot in definition.slots if slot.declared and slot.declared.field.persist]
    action = pack(Action, map(_head_slot, definition.action.heads))
    episodic = [slot for slot in definition.slots if not (slot.declared and slot.declared.field.persist)]
    episodic += [
        Slot(name, per_seat(FLOAT), declared=definition.declarations[name]) for name in definition.terms
    ]
    episodic += [Slot(f"_total_{name}", per_seat(FLOAT)) for name in definition.terms]
    episodic += [
        Slot(name, per_seat(FLOAT))
        for name in ("_potential", "_shaped", "_total_shaping")
        if definition.shaped
    ]
    episodic += [Slot("_status", INT), Slot("_steps", INT), Slot("_actions", per_seat(action))]
    if definition.masked:
        episodic += [Slot("_masks", per_seat(_mask(definition.action))), Slot("_illegal", per_seat(INT))]
    episodic += [
        Slot("_finished", BOOL),
        Slot("is_success", BOOL),
        Slot("turn", INT),
        Slot("_winner", INT, NO_WINNER),
    ]

    # Words that a step reads lie together; those that only a reset reads come after them.
    kept = [*persists, Slot("rng", definition.rng)]
    for prefix in ("_value_", "_low_", "_high_"):
        kept += [
            Slot(prefix + name, Scalar(setting.scalar.dtype)) for name, setting in definition.settings.items()
        ]
    kept.append(Slot("_redraw", BOOL))
    kept += [Slot(FIRST_LOCAL, INT, NO_LIMIT)]
    kept += [
        Slot(f"_table_{name}", Grid(INT, (1 + table.ndim,))) for name, table in definition.tables.items()
    ]
    if definition.mode.count_clipped:
        kept.append(Slot("_clipped", Grid(INT, (len(definition.observation.sensors),))))

    record = pack(definition.cls, episodic, kept)
    members = record.members
    members["steps"] = replace(members["_steps"], read_only="Luban counts the steps; read self.steps only")
    members["_choices"] = Member(per_seat(_head_item(definition.action.heads[0])), members["_actions"].offset)
    for name, setting in definition.settings.items():
        if name in definition.declarations and name not in members:
            advice = f"{name} is a setting, fixed within an episode. Copy it into a field to change it"
            members[name] = Member(
                setting.scalar, members[f"_value_{name}"].offset, definition.declarations[name], advice
            )
    record.objects = tuple(field.name for field in definition.objects)
    record.constants = {**definition.constants, "seats": definition.seats, "max_steps": definition.max_steps}
    for name, table in definition.tables.items():
        item = table_item(definition.declarations[name]) if name in definition.declarations else INT
        # Whole numbers in a column are no reason to compile again.
        headings = [Heading(h.name) if h.kind == "whole" else h for h in getattr(table, "headings", ())]
        record.tables[name] = Table(item, table.ndim, members[f"_table_{name}"].offset, tuple(headings))
    return record


def hot_words(definition: Definition, record: Record) -> list[int]:
    """The words that a step of one agent may touch."""

    def word(name: str) -> int:
        return record.members[name].offset // WORD_BYTES

    kept = range(record.episodic_bytes // WORD_BYTES, word(f"_low_{next(iter(definition.settings))}"))
    return [*range(word("turn")), word(FIRST_LOCAL), *kept]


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
