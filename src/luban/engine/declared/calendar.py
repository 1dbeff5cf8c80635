"""The parts of a time in a table, from its seconds since 1970. The rules reach them as pandas names them."""

import math
from collections.abc import Callable


def _days(seconds: float) -> int:
    return math.floor(seconds) // 86400


def _first_of_march(year: int) -> int:
    """In days since 1970. With years that begin in March, a leap day comes last."""
    return 365 * year + year // 4 - year // 100 + year // 400 - 719468


def _march_year(days: int) -> int:
    year = int((days + 719468) / 365.2425) + 1
    return year - (_first_of_march(year) > days) - (_first_of_march(year - 1) > days)


def _since_march(seconds: float) -> int:
    return _days(seconds) - _first_of_march(_march_year(_days(seconds)))


def year(seconds: float) -> int:
    return _march_year(_days(seconds)) + (_since_march(seconds) >= 306)


def month(seconds: float) -> int:
    return ((5 * _since_march(seconds) + 2) // 153 + 2) % 12 + 1


def day(seconds: float) -> int:
    return (5 * _since_march(seconds) + 2) % 153 // 5 + 1


def day_of_year(seconds: float) -> int:
    return _days(seconds) - (_first_of_march(year(seconds) - 1) + 306) + 1


def day_of_week(seconds: float) -> int:
    return (_days(seconds) + 3) % 7


def hour(seconds: float) -> int:
    return math.floor(seconds) // 3600 % 24


def minute(seconds: float) -> int:
    return math.floor(seconds) // 60 % 60


def second(seconds: float) -> int:
    return math.floor(seconds) % 60


def timestamp(seconds: float) -> float:
    return seconds


ATTRIBUTES: dict[str, Callable[[float], float]] = {
    **{part.__name__: part for part in (year, month, day, hour, minute, second, day_of_year, day_of_week)},
    "dayofyear": day_of_year,
    "dayofweek": day_of_week,
}
METHODS: dict[str, Callable[[float], float]] = {"weekday": day_of_week, "timestamp": timestamp}
