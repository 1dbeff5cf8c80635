"""Finds the lines behind a behaviour. Source text only ever names a culprit; behaviour convicts it."""

import ast
import inspect
import linecache
import re
import sys
import sysconfig
import textwrap
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType, FunctionType
from typing import Any

from luban.doctor.inspection import syntax

LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[2]), "<")
FRAMEWORK = ("builtins", "typing", "abc", "gymnasium.core", "gymnasium.wrappers", "gymnasium.utils",
             "gym.core", "gym.wrappers", "gymnasium.vector", "pettingzoo.utils",
             "luban.doctor", "luban.model", "luban.adapters")  # fmt: skip
OBSERVATION, REWARD, TERMINATED, TRUNCATED, INFO = range(5)


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()


@dataclass
class Statement:
    """One statement that feeds a result."""

    place: SourceLine
    names: list[str]  # the attributes and constants in it and in the conditions around it
    depth: int  # 0 where it writes the result itself
    conditional: bool
    assigns_attribute: bool
    parts: tuple[ast.expr, ...]  # its value and those conditions


class Script:
    """Stands for the module of the user's script, of which only the globals came to this process."""


def _script_of(classes: list[type]) -> list[Any]:
    members = [member for cls in classes for member in vars(cls).values() if inspect.isfunction(member)]
    methods = [member for member in members if member.__globals__.get("__name__") == "__main__"]
    for method in methods:  # cloudpickle leaves the file's name out of the code
        if file := method.__globals__.get("__file__"):
            method.__code__ = method.__code__.replace(co_filename=file)
    if not methods:
        return []
    script = Script()
    script.__dict__ = methods[0].__globals__
    return [script]


