"""Writes the Python that surrounds an author's rules: decoding actions, paying rewards, showing observations.

The interpreter runs this text and the compiler compiles it, so the two modes share one definition.
Each operation takes one copy as `env`, and that copy's row of every column, flat, as `io.<column>`.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from luban.engine.declared.blueprint import Blueprint
from luban.engine.declared.glue import actions, episodes, reports, support
from luban.engine.declared.glue.writer import Writer


class Op(IntEnum):
    START = 0  # clear the fields, draw the settings and run the author's `reset`
    OPEN = 1  # work out the derived fields, masks and potentials, and write the outputs
    STEP = 2
    SUGGEST = 3  # write bots' actions into the input columns
    REPEAT = 4  # write the outputs again; only for one agent, whose view the observed fields still hold
    RESTART = 5  # START and then OPEN; a runner joins them itself


@dataclass(frozen=True)
class Glue:
    source: str
    operations: dict[Op, Any]
    accepts: Any  # whether one row of actions is valid


def write_glue(blueprint: Blueprint) -> Glue:
    writer = Writer(blueprint)
    for part in (actions, reports, episodes):
        part.write(writer)
    scope = {**vars(support), "__name__": __name__, **writer.constants}
    exec(compile(writer.source, support.GLUE_FILE, "exec"), scope)
    operations = {op: scope[op.name.lower()] for op in Op if op.name.lower() in scope}
    return Glue(writer.source, operations, scope["accepts"])
