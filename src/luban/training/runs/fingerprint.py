"""A digest of an env's rules, which comments, drawing and the rest of their file leave as it is."""

import ast
import hashlib
import inspect
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from luban.adapters.targets import Target
from luban.engine.declared.settings import default_model
from luban.model.fields import Role

LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
NOT_RULES = {"draw", "render", "controls", "train_options", "trained", "canvas_size", "fps", "metadata"}
FRAMEWORKS = ("gymnasium.core", "gym.core", "luban.model", "luban.adapters")
Definition = ast.FunctionDef | ast.ClassDef


def differ(recorded: str | None, now: str) -> bool:
    """A digest of a file's text cannot be set against one of loose functions, as a worker is sent them."""
    return isinstance(recorded, str) and recorded[:4] == now[:4] and recorded != now


def fingerprint(target: Target) -> str:
    creator = target.creator.func if isinstance(target.creator, partial) else target.creator
    reader = _Reader()
    for part in getattr(creator, "__mro__", [creator]):
        reader.read_definition(part)
    facts = sorted(reader.texts)
    if target.spec:
        plain = {k: v for k, v in target.spec.kwargs.items() if isinstance(v, int | float | str)}
        facts.append(repr((target.spec.max_episode_steps, sorted((plain | {"rules": ""}).items()))))
    digest = hashlib.sha256("\n".join(facts).encode())
    for declared in target.declarations.values():
        table = declared.field.default  # it may have been read from a file
        if declared.field.role is Role.TABLE and isinstance(table, str | PathLike):
            table = default_model(declared)
        if isinstance(table, np.ndarray) and not table.dtype.hasobject:
            digest.update(np.ascontiguousarray(table).reshape(-1).view(np.uint8).data)
    return f"{reader.source} {digest.hexdigest()[:16]}"


class _Reader:
    """Gathers the statements that a definition depends on, through the user's own modules."""

    def __init__(self) -> None:
        self.texts: set[str] = set()
        self.source = "file"
        self._seen: set[tuple[str, str | None]] = set()
        self._statements: dict[str, list[tuple[ast.stmt, set[str]]]] = {}

    def read_definition(self, value: Any) -> None:
        module = sys.modules.get(getattr(value, "__module__", ""))
        if module is None or module.__name__.startswith(FRAMEWORKS) or _is_standard(module):
            return
        name = getattr(value, "__qualname__", "").partition(".")[0]
        if any(name in names for _, names in self._body(module)):
            self._read(module, name)
            return
        self.source = "live"
        for member in vars(value).values() if isinstance(value, type) else [value]:  # as in a notebook
            with suppress(OSError, TypeError, SyntaxError):
                self.texts.add(ast.unparse(_rules_in(textwrap.dedent(inspect.getsource(member)))))

    def _read(self, module: ModuleType, name: str | None) -> None:
        """What gives `name` its value or, for None, every name."""
        if (module.__name__, name) in self._seen:
            return
        self._seen.add((module.__name__, name))
        for statement, names in self._body(module):
            if name in names or (name is None and names):
                self.texts.add(ast.unparse(statement))
                for used in _globals_in(statement):
                    self._read(module, used)
            elif name and isinstance(statement, ast.Import | ast.ImportFrom):
                self._follow(module, statement, name)

    def _follow(self, module: ModuleType, statement: ast.Import | ast.ImportFrom, name: str) -> None:
        for alias in statement.names:
            if (alias.asname or alias.name.partition(".")[0]) not in (name, "*"):
                continue
            source, wanted = sys.modules.get(alias.name), None
            if isinstance(statement, ast.ImportFrom):
                package = (module.__package__ or "").rsplit(".", max(0, statement.level - 1))[0]
                parts = [package] * bool(statement.level) + [statement.module or ""]
                source = sys.modules.get(".".join(filter(None, parts)))
                wanted = name if alias.name == "*" else alias.name
                if isinstance(inner := vars(module).get(name), ModuleType):
                    source, wanted = inner, None
            if source and _is_own(source):
                self._read(source, wanted)

    def _body(self, module: ModuleType) -> list[tuple[ast.stmt, set[str]]]:
        """Each statement, with the names that it binds."""
        if module.__name__ not in self._statements:
            try:
                body = _rules_in(Path(module.__file__ or "").read_bytes()).body
            except (AttributeError, OSError, SyntaxError, ValueError):
                body = []
            self._statements[module.__name__] = [(statement, _bound(statement)) for statement in body]
        return self._statements[module.__name__]


def _rules_in(source: str | bytes) -> ast.Module:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, Definition):
            node.body = node.body[bool(ast.get_docstring(node)) :]
        if isinstance(node, ast.ClassDef):
            node.body = [part for part in node.body if not NOT_RULES & _bound(part)]
    return tree


def _bound(statement: ast.AST) -> set[str]:
    """The names that a statement defines or changes. A script's `__main__` block is not among the rules."""
    if isinstance(statement, Definition):
        return {statement.name}
    if isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test):
        return set()
    if isinstance(getattr(statement, "ctx", None), ast.Store):
        return set(_root(statement))
    if isinstance(statement, ast.comprehension):
        return set()
    return {name for child in ast.iter_child_nodes(statement) for name in _bound(child)}


def _globals_in(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    used = {name for child in ast.iter_child_nodes(node) for name in _globals_in(child)}
    if isinstance(node, ast.FunctionDef | ast.Lambda | ast.ListComp | ast.GeneratorExp):
        inner = list(ast.walk(node))
        own = {part.arg for part in inner if isinstance(part, ast.arg)}
        own |= {part.id for part in inner if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
        used -= own
        used |= _globals_in(node.args) if hasattr(node, "args") else set()
    return used


def _root(target: Any) -> Iterator[str]:
    if isinstance(target, ast.Name):
        yield target.id
    for part in (
        target.elts if hasattr(target, "elts") else [target.value] if hasattr(target, "value") else []
    ):
        yield from _root(part)


def _is_standard(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] in sys.stdlib_module_names - {"__main__"}


def _is_own(module: ModuleType) -> bool:
    if module.__name__.partition(".")[0] == "luban":
        return module.__name__.startswith("luban.envs")
    folders = Path(getattr(module, "__file__", None) or "").parts
    return not _is_standard(module) and not LIBRARY_FOLDERS & set(folders)
