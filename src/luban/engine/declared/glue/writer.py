"""Collects indented lines of Python."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from luban.engine.declared.blueprint import Blueprint


class Writer:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self._lines: list[str] = []
        self._depth = 0
        self.constants: dict[str, Any] = {"USES": blueprint.action.uses}
        self.agent_seat = "env._value_seat" if blueprint.has_bot_seats else "0"

    @property
    def source(self) -> str:
        return "\n".join(self._lines) + "\n"

    def add(self, *lines: str) -> None:
        self._lines += ["    " * self._depth + line for line in lines]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.add(header + ":")
        self._depth += 1
        start = len(self._lines)
        yield
        if len(self._lines) == start:
            self.add("pass")
        self._depth -= 1

    def each_agent(self) -> AbstractContextManager[None]:
        """A loop over `seat`, where every seat is an agent's."""
        if self.blueprint.mode.solo:
            return nullcontext()
        return self.block(f"for seat in range({self.blueprint.seats})")

    def if_to_act(self, condition: str) -> AbstractContextManager[None]:
        """A block that runs if the condition holds and, in a game of turns, it is the turn of `seat`."""
        return self.block(
            f"if {condition} and env.turn == seat" if self.blueprint.in_turns else f"if {condition}"
        )

    def own(self, member: str) -> str:
        """The part of a per-seat member that belongs to `seat`."""
        return f"env.{member}[seat]" if self.blueprint.seats > 1 else f"env.{member}"

    def call(self, hook: str, *arguments: str) -> str:
        """A call of a hook that takes `seat` only where there are several."""
        if self.blueprint.seats > 1:
            arguments = ("seat", *arguments)
        return f"env.{hook}({', '.join(arguments)})"

    def run(self, hook: str, call: str) -> None:
        """Call a hook that must return nothing."""
        self.add(f"if {call} is not None: raise ReturnedValue({hook!r})")

    def cell(self, width: int, offset: int | str = 0) -> str:
        """An index into a column that holds `width` numbers for each agent."""
        return str(offset) if self.blueprint.mode.solo else f"seat * {width} + {offset}"
