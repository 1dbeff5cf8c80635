"""The kinds of value. At run time a value is a flat row of registers, and its kind says what they mean."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from luban.compiler.knowledge.objects import (
    ABSENT,
    NUMBERS,
    HugeInt,
    Marker,
    is_atom,
    is_instance,
    is_number,
    is_stored,
)
from luban.compiler.knowledge.sites import Site

MOST_TUPLE_ITEMS = 64  # a longer tuple is stored as a list is
Register = Any  # the name of an LLVM value, or a whole number that is known already


class Unsupported(Exception):
    """This code does not compile, so a step that reaches it is taken by Python."""


class Kind:
    cls: Any  # what `type` would give
    family: Any  # a union has at most one member of each family
    layout = ""  # a letter for each register: p(ointer), i(nteger) or d(ouble)
    key: Any

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is type(self) and self.key == other.key)

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return self.cls.__name__

    @property
    def members(self) -> tuple["Kind", ...]:
        return (self,)

    def walk(self) -> list["Kind"]:
        """This kind and those whose registers are part of it."""
        return [self]


class Const(Kind):
    """One object. If it can change, only its identity is constant."""

    def __init__(self, value: Any) -> None:
        self.value, self.cls = value, type(value)
        self.key = (self.cls, repr(value)) if is_atom(value) else id(value)
        if isinstance(value, np.ndarray):
            self.family = (np.ndarray, value.dtype, value.ndim)
        elif self.cls is int and not is_number(value):
            self.family = HugeInt
        else:
            self.family = self.cls if is_number(value) or is_stored(value) or is_instance(value) else self.key


class Number(Kind):
    """Whole numbers and booleans are held widened to 64 bits, and float32 as the double that it equals."""

    def __init__(self, cls: type) -> None:
        self.cls = self.family = self.key = cls
        self.dtype = NUMBERS[cls]
        self.layout = "d" if self.dtype.kind == "f" else "i"


class Text(Kind):
    """A string as UTF-8, or bytes: a block and its length."""

    layout = "pi"

    def __init__(self, cls: type) -> None:
        self.cls = self.family = self.key = cls


class Tuple(Kind):
    """Several values side by side: a tuple, range, slice, bound method, or a list that is only read."""

    def __init__(self, items: Sequence[Kind], cls: Any = tuple) -> None:
        self.items, self.cls = tuple(items), cls
        # A method is kept with the receivers that it is for.
        self.family = cls, self.items[0].key if cls is MethodType else len(self.items)
        self.key = cls, self.items
        self.layout = "".join(item.layout for item in self.items)

    def walk(self) -> list[Kind]:
        return [self, *(inner for item in self.items for inner in item.walk())]


class Array(Kind):
    """A block, an offset into it, the lengths that are not known yet and, unless it is dense, the strides."""

    cls = np.ndarray

    def __init__(
        self, dtype: np.dtype, shape: Sequence[int | None], is_dense: bool = True, source: Site | None = None
    ) -> None:
        self.dtype, self.shape, self.is_dense = dtype, tuple(shape), is_dense
        self.source = source  # the live arrays that it may be a view of
        self.family, self.key = (np.ndarray, dtype, len(shape)), (dtype, self.shape, is_dense, source)
        self.layout = "pi" + "i" * (self.shape.count(None) + (0 if is_dense else len(shape)))


class Reference(Kind):
    """An instance, list, dict, set or random generator."""

    layout = "p"

    def __init__(self, site: Site) -> None:
        self.site = self.key = site
        self.cls = self.family = site.cls


class Block(Kind):
    """The memory that holds a list's items."""

    layout, cls, family, key = "p", memoryview, memoryview, memoryview


