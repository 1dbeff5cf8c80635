"""Statements."""

import ast
import importlib.util
import operator
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from luban.compiler.emitting.flow import End
from luban.compiler.emitting.module import FIRST_EXCEPTION, HAS_MESSAGE, Context
from luban.compiler.knowledge.kinds import (
    MISSING,
    NONE,
    STR,
    Const,
    Kind,
    Tuple,
    Unsupported,
    Value,
    const,
    pack,
)
from luban.compiler.knowledge.objects import is_number
from luban.compiler.operations.iteration import items_in, known_length
from luban.compiler.operations.operators import is_subclass, require_class
from luban.compiler.operations.registry import Caught, static
from luban.compiler.reading.expressions import Expressions, operator_for
from luban.compiler.reading.names import bound_in, own_nodes, read_in

MOST_UNPOLLED_ROUNDS = 256


class Statements(Expressions):
    def run_block(self, body: Sequence[ast.stmt]) -> None:
        outline, path = self.frame.outline, self.path
        for node in body:
            self.mark(node)
            self.forget(outline.dead_before[node], self.variables)
            if (runner := getattr(self, f"run_{type(node).__name__}", None)) is None:
                raise Unsupported(f"`{ast.unparse(node).splitlines()[0]:.40}` does not compile")
            self.path, made, kept = self.here(node), self.scopes_made, self.virtuals_kept
            runner(node)
            self.path = path
            if kept == self.virtuals_kept:
                self.variables = self.older(self.variables, made)
            self.forget(outline.dead_after[node], self.variables)

    def run_Pass(self, node: ast.stmt) -> None:
        pass

    run_Global = run_Nonlocal = run_Pass

    def run_Expr(self, node: ast.Expr) -> None:
        match node.value:
            case ast.Yield(value):
                self.frame.give(self.value(value) if value else NONE)  # type: ignore[misc]
            case ast.YieldFrom(value):
                self.each(self.value(value), self.frame.give)  # type: ignore[arg-type]
            case value:
                self.value(value)

    def run_Assign(self, node: ast.Assign) -> None:
        value = self.read_only(
            node.value, all(isinstance(target, ast.Tuple | ast.List) for target in node.targets)
        )
        for target in node.targets:
            self.assign(target, value)

    def run_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.value(node.value))

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, value)
            case ast.Attribute(owner, name):
                self.run(setattr, self.value(owner), const(name), value)
            case ast.Subscript(owner, index):
                self.run(operator.setitem, self.value(owner), self.value(index), value)
            case ast.Tuple(parts) | ast.List(parts):
                stars = [at for at, part in enumerate(parts) if isinstance(part, ast.Starred)]
                items = (
                    self._unpack_around(value, stars[0], len(parts))
                    if stars
                    else items_in(self, value, len(parts))
                )
                for part, item in zip(parts, items, strict=True):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, item)

    def _unpack_around(self, value: Value, star: int, count: int) -> list[Value]:
        is_mixed = isinstance(value.kind, Tuple) and value.cls is not range
        items = pack(value.items) if is_mixed else self.run(list, value)
        self.fail_if(self.compare(self.index(self.run(len, items)), "<", count - 1), ValueError)
        places = [*range(star), slice(star, star + 1 - count or None), *range(star + 1 - count, 0)]
        found = [self.run(operator.getitem, items, const(place)) for place in places]
        found[star] = self.run(list, found[star])
        return found

    def run_AugAssign(self, node: ast.AugAssign) -> None:
        def updated(old: Value) -> Value:
            return self.run(operator_for(node.op, "i"), old, self.read_only(node.value))

        match node.target:
            case ast.Name(name):
                self.bind(name, updated(self.look_up(name)))
            case ast.Attribute(written, name):
                owner = self.value(written)
                self.run(setattr, owner, const(name), updated(self.get(owner, name)))
            case ast.Subscript(written, at):
                owner, index = self.value(written), self.value(at)
                self.run(operator.setitem, owner, index, updated(self.run(operator.getitem, owner, index)))

    def run_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            match target:
                case ast.Name(name):
                    self.look_up(name)
                    self.bind(name, MISSING)
                case ast.Subscript(owner, index):
                    self.run(operator.delitem, self.value(owner), self.value(index))
                case ast.Attribute(owner, name):
                    self.run(delattr, self.value(owner), const(name))
                case _:
                    raise Unsupported("this form of `del` does not compile")

    def run_Return(self, node: ast.Return) -> None:
        self.jump(self.frame.returns, self.value(node.value) if node.value else NONE)

    def run_Break(self, node: ast.Break) -> None:
        self.jump(self.frame.loops[-1][0])

    def run_Continue(self, node: ast.Continue) -> None:
        self.jump(self.frame.loops[-1][1])

    def _then(self, body: Sequence[ast.stmt], statement: ast.stmt) -> Callable[[], None]:
        def step() -> None:
            self.run_block(body)
            self.forget(self.frame.outline.dead_after[statement], self.variables)

        return step

    def run_If(self, node: ast.If) -> None:
        made, kept = self.scopes_made, self.virtuals_kept
        yes, no = self.split(node.test)
        if kept == self.virtuals_kept:
            yes, no = (
                [end._replace(variables=self.older(end.variables, made)) for end in side]
                for side in (yes, no)
            )
        self.branch((yes, self._then(node.body, node)), (no, self._then(node.orelse, node)))

    def _round(self, node: Any, breaks: list[End], is_polled: bool) -> None:
        continues, frame, made = list[End](), self.frame, self.scopes_made
        frame.loops.append((breaks, continues))
        self.attempt(lambda: self.run_block(node.body), continues)
        frame.loops.pop()
        for end in continues:
            self.forget(frame.outline.droppable - frame.outline.needed_in_loop[node], end.variables)
        self.merge_older(continues, made)
        if is_polled and not frame.is_library:
            self.poll()

    def _after_loop(self, node: Any, finishing: Callable[[], Any], breaks: list[End]) -> None:
        def finish() -> None:
            finishing()
            self.run_block(node.orelse)

        made = self.scopes_made
        self.attempt(finish, breaks)
        for end in breaks:
            self.forget(self.frame.outline.dead_after[node], end.variables)
        self.merge_older(breaks, made)

    def _counters(self, node: ast.stmt) -> dict[Any, Kind]:
        """The constant numbers that a loop is sure to change."""
        names = sorted(bound_in(node) & self.frame.outline.needed_in_loop[node])
        values = {key: self.variables.get(key, MISSING).kind for key in map(self.key_of, names)}  # type: ignore[arg-type]
        return {
            k: self.facts.dynamic(v) for k, v in values.items() if isinstance(v, Const) and is_number(v.value)
        }

    def run_While(self, node: ast.While) -> None:
        breaks, done = list[End](), list[End]()

        def once() -> None:
            yes, no = self.split(node.test)
            done.extend(no)
            self.merge(yes)
            self._round(node, breaks, True)

        def finishing() -> None:
            self.loop(once, self._counters(node))
            self.merge(done)

        self._after_loop(node, finishing, breaks)

    def run_For(self, node: ast.For) -> None:
        iterable, breaks = self.read_only(node.iter), list[End]()
        length, outline = known_length(self, iterable), self.frame.outline
        self.forget(read_in(node.iter) & outline.droppable - outline.needed_in_loop[node], self.variables)

        def once(item: Value) -> None:
            self.assign(node.target, item)
            self._round(node, breaks, length is None or length > MOST_UNPOLLED_ROUNDS)

        self.loop_hint = self._counters(node)
        self._after_loop(node, lambda: self.each(iterable, once), breaks)

    def run_Assert(self, node: ast.Assert) -> None:
        if __debug__:
            yes, no = self.split(node.test)
            arguments = [node.msg] if node.msg else []
            self.branch((yes, lambda: None), (no, lambda: self._raise(AssertionError, arguments)))

    def run_Raise(self, node: ast.Raise) -> None:
        is_call = isinstance(node.exc, ast.Call)
        raised = self.value(node.exc.func if is_call else node.exc) if node.exc else self.frame.handling[-1]  # type: ignore[attr-defined]
        if raised.cls is Caught:
            self.throw(raised.register)
        cls = raised.kind.value if isinstance(raised.kind, Const) else None
        if not (isinstance(cls, type) and issubclass(cls, Exception)):
            self.fail()
        self._raise(cls, node.exc.args if is_call else [])  # type: ignore[union-attr]

    def _raise(self, cls: Any, arguments: Sequence[ast.expr]) -> None:
        """The message is worked out only if compiled code could see it, or working it out could matter."""
        named = [is_named for other, is_named in self.facts.read(self.facts.caught) if issubclass(cls, other)]
        has_calls = any(isinstance(part, ast.Call) for node in arguments for part in ast.walk(node))
        if self.frame.is_library or not (any(named) or (named and has_calls)):
            self.fail(cls)
        values = self.spread(arguments)
        if len(values) != 1 or cls.__str__ is not Exception.__str__ or hasattr(cls.__init__, "__code__"):
            self.fail(cls)
        block, length = self.convert(self.run(str, values[0]), STR).registers
        self.write("ptr", block, self.at("%context", Context.MESSAGE), "message")
        self.write("i64", length, self.at("%context", Context.MESSAGE_LENGTH), "message")
        self.throw(self.status(cls) | HAS_MESSAGE)

    def _guarded(self, step: Callable[[], Any], ends: list[End]) -> list[End]:
        raised, outer, made = list[End](), self.catchers, self.scopes_made
        self.catchers = (*outer, raised)
        self.attempt(step, ends)
        self.catchers = outer
        return [end._replace(variables=self.older(end.variables, made)) for end in raised]

    def run_Try(self, node: ast.Try) -> None:
        if not node.finalbody:
            return self._try(node)
        if any(
            isinstance(part, ast.Return | ast.Break | ast.Continue | ast.Yield) for part in own_nodes(node)
        ):
            raise Unsupported("a jump out of `try` with `finally` does not compile")

        def unwind() -> None:
            status = self.merge(raised)
            self.run_block(node.finalbody)
            self.throw(status.register)

        ends: list[End] = []
        raised = self._guarded(lambda: self._try(node), ends)
        self.attempt(unwind, [])
        self.merge(ends)
        self.run_block(node.finalbody)

    def _try(self, node: ast.Try) -> None:
        passed, ends = list[End](), list[End]()
        raised = self._guarded(lambda: self.run_block(node.body), passed)
        self.attempt(lambda: self.branch((passed, lambda: self.run_block(node.orelse))), ends)
        if raised:
            self.depth += 1
            self.attempt(lambda: self._handle(node.handlers, self.merge(raised)), ends)
            self.depth -= 1
        self.merge(ends)

    def _handle(self, handlers: Sequence[ast.ExceptHandler], status: Value) -> None:
        if not handlers:
            self.throw(status.register)
        handler = handlers[0]
        classes = static(self.value(handler.type)) if handler.type else Exception
        is_caught = self._catches(classes, status, bool(handler.name))

        def handle() -> None:
            message = [self.read(t, self.at("%context", at), "message") for t, at in _MESSAGE]
            caught = pack([status, Value(STR, tuple(message))], Caught)
            if handler.name:
                self.bind(handler.name, caught)
            self.frame.handling.append(caught)
            try:
                self.run_block(handler.body)
            finally:
                self.frame.handling.pop()

        self.choose(is_caught, handle, lambda: self._handle(handlers[1:], status))

    def _catches(self, classes: Any, status: Value, is_named: bool) -> Any:
        caught = self.facts.caught
        caught.update(caught.value + ((classes, is_named),) * ((classes, is_named) not in caught.value))
        known = status.register
        cause = (
            known % HAS_MESSAGE
            if isinstance(known, int)
            else self.emit(f"and i64 {known}, {HAS_MESSAGE - 1}")
        )
        found = False
        for number, cls in enumerate(self.facts.read(self.facts.exceptions), FIRST_EXCEPTION):
            if issubclass(cls, classes):
                found = self.either(found, self.compare(cause, "==", number))
        return found

    def run_With(self, node: ast.With) -> None:
        (item, *others), ends = node.items, list[End]()
        manager = item.context_expr
        if others or item.optional_vars or not isinstance(manager, ast.Call):
            raise Unsupported("this `with` does not compile")
        function = self.value(manager.func)
        if function.holds(np.errstate) and all(
            self.value(k.value) == const("ignore") for k in manager.keywords
        ):
            return self.run_block(node.body)
        if not function.holds(suppress):
            raise Unsupported(f"`with {ast.unparse(manager.func)}` does not compile")
        classes = static(pack(self.spread(manager.args)))
        raised = self._guarded(lambda: self.run_block(node.body), ends)

        def swallow() -> None:
            status = self.merge(raised)
            self.unlikely(
                self.negate(self._catches(classes, status, False)), lambda: self.throw(status.register)
            )

        self.attempt(swallow, ends)
        self.merge(ends)

    def run_Match(self, node: ast.Match) -> None:
        subject = self.value(node.subject)

        def from_case(at: int) -> None:
            if at < len(node.cases):
                case, no = node.cases[at], list[End]()
                yes: list[End] = []
                self.attempt(lambda: self._match(case.pattern, subject, no), yes)
                if yes and case.guard:
                    self.merge(yes)
                    yes, rest = self.split(case.guard)
                    no += rest
                self.branch((yes, lambda: self.run_block(case.body)), (no, lambda: from_case(at + 1)))

        from_case(0)

    def _match(self, pattern: ast.pattern, subject: Value, no: list[End]) -> None:
        """Goes on where the pattern fits."""
        match pattern:
            case ast.MatchValue(value):
                self.exit_unless(self.truth(self.run(operator.eq, subject, self.value(value))), no)
            case ast.MatchSingleton(thing):
                self.exit_unless(self.truth(self.run(operator.is_, subject, const(thing))), no)
            case ast.MatchAs(inner, name):
                if inner:
                    self._match(inner, subject, no)
                if name:
                    self.bind(name, subject)
            case ast.MatchOr([first, *rest]):
                yes, others = list[End](), list[End]() if rest else no
                self.attempt(lambda: self._match(first, subject, others), yes)
                if rest:
                    self.attempt(
                        lambda: self.merge(others) and self._match(ast.MatchOr(rest), subject, no),  # type: ignore[func-returns-value]
                        yes,
                    )
                self.merge(yes)
            case ast.MatchClass(cls, [], names, patterns):
                wanted = static(self.value(cls))
                require_class(self, subject)
                self.exit_unless(self.is_among(subject, lambda kind: is_subclass(kind, wanted)), no)
                subject = self.narrow(subject, lambda kind: is_subclass(kind, wanted))
                for name, inner in zip(names, patterns, strict=True):
                    self._match(inner, self.get(subject, name), no)
            case ast.MatchSequence(patterns) if isinstance(subject.kind, Tuple) and issubclass(
                subject.cls, tuple
            ):
                if any(isinstance(inner, ast.MatchStar) for inner in patterns):
                    raise Unsupported("a pattern with `*` does not compile")
                self.exit_unless(len(patterns) == len(subject.items), no)
                for inner, item in zip(patterns, subject.items, strict=True):
                    self._match(inner, item, no)
            case _:
                raise Unsupported(f"the pattern `{ast.unparse(pattern):.40}` does not compile")

    def run_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, first = _imported(alias.name), alias.name.partition(".")[0]
            self.bind(alias.asname or first, const(module if alias.asname else _imported(first)))

    def run_ImportFrom(self, node: ast.ImportFrom) -> None:
        package = self.frame.function.__globals__.get("__package__")
        module = _imported(importlib.util.resolve_name("." * node.level + (node.module or ""), package))
        for alias in node.names:
            self.bind(alias.asname or alias.name, self.get(const(module), alias.name))


_MESSAGE = ("ptr", Context.MESSAGE), ("i64", Context.MESSAGE_LENGTH)


def _imported(name: str) -> Any:
    """Importing runs code, so only what is there already is taken."""
    if name not in sys.modules:
        raise Unsupported(f"{name} is first imported here; import it at the top of the file")
    return sys.modules[name]
