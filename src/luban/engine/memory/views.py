"""Python objects that stand for a record in memory, so that the rules can run uncompiled."""

import struct
from collections.abc import Callable, Iterator
from enum import Enum
from functools import cache
from typing import Any, NoReturn

import numpy as np

from luban.engine import advice
from luban.engine.memory.layout import Grid, Kind, Member, Record, Scalar, stored
from luban.errors import DefinitionError


def _check_member(scalar: Scalar, name: str, value: Any) -> None:
    if isinstance(value, Enum) and not isinstance(value, int) and scalar.enum is not type(value):
        raise DefinitionError(advice.wrong_member(name, scalar, type(value)))


def _checker(scalar: Scalar, name: str) -> Callable[[Any], Any]:
    """A function that gives a value as `scalar` holds it, and refuses what the compiler refuses."""
    whole = int, np.integer, np.bool_
    allowed = (*whole, float, np.floating) if scalar.noun == "float" else whole
    low, high = scalar.limits or (-np.inf, np.inf)

    def check(value: Any) -> Any:
        if isinstance(value, Enum):
            _check_member(scalar, name, value)
            value = value.value
        if not isinstance(value, allowed):
            raise DefinitionError(advice.wrong_type(name, scalar, type(value).__name__))
        if scalar.noun in ("float", "bool"):
            return value
        if not low <= value <= high:
            raise OverflowError(advice.out_of_range(name, scalar))
        return int(value)

    return check


class Item(int):
    """An item of an array of ints. As in NumPy, it widens the small array that it is combined with."""

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        kind: Any = int if "out" in options else np.int64
        return getattr(function, method)(*(kind(x) if type(x) is Item else x for x in operands), **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class Numbers(np.ndarray):
    """An array field. Its items come out as Python numbers, so a uint8 does not wrap around."""

    scalar: Any = None
    name = ""

    def __array_finalize__(self, source: Any) -> None:
        if getattr(source, "dtype", None) == self.dtype:
            self.scalar, self.name = getattr(source, "scalar", None), getattr(source, "name", "")

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return (
            array.item() if return_scalar or not array.ndim else array if array is self else np.asarray(array)
        )

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        if not isinstance(item, np.generic):
            return item
        if self.scalar and self.scalar.enum:
            return self.scalar.enum(item.item())
        return Item(item) if type(item) is np.int64 else item.item()

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.scalar is None:
            pass
        elif not isinstance(value, np.ndarray | list | tuple):
            value = _item_checker(self.scalar, self.name)(value)
        elif self.dtype.kind != "f" and np.asarray(value).dtype.kind == "f":
            raise DefinitionError(advice.wrong_type(self.name, self.scalar, "float"))
        else:
            items = _members(value) if isinstance(value, Members) and value.scalar else np.asarray(value)
            for item in items.flat[:1]:
                _check_member(self.scalar, self.name, item)
            try:
                value = stored(self.scalar, value)
            except ValueError:
                raise OverflowError(advice.out_of_range(self.name, self.scalar)) from None
        super().__setitem__(index, value)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))


class Members(Numbers):
    """An array of an enum, which holds the members' values."""

    def __eq__(self, other: Any) -> Any:
        if self.scalar is None or issubclass(self.scalar.enum, int):
            return super().__eq__(other)
        if isinstance(other, Enum):
            raise DefinitionError(advice.ARRAY_AND_MEMBER)
        return _members(self) == (_members(other) if isinstance(other, Members) else other)

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def __contains__(self, member: Any) -> bool:
        return bool(((_members(self) if self.scalar else self) == member).any())

    def __array_function__(self, function: Any, kinds: Any, arguments: Any, options: Any) -> Any:
        if function in (np.any, np.all, np.count_nonzero) and self.scalar:
            return function(_members(self).astype(bool), *arguments[1:], **options)
        return super().__array_function__(function, kinds, arguments, options)

    def any(self, *arguments: Any, **options: Any) -> Any:
        return np.any(self if self.scalar else np.asarray(self), *arguments, **options)

    def all(self, *arguments: Any, **options: Any) -> Any:
        return np.all(self if self.scalar else np.asarray(self), *arguments, **options)

    def fill(self, value: Any) -> None:
        self[...] = value


