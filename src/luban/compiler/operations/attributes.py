"""Finds attributes in Python's own order: properties, the instance, its classes, and then `__getattr__`."""

import dataclasses
from collections import deque
from collections.abc import Callable
from enum import Enum
from functools import cached_property
from types import DynamicClassAttribute, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from luban.compiler.emitting.code import Code
from luban.compiler.emitting.flow import Refused
from luban.compiler.knowledge.kinds import (
    MISSING,
    NONE,
    Const,
    Reference,
    Tuple,
    Unsupported,
    Value,
    const,
    pack,
)
from luban.compiler.knowledge.objects import (
    ABSENT,
    NUMBERS,
    OPAQUE_PACKAGES,
    Parts,
    is_instance,
    is_plain_class,
    own_attribute,
    package_of,
    stand_in,
)
from luban.compiler.operations.registry import (
    METHODS,
    Native,
    class_attribute,
    static,
    unsplit,
    writes,
)

Otherwise = Callable[[], Value]
UNBOUND = FunctionType, Native, type(str.join), type(object.__init__)


def _is_field(value: Value, name: str) -> bool:
    if not isinstance(value.kind, Const | Reference):
        return False
    if value.cls is deque:
        return name == "maxlen"
    library = stand_in(value.cls)
    return name in library.fields if library else is_plain_class(value.cls)


def _is_shared(code: Code, value: Value) -> bool:
    return isinstance(value.kind, Const) and id(value.kind.value) not in code.facts.own


def _read_field(code: Code, value: Value, name: str) -> Value:
    if not (_is_shared(code, value) and is_instance(thing := value.kind.value)):
        return code.load_field(value, name)
    if name in getattr(thing, "__dict__", ()):
        code.facts.watch(thing, name, vars(thing)[name])
    return const(own_attribute(thing, name))


def _watched(code: Code, cls: type, name: str, after: type | None = None) -> Any:
    found = class_attribute(cls, name, after)
    owner = next((base for base in cls.__mro__ if vars(base).get(name, ABSENT) is found), None)
    if owner and found is not ABSENT and not callable(found) and not hasattr(found, "__get__"):
        code.facts.watch(owner, name, found)
    return found


def _bound(code: Code, found: Any, value: Value, cls: type, name: str) -> Value:
    if isinstance(found, UNBOUND) or type(found).__name__ == "cython_function_or_method":
        return pack([const(found), value], MethodType)
    if isinstance(found, staticmethod):
        return const(found.__func__)
    if isinstance(found, classmethod):
        return pack([const(found.__func__), const(cls)], MethodType)
    if isinstance(found, property):
        return code.run(found.fget, value)
    if isinstance(found, cached_property):
        code.store_field(value, name, result := code.run(found.func, value))
        return result
    if hasattr(type(found), "__get__"):
        raise Unsupported(f"the attribute {name} of a {cls.__name__} does not compile")
    return const(found)


def attribute(code: Code, value: Value, name: str, otherwise: Otherwise) -> Value:
    kind, cls = value.kind, value.cls
    if name == "__class__":
        return const(cls)
    if cls is super:
        after, instance = value.items
        is_class = isinstance(instance.kind, Const) and isinstance(instance.kind.value, type)
        owner = instance.kind.value if is_class else instance.cls
        found = _watched(code, owner, name, static(after))
        return otherwise() if found is ABSENT else _bound(code, found, instance, owner, name)
    if isinstance(kind, Tuple) and name in (names := _part_names(cls)):
        return value.items[names.index(name)]
    if isinstance(kind, Const) and (fixed := _of_constant(code, kind.value, name)) is not None:
        return otherwise() if fixed == MISSING else fixed
    found = _watched(code, cls, name)

    def from_class() -> Value:
        if found is not ABSENT and type(found).__name__ != "member_descriptor":
            return _bound(code, found, value, cls, name)
        if isinstance(fallback := class_attribute(cls, "__getattr__"), FunctionType | Native):
            return code.run(fallback, value, const(name))
        if hasattr(cls, name) and not is_plain_class(cls):
            raise Unsupported(f"the attribute {name} of a {cls.__name__} does not compile")
        if stand_in(cls) and hasattr(cls, "__dict__") and package_of(cls) not in ("builtins", "collections"):
            raise Unsupported(f"the attribute {name} of a {cls.__name__} does not compile")
        return otherwise()

    if isinstance(found, property) or not _is_field(value, name):
        return from_class()
    if isinstance(class_attribute(cls, "__getattribute__"), FunctionType):
        raise Unsupported(f"{cls.__name__}.__getattribute__ does not compile")
    held = _read_field(code, value, name)
    is_there = code.is_among(held, lambda member: member != MISSING.kind)
    return code.choose(is_there, lambda: code.narrow(held, lambda member: member != MISSING.kind), from_class)


