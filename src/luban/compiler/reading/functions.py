"""Calls of Python functions: each is inlined, or compiled once for each row of argument kinds."""

import ast
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any

from luban.compiler.emitting.builder import TYPES
from luban.compiler.emitting.flow import End, Function
from luban.compiler.emitting.module import CAUSE_BITS, FIRST_EXCEPTION, LEAVES, Context, Module, Place
from luban.compiler.knowledge.facts import Facts
from luban.compiler.knowledge.kinds import (
    MISSING,
    Const,
    Kind,
    Tuple,
    Unsupported,
    Value,
    Virtual,
    const,
    pack,
)
from luban.compiler.knowledge.objects import is_number
from luban.compiler.operations import calls, iteration
from luban.compiler.operations.dicts import dict_of
from luban.compiler.operations.registry import DoesNotFit
from luban.compiler.reading.closures import calls_itself, captured_by, lasting_function, outer_names, recur
from luban.compiler.reading.frames import Frame, is_virtual
from luban.compiler.reading.names import Outline, outline_of
from luban.compiler.reading.source import Definition, code_of, definition_of, is_library
from luban.compiler.reading.statements import Statements

MOST_EXACT_FORMS = 6  # after this many forms of one function, constant numbers are passed as any others
MOST_FORMS = 400
MOST_INLINED_DEPTH = 60
MOST_INLINED_REPEATS = 3  # of one function within itself, as each may double the code
MOST_CALL_DEPTH = 800  # Python takes a step that goes deeper, and raises at its own limit
MOST_PASSES = 200


class Functions:
    """Every compiled form of every function in one program."""

    def __init__(self, facts: Facts, module: Module, reader: type["Reader"]) -> None:
        self.facts, self.module, self._reader = facts, module, reader
        self._forms: dict[Any, list[Function]] = {}
        self._count = 0

    def form(self, python: Any, kinds: tuple[Kind, ...], caller: Place) -> Function:
        forms = self._forms.setdefault(python, [])
        found = next((form for form in forms if form.kinds == kinds), None)
        if not found and len(forms) >= MOST_EXACT_FORMS and (python is recur or not is_library(python)):
            kinds = tuple(map(self._general, kinds))
            found = next((form for form in forms if form.kinds == kinds), None)
        if not found:
            if len(forms) >= MOST_FORMS:
                raise Unsupported(f"{python.__name__} is called with too many kinds of argument")
            self._count += 1
            forms.append(found := Function(python, kinds, self._count, caller))
        self.refresh(found)
        return found

    def _general(self, kind: Kind) -> Kind:
        if isinstance(kind, Tuple) and kind.cls is tuple:
            return Tuple([self._general(item) for item in kind.items])
        return self.facts.dynamic(kind) if isinstance(kind, Const) and is_number(kind.value) else kind

    def refresh(self, function: Function) -> None:
        if function.is_open:
            return
        outer, function.is_open = self.facts.reader, True
        try:
            for _ in range(MOST_PASSES):
                if not function.is_stale:
                    return
                self.facts.reader, function.is_stale = function, False
                self._reader(self, function).write_function()
            raise Unsupported(f"the kinds in {function.python.__name__} never settle")
        finally:
            self.facts.reader, function.is_open = outer, False


