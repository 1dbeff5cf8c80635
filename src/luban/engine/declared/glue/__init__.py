"""Writes the Python that surrounds an author's rules: decoding actions, paying rewards, showing observations.

The interpreter runs this text and the compiler compiles it, so the two modes share one definition.
Each operation takes one copy as `env`, and that copy's row of every column, flat, as `io.<column>`.
"""

from functools import partial

from luban.engine.contract import Op, Unit
from luban.engine.declared.blueprint import Blueprint
from luban.engine.declared.glue import actions, episodes, reports, support
from luban.engine.declared.glue.writer import Writer
from luban.engine.declared.record import hot_words
from luban.errors import DefinitionError
from luban.model.declarations import mistake_in


def write_glue(blueprint: Blueprint) -> Unit:
    writer = Writer(blueprint)
    for part in (actions, reports, episodes):
        part.write(writer)
    scope = {**vars(support), "__name__": __name__, **writer.constants}
    exec(compile(writer.source, support.GLUE_FILE, "exec"), scope)
    operations = {op: scope[op.name.lower()] for op in Op if op.name.lower() in scope}
    return Unit(
        blueprint.record,
        blueprint.reach,
        blueprint.inputs,
        blueprint.outputs,
        operations,
        scope["accepts"],
        hot_words(blueprint, blueprint.record),
        may_vectorise=blueprint.mode.solo,
        blame=partial(_blame, blueprint, writer.source),
        source=writer.source,
    )


def _blame(blueprint: Blueprint, source: str, advice: str, line: int | None) -> DefinitionError:
    """The glue itself always compiles, so the cause is what a hook gave it."""
    text = "".join(source.splitlines()[line - 1 : line]) if line else ""
    hook = next((name for name in ("potential", *blueprint.bots) if f"env.{name}(" in text), "")
    wanted = "a number" if hook == "potential" else "a whole number"
    return mistake_in(blueprint.cls, hook, f"{hook} must return {wanted}" if hook else advice)
