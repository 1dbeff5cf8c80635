"""Reads the text of a CSV file. No row is dropped or guessed: a doubtful one is refused."""

import csv
import io
import re
from itertools import islice
from typing import Any

import numpy as np

from luban.tables.cells import CellError, text_column
from luban.tables.csv_layout import DELIMITERS, NAME_COLUMNS, find_layout
from luban.tables.named import Heading, NamedTable, TableColumn

HEAD_LINES = 200  # the layout is judged from these
TOTALS = ("total", "totals", "subtotal", "grand total", "sum", "summe", "gesamt", "合计", "总计", "小计")
DECIMAL_COMMA, THOUSANDS = r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?", r"[-+]?[1-9]\d{0,2},\d{3}"


class Sheet:
    """A CSV file as a DataFrame, `frame`, with numbered columns. A column that is not all numbers is text."""

    def __init__(self, text: str, wanted: list[str]) -> None:
        if "\0" in text:  # pandas would cut a cell short there
            raise ValueError("it holds NUL characters, so it is damaged or not UTF-8 text")
        self._content = text.rstrip(f" \n{DELIMITERS}").encode()
        if not (head := list(islice(self._lines(), HEAD_LINES))):
            raise ValueError("it holds no rows of numbers")
        self.layout = find_layout(head, wanted)
        self._start = len("".join(head[: self.layout.lines_above]).encode())
        self.frame = self._parse(decimal=".")
        if self.frame.empty:
            raise ValueError("it holds no rows of numbers")
        self.columns = self._chosen(wanted)
        if self._has_decimal_commas():
            self.frame = self._parse(decimal=",")

    def table(self) -> np.ndarray:
        self._refuse_labelled_totals()
        table = NamedTable.of([self._column(column) for column in self.columns])
        self._refuse_sums(
            np.asarray(table)[:, [heading.kind in ("number", "whole") for heading in table.headings]]
        )
        if len(self.columns) == 1:
            return table[:, 0]
        return table if self.layout.names else np.asarray(table)

    def _lines(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self._content), encoding="utf-8")

    def _parse(self, decimal: str) -> Any:
        import pandas as pd

        self._decimal, content = decimal, io.BytesIO(self._content)
        content.seek(self._start)
        try:
            return pd.read_csv(
                content,
                sep=self.layout.delimiter,
                decimal=decimal,
                names=range(self.layout.most_cells),
                na_filter=False,
                skip_blank_lines=self.layout.width > 1,  # in one column, an empty line is a missing value
                skipinitialspace=True,
                low_memory=False,
            )
        except pd.errors.ParserError as error:  # it counts from the first row of data
            above = self.layout.lines_above
            text = str(error).rpartition("C error: ")[2]
            text = re.sub(r"(line|row) (\d+)", lambda m: f"line {int(m[2]) + above + (m[1] == 'row')}", text)
            raise ValueError(text.replace("EOF inside string", "nothing closes the quote")) from None

    def _line(self, row: int) -> int:
        """The line of the file on which a row of `frame` ends."""
        layout = self.layout
        lines = list(self._lines())[layout.lines_above :]
        reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True)
        ends = (
            reader.line_num for _ in reader if layout.width == 1 or lines[reader.line_num - 1].strip(" \n")
        )
        return layout.lines_above + next(islice(ends, row, None))

    def _text(self, column: int) -> Any:
        return self.frame[column].astype(str).str.strip()

    def _is_numeric(self, column: int) -> bool:
        return self.frame[column].dtype.kind in "biuf"

    def _chosen(self, wanted: list[str]) -> list[int]:
        names, width = self.layout.names, self.layout.width
        used = [
            column for column in self.frame if self._is_numeric(column) or (self.frame[column] != "").any()
        ]
        if beyond := [column for column in used if column >= width]:
            raise ValueError(
                f"line {self._line((self._text(beyond[0]) != '').argmax())} has more cells than the table's "
                f"{width} column(s). Name every column, and write decimals with a point and no thousands "
                "separator"
            )
        if wanted:
            return [[name.casefold() for name in names].index(name.casefold()) for name in wanted]
        if unnamed := [column for column in used if names and not names[column]]:
            raise ValueError(f"column {unnamed[0] + 1} has no name. Give it one, or {NAME_COLUMNS}")
        return [column for column in range(width) if column in used or (names and names[column])]

    def _has_decimal_commas(self) -> bool:
        doubtful = []
        for column in (column for column in self.columns if not self._is_numeric(column)):
            cells = self._text(column)
            cells = cells[cells.str.contains(",", regex=False)]
            cells = cells[cells.str.fullmatch(DECIMAL_COMMA)]
            if len(cells) and (self.layout.delimiter == ";" or not cells.str.fullmatch(THOUSANDS).all()):
                return True
            doubtful += list(cells.head(1).items())
        for row, cell in doubtful:
            raise ValueError(
                f"line {self._line(row)} holds {cell!r}, whose comma could mark decimals or thousands. "
                "Write decimals with a point and no thousands separator"
            )
        return False

    def _column(self, column: int) -> TableColumn:
        name = self.layout.names[column] if self.layout.names else ""
        if name and len(self.columns) > 1 and not self._is_numeric(column):
            try:
                if found := text_column(name, self.frame[column].astype(str)):
                    return found
            except CellError as error:
                raise ValueError(f"line {self._line(error.row)}, column {column + 1} {error}") from None
        kind: Any = "whole" if self.frame[column].dtype.kind in "biu" else "number"
        return TableColumn(Heading(name, kind), self._numbers(column))

    def _numbers(self, column: int) -> np.ndarray:
        import pandas as pd

        if self._is_numeric(column):
            numbers = self.frame[column].to_numpy(float)
        else:
            swapped = str.maketrans(",.", ".,") if self._decimal == "," else {}
            numbers = pd.to_numeric(self._text(column).str.translate(swapped), "coerce").to_numpy(float)
        if (wrong := ~np.isfinite(numbers)).any():
            cell = self._text(column).iloc[row := int(wrong.argmax())]
            place = f"line {self._line(row)}, column {column + 1}"
            if not cell:
                raise ValueError(f"{place} is empty. Fill it in, or remove the row")
            raise ValueError(
                f"{place} holds {cell!r:.60}, which is not a plain number such as -1234{self._decimal}5. "
                f"To skip a column or a title, {NAME_COLUMNS}"
            )
        return numbers

    def _refuse_labelled_totals(self) -> None:
        cases = [
            form + end for word in TOTALS for form in (word, word.title(), word.upper()) for end in ("", ":")
        ]
        is_total = np.zeros(len(self.frame), bool)
        for column in (column for column in self.frame if not self._is_numeric(column)):
            is_total |= self.frame[column].isin([*cases, "Grand total"]).to_numpy()
        # In any language: a last row that is labelled in words below dates or ids.
        has_digits = self.frame[0].tail(HEAD_LINES).astype(str).str.contains(r"\d").to_numpy()
        is_total[-1] |= len(is_total) > 2 and has_digits[:-1].all() and not has_digits[-1]
        if is_total.any():
            raise self._total_at(int(is_total.argmax()))

    def _refuse_sums(self, table: np.ndarray) -> None:
        above, last = table[:-1], table[-1]
        are_many = (above >= 0).all(0) & ((above > 0).sum(0) >= 5)
        if (are_many & np.isclose(above.sum(0), last, rtol=1e-6, atol=0)).any():
            raise self._total_at(len(above))

    def _total_at(self, row: int) -> ValueError:
        return ValueError(
            f"line {self._line(row)} looks like a total or a note, not a row of data. "
            "Remove it or, if it is data, save the table as .npy"
        )
