"""What compiled rules call at run time, as LLVM IR.

Local arrays belong to one call on one thread, so their reference counts need not be atomic. With these
definitions in place of Numba's, LLVM can see through them and keep a small array in registers.
"""

from luban.engine.numba_backend.internals import DATA_OFFSET, HEADER_BYTES
from luban.engine.numba_backend.lowering import relocation

OWN_BLOCK = (
    "inttoptr (i64 1 to ptr)"  # in the place of a destructor, marks memory from `NRT_MemInfo_alloc` here
)
REPLACED = {
    "NRT_MemInfo_alloc",
    "NRT_MemInfo_alloc_aligned",
    "NRT_MemInfo_data_fast",
    "NRT_MemInfo_call_dtor",
}


def _overflow_test(name: str, in_lanes: bool) -> str:
    """LLVM's own test is the faster for one copy, but is not vectorised. The signs tell the same."""
    body = f"""%pair = call {{i64, i1}} @llvm.s{name}.with.overflow.i64(i64 %a, i64 %b)
  %answer = extractvalue {{i64, i1}} %pair, 1"""
    if in_lanes:
        body = f"""%result = {name} i64 %a, %b
  %first = xor i64 %a, %result
  %second = xor i64 %b, {"%result" if name == "add" else "%a"}
  %both = and i64 %first, %second
  %answer = icmp slt i64 %both, 0"""
    return f"""define i1 @{name}_overflows(i64 %a, i64 %b) alwaysinline {{
  {body}
  ret i1 %answer
}}
declare {{i64, i1}} @llvm.s{name}.with.overflow.i64(i64, i64)"""


def runtime_text(numba_allocates_too: bool, in_lanes: bool) -> str:
    release = (
        "  call void @NRT_MemInfo_call_dtor(ptr %block)\n  ret void"
        if numba_allocates_too
        else "  unreachable"
    )
    return f"""
@halted = global i32 0
{_overflow_test("add", in_lanes)}
{_overflow_test("sub", in_lanes)}
{relocation.RUNTIME}
define i1 @is_interrupted() noinline cold {{
  %gil = call i32 @PyGILState_Ensure()
  %signalled = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %gil)
  %told = load volatile i32, ptr @halted
  %either = or i32 %signalled, %told
  %answer = icmp ne i32 %either, 0
  ret i1 %answer
}}

define ptr @NRT_MemInfo_alloc(i64 %size) alwaysinline {{
  %total = add i64 %size, {HEADER_BYTES}
  %block = call ptr @malloc(i64 %total)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %done, label %fill
fill:
  store i64 1, ptr %block
  %destructor = getelementptr inbounds i8, ptr %block, i64 8
  store ptr {OWN_BLOCK}, ptr %destructor
  %data = getelementptr inbounds i8, ptr %block, i64 {HEADER_BYTES}
  %field = getelementptr inbounds i8, ptr %block, i64 {DATA_OFFSET}
  store ptr %data, ptr %field
  br label %done
done:
  ret ptr %block
}}

define ptr @NRT_MemInfo_alloc_aligned(i64 %size, i32 %alignment) alwaysinline {{
  %block = call ptr @NRT_MemInfo_alloc(i64 %size)
  ret ptr %block
}}

define ptr @NRT_MemInfo_data_fast(ptr %block) alwaysinline {{
  %field = getelementptr inbounds i8, ptr %block, i64 {DATA_OFFSET}
  %data = load ptr, ptr %field
  ret ptr %data
}}

define void @NRT_incref(ptr %block) alwaysinline {{
  %absent = icmp eq ptr %block, null
  br i1 %absent, label %done, label %count
count:
  %before = load i64, ptr %block
  %after = add i64 %before, 1
  store i64 %after, ptr %block
  br label %done
done:
  ret void
}}

define void @NRT_decref(ptr %block) alwaysinline {{
  %absent = icmp eq ptr %block, null
  br i1 %absent, label %done, label %count
count:
  %before = load i64, ptr %block
  %after = sub i64 %before, 1
  store i64 %after, ptr %block
  %unused = icmp eq i64 %after, 0
  br i1 %unused, label %release, label %done
release:
  %field = getelementptr inbounds i8, ptr %block, i64 8
  %destructor = load ptr, ptr %field
  %is.own = icmp eq ptr %destructor, {OWN_BLOCK}
  br i1 %is.own, label %own, label %numbas
own:
  call void @free(ptr %block)
  br label %done
numbas:
{release}
done:
  ret void
}}

declare noalias ptr @malloc(i64) allockind("alloc,uninitialized") allocsize(0) "alloc-family"="malloc"
declare void @free(ptr allocptr) allockind("free") "alloc-family"="malloc"
declare void @NRT_MemInfo_call_dtor(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
"""
