"""What a rule's loops need besides their statements: a way out by Ctrl-C, and unrolling."""

from typing import TYPE_CHECKING, Any

from llvmlite import ir as llvm
from numba.core import analysis, cgutils, ir, types
from numba.core.callconv import RETCODE_EXC

from luban.engine.compiler.plans import BIT, WORD

if TYPE_CHECKING:
    from luban.engine.compiler.lowering import RuleLower

ITERATIONS_BETWEEN_POLLS = 4096
MOST_ITEMS_TO_UNROLL = 8


class Loops:
    def __init__(self, lower: "RuleLower") -> None:
        self._lower = lower
        self._while_headers: set[int] = set()
        self._unrolled: dict[Any, llvm.MDValue] = {}
        for loop in analysis.compute_cfg_from_blocks(lower.blocks).loops().values():
            advance = next(lower.blocks[loop.header].find_exprs("iternext"), None)
            if advance is None:
                self._while_headers.add(loop.header)
            elif _is_over_short_tuple(lower.typeof(advance.value.name)):
                self._unrolled[loop] = _unroll_hint(lower.module)

    @property
    def has_while(self) -> bool:
        return bool(self._while_headers)

    def begin_block(self, label: int, loc: ir.Loc) -> None:
        if label in self._while_headers:
            self._lower.loc = loc
            self._poll()

    def end_block(self, label: int) -> None:
        following = self._lower.blocks[label].terminator.get_targets()
        for loop, hint in self._unrolled.items():
            if label in loop.body and loop.header in following:
                self._lower.builder.block.terminator.set_metadata("llvm.loop", hint)

    def _poll(self) -> None:
        """The count runs over the whole call, or a short loop inside a long one would never poll."""
        builder = self._lower.builder
        counter = cgutils.alloca_once(builder, WORD, zfill=False)
        with builder.goto_entry_block():
            builder.store(WORD(0), counter)
        count = builder.add(builder.load(counter), WORD(1))
        builder.store(count, counter)
        is_due = builder.icmp_unsigned("==", builder.urem(count, WORD(ITERATIONS_BETWEEN_POLLS)), WORD(0))
        with cgutils.if_unlikely(builder, is_due):
            poll = cgutils.get_or_insert_function(
                builder.module, llvm.FunctionType(BIT, []), "is_interrupted"
            )
            with builder.if_then(builder.call(poll, [])):
                builder.ret(RETCODE_EXC)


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
