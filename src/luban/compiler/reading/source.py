"""Finds the syntax of a live function, and proves that it is what the function was made from."""

import ast
import dis
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from luban.compiler.knowledge.kinds import Unsupported

Definition = ast.FunctionDef | ast.Lambda
# These depend on how the rest of the file was compiled, which differs in a notebook.
_INCIDENTAL = {"PUSH_NULL", "PRECALL", "EXTENDED_ARG", "NOP", "RESUME"}


def is_library(function: Any) -> bool:
    """Whether it is Luban's own, so that messages should name the line that called it."""
    return str(function.__module__).startswith("luban.") and not function.__module__.startswith("luban.envs")


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    return _definition(code, code.co_filename, is_library(function), _text(function))


def code_of(outer: FunctionType, node: Definition) -> CodeType:
    """That of the function which is written at `node` within `outer`."""
    return next(
        code
        for code in _within(outer.__code__)
        if code.co_name == getattr(node, "name", "<lambda>")
        and _definition(code, code.co_filename, False, _text(outer)) is node
    )


def _text(function: FunctionType) -> str:
    file = function.__code__.co_filename
    if file.startswith("<frozen"):
        file = function.__globals__.get("__file__", file)
    if (file, function.__code__) not in _TEXTS:
        linecache.checkcache(file)
        _TEXTS[file, function.__code__] = "".join(linecache.getlines(file, function.__globals__))
    return _TEXTS[file, function.__code__]


_TEXTS: dict[tuple[str, CodeType], str] = {}


@lru_cache(maxsize=8192)
def _definition(code: CodeType, file: str, is_trusted: bool, text: str) -> Definition:
    if not text:
        raise Unsupported(f"the source of {code.co_name} cannot be found; define it in a file or a notebook")
    edited = Unsupported(f"{file} has been edited since {code.co_name} was imported")
    try:
        candidates = _definitions(text).get((code.co_name, code.co_firstlineno), [])
    except SyntaxError:
        raise edited from None
    has_rewritten_asserts = "@pytest_ar" in code.co_names
    twins = (
        []
        if is_trusted or has_rewritten_asserts
        else _codes(text).get((code.co_name, code.co_firstlineno), [None])
    )
    if not candidates or (twins and not any(twin and _is_alike(code, twin) for twin in twins)):
        raise edited
    if len(candidates) > 1:  # lambdas on one line
        spans = [(a, c, b, d) for a, b, c, d in code.co_positions() if a and b and c and d]
        candidates = [node for node in candidates if all(_holds(node.body, *span) for span in spans)]
    return max(candidates, key=lambda node: node.col_offset)


def _holds(node: Any, line: int, column: int, end_line: int, end_column: int) -> bool:
    return (node.lineno, node.col_offset) <= (line, column) and (end_line, end_column) <= (
        node.end_lineno,
        node.end_col_offset,
    )


@lru_cache(maxsize=256)
def _definitions(text: str) -> dict[tuple[str, int], list[Definition]]:
    found: dict[tuple[str, int], list[Definition]] = {}
    pending: list[tuple[Any, str]] = [(ast.parse(text), "")]
    while pending:
        node, owner = pending.pop()
        if isinstance(node, ast.FunctionDef):
            first_line = min(part.lineno for part in (node, *node.decorator_list))  # type: ignore[attr-defined]
            found.setdefault((node.name, first_line), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.ClassDef):
            owner = node.name.lstrip("_")
        elif owner and isinstance(node, ast.Attribute) and node.attr[:2] == "__" != node.attr[-2:]:
            node.attr = f"_{owner}{node.attr}"
        pending += [(child, owner) for child in ast.iter_child_nodes(node)]
    return found


@lru_cache(maxsize=256)
def _codes(text: str) -> dict[tuple[str, int], list[Any]]:
    found: dict[tuple[str, int], list[Any]] = {}
    with warnings.catch_warnings(action="ignore"):
        whole = compile(text, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    for code in _within(whole):
        found.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return found


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)


def _is_alike(first: CodeType, second: CodeType) -> bool:
    return first == second or _outline(first) == _outline(second)


def _outline(whole: CodeType) -> list[Any]:
    return [
        (step.opname.replace("METHOD", "ATTR"), None if is_opaque else repr(step.argval))
        for code in _within(whole)
        for step in dis.get_instructions(code)
        if step.opname not in _INCIDENTAL
        for is_opaque in [step.opcode in dis.hasjrel or isinstance(step.argval, CodeType | frozenset)]
    ]
