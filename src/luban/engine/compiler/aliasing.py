"""Refuses code whose meaning would change because an array or struct field is a fixed piece of memory.

After `old = self.position; self.position = new`, Python would keep the old numbers under `old`.
"""

from typing import Any

from numba.core import ir, types

from luban.engine import advice
from luban.engine.compiler.editor import Editor
from luban.engine.compiler.plans import Mistake
from luban.engine.compiler.types import Reference, References

Origin = tuple[Any, ...]  # a record and a field's name, then "item" for a struct in an array


def check_overwrites(function_ir: Any, kinds: dict[str, Any], overwritten_by: Any) -> set[Origin]:
    """The fields that the function overwrites whole. `overwritten_by` gives the same for a call in it."""
    editor = Editor(function_ir)
    origins = _origins(editor, kinds)
    writes = {id(s): _overwrites(editor, s, kinds, origins, overwritten_by) for s in editor.statements()}
    if not any(writes.values()):
        return set()
    live_in = editor.live_names()
    for block in editor.blocks:
        live = {name for following in block.terminator.get_targets() for name in live_in[following]}
        for statement in reversed(block.body):
            names = [variable.name for variable in statement.list_vars()]
            if isinstance(statement, ir.Assign):
                live.discard(statement.target.name)
                names.remove(statement.target.name)
            # What is being stored is the same afterwards, even if it was the target.
            stored = statement.value.name if isinstance(statement, ir.SetAttr | ir.SetItem) else None
            if any(origins.get(name, set()) & writes[id(statement)] for name in live - {stored}):
                raise Mistake(advice.OVERWRITES, statement.loc)
            live.update(names)
    return set().union(*writes.values())


def _origins(editor: Editor, kinds: dict[str, Any]) -> dict[str, set[Origin]]:
    """For each variable that names part of a record, the fields that it may lie in."""
    origins: dict[str, set[Origin]] = {}
    named = [
        s
        for s in editor.assignments()
        if isinstance(kinds[s.target.name], types.Array | Reference | References)
    ]
    for _ in range(2):  # a loop carries names backwards
        for statement in named:
            value, found = statement.value, origins.setdefault(statement.target.name, set())
            op = getattr(value, "op", None)
            if isinstance(value, ir.Var):
                found |= origins.get(value.name, set())
            elif op == "getattr" and isinstance(owner := kinds[value.value.name], Reference):
                found.add((owner.record, value.attr))
            elif op == "getitem" and isinstance(kinds[value.value.name], References):
                found |= {(*origin, "item") for origin in origins.get(value.value.name, ())}
            elif op == "getitem" and not isinstance(kinds[value.index.name], types.Array):
                found |= origins.get(value.value.name, set())
    return origins


def _overwrites(
    editor: Editor, statement: Any, kinds: dict[str, Any], origins: Any, overwritten_by: Any
) -> set[Origin]:
    if isinstance(statement, ir.SetAttr) and isinstance(owner := kinds[statement.target.name], Reference):
        is_in_place = getattr(editor.definition(statement.value), "op", None) == "inplace_binop"
        return set() if is_in_place else {(owner.record, statement.attr)}
    if isinstance(statement, ir.SetItem) and isinstance(kinds[statement.target.name], References):
        return {(*origin, "item") for origin in origins.get(statement.target.name, ())}
    return (
        overwritten_by(statement.value)
        if getattr(getattr(statement, "value", None), "op", None) == "call"
        else set()
    )
