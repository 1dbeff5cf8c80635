"""Numba reads a variable that was never assigned as zero, or as a null pointer. Python raises."""

from numba.core import ir

from luban.engine.numba_backend.library import core
from luban.engine.numba_backend.reading.editor import Editor


def guard_unassigned(editor: Editor, saves: list[ir.Assign]) -> None:
    """`saves` set a local aside for a comprehension. That is no read, and its flag is put back with it."""
    blocks = editor.function_ir.blocks
    entry = blocks[min(blocks)]
    for name in sorted(
        {_local(name) for name in editor.live_names()[min(blocks)] if not name.startswith("$")}
    ):
        flag = entry.scope.redefine(f"{name}_is_assigned", entry.loc)
        kept = {id(save): entry.scope.redefine(f"{name}_was_assigned", entry.loc) for save in saves}
        restored = {holder: kept[id(save)] for save in saves for holder in _holders(editor, save)}
        for block in editor.blocks:
            for statement in list(block.body):
                is_assigned = isinstance(statement, ir.Assign) and _local(statement.target.name) == name
                if id(statement) in kept:
                    block.insert_after(ir.Assign(flag, kept[id(statement)], statement.loc), statement)
                elif [_local(variable.name) for variable in statement.list_vars()].count(name) > is_assigned:
                    editor.call(block, statement, core.require_assigned, flag)
                if is_assigned:
                    source = statement.value.name if isinstance(statement.value, ir.Var) else ""
                    value = restored.get(source, ir.Const(True, statement.loc))
                    block.insert_after(ir.Assign(value, flag, statement.loc), statement)
        entry.prepend(ir.Assign(ir.Const(False, entry.loc), flag, entry.loc))


def _local(name: str) -> str:
    """The author's name for a variable, of which Numba makes the versions `x.1`, `x.2` and so on."""
    return name.partition(".")[0]


def _holders(editor: Editor, save: ir.Assign) -> list[str]:
    """The temporaries that carry a saved value through the comprehension's loop."""
    copies = [
        (statement.value.name, statement.target.name)
        for statement in editor.assignments()
        if isinstance(statement.value, ir.Var) and statement.target.is_temp
    ]
    holders = [save.target.name]
    for holder in holders:
        holders += {target for source, target in copies if source == holder} - set(holders)
    return holders
