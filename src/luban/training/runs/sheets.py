"""Writes results as files that a spreadsheet or pandas opens."""

import io
import re
from pathlib import Path
from typing import Any

from luban.adapters.trainers import require
from luban.errors import InputError
from luban.training.storage import write_atomically


def require_writable(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"results are written as .csv or .parquet, not as {path.name}")
    if not path.expanduser().parent.is_dir():
        raise InputError(f"there is no folder {path.parent} to write {path.name} in")
    if path.expanduser().exists():
        raise InputError(f"{path} already exists and is never overwritten")
    if path.suffix.lower() == ".parquet":
        require("tables", "pyarrow")


def write_frame(frame: Any, path: Path) -> None:
    content = io.BytesIO()
    if path.suffix.lower() == ".parquet":
        frame.to_parquet(content, index=False)
    else:
        texts = {
            name: column.cat.rename_categories(inert)
            for name, column in frame.select_dtypes("category").items()
        }
        frame.assign(**texts).rename(columns=inert).to_csv(content, index=False)
    write_atomically(path.expanduser(), content.getvalue())


def inert(text: str) -> str:
    """A spreadsheet would take these as formulas."""
    is_number = re.fullmatch(r"-?\d+(\.\d+)?(e[-+]?\d+)?", text)
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) and not is_number else text
