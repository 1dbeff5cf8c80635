"""What a rule's loops need besides their statements: a way out by Ctrl-C, and unrolling."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir as llvm
from numba.core import analysis, cgutils, ir, types
from numba.core.callconv import RETCODE_EXC

from luban.engine.numba_backend.handlers import BIT, WORD, Value
from luban.engine.numba_backend.inference.typed import Typed
from luban.engine.numba_backend.inference.types import References, types_within
from luban.engine.numba_backend.internals import Lower
from luban.engine.numba_backend.reading.editor import Editor

ITERATIONS_BETWEEN_POLLS = 4096
SHORT_INNERMOST, SHORT_OUTER = 1 << 16, 32  # a loop of no more items than this does not poll
MOST_ITEMS_TO_UNROLL = 8


class Loops:
    """A poll would keep a loop from being vectorised, so a `for` loop polls only if it may be long."""

    def __init__(self, lower: Lower, typed: Typed, emit: Callable[[Typed], None]) -> None:
        self._typed, self._emit = typed, emit
        self._lower, self.has_while, self.depth = lower, False, 0
        self._periods: dict[int, int] = {}  # by header, for the loops that poll
        self._is_long: dict[int, Any] = {}  # by header, a flag that is set when the range is known
        self._ranges: dict[int, tuple[int, int]] = {}  # the header and a short length, by the id of its start
        self._unrolled: dict[Any, llvm.MDValue] = {}
        editor = Editor(lower.func_ir)
        depths: dict[int, int] = {}
        loops = analysis.compute_cfg_from_blocks(lower.blocks).loops().values()
        for loop in sorted(loops, key=lambda loop: len(loop.body)):
            inner = [depth for header, depth in depths.items() if header in loop.body]
            inner += [self._depth_of_calls(lower.blocks[label]) for label in loop.body]
            depths[loop.header] = 1 + max(inner)
            advance = next(lower.blocks[loop.header].find_exprs("iternext"), None)
            iterator = advance and lower.typeof(advance.value.name)
            self.has_while |= advance is None
            if _is_over_short_tuple(iterator):
                self._unrolled[loop] = _unroll_hint(lower.module)
            elif advance is None or _may_be_long(iterator, is_outer=bool(max(inner))):
                self._periods[loop.header] = ITERATIONS_BETWEEN_POLLS >> 6 * (max(inner) > 1)
                start = advance and editor.definition(advance.value)
                if isinstance(iterator, types.RangeIteratorType) and hasattr(start, "op"):
                    self._ranges[id(start)] = loop.header, SHORT_OUTER if max(inner) else SHORT_INNERMOST
        self.depth = max([*depths.values(), *map(self._depth_of_calls, lower.blocks.values())])

    def _depth_of_calls(self, block: ir.Block) -> int:
        callees = self._typed.callees_of
        called = [callee for s in block.find_insts(ir.Assign) for callee in callees.get(id(s.value), ())]
        for callee in called:
            self._emit(callee)
        return max((callee.loop_depth for callee in called), default=0)

    def measure(self, start: ir.Expr, items: Value) -> None:
        if id(start) in self._ranges and isinstance(items.type, types.RangeType):
            builder, (header, short) = self._lower.builder, self._ranges[id(start)]
            first, end = (builder.extract_value(items.llvm, at) for at in range(2))
            span = builder.add(builder.sub(end, first), end.type(short))
            is_long = builder.icmp_unsigned(">", span, end.type(2 * short))
            self._is_long[header] = cgutils.alloca_once_value(builder, is_long)

    def begin_block(self, label: int, loc: ir.Loc) -> None:
        builder = self._lower.builder
        if label in self._periods:
            self._lower.loc = loc
            with builder.if_then(builder.load(self._is_long[label]) if label in self._is_long else BIT(1)):
                self.poll(self._periods[label])

    def end_block(self, label: int) -> None:
        following = self._lower.blocks[label].terminator.get_targets()
        for loop, hint in self._unrolled.items():
            if label in loop.body and loop.header in following:
                self._lower.builder.block.terminator.set_metadata("llvm.loop", hint)

    def poll(self, period: int = ITERATIONS_BETWEEN_POLLS) -> None:
        """The count runs over the whole call, or a short loop inside a long one would never poll."""
        builder = self._lower.builder
        counter = cgutils.alloca_once(builder, WORD, zfill=False)
        with builder.goto_entry_block():
            builder.store(WORD(0), counter)
        count = builder.add(builder.load(counter), WORD(1))
        builder.store(count, counter)
        is_due = builder.icmp_unsigned("==", builder.urem(count, WORD(period)), WORD(0))
        with cgutils.if_unlikely(builder, is_due):
            poll = cgutils.get_or_insert_function(
                builder.module, llvm.FunctionType(BIT, []), "is_interrupted"
            )
            with builder.if_then(builder.call(poll, [])):
                builder.ret(RETCODE_EXC)


def _may_be_long(iterator: Any, is_outer: bool) -> bool:
    """One pass over an array is soon done. A list can grow while it is read."""
    parts = list(types_within(iterator))
    if any(isinstance(part, References) and part.grid.shape[0] <= SHORT_OUTER for part in parts):
        return False
    return is_outer or any(isinstance(part, types.RangeIteratorType | types.ListIter) for part in parts)


def _is_over_short_tuple(iterator: Any) -> bool:
    """Left as a loop, it would jump through a table for each item, and the items would not be constants."""
    if isinstance(iterator, types.EnumerateType):
        return _is_over_short_tuple(iterator.source_type)
    if isinstance(iterator, types.ZipType):
        return any(map(_is_over_short_tuple, iterator.source_types))
    return isinstance(iterator, types.UniTupleIter) and len(iterator.container) <= MOST_ITEMS_TO_UNROLL


def _unroll_hint(module: llvm.Module) -> llvm.MDValue:
    """A loop's metadata must start with itself."""
    request = module.add_metadata(["llvm.loop.unroll.full"])
    hint = llvm.MDValue(module, [], name=str(len(module.metadata)))
    hint.operands = (hint, request)
    return hint
