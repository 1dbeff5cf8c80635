"""Sets, with CPython's own table and probing, so that they give their items in Python's order."""

import ctypes
from typing import Any

import numpy as np

from luban.compiler.knowledge.objects import ABSENT
from luban.compiler.library.hashing import stable_hash
from luban.compiler.library.sequences import is_same
from luban.compiler.operations.objects import leave
from luban.compiler.operations.registry import methods_of, outlined
from luban.compiler.operations.sequences import blank, item_at, set_at

EMPTY, TAKEN, VACATED = 0, 1, 2
SMALLEST, NEIGHBOURS = 8, 9
FILL, USED, MASK, TABLE, _, FINGER = range(6)  # the words of a live set, after the header of every object


def _slots(code: int, mask: int) -> Any:
    """It also runs in Python."""
    start, rest = code & mask, (code >> 5) & ((1 << 59) - 1)
    while True:
        yield from range(start, start + (NEIGHBOURS + 1 if start + NEIGHBOURS <= mask else 1))
        start, rest = (5 * start + 1 + rest) & mask, rest >> 5


@outlined
def _find(items: Any, key: Any, code: int) -> Any:
    """The key's slot; or, below zero, where it would go."""
    states, vacated = items._states, -1
    for slot in _slots(code, len(states) - 1):
        if states[slot] == EMPTY:
            return -1 - (slot if vacated < 0 else vacated)
        if states[slot] == VACATED:
            vacated = slot
        elif items._hashes[slot] == code and is_same(item_at(items._keys, slot), key):
            return slot


def _place(items: Any, slot: int, key: Any, code: int) -> None:
    items._fill += int(items._states[slot] == EMPTY)
    items._used += 1
    items._states[slot], items._hashes[slot] = TAKEN, code
    set_at(items._keys, slot, key)


def _place_anew(items: Any, key: Any, code: int) -> None:
    for slot in _slots(code, len(items._states) - 1):
        if items._states[slot] == EMPTY:
            return _place(items, slot, key, code)


def _clear(items: Any, size: int) -> None:
    items._keys, items._hashes, items._states = (
        blank(list, size),
        np.zeros(size, np.int64),
        np.zeros(size, np.int8),
    )
    items._fill = items._used = 0


def _entries(items: Any) -> Any:
    keys, hashes = items._keys, items._hashes
    for slot, state in enumerate(items._states):
        if state == TAKEN:
            yield slot, item_at(keys, slot), int(hashes[slot])


@outlined
def _resize(items: Any, least: int) -> None:
    size = SMALLEST
    while size <= least:
        size *= 2
    if size == len(items._states) == SMALLEST and items._fill == items._used:
        return
    keys, hashes, states = items._keys, items._hashes, items._states
    _clear(items, size)
    for slot, state in enumerate(states):
        if state == TAKEN:
            _place_anew(items, item_at(keys, slot), int(hashes[slot]))


def _grow(items: Any) -> None:
    _resize(items, items._used * (2 if items._used > 50000 else 4))


@outlined
def _add(items: Any, key: Any, code: int) -> None:
    slot = -1 - _find(items, key, code)
    if slot >= 0:
        was_empty = items._states[slot] == EMPTY
        _place(items, slot, key, code)
        if was_empty and 5 * items._fill >= 3 * (len(items._states) - 1):
            _grow(items)


def _absorb(items: Any, other: Any) -> None:
    is_table = isinstance(other, set | frozenset) or type(other) is dict
    if is_table and other and 5 * (items._fill + len(other)) >= 3 * (len(items._states) - 1):
        _resize(items, 2 * (items._used + len(other)))
    if not isinstance(other, set | frozenset):
        for key in other:
            _add(items, key, hash(key))
        return
    is_empty = items._fill == 0
    is_alike = is_empty and len(items._states) == len(other._states) and other._fill == other._used  # type: ignore[union-attr]
    for slot, key, code in _entries(other):
        if is_alike:
            _place(items, slot, key, code)
        elif is_empty:
            _place_anew(items, key, code)
        else:
            _add(items, key, code)


def _remove(items: Any, key: Any) -> bool:
    slot = _find(items, key, hash(key))
    if slot >= 0:
        items._states[slot] = VACATED
        items._used -= 1
    return slot >= 0


def _remove_all(items: Any, other: Any) -> None:
    for key in other:
        _remove(items, key)
    if items._fill - items._used > (len(items._states) - 1) // 4:
        _grow(items)


def _words(live: Any) -> Any:
    return (ctypes.c_ssize_t * 6).from_address(id(live) + object.__basicsize__)


def _table(live: Any) -> Any:
    words = _words(live)
    return np.ctypeslib.as_array(
        (ctypes.c_ssize_t * (2 * words[MASK] + 2)).from_address(words[TABLE])
    ).reshape(-1, 2)


