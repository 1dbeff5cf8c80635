"""Small questions about Python syntax trees and names."""

import ast
import re
from collections.abc import Iterator
from typing import Any


def vocabulary(words: str) -> re.Pattern[str]:
    """Finds any of these words as a part of a name, in snake case or camel case."""
    start, end = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))", r"(?![a-z])(?!(?<=[A-Z])[A-Z])"
    return re.compile(f"{start}(?i:{'|'.join(words.split())}){end}")


def walk_guarded(node: ast.AST, guards: tuple[ast.expr, ...] = ()) -> Iterator[tuple[Any, Any]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            inner = (*guards, node.test) if isinstance(node, ast.If) and child in node.body else guards
            yield child, inner
            yield from walk_guarded(child, inner)


def written(statement: ast.stmt) -> list[str]:
    if not isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
        return []
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    flat = [part for target in targets for part in getattr(target, "elts", [target])]
    return [ast.unparse(part).partition("[")[0] for part in flat]


def read_in(node: ast.AST) -> set[str]:
    return {
        name.id for name in ast.walk(node) if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Load)
    }


def always_assigned(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.If):
        first, second = (
            set().union(*map(always_assigned, part)) for part in (statement.body, statement.orelse)
        )
        return first & second
    return set(written(statement)) if isinstance(statement, ast.Assign) else set()


def assigned(statement: Any, name: str) -> ast.expr:
    """What a statement assigns to one name: in `a, b = x, y`, its own part."""
    targets = written(statement)
    is_paired = isinstance(statement.value, ast.Tuple) and len(statement.value.elts) == len(targets) > 1
    return statement.value.elts[targets.index(name)] if is_paired else statement.value


def own_call(node: ast.expr) -> str | None:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and is_self(node.func.value):
        return node.func.attr
    return None


def takes_nothing(function: Any) -> bool:
    return len(function.args.args) - len(function.args.defaults) == 1


def is_self(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id == "self"


def is_plain_call(call: ast.Call) -> bool:
    """`float(x)`, `self.helper()` and the like, which only hand a value on."""
    own = isinstance(call.func, ast.Attribute) and is_self(call.func.value)
    cast = isinstance(call.func, ast.Name) and call.func.id in ("float", "bool", "int")
    return own or (cast and all(isinstance(argument, ast.Name) for argument in call.args))
