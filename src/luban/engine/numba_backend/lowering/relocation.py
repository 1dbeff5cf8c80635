"""Keeps old arrays and structs alive for the names that `aliasing.py` found.

Just before a watched field is assigned, its bytes are copied into a new entry of a log. After the statement,
each of those names that points into the field is pointed into the copy. The log lasts for one call.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import models

from luban.engine.memory.layout import Grid, Kind, Record
from luban.engine.numba_backend import internals
from luban.engine.numba_backend.handlers import BIT, WORD, Code, Value
from luban.engine.numba_backend.inference.types import Reference, References, types_within

POINTER = cgutils.voidptr_t

# The log is its first entry and its last. An entry has a link, an address, a size, a depth and bytes.
RUNTIME = """
define i1 @keep_old(ptr %log, ptr %field, i64 %size, i64 %depth) {
  %total = add i64 %size, 32
  %entry = call ptr @malloc(i64 %total)
  %failed = icmp eq ptr %entry, null
  br i1 %failed, label %done, label %fill
fill:
  %address = ptrtoint ptr %field to i64
  %with.address = insertvalue [4 x i64] zeroinitializer, i64 %address, 1
  %with.size = insertvalue [4 x i64] %with.address, i64 %size, 2
  %header = insertvalue [4 x i64] %with.size, i64 %depth, 3
  store [4 x i64] %header, ptr %entry
  %bytes = getelementptr i8, ptr %entry, i64 32
  call void @llvm.memcpy.p0.p0.i64(ptr %bytes, ptr %field, i64 %size, i1 false)
  %at.last = getelementptr ptr, ptr %log, i64 1
  %last = load ptr, ptr %at.last
  store ptr %entry, ptr %last
  store ptr %entry, ptr %at.last
  br label %done
done:
  ret i1 %failed
}

define ptr @relocated(ptr %mark, ptr %pointer, i64 %own.depth) {
start:
  br label %test
test:
  %previous = phi ptr [%mark, %start], [%entry, %each]
  %now = phi ptr [%pointer, %start], [%then, %each]
  %entry = load ptr, ptr %previous
  %ended = icmp eq ptr %entry, null
  br i1 %ended, label %done, label %each
each:
  %header = load [4 x i64], ptr %entry
  %address = extractvalue [4 x i64] %header, 1
  %size = extractvalue [4 x i64] %header, 2
  %depth = extractvalue [4 x i64] %header, 3
  %number = ptrtoint ptr %now to i64
  %offset = sub i64 %number, %address
  %inside = icmp ult i64 %offset, %size
  %is.part = icmp ule i64 %own.depth, %depth
  %moves = and i1 %inside, %is.part
  %bytes = getelementptr i8, ptr %entry, i64 32
  %moved = getelementptr i8, ptr %bytes, i64 %offset
  %then = select i1 %moves, ptr %moved, ptr %now
  br label %test
done:
  ret ptr %now
}

define void @free_log(ptr %log) {
start:
  %first = load ptr, ptr %log
  br label %test
test:
  %entry = phi ptr [%first, %start], [%next, %each]
  %ended = icmp eq ptr %entry, null
  br i1 %ended, label %done, label %each
each:
  %next = load ptr, ptr %entry
  call void @free(ptr %entry)
  br label %test
done:
  ret void
}

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
"""


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _last(builder: Any, log: Any) -> Any:
    return builder.gep(builder.bitcast(log, POINTER.as_pointer()), [WORD(1)])


def open_log(builder: Any) -> Any:
    log = builder.bitcast(cgutils.alloca_once_value(builder, ir.ArrayType(POINTER, 2)(None)), POINTER)
    builder.store(log, _last(builder, log))
    return log


def free_log(builder: Any, log: Any) -> None:
    _call(builder, "free_log", ir.VoidType(), log)


def mark(code: Code) -> Any:
    return code.builder.load(_last(code.builder, code.lower.log))


def _depth(kind: Kind) -> int:
    """A struct starts at the same address as its first member, and is deeper than it."""
    if isinstance(kind, Record):
        return 1 + max((_depth(member.kind) for member in kind.members.values()), default=0)
    return 1 + _depth(kind.item) if isinstance(kind, Grid) and isinstance(kind.item, Record) else 0


def keep_old(code: Code, kind: Kind, field: Any) -> None:
    size, depth = WORD(kind.dtype.itemsize), WORD(_depth(kind))
    failed = _call(code.builder, "keep_old", BIT, code.lower.log, field, size, depth)
    code.fail_if(failed, MemoryError, "no memory is left for the old value of this field")


def relocated(code: Code, since: Any, value: Value) -> Any:
    """`value`, with its pointers moved by the entries after the mark `since`."""
    builder, kind = code.builder, getattr(value.type, "this", value.type)  # a bound method is its owner

    def moved(pointer: Any, depth: int) -> Any:
        found = _call(builder, "relocated", POINTER, since, builder.bitcast(pointer, POINTER), WORD(depth))
        return builder.bitcast(found, pointer.type)

    if not any(isinstance(part, types.Array | Reference | References) for part in types_within(kind)):
        return value.llvm
    if isinstance(kind, Reference | References):
        return moved(value.llvm, _depth(kind.parts[0]))
    model = code.context.data_model_manager[kind]
    if isinstance(kind, types.Array):
        return model.set(builder, value.llvm, moved(model.get(builder, value.llvm, "data"), 0), "data")
    if isinstance(kind, types.List | types.ListIter):
        _relocate_items(
            code, since, getattr(kind, "container", kind), model.get(builder, value.llvm, "meminfo")
        )
        return value.llvm
    whole = value.llvm
    for at, part in enumerate(internals.members_of(model) if isinstance(model, models.StructModel) else kind):
        inner = relocated(code, since, Value(part, builder.extract_value(whole, at)))
        whole = builder.insert_value(whole, inner, at)
    return whole


def _relocate_items(code: Code, since: Any, kind: types.List, owner: Any) -> None:
    builder = code.builder
    with builder.if_then(cgutils.is_not_null(builder, owner)):
        items = internals.list_at(code.context, builder, kind, owner)
        with cgutils.for_range(builder, items.size) as loop:
            item = relocated(code, since, Value(kind.dtype, items.getitem(loop.index)))
            items.inititem(loop.index, item, incref=False)
