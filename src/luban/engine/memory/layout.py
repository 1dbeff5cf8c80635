"""Where each field lives in one copy's record. Both modes, and snapshots, share this layout."""

import math
import typing
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from luban.errors import DefinitionError
from luban.model.declarations import Declaration, declarations_of
from luban.model.derived import resolve
from luban.model.fields import Array, Role
from luban.model.struct import Struct
from luban.tables.named import Heading

WORD_BYTES = 8
MAX_RECORD_BYTES = 1 << 28
NUMBERS = {float: "f8", int: "i8", bool: "?"} | {
    kind: np.dtype(kind).str
    for kind in (np.float64, np.float32, np.int64, np.int32, np.int16, np.int8, np.uint8, np.uint16, np.bool_)
}


@dataclass(frozen=True)
class Scalar:
    dtype: np.dtype
    enum: type[Enum] | None = None

    @property
    def noun(self) -> str:
        return self.enum.__name__ if self.enum else {"f": "float", "b": "bool"}.get(self.dtype.kind, "int")

    @property
    def limits(self) -> tuple[int, int] | None:
        """The least and greatest value of a whole number or an enum."""
        if self.enum:
            return min(member.value for member in self.enum), max(member.value for member in self.enum)
        return (int(np.iinfo(self.dtype).min), int(np.iinfo(self.dtype).max)) if self.noun == "int" else None


FLOAT, INT, BOOL = (Scalar(np.dtype(code)) for code in ("f8", "i8", "?"))


@dataclass(frozen=True)
class Grid:
    """An array of any number of dimensions."""

    item: "Scalar | Record"
    shape: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype:
        return np.dtype((self.item.dtype, self.shape))


@dataclass(frozen=True)
class Member:
    kind: "Kind"
    offset: int
    declared: Declaration | None = None
    read_only: str = ""  # why the rules may not assign it


@dataclass(frozen=True)
class Table:
    """A shared array. The record holds its address and shape, from `offset`."""

    item: Scalar
    ndim: int
    offset: int
    headings: tuple[Heading, ...] = ()


@dataclass(eq=False)
class Record:
    cls: type
    dtype: np.dtype
    members: dict[str, Member]
    defaults: np.ndarray  # one record, as a 0-d array
    episodic_bytes: int  # this many leading bytes return to their defaults at each reset
    constants: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    objects: tuple[str, ...] = ()  # fields of an interpreted class that live outside the record
    view_class: type | None = None

    @cached_property
    def fresh_bytes(self) -> bytes:
        return self.defaults.tobytes()[: self.episodic_bytes]

    @property
    def public_names(self) -> list[str]:
        return [name for name in (*self.members, *self.constants, *self.tables) if not name.startswith("_")]

    def records(self) -> Iterator["Record"]:
        """This record and every record inside it."""
        yield self
        for member in self.members.values():
            kind = member.kind.item if isinstance(member.kind, Grid) else member.kind
            if isinstance(kind, Record):
                yield from kind.records()


Kind = Scalar | Grid | Record


@dataclass(frozen=True)
class Slot:
    """A member that has no place yet."""

    name: str
    kind: Kind
    default: Any = None
    declared: Declaration | None = None
    read_only: str = ""


def pack(cls: type, episodic: Iterable[Slot], kept: Iterable[Slot] = ()) -> Record:
    """Lay out a record in whole words. Slots in `kept` are not cleared by a reset."""
    placed: list[tuple[Slot, int]] = []
    end, ends = 0, []
    for group in (episodic, kept):
        for slot in group:
            end += -end % _alignment(slot.kind)
            placed.append((slot, end))
            end += slot.kind.dtype.itemsize
        end += -end % WORD_BYTES
        ends.append(end)
    if end > MAX_RECORD_BYTES:
        raise DefinitionError(f"one copy of {cls.__name__} needs {end:,} bytes; the limit is 256 MiB")
    names, offsets = [slot.name for slot, _ in placed], [offset for _, offset in placed]
    for slot, _ in placed:
        if slot.declared and slot.name.startswith("_") and names.count(slot.name) > 1:
            raise slot.declared.mistake(f"Luban already uses the name {slot.name}; give this field another")
    formats = [slot.kind.dtype for slot, _ in placed]
    dtype = np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": end or WORD_BYTES})
    defaults = np.zeros((), dtype)
    for slot, _ in placed:
        try:
            defaults[slot.name] = stored(slot.kind, slot.default)
        except (TypeError, ValueError) as error:
            advice = f"the default of {slot.name} does not fit: {error}"
            raise slot.declared.mistake(advice) if slot.declared else DefinitionError(advice) from None
    members = {slot.name: Member(slot.kind, at, slot.declared, slot.read_only) for slot, at in placed}
    return Record(cls, dtype, members, defaults, ends[0])


def _alignment(kind: Kind) -> int:
    if isinstance(kind, Grid):
        return _alignment(kind.item)
    return WORD_BYTES if isinstance(kind, Record) else kind.dtype.itemsize


