"""Finds rules that make lists over and over, each of which costs Numba a call of `malloc`."""

from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks

from luban.engine.numba_backend.inference.typed import Typed


def makes_lists_in_a_loop(entry: Typed) -> bool:
    """Whether the author's code begins an empty list within a loop of its own, or of a caller's."""
    pending, seen = [(entry, False)], set()
    while pending:
        if (visit := pending.pop()) in seen:
            continue
        seen.add(visit)
        typed, is_repeated = visit
        is_authors, blocks = typed.rule.index is not None, typed.function_ir.blocks
        loops = compute_cfg_from_blocks(blocks).loops().values() if is_authors else ()
        for label, block in blocks.items():
            is_in_loop = is_repeated or any(label in loop.body for loop in loops)
            for value in (statement.value for statement in block.find_insts(ir.Assign)):
                if is_authors and is_in_loop and getattr(value, "op", "") == "build_list" and not value.items:
                    return True
                pending += [(callee, is_in_loop) for callee in typed.callees_of.get(id(value), ())]
    return False
