"""Holds module constants at the values that they had when the env was made, for the interpreter.

Compiled code has those values built in, so both modes ignore a later change.
"""

import copy
import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

CHANGING_METHODS = {"append", "extend", "insert", "pop", "remove", "clear", "add", "update", "setdefault"}
MISSING = object()


class Pins:
    def __init__(self, is_active: bool) -> None:
        self._is_active = is_active  # a class that cannot compile is ordinary Python
        self.assigned: set[str] = set()  # globals that the rules assign, as they may while being debugged
        self._values: dict[tuple[int, str], tuple[Any, Any]] = {}  # the owner, and a copy of the value

    def add(self, owner: Any, name: str, *attributes: str) -> None:
        """`owner` is a module's globals or an object. The rules read `attributes` from the value."""
        value = _get(owner, name) if self._is_active else MISSING
        if CHANGING_METHODS.intersection(attributes[:1]):
            self._values[id(owner), name] = owner, MISSING
        elif (
            (id(owner), name) not in self._values
            and value is not MISSING
            and not isinstance(value, ModuleType)
        ):
            self._values[id(owner), name] = owner, _copied(value)

    @contextmanager
    def held(self) -> Iterator[None]:
        pinned = [(key, *pin) for key, pin in self._values.items() if pin[1] is not MISSING]
        changed = [
            (owner, name, _get(owner, name), value)
            for (_, name), owner, value in pinned
            if name not in self.assigned and not _is_same(_get(owner, name), value)
        ]
        for owner, name, _, value in changed:
            _set(owner, name, _copied(value))
        try:
            yield
        finally:
            for key, owner, value in pinned:
                if not _is_same(_get(owner, key[1]), value):  # the rules changed it, so it is no constant
                    self._values[key] = owner, MISSING
            for owner, name, newer, _ in changed:
                _set(owner, name, newer)


def _get(owner: Any, name: str) -> Any:
    if isinstance(owner, dict | type):
        return (owner if isinstance(owner, dict) else vars(owner)).get(name, MISSING)
    return getattr(owner, name, MISSING)


def _set(owner: Any, name: str, value: Any) -> None:
    if value is MISSING:
        owner.pop(name) if isinstance(owner, dict) else delattr(owner, name)
    else:
        owner.__setitem__(name, value) if isinstance(owner, dict) else setattr(owner, name, value)


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type) and hasattr(value, "__dict__")


def _copied(value: Any) -> Any:
    """Containers are copied. Any other object stays itself."""
    if type(value) in (list, tuple, set):
        return type(value)(map(_copied, value))
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    if _is_record(value):
        value = copy.copy(value)
        vars(value).update(_copied(vars(value)))
    return value.copy() if type(value) is np.ndarray else value


def _is_same(value: Any, pinned: Any) -> bool:
    if value is pinned or type(value) is not type(pinned):
        return value is pinned
    if type(value) is np.ndarray:
        return value.shape == pinned.shape and value.tobytes() == pinned.tobytes()
    if type(value) in (list, tuple):
        return len(value) == len(pinned) and all(map(_is_same, value, pinned))
    if type(value) is dict:
        return value.keys() == pinned.keys() and all(_is_same(value[key], pinned[key]) for key in value)
    return (
        _is_same(vars(value), vars(pinned)) if _is_record(value) else type(value) is set and value == pinned
    )
