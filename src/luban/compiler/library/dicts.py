"""Dicts: the hash table, and the methods that serve both it and dicts with a field for each key."""

from collections import Counter, OrderedDict, defaultdict
from typing import Any

import numpy as np

from luban.compiler.knowledge.objects import ABSENT, Parts
from luban.compiler.library.builtins import NOT_GIVEN
from luban.compiler.library.hashing import stable_hash
from luban.compiler.library.sequences import is_same
from luban.compiler.operations.dicts import copy_fields, known_keys
from luban.compiler.operations.objects import copy_into, empty_like, leave
from luban.compiler.operations.registry import methods_of, outlined, replaces

DELETED = -1  # in the place of a hash
POSITIVE = (1 << 62) - 1


def slots_for(code: int, mask: int) -> Any:
    """Where to look for a hash, in order. It also runs in Python."""
    rest, slot = code & POSITIVE, code & mask
    while True:
        yield slot
        rest >>= 5
        slot = (5 * slot + 1 + rest) & mask


def _index_for(hashes: Any) -> Any:
    """Each slot holds the number of an entry, counting from 1. It also runs in Python."""
    size = 8
    while size < 3 * len(hashes):
        size *= 2
    index = np.zeros(size, np.int32)
    for entry, code in enumerate(hashes):
        _enter(index, code, entry)
    return index


def _enter(index: Any, code: int, entry: int) -> None:
    for slot in slots_for(code, len(index) - 1):
        if not index[slot]:
            index[slot] = entry + 1
            return


@outlined
def _find(table: Any, key: Any, code: int) -> Any:
    index = table._index
    for slot in slots_for(code, len(index) - 1):
        entry = int(index[slot]) - 1
        if entry < 0 or (table._hashes[entry] == code and is_same(table._keys[entry], key)):
            return entry


@outlined
def _rebuild(table: Any) -> None:
    kept = 0
    for entry, code in enumerate(table._hashes):
        if code != DELETED:
            table._keys[kept], table._values[kept] = table._keys[entry], table._values[entry]
            table._hashes[kept] = code
            kept += 1
    del table._keys[kept:], table._values[kept:], table._hashes[kept:]
    table._index = _index_for(table._hashes)


