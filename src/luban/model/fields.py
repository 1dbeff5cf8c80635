from typing import NamedTuple


class Range(NamedTuple):
    low: float
    high: float
