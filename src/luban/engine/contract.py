"""What a front end hands to a runner, and the calling convention that all runners share.

A runner is called as `run(order, words, ids, *inputs, *outputs)` and returns `Result` flags. Row `i` of
each column belongs to copy `ids[i]` or, where `ids` is None, to copy `i`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Final, NamedTuple

import numpy as np

from luban.engine.capture import Reach
from luban.engine.memory.layout import Record
from luban.model.struct import primitive

# The words of an order.
OP, FIRST_ROW, END_ROW, FLAGS = range(4)


class Op(IntEnum):
    START = 0  # clear the fields, draw the settings and run the author's `reset`
    OPEN = 1  # work out the derived fields, masks and potentials, and write the outputs
    STEP = 2
    SUGGEST = 3  # write bots' actions into the input columns
    REPEAT = 4  # write the outputs again; only for one agent, whose view the observed fields still hold
    RESTART = 5  # START and then OPEN; a runner joins them itself
    REDRAW = 6  # run the author's `redraw_hidden`
    PLAY_OUT = 7  # finish a game in turns with random moves, and write what each seat earns as its reward


class Status(IntEnum):
    """The word `_status`. A step that fails leaves a larger number, which says where and why."""

    RUNNING = 0
    TERMINATED = 1
    TRUNCATED = 2
    NEEDS_RESET = 4


class Column(NamedTuple):
    """An input or output array, with one row of `shape` per copy."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    key: str = ""  # its name in the info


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


class DoesNotCompile(Exception):
    """Each place has a file, a line and a reason. The file is empty outside the author's code."""

    def __init__(self, places: list[Any]) -> None:
        self.places = places


def failures_in(statuses: np.ndarray, decode: Callable[[int], Failure]) -> dict[int, Failure]:
    """By copy, for compiled code, which leaves a number for each failure in the status."""
    statuses = statuses.astype(np.uint64)
    failed = np.flatnonzero(statuses > Status.NEEDS_RESET)
    decoded = {status: decode(status) for status in set(statuses[failed].tolist())}
    return {index: decoded[int(statuses[index])] for index in failed.tolist()}


@dataclass(frozen=True)
class Unit:
    """All that the compiler needs. Each operation takes one copy's record and its row of the columns."""

    record: Record
    reach: Reach  # all that the operations can call or read
    inputs: list[Column]
    outputs: list[Column]
    operations: dict[Op, Callable[..., None]]
    accepts: Callable[..., bool]  # whether one row of actions is valid
    hot_words: list[int]  # the words of the record that a step may touch
    may_vectorise: bool
    blame: Callable[[str, int | None], Exception]  # words a fault outside the author's lines, from its line
    source: str  # of the operations


@primitive
def clip_into(column: Any, start: int, values: Any, low: int, high: int) -> None:
    np.clip(np.asarray(values).ravel(), low, high, out=np.asarray(column)[start : start + values.size])
