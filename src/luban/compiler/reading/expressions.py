"""Expressions. Nearly all become a call of the function that Python itself would call."""

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

from luban.compiler.emitting.flow import End
from luban.compiler.knowledge.kinds import NONE, Kind, Union, Unsupported, Value, const, pack
from luban.compiler.operations.calls import list_nesting_read_by
from luban.compiler.operations.dicts import dict_of, with_keywords_of
from luban.compiler.operations.iteration import generator, items_in, known_items, known_length
from luban.compiler.operations.operators import is_subclass, require_class
from luban.compiler.operations.registry import static
from luban.compiler.operations.text import formatted, joined
from luban.compiler.reading.frames import Frame, Frames
from luban.compiler.reading.names import bound_in

OPERATORS = {
    getattr(ast, node): name
    for node, name in map(
        str.split,
        [
            "Add add",
            "Sub sub",
            "Mult mul",
            "Div truediv",
            "FloorDiv floordiv",
            "Mod mod",
            "Pow pow",
            "LShift lshift",
            "RShift rshift",
            "BitOr or",
            "BitXor xor",
            "BitAnd and",
            "MatMult matmul",
            "USub neg",
            "UAdd pos",
            "Invert invert",
            "Eq eq",
            "NotEq ne",
            "Lt lt",
            "LtE le",
            "Gt gt",
            "GtE ge",
        ],
    )
}


def operator_for(node: ast.AST, prefix: str = "") -> Any:
    return getattr(operator, f"__{prefix}{OPERATORS[type(node)]}__")