@methods_of(set, frozenset)
class Set:
    fields = "_keys", "_hashes", "_states", "_fill", "_used", "_finger"

    @staticmethod
    def parts_of(live: Any) -> dict[str, Any]:
        addresses, hashes = _table(live).T.copy()
        states = np.where(addresses == 0, EMPTY, np.where(hashes == -1, VACATED, TAKEN)).astype(np.int8)
        keys, order = [ABSENT] * len(states), np.flatnonzero(states == TAKEN).tolist()
        if all(stable_hash(key) == hash(key) for key in live):
            for slot, key in zip(order, live, strict=True):
                keys[slot] = key
        else:
            states[:] = EMPTY
            for key in live:
                slot = next(slot for slot in _slots(stable_hash(key), len(keys) - 1) if states[slot] == EMPTY)
                keys[slot], hashes[slot], states[slot] = key, stable_hash(key), TAKEN
        parts = keys, hashes, states, int(np.count_nonzero(states)), len(live), _words(live)[FINGER]
        return dict(zip(Set.fields, parts, strict=True))

    @staticmethod
    def restore(live: Any, parts: dict[str, Any]) -> None:
        """No run of `add` need give the same order, so the table of a set of the right size is rearranged."""
        states = parts["_states"]
        slots = np.flatnonzero(states == TAKEN).tolist()
        keys = [parts["_keys"][slot] for slot in slots]
        live.clear()
        if any(stable_hash(key) != hash(key) for key in keys):
            return live.update(keys)
        fillers = [object() for _ in range(len(states) // 2 - 1)] if len(states) > SMALLEST else []
        live.update(dict.fromkeys(fillers))  # in one go, which gives a table of just this size
        for filler in fillers:
            live.discard(filler)
        table, words = _table(live), _words(live)
        assert len(table) == len(states)
        table[:] = 0
        table[states == VACATED] = ctypes.c_ssize_t.in_dll(ctypes.pythonapi, "_PySet_Dummy").value, -1
        for slot, key in zip(slots, keys, strict=True):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(key))
            table[slot] = id(key), hash(key)
        words[FILL], words[USED], words[FINGER] = np.count_nonzero(states), len(keys), parts.get("_finger", 0)

    @staticmethod
    def start(items: Any) -> None:
        _clear(items, SMALLEST)
        items._finger = 0

    def __init__(self: Any, iterable: Any = ()) -> None:
        _absorb(self, iterable)

    def __len__(self: Any) -> int:
        return self._used

    def __contains__(self: Any, key: Any) -> bool:
        return _find(self, key, hash(key)) >= 0

    def __iter__(self: Any) -> Any:
        used = self._used
        for _, key, _ in _entries(self):
            yield key
            if self._used != used:
                raise RuntimeError

    def copy(self: Any) -> Any:
        return type(self)(self)

    def union(self: Any, *others: Any) -> Any:
        made = self.copy()
        for other in others:
            _absorb(made, other)
        return made

    def intersection(self: Any, other: Any) -> Any:
        if isinstance(other, set | frozenset):
            if other is self:
                return self.copy()
            if len(other) > len(self):
                return type(self)(key for key in self if key in other)
        return type(self)(key for key in other if key in self)

    def difference(self: Any, other: Any) -> Any:
        if (isinstance(other, set | frozenset) or type(other) is dict) and len(self) >> 2 <= len(other):
            return type(self)(key for key in self if key not in other)
        _remove_all(made := self.copy(), other)
        return made

    def issubset(self: Any, other: Any) -> bool:
        container = other if isinstance(other, set | frozenset) else set(other)
        return all(key in container for key in self)

    def issuperset(self: Any, other: Any) -> bool:
        return all(key in self for key in other)

    def isdisjoint(self: Any, other: Any) -> bool:
        return not any(key in self for key in other)

    def __eq__(self: Any, other: Any) -> Any:
        return (
            len(self) == len(other) and self <= other
            if isinstance(other, set | frozenset)
            else NotImplemented
        )

    def __le__(self: Any, other: Any) -> bool:
        return self.issubset(_a_set(other))

    def __ge__(self: Any, other: Any) -> bool:
        return self.issuperset(_a_set(other))

    def __lt__(self: Any, other: Any) -> bool:
        return len(self) < len(other) and self <= other

    def __or__(self: Any, other: Any) -> Any:
        return self.union(_a_set(other))

    def __and__(self: Any, other: Any) -> Any:
        return self.intersection(_a_set(other))

    def __sub__(self: Any, other: Any) -> Any:
        return self.difference(_a_set(other))


def _a_set(other: Any) -> Any:
    if not isinstance(other, set | frozenset):
        leave("this operator needs a set on both sides")
    return other


@methods_of(set)
class ChangingSet:
    def add(self: Any, key: Any) -> None:
        _add(self, key, hash(key))

    def update(self: Any, *others: Any) -> None:
        for other in others:
            _absorb(self, other)

    def discard(self: Any, key: Any) -> None:
        _remove(self, key)

    def remove(self: Any, key: Any) -> None:
        if not _remove(self, key):
            raise KeyError

    def difference_update(self: Any, other: Any) -> None:
        _remove_all(self, list(other))

    def clear(self: Any) -> None:
        _clear(self, SMALLEST)

    def pop(self: Any) -> Any:
        if not self:
            raise KeyError
        slot = self._finger % len(self._states)
        while self._states[slot] != TAKEN:
            slot = (slot + 1) % len(self._states)
        self._states[slot], self._finger = VACATED, slot + 1
        self._used -= 1
        return item_at(self._keys, slot)

    def __ior__(self: Any, other: Any) -> Any:
        _absorb(self, _a_set(other))
        return self

    def __isub__(self: Any, other: Any) -> Any:
        self.difference_update(_a_set(other))
        return self

    def __iand__(self: Any, other: Any) -> Any:
        kept = self & other
        self._keys, self._hashes, self._states = kept._keys, kept._hashes, kept._states
        self._fill, self._used = kept._fill, kept._used
        return self
