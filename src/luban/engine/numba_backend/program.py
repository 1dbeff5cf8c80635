"""All the rules of one class, each typed and emitted once for each set of argument types."""

import inspect
import re
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any

from llvmlite import ir as llvm
from numba.core import funcdesc, ir, postproc, types
from numba.core.callconv import create_error_model
from numba.core.registry import cpu_target
from numba.core.typed_passes import PreLowerStripPhis
from numba.core.typing.templates import Signature

from luban.engine.capture import Frozen, Method, is_plain_enum
from luban.engine.declared.blueprint import Blueprint
from luban.engine.memory.layout import Record
from luban.engine.numba_backend import operations  # noqa: F401 (registers the handlers)
from luban.engine.numba_backend.driver.shape import FIRST_SITE
from luban.engine.numba_backend.handlers import Code, Implementation, Mistake, Value
from luban.engine.numba_backend.inference.aliasing import Aliases, Place, find_aliases
from luban.engine.numba_backend.inference.truths import logical_sums
from luban.engine.numba_backend.inference.typer import Inferer, Resolved, Typer
from luban.engine.numba_backend.inference.types import Lazy, Reference, plain, types_within
from luban.engine.numba_backend.lowering.lower import RuleLower
from luban.engine.numba_backend.reading.closures import Nested
from luban.engine.numba_backend.reading.editor import Editor
from luban.engine.numba_backend.reading.frontend import SEE_DOCS, read_function
from luban.model.declarations import mistake_at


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


class Library:
    """Takes the place of Numba's code library, to gather every rule in one module that is optimised once."""

    def __init__(self, module: llvm.Module) -> None:
        self.module = module
        self.linked: dict[Any, None] = {}  # Numba's own compiled functions that the rules call

    def create_ir_module(self, name: str) -> llvm.Module:
        return self.module

    def add_ir_module(self, module: llvm.Module) -> None:
        pass

    def add_linking_library(self, library: Any) -> None:
        self.linked[library] = None


