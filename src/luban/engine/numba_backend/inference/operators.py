"""Operators that the author's structs, named tuples and enums define, and those that an enum lacks."""

import heapq
import operator
from typing import Any

from numba.core import types

from luban.engine.capture import ARITHMETIC, Method
from luban.engine.numba_backend.definitions import Definitions
from luban.engine.numba_backend.handlers import Mistake
from luban.engine.numba_backend.inference.types import Member, described, is_lookup, types_within
from luban.engine.numba_backend.library import iterables

MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
NAMES: dict[Any, str] = {getattr(operator, f"__{name}__"): name for name in (*ARITHMETIC, *MIRRORED, "neg")}
NAMES |= {getattr(operator, f"__i{name}__"): name for name in ARITHMETIC}
NAMES |= {abs: "abs", bool: "bool", operator.truth: "bool", int: "int", float: "float"}


def own_operator(definitions: Definitions, operation: Any, kinds: Any) -> Any:
    """The function to call in the operator's place, or None."""

    def method(at: int, name: str) -> Any:
        found = definitions.method(kinds[at], f"__{name}__") if at < len(kinds) else None
        return found.rule if isinstance(found, Method) else None

    if (name := NAMES.get(operation)) is None:
        return None
    if found := method(0, operation.__name__.rstrip("_")) or method(0, name):
        return found
    if name == "ne" and (found := method(0, "eq")) and not hasattr(kinds[0], "instance_class"):
        return iterables.negated(found)
    if found := method(1, MIRRORED.get(name, f"r{name}")):
        is_tuples_own = name in MIRRORED and kinds[0] == kinds[1] and hasattr(kinds[0], "instance_class")
        return None if is_tuples_own else iterables.reflected(found)
    return None


def refuse_members(operation: Any, kinds: Any) -> None:
    """A plain enum's member is stored as a number, but Python does not let it be used as one."""
    numbers: Any = ()
    if operation in (operator.getitem, operator.setitem) and not is_lookup(kinds[0]):
        numbers = kinds[1] if isinstance(kinds[1], types.BaseTuple) else kinds[1:2]
    elif NAMES.get(operation, "eq") not in ("eq", "ne", "bool") or operation in (min, max, range, round):
        numbers = kinds
    for kind in numbers:
        if isinstance(kind, Member):
            raise Mistake(f"{described(kind)} is not a number. Use its .value, or make it an IntEnum")


def refuse_misuse(definitions: Definitions, operation: Any, kinds: Any) -> None:
    """Numba's own comparisons and heaps know nothing of the author's operators."""
    is_heap = getattr(heapq, getattr(operation, "__name__", ""), None) is operation
    if not (is_heap or NAMES.get(operation) in MIRRORED):
        return
    if len({part for kind in kinds for part in types_within(kind) if isinstance(part, Member)}) > 1:
        raise Mistake("this would take members of two enums for their numbers. Compare them one by one")
    for kind in kinds:
        for part in list(types_within(kind))[not is_heap :]:
            if any(definitions.method(part, f"__{name}__") for name in MIRRORED):
                raise Mistake(
                    "this cannot use the items' own comparison. Put the key first, in a plain tuple"
                )
