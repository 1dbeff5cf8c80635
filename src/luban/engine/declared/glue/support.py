"""The names that the written glue refers to."""

from math import inf
from typing import Any

from luban.engine.contract import clip_into
from luban.model.struct import restore_defaults

__all__ = ["clip_into", "inf", "restore_defaults"]
GLUE_FILE = "<luban glue>"


class NotFinite(Exception):
    """An observed field, reward term or potential is NaN or infinite. The batch finds out which."""


class ReturnedValue(Exception):
    """The hook that this names returned something."""


def first_legal(flags: Any) -> int:
    for choice in range(len(flags)):
        if flags[choice]:
            return choice
    raise ValueError("legal() left no action to choose; allow one, such as waiting, or finish the episode")


def made_legal(flags: Any, choice: int, fallback: int) -> int:
    if flags[choice]:
        return choice
    return fallback if fallback >= 0 and flags[fallback] else first_legal(flags)


def random_legal(rng: Any, flags: Any) -> int:
    count = 0
    for flag in flags:
        count += flag
    left = rng.integers(max(count, 1))
    for choice in range(len(flags)):
        left -= flags[choice]
        if left < 0:
            return choice
    return 0