def stored(kind: Kind, value: Any) -> Any:
    """`value` as the record holds it. Refuses what would change on the way, such as 2.7 for an int."""
    if isinstance(kind, Grid):
        return stored(kind.item, value)
    if isinstance(kind, Record):
        if value is not None:
            raise TypeError("a struct takes its values field by field")
        return kind.defaults
    if kind.enum:
        if value is None:
            return next(iter(kind.enum)).value
        return np.vectorize(lambda item: _member(kind.enum, item).value, [np.int64])(
            np.asarray(value, object)
        )
    numbers = np.asarray(0 if value is None else value)
    if numbers.dtype.kind not in "biuf":
        raise TypeError(f"expected {article(kind.noun)}, not {value!r}")
    if numbers.dtype == kind.dtype:
        return numbers
    with np.errstate(invalid="ignore", over="ignore"):
        converted = numbers.astype(kind.dtype)
    if kind.dtype.kind != "f" and (converted != numbers).any():
        wrong = numbers[converted != numbers].flat[0]
        raise ValueError(f"{article(kind.noun if kind == INT else kind.dtype.name)} cannot hold {wrong}")
    return converted


def _member(enum: Any, value: Any) -> Enum:
    for member in enum:
        if value in (member, member.value) or str(value).casefold() == member.name.casefold():
            return member
    raise ValueError(f"expected one of {', '.join(member.name.lower() for member in enum)}, not {value!r}")


def article(noun: str) -> str:
    return f"an {noun}" if noun[0] in "aeioAEIO" else f"a {noun}"


def item_type(annotation: Any) -> tuple[Any, bool]:
    """The type of one item, and whether the annotation is of an array."""
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is np.ndarray:
        dtype_arguments = typing.get_args(arguments[1]) if arguments else ()
        return (dtype_arguments[0] if dtype_arguments else float), True
    if origin in (Array, list):
        return (item_type(arguments[0])[0] if arguments else float), True
    return annotation, False


def scalar_of(kind: Any) -> Scalar | None:
    if not isinstance(kind, type):
        return None
    if issubclass(kind, Enum):
        return Scalar(INT.dtype, kind) if all(type(member.value) is int for member in kind) else None
    return Scalar(np.dtype(NUMBERS[kind])) if kind in NUMBERS else None


def is_object(declared: Declaration) -> bool:
    """Whether the field holds something that has no place in a record."""
    item, is_array = item_type(declared.annotation)
    default = declared.field.default
    unsized = declared.field.shape == () and (default is None or (isinstance(default, list) and not default))
    is_struct = isinstance(item, type) and issubclass(item, Struct)
    return (is_array and unsized) or not (scalar_of(item) or is_struct)


class Planner:
    """Turns declarations into slots, for one set of constants."""

    def __init__(self, constants: Any) -> None:
        self.constants = constants
        self.enums: list[type] = []
        self.structs: dict[type, Record | None] = {}

    def value(self, declared: Declaration, value: Any) -> Any:
        try:
            return resolve(value, self.constants)
        except (DefinitionError, AttributeError) as error:
            raise declared.mistake(str(error)) from None

    def slot(self, declared: Declaration) -> Slot:
        default = self.value(declared, declared.field.default)
        item, is_array = item_type(declared.annotation)
        shape = self._shape(declared) or (np.shape(default) if is_array and default is not None else ())
        kind: Kind = self._item(declared, item)
        if is_array and not math.prod(shape or (0,)):
            raise declared.mistake(f"an array needs a fixed size, as `{declared.name}: ... = luban.array(8)`")
        if shape:
            assert not isinstance(kind, Grid)
            if math.prod(shape) * kind.dtype.itemsize > MAX_RECORD_BYTES:
                raise declared.mistake(f"the shape {shape} needs more than 256 MiB for each copy")
            kind = Grid(kind, shape)
        return Slot(declared.name, kind, default, declared)

    def _shape(self, declared: Declaration) -> tuple[int, ...]:
        shape = self.value(declared, declared.field.shape)
        shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        if not all(isinstance(length, int | np.integer) and length > 0 for length in shape):
            raise declared.mistake(f"the shape must be whole numbers above zero, not {shape}")
        return tuple(map(int, shape))

    def _item(self, declared: Declaration, item: Any) -> Scalar | Record:
        if scalar := scalar_of(item):
            self.enums += [scalar.enum] if scalar.enum else []
            return scalar
        if not (isinstance(item, type) and issubclass(item, Struct)):
            raise declared.mistake(
                "a field is a float, int, bool, enum of whole numbers, luban.Struct or luban.Array of those. "
                "For other objects, set `compiled = False` in the env class"
            )
        return self.struct(item, declared)

    def struct(self, cls: type, declared: Declaration | None = None) -> Record:
        if cls not in self.structs:
            self.structs[cls] = None
            fields = declarations_of(cls).values()
            for inner in fields:
                if inner.field.role is not Role.STATE or inner.field.persist:
                    raise inner.mistake(
                        "a struct holds plain, array and observed fields; move this one to the env"
                    )
            self.structs[cls] = pack(cls, map(self.slot, fields))
        if (record := self.structs[cls]) is None:
            assert declared
            raise declared.mistake("a struct cannot contain itself; store an index into an array instead")
        return record


def paths_in(name: str, kind: Kind) -> list[str]:
    """A field or, for a struct, all that it holds."""
    if not isinstance(item := getattr(kind, "item", kind), Record):
        return [name]
    return [path for key, member in item.members.items() for path in paths_in(f"{name}.{key}", member.kind)]
