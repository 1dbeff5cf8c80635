"""Reads a column of dates or of categories. A date that could be read in two ways is refused."""

import re
import warnings
from typing import Any

import numpy as np

from luban.tables.named import MICROSECONDS, Heading, TableColumn, Times, time_column

SAMPLE = 200  # a column's kind is judged from this many cells
YEAR_FIRST = r"(\d{4})\s*[-/.年]\s*(\d{1,2})\s*[-/.月]\s*(\d{1,2})日?"
YEAR_LAST = r"(\d{1,2})([-/.])(\d{1,2})[-/.](\d{4}|\d{2})(?!\d)"
MONTH_IN_WORDS = (
    r"(?=.*\d{4})(?=.*\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(?=.*\b\d{1,2}(?!\d))"
)
DATE = re.compile(f"{YEAR_FIRST}|{YEAR_LAST}|{MONTH_IN_WORDS}", re.IGNORECASE)
OFFSET = r"(:\d\d(?:\.\d+)?)\s*(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$"
MISTYPED_NUMBER = re.compile(r"[^\w#]{0,3}\d|[A-Z]{3} \d+[.,]\d|#[A-Z/0]+[!?]|#N/A")


class CellError(ValueError):
    """`why` follows the place of the cell, as in "line 3, column 1 is empty"."""

    def __init__(self, row: int, why: str) -> None:
        super().__init__(why)
        self.row = int(row)


def text_column(name: str, cells: Any) -> TableColumn | None:
    """Dates or categories from a Series of strings, or None where they are meant to be numbers."""
    import pandas as pd

    sample = [cell for cell in cells.iloc[:SAMPLE].str.strip() if cell]
    if 2 * sum(bool(DATE.match(cell)) for cell in sample) > len(sample):
        return time_column(name, _dates(cells.str.strip()))
    if not sample or 2 * sum(bool(MISTYPED_NUMBER.match(cell)) for cell in sample) >= len(sample):
        return None
    codes, labels = pd.factorize(cells.str.strip(), sort=True)
    if pd.to_numeric(labels.str.replace(",", "."), "coerce").notna().any():
        return None
    alike = labels.str.normalize("NFKC").str.casefold().str.rstrip(".")
    if alike.has_duplicates:
        usual, odd = sorted(
            np.flatnonzero(alike == alike[alike.duplicated()][0]), key=lambda code: -(codes == code).sum()
        )[:2]
        raise CellError(
            (codes == odd).argmax(),
            f"holds {labels[odd]!r:.60}, and others {labels[usual]!r:.60}. Spell a category one way",
        )
    return TableColumn(Heading(name, "category", tuple(labels)), codes)


def times_in(stamps: Any) -> Times:
    """Of a Series or an index of pandas' own dates."""
    import pandas as pd

    stamps = pd.DatetimeIndex(stamps)
    local = stamps.tz_localize(None).to_numpy(MICROSECONDS)
    return Times(local, stamps.tz_convert(None).to_numpy(MICROSECONDS) if stamps.tz else local)


def _dates(cells: Any) -> Times:
    if (empty := (cells == "").to_numpy()).any():
        raise CellError(empty.argmax(), "is empty. Fill in its time, or remove the row")
    text = _year_first(cells)
    if not re.search(OFFSET, text.iloc[0]):
        return times_in(_parsed(text, cells))
    local = _parsed(text.str.replace(OFFSET, r"\1", regex=True), cells)
    return Times(times_in(local).local, times_in(_parsed(text, cells, utc=True)).steady)


def _year_first(cells: Any) -> Any:
    first = cells.iloc[0]
    if re.match(r"\d{4}-\d\d-\d\d", first):
        return cells
    if re.match(YEAR_FIRST, first):
        return cells.str.replace(f"^{YEAR_FIRST}", r"\1-\2-\3", regex=True)
    if not re.match(YEAR_LAST, first):
        return cells
    parts = cells.str.extract(f"^{YEAR_LAST}(.*)")
    if (other := parts[0].isna().to_numpy()).any():
        raise CellError(
            other.argmax(), f"holds {cells.iloc[other.argmax()]!r:.60}, unlike the date {first!r}"
        )
    left, right = parts[0].astype(int), parts[2].astype(int)
    day_first = (left > 12).any() or (parts[1] == ".").all()
    if not (day_first or (right > 12).any() or (left == right).all()):
        row = (left != right).to_numpy().argmax()
        raise CellError(
            row, f"holds {cells.iloc[row]!r}, whose day and month could be swapped. Write dates as 2025-01-31"
        )
    day, month = (parts[0], parts[2]) if day_first else (parts[2], parts[0])
    year = parts[3].astype(int).map(lambda year: year + (year < 100) * (2000 if year < 69 else 1900))
    return year.astype(str) + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[4]


def _parsed(text: Any, cells: Any, utc: bool = False) -> Any:
    import pandas as pd

    with warnings.catch_warnings(action="ignore"):
        try:
            stamps = pd.to_datetime(text, format="ISO8601", utc=utc, errors="coerce", cache=False)
            if stamps.isna().any():
                # This parser swaps a day and a month to make sense of a cell, so it gets only clear ones.
                is_clear = text.str.match(rf"\d{{4}}-(?:0?[1-9]|1[0-2])-|{MONTH_IN_WORDS}", case=False)
                stamps = pd.to_datetime(text.where(is_clear), format="mixed", utc=utc, errors="coerce")
        except ValueError:
            raise CellError(0, "begins a column in which only some times name their time zone") from None
    if (wrong := stamps.isna().to_numpy()).any():
        cell = cells.iloc[wrong.argmax()]
        raise CellError(wrong.argmax(), f"holds {cell!r:.60}, which is no date such as 2025-01-31 18:00")
    return stamps
