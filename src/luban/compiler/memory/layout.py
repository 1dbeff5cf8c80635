"""The form of blocks in memory.

A block is a header and then items of one form, each with its pointers first. The header says how long the
block is and where its pointers are, so one collector serves every program.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from luban.compiler.knowledge.kinds import Unsupported

WORD = HEADER = 8
# From the lowest bit of a header: whether the block has moved, pointers in an item, words in an item, words.
POINTERS_SHIFT, PERIOD_SHIFT, WORDS_SHIFT = 1, 13, 25
MOST_ITEM_WORDS = (1 << 12) - 1


class Copy:
    """Byte offsets in a copy's record. After them come its live objects that change, which never move."""

    HEAP, HEAP_TOP, HEAP_END = 0, 8, 16  # the objects that it has made since
    LOG_TOP, LOG_END, CHECKPOINT = 24, 32, 40  # an earlier state and what was done since, to go back a step
    STATE = 48  # a checkpoint holds the record from here on
    HAS_ENDED, ENTROPY = 48, 56
    OBJECTS = 64  # the first is a pointer to those objects in the heap that came from Python
    ANCHORS, FIRST_FREE = 72, 80


class Layout(NamedTuple):
    letters: str
    offsets: dict[Any, list[int]]  # for each field, of each register


def header(words: int, letters: str) -> int:
    if len(letters) > MOST_ITEM_WORDS:
        raise Unsupported(f"an object needs more than {MOST_ITEM_WORDS:,} numbers for its attributes")
    return words << WORDS_SHIFT | len(letters) << PERIOD_SHIFT | letters.count("p") << POINTERS_SHIFT


@cache
def word_order(letters: str) -> list[int]:
    """The word that each register is kept in."""
    by_word = sorted(range(len(letters)), key=lambda at: letters[at] != "p")
    return sorted(range(len(letters)), key=by_word.__getitem__)


def lay_out(fields: Mapping[Any, Any]) -> Layout:
    letters = "".join(kind.layout for kind in fields.values() if kind)
    offsets = (HEADER + WORD * word for word in word_order(letters))
    return Layout(
        letters, {name: [next(offsets) for _ in kind.layout] for name, kind in fields.items() if kind}
    )
