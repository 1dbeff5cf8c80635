"""Infers the types in one rule. The compiler's own handlers come first; Numba answers for the rest."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from types import FunctionType
from typing import Any, NoReturn

import numpy as np
from numba.core import types, utils
from numba.core.typing.templates import Signature

from luban.engine import advice
from luban.engine.capture import Frozen, Listed, Lookup, Method, Refused
from luban.engine.numba_backend.definitions import Definitions
from luban.engine.numba_backend.handlers import HANDLERS, SEE_DOCS, Code, Implementation, Mistake, Value
from luban.engine.numba_backend.inference.operators import own_operator, refuse_members, refuse_misuse
from luban.engine.numba_backend.inference.types import (
    Bound,
    Function,
    Member,
    Reference,
    References,
    Row,
    Stored,
    described,
    for_numba,
    for_numba_call,
    is_spread,
    is_whole,
)
from luban.engine.numba_backend.library import core, grids
from luban.engine.numba_backend.operations.iterators import implement_lazy
from luban.engine.numba_backend.operations.records import field_reader, field_writer
from luban.engine.numba_backend.operations.sequences import bind
from luban.engine.numba_backend.operations.tables import table_attribute

# These see a value that may be None as it is. For all others it is unwrapped, and None raises.
TAKE_NONE = (operator.is_, operator.is_not, bool, operator.truth, operator.not_, core.enclose)
NEEDS_INTERPRETER = "works only uncompiled: pass compiled=False, or --interpreted on the command line"
# As in NumPy, the items of what these give are read like those of the field that they were given.
REARRANGING: tuple[Any, ...] = (
    np.roll,
    np.flip,
    np.flipud,
    np.fliplr,
    np.rot90,
    np.ravel,
    np.transpose,
    np.take,
    np.repeat,
)
REARRANGING += (operator.getitem, ".reshape", ".ravel", ".flatten", ".transpose", ".take")
SYMBOLS = {operator.getitem: "indexing", operator.setitem: "assigning an item", "getiter": "a loop"}


class Resolved(Signature):
    """A signature that carries its implementation. `args` lists the keyword arguments last."""

    def __init__(self, implementation: Implementation, arguments: Any, keywords: dict[str, Any]) -> None:
        super().__init__(implementation.result, (*arguments, *keywords.values()), None)
        self.implementation, self.keywords = implementation, list(keywords)

    def emit(self, code: Code, arguments: Any, keywords: dict[str, Value]) -> Any:
        values = [*arguments, *(keywords[name] for name in self.keywords)]
        cast = [Value(kind, code.cast(value, kind)) for value, kind in zip(values, self.args, strict=True)]
        return self.implementation.emit(
            code, *cast[: len(arguments)], **dict(zip(self.keywords, cast[len(arguments) :], strict=True))
        )


def present(kind: Any) -> Any:
    return kind.type if isinstance(kind, types.Optional) else kind


@dataclass
class Typer:
    """Stands in for Numba's typing context while a rule is typed."""

    definitions: Definitions
    call_rule: Callable[
        [Any, Any, dict[str, Any]], Implementation
    ]  # types a Python function for these arguments
    numba: Any

    def __post_init__(self) -> None:
        self._functions: dict[Any, Any] = {}  # from Numba's type of a function back to the function

    def __getattr__(self, name: str) -> Any:
        return getattr(self.numba, name)

    def resolve_value_type(self, value: Any) -> Any:
        if isinstance(value, Refused):
            raise Mistake(value.reason)
        if value is print or value is breakpoint:
            raise Mistake(f"{value.__name__} {NEEDS_INTERPRETER}")
        if isinstance(value, tuple):
            items = [
                types.unliteral(kind) if is_whole(kind) else kind
                for kind in map(self.resolve_value_type, value)
            ]
            if isinstance(value, Lookup):
                return types.NamedTuple(items, Lookup)  # `from_types` would forget which strings the keys are
            return types.BaseTuple.from_types(items, type(value) if hasattr(value, "_fields") else None)
        if isinstance(value, Enum):
            return Member(type(value))
        if isinstance(value, np.ndarray):
            array = self.numba.resolve_value_type(np.asarray(value)).copy(readonly=True)
            return Stored(array, array.dtype, is_list=True) if isinstance(value, Listed) else array
        if isinstance(value, bool | int | str):
            if isinstance(value, int) and not -(2**63) <= value < 2**63:
                raise Mistake("a whole number must fit in 64 bits; write a larger one as a float")
            return types.literal(value)
        if isinstance(value, Frozen) or (
            isinstance(value, FunctionType) and value.__module__.startswith("luban.")
        ):
            return Function(value)
        try:
            kind = self.numba.resolve_value_type(value)
        except ValueError:
            if callable(value) and value in HANDLERS:
                return Function(value)
            raise Mistake(f"{getattr(value, '__name__', value)} does not compile. {SEE_DOCS}") from None
        if callable(value):
            self._functions[kind] = value
        return kind

    def resolve_function_type(self, callee: Any, arguments: Any, keywords: Any) -> Any:
        keywords = dict(keywords)
        if resolved := self.implement_call(callee, arguments, keywords):
            return resolved
        operation = self._operation(callee.parts[0] if isinstance(callee, Bound) else callee)
        if isinstance(callee, Bound) and isinstance(operation, str):
            signature = self._native_method(callee, arguments, keywords)
        else:
            refuse_misuse(self.definitions, operation, list(map(present, arguments)))
            signature = (
                None if isinstance(callee, Function | Bound) else self._native(callee, arguments, keywords)
            )
        if signature and arguments and (kept := _result(operation, arguments[0], signature)):
            implementation = Implementation(
                kept, lambda code, *given, **named: code.lower.call_native(callee, signature, given, named)
            )
            return Resolved(implementation, arguments, keywords)
        return signature or self._refuse(operation, [*arguments, *keywords.values()])

    def _native(self, callee: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        try:
            return self.numba.resolve_function_type(callee, for_numba_call(callee, arguments), keywords)
        except Exception:  # Numba's functions raise all kinds for arguments that they do not take
            return None

    def implement_call(self, callee: Any, arguments: Any, keywords: dict[str, Any]) -> Resolved | None:
        if isinstance(callee, Bound):
            inner = self.implement_call(callee.parts[0], (callee.parts[1], *arguments), keywords)
            return inner and _after_receiver(inner.implementation, inner.args[1 : 1 + len(arguments)], inner)
        operation = self._operation(callee)
        if isinstance(operation, Frozen) or (
            isinstance(callee, Function) and operation not in HANDLERS and callable(operation)
        ):
            return Resolved(self.call_rule(operation, arguments, keywords), arguments, keywords)
        if operation in (operator.eq, operator.ne) and any(
            kind != present(kind) or kind == types.none for kind in arguments
        ):
            operation = operator.is_ if operation is operator.eq else operator.is_not
        if operation not in TAKE_NONE:
            arguments = tuple(map(present, arguments))
        if method := own_operator(self.definitions, operation, arguments):
            return Resolved(self.call_rule(method, arguments, keywords), arguments, keywords)
        if "key" not in keywords:
            refuse_members(operation, arguments)
        if operation in (map, filter) and len(arguments) == 2 and not keywords:
            return Resolved(implement_lazy(self, operation is filter, *arguments), arguments, keywords)
        if any(map(is_spread, arguments)) and not _takes_spread(operation, arguments):
            raise Mistake(
                "tuple(array) can index a grid or be compared. For more, write (array[0], array[1])"
            )
        for handler, signature in HANDLERS.get(operation, ()):
            try:
                signature.bind(*arguments, **keywords)
            except TypeError:
                continue
            if found := handler(*arguments, **keywords):
                implementation = (
                    found if isinstance(found, Implementation) else self.call_rule(found, arguments, keywords)
                )
                return Resolved(implementation, arguments, keywords)
        return None

    def _operation(self, callee: Any) -> Any:
        return callee.parts[0] if isinstance(callee, Function) else self._functions.get(callee, callee)

    def _native_method(self, callee: Bound, arguments: Any, keywords: dict[str, Any]) -> Any:
        """A method that has a handler, called in a way that only Numba knows, such as `.sum(axis=0)`."""
        name, owner = callee.parts[0].parts[0], callee.parts[1]
        method = self.numba.resolve_getattr(for_numba(owner), name[1:])
        if not (signature := method and self._native(method, arguments, keywords)):
            return None
        implementation = Implementation(
            _result(name, owner, signature) or signature.return_type,
            lambda code, *values, **named: code.lower.call_native(method, signature, values, named),
        )
        return _after_receiver(implementation, arguments, Resolved(implementation, arguments, keywords))

    def _refuse(self, operation: Any, arguments: list[Any]) -> NoReturn:
        if isinstance(operation, types.Type) and not isinstance(operation, types.BoundFunction):
            raise Mistake(f"{described(operation)} cannot be called")
        name = SYMBOLS.get(operation) or utils.OPERATORS_TO_BUILTINS.get(operation)
        name = (
            name or getattr(operation, "__name__", None) or str(getattr(operation, "typing_key", operation))
        )
        given = " and ".join(map(described, arguments)) or "no arguments"
        raise Mistake(
            f"{name.rpartition('.')[2].strip(chr(39) + ')')} does not compile with {given}. {SEE_DOCS}"
        )

    def resolve_setitem(self, target: Any, index: Any, value: Any) -> Any:
        return self.resolve_function_type(
            self.resolve_value_type(operator.setitem), (target, index, value), {}
        )

    def resolve_static_getitem(self, value: Any, index: int) -> Any:
        return Signature(value[index], (value, types.literal(index)), None)

    def resolve_setattr(self, target: Any, name: str, value: Any) -> Any:
        owner = present(target)
        if not isinstance(owner, Reference):
            raise Mistake(f"cannot assign an attribute of {described(owner)}")
        return Resolved(field_writer(owner.record, name, present(value)), (owner, present(value)), {})

    def resolve_getattr(self, owner: Any, name: str) -> Any:
        if resolved := self.implement_attribute(owner, name):
            return resolved.return_type
        found = self.numba.resolve_getattr(owner, name)
        if isinstance(found, types.BoundFunction):
            found = self.numba.resolve_getattr(for_numba(present(owner)), name)
        if found is None:
            raise Mistake(f"{described(owner)} has no attribute {name} in compiled rules. {SEE_DOCS}")
        return found

    def implement_attribute(self, owner: Any, name: str) -> Resolved | None:
        owner = present(owner)
        implementation = None
        if isinstance(owner, Reference | Row):
            implementation = field_reader(owner, name) or self._class_attribute(owner, name)
        elif named := table_attribute(self.call_rule, owner, name):
            implementation = named
        elif isinstance(owner, References) and name == "shape":
            implementation = self.constant(owner.grid.shape)
        elif isinstance(owner, Member | types.BaseNamedTuple) and (
            found := self.definitions.method(owner, name)
        ):
            implementation = self._method(found, owner) if isinstance(found, Method) else self.constant(found)
        elif is_whole(owner) and name == "value":
            implementation = Implementation(types.int64, Code.int)
        elif is_whole(owner) and (method := self.definitions.enum_method(name)):
            implementation = self._method(method, owner)
        elif isinstance(owner, types.Array) and name == "flat":
            implementation = self.implement_call(Function(core.flat), (owner,), {}).implementation  # type: ignore[union-attr]
            if owner.layout != "C":  # it is a copy, so a store would be lost
                implementation = implementation._replace(result=implementation.result.copy(readonly=True))
        elif (isinstance(owner, Stored) and f".{name}" in REARRANGING) or (
            f".{name}" in HANDLERS and name not in getattr(owner, "fields", ()) and owner.is_precise()
        ):
            implementation = _bound(Function(f".{name}"), owner)
        return implementation and Resolved(implementation, (owner,), {})

    def _class_attribute(self, owner: Any, name: str) -> Implementation:
        found = self.definitions.attribute(owner.record, name)
        if found is NotImplemented:
            raise Mistake(advice.no_field(owner.record, name))
        return self._method(found, owner) if isinstance(found, Method) else self.constant(found)

    def _method(self, found: Method, owner: Any) -> Implementation:
        if found.binding == "property":
            return self.call_rule(found.rule, (owner,), {})
        return self.constant(found.rule) if found.binding == "static" else _bound(Function(found.rule), owner)

    def constant(self, value: Any) -> Implementation:
        kind = self.resolve_value_type(value)
        return Implementation(
            kind, lambda code, *_: code.context.get_constant_generic(code.builder, kind, value)
        )


def _takes_spread(operation: Any, arguments: Any) -> bool:
    """Elsewhere it would pass for a tuple that holds one array."""
    as_second = operation in (operator.getitem, operator.setitem, operator.contains) and not is_spread(
        arguments[0]
    )
    return as_second or operation in (operator.eq, operator.ne, grids.items_of)


def _result(operation: Any, source: Any, signature: Any) -> Stored | None:
    """Numba's result as a `Stored` array, where it is one."""
    is_array = isinstance(signature.return_type, types.Array) and not isinstance(signature, Resolved)
    if is_array and isinstance(source, Stored) and operation in REARRANGING:
        return Stored(signature.return_type, source.item, source.is_list and operation is operator.getitem)
    return None


def _bound(function: Function, owner: Any) -> Implementation:
    bound = Bound(function, owner)
    return Implementation(bound, lambda code, first: bind(code, bound, first))


def _after_receiver(implementation: Implementation, arguments: Any, whole: Resolved) -> Resolved:
    """For a bound function: the lowering supplies the first argument, as `code.lower.receiver`."""
    keywords = dict(zip(whole.keywords, whole.args[len(whole.args) - len(whole.keywords) :], strict=True))
    return Resolved(
        implementation._replace(
            emit=lambda code, *values, **named: implementation.emit(
                code, code.lower.receiver, *values, **named
            )
        ),
        arguments,
        keywords,
    )
