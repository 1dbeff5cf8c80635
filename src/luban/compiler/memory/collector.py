"""Looks after each copy's heap between steps. This is compiled along with every program.

A step makes its objects in a nursery that all copies share, so it stays in the processor's cache. Those
that the copy still refers to are then moved to its own heap. When that fills, all that is alive is compacted.
"""

from typing import Any

from luban.compiler.emitting.module import NO_MEMORY, Context
from luban.compiler.memory.layout import (
    HEADER,
    MOST_ITEM_WORDS,
    PERIOD_SHIFT,
    POINTERS_SHIFT,
    WORD,
    WORDS_SHIFT,
    Copy,
)
from luban.compiler.operations.machine import (
    context_word,
    fixed_word,
    free_memory,
    is_within,
    move_bytes,
    peek,
    poke,
    set_context_word,
    take_memory,
)
from luban.compiler.operations.registry import outlined

WHOLE_NUMBERS_FIT = True  # tells the compiler to leave out the tests for overflow
SPARE_HEAP = 1280
FEWEST_LOGGED = 32
BYTES_PER_LOGGED = 64  # a checkpoint is copied no more than this for each step
SAVED_ROOM, SAVED_HEAP, SAVED_LOG, SAVED = 0, 8, 16, 24  # offsets in a checkpoint


def _size(block: int) -> Any:
    return (peek(block) >> WORDS_SHIFT) * WORD


def _pointers_in(block: int) -> Any:
    header = peek(block)
    if count := header >> POINTERS_SHIFT & MOST_ITEM_WORDS:
        item, end = block + HEADER, block + (header >> WORDS_SHIFT) * WORD
        while item < end:
            for number in range(count):
                yield item + number * WORD
            item += (header >> PERIOD_SHIFT & MOST_ITEM_WORDS) * WORD


def _pointers_between(start: int, end: int) -> Any:
    while start < end:
        yield from _pointers_in(start)
        start += _size(start)


def _relocate(block: int, target: int, size: int) -> None:
    if size > 8 * WORD:
        move_bytes(target, block, size)
    else:
        for at in range(8):
            if at * WORD < size:
                poke(target + at * WORD, peek(block + at * WORD))
    poke(block, target + 1)


def _keep(slot: int, top: int, end: int) -> Any:
    """Moves a young object to the heap. Past the end, it gives a top that is too high."""
    block = peek(slot)
    if not is_within(block, fixed_word(Context.START), fixed_word(Context.SIZE)):
        return top
    if not peek(block) & 1:
        if top + (size := _size(block)) > end:
            return end + 1
        _relocate(block, top, size)
        top += size
    poke(slot, peek(block) - 1)
    return top


def begin_step() -> None:
    set_context_word(Context.TOP, fixed_word(Context.START))
    set_context_word(Context.REMEMBERED_TOP, fixed_word(Context.REMEMBERED_START))


def keep_survivors(copy: int) -> bool:
    """Whether they fitted."""
    entry, last = fixed_word(Context.REMEMBERED_START), context_word(Context.REMEMBERED_TOP)
    if entry == last:
        return True
    scanned = top = peek(copy + Copy.HEAP_TOP)
    end = peek(copy + Copy.HEAP_END)
    while entry < last:
        top = _keep(peek(entry), top, end)
        entry += WORD
    while scanned < top <= end:
        for slot in _pointers_in(scanned):
            top = _keep(slot, top, end)
        scanned += _size(scanned)
    poke(copy + Copy.HEAP_TOP, min(top, end))
    return top <= end and last < fixed_word(Context.REMEMBERED_END)


