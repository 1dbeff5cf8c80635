"""Steps a block of copies at once, in a loop that LLVM can vectorise."""

import math

from luban.engine.contract import Op, Status
from luban.engine.memory.aligned import CACHE_LINE
from luban.engine.memory.layout import WORD_BYTES
from luban.engine.numba_backend.driver.shape import (
    IN_LANES,
    INTERLEAVED_VECTORS,
    INTERRUPTED,
    LANE_LOOP,
    PREFERENCES,
    RESTART,
    Shape,
)


def gather_and_scatter(shape: Shape, name: str) -> tuple[str, str]:
    """Moves a record between its block and a local copy, which LLVM keeps in registers."""
    gather = scatter = ""
    for i in range(shape.words * (shape.lanes > 1)):
        gather += f"""  %home{i} = getelementptr inbounds i64, ptr %record, i64 {i * shape.lanes}
  %local{i} = getelementptr inbounds i64, ptr %gathered, i64 {i}
  %before{i} = load i64, ptr %home{i}
  store i64 %before{i}, ptr %local{i}\n"""
        is_kept = name == IN_LANES and i >= shape.episodic_words
        scatter += f"""  %after{i} = load i64, ptr %local{i}
  %chosen{i} = select i1 {"%had.ended" if is_kept else "false"}, i64 %before{i}, i64 %after{i}
  store i64 %chosen{i}, ptr %home{i}\n"""
    if name != IN_LANES:
        return gather, scatter
    # A copy that has ended steps along with the rest. Its restart then overwrites all but the kept words.
    gather += f"  %had.ended = icmp ne i64 %before{shape.status_word}, 0\n  store i64 0, ptr %status\n"
    # A failure skips the outputs. Staged, they are stored either way, and need no masked stores.
    for i, column in shape.outputs.items():
        item = {"f8": "double", "f4": "float"}.get(column.dtype.str[1:], f"i{8 * column.dtype.itemsize}")
        for j in range(math.prod(column.shape)):
            gather += f"""  %from{i}.{j} = getelementptr inbounds {item}, ptr %staged{i}, i64 {j}
  store {item} zeroinitializer, ptr %from{i}.{j}\n"""
            scatter += f"""  %to{i}.{j} = getelementptr inbounds {item}, ptr %cell{i}, i64 {j}
  %item{i}.{j} = load {item}, ptr %from{i}.{j}
  store {item} %item{i}.{j}, ptr %to{i}.{j}\n"""
    return gather, scatter


def lane_loop(shape: Shape) -> str:
    return f"""start:
  br label %{LANE_LOOP}
{LANE_LOOP}:
  %lane = phi i64 [0, %start], [%next, %{LANE_LOOP}]
  %own = getelementptr inbounds i64, ptr %record, i64 %lane
  %own.row = add nsw i64 %row, %lane
  call i64 @{IN_LANES}.body(ptr %own, i64 %own.row, {shape.columns()})
  %next = add nuw nsw i64 %lane, 1
  %more = icmp ult i64 %next, {shape.lanes}
  br i1 %more, label %{LANE_LOOP}, label %end, !llvm.loop !0
end:
  ret i64 0"""


def blocks(shape: Shape) -> str:
    """Steps whole blocks, then restarts the copies that had ended. If they must stay so, goes singly."""
    lanes, line = shape.lanes, CACHE_LINE // WORD_BYTES
    # The processor's own prefetcher loses track of so many short runs, and a large batch would wait.
    prefetch = "".join(
        f"  %ahead{at} = getelementptr i64, ptr %record, i64 {shape.words * lanes + at}\n"
        f"  call void @llvm.prefetch.p0(ptr %ahead{at}, i32 1, i32 3, i32 1)\n"
        for word in shape.hot_words
        for at in range(word * lanes, (word + 1) * lanes, line)
    )
    return f"""define internal i64 @blocks(
    i1 %restarts, ptr %words, i64 %first, i64 %end, ptr %table) {PREFERENCES} {{
start:
  br label %test
test:
  %row = phi i64 [%first, %start], [%next, %sum.up]
  %statuses = phi <{lanes} x i64> [zeroinitializer, %start], [%so.far, %sum.up]
  %more = icmp slt i64 %row, %end
  br i1 %more, label %each, label %done
each:
  %record = getelementptr inbounds [{shape.words} x i64], ptr %words, i64 %row
  %status = getelementptr inbounds i64, ptr %record, i64 {shape.status_word * lanes}
  %before = load <{lanes} x i64>, ptr %status, align 8
  %had.ended = icmp ne <{lanes} x i64> %before, zeroinitializer
  %ended.bits = bitcast <{lanes} x i1> %had.ended to i{lanes}
  %next = add nsw i64 %row, {lanes}
  %all.run = icmp eq i{lanes} %ended.bits, 0
  %together = or i1 %all.run, %restarts
  br i1 %together, label %in.lanes, label %singly
singly:
  call i64 @copies(i64 {Op.STEP:d}, i1 false, ptr %words, ptr null, i64 %row, i64 %next, ptr %table)
  br label %sum.up
in.lanes:
{prefetch}  call i64 @block(ptr %record, i64 %row, ptr %table)
  br label %pending
pending:
  %left = phi i{lanes} [%ended.bits, %in.lanes], [%fewer, %restart]
  %any = icmp ne i{lanes} %left, 0
  br i1 %any, label %restart, label %sum.up
restart:
  %lowest = call i{lanes} @llvm.cttz.i{lanes}(i{lanes} %left, i1 true)
  %lane = zext i{lanes} %lowest to i64
  %own = getelementptr inbounds i64, ptr %record, i64 %lane
  %own.row = add i64 %row, %lane
  %restarted = call i64 @{RESTART}(ptr %own, i64 %own.row, ptr %table)
  %less = sub i{lanes} %left, 1
  %fewer = and i{lanes} %left, %less
  %interrupted = icmp eq i64 %restarted, {Status.NEEDS_RESET:d}
  br i1 %interrupted, label %stop, label %pending
sum.up:
  %after = load <{lanes} x i64>, ptr %status, align 8
  %so.far = or <{lanes} x i64> %statuses, %after
  br label %test
done:
  %all = call i64 @llvm.vector.reduce.or.v{lanes}i64(<{lanes} x i64> %statuses)
  %result = call i64 @result_of(i64 %all)
  ret i64 %result
stop:
  ret i64 {INTERRUPTED}
}}
!0 = distinct !{{!0, !1, !2}}
!1 = !{{!"llvm.loop.unroll.disable"}}
!2 = !{{!"llvm.loop.interleave.count", i32 {INTERLEAVED_VECTORS}}}"""
