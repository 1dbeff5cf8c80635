"""Emits one typed rule as LLVM IR."""

import operator
from typing import Any, Protocol

from llvmlite import ir as llvm
from numba.core import ir, types
from numba.core.callconv import RETCODE_USEREXC
from numba.core.typing import fold_arguments

from luban.engine.capture import Frozen
from luban.engine.numba_backend import internals
from luban.engine.numba_backend.handlers import Code, Value
from luban.engine.numba_backend.inference.aliasing import Place
from luban.engine.numba_backend.inference.typed import Typed
from luban.engine.numba_backend.inference.typer import Resolved, Typer
from luban.engine.numba_backend.inference.types import Bound, for_numba_call
from luban.engine.numba_backend.library import iterables
from luban.engine.numba_backend.lowering import relocation
from luban.engine.numba_backend.lowering.loops import Loops
from luban.engine.numba_backend.operations.numbers import require_exact

OPERANDS = {
    **dict.fromkeys(("binop", "inplace_binop"), ("lhs", "rhs")),
    **dict.fromkeys(("unary", "getiter"), ("value",)),
    "getitem": ("value", "index"),
}


class Module(Protocol):
    """What all the rules of one class are emitted into."""

    context: Any
    library: internals.Library
    typer: Typer
    watched: set[Place]

    def site(self, rule: Frozen, line: int) -> int: ...
    def emit(self, typed: Typed) -> None: ...


class SiteBuilder(llvm.IRBuilder):
    """A function that fails returns 1. The innermost of the author's lines replaces that with its site."""

    find_site: Any = None
    lower: "RuleLower"
    own_log: Any = None  # freed on return

    def ret(self, code: Any) -> Any:
        is_constant = isinstance(code, llvm.Constant)
        if self.find_site and (not is_constant or code == RETCODE_USEREXC):
            site = code.type(self.find_site())
            code = (
                site
                if is_constant
                else self.select(self.icmp_signed("==", code, RETCODE_USEREXC), site, code)
            )
        if self.own_log:
            relocation.free_log(self, self.own_log)
        return super().ret(code)