def _members(array: Members) -> np.ndarray:
    return np.frompyfunc(array.scalar.enum, 1, 1)(np.asarray(array))


_item_checker = cache(_checker)


class Memory:
    """The bytes of a record, and the arrays that the rules have taken from it.

    Each array has memory of its own, so that it keeps its numbers when its field is assigned another.
    """

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._arrays: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # by offset: the array, and its place

    def take(self, kind: Grid, at: int) -> np.ndarray:
        place = np.ndarray(kind.shape, kind.item.dtype, self.data, at)
        self._arrays[at] = place.copy(), place
        return self._arrays[at][0]

    def _within(self, span: range | None) -> list[int]:
        return [at for at in self._arrays if span is None or at in span]

    def save(self, span: range | None = None) -> None:
        """Bring the bytes up to date with the arrays."""
        for array, place in map(self._arrays.__getitem__, self._within(span)):
            place[...] = array

    def load(self, span: range | None = None) -> None:
        for array, place in map(self._arrays.__getitem__, self._within(span)):
            array[...] = place

    def split_off(self, span: range) -> "Memory":
        """A copy of some bytes, to which their arrays belong from now on."""
        self.save(span)
        other = Memory(memoryview(bytearray(self.data[span.start : span.stop])))
        for at in self._within(span):
            array, _ = self._arrays.pop(at)
            other._arrays[at - span.start] = (
                array,
                np.ndarray(array.shape, array.dtype, other.data, at - span.start),
            )
        return other


def _move(view: Any, memory: Memory, shift: int) -> None:
    if not isinstance(view, np.ndarray):
        vars(view).update(_memory=memory, _at=view._at - shift)
        for part in view._parts.values():
            _move(part, memory, shift)


class Structs:
    """An array of structs."""

    def __init__(self, kind: Grid, memory: Memory, at: int, name: str) -> None:
        self.shape, self._memory, self._at, self._name = kind.shape, memory, at, name
        self._item: Kind = Grid(kind.item, kind.shape[1:]) if kind.shape[1:] else kind.item
        self._parts: dict[int, Any] = {}

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return repr(list(self))

    def _place(self, index: int) -> tuple[int, int]:
        if isinstance(index, slice):
            raise DefinitionError(advice.STRUCT_SLICE)
        if not -len(self) <= index < len(self):
            raise IndexError(advice.bad_index(len(self)))
        index = range(len(self))[index]
        return index, self._at + index * self._item.dtype.itemsize

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            return self[index[0]][index[1:]] if index[1:] else self[index[0]]
        index, at = self._place(index)
        if index not in self._parts:
            self._parts[index] = _view(self._item, self._memory, at, self._name)
        return self._parts[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, tuple):
            owner = self[index[:-1]] if index[:-1] else self
            owner[index[-1]] = value
            return
        index, at = self._place(index)
        _overwrite(self._parts, index, self._item, self._memory, at, self._name, value)


def _view(kind: Kind, memory: Memory, at: int, name: str) -> Any:
    if isinstance(kind, Record):
        return view_of(kind, memory, at)
    assert isinstance(kind, Grid)
    if isinstance(kind.item, Record):
        return Structs(kind, memory, at, name)
    return numbers(memory.take(kind, at), kind.item, name)


def numbers(array: np.ndarray, scalar: Scalar, name: str) -> Numbers:
    view = array.view(Members if scalar.enum else Numbers)
    view.scalar, view.name = scalar, name
    return view


