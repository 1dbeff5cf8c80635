"""Nested functions, lambdas, comprehensions and generator expressions.

Each becomes a rule of its own, whose first argument is a tuple of the variables that it captured.
A generator expression does not yield: it folds its items as the call that consumes it would.
"""

import operator
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from numba.core import ir

from luban.engine.capture import Frozen
from luban.engine.numba_backend.handlers import Mistake
from luban.engine.numba_backend.library import core, iterables, ordering, scalars
from luban.engine.numba_backend.reading.editor import UNKNOWN, Editor, variables_in


class Fold(NamedTuple):
    first: Any
    combine: Any  # from the result so far and an item; None appends to a list
    stops_when: Any = None  # a test of the result so far


FOLDS = {
    sum: Fold(0, operator.add),
    any: Fold(False, iterables.keep_truth, bool),
    all: Fold(True, iterables.keep_truth, operator.not_),
    min: Fold(None, ordering.keep_least),
    max: Fold(None, ordering.keep_greatest),
    next: Fold(None, iterables.keep_item, scalars.is_present),
}
INTO_LIST = Fold(None, None)
LAZY = (map, filter, enumerate, zip, core.iterable)


@dataclass(eq=False, repr=False)
class Nested(Frozen):
    outermost: Any = None  # the code object that lines are counted from
    fold: Fold | None = None


def lift_closures(editor: Editor, rule: Frozen) -> None:
    outer = rule.function
    for block, statement in editor.expressions("make_function"):
        made, loc = statement.value, statement.loc
        code: CodeType = made.code if isinstance(made.code, CodeType) else editor.constant(made.code)
        if made.defaults:
            raise Mistake("a nested function cannot have default arguments; make it a method", loc)
        if code.co_name != "<listcomp>":
            _refuse_later_assignment(editor, statement, code)
        cells = tuple(CellType(None) for _ in code.co_freevars)
        nested = Nested(FunctionType(code, outer.__globals__, None, None, cells), rule.index)
        nested.outermost = getattr(rule, "outermost", outer.__code__)
        if code.co_name == "<genexpr>":
            nested.fold = _fold_for_consumer(editor, statement)
        captured = made.closure or editor.insert(block, statement, ir.Const((), loc))
        arguments = [editor.name(block, statement, nested), captured]
        statement.value = ir.Expr.call(editor.name(block, statement, core.enclose), arguments, (), loc)


def _refuse_later_assignment(editor: Editor, made: ir.Assign, code: CodeType) -> None:
    """Variables are captured by value, so they must not change while the function may be called."""
    holders, count = {made.target.name}, 0
    while code.co_freevars and count != (count := len(holders)):
        for statement in editor.assignments():
            value = statement.value
            used = {variable.name for variable in variables_in(value)}
            op = getattr(value, "op", None)
            if op == "call" and holders & (used - {value.func.name}):
                if editor.method_name(value) == "append":
                    holders.add(editor.definition(value.func).value.name)
                elif any(editor.constant(value.func) is lazy for lazy in LAZY):
                    holders.add(statement.target.name)
            elif holders & used and op != "iternext" and (op != "call" or code.co_name == "<genexpr>"):
                holders.add(statement.target.name)
    for statement, live in editor.live_across() if code.co_freevars else ():
        name = statement.target.name.partition(".")[0] if isinstance(statement, ir.Assign) else None
        if name in code.co_freevars and live & holders:
            raise Mistake(
                f"{name} is assigned after this function captures it; pass it as an argument", made.loc
            )


def _fold_for_consumer(editor: Editor, made: ir.Assign) -> Fold:
    """Choose how to fold, and rewrite the consuming call to take the folded result."""
    calls = list(editor.calls())
    home, start = next(pair for pair in calls if pair[1].value.func.name == made.target.name)
    started = start.target
    for block, statement in calls:
        call = statement.value
        function = editor.constant(call.func)
        if (
            not (call.args and call.args[0].name == started.name)
            or function is UNKNOWN
            or isinstance(function, Frozen)
        ):
            continue
        if (
            function is core.iterable
            or editor.use_counts()[started.name] > 1
            or (block is not home and not started.is_temp)
        ):
            break
        # A generator that was given a name reads its items only when it is consumed.
        if not started.is_temp:
            block.body[:] = [other for other in block.body if other is not start]
            block.body.insert(next(i for i, other in enumerate(block.body) if other is statement), start)
        keywords = dict(call.kws)
        if function not in FOLDS or "key" in keywords:
            return INTO_LIST
        call.args, call.kws = [*call.args, *keywords.values()], ()
        if FOLDS[function].first is None:
            finish: Any = ordering.or_else if call.args[1:] else ordering.required
        else:
            finish = operator.add if call.args[1:] else core.same
        call.func = editor.name(block, statement, finish)
        return FOLDS[function]
    advice = (
        "a generator expression compiles inside sum, any, all, min, max, next, sorted or list; use [...] here"
    )
    raise Mistake(advice, made.loc)


def open_nested(editor: Editor, nested: Nested) -> None:
    """Read the captured variables from a new first argument, and turn each yield into a fold."""
    function_ir, entry = editor.function_ir, editor.blocks[0]
    captured = entry.scope.redefine("captured variables", entry.loc)
    for statement in editor.assignments():
        if isinstance(statement.value, ir.Arg):
            statement.value.index += 1
        elif isinstance(statement.value, ir.FreeVar):
            statement.value = ir.Expr.static_getitem(captured, statement.value.index, None, statement.loc)
    entry.prepend(ir.Assign(ir.Arg(captured.name, 0, entry.loc), captured, entry.loc))
    function_ir.arg_names = (captured.name, *function_ir.arg_names)
    function_ir.arg_count += 1
    if nested.fold:
        function_ir.is_generator = function_ir.func_id.is_generator = False
        _fold(editor, nested.fold)


def _fold(editor: Editor, fold: Fold) -> None:
    blocks, entry = editor.function_ir.blocks, editor.blocks[0]
    scope, loc = entry.scope, entry.loc
    result = scope.redefine("folded", loc)
    first = ir.Const(fold.first, loc) if fold.combine else ir.Expr.build_list([], loc)
    entry.body.insert(1, ir.Assign(first, result, loc))
    exit_label = max(blocks) + 1
    for block in editor.blocks:
        if isinstance(block.terminator, ir.Return):
            block.body[-1] = ir.Jump(exit_label, loc)
    returned = scope.make_temp(loc)
    blocks[exit_label] = ir.Block(scope, loc)
    blocks[exit_label].body = [ir.Assign(ir.Expr.cast(result, loc), returned, loc), ir.Return(returned, loc)]

    block, at, statement = next(
        (block, at, statement)
        for block in editor.blocks
        for at, statement in enumerate(block.body)
        if isinstance(getattr(statement, "value", None), ir.Yield)
    )
    item, loc = statement.value.value, statement.loc
    rest = blocks[exit_label + 1] = ir.Block(scope, loc)
    statement.value, rest.body = ir.Const(None, loc), block.body[at:]
    jump = ir.Jump(exit_label + 1, loc)
    block.body[at:] = [jump]
    if fold.combine is None:
        append = editor.insert(block, jump, ir.Expr.getattr(result, "append", loc))
        editor.insert(block, jump, ir.Expr.call(append, [item], (), loc))
        return
    block.insert_before_terminator(
        ir.Assign(editor.call(block, jump, fold.combine, result, item), result, loc)
    )
    if fold.stops_when:
        block.body[-1] = ir.Branch(
            editor.call(block, jump, fold.stops_when, result), exit_label, jump.target, loc
        )
