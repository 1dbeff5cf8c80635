"""The sizes and names that all parts of the driver are written from."""

import math
from collections.abc import Container

from luban.engine.contract import Op, Unit
from luban.engine.memory.layout import WORD_BYTES

LANE_LOOP = "each.lane"  # this label is gone from the optimised code if the loop was vectorised
INTERRUPTED = 8
INTERLEAVED_VECTORS = 2  # a step is one long chain of dependent instructions; two overlap
ARRAY_DATA = object.__basicsize__  # where an ndarray keeps the address of its data
PREFERENCES = '"prefer-vector-width"="512"'
RESTART, IN_LANES = "restart", "lane"


class Shape:
    def __init__(self, unit: Unit, symbols: dict[Op, str], accepts: str, lanes: int) -> None:
        self.lanes, self.accepts = lanes, accepts
        self.words = unit.record.dtype.itemsize // WORD_BYTES
        self.status_word = unit.record.members["_status"].offset // WORD_BYTES
        self.row_bytes = [
            math.prod(column.shape) * column.dtype.itemsize for column in (*unit.inputs, *unit.outputs)
        ]
        self.outputs = dict(enumerate(unit.outputs, start=len(unit.inputs)))
        self.episodic_words = unit.record.episodic_bytes // WORD_BYTES
        self.hot_words = unit.hot_words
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