class Virtual(Kind):
    """A closure or generator. It refers to a running function's variables, so its uses are inlined."""

    def __init__(self, cls: type, key: Any, run: Callable[..., Any], indexed: Any = None) -> None:
        self.cls, self.run = cls, run
        self.indexed = indexed  # gives a sequence with the same items, where there is one
        self.lasting: Callable[[], Value] | None = None  # gives a form that can be stored, where there is one
        self.family = self.key = (cls, key)


class Union(Kind):
    """A tag, and registers that the members share. Pointers have their own, which hold null when unused."""

    cls = object

    def __init__(self, members: Sequence[Kind]) -> None:
        self._members, self.key = tuple(members), frozenset(members)
        self.layout = "i" + "".join(letter * max(m.layout.count(letter) for m in members) for letter in "pid")

    def __repr__(self) -> str:
        return " or ".join(dict.fromkeys(map(repr, self._members)))

    @property
    def members(self) -> tuple[Kind, ...]:
        return self._members

    def walk(self) -> list[Kind]:
        return [inner for member in self._members for inner in member.walk()]

    def places(self, layout: str) -> list[int]:
        """Where the registers of a member lie."""
        return [
            self.layout.index(letter, 1) + layout.count(letter, 0, at) for at, letter in enumerate(layout)
        ]

    def holder(self, kind: Kind) -> Kind:
        """The member that can hold `kind`. Any string can hold a constant one, and any tuple a short one."""
        for family in (kind.family, kind.cls):
            for member in self._members:
                if member.family == family:
                    return member
        raise Unsupported(f"a {kind} is not expected here")


class Value(NamedTuple):
    kind: Any
    registers: tuple[Register, ...] = ()

    @property
    def cls(self) -> Any:
        return self.kind.cls

    @property
    def register(self) -> Register:
        return self.registers[0]

    @property
    def items(self) -> list["Value"]:
        """The parts of a `Tuple`."""
        values, at = [], 0
        for kind in self.kind.items:
            values.append(Value(kind, self.registers[at : at + len(kind.layout)]))
            at += len(kind.layout)
        return values

    def holds(self, thing: Any) -> bool:
        return type(self.kind) is Const and self.kind.value is thing


@dataclass(frozen=True)
class Named(Marker):
    """A method that is looked up when it is called."""

    name: str


def constant_kind(thing: Any) -> Kind:
    cls = type(thing)
    if (
        isinstance(thing, tuple)
        and len(thing) <= MOST_TUPLE_ITEMS
        and (cls is tuple or hasattr(cls, "_fields"))
    ):
        return Tuple([constant_kind(item) for item in thing], cls)
    if cls is range or cls is slice:
        return Tuple([constant_kind(item) for item in (thing.start, thing.stop, thing.step)], cls)
    is_closure = cls is MethodType and type(thing.__self__) is tuple  # one that compiled code has stored
    if (cls is MethodType or cls is type(len)) and is_stored(thing.__self__) and not is_closure:
        return Tuple([Const(named(thing.__name__)), Const(thing.__self__)], MethodType)
    if cls is MethodType and type(thing.__func__).__name__ == "function":
        return Tuple([Const(thing.__func__), constant_kind(thing.__self__)], MethodType)
    return Const(thing)


_NAMED: dict[str, Named] = {}


def named(name: str) -> Named:
    return _NAMED.setdefault(name, Named(name))


def const(thing: Any) -> Value:
    return Value(constant_kind(thing))


def pack(values: Sequence[Value], cls: Any = tuple) -> Value:
    return Value(Tuple([value.kind for value in values], cls), tuple(r for v in values for r in v.registers))


def whole(register: Register) -> Value:
    return const(register) if isinstance(register, int) else Value(INT, (register,))


def dense_strides(shape: Sequence[int], item_bytes: int) -> tuple[int, ...]:
    return tuple(item_bytes * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


BOOL, INT, FLOAT, STR, BLOCK = Number(bool), Number(int), Number(float), Text(str), Block()
NONE, MISSING, DECLINED = const(None), const(ABSENT), const(NotImplemented)
