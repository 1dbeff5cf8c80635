"""Looks things up in a function's IR, and adds statements to it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from numba.core import analysis, ir

UNKNOWN = object()


def variables_in(value: Any) -> list[ir.Var]:
    """Those that the right side of an assignment reads."""
    return [value] if isinstance(value, ir.Var) else value.list_vars() if isinstance(value, ir.Expr) else []


class Editor:
    def __init__(self, function_ir: Any) -> None:
        self.function_ir = function_ir
        self._assigned: dict[str, ir.Assign | None] = {}
        for statement in self.assignments():
            self._assigned[statement.target.name] = (
                None if statement.target.name in self._assigned else statement
            )

    @property
    def blocks(self) -> list[ir.Block]:
        return [block for _, block in sorted(self.function_ir.blocks.items())]

    def statements(self) -> list[Any]:
        return [statement for block in self.blocks for statement in block.body]

    def assignments(self) -> list[ir.Assign]:
        return [statement for statement in self.statements() if isinstance(statement, ir.Assign)]

    def expressions(self, op: str) -> Iterator[tuple[ir.Block, ir.Assign]]:
        for block in self.blocks:
            for statement in list(block.body):
                if isinstance(statement, ir.Assign) and getattr(statement.value, "op", None) == op:
                    yield block, statement

    def calls(self) -> Iterator[tuple[ir.Block, ir.Assign]]:
        return self.expressions("call")

    def use_counts(self) -> Counter[str]:
        uses = Counter(variable.name for statement in self.statements() for variable in statement.list_vars())
        return uses - Counter(statement.target.name for statement in self.assignments())

    def live_names(self) -> dict[int, set[str]]:
        """For each block, the variables that some path from its start reads before assigning."""
        blocks = self.function_ir.blocks
        flow = analysis.compute_use_defs(blocks)
        live, count = {label: set(flow.usemap[label]) for label in blocks}, -1
        while count != (count := sum(map(len, live.values()))):
            for label in sorted(blocks, reverse=True):
                for following in blocks[label].terminator.get_targets():
                    live[label] |= live[following] - flow.defmap[label]
        return live

    def live_across(self) -> Iterator[tuple[Any, set[str]]]:
        """Each statement, with the variables whose values from before it may be read after it."""
        live_in = self.live_names()
        for block in self.blocks:
            live = {name for following in block.terminator.get_targets() for name in live_in[following]}
            for statement in reversed(block.body):
                names = [variable.name for variable in statement.list_vars()]
                if isinstance(statement, ir.Assign):
                    live.discard(statement.target.name)
                    names.remove(statement.target.name)
                yield statement, set(live)
                live.update(names)

    def definition(self, variable: ir.Var) -> Any:
        """The one expression that gives a variable its value, or None if there are several."""
        value: Any = variable
        while isinstance(value, ir.Var):
            value = getattr(self._assigned.get(value.name), "value", None)
        return value

    def method_name(self, call: ir.Expr) -> str | None:
        method = self.definition(call.func)
        return method.attr if getattr(method, "op", None) == "getattr" else None

    def constant(self, variable: ir.Var) -> Any:
        value = self.definition(variable)
        return value.value if isinstance(value, ir.Const | ir.Global | ir.FreeVar) else UNKNOWN

    def insert(self, block: ir.Block, before: Any, value: Any) -> ir.Var:
        """A new temporary, assigned just before a statement."""
        variable = block.scope.make_temp(before.loc)
        statement = self._assigned[variable.name] = ir.Assign(value, variable, before.loc)
        block.body.insert(next(i for i, other in enumerate(block.body) if other is before), statement)
        return variable

    def name(self, block: ir.Block, before: Any, value: Any) -> ir.Var:
        return self.insert(block, before, ir.Global("constant", value, before.loc))

    def call(self, block: ir.Block, before: Any, function: Any, *arguments: ir.Var) -> ir.Var:
        call = ir.Expr.call(self.name(block, before, function), list(arguments), (), before.loc)
        return self.insert(block, before, call)
