"""Making and copying instances."""

import dataclasses
import inspect
import operator
from collections.abc import Mapping, Sequence
from enum import Enum
from types import FunctionType, SimpleNamespace
from typing import Any

from luban.compiler.emitting.code import Code
from luban.compiler.knowledge.kinds import INT, MISSING, NONE, Const, Unsupported, Value, const, pack
from luban.compiler.knowledge.objects import (
    SEQUENCES,
    Parts,
    attribute_names,
    is_instance,
    is_plain_class,
    stand_in,
)
from luban.compiler.knowledge.sites import ITEM, Key, Site
from luban.compiler.operations.dicts import field_keys, has_fields
from luban.compiler.operations.registry import DoesNotFit, class_attribute, primitive, static, unsplit

Keywords = Mapping[str, Value]


def is_generated(function: Any) -> bool:
    """Whether `dataclass` wrote it."""
    return isinstance(function, FunctionType) and function.__code__.co_filename == "<string>"


def _bound(function: Any, arguments: Sequence[Value], keywords: Keywords) -> dict[str, Any]:
    try:
        return inspect.signature(function).bind(*arguments, **keywords).arguments
    except TypeError:
        raise DoesNotFit from None


def construct(code: Code, cls: Any, arguments: Sequence[Value], keywords: Keywords) -> Value | None:
    if issubclass(cls, Parts):
        return pack(arguments, cls)
    if issubclass(cls, Enum):
        return _member(code, list(cls), *arguments)
    if issubclass(cls, tuple) and str(cls.__new__.__module__).startswith("namedtuple_"):
        given = _bound(cls, arguments, keywords)
        return pack([given.get(name) or const(cls._field_defaults[name]) for name in cls._fields], cls)
    library = stand_in(cls)
    if (
        not (library or is_plain_class(cls))
        or type(cls).__call__ is not type.__call__
        or hasattr(cls, "__del__")
    ):
        return None
    code.fail_if(inspect.isabstract(cls), TypeError)
    site = code.note(cls, lambda: Site(cls)).root
    if issubclass(cls, dict):
        site.is_hashed.update(True)
    thing, initialise = code.begin_object(site), class_attribute(cls, "__init__")
    if library:
        code.run(library.start, thing)
        code.complete_object(thing)
    if cls is SimpleNamespace:
        for name, value in keywords.items():
            code.store_field(thing, name, value)
    else:
        code.call(const(initialise), [thing, *arguments], keywords)
    return thing if library else code.complete_object(thing)


def _member(code: Code, members: list[Enum], value: Value) -> Value:
    if not members:
        code.fail()
    is_it = code.truth(code.run(operator.eq, value, const(members[0].value)))
    return code.choose(is_it, lambda: const(members[0]), lambda: _member(code, members[1:], value))


def call_generated(code: Code, function: Any, arguments: Sequence[Value], keywords: Keywords) -> Value | None:
    """The methods that `dataclass` writes, which have no source."""
    thing, name = arguments[0], function.__name__
    owner = next((base for base in thing.cls.__mro__ if vars(base).get(name) is function), None)
    if not dataclasses.is_dataclass(owner):
        return None
    fields = dataclasses.fields(owner)
    if name == "__init__":
        given = _bound(function, arguments, keywords)
        if len(fields) != len(owner.__dataclass_fields__) and any(
            n in given for n in owner.__dataclass_fields__.keys() - {f.name for f in fields}
        ):
            return None
        for field in fields:
            if field.name in given:
                code.store_field(thing, field.name, given[field.name])
            elif field.default_factory is not dataclasses.MISSING:
                code.store_field(thing, field.name, code.run(field.default_factory))
            elif field.default is not dataclasses.MISSING and field.init:
                code.store_field(thing, field.name, const(field.default))
        return code.send(thing, "__post_init__") if hasattr(owner, "__post_init__") else NONE

    def compared(thing: Value) -> Value:
        return pack([code.get(thing, field.name) for field in fields if field.compare])

    if name == "__hash__":
        return code.run(hash, compared(thing))
    if name not in ("__eq__", "__lt__", "__le__", "__gt__", "__ge__"):
        return None
    if arguments[1].cls is not thing.cls:
        return const(NotImplemented)
    return code.run(getattr(operator, name), compared(thing), compared(arguments[1]))


@primitive
def new(code: Code, cls: Value, **fields: Value) -> Value:
    """An object of a class that the library stands in for, with these parts."""
    thing = code.begin_object(code.note(static(cls), lambda: Site(static(cls))))
    for name, value in fields.items():
        code.store_field(thing, name, value)
    return code.complete_object(thing)


def _field_names(code: Code, thing: Value) -> list[Any]:
    site = code.site(thing)
    if has_fields(code, thing):
        return [Key(key) for key in field_keys(code, site)]
    if library := stand_in(thing.cls):
        return list(library.fields)
    if thing.cls in SEQUENCES:
        return ["maxlen"] * hasattr(thing.cls, "maxlen")
    for live in site.live:
        for name in attribute_names(live):
            code.facts.field(site, name)
    return [name for name in code.facts.read(site.root.names) if name != ITEM]


@primitive
def empty_like(code: Code, thing: Value) -> Value:
    """A new object of the same layout, for `copy_into` to fill."""
    site = code.site(thing)
    return code.new_sequence(code.length(thing), site) if thing.cls in SEQUENCES else code.new_object(site)


@unsplit
def copy_into(code: Code, target: Value, source: Value, change: Value) -> Value:
    """Fills a new object with what `change` makes of each part of another."""

    def changed(part: Value) -> Value:
        return code.dispatch(part, lambda one: one if one == MISSING else code.call(change, [one], {}))

    for name in _field_names(code, source):
        code.store_field(target, name, changed(code.load_field(source, name)), is_new=True)
    if source.cls in SEQUENCES:
        code.count(
            lambda: code.length(source),
            lambda at: code.store_item(target, at, changed(code.load_item(source, at)), is_new=True),
        )
    return NONE


@primitive
def is_object(code: Code, value: Value) -> Value:
    """Whether it has a block of memory, and so an identity."""
    is_live = isinstance(value.kind, Const) and (
        is_instance(value.kind.value) or stand_in(value.cls) or value.cls in SEQUENCES
    )
    return const(bool(is_live) or hasattr(value.kind, "site"))


@primitive
def address_of(code: Code, value: Value) -> Value:
    """Good until the step ends."""
    return Value(INT, (code.emit(f"ptrtoint ptr {code.lower(value).register} to i64"),))


@primitive
def offset_of(code: Code, array: Value) -> Value:
    return Value(INT, (code.view(array).offset,))


@primitive
def alike_at(code: Code, value: Value, address: Value) -> Value:
    value = code.lower(value)
    return Value(value.kind, (code.emit(f"inttoptr i64 {code.index(address)} to ptr"), *value.registers[1:]))


@primitive
def is_constant(code: Code, value: Value) -> Value:
    return const(isinstance(value.kind, Const))


@primitive
def leave(code: Code, reason: Value = NONE) -> Value:
    """Python takes this step. With a reason, that is because the code does not compile."""
    if not reason.holds(None):
        raise Unsupported(static(reason))
    code.fail()
