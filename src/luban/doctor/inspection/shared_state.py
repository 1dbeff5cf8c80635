"""What all instances of an env have in common: module variables, class attributes and default arguments."""

import pickle
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from luban.doctor.inspection.attributes import CODE, GENERATORS, SCALARS

LARGEST = 200_000  # bytes; anything bigger is taken for data that is only read
CONTAINERS = (np.ndarray, list, dict, set, deque)


@dataclass
class SharedSlot:
    owner: Any  # a module or class; None for a default argument, which cannot be rebound
    key: str
    value: Any
    saved: bytes | None = None

    def now(self) -> Any:
        return self.value if self.owner is None else vars(self.owner).get(self.key)


def _slots(module: ModuleType) -> dict[str, SharedSlot]:
    found = {}
    for name, value in vars(module).items():
        members = {name: value}
        is_class = isinstance(value, type) and value.__module__ == module.__name__
        if is_class:
            members = {f"{name}.{key}": member for key, member in vars(value).items()}
        for full, member in members.items():
            key = full.rpartition(".")[2]
            if isinstance(member, FunctionType) and member.__module__ == module.__name__:
                code, defaults = member.__code__, member.__defaults__ or ()
                named = dict(zip(code.co_varnames[: code.co_argcount][::-1], defaults[::-1], strict=False))
                for parameter, default in (named | (member.__kwdefaults__ or {})).items():
                    if not isinstance(default, SCALARS):
                        found[f"{full}({parameter}=...)"] = SharedSlot(None, parameter, default)
            elif not key.startswith(("__", "_abc")) and not isinstance(member, CODE):
                found[full] = SharedSlot(value if is_class else module, key, member)
    return found


class Commons:
    """Remembers these values, so that a new instance can be given a world that no other has touched."""

    def __init__(self, modules: list[ModuleType]) -> None:
        self._modules = modules
        self._slots = {name: slot for module in modules for name, slot in _slots(module).items()}
        own = {module.__name__ for module in modules}
        for slot in self._slots.values():
            plain = (
                isinstance(slot.value, (*SCALARS, *CONTAINERS, tuple)) or type(slot.value).__module__ in own
            )
            if plain and getattr(slot.value, "nbytes", 0) < LARGEST:
                slot.saved = _pickled(slot.value)

    def roots(self) -> dict[str, Any]:
        return {name: slot.now() for module in self._modules for name, slot in _slots(module).items()}

    def changed(self) -> list[str]:
        """The names whose values are no longer as they were, new class attributes and globals included."""
        altered = [
            name
            for name, slot in self._slots.items()
            if slot.saved is not None and _pickled(slot.now()) != slot.saved
        ]
        return altered + [name for name in self.roots() if name not in self._slots]

    def restore(self) -> None:
        for name in self.changed():
            if (slot := self._slots.get(name)) and slot.saved:
                with suppress(Exception):  # read-only or frozen
                    _refill(slot.value, pickle.loads(slot.saved))
                    if slot.owner is not None:
                        setattr(slot.owner, slot.key, slot.value)


def _pickled(value: Any) -> bytes | None:
    with suppress(Exception):
        data = pickle.dumps(value)
        return data if len(data) < LARGEST else None
    return None


def _refill(target: Any, source: Any) -> None:
    if isinstance(target, np.ndarray):
        target[...] = source
    elif isinstance(target, list | deque):
        target.clear()
        target.extend(source)
    elif isinstance(target, dict | set):
        target.clear()
        target.update(source)
    elif hasattr(target, "__dict__") and not isinstance(target, (*SCALARS, *GENERATORS)):
        vars(target).update(vars(source))
