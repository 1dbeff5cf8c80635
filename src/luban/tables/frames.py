"""DataFrames for ordinary envs: which of their arguments take one, and how a run keeps it."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from luban.tables.matching import is_frame
from luban.tables.named import NamedTable

FRAME_ATTRIBUTES = {
    "loc",
    "iloc",
    "at",
    "iat",
    "columns",
    "index",
    "values",
    "to_numpy",
    "iterrows",
    "itertuples",
    "reset_index",
    "dropna",
    "fillna",
    "sort_values",
}


def as_expected(creator: Callable[..., Any], name: str, table: NamedTable) -> Any:
    """A table from a file as a DataFrame, where the env's argument `name` expects one, or else an array."""
    has_text = any(heading.kind in ("time", "category") for heading in table.headings)
    return (
        table.to_frame() if table.headings and (has_text or _takes_frame(creator, name)) else np.array(table)
    )


def _takes_frame(creator: Callable[..., Any], name: str) -> bool:
    if re.search(r"(^|_)(df|frame|dataframe)($|_)", name):
        return True
    nodes: list[ast.AST] = []
    for part in getattr(creator, "__mro__", [creator]):
        with suppress(OSError, TypeError, ValueError, SyntaxError):
            given = inspect.signature(part).parameters.get(name)
            if given and ("DataFrame" in str(given.annotation) or is_frame(given.default)):
                return True
            nodes += ast.walk(ast.parse(textwrap.dedent(inspect.getsource(part))))
    holders = {name}
    for node in (node for node in nodes if isinstance(node, ast.Assign)):
        for target, value in zip(
            *(getattr(side, "elts", [side]) for side in (node.targets[0], node.value)), strict=False
        ):
            holders |= {ast.unparse(target)} if ast.unparse(value) in (name, f"{name}.copy()") else set()
    uses = [
        node
        for node in nodes
        if isinstance(node, ast.Attribute | ast.Subscript) and ast.unparse(node.value) in holders
    ]
    return any(
        node.attr in FRAME_ATTRIBUTES
        if isinstance(node, ast.Attribute)
        else re.match(r"\[?'", ast.unparse(node.slice))
        for node in uses
    )


def plain_columns(frame: Any) -> list[tuple[Any, np.ndarray]] | None:
    """The index and each column as arrays that need no pickle, or None where one would change."""
    if frame.ndim != 2 or frame.index.nlevels > 1 or not frame.columns.is_unique:
        return None
    columns = []
    for name, column in [(frame.index.name, frame.index), *frame.items()]:
        if not isinstance(name, str | int | None) or str(column.dtype) == "category":
            return None
        if (values := column.to_numpy()).dtype.hasobject:
            if not all(isinstance(value, str) for value in values):
                return None
            values = values.astype(str)
        columns.append((name, values))
    return columns


def frame_from(columns: list[tuple[Any, np.ndarray]]) -> Any:
    import pandas as pd

    (name, index), *rest = columns
    return pd.DataFrame(dict(rest), pd.Index(index, name=name))
