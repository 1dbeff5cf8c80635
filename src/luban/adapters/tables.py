"""Reads a table of numbers from a `.npy` or CSV file."""

import csv
import re
from pathlib import Path

import numpy as np

from luban.errors import InputError, suggest

MAX_CSV_BYTES = 1 << 30
DELIMITERS = "\t;,"
MISSING = re.compile(r"|#[A-Z/0]+[!?]|#?n/?a|null|none|-", re.IGNORECASE)
Row = tuple[int, list[str]]  # the line number and its cells


def read_table(reference: str) -> np.ndarray:
    """Read `file`, or `file.csv:a,b` for the columns headed a and b. One column gives a 1-D array."""
    parts = re.fullmatch(r"(.+\.\w+):(.+)", reference)
    path, columns = (Path(parts[1]), parts[2].split(",")) if parts else (Path(reference), [])
    path = path.expanduser()
    try:
        if path.suffix.lower() == ".npy":
            return np.load(path, allow_pickle=False)
        if path.stat().st_size > MAX_CSV_BYTES:
            raise ValueError("a CSV table may be up to 1 GiB; save a larger one as .npy")
        return _numbers(_rows(path.read_text(encoding="utf-8-sig")), columns)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8 or as .npy") from None
    except (OSError, ValueError, EOFError, csv.Error) as error:
        raise InputError(f"cannot read the table {path}: {error}") from None


def _rows(text: str) -> list[Row]:
    lines = text.splitlines()
    last = next((line for line in reversed(lines) if line.strip()), "")
    reader = csv.reader(
        lines, delimiter=next((d for d in DELIMITERS if d in last), ","), skipinitialspace=True
    )
    rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    # A missing value is kept, to be refused: dropping its row would shift all that follows.
    return [
        (line, cells)
        for line, cells in rows
        if (any(cells) or lines[line - 1] == '""') and (MISSING.fullmatch(cells[0]) or cells[0][0] != "#")
    ]


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _numbers(rows: list[Row], wanted: list[str]) -> np.ndarray:
    # Titles and the header come first. A cell that starts with a digit is data, however mistyped.
    start = next((i for i, (_, cells) in enumerate(rows) if _is_data(cells, wanted)), None)
    if start is None:
        raise ValueError("it holds no rows of numbers")
    header, body = (rows[start - 1][1] if start else []), rows[start:]
    width = max(_filled(cells) for _, cells in body)
    if 0 < _filled(header) < width:
        raise ValueError(
            f"line {rows[start - 1][0]} names {_filled(header)} column(s), but the rows have {width}. "
            "Name every column, and write decimals with a point and no thousands separator"
        )
    names = [name.casefold() for name in header]
    for name in wanted:
        if names.count(name.casefold()) != 1:
            raise ValueError(f"no single column is headed {name!r}. {suggest(name, header)}")
    used = [i for i in range(width) if any(i < len(cells) and cells[i] for _, cells in body)]
    columns = [names.index(name.casefold()) for name in wanted] or used
    table = np.array([[_number(row, column) for column in columns] for row in body])
    return table[:, 0] if len(columns) == 1 else table


def _is_data(cells: list[str], wanted: list[str]) -> bool:
    if wanted and wanted[0].casefold() in (cell.casefold() for cell in cells):
        return False
    return any(_is_number(cell) or re.fullmatch(r"\W*\d[\d\W]*", cell) for cell in cells) or all(
        map(MISSING.fullmatch, cells)
    )


def _filled(cells: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)


def _number(row: Row, column: int) -> float:
    line, cells = row
    cell = cells[column] if column < len(cells) else ""
    if not _is_number(cell) or not np.isfinite(float(cell)):
        raise ValueError(
            f"line {line}, column {column + 1} holds {cell!r}, which is not a plain number such as -1234.5. "
            "To skip a column, name the ones to read: @file.csv:price,load"
        )
    return float(cell)
