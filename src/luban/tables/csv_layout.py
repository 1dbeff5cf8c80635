"""Finds the delimiter, the header and the first row of data in the first lines of a CSV file."""

import csv
import re
from itertools import pairwise
from typing import NamedTuple

from luban.errors import suggest

DELIMITERS = "\t;|,"
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
MISSING = re.compile(r"#[A-Z/0]+[!?]|#n/?[av]|n/?a|nan|null|none|-", re.IGNORECASE)
NAME_COLUMNS = "name the columns to read, as in @file.csv:price,load"


class CsvRow(NamedTuple):
    line: int  # where it ends, from 1
    cells: list[str]  # without the empty ones at its end


class Layout(NamedTuple):
    delimiter: str
    names: list[str]  # empty where the file has no header
    lines_above: int  # the titles and the header
    width: int
    most_cells: int  # counting empty ones at the end of a row


def find_layout(lines: list[str], wanted: list[str]) -> Layout:
    """Raises ValueError where a row could be either a header or data."""
    delimiter = _delimiter(lines)
    rows = _rows(lines, delimiter)
    if wanted:
        header: int | None = _row_that_names(rows, wanted)
        start = 0
    else:
        header, start = _header_and_start(rows)
    names = [] if header is None else _names(rows[header])
    start = start if header is None else header + 1
    above = rows[start - 1].line if start else 0
    most_cells = max(map(len, csv.reader(lines[above:], delimiter=delimiter)), default=0)
    width = len(names) or max(len(row.cells) for row in rows[start:])
    return Layout(delimiter, names, above, width, max(most_cells, width))


def _rows(lines: list[str], delimiter: str) -> list[CsvRow]:
    reader, rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), []
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        rows.append(CsvRow(reader.line_num, cells))
    return rows


def _delimiter(lines: list[str]) -> str:
    """The one that sets numbers apart in most rows. A comma may also be a decimal mark, so it comes last."""
    counts = {
        delimiter: sum(
            len(cells) > 1 and any(NUMBER.fullmatch(cell.strip()) for cell in cells)
            for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        )
        for delimiter in DELIMITERS
    }
    likely = [delimiter for delimiter, count in counts.items() if count and 2 * count >= max(counts.values())]
    return (likely or [delimiter for delimiter in DELIMITERS if delimiter in lines[-1]] or [","])[0]


def _names(header: CsvRow) -> list[str]:
    return [header.cells[0].removeprefix("# "), *header.cells[1:]]  # as numpy.savetxt writes one


def _row_that_names(rows: list[CsvRow], wanted: list[str]) -> int:
    named = [[name.casefold() for name in _names(row)] if row.cells else [] for row in rows]
    hits = [sum(name.casefold() in names for name in wanted) for names in named]
    # A title may be the name of a column, so the widest row wins.
    best = max(range(len(rows)), key=lambda index: (hits[index], hits[index] and len(named[index])))
    for name in wanted:
        if named[best].count(name.casefold()) != 1:
            words = [cell for row in rows[:10] for cell in row.cells if cell and not re.match(r"\W*\d", cell)]
            raise ValueError(f"no single column is headed {name!r}. {suggest(name, words)}")
    return best


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or MISSING.fullmatch(cell))


def _is_data(row: CsvRow) -> bool:
    """A row whose cells all start with a digit is data, however mistyped."""
    return any(map(_is_value, row.cells)) or all(re.match(r"\W*\d", cell) for cell in row.cells)


def _header_and_start(rows: list[CsvRow]) -> tuple[int | None, int]:
    """A row is a title only if it is narrower than the data, a comment, or above an empty row."""
    filled = [index for index, row in enumerate(rows) if row.cells]
    numeric = [index for index in filled if all(_is_value(cell) for cell in rows[index].cells if cell)]
    numeric = numeric or [index for index in filled if _is_data(rows[index])]
    if not numeric:
        raise ValueError("it holds no rows of numbers")
    start, width = numeric[0], len(rows[numeric[0]].cells)
    above = [index for index in filled if index < start]
    if not above:
        _refuse_numeric_header(rows[start:])
        return None, 0
    top = nearest = above[-1]
    if len(rows[nearest].cells) < width:
        if nearest == start - 1 and not rows[nearest].cells[0].startswith("#"):
            raise ValueError(
                f"line {rows[nearest].line} names {len(rows[nearest].cells)} column(s), but the rows have "
                f"{width}. Name every column, and write decimals with a point and no thousands separator"
            )
        _refuse_numeric_header(rows[start:])
        return None, start
    while top and len(rows[top - 1].cells) >= width and not rows[top - 1].cells[0].startswith(("# ", "sep=")):
        top -= 1
    return (None, top) if _is_data(rows[top]) else (top, top + 1)


def _refuse_numeric_header(rows: list[CsvRow]) -> None:
    """Such as pandas' own 0,1,2, or years, or whole numbers above rows of decimals."""
    first, below = rows[0].cells, [cell for row in rows[1:] for cell in row.cells]
    if not (below and all(cell.isdecimal() for cell in first)) or set(first) <= set(below):
        return
    steps = {int(right) - int(left) for left, right in pairwise(first)}
    counts = steps <= {1} and (first[0] == "0" or 1900 <= int(first[0]) <= 2100 or len(first) > 2)
    if counts or (steps and min(steps) > 0 and not any(cell.lstrip("-").isdecimal() for cell in below)):
        raise ValueError(
            f"line {rows[0].line} ({', '.join(first[:6])}) could be a header or data. If it is data, put a "
            f"header above it. If it is a header, name the columns to read: @file.csv:{','.join(first[:6])}"
        )