class Program:
    def __init__(self, blueprint: Blueprint, constants: dict[str, Any]) -> None:
        self.reach, self._root, self._constants = blueprint.reach, blueprint.record, constants
        cpu_target.typing_context.refresh()
        cpu_target.target_context.refresh()
        self.context = cpu_target.target_context.subtarget(enable_nrt=True, enable_boundscheck=True)
        self.context.error_model = create_error_model("python", self.context)
        self.library = Library(self.context.create_module("rules"))
        self.typer = Typer(self, cpu_target.typing_context)
        self.sites: dict[tuple[int, int], int] = {}  # from a rule's index and a line within it
        self.watched: set[Place] = set()  # complete once every entry is typed
        self.emitted: list[Typed] = []
        self._typed: dict[tuple[Any, ...], Typed | Mistake | None] = {}
        self._library_rules: dict[Any, Frozen] = {}

    def attribute(self, record: Record, name: str) -> Any:
        """A constant or a frozen class attribute, or else `NotImplemented`."""
        if record is self._root and name in self._constants:
            return self._constants[name]
        return self.reach.attributes.get((record.cls, name), NotImplemented)

    def method(self, kind: Any, name: str) -> Any:
        """What the author's struct, named tuple or plain enum defines under `name`, or None."""
        cls = kind.record.cls if isinstance(kind, Reference) else getattr(kind, "instance_class", None)
        return self.reach.attributes.get((getattr(kind, "enum", cls), name))  # type: ignore[arg-type]

    def enum_method(self, name: str) -> Method | None:
        """A compiled IntEnum is a plain number, so its method is found by name alone."""
        found = [
            self.reach.attributes.get((cls, name))
            for cls in self.reach.classes
            if issubclass(cls, Enum) and not is_plain_enum(cls)
        ]
        methods = {method for method in found if isinstance(method, Method)}
        if len(methods) > 1:
            raise Mistake(
                f"two enums have a method named {name}, and compiled code cannot tell them apart; rename one"
            )
        return methods.pop() if methods else None

    def site(self, rule: Frozen, line: int) -> int:
        assert rule.index is not None
        first_line = (rule.outermost if isinstance(rule, Nested) else rule.function.__code__).co_firstlineno
        return self.sites.setdefault((rule.index, line - first_line), FIRST_SITE + len(self.sites))

    def implement_call(self, function: Any, arguments: Any, keywords: dict[str, Any]) -> Implementation:
        rule = (
            function
            if isinstance(function, Frozen)
            else self._library_rules.setdefault(function, Frozen(function))
        )
        signature = _signature(rule)
        try:
            bound = signature.bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise Mistake(f"the call of {rule} does not fit its parameters: {error}") from None
        defaults = {
            name: self.typer.constant(p.default)
            for name, p in signature.parameters.items()
            if name not in bound
        }
        kinds = tuple(
            plain(bound[name] if name in bound else defaults[name].result) for name in signature.parameters
        )
        typed = self.typed(rule, kinds)

        def emit(code: Code, *values: Value, **named: Value) -> Any:
            given = signature.bind(*values, **named).arguments
            given |= {name: Value(default.result, default.emit(code)) for name, default in defaults.items()}
            cast = [
                code.cast(given[name], kind) for name, kind in zip(signature.parameters, kinds, strict=True)
            ]
            self.emit(typed)
            code.lower.typed.callees.append(typed)
            call = Signature(typed.descriptor.restype, typed.descriptor.argtypes, None)
            cast += [code.lower.log] if self.watched else []
            return code.context.call_internal(code.builder, typed.descriptor, call, cast)

        return Implementation(typed.descriptor.restype, emit, typed)

    def typed(self, rule: Frozen, kinds: tuple[Any, ...]) -> Typed:
        key = (rule, kinds)
        if key not in self._typed:
            is_recursive = any(other is rule and found is None for (other, _), found in self._typed.items())
            if is_recursive and rule.index is not None:
                raise Mistake(
                    f"{rule} calls itself, which does not compile. Use a loop, with a list as the stack"
                )
            self._typed[key] = None
            try:
                self._typed[key] = self._infer(rule, kinds)
            except Exception as error:  # Numba raises all kinds
                self._typed[key] = _placed(error, rule)
        found = self._typed[key]
        if not isinstance(found, Typed):
            raise Mistake(found.advice, found.loc, found.placed) if found else Mistake(f"{rule} calls itself")
        return found

    def _infer(self, rule: Frozen, kinds: tuple[Any, ...]) -> Typed:
        function_ir = read_function(rule, kinds, self)
        inferer, numba = Inferer(self.typer, function_ir), self.typer.numba
        with numba.callstack.register(self.context.target, inferer, function_ir.func_id, kinds):
            for index, (name, kind) in enumerate(zip(function_ir.arg_names, kinds, strict=True)):
                inferer.seed_argument(name, index, kind)
            inferer.build_constraint()
            inferer.propagate()
            variables, result, calls = inferer.unify()
        function_ir = PreLowerStripPhis()._strip_phi_nodes(function_ir)

        if any(isinstance(part, types.IteratorType) for part in types_within(result)) and not isinstance(
            result, Lazy
        ):
            raise Mistake("a function cannot return this iterator; return list(...) of it")
        callees = self._callees(function_ir, variables, calls)
        aliases = find_aliases(
            function_ir, variables, lambda value: [callee.aliases for callee in callees.get(id(value), ())]
        )
        self.watched |= aliases.watched
        sums = logical_sums(function_ir, variables) if rule.index is not None else set()
        postproc.PostProcessor(function_ir).run(emit_dels=True)

        def symbol(name: str, *_: Any, **__: Any) -> str:
            return f"{re.sub(r'[^A-Za-z0-9_.]', '', name)}.{function_ir.func_id.unique_id}"

        descriptor = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            function_ir, variables, result, calls, symbol, inline=False, noalias=False, abi_tags=()
        )
        descriptor.argtypes, descriptor.args = kinds, tuple(function_ir.arg_names)
        return Typed(rule, function_ir, descriptor, aliases, callees, sums)

    def _callees(self, function_ir: Any, kinds: dict[str, Any], calls: Any) -> dict[int, list[Typed]]:
        """The rules that each expression calls, through a property or a lazy iterator too."""
        found = {}
        for statement in Editor(function_ir).assignments():
            if not isinstance(value := statement.value, ir.Expr):
                continue
            signatures = [calls.get(value)]
            if value.op == "getattr":
                signatures = [self.typer.implement_attribute(kinds[value.value.name], value.attr)]
            elif value.op in ("iternext", "exhaust_iter"):
                within = types_within(kinds[value.value.name])
                signatures = [part.parts[4] for part in within if isinstance(part, Lazy)]
            found[id(value)] = [
                s.implementation.callee
                for s in signatures
                if isinstance(s, Resolved) and s.implementation.callee
            ]
        return found

    def emit(self, typed: Typed) -> None:
        if typed.function is None:
            if self.watched and not typed.is_entry:
                typed.descriptor.argtypes += (types.voidptr,)
                typed.descriptor.args += ("log",)
            lower = RuleLower(self, typed)
            try:
                with self.context.push_code_library(self.library):
                    lower.lower()
            except Exception as error:
                error.loc = lower.loc  # type: ignore[attr-defined]
                raise _placed(error, typed.rule) from error
            typed.function, typed.loop_depth = lower.function, lower.loops.depth
            typed.has_while_loop = lower.loops.has_while or any(
                callee.has_while_loop for callee in typed.callees
            )
            self.emitted.append(typed)


def _signature(rule: Frozen) -> inspect.Signature:
    signature = inspect.signature(rule.function, follow_wrapped=False)
    if not isinstance(rule, Nested):
        return signature
    names = ["_captured", *signature.parameters]
    return inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    )


def _placed(error: Exception, rule: Frozen) -> Mistake:
    """The error with the author's line, if `rule` is theirs; if not, its caller will add one."""
    mistake = (
        error if isinstance(error, Mistake) else Mistake(_advice_for(error), getattr(error, "loc", None))
    )
    if mistake.placed is None and rule.index is not None:
        code = rule.function.__code__
        stated = re.search(r"\((\d+)\)$|, line (\d+)", str(error).strip())
        line = (
            getattr(mistake.loc, "line", None)
            or (stated and int(stated[1] or stated[2]))
            or code.co_firstlineno
        )
        mistake.placed = mistake_at(code.co_filename, line, mistake.advice)
    return mistake


def _advice_for(error: Exception) -> str:
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error)).strip()
    if found := re.search(r"Cannot unify .* for '([^'.]+)", text):
        name = "this expression" if found[1].startswith("$") else f"the variable {found[1]}"
        return f"{name} would hold two types, such as a number and an array. Give each its own name"
    if "unify return type" in text:
        return "this function returns values of different types; make every `return` give the same kind"
    if "imprecise type" in text:
        return (
            "the type of this list's items is never shown; append something to it, or start it with an item"
        )
    if found := re.search(r"'(\w+)' is not defined", text):
        return f"the variable {found[1]} is read before it is assigned"
    reason = text.splitlines()[0].split(". Raised from")[0][:160] if text else type(error).__name__
    return f"this does not compile ({reason}). {SEE_DOCS}"
