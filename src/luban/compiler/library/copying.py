"""`copy`, `deepcopy`, and the copies that dataclasses and named tuples make."""

import copy
import dataclasses
from typing import Any

import numpy as np

from luban.compiler.operations.objects import (
    address_of,
    alike_at,
    copy_into,
    empty_like,
    is_object,
    leave,
    offset_of,
)
from luban.compiler.operations.registry import folded, outlined, replaces
from luban.compiler.operations.sequences import is_spelled_out

_HOOKS = "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__deepcopy__"


@folded
def _has_hooks(cls: type) -> bool:
    return cls.__module__ not in ("random", "collections") and any(
        hasattr(getattr(cls, hook, None), "__code__") for hook in _HOOKS
    )


@replaces(copy.copy)
def shallow_copy(x: Any) -> Any:
    if isinstance(x, list | dict | set | np.ndarray):
        return x.copy()
    if not is_object(x) or isinstance(x, tuple):
        return x
    if hasattr(getattr(type(x), "__copy__", None), "__code__"):
        return x.__copy__()
    if _has_hooks(type(x)) or isinstance(x, np.random.Generator | np.random.RandomState):
        leave("copying this object does not compile")
    copy_into(made := empty_like(x), x, lambda part: part)
    return made


@replaces(copy.deepcopy)
def deep_copy(x: Any) -> Any:
    return _deep(x, {})


def _deep(thing: Any, copies: Any) -> Any:
    if is_spelled_out(thing):
        items = tuple(_deep(item, copies) for item in thing)
        return items if type(thing) is tuple else list(items) if type(thing) is list else type(thing)(*items)
    if isinstance(thing, np.ndarray):
        return _deep_array(thing, copies)
    return _deep_object(thing, copies) if is_object(thing) else thing


@outlined
def _deep_array(array: Any, copies: Any) -> Any:
    made = array.copy()
    key = address_of(array) + offset_of(array), array.size, sum(array.strides)
    if key in copies:
        return alike_at(made, copies[key])
    copies[key] = address_of(made)
    return made


@outlined
def _deep_object(thing: Any, copies: Any) -> Any:
    if _has_hooks(type(thing)):
        leave("a class with its own way to be copied does not compile")
    if address_of(thing) in copies:
        return alike_at(thing, copies[address_of(thing)])
    made = empty_like(thing)
    copies[address_of(thing)] = address_of(made)
    copy_into(made, thing, lambda part: _deep(part, copies))
    return made


@folded
def _field_names(cls: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(cls) if field.init)


@replaces(dataclasses.replace)
def replaced(obj: Any, /, **changes: Any) -> Any:
    kept = {name: getattr(obj, name) for name in _field_names(type(obj))}
    return type(obj)(**{**kept, **changes})


@replaces(dataclasses.astuple)
def as_tuple(obj: Any) -> Any:
    return tuple(_plain(getattr(obj, name)) for name in _field_names(type(obj)))


@replaces(dataclasses.asdict)
def as_dict(obj: Any) -> Any:
    return {name: _plain(getattr(obj, name)) for name in _field_names(type(obj))}


def _plain(part: Any) -> Any:
    if is_object(part):
        leave("this dataclass holds more than numbers, text and arrays")
    return copy.deepcopy(part)