class Expressions(Frames):
    def assign(self, target: ast.expr, value: Value) -> None:
        raise NotImplementedError

    def value(self, node: Any) -> Value:
        if (reader := getattr(self, f"read_{type(node).__name__}", None)) is None:
            raise Unsupported(f"`{ast.unparse(node):.40}` does not compile")
        return reader(node)

    def read_only(self, node: Any, nesting: int = 1) -> Value:
        """A list that is written out and only read needs no memory, and each item keeps its own kind."""
        if nesting and isinstance(node, ast.List | ast.Tuple) and not any(map(_is_starred, node.elts)):
            items = [self.read_only(item, nesting - 1) for item in node.elts]
            return pack(items, list if isinstance(node, ast.List) else tuple)
        return self.value(node)

    def spread(self, nodes: Sequence[Any], nesting: int = 0) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            values += (
                items_in(self, self.value(node.value))
                if _is_starred(node)
                else [self.read_only(node, nesting)]
            )
        return values

    def read_Constant(self, node: ast.Constant) -> Value:
        return const(node.value)

    def read_Name(self, node: ast.Name) -> Value:
        return self.look_up(node.id)

    def read_NamedExpr(self, node: ast.NamedExpr) -> Value:
        self.assign(node.target, value := self.value(node.value))
        return value

    def read_Attribute(self, node: ast.Attribute) -> Value:
        return self.get(self.value(node.value), node.attr)

    def read_Subscript(self, node: ast.Subscript) -> Value:
        is_sliced = isinstance(node.slice, ast.Slice)
        container = self.read_only(node.value, not is_sliced)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        lists = [part for part in parts if isinstance(part, ast.List)]
        names_columns = bool(lists) and all(_is_text(item) for part in lists for item in part.elts or [part])
        return self.run(operator.getitem, container, self.read_only(node.slice, 2 * names_columns))

    def read_Slice(self, node: ast.Slice) -> Value:
        return pack(
            [self.value(part) if part else NONE for part in (node.lower, node.upper, node.step)], slice
        )

    def read_BinOp(self, node: ast.BinOp) -> Value:
        return self.run(operator_for(node.op), self.value(node.left), self.value(node.right))

    def read_UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return self.boolean(self.negate(self.truth(self.value(node.operand))))
        return self.run(operator_for(node.op), self.value(node.operand))

    def read_Tuple(self, node: ast.Tuple) -> Value:
        if not any(map(_is_starred, node.elts)):
            return pack(self.spread(node.elts))
        parts = [
            self.run(tuple, self.value(x.value)) if _is_starred(x) else pack([self.value(x)])  # type: ignore[attr-defined]
            for x in node.elts
        ]
        return self.run(sum, pack(parts), const(()))

    def read_List(self, node: ast.List) -> Value:
        if not any(map(_is_starred, node.elts)):
            return self.sequence_of(self.spread(node.elts), self.sequence_site(list))
        return self.run(list, self.read_Tuple(node))  # type: ignore[arg-type]

    def read_Set(self, node: ast.Set) -> Value:
        if len(node.elts) > 2 and all(isinstance(item, ast.Constant) for item in node.elts):
            # Python builds these from a constant, which shows in their order.
            return self.run(set, const(self.note("set", lambda: _constant_of(node))))
        return self.run(set, self.read_Tuple(node))  # type: ignore[arg-type]

    def read_Dict(self, node: ast.Dict) -> Value:
        pairs = zip(node.keys, node.values, strict=True)
        return dict_of(self, [(key and self.value(key), self.value(value)) for key, value in pairs])  # type: ignore[misc]

    def read_JoinedStr(self, node: ast.JoinedStr) -> Value:
        return joined(self, [self.value(part) for part in node.values])

    def read_FormattedValue(self, node: ast.FormattedValue) -> Value:
        value = self.value(node.value)
        if node.conversion > 0:
            value = self.run({"s": str, "r": repr, "a": ascii}[chr(node.conversion)], value)
        return formatted(self, value, self.value(node.format_spec) if node.format_spec else const(""))

    def read_Call(self, node: ast.Call) -> Value:
        function = self.value(node.func)
        if function.holds(super):
            return self._super(self.spread(node.args))
        nesting = list_nesting_read_by(function)
        arguments = self.spread(node.args, nesting)
        given = [(keyword.arg, self.read_only(keyword.value, nesting)) for keyword in node.keywords]

        def finish(rest: list[Any], keywords: dict[str, Value]) -> Value:
            def add(more: dict[str, Value]) -> Value:
                self.fail_if(bool(more.keys() & keywords.keys()), TypeError)
                return finish(rest[1:], keywords | more)

            if not rest:
                return self.call(function, arguments, keywords)
            name, value = rest[0]
            return (
                add({name: value})
                if name
                else self.dispatch(value, lambda one: with_keywords_of(self, one, add))
            )

        self.mark(node)
        outer, self.path = self.path, self.here(node)
        result = finish(given, {})
        self.path = outer
        return result

    def _super(self, arguments: list[Value]) -> Value:
        frame = self.frame
        while frame.parent:
            frame = frame.parent
        return pack(
            arguments or [self.look_up("__class__"), self.look_up(frame.outline.positional[0])], super
        )

    def read_Compare(self, node: ast.Compare) -> Value:
        def chain(left: Value, at: int) -> Value:
            is_searched = isinstance(node.ops[at], ast.In | ast.NotIn)
            written = node.comparators[at]
            if is_searched and isinstance(written, ast.Set):
                written = ast.Tuple(written.elts)
            right = self.read_only(written)
            result = self.compare_values(left, node.ops[at], right)
            if at + 1 == len(node.ops):
                return result
            return self.choose(self.truth(result), lambda: chain(right, at + 1), lambda: result)

        return chain(self.value(node.left), 0)

    def compare_values(self, left: Value, op: ast.cmpop, right: Value) -> Value:
        if type(op) in OPERATORS:
            return self.run(operator_for(op), left, right)
        is_identity = isinstance(op, ast.Is | ast.IsNot)
        found = self.truth(
            self.run(operator.is_, left, right) if is_identity else self.run(operator.contains, right, left)
        )
        return self.boolean(self.negate(found) if isinstance(op, ast.IsNot | ast.NotIn) else found)

    def read_BoolOp(self, node: ast.BoolOp) -> Value:
        def chain(at: int) -> Value:
            value = self.value(node.values[at])
            if at + 1 == len(node.values):
                return value
            yes, no = self.split_on_truth(node.values[at], value)
            if isinstance(node.op, ast.And):
                return self.branch((yes, lambda: chain(at + 1)), (no, lambda: self._falsy(value)))
            return self.branch((yes, lambda: self.narrow(value, _may_be_true)), (no, lambda: chain(at + 1)))

        return chain(0)

    def _falsy(self, value: Value) -> Value:
        return self.narrow(value, _may_be_false)

    def read_IfExp(self, node: ast.IfExp) -> Value:
        yes, no = self.split(node.test)
        return self.branch((yes, lambda: self.value(node.body)), (no, lambda: self.value(node.orelse)))

    def branch(self, *sides: tuple[list[End], Callable[[], Any]]) -> Value:
        taken = [(starts, step) for starts, step in sides if starts]
        if len(taken) == 1:
            self.merge(taken[0][0])
            return taken[0][1]() or NONE
        ends: list[End] = []
        for number, (starts, step) in enumerate(sides):
            if starts:
                self.merge(starts)
                self.attempt(step, ends, self.park(), number)
        return self.merge(ends)

    def split(self, node: Any) -> tuple[list[End], list[End]]:
        """The paths on which a condition holds, and those on which it does not."""
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return self.split(operand)[::-1]
            case ast.BoolOp(op, [first, *rest]):
                side = isinstance(op, ast.Or)
                sides = list(self.split(first))
                for part in rest:
                    going_on, sides[side] = sides[side], []
                    if going_on:
                        self.merge(going_on)
                        self.attempt(lambda part=part: self._split_into(part, sides), [])  # type: ignore[misc]
                return sides[0], sides[1]
            case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
                yes, no = self._split_kinds(name, lambda kind: kind == NONE.kind)
                return (yes, no) if isinstance(op, ast.Is) else (no, yes)
            case ast.Call(ast.Name("isinstance"), [ast.Name(name), classes]) if not self.key_of("isinstance"):
                wanted = static(self.value(classes))
                require_class(self, self.look_up(name))
                return self._split_kinds(name, lambda kind: is_subclass(kind, wanted))
        return self.split_on_truth(node, self.value(node))

    def _split_into(self, node: Any, sides: list[list[End]]) -> None:
        for side, ends in zip(sides, self.split(node), strict=True):
            side += ends

    def _sides(self, condition: Any) -> tuple[list[End], list[End]]:
        if isinstance(condition, bool):
            return ([self.park()], []) if condition else ([], [self.park()])
        yes, no = self.fork(condition)
        return [yes], [no]

    def split_on_truth(self, node: Any, value: Value) -> tuple[list[End], list[End]]:
        yes, no = self._sides(self.truth(value))
        if isinstance(node, ast.Name) and isinstance(value.kind, Union) and (key := self.key_of(node.id)):
            for end in yes:
                end.variables[key] = self.narrow(value, _may_be_true)
        return yes, no

    def _split_kinds(self, name: str, test: Callable[[Kind], bool]) -> tuple[list[End], list[End]]:
        value = self.look_up(name)
        yes, no = self._sides(self.is_among(value, test))
        if yes and no and (key := self.key_of(name)):
            yes[0].variables[key] = self.narrow(value, test)
            no[0].variables[key] = self.narrow(value, lambda kind: not test(kind))
        return yes, no

    def _comprehend(self, node: Any, first: Value, frame: Frame, give: Callable[[], Any]) -> None:
        def level(at: int, iterable: Value) -> None:
            clause = node.generators[at]

            def body(item: Value) -> None:
                made = self.scopes_made
                self.assign(clause.target, item)
                yes, no = self.split(ast.BoolOp(ast.And(), clause.ifs)) if clause.ifs else self._sides(True)
                is_last = at + 1 == len(node.generators)
                inner = (
                    give if is_last else lambda: level(at + 1, self.read_only(node.generators[at + 1].iter))
                )
                self.branch((yes, lambda: inner() and None), (no, lambda: None))
                self.forget(bound_in(clause.target), self.variables)
                self.variables = self.older(self.variables, made)

            self.each(iterable, body)

        with self.inside(frame):
            level(0, first)

    def _frame_for(self, node: Any) -> Frame:
        names = frozenset[str]().union(*(bound_in(clause.target) for clause in node.generators))
        return Frame(
            self.new_scope(node), names, self.frame.function, self.frame.is_library, self.frame, self.frame
        )

    def read_GeneratorExp(self, node: Any, first: Value | None = None) -> Value:
        frame = self._frame_for(node)
        self.variables[frame.scope, "#first"] = first or self.read_only(node.generators[0].iter)
        element = ast.Tuple([node.key, node.value]) if isinstance(node, ast.DictComp) else node.elt

        def run(give: Callable[[Value], Any]) -> None:
            self._comprehend(node, self.kept(frame.scope, "#first"), frame, lambda: give(self.value(element)))

        return generator(self, frame.scope, run, is_steady=True)

    def read_ListComp(self, node: ast.ListComp) -> Value:
        first = self.read_only(node.generators[0].iter)
        length = (
            known_length(self, first) if len(node.generators) == 1 and not node.generators[0].ifs else None
        )
        items = self.read_GeneratorExp(node, first)
        if length is None:
            return self.run(list, items)
        made, key = self.new_sequence(length, self.sequence_site(list)), (self.new_scope("filled"), "count")
        self.variables[key] = const(0)

        def store(item: Value) -> None:
            index = self.index(self.variables[key])
            self.store_item(made, index, item, is_new=True)
            self.variables[key] = self.run(operator.add, self.variables[key], const(1))

        self.each(items, store)
        return made

    def read_SetComp(self, node: ast.SetComp) -> Value:
        return self.run(set, self.read_GeneratorExp(node))

    def read_DictComp(self, node: ast.DictComp) -> Value:
        pairs = self.read_GeneratorExp(node)
        if (known := known_items(self, pairs)) is None:
            return self.run(dict, pairs)
        return dict_of(self, [tuple(pair.items) for pair in known])  # type: ignore[misc]


def _is_starred(node: ast.AST) -> bool:
    return isinstance(node, ast.Starred)


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _may_be_true(kind: Kind) -> bool:
    return kind != NONE.kind


def _may_be_false(kind: Kind) -> bool:
    return kind == NONE.kind or hasattr(kind.cls, "__bool__") or hasattr(kind.cls, "__len__")


def _constant_of(node: ast.Set) -> frozenset[Any]:
    constants = compile(ast.Expression(node), "", "eval").co_consts
    return next(constant for constant in constants if isinstance(constant, frozenset))