@methods_of(dict)
class Table:
    fields = "_keys", "_values", "_hashes", "_index", "_used", "default_factory"

    @staticmethod
    def parts_of(mapping: Any) -> dict[str, Any]:
        hashes = [stable_hash(key) for key in mapping]
        parts = list(mapping), list(mapping.values()), hashes, _index_for(hashes), len(mapping)
        return dict(zip(Table.fields, (*parts, getattr(mapping, "default_factory", None)), strict=True))

    @staticmethod
    def restore(mapping: Any, parts: dict[str, Any]) -> None:
        if isinstance(mapping, defaultdict):
            mapping.default_factory = parts.get("default_factory")
        mapping.clear()
        for key, value, code in zip(
            parts.get("_keys", ()), parts.get("_values", ()), parts.get("_hashes", ())
        ):
            if code != DELETED and value is not ABSENT:
                (OrderedDict if isinstance(mapping, OrderedDict) else dict).__setitem__(mapping, key, value)

    @staticmethod
    def start(table: Any) -> None:
        table._keys, table._values, table._hashes = [], [], []
        table._index, table._used, table.default_factory = np.zeros(8, np.int32), 0, None

    @staticmethod
    def look_up(table: Any, key: Any) -> Any:
        entry = _find(table, key, hash(key))
        if entry >= 0:
            return table._values[entry]
        if hasattr(type(table), "__missing__"):
            return table.__missing__(key)
        raise KeyError

    @staticmethod
    def has(table: Any, key: Any) -> bool:
        return _find(table, key, hash(key)) >= 0

    @staticmethod
    @outlined
    def store(table: Any, key: Any, value: Any) -> None:
        code = hash(key)
        entry = _find(table, key, code)
        if entry >= 0:
            table._values[entry] = value
            return
        if 3 * len(table._hashes) >= 2 * len(table._index):
            _rebuild(table)
        _enter(table._index, code, len(table._hashes))
        table._keys.append(key)
        table._values.append(value)
        table._hashes.append(code)
        table._used += 1

    @staticmethod
    def discard_key(table: Any, key: Any) -> None:
        entry = _find(table, key, hash(key))
        if entry < 0:
            raise KeyError
        table._hashes[entry] = DELETED
        table._used -= 1

    def __init__(self: Any, source: Any = (), /, **more: Any) -> None:
        dict.update(self, source, **more)

    def __iter__(self: Any) -> Any:
        keys = known_keys(self)
        return _live_keys(self) if keys is None else iter(keys)

    def __eq__(self: Any, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        if isinstance(self, OrderedDict | Counter):
            leave("comparing these dicts does not compile")
        return len(self) == len(other) and all(k in other and is_same(v, other[k]) for k, v in self.items())

    def __or__(self: Any, other: Any) -> Any:
        made = self.copy()
        made.update(other)
        return made

    def __ior__(self: Any, other: Any) -> Any:
        self.update(other)
        return self

    def keys(self: Any) -> Any:
        return Keys(self)

    def values(self: Any) -> Any:
        return Values(self)

    def items(self: Any) -> Any:
        return Items(self)

    def get(self: Any, key: Any, default: Any = None) -> Any:
        return dict.__getitem__(self, key) if key in self else default

    def setdefault(self: Any, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self: Any, key: Any, default: Any = NOT_GIVEN) -> Any:
        if key in self:
            value = self[key]
            del self[key]
            return value
        if default is NOT_GIVEN:
            raise KeyError
        return default

    def popitem(self: Any, last: bool = True) -> Any:
        if not self:
            raise KeyError
        key = list(self)[-1] if last else next(iter(self))
        return key, self.pop(key)

    def clear(self: Any) -> None:
        for key in list(self):
            del self[key]

    def update(self: Any, source: Any = (), /, **more: Any) -> None:
        for part in source, more:
            if not (isinstance(part, dict) and copy_fields(self, part)):
                for key, value in part.items() if isinstance(part, dict) else part:
                    self[key] = value

    def copy(self: Any) -> Any:
        if type(self) is dict and copy_fields(self, self, is_a_test=True):
            copy_into(made := empty_like(self), self, lambda part: part)
            return made
        made = defaultdict(self.default_factory) if type(self) is defaultdict else type(self)()
        dict.update(made, self)
        return made


def _live_keys(table: Any) -> Any:
    used = table._used
    for entry, code in enumerate(table._hashes):
        if code != DELETED:
            yield table._keys[entry]
            if table._used != used:
                raise RuntimeError


class Keys(Parts):
    mapping: Any

    def __iter__(self) -> Any:
        return iter(self.mapping)

    def __len__(self) -> int:
        return len(self.mapping)

    def __contains__(self, key: Any) -> bool:
        return key in self.mapping

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, set | frozenset | Keys):
            return NotImplemented
        return len(self) == len(other) and all(key in other for key in self)


class Values(Parts):
    mapping: Any
    __len__ = Keys.__len__

    def __iter__(self) -> Any:
        for key in self.mapping:
            yield self.mapping[key]


class Items(Parts):
    mapping: Any
    __len__ = Keys.__len__

    def __eq__(self, other: Any) -> Any:
        return leave("comparing the items of dicts does not compile; compare the dicts")

    def __iter__(self) -> Any:
        for key in self.mapping:
            yield key, self.mapping[key]


@replaces(dict)
def as_dict(source: Any = (), /, **more: Any) -> Any:
    if type(source) is tuple and not source:
        return more
    made = source.copy() if type(source) is dict else {}
    made.update(() if type(source) is dict else source, **more)
    return made


@replaces(dict.fromkeys)
def from_keys(iterable: Any, value: Any = None, /) -> Any:
    return {key: value for key in iterable}


@methods_of(defaultdict)
class DefaultDict:
    def __init__(self: Any, factory: Any = None, source: Any = ()) -> None:
        self.default_factory = factory
        dict.update(self, source)

    def __missing__(self: Any, key: Any) -> Any:
        if self.default_factory is None:
            raise KeyError
        self[key] = value = self.default_factory()
        return value

    copy = Table.copy


@methods_of(Counter)
class Counting:
    def __init__(self: Any, source: Any = ()) -> None:
        self.update(source)

    def update(self: Any, source: Any = ()) -> None:
        for key in source:
            self[key] += source[key] if isinstance(source, dict) else 1

    def most_common(self: Any, n: Any = None) -> Any:
        return sorted(self.items(), key=lambda pair: pair[1], reverse=True)[:n]


@methods_of(OrderedDict)
class Ordered(Table):
    def __getitem__(self: Any, key: Any) -> Any:
        return Table.look_up(self, key)

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        Table.store(self, key, value)

    def __delitem__(self: Any, key: Any) -> None:
        Table.discard_key(self, key)

    def move_to_end(self: Any, key: Any) -> None:
        self[key] = self.pop(key)
