"""Reads a table from a CSV, Excel, Parquet or `.npy` file."""

import csv
import re
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from luban.errors import InputError, suggest
from luban.tables.csv_sheet import Sheet
from luban.tables.matching import matched
from luban.tables.named import NamedTable

MAX_CSV_BYTES = 1 << 30
MAX_EXCEL_BYTES = 100 << 20


def read_table(reference: str, folder: Path | None = None) -> np.ndarray:
    """Read `file`, `file.csv:a,b` for the columns a and b, or `file.xlsx#sheet`. One column is 1-D."""
    parts = re.fullmatch(r"(.+?\.\w+)(?:#([^:]+))?(?::(.+))?", reference)
    file, sheet, wanted = parts.groups() if parts else (reference, None, None)
    path = (folder or Path()) / Path(file).expanduser()
    try:
        status = path.stat()
        names = tuple(name.strip() for name in wanted.split(",")) if wanted else ()
        return _read(path.resolve(), sheet, names, status.st_size, status.st_mtime_ns)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8 or as .npy") from None
    except ImportError:
        raise InputError(f'reading {path.name} needs: pip install "luban-rl[tables]"') from None
    except (OSError, ValueError, KeyError, EOFError, csv.Error, BadZipFile) as error:
        raise InputError(f"cannot read the table {path}: {str(error).strip()}") from None


@lru_cache(maxsize=2)  # so that the batches of a run share one copy
def _read(path: Path, sheet: str | None, wanted: tuple[str, ...], size: int, changed: int) -> np.ndarray:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        if wanted:
            raise ValueError("the columns of a .npy file cannot be picked by name")
        table = np.load(path, allow_pickle=False)
    elif suffix in (".parquet", ".pq"):
        table = _parquet(path, wanted)
    elif suffix in (".xlsx", ".xlsm"):
        if size > MAX_EXCEL_BYTES:
            raise ValueError("an Excel file may be up to 100 MiB; save a larger table as Parquet")
        table = Sheet(_excel_text(path, sheet), list(wanted)).table()
    elif suffix in (".xls", ".ods", ".numbers"):
        raise ValueError("save it as .xlsx or as CSV UTF-8")
    elif size > MAX_CSV_BYTES:
        raise ValueError("a CSV table may be up to 1 GiB; save a larger one as Parquet or .npy")
    else:
        table = Sheet(path.read_text(encoding="utf-8-sig"), list(wanted)).table()
    table.flags.writeable = False
    return table if isinstance(table, NamedTable) or table.dtype.names else NamedTable(table)


def _parquet(path: Path, wanted: tuple[str, ...]) -> np.ndarray:
    import pandas as pd

    frame = pd.read_parquet(path)
    if frame.index.dtype.kind == "M":
        frame = frame.reset_index(names=frame.index.name or "time")
    for name in wanted:
        if name not in frame:
            raise ValueError(f"no column is headed {name!r}. {suggest(name, map(str, frame))}")
    table = matched(path.name, frame[list(wanted)] if wanted else frame)
    return NamedTable(table[:, 0], (), table.times) if table.shape[1] == 1 else table


def _excel_text(path: Path, sheet: str | None) -> str:
    """A sheet as CSV, so that titles, totals and gaps are treated as they are there."""
    import pandas as pd

    sheets: dict[str, Any] = pd.read_excel(
        path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
    )
    filled = {name: cells for name, cells in sheets.items() if not cells.empty}
    if sheet and sheet not in filled:
        raise ValueError(f"it has no sheet {sheet!r} with data. {suggest(sheet, filled)}")
    if not sheet and len(filled) > 1:
        raise ValueError(
            f"it has the sheets {', '.join(filled)}. Name one, as {path.name}#{next(iter(filled))}"
        )
    return filled[sheet or next(iter(filled))].to_csv(sep="\t", header=False, index=False) if filled else ""