class RuleLower(internals.Lower):
    receiver: Value
    log: Any  # of old arrays and structs; only in a program that needs one

    def __init__(self, program: Module, typed: Typed) -> None:
        self.program, self.typed, self.typer = program, typed, program.typer
        self.watched = program.watched
        reassigned = {name for names in typed.aliases.moved.values() for name in names}
        self.checks_overflow = typed.rule.index is not None or typed.rule.function in iterables.CHECKED
        super().__init__(program.context, program.library, typed.descriptor, typed.function_ir, reassigned)

    def setup_function(self, descriptor: Any) -> None:
        super().setup_function(descriptor)
        self.builder = SiteBuilder(self.entry_block)
        self.builder.lower = self
        if self.typed.rule.index is not None:
            self.builder.find_site = lambda: self.program.site(self.typed.rule, self.loc.line)

    def pre_lower(self) -> None:
        super().pre_lower()
        if self.watched and self.typed.is_entry:
            self.log = self.builder.own_log = relocation.open_log(self.builder)
        elif self.watched:
            self.log = self.function.args[-1]
        self.loops = Loops(self, self.typed, self.program.emit)
        self._labels = {id(block): label for label, block in self.blocks.items()}

    def lower_block(self, block: ir.Block) -> None:
        self.loops.begin_block(self._labels[id(block)], block.loc)
        super().lower_block(block)
        self.loops.end_block(self._labels[id(block)])

    def _value(self, variable: ir.Var) -> Value:
        return Value(self.typeof(variable.name), self.loadvar(variable.name))

    def lower_inst(self, statement: Any) -> None:
        names = self.typed.aliases.moved.get(id(statement), [])
        since = names and relocation.mark(Code(self))
        self._lower_statement(statement)
        for name in names:
            address = self.address_of(name)
            moved = relocation.relocated(Code(self), since, Value(self.typeof(name), self.loadvar(name)))
            self.builder.store(moved, address)

    def _lower_statement(self, statement: Any) -> None:
        signature = (
            self.fndesc.calltypes.get(statement) if isinstance(statement, ir.SetAttr | ir.SetItem) else None
        )
        if isinstance(signature, Resolved):
            index = [statement.index] if isinstance(statement, ir.SetItem) else []
            signature.emit(Code(self), [*map(self._value, [statement.target, *index, statement.value])], {})
        else:
            super().lower_inst(statement)

    def lower_assign(self, kind: Any, statement: ir.Assign) -> Any:
        if isinstance(statement.value, ir.Var) and isinstance(kind, types.Float):
            require_exact(Code(self), self._value(statement.value))
        if not isinstance(statement.value, ir.Const | ir.Global | ir.FreeVar):
            return super().lower_assign(kind, statement)
        implementation = self.typer.constant(statement.value.value)
        return Code(self).cast(Value(implementation.result, implementation.emit(Code(self))), kind)

    def lower_expr(self, kind: Any, expression: ir.Expr) -> Any:
        keywords: dict[str, Value] = {}
        if expression.op == "getiter":
            self.loops.measure(expression, self._value(expression.value))
        if expression.op == "getattr":
            signature = self.typer.implement_attribute(self.typeof(expression.value.name), expression.attr)
        else:
            signature = self.fndesc.calltypes.get(expression)
        if not isinstance(signature, Resolved):
            return super().lower_expr(kind, expression)
        if expression.op == "call":
            values = list(map(self._value, expression.args))
            values += Code(self).items(self._value(expression.vararg)) if expression.vararg else []
            keywords = {name: self._value(variable) for name, variable in expression.kws}
            if isinstance((callee := self._value(expression.func)).type, Bound):
                self.receiver = Value(callee.type.parts[1], self.builder.extract_value(callee.llvm, 0))
        else:
            values = [
                self._value(getattr(expression, name)) for name in OPERANDS.get(expression.op, ("value",))
            ]
        if id(expression) in self.typed.logical_sums:
            return Code(self).cast(self.apply(operator.or_, tuple(values)), kind)
        return Code(self).cast(self._emit(signature, values, keywords), kind)

    def _emit(self, signature: Resolved, values: Any, keywords: dict[str, Value]) -> Value:
        result = signature.emit(Code(self), values, keywords)
        return Value(signature.return_type, self.context.get_dummy_value() if result is None else result)

    def apply(self, operation: Any, values: tuple[Value, ...]) -> Value:
        callee = operation if isinstance(operation, str) else self.typer.resolve_value_type(operation)
        signature = self.typer.implement_call(callee, [value.type for value in values], {})
        return self._emit(signature, values, {}) if signature else self.apply_native(operation, values)

    def call(self, function: Value, *values: Value) -> Value:
        """Call a function that is a value in the rules."""
        signature = self.typer.resolve_function_type(function.type, tuple(v.type for v in values), {})
        if not isinstance(signature, Resolved):
            return Value(signature.return_type, self.call_native(function.type, signature, values, {}))
        if isinstance(function.type, Bound):
            self.receiver = Value(function.type.parts[1], self.builder.extract_value(function.llvm, 0))
        return self._emit(signature, values, {})

    def apply_native(self, operation: Any, values: tuple[Value, ...]) -> Value:
        numba = self.typer.numba
        callee = operation if isinstance(operation, str) else numba.resolve_value_type(operation)
        signature = numba.resolve_function_type(callee, for_numba_call(callee, [v.type for v in values]), {})
        return Value(signature.return_type, self.call_native(callee, signature, values, {}))

    def call_native(
        self, callee: Any, signature: Any, values: tuple[Value, ...], keywords: dict[str, Value]
    ) -> Any:
        code, first = Code(self), [values[0].llvm] if signature.recvr else []

        def given(index: int, _: Any, value: Value) -> Any:
            return code.cast(value, signature.args[index])

        def omitted(index: int, _: Any, default: Any) -> Any:
            return self.context.get_constant_generic(self.builder, signature.args[index], default)

        rest = list(values[len(first) :])
        if signature.pysig:
            arguments = fold_arguments(signature.pysig, rest, keywords, given, omitted, None)
        else:
            arguments = [given(index, None, value) for index, value in enumerate(rest)]
        result = self.context.get_function(callee, signature)(self.builder, [*first, *arguments], self.loc)
        return self.context.get_dummy_value() if signature.return_type == types.none else result
