"""Which names a function binds, and where each is still needed."""

import ast
from collections.abc import Iterator
from functools import cache
from typing import Any, cast

FUNCTIONS = ast.FunctionDef, ast.Lambda
COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
Names = frozenset[str]


def own_nodes(node: Any) -> Iterator[Any]:
    """The nodes in and under this one, without the insides of nested functions."""
    yield node
    if not isinstance(node, FUNCTIONS):
        for child in ast.iter_child_nodes(node):
            yield from own_nodes(child)


@cache
def bound_in(node: Any) -> Names:
    if isinstance(node, COMPREHENSIONS):
        return frozenset(part.target.id for part in own_nodes(node) if isinstance(part, ast.NamedExpr))
    if isinstance(node, FUNCTIONS):
        return frozenset([node.name] if isinstance(node, ast.FunctionDef) else [])
    names = frozenset[str]().union(*map(bound_in, ast.iter_child_nodes(node)))
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return names | {node.id}
    if isinstance(node, ast.alias):
        return names | {node.asname or node.name.partition(".")[0]}
    return names | {node.name} if isinstance(node, ast.ExceptHandler | ast.MatchAs) and node.name else names


def read_in(*nodes: Any) -> Names:
    found = set()
    for part in (part for node in nodes if node for part in ast.walk(node)):
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Store):
            found.add(part.id)
        elif isinstance(part, ast.AugAssign) and isinstance(part.target, ast.Name):
            found.add(part.target.id)
    return frozenset(found)


class Outline:
    def __init__(self, node: ast.FunctionDef | ast.Lambda) -> None:
        self.node = node
        self.body = (
            node.body if isinstance(node.body, list) else [ast.copy_location(ast.Return(node.body), node)]
        )
        signature, nodes = node.args, [part for statement in self.body for part in own_nodes(statement)]
        self.positional = [argument.arg for argument in (*signature.posonlyargs, *signature.args)]
        self.keyword_only = [argument.arg for argument in signature.kwonlyargs]
        self.rest, self.keywords = (part.arg if part else "" for part in (signature.vararg, signature.kwarg))
        self.parameters = [*self.positional, *self.keyword_only, *filter(None, (self.rest, self.keywords))]
        outer = {name for part in nodes if isinstance(part, ast.Global | ast.Nonlocal) for name in part.names}
        self.locals = frozenset(self.parameters).union(*map(bound_in, self.body)) - outer
        self.is_generator = any(isinstance(part, ast.Yield | ast.YieldFrom) for part in nodes)
        self.has_jumps = any(isinstance(part, ast.Return | ast.Break | ast.Continue) for part in nodes)
        captured = read_in(*(part for part in nodes if isinstance(part, (*FUNCTIONS, ast.GeneratorExp))))
        self.dead_before: dict[ast.stmt, Names] = {}
        self.dead_after: dict[ast.stmt, Names] = {}
        self.needed_in_loop: dict[ast.stmt, Names] = {}
        self.droppable = self.locals - captured - set(self.positional[:1])  # `super()` reads the first
        self._block(self.body, frozenset(), frozenset(), frozenset())

    def _block(self, body: list[Any], needed: Names, breaking: Names, continuing: Names) -> Names:
        for statement in reversed(body):
            self.dead_after[statement] = self.droppable - needed
            needed = self._statement(statement, needed, breaking, continuing)
            self.dead_before[statement] = self.droppable - needed
        return needed

    def _statement(self, node: Any, after: Names, *jumps: Names) -> Names:
        match node:
            case ast.If(test, body, orelse):
                return read_in(test) | self._block(body, after, *jumps) | self._block(orelse, after, *jumps)
            case ast.While() | ast.For():
                is_for, loop = isinstance(node, ast.For), cast(Any, node)
                head = self._block(node.orelse, after, *jumps) | read_in(loop.target if is_for else loop.test)
                for _ in range(2):
                    head |= self._block(node.body, head, after, head) - (
                        bound_in(loop.target) if is_for else set()
                    )
                self.needed_in_loop[node] = head
                return head | read_in(loop.iter if is_for else None)
            case ast.Break() | ast.Continue():
                return jumps[isinstance(node, ast.Continue)]
            case ast.Return() | ast.Raise():
                return read_in(node)
            case ast.Assign(targets):
                return after.difference(*map(bound_in, targets)) | read_in(node)
            case ast.Try() | ast.With() | ast.Match():
                needed = after.union(read_in(node), *jumps)
                for inner in own_nodes(node):
                    if isinstance(inner, ast.stmt) and inner is not node:
                        self.dead_before[inner] = self.dead_after[inner] = self.droppable - needed
                        self.needed_in_loop[inner] = needed
                return needed
        return after | read_in(node)


outline_of = cache(Outline)