class Reader(Statements):
    def __init__(self, functions: Functions, function: Function) -> None:
        super().__init__(functions.module, functions.facts, function)
        self.functions = functions

    def write_function(self) -> None:
        function, ends = self.function, list[End]()
        function.callees, function.unsupported, function.helpers = {}, {}, {}
        self.facts.read(function.result)
        arguments = [Value(kind, tuple(self.name() for _ in kind.layout)) for kind in function.kinds]
        outline = outline_of(definition_of(function.python))

        def body() -> None:
            frame = self._frame(
                outline, function.python, dict(zip(outline.parameters, arguments, strict=True))
            )
            result = self._inline(frame)
            if is_virtual(result):
                function.must_inline.update(True)
                return
            self.facts.widen(function.result, result.kind)
            if not function.is_stale:
                self.exit(0, self.convert(result, function.result.value).registers)

        self.attempt(body, ends)
        parameters = "".join(
            f", {TYPES[letter]} {name}"
            for value in arguments
            for letter, name in zip(value.kind.layout, value.registers, strict=True)
        )
        lines = [f"define internal {self.result_type} {function.symbol}({POINTERS}{parameters}) nounwind {{"]
        for block in self.blocks:
            self.block = block
            if not block.ending:
                self.exit(LEAVES)
            lines += [f"{block.name[1:]}:", *block.lines, block.ending]
        function.text = "\n".join([*lines, "}"])

    def call(self, function: Value, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        return calls.call(self, function, arguments, keywords)

    def each(self, iterable: Value, body: Callable[[Value], Any]) -> None:
        iteration.each(self, iterable, body)

    def call_python(self, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        outline = outline_of(definition_of(function))
        bound = self._bind_live(function, outline, arguments, keywords)
        values = list(bound.values())
        is_inlined = (
            outline.is_generator
            or (is_library(function) and not hasattr(function, "is_outlined"))
            or any(is_virtual(v) or any(r in self.unfinished for r in v.registers) for v in values)
        )
        if not is_inlined:
            callee = self.functions.form(function, tuple(value.kind for value in values), self.place)
            if not self.facts.read(callee.must_inline):
                return self._call_form(callee, values)
        return self._enter(self._frame(outline, function, bound))

    def specialise(self, function: Any, arguments: Sequence[Value]) -> tuple[Function, list[Value]]:
        values = list(self._bind_live(function, outline_of(definition_of(function)), arguments, {}).values())
        callee = self.functions.form(function, tuple(value.kind for value in values), self.place)
        self.function.callees[callee] = None
        self.facts.read(callee.result)
        return callee, [self.convert(*pair) for pair in zip(values, callee.kinds, strict=True)]

    def _call_form(self, callee: Function, values: Sequence[Value]) -> Value:
        self.function.callees[callee] = None
        kind = self.facts.read(callee.result)
        converted = [self.convert(*pair) for pair in zip(values, callee.kinds, strict=True)]
        callee.is_recursive |= callee.is_open
        if callee.is_recursive:
            self.poll()
            depth = self.read("i64", at := self.at("%context", Context.DEPTH), "depth")
            self.fail_if(self.compare(depth, ">", MOST_CALL_DEPTH))
            self.write("i64", self.add(depth, 1), at, "depth")
        status, result = self.call_form(callee, converted)
        if callee.is_recursive:
            self.write("i64", depth, at, "depth")
        self.unlikely(True if kind is None else self.compare(status, "!=", 0), lambda: self._pass_on(status))
        return result

    def _pass_on(self, status: Any) -> None:
        if self.catchers:
            cause = self.emit(f"and i64 {status}, {(1 << CAUSE_BITS) - 1}")
            uncatchable, going_on = self.fork(self.compare(cause, "<", FIRST_EXCEPTION))
            self.block = uncatchable.block
            self.exit(status)
            self.block = going_on.block
        self.throw(status)

    def _bind_live(self, function: Any, outline: Outline, arguments: Any, keywords: Any) -> dict[str, Value]:
        defaults = dict(
            zip(reversed(outline.positional), reversed(function.__defaults__ or ()), strict=False)
        )
        defaults |= function.__kwdefaults__ or {}
        if defaults:
            self.facts.changes_of(function)
        return self._bind(
            outline, arguments, keywords, lambda name: const(defaults[name]) if name in defaults else None
        )

    def _bind(
        self, outline: Outline, arguments: Sequence[Value], keywords: Mapping[str, Value], default: Any
    ) -> dict[str, Value]:
        given, rest = (
            dict(zip(outline.positional, arguments, strict=False)),
            arguments[len(outline.positional) :],
        )
        names = outline.positional[len(outline.node.args.posonlyargs) :] + outline.keyword_only
        extra = {name: value for name, value in keywords.items() if name not in names}
        if (
            (rest and not outline.rest)
            or (extra and not outline.keywords)
            or given.keys() & keywords.keys() - extra.keys()
        ):
            raise DoesNotFit
        given |= {name: value for name, value in keywords.items() if name in names}
        bound = {
            name: given.get(name) or default(name) for name in (*outline.positional, *outline.keyword_only)
        }
        if not all(bound.values()):
            raise DoesNotFit
        if outline.rest:
            bound[outline.rest] = pack(rest)
        if outline.keywords:
            bound[outline.keywords] = dict_of(self, [(const(name), value) for name, value in extra.items()])
        return bound

    def _frame(self, outline: Outline, function: Any, bound: dict[str, Value], parent: Any = None) -> Frame:
        around, caller = [], self.frame
        while caller:
            around.append(caller.outline)
            caller = caller.caller  # type: ignore[assignment]
        is_nested_in_itself = not is_library(function) and around.count(outline) >= MOST_INLINED_REPEATS
        if len(around) > MOST_INLINED_DEPTH or is_nested_in_itself:
            raise Unsupported("a nested function or generator calls itself; make it a method")
        scope = self.new_scope(outline)
        self.variables.update({(scope, name): value for name, value in bound.items()})
        return Frame(scope, outline.locals, function, is_library(function), parent, self.frame, outline)

    def _enter(self, frame: Frame) -> Value:
        if not frame.outline.is_generator:
            return self._inline(frame)

        def run(give: Callable[[Value], Any]) -> None:
            frame.give = give
            self._inline(frame, keeps_scope=True)

        return iteration.generator(self, frame.scope, run, is_steady=not frame.outline.has_jumps)

    def _inline(self, frame: Frame, keeps_scope: bool = False) -> Value:
        frame.returns = []
        with self.inside(frame):
            self.attempt(lambda: self.run_block(frame.outline.body), frame.returns, label=frame.scope)
        if any(is_virtual(end.value) for end in frame.returns):
            return self.merge(frame.returns)
        if keeps_scope:  # whoever takes a generator's items may have made scopes of its own since
            for end in frame.returns:
                for name in frame.locals:
                    end.variables.pop((frame.scope, name), None)
            return self.merge(frame.returns)
        return self.merge_older(frame.returns, self._scopes[frame.scope])

    def read_Lambda(self, node: Definition, is_inlined: bool = False) -> Value:
        outline, parent, scope = outline_of(node), self.frame, self.new_scope(node)
        names = [
            *outline.positional[len(outline.positional) - len(node.args.defaults) :],
            *outline.keyword_only,
        ]
        for name, default in zip(names, [*node.args.defaults, *node.args.kw_defaults], strict=True):
            if default:
                self.variables[scope, name] = self.value(default)

        def run(arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
            bound = self._bind(outline, arguments, keywords, lambda name: self.variables.get((scope, name)))
            if is_inlined or parent.is_library or not calls_itself(parent.function, node):
                return self._enter(self._frame(outline, parent.function, bound, parent))
            captured = self._captured(parent, outer_names(parent.function, node))
            return self.run(recur, const(parent.function), const(node), captured, *bound.values())

        kind = Virtual(FunctionType, scope, run)
        if not (node.args.defaults or any(node.args.kw_defaults) or parent.is_library):
            kind.lasting = lambda: self._lasting(parent, node)
        return Value(kind)

    def _captured(self, parent: Frame, names: Sequence[str]) -> Value:
        with self.inside(parent):
            held = [self.variables.get(key, MISSING) for key in map(self.key_of, names) if key]
            if any(MISSING.kind in value.kind.members for value in held):
                raise Unsupported("a nested function is kept before its variables have values")
            return pack([self.storable(self.look_up(name)) for name in names])

    def _lasting(self, parent: Frame, node: Definition) -> Value:
        """A nested function that can outlive the call that made it."""
        key = parent.function, node
        names = captured_by(*key)
        if key not in self.facts.derived:
            self.facts.derived[key] = made = lasting_function(*key)
            if not names:
                self.facts.own[id(made)] = made  # so that it pairs with one that Python has made
        function = const(self.facts.derived[key])
        return pack([function, self._captured(parent, names)], MethodType) if names else function

    def reopen(self, outer: Any, node: Any, captured: Value) -> Value:
        names, scope = outer_names(outer, node), self.new_scope(node)
        self.variables.update({(scope, name): x for name, x in zip(names, captured.items, strict=True)})
        visible = frozenset(code_of(outer, node).co_freevars)
        with self.inside(Frame(scope, visible, outer, False, None, self.frame)):
            if calls_itself(outer, node):
                self.bind(node.name, self.read_Lambda(node))
            return self.read_Lambda(node, is_inlined=True)

    def run_FunctionDef(self, node: ast.FunctionDef) -> None:
        function = self.read_Lambda(node)
        for decorator in reversed(node.decorator_list):
            function = self.call(self.value(decorator), [function], {})
        self.bind(node.name, function)


POINTERS = "ptr nonnull dereferenceable(4096) align 8 %context, ptr nonnull align 8 %copy"
