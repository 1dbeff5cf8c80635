"""Declares an option once for Python, the command line and TOML files, and reads a value for it."""

import math
import re
from collections.abc import Mapping
from dataclasses import Field, field
from numbers import Real
from typing import Any

MULTIPLES = {"k": 1e3, "m": 1e6, "g": 1e9}
CHOSEN: Any = None  # the default depends on the env


def option(default: Any, text: str, **allowed: Any) -> Any:
    """A number may have `low` and `high`, a text `choices`, and a tuple of texts `words=True`.

    `read` is a function that takes the value in any of its forms.
    """
    return field(default=default, metadata={"help": text, **allowed})


def count(default: Any, text: str, low: int = 1, high: float = 1e15) -> Any:
    return option(default, text, low=low, high=high)


def share(default: Any, text: str) -> Any:
    return option(default, text, low=0, high=1)


def amount(default: Any, text: str, low: float = 0) -> Any:
    return option(default, text, low=low, high=1e9)


def converted(declared: Field[Any], value: Any) -> Any:
    """Raises a ValueError that says what the value must be."""
    allowed = declared.metadata
    if "read" in allowed:
        return allowed["read"](value)
    if declared.type in (int, float):
        return _number(value, declared.type is int, allowed.get("low", -1e15), allowed.get("high", 1e15))
    if declared.type is bool and not isinstance(value, bool):
        raise ValueError("true or false")
    if "choices" in allowed:
        if (value := str(value).strip().lower()) not in allowed["choices"]:
            raise ValueError(f"one of {', '.join(allowed['choices'])}")
    elif declared.type is tuple:
        items = re.findall(r"[^\s,()\[\]]+", value) if isinstance(value, str) else value
        items = items if isinstance(items, list | tuple) else [items]
        if not items:
            raise ValueError("a list with at least one item")
        return tuple(map(str, items) if allowed.get("words") else (_number(n, True, 1, 16384) for n in items))
    elif declared.type is dict:
        match value:
            case Mapping() if all(_is_pair(ends) for ends in value.values()):
                return {name: list(ends) for name, ends in value.items()}
        raise ValueError("a table of [start, end] numbers by setting")
    return value


def _is_pair(ends: Any) -> bool:
    return isinstance(ends, list | tuple) and len(ends) == 2 and all(isinstance(end, Real) for end in ends)


def _number(value: Any, whole: bool, low: float, high: float) -> Any:
    wanted = f"a {'whole ' if whole else ''}number from {low:,.10g} to {high:,.10g}"
    if isinstance(value, str):
        text = value.strip().lower()
        try:
            value = (
                round(float(text[:-1]) * MULTIPLES[text[-1]], 6) if text[-1:] in MULTIPLES else float(text)
            )
        except ValueError:
            raise ValueError(wanted) from None
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise ValueError(wanted)
    if whole and value != math.floor(value):
        raise ValueError(wanted)
    return math.floor(value) if whole else float(value)