@outlined
def compact(copy: int) -> int:
    """Gathers all that is alive at the free end of the nursery, and makes that the heap. Gives a status."""
    young, start = fixed_word(Context.START), context_word(Context.TOP)
    heap, heap_size = peek(copy + Copy.HEAP), peek(copy + Copy.HEAP_TOP) - peek(copy + Copy.HEAP)
    top = scanned = start
    if 2 * start - young + heap_size > fixed_word(Context.END):
        return NO_MEMORY

    def trace(slot: int) -> None:
        nonlocal top
        block = peek(slot)
        while is_within(block, young, start - young) or is_within(block, heap, heap_size):
            if not peek(block) & 1:
                size = _size(block)
                _relocate(block, top, size)
                top += size
            block = peek(block) - 1
        poke(slot, block)

    for slot in _pointers_between(copy + Copy.OBJECTS, copy + fixed_word(Context.RECORD_BYTES)):
        trace(slot)
    while scanned < top:
        for slot in _pointers_in(scanned):
            trace(slot)
        scanned += _size(scanned)
    return install(copy, copy, start, start, top - start)


@outlined
def install(copy: int, old_copy: int, data: int, old_heap: int, size: int) -> int:
    """Gives the copy a heap from `data`. Its pointers are still those of another record and heap."""
    heap, room = peek(copy + Copy.HEAP), peek(copy + Copy.HEAP_END) - peek(copy + Copy.HEAP)
    if not size + size // 2 + SPARE_HEAP // 2 <= room <= 8 * (size + SPARE_HEAP):
        room = 2 * size + SPARE_HEAP
        if not (fresh := take_memory(room)):
            return NO_MEMORY
        free_memory(heap)
        heap = fresh
    move_bytes(heap, data, size)
    poke(copy + Copy.HEAP, heap)
    poke(copy + Copy.HEAP_TOP, heap + size)
    poke(copy + Copy.HEAP_END, heap + room)
    record_bytes = fixed_word(Context.RECORD_BYTES)
    for part in range(2):
        for slot in _pointers_between(
            heap if part else copy + Copy.OBJECTS, heap + size if part else copy + record_bytes
        ):
            if is_within(block := peek(slot), old_heap, size):
                poke(slot, block - old_heap + heap)
            elif is_within(block, old_copy, record_bytes):
                poke(slot, block - old_copy + copy)
    return take_checkpoint(copy)


@outlined
def take_checkpoint(copy: int) -> int:
    """Saves the state, and starts a log of what is done to it. Gives a status."""
    heap, saved = peek(copy + Copy.HEAP), peek(copy + Copy.CHECKPOINT)
    state, used = fixed_word(Context.RECORD_BYTES) - Copy.STATE, peek(copy + Copy.HEAP_TOP) - heap
    entries = min(max(FEWEST_LOGGED, (state + used) // BYTES_PER_LOGGED), fixed_word(Context.MOST_LOGGED))
    needed = SAVED + state + used + entries * fixed_word(Context.ENTRY_BYTES)
    if not saved or not needed <= peek(saved + SAVED_ROOM) <= 8 * needed:
        if not (fresh := take_memory(needed + needed // 2)):
            return NO_MEMORY
        free_memory(saved)
        poke(copy + Copy.CHECKPOINT, saved := fresh)
        poke(saved + SAVED_ROOM, needed + needed // 2)
    poke(saved + SAVED_HEAP, used)
    poke(saved + SAVED_LOG, log := saved + SAVED + state + used)
    move_bytes(saved + SAVED, copy + Copy.STATE, state)
    move_bytes(saved + SAVED + state, heap, used)
    poke(copy + Copy.LOG_TOP, log)
    poke(copy + Copy.LOG_END, saved + needed)
    return 0


def return_to_checkpoint(copy: int) -> Any:
    """Gives the start of the log."""
    heap, saved = peek(copy + Copy.HEAP), peek(copy + Copy.CHECKPOINT)
    state, used = fixed_word(Context.RECORD_BYTES) - Copy.STATE, peek(saved + SAVED_HEAP)
    move_bytes(copy + Copy.STATE, saved + SAVED, state)
    move_bytes(heap, saved + SAVED + state, used)
    poke(copy + Copy.HEAP_TOP, heap + used)
    return peek(saved + SAVED_LOG)


def release(copy: int) -> None:
    free_memory(peek(copy + Copy.HEAP))
    free_memory(peek(copy + Copy.CHECKPOINT))
    for at in range(0, Copy.STATE, WORD):
        poke(copy + at, 0)
