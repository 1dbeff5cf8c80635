"""Runs glue on copies one at a time, and checks their actions."""

from luban.engine.contract import Result, Status
from luban.engine.numba_backend.driver.blocks import gather_and_scatter
from luban.engine.numba_backend.driver.shape import IN_LANES, INTERRUPTED, PREFERENCES, RESTART, Shape
from luban.engine.numba_backend.internals import PYTHON_ERROR, RETURNED_NONE
from luban.engine.numba_backend.sites import ALIGNMENT_BITS, SITE_BITS


def body(shape: Shape, name: str, symbols: list[str]) -> str:
    """Runs glue on one copy and gives its status."""
    env = "%record" if shape.lanes == 1 else "%gathered"
    gather, scatter = gather_and_scatter(shape, name)
    staged = shape.outputs if name == IN_LANES else {}
    stages = "".join(f"  %staged{i} = alloca [{shape.row_bytes[i]} x i8], align 8\n" for i in staged)
    calls = "".join(
        f"""call{i}:
  %code{i} = call i32 @"{symbol}"(ptr %result, ptr %exception, ptr {env}, ptr %io)
  switch i32 %code{i}, label %failed [i32 0, label %call{i + 1}  i32 {RETURNED_NONE}, label %call{i + 1}]\n"""
        for i, symbol in enumerate(symbols)
    )
    return f"""define internal i64 @{name}.body(ptr %record, i64 %row, {shape.columns()}) alwaysinline {{
  %io = alloca [{len(shape.row_bytes)} x ptr]
  %gathered = alloca [{shape.words * (shape.lanes > 1)} x i64]
  %result = alloca ptr
  %exception = alloca ptr
  %status = getelementptr inbounds i64, ptr {env}, i64 {shape.status_word}
{stages}{shape.row(staged)}
{gather}  br label %call0
{calls}call{len(symbols)}:
  br label %done
failed:
  %code = phi i32 {", ".join(f"[%code{i}, %call{i}]" for i in range(len(symbols)))}
  %cause = load ptr, ptr %exception
  %address = ptrtoint ptr %cause to i64
  %shifted = shl i64 %address, {SITE_BITS - ALIGNMENT_BITS}
  %site = zext i32 %code to i64
  %fault = or i64 %shifted, %site
  %interrupted = icmp eq i32 %code, {PYTHON_ERROR}
  %marked = select i1 %interrupted, i64 {Status.NEEDS_RESET:d}, i64 %fault
  store i64 %marked, ptr %status
  br label %done
done:
  %final = load i64, ptr %status
{scatter}  ret i64 %final
}}"""


def one(shape: Shape, name: str) -> str:
    return f"  %status = call i64 @{name}.body(ptr %record, i64 %row, {shape.columns()})\n  ret i64 %status"


def on_columns(shape: Shape, name: str, body: str) -> str:
    """A function of a table of columns. The inner one tells LLVM that no two arrays overlap."""
    return f"""define internal i64 @{name}.apart(
    ptr noalias %record, i64 %row, {shape.columns("noalias")}) {PREFERENCES} {{
{body}
}}
define internal i64 @{name}(ptr %record, i64 %row, ptr %table) noinline {PREFERENCES} {{
{shape.loads()}
  %status = call i64 @{name}.apart(ptr %record, i64 %row, {shape.columns()})
  ret i64 %status
}}"""


def check(shape: Shape) -> str:
    return f"""define internal i1 @check(i64 %first, i64 %end, ptr %table) {PREFERENCES} {{
start:
  %io = alloca [{len(shape.row_bytes)} x ptr]
  %result = alloca i8
  %exception = alloca ptr
{shape.loads()}
  br label %each
each:
  %row = phi i64 [%first, %start], [%next, %each]
  %wrong = phi i64 [0, %start], [%any.wrong, %each]
{shape.row()}
  call i32 @"{shape.accepts}"(ptr %result, ptr %exception, ptr %io)
  %answer = load i8, ptr %result
  %refused = icmp eq i8 %answer, 0
  %flag = sext i1 %refused to i64
  %any.wrong = or i64 %wrong, %flag
  %next = add nsw i64 %row, 1
  %more = icmp slt i64 %next, %end
  br i1 %more, label %each, label %done
done:
  %valid = icmp eq i64 %any.wrong, 0
  ret i1 %valid
}}"""


def copies(shape: Shape) -> str:
    """Runs an operation on copies one at a time."""
    names = [op.name.lower() for op in shape.ops]
    cases = " ".join(f"i64 {op:d}, label %on.{op.name.lower()}" for op in shape.ops)
    calls = "".join(
        f"on.{name}:\n  %after.{name} = call i64 @{name}(ptr %record, i64 %row, ptr %table)\n"
        "  br label %ran\n"
        for name in names
    )
    return f"""define internal i64 @copies(
    i64 %op, i1 %restarts, ptr %words, ptr %ids, i64 %first, i64 %end, ptr %table) {{
start:
  %has.ids = icmp ne ptr %ids, null
  %any = icmp slt i64 %first, %end
  br i1 %any, label %each, label %none
each:
  %row = phi i64 [%first, %start], [%next, %go.on]
  %result = phi i64 [0, %start], [%so.far, %go.on]
  br i1 %has.ids, label %look.up, label %found
look.up:
  %id = getelementptr inbounds i64, ptr %ids, i64 %row
  %named = load i64, ptr %id
  br label %found
found:
  %copy = phi i64 [%row, %each], [%named, %look.up]
  %block = udiv i64 %copy, {shape.lanes}
  %lane = urem i64 %copy, {shape.lanes}
  %record = getelementptr inbounds [{shape.words * shape.lanes} x i64], ptr %words, i64 %block, i64 %lane
  %status = getelementptr inbounds i64, ptr %record, i64 {shape.status_word * shape.lanes}
  %before = load i64, ptr %status
  %had.ended = icmp ne i64 %before, 0
  %restart = and i1 %had.ended, %restarts
  br i1 %restart, label %on.{RESTART}, label %choose
choose:
  switch i64 %op, label %none [{cases}]
{calls}ran:
  %after = phi i64 {", ".join(f"[%after.{name}, %on.{name}]" for name in names)}
  %interrupted = icmp eq i64 %after, {Status.NEEDS_RESET:d}
  br i1 %interrupted, label %stop, label %go.on
go.on:
  %flags = call i64 @result_of(i64 %after)
  %so.far = or i64 %result, %flags
  %next = add nsw i64 %row, 1
  %more = icmp slt i64 %next, %end
  br i1 %more, label %each, label %done
done:
  ret i64 %so.far
stop:
  ret i64 {INTERRUPTED}
none:
  ret i64 0
}}
define internal i64 @result_of(i64 %status) alwaysinline {{
  %ended = icmp ne i64 %status, 0
  %failed = icmp uge i64 %status, {Status.NEEDS_RESET:d}
  %flags = select i1 %ended, i64 {Result.ENDED}, i64 0
  %result = select i1 %failed, i64 {Result.FAILED}, i64 %flags
  ret i64 %result
}}"""
