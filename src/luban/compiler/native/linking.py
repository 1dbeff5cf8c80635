"""Joins a program's functions with what they call at run time, and has LLVM optimise the whole.

Machine code is kept under the hash of the very text that it is made from, so it cannot be stale.
"""

import hashlib
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from luban.compiler.emitting.flow import Function
from luban.compiler.emitting.module import INVARIANT, UNLIKELY, Context, Module
from luban.compiler.knowledge.kinds import Unsupported
from luban.compiler.memory.layout import Copy
from luban.compiler.native import cache
from luban.compiler.native.loading import Loaded, unresolved
from luban.compiler.native.machine import processor, target_machine

ARRAY_DATA = object.__basicsize__
FUEL = 1 << 20  # rounds of loops between looks at Ctrl-C

_loaded: dict[str, Loaded] = {}
_loading = threading.Lock()


class Code(NamedTuple):
    run: Any  # takes the context, the order and the data as arrays; the order's first word frees the GIL
    key: str
    table: list[int]


def _word(name: str, base: str, offset: int, kind: str = "i64", how: str = f", {INVARIANT}") -> str:
    cell = f"  %{name}.at = getelementptr inbounds i8, ptr %{base}, i64 {offset}"
    return f"{cell}\n  %{name} = load {kind}, ptr %{name}.at{how}"


def _within(name: str, address: str, start: str, size: str) -> str:
    return (
        f"  %{name}.offset = sub i64 %{address}, %{start}\n  %{name} = icmp ult i64 %{name}.offset, %{size}"
    )


def _runtime(main: Function) -> str:
    nursery = f"{_word('start', 'context', Context.START)}\n{_word('size', 'context', Context.SIZE)}"
    arrays = "\n".join(
        _word(f"array{at}", "arguments", 8 * at, "ptr", "")
        + "\n"
        + _word(name, f"array{at}", ARRAY_DATA, "ptr", "")
        for at, name in enumerate(("context", "order", "data"))
    )
    return f"""
declare noalias align 8 ptr @allocate(ptr nocapture, i64) nounwind willreturn
    allockind("alloc,uninitialized") allocsize(1) "alloc-family"="nursery" memory(inaccessiblemem: readwrite)
declare void @push_remembered(ptr nocapture, i64) nounwind willreturn memory(inaccessiblemem: readwrite)
declare i1 @is_interrupted(ptr) cold nounwind
; Without writable data, the loader reserves no page for the addresses of outside functions.
@room = global i64 0
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyErr_Occurred()
declare ptr @PyLong_FromSsize_t(i64)

define internal void @remember(ptr %context, ptr %slot, ptr %block) alwaysinline {{
{nursery}
  %from = ptrtoint ptr %slot to i64
  %to = ptrtoint ptr %block to i64
{_within("is.young", "to", "start", "size")}
{_within("in.young", "from", "start", "size")}
  %in.old = xor i1 %in.young, true
  %crosses = and i1 %is.young, %in.old
  br i1 %crosses, label %push, label %done
push:
  call void @push_remembered(ptr %context, i64 %from)
  br label %done
done:
  ret void
}}

define internal i1 @is_shared(ptr %context, ptr %copy, ptr %block) alwaysinline {{
{nursery}
{_word("record.size", "context", Context.RECORD_BYTES)}
{_word("heap", "copy", Copy.HEAP, how="")}
{_word("heap.end", "copy", Copy.HEAP_END, how="")}
  %heap.size = sub i64 %heap.end, %heap
  %record = ptrtoint ptr %copy to i64
  %address = ptrtoint ptr %block to i64
{_within("is.young", "address", "start", "size")}
{_within("in.record", "address", "record", "record.size")}
{_within("in.heap", "address", "heap", "heap.size")}
  %is.old = or i1 %in.record, %in.heap
  %is.own = or i1 %is.young, %is.old
  %answer = xor i1 %is.own, true
  ret i1 %answer
}}

define ptr @entry(ptr %none, ptr %arguments, i64 %count) {{
start:
{arrays}
  %order.address = ptrtoint ptr %order to i64
  %data.address = ptrtoint ptr %data to i64
  %frees = load i64, ptr %order
  %keeps = icmp eq i64 %frees, 0
  br i1 %keeps, label %run, label %free
free:
  %saved = call ptr @PyEval_SaveThread()
  br label %run
run:
  %thread = phi ptr [null, %start], [%saved, %free]
  %both = call {main.result_type} {main.symbol}(
      ptr %context, ptr %context, i64 %order.address, i64 %data.address)
  %result = extractvalue {main.result_type} %both, 1
  br i1 %keeps, label %finish, label %take.back
take.back:
  call void @PyEval_RestoreThread(ptr %thread)
  br label %finish
finish:
  %error = call ptr @PyErr_Occurred()
  %is.fine = icmp eq ptr %error, null
  br i1 %is.fine, label %answer, label %raise
raise:
  ret ptr null
answer:
  %number = call ptr @PyLong_FromSsize_t(i64 %result)
  ret ptr %number
}}
"""


