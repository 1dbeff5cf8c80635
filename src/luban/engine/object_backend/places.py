"""Where the arrays and structs of a record lie during one call.

Assigning one puts the new value in the nursery and links the field to it, so a name for the old value keeps
that value. When the call ends, whatever has moved is copied home. A struct is two addresses: of its bytes,
and of its links. Only fields that some rule assigns are looked up through a link.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from luban.compiler.emitting.code import Code
from luban.compiler.emitting.module import Context
from luban.compiler.knowledge.kinds import NONE, Register, Value
from luban.compiler.knowledge.sites import Fact
from luban.compiler.memory.layout import HEADER, WORD
from luban.engine.memory.layout import Grid, Kind, Record, Scalar

LAST_MOVED = 24  # in the block passed as the copy: the nursery is in use up to this address


class Spot(NamedTuple):
    """A part of a record."""

    kind: Kind
    data: Register
    links: Register
    key: Any = None  # the same for all the parts that one assignment could be to; None if none can


def is_structs(kind: Kind) -> bool:
    return isinstance(kind, Grid) and isinstance(kind.item, Record)


def _own_members(record: Record) -> list[str]:
    """The arrays and structs, without second names for the same bytes."""
    return [name for name in record.dtype.names or () if not isinstance(record.members[name].kind, Scalar)]


def link_bytes(kind: Any) -> int:
    """For a part's own link, and after it those of its parts."""
    if isinstance(kind, Record):
        return WORD + sum(link_bytes(kind.members[name].kind) for name in _own_members(kind))
    return math.prod(kind.shape) * link_bytes(kind.item) if is_structs(kind) else WORD


def _is_assigned(code: Code, key: Any) -> Fact:
    return code.facts.derived.setdefault((Spot, key), Fact(False))


def _key(owner: Record, name: str) -> Any:
    kind: Any = owner.members[name].kind
    return None if is_structs(kind) else (owner, name)


def _may_move(code: Code, kind: Any, key: Any) -> bool:
    """Whether it, or any part of it, is ever assigned."""
    if key and code.facts.read(_is_assigned(code, key)):
        return True
    if is_structs(kind):
        return _may_move(code, kind.item, kind.item)
    names = _own_members(kind) if isinstance(kind, Record) else ()
    return any(_may_move(code, kind.members[name].kind, _key(kind, name)) for name in names)


def member(code: Code, struct: Spot, name: str) -> Spot:
    record: Any = struct.kind
    names, found = _own_members(record), record.members[name]
    start = WORD + sum(link_bytes(record.members[other].kind) for other in names[: names.index(name)])
    return Spot(
        found.kind, code.at(struct.data, found.offset), code.at(struct.links, start), _key(record, name)
    )


def item(code: Code, array: Spot, index: Register) -> Spot:
    grid: Any = array.kind
    kind = Grid(grid.item, grid.shape[1:]) if grid.shape[1:] else grid.item
    data = code.at(array.data, code.multiply(index, kind.dtype.itemsize))
    if not is_structs(grid):
        return Spot(kind, data, array.links)
    links = code.at(array.links, code.multiply(index, link_bytes(kind)))
    return Spot(kind, data, links, kind if isinstance(kind, Record) else None)


def _link(code: Code, home: Spot) -> tuple[Any, Register]:
    """Whether the part has moved, and where to."""
    if not (home.key and code.facts.read(_is_assigned(code, home.key))):
        return False, "null"
    link = code.read("ptr", home.links, "link")
    return code.emit(f"icmp ne ptr {link}, null"), link


def _in_block(code: Code, kind: Kind, block: Register) -> Spot:
    return Spot(kind, code.emit(f"getelementptr i8, ptr {block}, i64 {link_bytes(kind)}"), block)


def current(code: Code, home: Spot) -> Spot:
    has_moved, block = _link(code, home)
    if has_moved is False:
        return home
    moved = _in_block(code, home.kind, block)
    data, links = (code.select(has_moved, *pair, "ptr") for pair in zip(moved[1:3], home[1:3], strict=True))
    return Spot(home.kind, data, links)


def _clear(code: Code, address: Register, size: int) -> None:
    code.external("llvm.memset.p0.i64", "void", ("ptr", address), ("i8", 0), ("i64", size), ("i1", 0))


def _allocate(code: Code, size: int) -> Register:
    return code.at(code.allocate_items(-(-size // WORD), "i"), HEADER)


def move(code: Code, home: Spot, fill: Callable[[Spot], Any]) -> Value:
    """Gives the part new memory, which `fill` writes."""
    _is_assigned(code, home.key).update(True)
    block = _allocate(code, link_bytes(home.kind) + home.kind.dtype.itemsize)
    _clear(code, block, link_bytes(home.kind))
    fill(_in_block(code, home.kind, block))
    code.write("ptr", block, home.links, "link")
    top = code.emit(f"load volatile i64, ptr {code.at('%context', Context.TOP)}")
    code.do(f"store i64 {top}, ptr {code.at('%copy', LAST_MOVED)}")
    return NONE


def unmoved(code: Code, record: Record, data: Register) -> Spot:
    """A whole record, as a call finds it."""
    root = Spot(record, data, _allocate(code, link_bytes(record)))
    for name in _own_members(record):
        if _may_move(code, (part := member(code, root, name)).kind, part.key):
            _clear(code, part.links, link_bytes(part.kind))
    return root


def _each_moved(code: Code, outer: Spot, offset: Register, body: Callable[[Spot, Register], Any]) -> None:
    """Visits the parts that have moved, outermost first, with their offsets from the start of the whole."""
    kind: Any = outer.kind

    def visit(home: Spot, offset: Register) -> None:
        if _may_move(code, home.kind, home.key):
            now = current(code, home)
            code.choose(_link(code, home)[0], lambda: body(now, offset))
            _each_moved(code, now, offset, body)

    if isinstance(kind, Record):
        for name in _own_members(kind):
            visit(member(code, outer, name), code.add(offset, kind.members[name].offset))
    elif is_structs(kind):
        size = kind.dtype.itemsize // kind.shape[0]
        code.count(
            lambda: kind.shape[0],
            lambda at: visit(item(code, outer, at), code.add(offset, code.multiply(at, size))),
        )


def copy_bytes(code: Code, target: Register, source: Register, size: int) -> None:
    code.external(
        "llvm.memmove.p0.p0.i64", "void", ("ptr", target), ("ptr", source), ("i64", size), ("i1", 0)
    )


def gather(code: Code, struct: Spot, target: Register) -> None:
    """Writes the struct's present bytes, which may be to its own place."""
    if target != struct.data:
        copy_bytes(code, target, struct.data, struct.kind.dtype.itemsize)
    _each_moved(
        code,
        struct,
        0,
        lambda part, at: copy_bytes(code, code.at(target, at), part.data, part.kind.dtype.itemsize),
    )


def restore_defaults(code: Code, struct: Spot) -> None:
    """In place, so names for its parts see the change. Nothing has moved yet when a whole env is cleared."""
    record: Any = struct.kind
    if any(record.fresh_bytes):
        fresh = code.at(code.module.bytes_at(record.fresh_bytes), HEADER)
        restore = lambda data, at, size: copy_bytes(code, data, code.at(fresh, at), size)  # noqa: E731
    else:
        restore = lambda data, at, size: _clear(code, data, size)  # noqa: E731
    restore(struct.data, 0, record.episodic_bytes)
    _each_moved(code, struct, 0, lambda part, at: restore(part.data, at, part.kind.dtype.itemsize))
