"""Sorts live Python objects by what compiled code can do with them."""

from collections import deque
from collections.abc import Callable
from enum import Enum
from functools import lru_cache, partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

_NUMBER_TYPES: list[Any] = [bool, int, float, *(np.dtype(code).type for code in "?bBhHiIlLqQfd")]
NUMBERS: dict[type, np.dtype] = {cls: np.dtype(cls) for cls in _NUMBER_TYPES}
TEXTS = (str, bytes, np.str_, np.bytes_)
SEQUENCES = (list, deque, tuple)
ARRAY_KINDS = "biufUS"
OPAQUE_PACKAGES = {"numpy", "pandas", "scipy", "logging", "threading", "pathlib", "typing"}
# For dicts, sets and random generators: a library class that has their methods and lists their parts.
STAND_INS: dict[type, Any] = {}


def _cached(function: Callable[[type], Any]) -> Callable[[type], Any]:
    return lru_cache(maxsize=4096)(function)


class Marker:
    """One of the compiler's own objects, which compiled code may pass around but not look into."""


class Parts(Marker):
    """The base of a class whose instances are just their annotated attributes, held in registers.

    If it has a `__new__`, that makes the object which it stands for, so it can be kept or handed to Python.
    """

    def __init__(self, *parts: Any) -> None:
        raise TypeError("this exists only in compiled code")


class Absent(Marker):
    """In the place of a variable, attribute or key that has no value."""

    def __repr__(self) -> str:
        return "absent"


ABSENT: Any = Absent()


class HugeInt(int):
    """Stands for whole numbers beyond 64 bits, such as the system's seeds. They can be held, not used."""


def package_of(thing: Any) -> str:
    return str(getattr(thing, "__module__", None) or "").partition(".")[0]


def is_atom(thing: Any) -> bool:
    """Whether its type and text say all that there is to it."""
    return type(thing) in NUMBERS or type(thing) in TEXTS or thing is None or isinstance(thing, np.dtype)


def is_number(thing: Any) -> bool:
    return type(thing) in NUMBERS and (type(thing) is not int or -(1 << 63) <= thing < 1 << 63)


@_cached
def stand_in(cls: type) -> Any:
    return next((STAND_INS[base] for base in cls.__mro__ if base in STAND_INS), None)


def is_stored(thing: Any) -> bool:
    """Whether it is a container or random generator that has a form in compiled memory."""
    return type(thing) in SEQUENCES or stand_in(type(thing)) is not None


@_cached
def is_plain_class(cls: type) -> bool:
    """Whether an instance is nothing but its attributes."""
    if cls is SimpleNamespace:
        return True
    is_opaque = cls is object or issubclass(cls, Marker) or package_of(cls) in OPAQUE_PACKAGES
    return cls.__new__ is object.__new__ and not is_opaque and package_of(cls) != "builtins"


def is_instance(thing: Any) -> bool:
    return is_plain_class(type(thing))


def lives_in_registers(cls: type) -> bool:
    """Whether a value of this class has no form as a Python object."""
    return cls is super or (issubclass(cls, Parts) and cls.__new__ is object.__new__)


def is_immutable(thing: Any) -> bool:
    if isinstance(thing, tuple | frozenset):
        return all(map(is_immutable, thing))
    return is_atom(thing) or isinstance(thing, Enum | type | range | slice | np.iinfo | np.finfo | np.generic)


def own_attribute(thing: Any, name: str) -> Any:
    """What the instance itself holds under `name`, or `ABSENT`."""
    if name in getattr(thing, "__dict__", ()):
        return thing.__dict__[name]
    slot = getattr(type(thing), name, None)
    return getattr(thing, name, ABSENT) if type(slot).__name__ == "member_descriptor" else ABSENT


def attribute_names(thing: Any) -> list[str]:
    slots = [
        name
        for base in type(thing).__mro__
        for name, slot in vars(base).items()
        if type(slot).__name__ == "member_descriptor" and name != "__dict__"
    ]
    return [*getattr(thing, "__dict__", ()), *slots]


def owner_of(array: np.ndarray) -> np.ndarray:
    """The array whose memory this one views."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def contents(thing: Any) -> list[Any]:
    """The objects directly inside, in an order that is the same for objects that are alike."""
    if isinstance(thing, dict):
        return [*thing, *thing.values(), getattr(thing, "default_factory", None)]
    if isinstance(thing, (*SEQUENCES, set, frozenset)):
        return list(thing)
    if isinstance(thing, np.ndarray):
        return thing.ravel().tolist() if thing.dtype == object else [owner_of(thing)]
    if isinstance(thing, FunctionType):
        cells = [cell.cell_contents for cell in thing.__closure__ or () if "empty" not in repr(cell)[-8:]]
        return [*cells, *(thing.__defaults__ or ()), *(thing.__kwdefaults__ or {}).values()]
    if isinstance(thing, MethodType | type(len)):
        return [thing.__self__, getattr(thing, "__func__", thing.__name__)]  # type: ignore[union-attr]
    if isinstance(thing, partial):
        return [thing.func, *thing.args, *thing.keywords.values()]
    return [own_attribute(thing, name) for name in attribute_names(thing)] if is_instance(thing) else []
