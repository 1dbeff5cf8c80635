"""Records the operands of the arithmetic behind a reward, by running the env's functions with hooks in."""

import ast
import linecache
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import numpy as np

from luban.doctor.inspection.source import Source, SourceLine, Statement
from luban.doctor.inspection.syntax import vocabulary

REWARD_NAME = vocabulary("reward rew")
HOOKS = "__luban_hooks__"
OPERATORS: dict[type, Any] = {
    ast.Sub: operator.sub,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
WIDEST, MOST_CALLS = 12, 32  # numbers in one operand, and evaluations in one step


@dataclass(eq=False)
class Site:
    """One operation in the source: an operator, or `ast.Assign` of a reward that its loop never reads."""

    place: SourceLine
    kind: type
    text: str
    sides: tuple[str, str]
    target: str  # what its statement assigns, if anything
    calls: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)  # since they were last cleared

    def __call__(self, left: Any, right: Any) -> Any:
        if self.kind is ast.Assign:  # `right` is the reward's place in a tuple, if it is in one
            value = left[right] if right is not None and isinstance(left, tuple) else left
            self.calls += [(numbers, numbers)] if (numbers := _numbers(value)) is not None else []
            return left
        if len(self.calls) < MOST_CALLS:
            first, second = _numbers(left), _numbers(right)
            if (
                first is not None
                and second is not None
                and (first.size == second.size or 1 in (first.size, second.size))
            ):
                self.calls.append((first, second))
        return OPERATORS[self.kind](left, right)


def _numbers(value: Any) -> np.ndarray | None:
    if isinstance(value, int | float | np.number | np.bool_):
        return np.array([value], float) if -1e300 < value.real < 1e300 else None
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and 0 < value.size <= WIDEST:
        return value.astype(float).ravel()
    return None


class _Hooker(ast.NodeTransformer):
    def __init__(self, file: str, statements: list[Statement], sites: list[Site]) -> None:
        self.file, self.sites, self.target = file, sites, ""
        self.loops: list[set[str]] = []  # what each loop around the present node reads
        parts = [part for each in statements if each.place.file == file for part in each.parts]
        self.wanted = {
            (n.lineno, ast.unparse(n)) for p in parts for n in ast.walk(p) if isinstance(n, ast.expr)
        }

    def _hooked(self, node: ast.expr, kind: type, left: ast.expr, right: ast.expr) -> ast.expr:
        text = ast.unparse(node)
        sides = ast.unparse(left), ast.unparse(right)
        self.sites.append(Site(SourceLine(self.file, node.lineno), kind, text, sides, self.target))
        hook = ast.Subscript(ast.Name(HOOKS, ast.Load()), ast.Constant(len(self.sites) - 1), ast.Load())
        return ast.copy_location(ast.Call(hook, [self.visit(left), self.visit(right)], []), node)

    def _is_wanted(self, node: ast.expr) -> bool:
        return (node.lineno, ast.unparse(node)) in self.wanted

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        if type(node.op) in OPERATORS and self._is_wanted(node):
            return self._hooked(node, type(node.op), node.left, node.right)
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> Any:
        if len(node.ops) == 1 and type(node.ops[0]) in OPERATORS and self._is_wanted(node):
            return self._hooked(node, type(node.ops[0]), node.left, node.comparators[0])
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> Any:
        targets = [ast.unparse(part) for part in getattr(node.targets[0], "elts", node.targets[:1])]
        self.target = ", ".join(targets)
        lost = [
            name for name in targets if self.loops and REWARD_NAME.search(name) and name not in self.loops[-1]
        ]
        if lost:
            self.target, index = lost[0], targets.index(lost[0]) if len(targets) > 1 else None
            node.value = self._hooked(node.value, ast.Assign, node.value, ast.Constant(index))
        else:
            self.generic_visit(node)
        self.target = ""
        return node

    def visit_For(self, node: ast.For | ast.While) -> Any:
        parts = [part for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute)]
        self.loops.append({ast.unparse(part) for part in parts if isinstance(part.ctx, ast.Load)})
        self.generic_visit(node)
        self.loops.pop()
        return node

    visit_While = visit_For


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes(inner)


@contextmanager
def watching(source: Source, statements: list[Statement]) -> Iterator[list[Site]]:
    """While this lasts, the operations in `statements` note their operands."""
    sites: list[Site] = []
    originals = []
    try:
        for file in dict.fromkeys(function.__code__.co_filename for function in source.functions):
            tree = _Hooker(file, statements, sites).visit(ast.parse("".join(linecache.getlines(file))))
            compiled = compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True)
            codes = {(c.co_filename, c.co_name, c.co_firstlineno, c.co_freevars): c for c in _codes(compiled)}
            for function in source.functions:
                old = function.__code__
                if new := codes.get((old.co_filename, old.co_name, old.co_firstlineno, old.co_freevars)):
                    originals.append((function, old))
                    function.__code__, function.__globals__[HOOKS] = new, sites
        yield sites
    finally:
        for function, code in reversed(originals):
            function.__code__ = code
            function.__globals__.pop(HOOKS, None)