def _part_names(cls: Any) -> tuple[str, ...]:
    if cls in (range, slice):
        return "start", "stop", "step"
    return tuple(cls.__annotations__) if issubclass(cls, Parts) else getattr(cls, "_fields", ())


def _of_constant(code: Code, thing: Any, name: str) -> Value | None:
    """For modules, classes and other objects whose attributes are simply read now."""
    cls = type(thing)
    if isinstance(thing, type) and name in ("__iter__", "__len__", "__getitem__") and (cls, name) in METHODS:
        return None
    if isinstance(thing, ModuleType | type):
        found = getattr(thing, name, ABSENT)
        if isinstance(thing, type):
            _watched(code, thing, name)
        elif name in vars(thing) and package_of(code.frame.function) != "luban" and not callable(found):
            code.facts.watch(thing, name, found)
        return const(found)
    found = class_attribute(cls, name)
    is_own_code = (
        isinstance(found, Native | FunctionType | property) and package_of(cls) not in OPAQUE_PACKAGES
    )
    getter = getattr(found, "fget", found)
    is_replaced = isinstance(getter, Native) or (
        isinstance(getter, FunctionType) and package_of(getter) == "luban"
    )
    if isinstance(thing, Enum) and isinstance(found, DynamicClassAttribute):
        return const(getattr(thing, name))
    if is_replaced or is_own_code or is_instance(thing) or cls in (np.ndarray, deque) or stand_in(cls):
        return None
    if found is ABSENT and class_attribute(cls, "__getattr__") is not getattr(cls, "__getattr__", ABSENT):
        return None
    if isinstance(found, UNBOUND) and (
        cls in NUMBERS or isinstance(thing, str | bytes | list | tuple | frozenset)
    ):
        return None
    code.facts.is_frozen(thing)
    return const(code.facts.derived.setdefault((Const(thing), name), getattr(thing, name, ABSENT)))


def _each_name(code: Code, value: Value, name: Value, step: Callable[[Value, str], Any]) -> Value:
    return code.dispatch_all([value, name], lambda both: step(both[0], str(static(both[1]))))


@writes(getattr)
@unsplit
def get(code: Code, value: Value, name: Value, default: Value | None = None) -> Value:
    def otherwise() -> Value:
        return default or code.fail(AttributeError)

    return _each_name(code, value, name, lambda one, text: attribute(code, one, text, otherwise))


@writes(hasattr)
@unsplit
def has(code: Code, value: Value, name: Value) -> Value:
    found = get.write(code, value, name, MISSING)
    return code.boolean(code.is_among(found, lambda kind: kind != MISSING.kind))


@writes(setattr)
@unsplit
def put(code: Code, target: Value, name: Value, value: Value) -> Value:
    def one(target: Value, name: str) -> None:
        hook = class_attribute(target.cls, "__setattr__")
        if not isinstance(hook, FunctionType) or not is_plain_class(target.cls):
            return _store(code, target, name, value)
        code.fail_if(dataclasses.is_dataclass(target.cls) and target.cls.__dataclass_params__.frozen)  # type: ignore[union-attr]
        code.run(hook, target, const(name), value)

    return _each_name(code, target, name, one)


@writes((object, "__setattr__"), object.__setattr__)
@unsplit
def put_directly(code: Code, target: Value, name: Value, value: Value) -> Value:
    return _each_name(code, target, name, lambda one, text: _store(code, one, text, value))


def _store(code: Code, target: Value, name: str, value: Value) -> None:
    if isinstance(target.kind, Const) and isinstance(target.kind.value, type | ModuleType):
        raise Refused(
            f"this assigns {target.kind.value.__name__}.{name}, which all copies share; assign self.{name}"
        )
    found = class_attribute(target.cls, name)
    if isinstance(found, property):
        code.run(found.fset or code.fail(AttributeError), target, value)
    elif target.holds(None) or (
        "__slots__" in vars(target.cls) and not target.cls.__dictoffset__ and found is ABSENT
    ):
        code.fail(AttributeError)
    elif _is_field(target, name) and (
        not hasattr(found, "__set__") or type(found).__name__ == "member_descriptor"
    ):
        code.store_field(target, name, value)
    else:
        raise Unsupported(f"assigning the attribute {name} of a {target.kind} does not compile")


@writes(delattr)
def delete(code: Code, target: Value, name: Value) -> Value | None:
    if not _is_field(target, static(name)):
        return None
    code.fail_if(code.is_among(code.load_field(target, static(name)), lambda kind: kind == MISSING.kind))
    code.store_field(target, static(name), MISSING)
    return NONE


@writes((object, "__init__"))
def initialise(code: Code, thing: Value) -> Value:
    return NONE
