"""All the rules of one class, each typed and emitted once for each set of argument types."""

import inspect
from typing import Any

from numba.core import ir, postproc, types
from numba.core.typing.templates import Signature

from luban.engine.capture import Frozen
from luban.engine.contract import Unit
from luban.engine.numba_backend import (
    internals,
    operations,  # noqa: F401 (registers the handlers)
)
from luban.engine.numba_backend.definitions import Definitions
from luban.engine.numba_backend.handlers import Code, Implementation, Mistake, Value
from luban.engine.numba_backend.inference.aliasing import Place, find_aliases
from luban.engine.numba_backend.inference.truths import logical_sums
from luban.engine.numba_backend.inference.typed import Typed
from luban.engine.numba_backend.inference.typer import Resolved, Typer
from luban.engine.numba_backend.inference.types import Lazy, plain, types_within
from luban.engine.numba_backend.lowering.lower import RuleLower
from luban.engine.numba_backend.reading.closures import Nested
from luban.engine.numba_backend.reading.editor import Editor
from luban.engine.numba_backend.reading.frontend import read_function
from luban.engine.numba_backend.sites import FIRST_SITE
from luban.model.declarations import mistake_at


class Program:
    def __init__(self, unit: Unit, constants: dict[str, Any]) -> None:
        self.definitions = Definitions(unit.reach, unit.record, constants)
        typing_context, self.context = internals.contexts()
        self.library = internals.Library(self.context.create_module("rules"))
        self.typer = Typer(self.definitions, self.implement_call, typing_context)
        self.sites: dict[tuple[int, int], int] = {}  # from a rule's index and a line within it
        self.watched: set[Place] = set()  # complete once every entry is typed
        self.emitted: list[Typed] = []
        self._typed: dict[tuple[Any, ...], Typed | Mistake | None] = {}
        self._library_rules: dict[Any, Frozen] = {}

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
        function_ir = read_function(rule, kinds, self.definitions)
        function_ir, variables, result, calls = internals.infer(
            self.typer, self.context.target, function_ir, kinds
        )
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

        descriptor = internals.describe(function_ir, variables, result, calls, kinds)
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
        error
        if isinstance(error, Mistake)
        else Mistake(internals.advice_for(error), getattr(error, "loc", None))
    )
    if mistake.placed is None and rule.index is not None:
        code = rule.function.__code__
        line = internals.line_of(error) or code.co_firstlineno
        mistake.placed = mistake_at(code.co_filename, line, mistake.advice)
    return mistake
