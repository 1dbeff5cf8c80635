"""Tables with named columns. A name is found while compiling, so reading by name costs nothing."""

import operator
from typing import Any

import numpy as np
from numba.core import types
from numba.core.datamodel import models, register_default

from luban.engine.declared import calendar
from luban.engine.numba_backend.handlers import (
    BIT,
    DOUBLE,
    WORD,
    Code,
    Implementation,
    Mistake,
    Value,
    handles,
)
from luban.engine.numba_backend.inference.types import Keyed, Stored, is_whole
from luban.engine.numba_backend.internals import value_of
from luban.engine.numba_backend.operations.arrays import parts_of
from luban.errors import InputError
from luban.tables.named import Heading, place_of

COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


class Named(Stored):
    """The table, one of its rows or, with `is_column`, one of its columns."""

    def __init__(self, stored: Stored, headings: tuple[Heading, ...], is_column: bool = False) -> None:
        self.stored, self.headings, self.is_column = stored, headings, is_column
        super().__init__(stored.array, stored.item)

    @property
    def key(self) -> Any:
        return self.array, self.item, False, self.headings, self.is_column


class Cell(Keyed):
    """A time or a category. It is held as a float, but takes no part in arithmetic."""

    @property
    def heading(self) -> Heading:
        return self.parts[0]

    @property
    def noun(self) -> str:
        return f"a {self.heading.kind}"


register_default(Named)(models.ArrayModel)
register_default(Cell)(lambda manager, kind: models.PrimitiveModel(manager, kind, DOUBLE))


def _is_cell(kind: Any, wanted: str) -> bool:
    return isinstance(kind, Cell) and kind.heading.kind == wanted


def _cell_type(heading: Heading, item: Any) -> Any:
    return Cell(heading._replace(name="")) if heading.kind in ("time", "category") else item


def _as_cell(code: Code, kind: Any, number: Value) -> Any:
    return code.float(number) if isinstance(kind, Cell) else number.llvm


def _plain(array: Value) -> Value:
    return Value(array.type.stored, array.llvm)


def column(array: Named, name: str) -> Implementation:
    """A column of a table, or a cell of a row."""
    try:
        place = place_of(() if array.is_column else array.headings, name)
    except InputError as error:
        raise Mistake(str(error)) from None
    heading = array.headings[place]
    if array.ndim == 1:
        kind = _cell_type(heading, array.item)
        at = Value(types.int64, WORD(place))
        return Implementation(
            kind, lambda code, row, *_: _as_cell(code, kind, code.apply(operator.getitem, _plain(row), at))
        )
    result = Named(array.stored.copy(ndim=1, layout="A"), (heading,), is_column=True)

    def emit(code: Code, table: Value, *_: Value) -> Any:
        whole, view = parts_of(code, table), code.context.make_array(result)(code.context, code.builder)
        length, stride = (code.builder.extract_value(part, 0) for part in (whole.shape, whole.strides))
        data = code.builder.gep(whole.data, [WORD(place)])
        code.context.populate_array(
            view, data=data, shape=[length], strides=[stride], itemsize=whole.itemsize, meminfo=None
        )
        return value_of(view)

    return Implementation(result, emit)


@handles(operator.getitem, first=True)
def index_named(array: Any, index: Any) -> Implementation | None:
    if isinstance(array, Stored) and isinstance(index, types.StringLiteral):
        return column(array if isinstance(array, Named) else Named(array, ()), index.literal_value)
    if not isinstance(array, Named):
        return None
    if isinstance(index, types.BaseTuple) and len(index) == 2 and isinstance(index[1], types.StringLiteral):
        whole = column(array, index[1].literal_value)
        if part := index_named(whole.result, index[0]):
            return Implementation(
                part.result,
                lambda code, table, at: part.emit(
                    code, Value(whole.result, whole.emit(code, table)), code.items(at)[0]
                ),
            )
    is_slice = isinstance(index, types.SliceType)
    if not (is_slice or is_whole(index)) or (array.ndim == 1 and not array.is_column):
        return None
    if is_slice or array.ndim == 2:
        layout = "A" if array.is_column or (is_slice and index.has_step) else array.layout
        result = Named(
            array.stored.copy(ndim=array.ndim - (not is_slice), layout=layout),
            array.headings,
            array.is_column,
        )
        return Implementation(
            result, lambda code, rows, at: code.native(operator.getitem, _plain(rows), at).llvm
        )
    kind = _cell_type(array.headings[0], array.item)
    return Implementation(
        kind, lambda code, cells, at: _as_cell(code, kind, code.apply(operator.getitem, _plain(cells), at))
    )


def table_attribute(call_rule: Any, owner: Any, name: str) -> Implementation | None:
    """`row.price`, `time.hour` or `category.code`."""
    if isinstance(owner, Named) and not owner.is_column and not hasattr(np.ndarray, name):
        return column(owner, name)
    if _is_cell(owner, "time") and name in calendar.ATTRIBUTES:
        call = call_rule(calendar.ATTRIBUTES[name], (types.float64,), {})
        return Implementation(call.result, lambda code, time: call.emit(code, _seconds(time)))
    if _is_cell(owner, "category") and name == "code":
        return Implementation(types.int64, lambda code, cell: code.builder.fptosi(cell.llvm, WORD))
    return None


def _seconds(time: Value) -> Value:
    return Value(types.float64, time.llvm)


@handles(".timestamp")
def _timestamp(time: Any) -> Implementation | None:
    return Implementation(types.float64, lambda code, own: own.llvm) if _is_cell(time, "time") else None


@handles(".weekday")
def _weekday(time: Any) -> Any:
    return (lambda time: time.day_of_week) if _is_cell(time, "time") else None


def _is_one_of(code: Code, cell: Value, texts: Any) -> Any:
    labels, found = cell.type.heading.labels, BIT(0)
    for text in (text.literal_value for text in texts if text.literal_value in labels):
        found = code.builder.or_(
            found, code.builder.fcmp_ordered("==", cell.llvm, DOUBLE(labels.index(text)))
        )
    return found


def _comparison(operation: Any) -> None:
    is_equality = operation in (operator.eq, operator.ne)

    @handles(operation, first=True)
    def compare(left: Any, right: Any) -> Implementation | None:
        if isinstance(left, Cell) and left == right and (is_equality or _is_cell(left, "time")):
            return Implementation(
                types.boolean, lambda code, a, b: code.apply(operation, _seconds(a), _seconds(b)).llvm
            )
        for at, (cell, text) in enumerate([(left, right), (right, left)] if is_equality else []):
            if _is_cell(cell, "category") and isinstance(text, types.StringLiteral):

                def emit(code: Code, *values: Value, at: int = at, text: Any = text) -> Any:
                    found = _is_one_of(code, values[at], [text])
                    return found if operation is operator.eq else code.builder.not_(found)

                return Implementation(types.boolean, emit)
        if isinstance(left, Cell) or isinstance(right, Cell):
            raise Mistake("compare a category with a text, and a time with a time or by a part such as .hour")
        return None


for _operation in COMPARISONS:
    _comparison(_operation)


@handles(operator.contains, first=True)
def _contains(texts: Any, cell: Any) -> Implementation | None:
    if not _is_cell(cell, "category"):
        return None
    if not (isinstance(texts, types.BaseTuple) and all(isinstance(t, types.StringLiteral) for t in texts)):
        raise Mistake("look for a category in a tuple of texts, such as ('peak', 'shoulder')")
    return Implementation(types.boolean, lambda code, _, own: _is_one_of(code, own, texts))
