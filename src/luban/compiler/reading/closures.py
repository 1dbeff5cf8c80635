"""Nested functions that cannot be inlined, as they are stored or call themselves.

Each is given the values that it captures in a tuple.
"""

import ast
from types import CellType, FunctionType
from typing import Any

from luban.compiler.knowledge.kinds import Unsupported, Value
from luban.compiler.operations.registry import outlined, static, writes
from luban.compiler.reading.names import COMPREHENSIONS, bound_in, outline_of, read_in
from luban.compiler.reading.source import Definition, code_of, definition_of


def calls_itself(outer: FunctionType, node: Definition) -> bool:
    """Whether it does, in a form that `recur` can take."""
    outline = outline_of(node)
    if not isinstance(node, ast.FunctionDef) or node.name not in read_in(*node.body) or node.decorator_list:
        return False
    is_plain = outline.parameters == outline.positional and not outline.is_generator
    parts = list(ast.walk(definition_of(outer)))
    return (
        is_plain
        and all(isinstance(default, ast.Constant) for default in node.args.defaults)
        and not any(isinstance(part, ast.Nonlocal) for part in parts)
        and sum(_binds(part, node.name) for part in parts) == 1
        and node.name in code_of(outer, node).co_freevars
    )


def outer_names(outer: FunctionType, node: Definition) -> tuple[str, ...]:
    own = getattr(node, "name", None) if calls_itself(outer, node) else None
    return tuple(name for name in code_of(outer, node).co_freevars if name != own)


@outlined
def recur(outer: FunctionType, node: Definition, captured: Any, *arguments: Any) -> Any:
    return _reopened(outer, node, captured)(*arguments)


def captured_by(outer: FunctionType, node: Definition) -> tuple[str, ...]:
    """The values are taken when the function is stored, so no variable may be assigned again."""
    names, parts = code_of(outer, node).co_freevars, list(ast.walk(definition_of(outer)))
    if any(
        isinstance(part, ast.FunctionDef) and part.name in names and part.lineno >= node.lineno
        for part in parts
    ):
        raise Unsupported("a nested function that calls itself or a later one is stored; make it a method")
    loops = [part for part in parts if isinstance(part, (ast.For, ast.While, *COMPREHENSIONS))]
    repeated = {id(part) for loop in loops for part in ast.walk(loop)}
    for name in names:
        binders = [part for part in parts if _binds(part, name)]
        if len(binders) > (name not in outer.__code__.co_freevars) or repeated & set(map(id, binders)):
            raise Unsupported(f"a nested function is stored while {name} may still change; make it a method")
    return names


def _binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.arg):
        return node.arg == name
    is_binder = isinstance(node, ast.Name | ast.FunctionDef | ast.alias | ast.ExceptHandler | ast.MatchAs)
    return is_binder and name in bound_in(node)


def lasting_function(outer: FunctionType, node: Definition) -> Any:
    """It works in Python too, which may have to take a step with it."""
    if not captured_by(outer, node):
        return _reopened(outer, node, ())

    def closure(captured: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return _reopened(outer, node, captured)(*arguments, **keywords)

    return closure


def _reopened(outer: FunctionType, node: Definition, captured: Any) -> Any:
    return FunctionType(code_of(outer, node), outer.__globals__, closure=tuple(map(CellType, captured)))


@writes(_reopened)
def _reopen(reader: Any, outer: Value, node: Value, captured: Value) -> Value:
    return reader.reopen(static(outer), static(node), captured)