def _overwrite(parts: dict, key: Any, kind: Kind, memory: Memory, at: int, name: str, value: Any) -> None:
    """Copy `value` into a field. Names for what it held go on holding that."""
    if value is parts.get(key, parts):
        return
    size = kind.dtype.itemsize
    if isinstance(kind, Grid) and isinstance(kind.item, Scalar):
        if np.shape(value) not in ((), kind.shape):
            raise ValueError(advice.wrong_shape(name, kind.shape))
        checked = numbers(np.empty(kind.shape, kind.item.dtype), kind.item, name)
        checked[...] = value
        parts[key] = _view(kind, memory, at, name)
        np.copyto(parts[key], checked)
    elif getattr(value, "_record", None) is kind:
        value._memory.save(range(value._at, value._at + size))
        data = bytes(value._memory.data[value._at : value._at + size])
        if key in parts:
            _move(parts.pop(key), memory.split_off(range(at, at + size)), at)
        memory.data[at : at + size] = data
    else:
        raise DefinitionError(advice.wrong_struct(name))


def _scalar_property(name: str, scalar: Scalar, offset: int) -> property:
    codec, check, enum = struct.Struct(scalar.dtype.char), _checker(scalar, name), scalar.enum

    def get(view: Any) -> Any:
        (value,) = codec.unpack_from(view._memory.data, view._at + offset)
        return enum(value) if enum else value

    def put(view: Any, value: Any) -> None:
        codec.pack_into(view._memory.data, view._at + offset, check(value))

    return property(get, put)


def _overlay_property(kind: Grid, offset: int) -> property:
    def get(view: Any) -> Any:
        at = view._at + offset
        view._memory.save(range(at, at + kind.dtype.itemsize))
        assert isinstance(kind.item, Scalar)
        return numbers(np.ndarray(kind.shape, kind.item.dtype, view._memory.data, at), kind.item, "")

    return property(get)


def _member_property(name: str, member: Member, is_overlay: bool) -> property:
    """An overlay is the glue's second name for the bytes of other members."""
    kind, offset = member.kind, member.offset

    def get(view: Any) -> Any:
        if name not in view._parts:
            view._parts[name] = _view(kind, view._memory, view._at + offset, name)
        return view._parts[name]

    def put(view: Any, value: Any) -> None:
        _overwrite(view._parts, name, kind, view._memory, view._at + offset, name, value)

    if isinstance(kind, Scalar):
        return _scalar_property(name, kind, offset)
    return _overlay_property(kind, offset) if is_overlay and isinstance(kind, Grid) else property(get, put)


def _view_class(record: Record) -> type:
    refusals = {name: advice.not_assignable(record, name) for name in record.public_names}
    writable = {name for name in record.members if not refusals.get(name)} | set(record.objects)

    def set_attribute(view: Any, name: str, value: Any) -> None:
        if name not in writable:
            raise DefinitionError(advice.not_assignable(record, name))
        object.__setattr__(view, name, value)

    def missing_attribute(view: Any, name: str) -> NoReturn:
        raise AttributeError(advice.no_field(record, name))

    def restore_defaults(view: Any) -> None:
        view._memory.data[view._at : view._at + record.episodic_bytes] = record.fresh_bytes
        view._memory.load(range(view._at, view._at + record.episodic_bytes))

    def describe(view: Any) -> str:
        fields = (f"{name}={getattr(view, name)!r}" for name in record.public_names if name in record.members)
        return f"{record.cls.__name__}({', '.join(fields)})"

    return type(
        record.cls.__name__,
        (record.cls,),
        {
            name: _member_property(name, member, name not in (record.dtype.names or ()))
            for name, member in record.members.items()
        }
        | {
            name: staticmethod(value) if callable(value) else value
            for name, value in record.constants.items()
        }
        | {"_record": record, "_restore_defaults": restore_defaults, "__repr__": describe}
        | {
            "__setattr__": set_attribute,
            "__getattr__": missing_attribute,
            "__module__": record.cls.__module__,
        },
    )


def view_of(record: Record, memory: Memory, at: int = 0) -> Any:
    """An instance of the record's class whose fields live in `memory`."""
    record.view_class = record.view_class or _view_class(record)
    view: Any = object.__new__(record.view_class)
    vars(view).update(_memory=memory, _at=at, _parts={})
    return view
