"""Reads the values over which an env's bots are tuned."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from luban.adapters.settings import parse_value

MOST_COMBINATIONS = 1000


def checked_grid(given: Any) -> dict[str, list[Any]]:
    """Raises a ValueError that says what the option must be."""
    if isinstance(given, str):
        _, *parts = re.split(r"[\s,;]*(\w+)\s*=", given)
        texts = dict(zip(parts[::2], parts[1::2], strict=True))
        given = {
            name: [parse_value(item.strip()) for item in text.split(",")] for name, text in texts.items()
        }
    if isinstance(given, Mapping) and given:
        grid = {
            str(name): [getattr(item, "name", item) for item in np.ravel(np.array(values, object)).tolist()]
            for name, values in given.items()
        }
        grid = {
            name: [item.item() if isinstance(item, np.generic) else item for item in items]
            for name, items in grid.items()
        }
        is_plain = all(isinstance(item, int | float | str) for items in grid.values() for item in items)
        if is_plain and 0 < math.prod(map(len, grid.values())) <= MOST_COMBINATIONS:
            return grid
    raise ValueError(
        f"settings with the values to try, as margin=1,1.5,2, in up to {MOST_COMBINATIONS:,} combinations"
    )
