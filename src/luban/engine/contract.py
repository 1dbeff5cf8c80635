"""The calling convention that the interpreter and compiled code share.

A runner is called as `run(order, words, ids, *inputs, *outputs)` and returns `Result` flags. Row `i` of
each column belongs to copy `ids[i]` or, where `ids` is None, to copy `i`.
"""

from dataclasses import dataclass
from typing import Final

import numpy as np

# The words of an order.
OP, FIRST_ROW, END_ROW, FLAGS = range(4)


class Flag:
    CHECK: Final = 1  # look at every action first, and move nothing if one is invalid
    CHECK_ONLY: Final = 2
    RESTART: Final = 4  # a copy that has ended starts a new episode instead of stepping
    RELEASE_GIL: Final = 8


class Result:
    ENDED: Final = 1
    FAILED: Final = 2  # the status of some copy says why
    REFUSED: Final = 4


def order(op: int, first: int, end: int, flags: int = 0) -> np.ndarray:
    return np.array([op, first, end, flags], np.int64)


@dataclass(frozen=True)
class Failure:
    """An exception inside the rules of one copy."""

    kind: type[BaseException]
    message: str
    place: tuple[str, int] | None
    cause: BaseException | None = None