class Source:
    def __init__(self, classes: list[type]) -> None:
        """`classes` are those of the env and its wrappers, innermost first."""
        self.classes = [c for cls in classes for c in cls.__mro__ if not c.__module__.startswith(FRAMEWORK)]
        names = dict.fromkeys(cls.__module__ for cls in self.classes)
        # This process has a __main__ of its own.
        self.modules = [sys.modules[name] for name in names if name in sys.modules and name != "__main__"]
        self.modules += _script_of(self.classes)
        files = [getattr(module, "__file__", None) for module in self.modules]
        self._folders = tuple(str(Path(file).parent) for file in files if file)
        self._methods: dict[str, list[tuple[str, ast.AST]]] = {}
        self._helpers: dict[str, list[tuple[str, ast.AST]]] = {}  # the functions of the modules
        self.functions: list[FunctionType] = []
        for cls in self.classes:
            for name, member in vars(cls).items():
                function = (
                    member.fget if isinstance(member, property) else getattr(member, "__func__", member)
                )
                if inspect.isfunction(function):
                    self._parse(self._methods, name, inspect.unwrap(function))
        for module in self.modules:
            for name, member in vars(module).items():
                if inspect.isfunction(member) and member.__globals__ is vars(module):
                    self._parse(self._helpers, name, member)

    def _parse(self, trees: dict[str, list[tuple[str, ast.AST]]], name: str, function: Any) -> None:
        try:
            lines, first = inspect.getsourcelines(function)
            tree = ast.parse(textwrap.dedent("".join(lines))).body[0]
        except (OSError, SyntaxError, TypeError):
            return
        ast.increment_lineno(tree, first - 1)
        trees.setdefault(name, []).append((function.__code__.co_filename, tree))
        self.functions.append(function)

    @property
    def description(self) -> str:
        """The docstrings of the env's classes."""
        return " ".join(vars(cls).get("__doc__") or "" for cls in self.classes)

    def mentions(self, pattern: re.Pattern[str]) -> bool:
        return (
            self.find(pattern.pattern if not pattern.flags & re.IGNORECASE else f"(?i){pattern.pattern}")
            is not None
        )

    def _statements(self) -> Iterator[tuple[str, str, Any]]:
        """Each statement of each method, after the method's name and file."""
        for name, definitions in self._methods.items():
            for file, tree in definitions:
                yield from ((name, file, statement) for statement, _ in syntax.walk_guarded(tree))

    def meaning(self, expression: str) -> str:
        """A variable with what it is last assigned, as `name = value`; any other expression as it is."""
        values = [
            s.value
            for _, _, s in self._statements()
            if isinstance(s, ast.Assign) and syntax.written(s) == [expression]
        ]
        return f"{expression} = {ast.unparse(values[-1])}" if values else expression

    def assigned_after_reset(self, attribute: str) -> bool:
        """Whether `step`, or a method that it reaches, assigns the attribute."""
        reached = ["step"]
        for name in reached:
            nodes = [node for _, tree in self._methods.get(name, []) for node in ast.walk(tree)]
            called = {
                node.attr for node in nodes if isinstance(node, ast.Attribute) and syntax.is_self(node.value)
            }
            reached += sorted(called & self._methods.keys() - set(reached))
        return any(name in reached and attribute in syntax.written(s) for name, _, s in self._statements())

    def overwritten(self, pattern: re.Pattern[str]) -> Iterator[tuple[SourceLine, SourceLine, str]]:
        """Terms whose variable is always assigned afresh before it is read: both lines, and its name."""
        for file, tree in (each for definitions in self._methods.values() for each in definitions):
            terms: dict[str, int] = {}
            for top in tree.body:  # type: ignore[attr-defined]
                read = syntax.read_in(top)
                for name in sorted(syntax.always_assigned(top) & terms.keys() - read):
                    yield SourceLine(file, terms.pop(name)), SourceLine(file, top.lineno), name
                for statement in (top, *(inner for inner, _ in syntax.walk_guarded(top))):
                    value = getattr(statement, "value", None)
                    is_term = isinstance(statement, ast.AugAssign) or (value and syntax.read_in(value))
                    names = syntax.written(statement) if is_term else []
                    if len(names) == 1 and names[0].isidentifier() and pattern.search(names[0]):
                        terms[names[0]] = statement.lineno
                terms = {name: line for name, line in terms.items() if name not in read}

    def shared_call(self, first: str, second: str) -> SourceLine | None:
        """Where `second` calls, for its effects alone, a method that `first` also calls."""
        calls = [(name, file, s) for name, file, s in self._statements() if isinstance(s, ast.Expr)]
        known = {syntax.own_call(s.value) for name, _, s in calls if name == first} - {None}
        found = (
            SourceLine(file, s.lineno)
            for name, file, s in calls
            if name == second and syntax.own_call(s.value) in known
        )
        return next(found, None)

    def use_of(self, name: str, position: int) -> SourceLine | None:
        """The nearest line that reads an attribute on the way to one item of `step`'s result."""
        word = ".".join(name.partition("[")[0].split(".")[:2])
        return next(
            (s.place for s in self.flow(position) if any(word in ast.unparse(part) for part in s.parts)), None
        )

    def use_of_class(self, cls: type, position: int) -> SourceLine | None:
        """The last line of one class's `step` that computes an item of its result."""
        code = getattr(vars(cls).get("step"), "__code__", None)
        lines = (
            {SourceLine(code.co_filename, line) for *_, line in code.co_lines() if line} if code else set()
        )
        places = [s.place for s in self.flow(position) if s.place in lines]
        return max(
            places,
            key=lambda place: place.line,
            default=SourceLine(code.co_filename, code.co_firstlineno) if code else None,
        )

    def is_own(self, file: str) -> bool:
        return not file.startswith(LIBRARIES) or file.startswith(self._folders)

    def method(self, name: str) -> SourceLine | None:
        return next((SourceLine(file, tree.lineno) for file, tree in self._methods.get(name, [])), None)  # type: ignore[attr-defined]

    def last_return(self, method: str) -> SourceLine | None:
        for file, tree in self._methods.get(method, []):
            lines = [
                statement.lineno
                for statement, _ in syntax.walk_guarded(tree)
                if isinstance(statement, ast.Return)
            ]
            return SourceLine(file, lines[-1]) if lines else self.method(method)
        return None

    def call_of(self, helper: str, within: str) -> SourceLine | None:
        for file, tree in self._methods.get(within, []):
            for node in ast.walk(tree):
                if isinstance(node, ast.Attribute) and node.attr == helper:
                    return SourceLine(file, node.lineno)
        return self.last_return(within)

    def names_at(self, place: SourceLine) -> list[str]:
        """The attributes and constants that one line uses, directly or through local variables."""
        for file, tree in (
            definition for definitions in self._methods.values() for definition in definitions
        ):
            statements = [statement for statement, _ in syntax.walk_guarded(tree)]
            if file == place.file and any(statement.lineno == place.line for statement in statements):
                words = re.findall(r"(?:self\.)?\w+", place.code)
                for statement in statements:
                    if any(name in words and "." not in name for name in syntax.written(statement)):
                        words += re.findall(r"self\.\w+|\b[A-Z_]+\b", ast.unparse(statement))
                return [word for word in dict.fromkeys(words) if self._is_culprit(word)][:6]
        return []

    def raised_at(self, error: BaseException) -> SourceLine | None:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if self.is_own(f.filename)]
        return SourceLine(frames[-1].filename, frames[-1].lineno or 0) if frames else None

    def find(self, pattern: str, within: str | None = None) -> SourceLine | None:
        """The first line that matches, in the env's modules or else only in the method `within`."""
        if within:
            trees: list[tuple[str, Any]] = self._methods.get(within, [])
            places = (
                SourceLine(file, n) for file, tree in trees for n in range(tree.lineno, tree.end_lineno + 1)
            )
            return next((place for place in places if re.search(pattern, place.code)), None)
        for file in filter(None, (getattr(module, "__file__", None) for module in self.modules)):
            for number, text in enumerate(linecache.getlines(file), 1):
                if re.search(pattern, text):
                    return SourceLine(file, number)
        return None

    def definition(self, name: str, within: str | None = None) -> SourceLine | None:
        """Where an attribute or variable is assigned: in the method `within` if there, or else first."""
        if default := re.search(r"\((\w+)=", name):
            return self.find(rf"def .*\b{default[1]}\b[^=,]*=")
        name = re.sub(r"^self\.envs\[\d+\]", "self", name)  # a slot of a vector env
        words = re.findall(r"\w+", name.partition("[")[0])
        word = words[min(1, len(words) - 1)]
        found = self._assignment(within or "", word)
        return found or self.find(rf"(self\.|^\s*){word}\b[\w., ]*(:[^=]+)?=(?!=)|def {word}\(")

    def _assignment(self, method: str, attribute: str) -> SourceLine | None:
        for file, tree in self._methods.get(method, []):
            for statement, _ in syntax.walk_guarded(tree):
                if f"self.{attribute}" in syntax.written(statement):
                    return SourceLine(file, statement.lineno)
        return None

    def assigns(self, method: str, name: str) -> bool:
        return self._assignment(method, name.removeprefix("self.").partition("[")[0]) is not None

    def flow(self, position: int | None, method: str = "step") -> list[Statement]:
        """The statements that compute one item of what `method` returns, nearest first."""
        found: list[Statement] = []
        for file, tree in self._methods.get(method, []):
            self._follow(file, tree, position, 0, found, {method})
        return sorted(found, key=lambda statement: statement.depth)

    def _follow(
        self,
        file: str,
        tree: ast.AST,
        position: int | None,
        depth: int,
        found: list[Statement],
        done: set[str],
    ) -> None:
        statements = list(syntax.walk_guarded(tree))
        queue = []
        for statement, guards in statements:
            if isinstance(statement, ast.Return) and (value := statement.value):
                if position is not None and isinstance(value, ast.Tuple):
                    # An old step has one flag for both kinds of ending.
                    is_old = len(value.elts) == 4 and position == TRUNCATED
                    value = value.elts[min(position - is_old, len(value.elts) - 1)]
                elif (
                    position is not None and (helper := syntax.own_call(value)) and self._gives_tuples(helper)
                ):
                    for definition in self._methods[helper] if helper not in done else ():
                        self._follow(*definition, position, depth, found, done | {helper})
                    continue
                # The condition for an early return says nothing about how the observation is built.
                queue.append((statement, value, () if position == OBSERVATION else guards, depth))
        followed = set()
        for statement, value, guards, level in queue:
            mentioned = [
                ast.unparse(node)
                for part in (value, *guards)
                for node in ast.walk(part)
                if isinstance(node, ast.Name)
                or (isinstance(node, ast.Attribute) and syntax.is_self(node.value))
            ]
            passes_on = isinstance(value, ast.Name) or (
                isinstance(value, ast.Call) and syntax.is_plain_call(value)
            )
            if guards or not passes_on:
                names = [name for name in mentioned if self._is_culprit(name)]
                branches = any(isinstance(node, ast.IfExp | ast.Compare) for node in ast.walk(value))
                stores = any(target.startswith("self.") for target in syntax.written(statement))
                place = SourceLine(file, statement.lineno)
                found.append(
                    Statement(place, names, level, branches or bool(guards), stores, (value, *guards))
                )
            below = level + (not passes_on)
            for name in dict.fromkeys(mentioned):
                if name in followed:
                    continue
                followed.add(name)
                if (helper := name.removeprefix("self.")) != name and helper not in done:
                    done.add(helper)
                    for other_file, other in self._methods.get(helper, []):
                        self._follow(other_file, other, None, below, found, done)
                elif name in self._helpers and name not in done:
                    done.add(name)
                    self._follow(*self._helpers[name][0], None, below + 1, found, done)
                queue += [
                    (s, syntax.assigned(s, name), g, below)
                    for s, g in statements
                    if name in syntax.written(s) and s.value
                ]

    def _gives_tuples(self, method: str) -> bool:
        results = (
            s.value for name, _, s in self._statements() if name == method and isinstance(s, ast.Return)
        )
        return any(isinstance(result, ast.Tuple) and len(result.elts) >= 4 for result in results)

    def _is_culprit(self, name: str) -> bool:
        if name.startswith("self."):
            return name[5:] not in self._methods and name != "self.np_random"
        return any(isinstance(vars(m).get(name), int | float | tuple | list | dict) for m in self.modules)

    def observers(self, takes_arguments: bool = False) -> list[str]:
        """The methods without arguments that `step` or `reset` calls on the way to its observation."""
        called: set[str] = set()
        for method in ("step", "reset"):
            for file, tree in self._methods.get(method, []):
                self._follow(file, tree, OBSERVATION, 0, [], called)
        return [
            name
            for name, definitions in self._methods.items()
            if name in called
            and name not in ("step", "reset")
            and (takes_arguments or syntax.takes_nothing(definitions[0][1]))
        ]

    def ends_in_several_ways(self) -> bool:
        nearest = [statement for statement in self.flow(TERMINATED) if statement.depth == 0]
        steps = [tree for _, tree in self._methods.get("step", [])]
        returns = sum(isinstance(node, ast.Return) for tree in steps for node in ast.walk(tree))
        return (
            returns > 1
            or len(nearest) > 1
            or any(re.search(r"\b(or|in)\b|\|", s.place.code) for s in nearest)
        )

    def returns_literal(self, position: int) -> bool:
        """Whether `step` always returns a written-out constant in this position."""
        results = [
            statement.value
            for _, tree in self._methods.get("step", [])
            for statement, _ in syntax.walk_guarded(tree)
            if isinstance(statement, ast.Return)
        ]
        return bool(results) and all(
            isinstance(r, ast.Tuple) and len(r.elts) > position and isinstance(r.elts[position], ast.Constant)
            for r in results
        )

    @contextmanager
    def tracing(self, visit: Callable[[SourceLine, FrameType], None]) -> Iterator[None]:
        """Call `visit` after each line of the env's own code has run."""
        running: dict[FrameType, int] = {}

        def trace(frame: FrameType, event: str, _: Any) -> Any:
            file = frame.f_code.co_filename
            if event == "call":
                return trace if self.is_own(file) else None
            if frame in running:
                visit(SourceLine(file, running.pop(frame)), frame)
            if event == "line":
                running[frame] = frame.f_lineno
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            yield
        finally:
            sys.settrace(before)


def names_in(statements: list[Statement], limit: int = 8) -> list[str]:
    return list(dict.fromkeys(name for statement in statements for name in statement.names))[:limit]
