"""Python objects that stand for a record in memory, so that the rules can run uncompiled."""

import struct
from collections.abc import Callable, Iterator
from enum import Enum
from functools import cache
from typing import Any, NoReturn

import numpy as np

from luban.engine import advice
from luban.engine.layout import Grid, Kind, Member, Record, Scalar, stored
from luban.errors import DefinitionError


def _checker(scalar: Scalar, name: str) -> Callable[[Any], Any]:
    """A function that gives a value as `scalar` holds it, and refuses what the compiler refuses."""
    whole = int, np.integer, np.bool_
    allowed = (*whole, float, np.floating) if scalar.noun == "float" else whole
    low, high = scalar.limits or (-np.inf, np.inf)

    def check(value: Any) -> Any:
        if isinstance(value, Enum):
            value = value.value
        if not isinstance(value, allowed):
            raise DefinitionError(advice.wrong_type(name, scalar, type(value).__name__))
        if scalar.noun in ("float", "bool"):
            return value
        if not low <= value <= high:
            raise OverflowError(advice.out_of_range(name, scalar))
        return int(value)

    return check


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
        return self.scalar.enum(item.item()) if self.scalar and self.scalar.enum else item.item()

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.scalar is None:
            pass
        elif not isinstance(value, np.ndarray | list | tuple):
            value = _item_checker(self.scalar, self.name)(value)
        elif self.dtype.kind != "f" and np.asarray(value).dtype.kind == "f":
            raise DefinitionError(advice.wrong_type(self.name, self.scalar, "float"))
        else:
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


_item_checker = cache(_checker)


def _overwritten(*_: Any, **__: Any) -> NoReturn:
    raise DefinitionError(advice.OVERWRITTEN)


class OverwrittenNumbers(Numbers):
    __getitem__ = __setitem__ = __array_ufunc__ = __array_function__ = __array_finalize__ = _overwritten


def _retire(view: Any) -> None:
    """Make a view unusable. In ordinary Python it would keep the old value, and here it cannot."""
    if isinstance(view, Numbers):
        view.__class__ = OverwrittenNumbers
    elif hasattr(view, "_record"):
        object.__setattr__(view, "_at", None)
        view._parts.clear()


class Structs:
    """An array of structs."""

    def __init__(self, kind: Grid, memory: memoryview, at: int, name: str) -> None:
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


def _view(kind: Kind, memory: memoryview, at: int, name: str) -> Any:
    if isinstance(kind, Record):
        return view_of(kind, memory, at)
    assert isinstance(kind, Grid)
    if isinstance(kind.item, Record):
        return Structs(kind, memory, at, name)
    return numbers(np.ndarray(kind.shape, kind.item.dtype, memory, at), kind.item, name)


def numbers(array: np.ndarray, scalar: Scalar, name: str) -> Numbers:
    view = array.view(Numbers)
    view.scalar, view.name = scalar, name
    return view


def _overwrite(parts: dict, key: Any, kind: Kind, memory: memoryview, at: int, name: str, value: Any) -> None:
    if value is parts.get(key, parts):
        return
    if isinstance(kind, Grid) and isinstance(kind.item, Scalar):
        if np.shape(value) not in ((), kind.shape):
            raise ValueError(advice.wrong_shape(name, kind.shape))
        _view(kind, memory, at, name)[...] = value
    elif getattr(value, "_record", None) is kind:
        source = _overwritten() if value._at is None else value._at
        memory[at : at + kind.dtype.itemsize] = value._memory[source : source + kind.dtype.itemsize]
    else:
        raise DefinitionError(advice.wrong_struct(name))
    _retire(parts.pop(key, None))


def _scalar_property(name: str, scalar: Scalar, offset: int) -> property:
    codec, check, enum = struct.Struct(scalar.dtype.char), _checker(scalar, name), scalar.enum

    def get(view: Any) -> Any:
        (value,) = codec.unpack_from(view._memory, _overwritten() if view._at is None else view._at + offset)
        return enum(value) if enum else value

    def put(view: Any, value: Any) -> None:
        codec.pack_into(view._memory, _overwritten() if view._at is None else view._at + offset, check(value))

    return property(get, put)


def _member_property(name: str, member: Member) -> property:
    kind, offset = member.kind, member.offset

    def get(view: Any) -> Any:
        if name not in view._parts:
            at = _overwritten() if view._at is None else view._at + offset
            view._parts[name] = _view(kind, view._memory, at, name)
        return view._parts[name]

    def put(view: Any, value: Any) -> None:
        _overwrite(view._parts, name, kind, view._memory, view._at + offset, name, value)

    return _scalar_property(name, kind, offset) if isinstance(kind, Scalar) else property(get, put)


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
        view._memory[view._at : view._at + record.episodic_bytes] = record.fresh_bytes

    def describe(view: Any) -> str:
        fields = (f"{name}={getattr(view, name)!r}" for name in record.public_names if name in record.members)
        return f"{record.cls.__name__}({', '.join(fields)})"

    return type(
        record.cls.__name__,
        (record.cls,),
        {name: _member_property(name, member) for name, member in record.members.items()}
        | {
            name: staticmethod(value) if callable(value) else value
            for name, value in record.constants.items()
        }
        | {"_record": record, "_restore_defaults": restore_defaults, "__repr__": describe}
        | {
            "__setattr__": set_attribute,
            "__getattr__": missing_attribute,
            "__module__": record.cls.__module__,
        }
        | {"__eq__": _same_place, "__hash__": lambda view: view._at},
    )


def _same_place(view: Any, other: Any) -> bool:
    return type(view) is type(other) and view._memory is other._memory and view._at == other._at


def view_of(record: Record, memory: memoryview, at: int = 0) -> Any:
    """An instance of the record's class whose fields live in `memory`."""
    record.view_class = record.view_class or _view_class(record)
    view: Any = object.__new__(record.view_class)
    vars(view).update(_memory=memory, _at=at, _parts={})
    return view
