"""Reads the rules as the compiler reads any Python, apart from their fields."""

import ast
import operator
from collections.abc import Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from luban.compiler.emitting.flow import End, Function, Refused
from luban.compiler.emitting.module import Context
from luban.compiler.knowledge.kinds import (
    Array,
    Const,
    Number,
    Register,
    Tuple,
    Value,
    const,
    whole,
)
from luban.compiler.knowledge.objects import package_of
from luban.compiler.operations.calls import CLOCKS, EFFECTS
from luban.compiler.operations.objects import is_object
from luban.compiler.operations.registry import METHODS, static
from luban.engine.object_backend import numbers, places, primitives, records  # noqa: F401
from luban.engine.object_backend.failures import TOO_DEEP, Failures, guard_in
from luban.engine.object_backend.records import Part
from luban.model.struct import Struct

# The parts of the library that go through items as Python does. The rest are NumPy's, and need its numbers.
PYTHON_LIBRARY = {
    "builtins",
    "copying",
    "dicts",
    "hashing",
    "heaps",
    "iterators",
    "sequences",
    "sets",
    "strings",
}


def _has_part(values: Sequence[Value]) -> bool:
    return any(isinstance(kind, Part) for value in values for kind in value.kind.members)


class RulesReader(Failures):
    def call(self, function: Value, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        if function.cls is MethodType and isinstance(function.kind, Tuple):
            method, receiver = function.items
            if isinstance(receiver.kind, Array) and callable(static(method)):
                function, arguments = method, [receiver, *arguments]
        if not isinstance(function.kind, Const):
            return super().call(function, arguments, keywords)
        thing = function.kind.value
        if any(thing is other for other in (*EFFECTS, *CLOCKS)):
            raise Refused(f"{thing.__name__} does not compile; run with compiled=False or --interpreted")
        if isinstance(thing, type) and issubclass(thing, Struct):
            raise Refused(
                f"the rules cannot create a {thing.__name__}. Declare a field of it, or use a plain class"
            )
        if thing is is_object and isinstance(arguments[0].kind, Part):
            return const(True)
        if thing is setattr and _has_part(arguments[:1]):
            return self.dispatch_all(arguments[:2], lambda both: self._set(both[0], both[1], arguments[2]))
        if thing is operator.is_ and _has_part(arguments[:1]) and _has_part(arguments[1:]):
            return self.dispatch_all(arguments, self._is)
        with self._with("_guard", guard_in(thing, arguments) or self._guard):
            if isinstance(thing, FunctionType) and not thing.__module__.startswith("numpy"):
                return super().call(function, arguments, keywords)
            return self.beyond_finite(
                thing, arguments, lambda: self._call_built_in(function, list(arguments), keywords)
            )

    def _set(self, target: Value, name: Value, value: Value) -> Value:
        if isinstance(target.kind, Part):
            return records.set_member(self, target, static(name), value)
        return self.run(setattr, target, name, value)

    def _is(self, both: list[Value]) -> Value:
        return records.is_same(self, *both) if _has_part(both) else self.run(operator.is_, *both)

    def _call_built_in(self, function: Value, arguments: list[Value], keywords: Mapping[str, Value]) -> Value:
        call, thing = super().call, function.kind.value
        is_get, is_put = (thing is METHODS[np.ndarray, name] for name in ("__getitem__", "__setitem__"))
        has_array = any(isinstance(kind, Array) for value in arguments for kind in value.kind.members)
        if not has_array or self._is_within_numpy():
            return call(function, arguments, keywords)
        if package_of(thing) == "math":
            arguments = [self.run(list, x) if numbers.label_of(self, x) else x for x in arguments]
        if (is_get or is_put) and issubclass(arguments[1].cls, float | np.floating):
            raise Refused("an index must be a whole number; use int(...) or //")
        label = next(filter(None, (numbers.label_of(self, value) for value in arguments)), None)
        if is_put and (field := numbers.label_of(self, arguments[0])):
            return self.dispatch(
                arguments[2],
                lambda value: numbers.checked_items(
                    self, field, value, lambda given: call(function, [*arguments[:2], given], {})
                ),
            )
        result = call(function, arguments, keywords)
        if numbers.may_wrap(thing, arguments):
            return self.run(numbers.without_wrapping, function, *arguments, result)
        if is_get or getattr(thing, "__name__", "") == "copy":
            label = numbers.label_of(self, arguments[0])
            if label and isinstance(result.kind, Array) and not result.kind.source:
                return numbers.labelled(self, self.view(result), label)
        if label and any(isinstance(kind, Number) for kind in result.kind.members):
            return self.dispatch(
                result, lambda one: numbers.as_python(self, one, label.scalar if is_get else None)
            )
        return result

    def _is_within_numpy(self) -> bool:
        frame = self.frame
        while frame and frame.is_library:
            folder, _, name = frame.function.__module__.rpartition(".")
            if folder == "luban.compiler.library" and name not in PYTHON_LIBRARY:
                return True
            frame = frame.caller  # type: ignore[assignment]
        return False

    def length(self, sequence: Value) -> Register:
        return sequence.kind.laid_out.shape[0] if _has_part([sequence]) else super().length(sequence)

    def load_item(self, sequence: Value, index: Register) -> Value:
        if isinstance(sequence.kind, Part):
            return records.get_item(self, sequence, whole(index))
        return super().load_item(sequence, index)

    def _round(self, node: Any, breaks: list[End], is_polled: bool) -> None:
        super()._round(node, breaks, is_polled)
        if isinstance(node, ast.While) and self.frame.function.__module__.startswith("luban.engine."):
            self.poll()  # the glue waits for the agent's turn, which may never come

    def _call_form(self, callee: Function, values: Sequence[Value]) -> Value:
        """A search frees what it made as it returns, unless it was given somewhere to keep that."""

        def is_flat(value: Value, allowed: Any) -> bool:
            return all(isinstance(kind, allowed | Const | Number | Tuple) for kind in value.kind.walk())

        with self._with("_guard", TOO_DEEP):
            if not (
                (callee.is_recursive or callee.is_open) and all(is_flat(v, Array | Part) for v in values)
            ):
                return super()._call_form(callee, values)
            before = self.emit(f"load volatile i64, ptr {self.at('%context', Context.TOP)}")
            result = super()._call_form(callee, values)
        if is_flat(result, Number):
            kept = self.emit(f"load i64, ptr {self.at('%copy', places.LAST_MOVED)}")
            self.do(
                f"store volatile i64 {self.greatest(before, kept)}, ptr {self.at('%context', Context.TOP)}"
            )
        return result
