"""Finds the names that must keep an old value when an array or struct field is assigned.

A field is a fixed piece of memory. After `old = self.position; self.position = new`, Python has the old
numbers under `old`, so `relocation.py` moves that name to a copy. A name found here in vain costs only time.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from numba.core import ir, types

from luban.engine.memory.layout import Grid, Kind, Record, Scalar
from luban.engine.numba_backend.handlers import Mistake
from luban.engine.numba_backend.inference.types import Reference, References, types_within
from luban.engine.numba_backend.reading.editor import Editor, variables_in

Place = tuple[Record, str] | Record  # an array field, or any struct of one class
ANYWHERE = "an array that came from another function"
LIST_IN_CALL = (
    "this call is given a list of arrays or structs, and assigns a field that the list may hold. "
    "Put copies in the list, or indices"
)


class Aliases(NamedTuple):
    overwrites: set[Place]  # by the function or its callees
    watched: set[Place]  # those that are overwritten while a name may refer to them
    moved: dict[int, list[str]]  # those names, by the id of the statement
    sources: set[Any]  # where the arrays that it returns may lie


def find_aliases(function_ir: Any, kinds: dict[str, Any], callee_of: Any) -> Aliases:
    """`callee_of` gives the `Aliases` of the rules that an expression or statement calls."""
    editor = Editor(function_ir)
    origins = _origins(editor, kinds, callee_of)
    returned = [origins.get(s.value.name, ()) for s in editor.statements() if isinstance(s, ir.Return)]
    writes = {id(s): _overwrites(editor, s, kinds, callee_of) for s in editor.statements()}
    found = Aliases(set().union(*writes.values()), set(), {}, set().union(*returned))
    for statement, live in editor.live_across() if found.overwrites else ():
        for name in sorted(live) if writes[id(statement)] else ():
            held = {p for p in writes[id(statement)] if _may_hold(kinds[name], origins.get(name, set()), p)}
            if held:
                _refuse_shared_list(statement, kinds[name], kinds)
                found.watched.update(held)
                found.moved.setdefault(id(statement), []).append(name)
    return found


def place_of(record: Record, name: str) -> Place | None:
    kind = record.members[name].kind
    return None if isinstance(kind, Scalar) else kind if isinstance(kind, Record) else (record, name)


def _kinds_within(kind: Kind) -> Iterator[Kind]:
    yield kind
    if isinstance(kind, Grid):
        yield from _kinds_within(kind.item)
    for member in kind.members.values() if isinstance(kind, Record) else ():
        yield from _kinds_within(member.kind)


def _may_hold(kind: Any, origins: set[Any], place: Place) -> bool:
    inside = list(_kinds_within(place if isinstance(place, Record) else place[0].members[place[1]].kind))
    for part in types_within(kind):
        if isinstance(part, Reference) and part.record in inside:
            return True
        if isinstance(part, References) and part.grid.item in inside and part.grid.item is not place:
            return True
        if isinstance(part, types.Array) and part.mutable:
            items = {grid.item.dtype.name for grid in inside if isinstance(grid, Grid)}
            if ANYWHERE in origins and str(part.dtype) in items:
                return True
            if any(origin == place or origin[0] in inside for origin in origins - {ANYWHERE}):
                return True
    return False


def _refuse_shared_list(statement: Any, kind: Any, kinds: dict[str, Any]) -> None:
    """The callee could add to the list, and its new items would be moved along with the old."""
    if getattr(statement.value, "op", None) == "call":
        given = {
            part for variable in statement.value.list_vars() for part in types_within(kinds[variable.name])
        }
        for part in given & set(types_within(kind)):
            if isinstance(part, types.List) and _holds(part, types.Array | Reference | References):
                raise Mistake(LIST_IN_CALL, statement.loc)


def _holds(kind: Any, wanted: Any) -> bool:
    return any(isinstance(part, wanted) for part in types_within(kind))


def _origins(editor: Editor, kinds: dict[str, Any], callee_of: Any) -> dict[str, set[Any]]:
    """For each variable that holds arrays, the fields that they may lie in."""
    named = [s for s in editor.assignments() if _holds(kinds[s.target.name], types.Array)]
    origins: dict[str, set[Any]] = {s.target.name: set() for s in named}
    count = -1
    while count != (count := sum(map(len, origins.values()))):
        for statement in named:
            value, found = statement.value, origins[statement.target.name]
            given = set().union(*(origins.get(variable.name, ()) for variable in variables_in(value)))
            owner = kinds[value.value.name] if getattr(value, "op", None) == "getattr" else None
            owner = owner.type if isinstance(owner, types.Optional) else owner
            if isinstance(value, ir.Arg) or _holds(
                kinds[statement.target.name], types.List | types.IteratorType
            ):
                found.add(ANYWHERE)
            elif callees := callee_of(value):
                for callee in callees:
                    found |= callee.sources - {ANYWHERE} | (given if ANYWHERE in callee.sources else set())
            elif isinstance(owner, Reference):
                found.add((owner.record, value.attr))
            elif getattr(value, "op", None) not in ("binop", "unary") or not _is_array(kinds, statement):
                found |= given
    return origins


def _is_array(kinds: dict[str, Any], statement: ir.Assign) -> bool:
    return isinstance(kinds[statement.target.name], types.Array)


def _overwrites(editor: Editor, statement: Any, kinds: dict[str, Any], callee_of: Any) -> set[Place]:
    if isinstance(statement, ir.Assign):
        return set().union(*(callee.overwrites for callee in callee_of(statement.value)))
    if not isinstance(statement, ir.SetAttr | ir.SetItem):
        return set()
    owner = kinds[statement.target.name]
    owner = owner.type if isinstance(owner, types.Optional) else owner
    if isinstance(statement, ir.SetItem):
        return {owner.grid.item} if isinstance(owner, References) else set()  # type: ignore[arg-type]
    place = place_of(owner.record, statement.attr)
    return set() if place is None or _is_in_place(editor, statement) else {place}


def _is_in_place(editor: Editor, statement: ir.SetAttr) -> bool:
    made = editor.definition(statement.value)
    read = editor.definition(made.lhs) if getattr(made, "op", None) == "inplace_binop" else None
    return (
        getattr(read, "op", None) == "getattr"
        and (read.attr, read.value.name) == (statement.attr, statement.target.name)  # type: ignore[union-attr]
    )
