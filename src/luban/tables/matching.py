"""Turns a DataFrame or another table into numbers, with the columns that the rules were written for."""

from typing import Any

import numpy as np

from luban.errors import InputError
from luban.tables.cells import CellError, text_column, times_in
from luban.tables.named import Heading, NamedTable, TableColumn, Times, time_column, times_of

NOUNS = {"number": "numbers only", "whole": "numbers only", "time": "dates", "category": "categories"}


def is_frame(table: Any) -> bool:
    return hasattr(table, "iloc")


def column_names(table: Any) -> list[str] | None:
    """Of a DataFrame, a file with a header or a structured array. pandas' own 0, 1, 2 are no names."""
    if isinstance(table, np.ndarray):
        names: Any = [heading.name for heading in getattr(table, "headings", ())] or table.dtype.names
    else:
        names = getattr(table, "columns", None)
    return None if names is None or list(names) == list(range(len(names))) else list(map(str, names))


def matched(name: str, table: Any, model: Any = None) -> Any:
    """`table` with the columns of `model`, in their order and with its numbering of categories."""
    names, wanted = column_names(table), column_names(model)
    if names is None:
        if wanted and np.ndim(table) == 2:
            if np.shape(table)[1] != len(wanted):
                needs = f"the {len(wanted)} columns {', '.join(wanted)}"
                raise InputError(f"the table {name} needs {needs}, but has {np.shape(table)[1]}")
            numbers = _plain_frame(name, table) if is_frame(table) else table
            return NamedTable(numbers, [_heading(name, model, label) for label in wanted])
        return NamedTable(_plain_frame(name, table), (), _times(table)) if is_frame(table) else table
    if not wanted and (len(set(names)) < len(names) or not all(names)):
        raise InputError(f"each column of the table {name} needs a name of its own: {', '.join(names)}")
    if getattr(model, "ndim", None) == 1 and not wanted:
        return _single(name, table, names, getattr(model, "name", None))
    headings = [_heading(name, model, label) for label in wanted or ()]
    if isinstance(table, NamedTable) and list(table.headings) == (headings or list(table.headings)):
        return table
    columns = [_column(name, table, names, label) for label in wanted or names]
    if headings:
        columns = [_like(name, *pair) for pair in zip(columns, headings, strict=True)]
    return NamedTable.of(columns, _times(table))


def _single(name: str, table: Any, names: list[str], label: Any) -> Any:
    """The one column for a 1-D table: that of its name, or the only one beside the dates."""
    if label is not None:
        return NamedTable(_column(name, table, names, str(label)).numbers, (), _times(table))
    whole = matched(name, table)
    others = [heading.name for heading in whole.headings if heading.kind != "time"]
    return NamedTable(whole[others[0]], (), whole.times) if len(others) == 1 else whole


def _times(table: Any) -> Times | None:
    if not is_frame(table):
        return getattr(table, "times", None)
    dated = [table.index, *(column for _, column in table.items())] if table.ndim == 2 else [table.index]
    return next((times_in(column) for column in dated if column.dtype.kind == "M"), None)


def _heading(name: str, model: Any, label: str) -> Heading:
    names = column_names(model) or []
    if isinstance(model, NamedTable):
        return model.headings[names.index(label)]
    is_number = is_frame(model) and model.dtypes.iloc[names.index(label)].kind in "biuf"
    return Heading(label) if is_number else _column(name, model, names, label).heading


def _like(name: str, column: TableColumn, model: Heading) -> TableColumn:
    own = column.heading
    if NOUNS[own.kind] != NOUNS[model.kind]:
        found = repr(own.labels[0]) if own.labels else NOUNS[own.kind].removesuffix(" only")
        raise InputError(f"the table {name}[{own.name!r}] holds {found}, but should hold {NOUNS[model.kind]}")
    if not own.labels:
        return column._replace(heading=model)
    codes = {label: code for code, label in enumerate(dict.fromkeys([*model.labels, *own.labels]))}
    numbers = np.array([codes[label] for label in own.labels])[column.numbers.astype(np.int64)]
    return TableColumn(model._replace(labels=tuple(codes)), numbers)


def _column(name: str, table: Any, names: list[str], label: str) -> TableColumn:
    places = [index for index, given in enumerate(names) if given == label] or [
        index for index, given in enumerate(names) if given.strip().casefold() == label.strip().casefold()
    ]
    if not places and is_frame(table) and table.index.name == label:
        return _series(name, label, table.index.to_series())
    if len(places) != 1:
        raise InputError(f"the table {name} needs one column named {label!r}, but has {', '.join(names)}")
    if is_frame(table):
        return _series(name, label, table.iloc[:, places[0]])
    if isinstance(table, NamedTable):
        heading, numbers = table.headings[places[0]]._replace(name=label), table[:, places[0]]
        if heading.kind != "time":
            return TableColumn(heading, numbers)
        local = times_of(numbers)
        is_index = table.times and np.array_equal(table.times.local, local)
        return TableColumn(heading, numbers, table.times if is_index else Times(local, local))
    if (numbers := table[names[places[0]]]).dtype.kind in "biuf":
        return TableColumn(Heading(label), numbers)
    import pandas as pd

    return _series(name, label, pd.Series(numbers))


def _series(name: str, label: str, series: Any) -> TableColumn:
    import pandas as pd

    place = f"{name}[{label!r}]"
    _refuse_gaps(place, series)
    series = series.infer_objects()
    if isinstance(series.dtype, pd.CategoricalDtype):
        if series.cat.categories.inferred_type == "string":
            return TableColumn(
                Heading(label, "category", tuple(series.cat.categories)), series.cat.codes.to_numpy()
            )
        series = series.astype(series.cat.categories.dtype)
    if series.dtype.kind in "biuf" or series.empty:
        kind: Any = "whole" if series.dtype.kind in "biu" else "number"
        return TableColumn(
            Heading(label, kind), np.asarray(series, getattr(series.dtype, "numpy_dtype", None))
        )
    if series.dtype.kind == "M":
        return time_column(label, times_in(series))
    try:
        is_text = pd.api.types.infer_dtype(series) in ("string", "date", "datetime")
        if column := is_text and text_column(label, series.astype(str)):
            return column
    except CellError as error:
        raise InputError(
            f"in the table {place}, the row labelled {series.index[error.row]} {error}"
        ) from None
    raise InputError(
        f"the table {place} holds {series.iloc[0]!r:.60}, but a column holds numbers only, dates only or "
        "categories only. Convert it with `pd.to_numeric`, or `.astype('category')`"
    )


def _plain_frame(name: str, frame: Any) -> np.ndarray:
    _refuse_gaps(name, frame)
    numbers = frame.infer_objects().to_numpy()
    if numbers.size and numbers.dtype.kind not in "biuf":
        raise InputError(
            f"the table {name} holds {numbers.flat[0]!r}, but with no names it holds numbers only"
        )
    return numbers


def _refuse_gaps(place: str, frame: Any) -> None:
    if (gaps := np.argwhere(frame.isna().to_numpy())).size:
        raise InputError(
            f"the table {place} has a gap in the row labelled {frame.index[gaps[0, 0]]}. Fill it in or "
            "remove the row. If the rules expect NaN, pass an array, from `to_numpy()`"
        )
