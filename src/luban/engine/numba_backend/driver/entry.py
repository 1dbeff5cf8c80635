"""The function that Python calls."""

from luban.engine.contract import END_ROW, FIRST_ROW, FLAGS, OP, Flag, Op, Result
from luban.engine.numba_backend.driver.shape import ARRAY_DATA, INTERRUPTED, Shape

PYTHON_API = """
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyErr_Occurred()
declare ptr @PyLong_FromLongLong(i64)
"""


def entry(shape: Shape) -> str:
    """A `METH_FASTCALL` function whose `self` is None, so that an absent array can be told."""
    count = 3 + len(shape.row_bytes)
    fields = {"op": OP, "first": FIRST_ROW, "end": END_ROW, "flags": FLAGS}
    order = "".join(
        f"  %at.{name} = getelementptr i64, ptr %order, i64 {at}\n  %{name} = load i64, ptr %at.{name}\n"
        for name, at in fields.items()
    )
    flags = {
        "checks": Flag.CHECK,
        "only.checks": Flag.CHECK_ONLY,
        "restarts": Flag.RESTART,
        "frees": Flag.RELEASE_GIL,
    }
    tests = "".join(
        f"  %bit.{name} = and i64 %flags, {bit}\n  %{name} = icmp ne i64 %bit.{name}, 0\n"
        for name, bit in flags.items()
    )
    in_blocks = "  %middle = add i64 %first, 0\n  %blocked = add i64 0, 0"
    if shape.lanes > 1:
        in_blocks = f"""  %is.step = icmp eq i64 %op, {Op.STEP:d}
  %is.all = icmp eq ptr %ids, null
  %fits = and i1 %is.step, %is.all
  %whole = and i64 %end, {-shape.lanes}
  %middle = select i1 %fits, i64 %whole, i64 %first
  %blocked = call i64 @blocks(i1 %restarts, ptr %words, i64 %first, i64 %middle, ptr %table)"""
    return f"""define ptr @entry(ptr %none, ptr %arguments, i64 %count) {{
start:
  %data = alloca [{count} x ptr]
  br label %each
each:
  %index = phi i64 [0, %start], [%next, %keep]
  %at = getelementptr ptr, ptr %arguments, i64 %index
  %array = load ptr, ptr %at
  %absent = icmp eq ptr %array, %none
  br i1 %absent, label %keep, label %read
read:
  %field = getelementptr i8, ptr %array, i64 {ARRAY_DATA}
  %address = load ptr, ptr %field
  br label %keep
keep:
  %found = phi ptr [null, %each], [%address, %read]
  %slot = getelementptr ptr, ptr %data, i64 %index
  store ptr %found, ptr %slot
  %next = add i64 %index, 1
  %more = icmp ult i64 %next, {count}
  br i1 %more, label %each, label %begin
begin:
  %order = load ptr, ptr %data
  %at.words = getelementptr ptr, ptr %data, i64 1
  %words = load ptr, ptr %at.words
  %at.ids = getelementptr ptr, ptr %data, i64 2
  %ids = load ptr, ptr %at.ids
  %table = getelementptr ptr, ptr %data, i64 3
{order}{tests}  %any = icmp slt i64 %first, %end
  %must.check = and i1 %checks, %any
  br i1 %must.check, label %check, label %checked
check:
  %valid = call i1 @check(i64 %first, i64 %end, ptr %table)
  br i1 %valid, label %checked, label %answer
checked:
  br i1 %only.checks, label %answer, label %prepare
prepare:
  br i1 %frees, label %free, label %run
free:
  %saved = call ptr @PyEval_SaveThread()
  br label %run
run:
  %thread = phi ptr [null, %prepare], [%saved, %free]
{in_blocks}
  %goes.on = icmp ult i64 %blocked, {INTERRUPTED}
  %last = select i1 %goes.on, i64 %end, i64 %middle
  %singly = call i64 @copies(i64 %op, i1 %restarts, ptr %words, ptr %ids, i64 %middle, i64 %last, ptr %table)
  %ran = or i64 %blocked, %singly
  br i1 %frees, label %take.back, label %finish
take.back:
  call void @PyEval_RestoreThread(ptr %thread)
  br label %finish
finish:
  %interrupted = icmp uge i64 %ran, {INTERRUPTED}
  br i1 %interrupted, label %stopped, label %answer
stopped:
  %error = call ptr @PyErr_Occurred()
  %was.halted = icmp eq ptr %error, null
  br i1 %was.halted, label %answer, label %raise
raise:
  ret ptr null
answer:
  %result = phi i64 [{Result.REFUSED}, %check], [0, %checked], [%ran, %finish], [0, %stopped]
  %number = call ptr @PyLong_FromLongLong(i64 %result)
  ret ptr %number
}}"""
