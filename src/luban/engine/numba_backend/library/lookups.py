"""Constant dicts."""

from typing import Any


def _place(table: Any, key: Any) -> int:
    return next((i for i, other in enumerate(table.ordered_keys) if other == key), -1)


def lookup(table: Any, key: Any) -> Any:
    if _place(table, key) < 0:
        raise KeyError("the dict has no such key")
    return table.ordered_values[_place(table, key)]


def lookup_or(table: Any, key: Any, default: Any = None) -> Any:
    return default if _place(table, key) < 0 else table.ordered_values[_place(table, key)]


def lookup_contains(table: Any, key: Any) -> bool:
    return key in table.ordered_keys


LOOKUP_METHODS = {
    "get": lookup_or,
    "keys": lambda table: table.ordered_keys,
    "values": lambda table: table.ordered_values,
    "items": lambda table: [(key, table.ordered_values[i]) for i, key in enumerate(table.ordered_keys)],
}
