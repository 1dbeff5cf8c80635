"""Removes code that cannot matter before it is typed: untaken branches, and the making of error messages."""

import operator
from collections.abc import Callable
from enum import Enum
from typing import Any

from numba.core import analysis, ir, types

from luban.engine.numba_backend.handlers import Mistake
from luban.engine.numba_backend.inference.types import Reference
from luban.engine.numba_backend.reading.editor import UNKNOWN, Editor

PRESENT = object()  # stands for an argument that is not None, and of which nothing else is known
# From 3.14, Python tests for these and then consumes a generator in line. The plain call is what compiles.
INLINED = (any, all, tuple, list, set)
FOLDED = {operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge, operator.not_, bool}


def prune_branches(editor: Editor, arguments: tuple[Any, ...], attribute: Callable[[Any, str], Any]) -> None:
    """Decide each `if` that tests only constants, or whether an argument is None."""

    def known(variable: ir.Var) -> Any:
        made = editor.definition(variable)
        op = getattr(made, "op", None)
        if isinstance(made, ir.Arg) or op == "static_getitem":
            kind = type_of(made)
            return (
                UNKNOWN
                if isinstance(kind, types.Optional | None)
                else None
                if kind == types.none
                else PRESENT
            )
        if op == "getattr":
            owner = type_of(editor.definition(made.value))
            if made.attr == "value" and isinstance(number := known(made.value), int | Enum):
                return getattr(number, "value", number)
            is_constant = isinstance(owner, Reference) and made.attr not in owner.record.members
            return _if_plain(attribute(owner.record, made.attr)) if is_constant else UNKNOWN
        if op == "binop" and made.fn is operator.is_ and any(editor.constant(made.rhs) is f for f in INLINED):
            return False
        if op == "binop":
            return _fold(made.fn, known(made.lhs), known(made.rhs))
        if op == "unary":
            return _fold(made.fn, known(made.value))
        if op == "call" and editor.constant(made.func) is bool and made.args:
            return _fold(bool, known(made.args[0]))
        return _if_plain(editor.constant(variable))

    def type_of(made: Any) -> Any:
        if getattr(made, "op", None) == "static_getitem":
            whole = type_of(editor.definition(made.value))
            return whole[made.index] if isinstance(whole, types.BaseTuple) else None
        return arguments[made.index] if isinstance(made, ir.Arg) else None

    for block in editor.blocks:
        if isinstance(branch := block.terminator, ir.Branch) and isinstance(
            taken := known(branch.cond), bool
        ):
            block.body[-1] = ir.Jump(branch.truebr if taken else branch.falsebr, branch.loc)
    _drop_unreachable(editor)


def _if_plain(value: Any) -> Any:
    return value if isinstance(value, int | float | str | Enum | None) else UNKNOWN


def _fold(operation: Any, *operands: Any) -> Any:
    if any(operand is UNKNOWN for operand in operands):
        return UNKNOWN
    if operation in (operator.is_, operator.is_not):
        if any(operand is None for operand in operands):
            return operation(*operands)
        if type(operands[0]) is not type(operands[1]):
            return UNKNOWN
        operation = operator.eq if operation is operator.is_ else operator.ne
    if operation not in FOLDED or any(operand is PRESENT for operand in operands):
        return UNKNOWN
    try:
        return operation(*operands)
    except TypeError:
        return UNKNOWN


def _drop_unreachable(editor: Editor) -> None:
    for label in analysis.compute_cfg_from_blocks(editor.function_ir.blocks).dead_nodes():
        del editor.function_ir.blocks[label]


def make_raises_static(editor: Editor, exceptions: list[type]) -> None:
    """An exception keeps its class and its fixed text, and is raised as soon as it is certain."""
    blocks = editor.function_ir.blocks
    certain = {
        label: _static(editor, block.terminator, exceptions)
        for label, block in blocks.items()
        if isinstance(block.terminator, ir.Raise)
    }
    for label in sorted(blocks, reverse=True):
        ahead = [certain.get(target) for target in blocks[label].terminator.get_targets()]
        if ahead and ahead[0] and all(other is ahead[0] for other in ahead):
            certain[label] = ahead[0]
    for label, raised in certain.items():
        blocks[label].body = [ir.StaticRaise(raised.exc_class, raised.exc_args, raised.loc)]
    _drop_unreachable(editor)


def _static(editor: Editor, statement: ir.Raise, exceptions: list[type]) -> ir.StaticRaise:
    made = statement.exception and editor.definition(statement.exception)
    is_call = getattr(made, "op", "") == "call"
    kind = statement.exception and editor.constant(made.func if is_call else statement.exception)
    if not (isinstance(kind, type) and issubclass(kind, BaseException)):
        raise Mistake("raise an exception class directly, as `raise ValueError('why')`", statement.loc)
    message = _fixed_text(editor, made.args[0]) if is_call and made.args else ""
    if kind.__module__ == "builtins":
        return ir.StaticRaise(kind, (message,), statement.loc)
    return ir.StaticRaise(Exception, (exceptions.index(kind), message), statement.loc)


def _fixed_text(editor: Editor, variable: ir.Var) -> str:
    value, made = editor.constant(variable), editor.definition(variable)
    if isinstance(value, str):
        return value
    if getattr(made, "op", "") == "binop" and made.fn is operator.add:
        return _fixed_text(editor, made.lhs) + _fixed_text(editor, made.rhs)
    return "{...}"
