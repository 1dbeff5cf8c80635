"""The variables of the functions that are being read, one inlined within another."""

import ast
import builtins
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from luban.compiler.emitting.code import Code
from luban.compiler.emitting.flow import End, Refused
from luban.compiler.emitting.module import Place
from luban.compiler.knowledge.kinds import MISSING, Unsupported, Value, Virtual, const
from luban.compiler.knowledge.objects import ABSENT
from luban.compiler.reading.names import Names


@dataclass(eq=False)
class Frame:
    scope: int
    locals: Names
    function: Any  # the live function that this code is written in
    is_library: bool
    parent: "Frame | None" = None  # whose variables it can see
    caller: "Frame | None" = None
    outline: Any = None
    returns: list[End] = field(default_factory=list)
    loops: list[tuple[list[End], list[End]]] = field(default_factory=list)  # for `break` and `continue`
    handling: list[Value] = field(default_factory=list)  # the exceptions whose handlers are running
    give: Callable[[Value], Any] | None = None  # what `yield` does


class Frames(Code):
    frame: Frame
    virtuals_kept = 0  # while this stays the same, no variable can refer to a newer scope

    def mark(self, node: ast.AST) -> None:
        if not self.frame.is_library:
            self.place = Place(self.frame.function.__code__.co_filename, node.lineno)  # type: ignore[attr-defined]

    @contextmanager
    def inside(self, frame: Frame) -> Iterator[None]:
        outer = self.frame, self.place, self.path
        self.frame = frame
        try:
            yield
        except Unsupported as error:  # its place is the innermost one
            outer = outer[0], self.place, outer[2]
            raise error
        finally:
            self.frame, self.place, self.path = outer

    def key_of(self, name: str) -> tuple[int, str] | None:
        frame: Frame | None = self.frame
        while frame and name not in frame.locals:
            frame = frame.parent
        return frame and (frame.scope, name)  # type: ignore[return-value]

    def look_up(self, name: str) -> Value:
        if key := self.key_of(name):
            value = self.variables.get(key, MISSING)
            if MISSING.kind in value.kind.members:
                self.fail_if(self.is_among(value, lambda kind: kind == MISSING.kind), UnboundLocalError)
                value = self.variables[key] = self.narrow(value, lambda kind: kind != MISSING.kind)
            return value
        function = self.frame.function
        if name in function.__code__.co_freevars:
            self.facts.changes_of(function)
            return const(function.__closure__[function.__code__.co_freevars.index(name)].cell_contents)
        found = function.__globals__.get(name, ABSENT)
        if found is not ABSENT and not self.frame.is_library:
            self.facts.watch(function.__globals__, name, found)
        if found is ABSENT and (found := getattr(builtins, name, ABSENT)) is ABSENT:
            raise Unsupported(f"the name {name} is not defined")
        return const(found)

    def bind(self, name: str, value: Value) -> None:
        if not (key := self.key_of(name)):
            if name in self.frame.function.__code__.co_freevars:
                raise Unsupported(f"{name} belongs to a function that has returned; keep it in an attribute")
            raise Refused(f"this assigns the global {name}, which all copies share; keep it in an attribute")
        self.virtuals_kept += is_virtual(value)
        self.variables[key] = value

    def forget(self, names: Names, variables: Any) -> None:
        for name in names:
            variables.pop((self.frame.scope, name), None)


def is_virtual(value: Value) -> bool:
    return any(isinstance(kind, Virtual) for kind in value.kind.walk())
