"""The sizes and names that all parts of the driver are written from."""

import math
from collections.abc import Container

from luban.engine.declared.blueprint import Blueprint
from luban.engine.declared.glue import Op
from luban.engine.declared.record import FIRST_LOCAL
from luban.engine.memory.layout import WORD_BYTES

SITE_BITS = 18  # a failed copy's status holds the site, and above it the address of the exception
ALIGNMENT_BITS = 3
FIRST_SITE = 2  # a rule returns 0 for success and 1 for a failure outside the author's lines
LANE_LOOP = "each.lane"  # this label is gone from the optimised code if the loop was vectorised
INTERRUPTED = 8
INTERLEAVED_VECTORS = 2  # a step is one long chain of dependent instructions; two overlap
RETURNED_NONE, PYTHON_ERROR = -2, -1  # Numba's return codes
ARRAY_DATA = object.__basicsize__  # where an ndarray keeps the address of its data
PREFERENCES = '"prefer-vector-width"="512"'
RESTART, IN_LANES = "restart", "lane"


class Shape:
    def __init__(self, blueprint: Blueprint, symbols: dict[Op, str], accepts: str, lanes: int) -> None:
        self.lanes, self.accepts = lanes, accepts
        self.words = blueprint.record.dtype.itemsize // WORD_BYTES
        self.status_word = blueprint.record.members["_status"].offset // WORD_BYTES
        self.row_bytes = [
            math.prod(column.shape) * column.dtype.itemsize
            for column in (*blueprint.inputs, *blueprint.outputs)
        ]
        self.outputs = dict(enumerate(blueprint.outputs, start=len(blueprint.inputs)))
        self.episodic_words = blueprint.record.episodic_bytes // WORD_BYTES
        members = blueprint.record.members
        self.hot_words = [
            *range(members["turn"].offset // WORD_BYTES),
            members[FIRST_LOCAL].offset // WORD_BYTES,
        ]
        self.hot_words += range(
            self.episodic_words, members[f"_low_{next(iter(blueprint.settings))}"].offset // WORD_BYTES
        )
        self.ops = [*symbols, Op.RESTART]
        self.sequences = {op.name.lower(): [symbol] for op, symbol in symbols.items()}
        self.sequences[RESTART] = [symbols[Op.START], symbols[Op.OPEN]]

    def columns(self, attributes: str = "") -> str:
        return ", ".join(f"ptr {attributes} %column{i}" for i in range(len(self.row_bytes)))

    def row(self, staged: Container[int] = ()) -> str:
        """Fills `%io` with the address of `%row` in each column, or of its stand-in."""
        return "\n".join(
            f"""  %cell{i} = getelementptr inbounds [{size} x i8], ptr %column{i}, i64 %row
  %slot{i} = getelementptr inbounds ptr, ptr %io, i64 {i}
  store ptr %{"staged" if i in staged else "cell"}{i}, ptr %slot{i}"""
            for i, size in enumerate(self.row_bytes)
        )

    def loads(self) -> str:
        return "\n".join(
            f"  %entry{i} = getelementptr inbounds ptr, ptr %table, i64 {i}\n"
            f"  %column{i} = load ptr, ptr %entry{i}"
            for i in range(len(self.row_bytes))
        )
