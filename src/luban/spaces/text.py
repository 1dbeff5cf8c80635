"""Text as numbers that need no vocabulary: a checksum of the whole, and one of each word."""

import re
import zlib
from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium import spaces

MOST_WORDS = 31
UNCUT = 1 << 24  # float32 holds whole numbers up to here


def is_text(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Text) or (space.dtype is not None and np.dtype(space.dtype).kind == "U")


def codes_of(texts: Any) -> np.ndarray:
    """[..., 1 + MOST_WORDS], with zeros after the last word."""
    if isinstance(texts, str):
        return _codes(texts)
    if not isinstance(texts, tuple | list | np.ndarray):
        raise TypeError(f"{texts!r} is no text")
    return np.array([codes_of(text) for text in texts])


def pieces_of(text: str) -> list[str]:
    return [text, *re.findall(r"\w+", text.lower())[:MOST_WORDS]]


def code_of(piece: str) -> int:
    return 1 + zlib.crc32(piece.encode(errors="replace")) % (UNCUT - 1)


@lru_cache(maxsize=4096)
def _codes(text: str) -> np.ndarray:
    codes, pieces = np.zeros(1 + MOST_WORDS, np.float32), pieces_of(text)
    codes[: len(pieces)] = [*map(code_of, pieces)]
    codes.flags.writeable = False
    return codes