# These join after the optimiser has run. Until then it takes `allocate` for malloc, and drops needless calls.
_LATE = f"""
define ptr @allocate(ptr %context, i64 %size) alwaysinline {{
{_word("top", "context", Context.TOP, "ptr", "")}
{_word("end", "context", Context.END, "ptr", "")}
  %next = getelementptr i8, ptr %top, i64 %size
  %is.full = icmp ugt ptr %next, %end
  br i1 %is.full, label %full, label %fits, {UNLIKELY}
full:
  ret ptr null
fits:
  store ptr %next, ptr %top.at
  %is.real = icmp ne ptr %top, null
  call void @llvm.assume(i1 %is.real)
  ret ptr %top
}}

define void @push_remembered(ptr %context, i64 %slot) alwaysinline {{
{_word("top", "context", Context.REMEMBERED_TOP, "ptr", "")}
{_word("end", "context", Context.REMEMBERED_END, "ptr", "")}
  store i64 %slot, ptr %top
  %has.room = icmp ult ptr %top, %end
  %step = select i1 %has.room, i64 8, i64 0
  %next = getelementptr i8, ptr %top, i64 %step
  store ptr %next, ptr %top.at
  ret void
}}

define i1 @is_interrupted(ptr %context) noinline cold {{
  %fuel = getelementptr i8, ptr %context, i64 {Context.FUEL}
  store i64 {FUEL}, ptr %fuel
  %gil = call i32 @PyGILState_Ensure()
  ; Other threads get a turn, as they would beside Python's own loop.
  %thread = call ptr @PyEval_SaveThread()
  call void @PyEval_RestoreThread(ptr %thread)
  %signalled = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %gil)
{_word("halt", "context", Context.HALT, "i32", "")}
  %either = or i32 %signalled, %halt
  %answer = icmp ne i32 %either, 0
  ret i1 %answer
}}

declare void @llvm.assume(i1)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
!0 = !{{!"branch_weights", i32 1, i32 4000}}
!1 = !{{}}
"""


def link(module: Module, functions: Sequence[Function]) -> Code:
    helpers = {name: text for function in functions for name, text in function.helpers.items()}
    body = module.finish("\n".join([*(function.text for function in functions), *helpers.values()]))
    text = "\n".join([_runtime(functions[0]), *module.declarations.values(), body, module.metadata])
    recipe = Path(__file__).read_bytes() + repr((processor(), llvm.llvm_version_info)).encode()
    key = hashlib.sha256(recipe + text.encode()).hexdigest()
    table = [value() if callable(value) else value for _, value in module.table.values()]
    with _loading:
        if key not in _loaded:
            if not (built := cache.load(key)):
                cache.store(key, built := _build(text))
            if missing := unresolved(built.needs):
                raise Unsupported(f"it needs a function that cannot be linked: {', '.join(missing)}")
            _loaded[key] = Loaded(built.code)
    return Code(_loaded[key].entry, key, table)


def _build(text: str) -> cache.Built:
    machine = target_machine()

    def parse(text: str) -> llvm.ModuleRef:
        part = llvm.parse_assembly(text)
        part.triple, part.data_layout = machine.triple, str(machine.target_data)
        return part

    whole = parse(text)
    whole.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization, options.slp_vectorization = True, False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(whole, builder)
    whole.link_in(parse(_LATE))
    for function in whole.functions:
        if not function.is_declaration and function.name != "entry":
            function.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_jump_threading_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(whole, llvm.create_pass_builder(machine, options))
    needs = [f.name for f in whole.functions if f.is_declaration and not f.name.startswith("llvm.")]
    return cache.Built(machine.emit_object(whole), needs, {})
