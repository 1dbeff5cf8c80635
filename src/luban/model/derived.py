"""Sizes and limits that are worked out from an env's constants, such as `width - 1`."""

import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

from luban.errors import DefinitionError


def _deferred(operation: Callable[[Any, Any], Any], swap: bool = False) -> Callable[["Derived", Any], Any]:
    def method(self: "Derived", other: Any) -> "Derived":
        left, right = (other, self) if swap else (self, other)
        return Formula(lambda env: operation(resolve(left, env), resolve(right, env)))

    return method


class Derived:
    """A value known once the env's constants are. Arithmetic on one gives another."""

    def value(self, constants: Any) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _deferred(operator.add), _deferred(operator.add, swap=True)
    __sub__, __rsub__ = _deferred(operator.sub), _deferred(operator.sub, swap=True)
    __mul__, __rmul__ = _deferred(operator.mul), _deferred(operator.mul, swap=True)
    __truediv__, __rtruediv__ = _deferred(operator.truediv), _deferred(operator.truediv, swap=True)
    __floordiv__, __rfloordiv__ = _deferred(operator.floordiv), _deferred(operator.floordiv, swap=True)
    __pow__, __rpow__ = _deferred(operator.pow), _deferred(operator.pow, swap=True)

    def __bool__(self) -> bool:
        raise DefinitionError(
            "a constant has no value yet in the class's body; test it inside a `lambda env: ...`"
        )

    def __neg__(self) -> Any:
        return 0 - self


class Formula(Derived):
    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = compute

    def value(self, constants: Any) -> Any:
        return self.compute(constants)


def resolve(value: Any, constants: Any) -> Any:
    """The plain value of a number, a constant, a formula, a `lambda env: ...`, or a tuple of those."""
    if isinstance(value, Derived):
        return value.value(constants)
    if isinstance(value, FunctionType):
        return value(constants)
    if type(value) is tuple:
        return tuple(resolve(item, constants) for item in value)
    return value
