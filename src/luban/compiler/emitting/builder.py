"""The text of one LLVM function. Arithmetic on numbers that are known already is done here and now."""

import operator
import struct
from collections.abc import Sequence
from typing import Any

from luban.compiler.emitting.module import INVARIANT, Module
from luban.compiler.knowledge.kinds import Register

TYPES = {"p": "ptr", "i": "i64", "d": "double"}
ZEROS: dict[str, Register] = {"p": "null", "i": 0, "d": "0.0"}
Condition = Any  # an `i1` register, or a bool that is known already
_SIGNED = {"==": "eq", "!=": "ne", "<": "slt", "<=": "sle", ">": "sgt", ">=": "sge"}
COMPARISONS = dict(
    zip(_SIGNED, (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge), strict=True)
)


def double(number: float) -> str:
    return "0x" + struct.pack(">d", number).hex()


def signed(number: int) -> int:
    return (number + (1 << 63)) % (1 << 64) - (1 << 63)


class BasicBlock:
    def __init__(self, number: int) -> None:
        self.name = f"%b{number}"
        self.lines: list[str] = []
        self.ending = ""


class Builder:
    def __init__(self, module: Module) -> None:
        self.module, self._count = module, 0
        self.blocks: list[BasicBlock] = []
        self.block = self.new_block()

    def new_block(self) -> BasicBlock:
        self.blocks.append(BasicBlock(len(self.blocks)))
        return self.blocks[-1]

    def name(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def emit(self, instruction: str) -> str:
        name = self.name()
        self.block.lines.append(f"{name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self.block.lines.append(instruction)

    def end(self, instruction: str) -> None:
        self.block.ending = self.block.ending or instruction

    def scratch(self, words: int) -> str:
        name = self.name()
        self.blocks[0].lines.insert(0, f"{name} = alloca [{words} x i64]")
        return name

    def external(self, name: str, result: str, *arguments: tuple[str, Any], attributes: str = "") -> Any:
        """Calls an intrinsic, or a function of the C library or of Python."""
        types = ", ".join(kind for kind, _ in arguments)
        self.module.declarations.setdefault(name, f"declare {result} @{name}({types}) {attributes}")
        return self.invoke(f"@{name}", result, *arguments)

    def invoke(self, target: str, result: str, *arguments: tuple[str, Any]) -> Any:
        text = f"call {result} {target}({', '.join(f'{kind} {value}' for kind, value in arguments)})"
        return self.do(text) if result == "void" else self.emit(text)

    def add(self, a: Register, b: Register) -> Register:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return b if a == 0 else a if b == 0 else self.emit(f"add nsw i64 {a}, {b}")

    def subtract(self, a: Register, b: Register) -> Register:
        return self.add(a, -b) if isinstance(b, int) else self.emit(f"sub nsw i64 {a}, {b}")

    def multiply(self, a: Register, b: Register) -> Register:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        return 0 if 0 in (a, b) else b if a == 1 else a if b == 1 else self.emit(f"mul nsw i64 {a}, {b}")

    def divide(self, a: Register, b: Register) -> Register:
        """For a divisor above zero; rounds towards zero."""
        if isinstance(a, int) and isinstance(b, int):
            return -(-a // b) if a < 0 else a // b
        return a if b == 1 else self.emit(f"sdiv i64 {a}, {b}")

    def product(self, factors: Sequence[Register]) -> Register:
        total: Register = 1
        for factor in factors:
            total = self.multiply(total, factor)
        return total

    def compare(self, a: Register, symbol: str, b: Register, unsigned: bool = False) -> Condition:
        if isinstance(a, int) and isinstance(b, int):
            return COMPARISONS[symbol](*((a % (1 << 64), b % (1 << 64)) if unsigned else (a, b)))
        if a == b:
            return "=" in symbol and symbol != "!="
        return self.emit(
            f"icmp {_SIGNED[symbol].replace('s', 'u') if unsigned else _SIGNED[symbol]} i64 {a}, {b}"
        )

    def select(self, condition: Condition, a: Register, b: Register, kind: str = "i64") -> Register:
        if isinstance(condition, bool) or a == b:
            return a if condition else b
        return self.emit(f"select i1 {condition}, {kind} {a}, {kind} {b}")

    def least(self, a: Register, b: Register) -> Register:
        return self.select(self.compare(a, "<", b), a, b)

    def greatest(self, a: Register, b: Register) -> Register:
        return self.select(self.compare(a, ">", b), a, b)

    def negate(self, condition: Condition) -> Condition:
        return not condition if isinstance(condition, bool) else self.emit(f"xor i1 {condition}, true")

    def both(self, a: Condition, b: Condition) -> Condition:
        if isinstance(a, bool) or isinstance(b, bool):
            return b if a is True else a if b is True else False
        return self.emit(f"and i1 {a}, {b}")

    def either(self, a: Condition, b: Condition) -> Condition:
        if isinstance(a, bool) or isinstance(b, bool):
            return b if a is False else a if b is False else True
        return self.emit(f"or i1 {a}, {b}")

    def at(self, pointer: Register, offset: Register) -> Register:
        return (
            pointer if offset == 0 else self.emit(f"getelementptr inbounds i8, ptr {pointer}, i64 {offset}")
        )

    def read(self, kind: str, pointer: Register, alias: Any) -> str:
        return self.emit(f"load {kind}, ptr {pointer}, {self.module.alias(alias)}")

    def write(self, kind: str, value: Register, pointer: Register, alias: Any) -> None:
        self.do(f"store {kind} {value}, ptr {pointer}, {self.module.alias(alias)}")

    def fixed(self, offset: Register, kind: str = "i64") -> str:
        """A word of the context that does not change while compiled code runs."""
        return self.emit(f"load {kind}, ptr {self.at('%context', offset)}, {INVARIANT}")

    def from_table(self, key: Any, value: Any, kind: str = "ptr") -> str:
        module = self.module
        return self.fixed(module.later(lambda: module.entry(key, value)), kind)

    def python_object(self, thing: Any) -> str:
        return self.from_table(("object", id(thing)), lambda: id(thing))
