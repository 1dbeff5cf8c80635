"""How the compiler implements an operation itself, where Numba lacks it or would differ from Python."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

from llvmlite import ir
from numba.core import cgutils, errors, types

from luban.errors import DefinitionError

SEE_DOCS = "See docs/compiled-python.md for what compiles, or set `compiled = False` in the class"
DOUBLE, WORD, BIT = ir.DoubleType(), ir.IntType(64), ir.IntType(1)


class Mistake(errors.TypingError):
    """Something that does not compile. `placed` is the finished error, once the author's line is known."""

    def __init__(self, advice: str, loc: Any = None, placed: DefinitionError | None = None) -> None:
        super().__init__(advice, loc, highlighting=False)
        self.advice, self.placed = advice, placed


class Value(NamedTuple):
    type: Any
    llvm: Any


class Implementation(NamedTuple):
    """A result type, and a function from a `Code` and the arguments to a new reference to the result."""

    result: Any
    emit: Callable[..., Any]
    callee: Any = None  # the typed rule, where the implementation is to call one


# A handler takes the argument types. It gives an implementation, a Python function to compile in the
# operation's place, or None to leave the operation to the next handler and then to Numba.
Handler = Callable[..., Any]
HANDLERS: dict[Any, list[tuple[Handler, inspect.Signature]]] = defaultdict(list)


def handles(*operations: Any, first: bool = False) -> Callable[[Handler], Handler]:
    """Register a handler for functions, for operators, or for methods named as `.name`.

    One for a special kind of value comes `first`, before those that would take it for the general kind.
    """

    def register(handler: Handler) -> Handler:
        for operation in operations:
            known = HANDLERS[operation]
            known.insert(0 if first else len(known), (handler, inspect.signature(handler)))
        return handler

    return register


def constant(value: bool | int) -> Implementation:
    kind = types.boolean if isinstance(value, bool) else types.int64
    return Implementation(kind, lambda code, *_: code.context.get_constant(kind, value))


class Lowering(Protocol):
    """The function that is being emitted."""

    builder: Any
    context: Any
    typed: Any
    loops: Any
    watched: Any  # the places whose old values must be logged
    log: Any
    receiver: Value  # of the bound function that is being called
    checks_overflow: bool

    def incref(self, kind: Any, value: Any) -> None: ...
    def decref(self, kind: Any, value: Any) -> None: ...
    def apply(self, operation: Any, values: tuple[Value, ...]) -> Value: ...
    def apply_native(self, operation: Any, values: tuple[Value, ...]) -> Value: ...
    def call(self, function: Value, *values: Value) -> Value: ...
    def call_native(
        self, callee: Any, signature: Any, values: tuple[Value, ...], keywords: dict[str, Value]
    ) -> Any: ...


class Code:
    """What an implementation emits through."""

    def __init__(self, lower: Lowering) -> None:
        self.lower, self.builder, self.context = lower, lower.builder, lower.context

    @staticmethod
    def outside_rules(context: Any, builder: Any) -> "Code":
        """For code that Numba's own functions use too. It cannot apply operations."""
        return Code(SimpleNamespace(context=context, builder=builder))  # type: ignore[arg-type]

    def cast(self, value: Value, kind: Any) -> Any:
        return self.context.cast(self.builder, value.llvm, value.type, kind)

    def float(self, value: Value) -> Any:
        return self.cast(value, types.float64)

    def int(self, value: Value) -> Any:
        return self.cast(value, types.int64)

    def kept(self, value: Value) -> Any:
        """A new reference to a borrowed value."""
        self.lower.incref(*value)
        return value.llvm

    def apply(self, operation: Any, *values: Value) -> Value:
        return self.lower.apply(operation, values)

    def native(self, operation: Any, *values: Value) -> Value:
        """Numba's own implementation."""
        return self.lower.apply_native(operation, values)

    def intrinsic(self, name: str, *operands: Any) -> Any:
        kind = operands[0].type
        function_type = ir.FunctionType(kind, [kind] * len(operands))
        return self.builder.call(
            self.builder.module.declare_intrinsic(f"llvm.{name}", [kind], function_type), operands
        )

    def fail_if(self, condition: Any, exception: type[Exception], message: str) -> None:
        with cgutils.if_unlikely(self.builder, condition):
            self.context.call_conv.return_user_exc(self.builder, exception, (message,))

    def position(self, index: Value, length: Any, message: str = "index out of range") -> Any:
        """An index from 0, which may have been given from the end."""
        builder, number = self.builder, self.int(index)
        number = builder.select(
            builder.icmp_signed("<", number, WORD(0)), builder.add(number, length), number
        )
        self.fail_if(builder.icmp_unsigned(">=", number, length), IndexError, message)
        return number

    def items(self, value: Value) -> list[Value]:
        """The items of a tuple."""
        return [Value(kind, self.builder.extract_value(value.llvm, i)) for i, kind in enumerate(value.type)]
