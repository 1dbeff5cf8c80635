"""`hash`, with Python's own values, as they decide the order of a set."""

import sys
from typing import Any

import numpy as np

from luban.compiler.operations.callouts import in_python
from luban.compiler.operations.numbers import wrap_to
from luban.compiler.operations.objects import is_constant, leave
from luban.compiler.operations.registry import folded, replaces
from luban.compiler.operations.text import bytes_in, hash_of_bytes, hash_of_constant

HASH_MODULUS = sys.hash_info.modulus
PRIMES = np.uint64(11400714785074694791), np.uint64(14029467366897019727), np.uint64(2870177450012600261)


@replaces(hash)
def hash_of(value: Any) -> Any:
    if isinstance(value, int | np.integer | np.bool_):
        whole = int(value)
        rest = whole if 0 <= whole < HASH_MODULUS else abs(whole) % HASH_MODULUS * (-1 if whole < 0 else 1)
        return -2 if rest == -1 else rest
    if isinstance(value, float | np.floating):
        if value != value:
            leave()
        return hash(int(value)) if abs(value) < 1e18 and value == int(value) else in_python(hash, value)  # type: ignore[operator]
    if _own_hash(type(value)) is None:
        raise TypeError
    if _own_hash(type(value)):
        return hash(value.__hash__())
    if isinstance(value, tuple):
        return _hash_of_tuple(value)
    if _is_hashed_by_address(type(value)):
        return 0  # an address would move, and Python's order for such objects is arbitrary anyway
    if is_constant(value):
        return hash_of_constant(value)
    if not isinstance(value, str | bytes):
        return leave("the hash of this value does not compile")
    if any(code > 127 for code in bytes_in(value)):
        return in_python(hash, value)
    found = hash_of_bytes(value) if value else 0
    return -2 if found == -1 else found


@folded
def _own_hash(cls: type) -> bool | None:
    function: Any = cls.__hash__
    return function and hasattr(function, "__code__") and function.__module__ != "enum"


def is_hashed_by_address(cls: type) -> bool:
    return cls.__hash__ is object.__hash__ and cls.__module__ != "builtins"


_is_hashed_by_address = folded(is_hashed_by_address)


def stable_hash(key: Any) -> int:
    """What compiled code gives as the hash of a live key."""

    def without_addresses(key: Any) -> Any:
        if type(key).__hash__ is tuple.__hash__:
            return tuple(map(without_addresses, key))
        return 0 if is_hashed_by_address(type(key)) else key

    return hash(without_addresses(key))


def _hash_of_tuple(items: Any) -> Any:
    mixed = PRIMES[2]
    for item in items:
        mixed = mixed + wrap_to(np.uint64, hash(item)) * PRIMES[1]
        mixed = (mixed << 31 | mixed >> 33) * PRIMES[0]
    found = wrap_to(int, mixed + (np.uint64(len(items)) ^ (PRIMES[2] ^ np.uint64(3527539))))
    return 1546275796 if found == -1 else found
