"""Where the compiler's own versions of functions and methods are listed."""

from collections.abc import Callable
from functools import cache
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from luban.compiler.emitting.code import Code
from luban.compiler.knowledge.kinds import Const, Tuple, Unsupported, Value, const
from luban.compiler.knowledge.objects import ABSENT, STAND_INS, Marker, Parts, package_of

REPLACEMENTS: dict[Any, tuple[Any, "Native"]] = {}  # by the identity of what they replace
METHODS: dict[tuple[Any, str], Any] = {}  # by class, or by "package.Class" for one that may not be imported


class DoesNotFit(Unsupported):
    """The arguments do not fit the parameters."""

    def __str__(self) -> str:
        return "this call does not fit the function's parameters"


class Native(Marker):
    """A function that writes code. It may return None for arguments that it does not know."""

    def __init__(self, write: Callable[..., Any], splits: bool = True) -> None:
        self.write, self.splits = write, splits  # if it splits, no argument is a union
        self.__name__ = getattr(write, "__name__", "")

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError(f"{self.__name__} exists only in compiled code")


class Caught(Parts):
    """An exception that compiled code has caught."""

    status: int
    message: str


def primitive(write: Callable[..., Any]) -> Any:
    """For the library to call."""
    return Native(write)


def unsplit(write: Callable[..., Any]) -> Any:
    return Native(write, splits=False)


def _as_native(function: Any, is_python: bool) -> Native:
    if isinstance(function, Native):
        return function
    if not is_python:
        return Native(function)

    def write(code: Code, /, *arguments: Value, **keywords: Value) -> Value:
        return code.call_python(function, arguments, keywords)

    write.__name__ = function.__name__
    return Native(write)


def per_kind(function: Any) -> Any:
    """A library function that is compiled once for each kind that its arguments may have."""
    return _as_native(function, is_python=True)


def identity_of(function: Any) -> Any:
    """A method such as `dict.fromkeys` or `np.add.reduce` is a new object each time that it is named."""
    is_bound = isinstance(function, BuiltinMethodType) and isinstance(function.__self__, type | np.ufunc)
    return (id(function.__self__), function.__name__) if is_bound else id(function)


def _replacing(targets: tuple[Any, ...], is_python: bool) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        replacement = _as_native(function, is_python)
        for target in targets:
            if isinstance(target, tuple):
                METHODS[target] = replacement
            else:
                REPLACEMENTS[identity_of(target)] = target, replacement
        return function

    return register


def writes(*targets: Any) -> Callable[[Any], Any]:
    """The decorated function writes the code for each target: a function, or a class and a method's name."""
    return _replacing(targets, is_python=False)


def replaces(*targets: Any) -> Callable[[Any], Any]:
    """The decorated function is compiled in the place of each target."""
    return _replacing(targets, is_python=True)


def methods_of(*classes: Any, splits: bool = False) -> Callable[[Any], Any]:
    """The decorated class has methods for others. If it has `parts_of`, it also says how they are stored."""

    def register(library: Any) -> Any:
        for cls in classes:
            if hasattr(library, "parts_of"):
                STAND_INS[cls] = library
            for base in library.__mro__[:-1]:
                for name, member in vars(base).items():
                    if isinstance(member, property) or (
                        callable(member) and not isinstance(member, staticmethod)
                    ):
                        is_wrapped = splits and not isinstance(member, property)
                        METHODS.setdefault((cls, name), _as_native(member, True) if is_wrapped else member)
        return library

    return register


def outlined(function: Any) -> Any:
    """A library function that is compiled once for each row of kinds, and not at each call."""
    function.is_outlined = True
    return function


def folded(function: Callable[..., Any]) -> Any:
    """A library function that runs while compiling, on constants."""

    def write(code: Code, /, *arguments: Value) -> Value:
        key = function, tuple(argument.kind for argument in arguments)
        if key not in code.facts.derived:
            things = [static(argument) for argument in arguments]
            for thing in things:
                code.facts.is_frozen(thing)
            code.facts.derived[key] = function(*things)
        return const(code.facts.derived[key])

    write.__name__ = function.__name__
    return Native(write)


def is_static(value: Value) -> bool:
    return all(isinstance(kind, Const | Tuple) for kind in value.kind.walk()) and not value.registers


def static(value: Value) -> Any:
    """The object that a value is sure to be."""
    if isinstance(value.kind, Const):
        return value.kind.value
    if not is_static(value) or issubclass(value.cls, Parts | super):
        raise Unsupported(f"a {value.kind} here must be the same at every step")
    items = [static(item) for item in value.items]
    if value.cls is MethodType and not callable(items[0]):
        return getattr(items[1], items[0].name)
    return value.cls(items) if value.cls in (tuple, list) else value.cls(*items)


@cache
def _names_of(cls: type) -> tuple[Any, ...]:
    return cls, f"{package_of(cls)}.{cls.__name__}"


def class_attribute(cls: type, name: str, after: type | None = None) -> Any:
    """What a class or its bases have under `name`, with the compiler's own versions first."""
    bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
    for base in bases:
        for key in _names_of(base):
            if (key, name) in METHODS:
                return METHODS[key, name]
        if name in vars(base):
            return vars(base)[name]
    return ABSENT
