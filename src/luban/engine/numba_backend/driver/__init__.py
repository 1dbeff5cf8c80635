"""The LLVM IR around the compiled glue: loops over copies, and an entry point that Python calls directly."""

from luban.engine.numba_backend.driver import blocks, entry, singly
from luban.engine.numba_backend.driver.shape import IN_LANES, RESTART, Shape


def driver_text(shape: Shape) -> str:
    glue = [symbols[0] for name, symbols in shape.sequences.items() if name != RESTART]
    parts = [f'declare i32 @"{symbol}"(ptr, ptr, ptr, ptr)' for symbol in glue]
    parts.append(f'declare i32 @"{shape.accepts}"(ptr, ptr, ptr)')
    for name, symbols in shape.sequences.items():
        parts += [singly.body(shape, name, symbols), singly.on_columns(shape, name, singly.one(shape, name))]
    parts += [singly.check(shape), singly.copies(shape), entry.entry(shape), entry.PYTHON_API]
    if shape.lanes > 1:
        parts.append(singly.body(shape, IN_LANES, shape.sequences["step"]))
        parts += [singly.on_columns(shape, "block", blocks.lane_loop(shape)), blocks.blocks(shape)]
    return "\n".join(parts)
