"""The LLVM IR around the compiled glue: loops over copies, and an entry point that Python calls directly."""

import math
from collections.abc import Container

from luban.engine.blueprint import Blueprint
from luban.engine.glue import Op
from luban.engine.layout import WORD_BYTES
from luban.engine.root import FIRST_LOCAL, Status
from luban.engine.runner import END_ROW, FIRST_ROW, FLAGS, OP, Flag, Result

SITE_BITS = 18  # a failed copy's status holds the site, and above it the address of the exception
ALIGNMENT_BITS = 3
FIRST_SITE = 2  # a rule returns 0 for success and 1 for a failure outside the author's lines
LANE_LOOP = "each.lane"  # this label is gone from the optimised code if the loop was vectorised
INTERRUPTED = 8
INTERLEAVED_VECTORS = 2  # a step is one long chain of dependent instructions; two overlap
CACHE_LINE = 64
RETURNED_NONE, PYTHON_ERROR = -2, -1  # Numba's return codes
ARRAY_DATA = object.__basicsize__  # where an ndarray keeps the address of its data
RESTART, IN_LANES = "restart", "lane"


class Driver:
    def __init__(self, plan: Blueprint, symbols: dict[Op, str], accepts: str, lanes: int) -> None:
        self.lanes, self.accepts = lanes, accepts
        self.words = plan.record.dtype.itemsize // WORD_BYTES
        self.status_word = plan.record.members["_status"].offset // WORD_BYTES
        self.row_bytes = [
            math.prod(column.shape) * column.dtype.itemsize for column in (*plan.inputs, *plan.outputs)
        ]
        self.outputs = dict(enumerate(plan.outputs, start=len(plan.inputs)))
        self.episodic_words = plan.record.episodic_bytes // WORD_BYTES
        members = plan.record.members
        self.hot_words = [
            *range(members["turn"].offset // WORD_BYTES),
            members[FIRST_LOCAL].offset // WORD_BYTES,
        ]
        self.hot_words += range(
            self.episodic_words, members[f"_low_{next(iter(plan.settings))}"].offset // WORD_BYTES
        )
        self.ops = [*symbols, Op.RESTART]
        self.sequences = {op.name.lower(): [symbol] for op, symbol in symbols.items()}
        self.sequences[RESTART] = [symbols[Op.START], symbols[Op.OPEN]]

    def text(self) -> str:
        parts = [
            f'declare i32 @"{symbol}"(ptr, ptr, ptr, ptr)'
            for (symbol, *more) in self.sequences.values()
            if not more
        ]
        parts.append(f'declare i32 @"{self.accepts}"(ptr, ptr, ptr)')
        for name, symbols in self.sequences.items():
            parts += [self._body(name, symbols), self._on_columns(name, self._one(name))]
        parts += [self._check(), self._copies(), self._entry(), PYTHON_API]
        if self.lanes > 1:
            parts += [
                self._body(IN_LANES, self.sequences["step"]),
                self._on_columns("block", self._lane_loop()),
            ]
            parts.append(self._blocks())
        return "\n".join(parts)

    def _columns(self, attributes: str = "") -> str:
        return ", ".join(f"ptr {attributes} %column{i}" for i in range(len(self.row_bytes)))

    def _row(self, staged: Container[int] = ()) -> str:
        """Fills `%io` with the address of `%row` in each column, or of its stand-in."""
        return "\n".join(
            f"""  %cell{i} = getelementptr inbounds [{size} x i8], ptr %column{i}, i64 %row
  %slot{i} = getelementptr inbounds ptr, ptr %io, i64 {i}
  store ptr %{"staged" if i in staged else "cell"}{i}, ptr %slot{i}"""
            for i, size in enumerate(self.row_bytes)
        )

    def _gather_and_scatter(self, name: str) -> tuple[str, str]:
        """Moves a record between its block and a local copy, which LLVM keeps in registers."""
        gather = scatter = ""
        for i in range(self.words * (self.lanes > 1)):
            gather += f"""  %home{i} = getelementptr inbounds i64, ptr %record, i64 {i * self.lanes}
  %local{i} = getelementptr inbounds i64, ptr %gathered, i64 {i}
  %before{i} = load i64, ptr %home{i}
  store i64 %before{i}, ptr %local{i}\n"""
            is_kept = name == IN_LANES and i >= self.episodic_words
            scatter += f"""  %after{i} = load i64, ptr %local{i}
  %chosen{i} = select i1 {"%had.ended" if is_kept else "false"}, i64 %before{i}, i64 %after{i}
  store i64 %chosen{i}, ptr %home{i}\n"""
        if name != IN_LANES:
            return gather, scatter
        # A copy that has ended steps along with the rest. Its restart then overwrites all but the kept words.
        gather += f"  %had.ended = icmp ne i64 %before{self.status_word}, 0\n  store i64 0, ptr %status\n"
        # A failure skips the outputs. Staged, they are stored either way, and need no masked stores.
        for i, column in self.outputs.items():
            item = {"f8": "double", "f4": "float"}.get(column.dtype.str[1:], f"i{8 * column.dtype.itemsize}")
            for j in range(math.prod(column.shape)):
                gather += f"""  %from{i}.{j} = getelementptr inbounds {item}, ptr %staged{i}, i64 {j}
  store {item} zeroinitializer, ptr %from{i}.{j}\n"""
                scatter += f"""  %to{i}.{j} = getelementptr inbounds {item}, ptr %cell{i}, i64 {j}
  %item{i}.{j} = load {item}, ptr %from{i}.{j}
  store {item} %item{i}.{j}, ptr %to{i}.{j}\n"""
        return gather, scatter

    def _body(self, name: str, symbols: list[str]) -> str:
        """Runs glue on one copy and gives its status."""
        env = "%record" if self.lanes == 1 else "%gathered"
        gather, scatter = self._gather_and_scatter(name)
        staged = self.outputs if name == IN_LANES else {}
        stages = "".join(f"  %staged{i} = alloca [{self.row_bytes[i]} x i8], align 8\n" for i in staged)
        calls = "".join(
            f"""call{i}:
  %code{i} = call i32 @"{symbol}"(ptr %result, ptr %exception, ptr {env}, ptr %io)
  switch i32 %code{i}, label %failed [i32 0, label %call{i + 1}  i32 {RETURNED_NONE}, label %call{i + 1}]\n"""
            for i, symbol in enumerate(symbols)
        )
        return f"""define internal i64 @{name}.body(ptr %record, i64 %row, {self._columns()}) alwaysinline {{
  %io = alloca [{len(self.row_bytes)} x ptr]
  %gathered = alloca [{self.words * (self.lanes > 1)} x i64]
  %result = alloca ptr
  %exception = alloca ptr
  %status = getelementptr inbounds i64, ptr {env}, i64 {self.status_word}
{stages}{self._row(staged)}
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

    def _one(self, name: str) -> str:
        return (
            f"  %status = call i64 @{name}.body(ptr %record, i64 %row, {self._columns()})\n  ret i64 %status"
        )

    def _lane_loop(self) -> str:
        return f"""start:
  br label %{LANE_LOOP}
{LANE_LOOP}:
  %lane = phi i64 [0, %start], [%next, %{LANE_LOOP}]
  %own = getelementptr inbounds i64, ptr %record, i64 %lane
  %own.row = add nsw i64 %row, %lane
  call i64 @{IN_LANES}.body(ptr %own, i64 %own.row, {self._columns()})
  %next = add nuw nsw i64 %lane, 1
  %more = icmp ult i64 %next, {self.lanes}
  br i1 %more, label %{LANE_LOOP}, label %end, !llvm.loop !0
end:
  ret i64 0"""

    def _loads(self) -> str:
        return "\n".join(
            f"  %entry{i} = getelementptr inbounds ptr, ptr %table, i64 {i}\n  %column{i} = load ptr, ptr %entry{i}"
            for i in range(len(self.row_bytes))
        )

    def _on_columns(self, name: str, body: str) -> str:
        """A function of a table of columns. The inner one tells LLVM that no two arrays overlap."""
        return f"""define internal i64 @{name}.apart(ptr noalias %record, i64 %row, {self._columns("noalias")}) {PREFERENCES} {{
{body}
}}
define internal i64 @{name}(ptr %record, i64 %row, ptr %table) noinline {PREFERENCES} {{
{self._loads()}
  %status = call i64 @{name}.apart(ptr %record, i64 %row, {self._columns()})
  ret i64 %status
}}"""

    def _check(self) -> str:
        return f"""define internal i1 @check(i64 %first, i64 %end, ptr %table) {PREFERENCES} {{
start:
  %io = alloca [{len(self.row_bytes)} x ptr]
  %result = alloca i8
  %exception = alloca ptr
{self._loads()}
  br label %each
each:
  %row = phi i64 [%first, %start], [%next, %each]
  %wrong = phi i64 [0, %start], [%any.wrong, %each]
{self._row()}
  call i32 @"{self.accepts}"(ptr %result, ptr %exception, ptr %io)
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

    def _copies(self) -> str:
        """Runs an operation on copies one at a time."""
        names = [op.name.lower() for op in self.ops]
        cases = " ".join(f"i64 {op:d}, label %on.{op.name.lower()}" for op in self.ops)
        calls = "".join(
            f"on.{name}:\n  %after.{name} = call i64 @{name}(ptr %record, i64 %row, ptr %table)\n  br label %ran\n"
            for name in names
        )
        return f"""define internal i64 @copies(i64 %op, i1 %restarts, ptr %words, ptr %ids, i64 %first, i64 %end, ptr %table) {{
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
  %block = udiv i64 %copy, {self.lanes}
  %lane = urem i64 %copy, {self.lanes}
  %record = getelementptr inbounds [{self.words * self.lanes} x i64], ptr %words, i64 %block, i64 %lane
  %status = getelementptr inbounds i64, ptr %record, i64 {self.status_word * self.lanes}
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

    def _blocks(self) -> str:
        """Steps whole blocks, then restarts the copies that had ended. Ended copies that must stay so go singly."""
        lanes, line = self.lanes, CACHE_LINE // WORD_BYTES
        # The processor's own prefetcher loses track of so many short runs, and a large batch then waits on memory.
        prefetch = "".join(
            f"  %ahead{at} = getelementptr i64, ptr %record, i64 {self.words * lanes + at}\n"
            f"  call void @llvm.prefetch.p0(ptr %ahead{at}, i32 1, i32 3, i32 1)\n"
            for word in self.hot_words
            for at in range(word * lanes, (word + 1) * lanes, line)
        )
        return f"""define internal i64 @blocks(i1 %restarts, ptr %words, i64 %first, i64 %end, ptr %table) {PREFERENCES} {{
start:
  br label %test
test:
  %row = phi i64 [%first, %start], [%next, %sum.up]
  %statuses = phi <{lanes} x i64> [zeroinitializer, %start], [%so.far, %sum.up]
  %more = icmp slt i64 %row, %end
  br i1 %more, label %each, label %done
each:
  %record = getelementptr inbounds [{self.words} x i64], ptr %words, i64 %row
  %status = getelementptr inbounds i64, ptr %record, i64 {self.status_word * lanes}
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

    def _entry(self) -> str:
        """A `METH_FASTCALL` function whose `self` is None, so that an absent array can be told."""
        count = 3 + len(self.row_bytes)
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
        if self.lanes > 1:
            in_blocks = f"""  %is.step = icmp eq i64 %op, {Op.STEP:d}
  %is.all = icmp eq ptr %ids, null
  %fits = and i1 %is.step, %is.all
  %whole = and i64 %end, {-self.lanes}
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


PREFERENCES = '"prefer-vector-width"="512"'
PYTHON_API = """
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyErr_Occurred()
declare ptr @PyLong_FromLongLong(i64)
"""
