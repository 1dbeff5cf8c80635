"""Reads a function's bytecode into Numba's IR, and rewrites it into the forms that the typer knows."""

import dis
import inspect
import operator
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from numba.core import ir, postproc, ssa

from luban.engine.capture import Frozen, Members, Namespace, in_set_order
from luban.engine.numba_backend import internals
from luban.engine.numba_backend.definitions import Definitions
from luban.engine.numba_backend.handlers import SEE_DOCS, Mistake
from luban.engine.numba_backend.library import core, iterables
from luban.engine.numba_backend.reading.closures import Nested, lift_closures, open_nested
from luban.engine.numba_backend.reading.editor import Editor
from luban.engine.numba_backend.reading.pruning import make_raises_static, prune_branches
from luban.engine.numba_backend.reading.unassigned import guard_unassigned

TEXT = "compiled rules cannot build text. Report numbers with luban.info() or luban.metric()"
DICTS = "the rules cannot build a dict or set. Use an array or a list, or a constant outside the class"
REFUSED_BYTECODE = {
    "PUSH_EXC_INFO": f"`try` and `with` do not compile; test with `if` instead. {SEE_DOCS}",
    "STORE_GLOBAL": "all copies would share a global variable; keep it in a field instead",
    "IMPORT_NAME": "import at the top of the file, not inside the rules",
    "LOAD_BUILD_CLASS": "define classes at the top of the file, not inside the rules",
    "DICT_MERGE": "`**` in a call does not compile; pass the arguments one by one",
    "UNPACK_EX": "unpacking with `*` does not compile; index the sequence instead",
}


def read_function(rule: Frozen, arguments: tuple[Any, ...], definitions: Definitions) -> Any:
    """The IR of a rule in SSA form, without the branches that its argument types rule out."""
    function = rule.function
    _refuse_bytecode(function.__code__)
    function_ir, saves = internals.read(function)
    if isinstance(rule, Nested):
        open_nested(Editor(function_ir), rule)
    for rewrite in (_fold_namespaces, _fill_defaults, _lists_to_tuples, _prepare_iterators):
        rewrite(Editor(function_ir))
    prune_branches(Editor(function_ir), arguments, definitions.attribute)
    make_raises_static(Editor(function_ir), definitions.reach.exceptions)
    _refuse_text_and_dicts(Editor(function_ir))
    lift_closures(Editor(function_ir), rule)
    internals.index_definitions(function_ir)
    postproc.PostProcessor(function_ir).run()
    guard_unassigned(Editor(function_ir), saves)
    function_ir = ssa.reconstruct_ssa(function_ir)
    internals.index_definitions(function_ir)
    return function_ir


def _refuse_bytecode(code: CodeType) -> None:
    def refuse(advice: str, line: int | None = None) -> Mistake:
        return Mistake(advice, ir.Loc(code.co_filename, line or code.co_firstlineno))

    if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        raise refuse("`*args` and `**kwargs` do not compile; name each parameter")
    if code.co_flags & inspect.CO_GENERATOR and code.co_name != "<genexpr>":
        raise refuse("a function with `yield` does not compile; return a list instead")
    line = None
    for step in dis.get_instructions(code):
        line = (step.positions and step.positions.lineno) or line
        if step.opname in REFUSED_BYTECODE:
            raise refuse(REFUSED_BYTECODE[step.opname], line)
        if step.opname == "STORE_DEREF" and step.argval in code.co_freevars:
            raise refuse(f"a nested function cannot assign {step.argval}; return the new value instead", line)


def _fold_namespaces(editor: Editor) -> None:
    """Turn each `module.name` into the value itself."""
    for statement in editor.assignments():
        value = statement.value
        if isinstance(value, ir.Const) and isinstance(value.value, frozenset):
            value.value = tuple(in_set_order(value.value))
        if not (isinstance(value, ir.Expr) and value.op == "getattr"):
            continue
        owner = editor.constant(value.value)
        if isinstance(owner, Namespace) and value.attr in owner.attributes:
            statement.value = ir.Global(value.attr, owner.attributes[value.attr], value.loc)
        elif isinstance(owner, ModuleType):
            statement.value = ir.Global(value.attr, getattr(owner, value.attr), value.loc)
    # From Python 3.12, a name inside a comprehension is handed from block to block before it is read.
    for statement in editor.assignments():
        if isinstance(statement.value, ir.Var) and isinstance(
            found := editor.constant(statement.target), Namespace
        ):
            statement.value = ir.Global(statement.value.name, found, statement.loc)
    uses = editor.use_counts()
    for statement in editor.assignments():
        found = editor.constant(statement.target)
        if isinstance(found, Namespace | ModuleType) and isinstance(statement.value, ir.Global | ir.FreeVar):
            is_used = uses[statement.target.name] and isinstance(found, Namespace)
            statement.value = ir.Global(
                statement.value.name, found.itself if is_used else None, statement.loc
            )  # type: ignore[union-attr]
    for block, statement in editor.calls():
        if isinstance(editor.constant(statement.value.func), Members):
            call = statement.value
            call.func, call.args = editor.name(block, statement, core.enum_member), [call.func, *call.args]


