"""The networks and algorithms that the caller has named. A run's files name them, but import nothing."""

from typing import Any

from luban.adapters.targets import load_target
from luban.errors import InputError

_NAMED: dict[str, type] = {}


def is_own(value: Any) -> bool:
    return isinstance(value, type) or (isinstance(value, str) and ":" in value)


def take_in(value: Any, stored: str | None = None) -> str:
    """Import a class, and return its name. It also stands for `stored`, the name that a run has for it."""
    found = load_target(value)
    if not isinstance(found.creator, type):
        raise InputError(f"{found.name} is not a class")
    _NAMED[found.name] = _NAMED[stored or found.name] = found.creator
    return found.name


def own_class(name: str, option: str) -> Any:
    if name not in _NAMED:
        raise InputError(
            f"the run was trained with {name}, and a run cannot import code. "
            f"If you trust it, name it again as `{option}`, or with --{option}"
        )
    return _NAMED[name]
