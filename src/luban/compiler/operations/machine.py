"""Raw memory, for the collector and for the loops over copies. Addresses are whole numbers here."""

from luban.compiler.emitting.code import Code
from luban.compiler.knowledge.kinds import INT, NONE, Register, Value
from luban.compiler.operations.registry import primitive, static, unsplit


def pointer(code: Code, address: Value) -> Register:
    return code.emit(f"inttoptr i64 {code.index(address)} to ptr")


def address(code: Code, register: Register) -> Value:
    return Value(INT, (code.emit(f"ptrtoint ptr {register} to i64"),))


@primitive
def peek(code: Code, at: Value) -> Value:
    return Value(INT, (code.emit(f"load i64, ptr {pointer(code, at)}"),))


@primitive
def poke(code: Code, at: Value, word: Value) -> Value:
    code.do(f"store i64 {code.index(word)}, ptr {pointer(code, at)}")
    return NONE


@primitive
def context_word(code: Code, offset: Value) -> Value:
    """It is volatile, as LLVM is told that allocating changes no memory that it can see."""
    return Value(INT, (code.emit(f"load volatile i64, ptr {code.at('%context', static(offset))}"),))


@primitive
def set_context_word(code: Code, offset: Value, word: Value) -> Value:
    code.do(f"store volatile i64 {code.index(word)}, ptr {code.at('%context', static(offset))}")
    return NONE


@primitive
def fixed_word(code: Code, offset: Value) -> Value:
    return Value(INT, (code.fixed(static(offset)),))


@primitive
def copy_address(code: Code) -> Value:
    return address(code, "%copy")


@primitive
def is_within(code: Code, at: Value, start: Value, size: Value) -> Value:
    return code.boolean(
        code.compare(code.emit(f"sub i64 {code.index(at)}, {code.index(start)}"), "<", code.index(size), True)
    )


@primitive
def move_bytes(code: Code, target: Value, source: Value, size: Value) -> Value:
    ends = [("ptr", pointer(code, end)) for end in (target, source)]
    code.external("llvm.memcpy.p0.p0.i64", "void", *ends, ("i64", code.index(size)), ("i1", 0))
    return NONE


@primitive
def prefetch(code: Code, at: Value) -> Value:
    code.external("llvm.prefetch.p0", "void", ("ptr", pointer(code, at)), ("i32", 1), ("i32", 3), ("i32", 1))
    return NONE


@primitive
def take_memory(code: Code, size: Value) -> Value:
    return address(code, code.external("malloc", "ptr", ("i64", code.index(size))))


@primitive
def free_memory(code: Code, at: Value) -> Value:
    code.external("free", "void", ("ptr", pointer(code, at)))
    return NONE


@unsplit
def status_of(code: Code, copy: Value, function: Value, *arguments: Value) -> Value:
    """Calls a function on behalf of a copy, and gives zero or why it failed."""
    callee, passed = code.specialise(static(function), arguments)
    return Value(INT, (code.call_form(callee, passed, pointer(code, copy))[0],))