def _fill_defaults(editor: Editor) -> None:
    """Numba's named tuples have no defaults."""
    for block, statement in editor.calls():
        call, cls = statement.value, editor.constant(statement.value.func)
        if isinstance(cls, type) and issubclass(cls, tuple) and not call.vararg:
            given = {*getattr(cls, "_fields", ())[: len(call.args)], *dict(call.kws)}
            defaults = getattr(cls, "_field_defaults", {})
            added = [
                (name, editor.name(block, statement, defaults[name]))
                for name in defaults
                if name not in given
            ]
            call.kws = [*call.kws, *added]


def _read_only_uses(editor: Editor) -> Iterator[ir.Var]:
    """Variables in places that only read a sequence's items."""
    for statement in editor.statements():
        value = getattr(statement, "value", None)
        if isinstance(statement, ir.SetAttr):
            yield value
        elif isinstance(value, ir.Expr) and value.op in ("getiter", "getitem", "exhaust_iter"):
            yield value.value
        elif isinstance(value, ir.Expr) and value.op == "call":
            function = editor.constant(value.func)
            is_draw = editor.method_name(value) in ("choice", "uniform", "normal")
            module = "numpy" if isinstance(function, np.ufunc) else getattr(function, "__module__", "")
            if is_draw or str(module).startswith(("numpy", "math", "builtins")):
                yield from [*value.args, *(argument for _, argument in value.kws)]


def _lists_to_tuples(editor: Editor) -> None:
    """`np.array([x, y])` and the like need no list on the heap."""
    uses, pending = editor.use_counts(), list(_read_only_uses(editor))
    for _, statement in editor.expressions("binop"):
        searched = editor.definition(statement.value.lhs) if statement.value.fn is operator.contains else None
        if getattr(searched, "op", "") in ("build_set", "build_list") and statement.value.lhs.is_temp:
            searched.op = "build_tuple"  # type: ignore[union-attr]
    while pending:
        variable = pending.pop()
        built = editor.definition(variable)
        if (
            variable.is_temp
            and uses[variable.name] == 1
            and getattr(built, "op", "") == "build_list"
            and built.items
        ):
            built.op = "build_tuple"
            pending += built.items


def _prepare_iterators(editor: Editor) -> None:
    """Numba's `enumerate` and `zip` take no keywords, and no tuple whose items differ in type.

    Its `extend` and a strict `zip` need a length.
    """
    for block, statement in editor.calls():
        call, function = statement.value, editor.constant(statement.value.func)
        if editor.method_name(call) == "extend" and not call.kws:
            call.args = [editor.call(block, statement, iterables.settled, items) for items in call.args]
        if function is not enumerate and function is not zip:
            continue
        keywords, count = dict(call.kws), 1 if function is enumerate else len(call.args)
        if "strict" in keywords and editor.constant(keywords.pop("strict")) is not False:
            call.args = [editor.call(block, statement, iterables.settled, items) for items in call.args]
            for other in call.args[1:]:
                editor.call(block, statement, core.require_same_length, call.args[0], other)
        call.args[:count] = [
            editor.call(block, statement, core.iterable, items) for items in call.args[:count]
        ]
        call.args, call.kws = [*call.args, *keywords.values()], ()


def _refuse_text_and_dicts(editor: Editor) -> None:
    for statement in editor.assignments():
        if any(editor.constant(statement.target) is builder for builder in (str, repr, format)):
            raise Mistake(TEXT, statement.loc)
        if getattr(statement.value, "op", None) in ("build_map", "build_set"):
            raise Mistake(DICTS, statement.loc)
