"""What a function's bytecode refers to. Source is never needed, so notebooks and `python -c` work."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from types import CodeType, FunctionType
from typing import NamedTuple

ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


class Load(NamedTuple):
    chain: tuple[str, ...]  # a name, then the attributes read straight from it
    is_global: bool
    line: int


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


@lru_cache(maxsize=4096)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def loads_of(code: CodeType) -> Iterator[Load]:
    """Each read of a global or enclosed name, in this code and the functions inside it."""
    for inner in _codes(code):
        steps = _instructions(inner)
        for i, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                following = takewhile(lambda later: later.opname in ATTRIBUTE_LOADS, steps[i + 1 : i + 9])
                line = (step.positions and step.positions.lineno) or inner.co_firstlineno
                chain = (step.argval, *(later.argval for later in following))
                yield Load(chain, step.opname == "LOAD_GLOBAL", line)


def names_in(code: CodeType, fills_action: bool) -> tuple[list[str], set[str]]:
    """The attribute names that are read; and those assigned, with the keyword arguments (as `name=`)."""
    steps = [step for inner in _codes(code) for step in _instructions(inner)]
    tuples = [
        constant for inner in _codes(code) for constant in inner.co_consts if isinstance(constant, tuple)
    ]
    read = sorted({step.argval for step in steps if step.opname in ATTRIBUTE_LOADS})
    assigned = {
        step.argval
        for at, step in enumerate(steps)
        if step.opname == "STORE_ATTR"
        and not _is_on_action(code, fills_action and code.co_argcount > 2, steps, at)
    }
    return read, assigned | {f"{name}=" for names in tuples for name in names if isinstance(name, str)}


def _is_on_action(code: CodeType, fills_action: bool, steps: list[dis.Instruction], at: int) -> bool:
    """Whether a store goes into a bot's or `legal`'s last parameter, whose fields are named by the heads."""
    before = steps[at - 1]
    if before.opname == "SWAP":  # as in `action.turn += 1`
        name = steps[at].argval
        reads = [i for i in range(2, at) if (steps[i].argval, steps[i - 1].opname) == (name, "COPY")]
        before = steps[reads[-1] - 2] if reads else before
    owner = before.argval[-1] if isinstance(before.argval, tuple) else before.argval
    return owner in ("action", "mask") or (fills_action and owner == code.co_varnames[code.co_argcount - 1])


def globals_assigned(code: CodeType) -> set[str]:
    return {
        step.argval
        for inner in _codes(code)
        for step in _instructions(inner)
        if step.opname == "STORE_GLOBAL"
    }


def call_parents_directly(
    function: FunctionType, receiver: type | None
) -> tuple[CodeType, dict[str, FunctionType]]:
    """Rewrite each `super().name(...)`, which Numba cannot read, as a call of a new global with `self`."""
    code = function.__code__
    if receiver is None or "super" not in code.co_names:
        return code, {}
    assert function.__closure__
    owner = function.__closure__[code.co_freevars.index("__class__")].cell_contents
    steps, raw, names = _instructions(code), bytearray(code.co_code), list(code.co_names)
    parents = {}
    for i, step in enumerate(steps):
        if (step.opname, step.argval) != ("LOAD_GLOBAL", "super"):
            continue
        last = next(
            (j for j in range(i, len(steps)) if steps[j].opname in ("LOAD_SUPER_ATTR", *ATTRIBUTE_LOADS)), i
        )
        parent = getattr(super(owner, receiver), steps[last].argval, None)
        if not isinstance(parent, FunctionType):
            continue
        names.append(f"super.{steps[last].argval}")
        parents[names[-1]] = parent
        operand = (len(names) - 1) << 1
        load_self = "LOAD_DEREF" if code.co_varnames[0] in code.co_cellvars else "LOAD_FAST"
        caches = bytes(steps[i + 1].offset - step.offset - 2)
        patch = bytes([dis.opmap["EXTENDED_ARG"], operand >> 8, dis.opmap["LOAD_GLOBAL"], operand & 255])
        patch += caches + bytes([dis.opmap[load_self], 0])
        length = steps[last + 1].offset - step.offset
        raw[step.offset : step.offset + length] = (patch + bytes([dis.opmap["NOP"], 0]) * length)[:length]
    return code.replace(co_code=bytes(raw), co_names=tuple(names)), parents
