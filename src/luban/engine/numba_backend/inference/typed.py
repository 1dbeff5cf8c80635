"""One function, typed for one set of argument types."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from llvmlite import ir as llvm

from luban.engine.capture import Frozen
from luban.engine.numba_backend.inference.aliasing import Aliases


@dataclass(eq=False)
class Typed:
    rule: Frozen
    function_ir: Any
    descriptor: Any
    aliases: Aliases
    callees_of: dict[int, list["Typed"]]  # by the id of an expression
    logical_sums: set[int]
    is_entry: bool = False  # called by the driver
    loop_depth: int = 0  # callees included
    callees: list["Typed"] = field(default_factory=list)  # one for each call that was emitted
    function: llvm.Function | None = None
    has_while_loop: bool = False  # itself or in a callee

    @cached_property
    def inlined_size(self) -> int:
        """LLVM instructions, with every call expanded."""
        assert self.function
        own = sum(len(block.instructions) for block in self.function.blocks)
        return own + sum(callee.inlined_size for callee in self.callees)
