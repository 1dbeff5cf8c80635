"""Runs the examination in a child process, and cleans up whatever happens there."""

import json
import os
import pickle
import re
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from luban.doctor.inspection.source import Source, SourceLine
from luban.doctor.process import job as files
from luban.doctor.process.job import COMPILE_SECONDS, Assignment, Death
from luban.doctor.process.journal import Journal
from luban.doctor.report import Report
from luban.errors import InputError
from luban.processes import start_child
from luban.render.window import NO_DEVICES

Progress = Callable[[str, float, int], None]  # what is being done, the share done, the steps so far

MOST_DEATHS = 4
MOST_OUTPUT = 20_000_000  # bytes kept on disk
OFF_SCREEN = {
    **NO_DEVICES,
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    "MPLBACKEND": "Agg",
    "QT_QPA_PLATFORM": "offscreen",
    "PYTHONIOENCODING": "utf-8",
    "PYTHONHASHSEED": "0",
    "OPENBLAS_NUM_THREADS": "1",
}


def supervise(job: Assignment, memory_limit: float, progress: Progress | None) -> Report:
    """Examine in one process, and in a second beside it if the first finds the env slow."""
    started, cancelled = time.monotonic(), threading.Event()
    seconds: list[Future[Report]] = []
    with ThreadPoolExecutor(1) as pool:

        def watch_second(_: Journal) -> None:
            if cancelled.is_set():
                raise CancelledError

        def watch_first(journal: Journal) -> None:
            if progress:
                progress(*journal.probe[1:], journal.steps)
            if journal.wants_second and not seconds:
                other = replace(job, is_second=True, deaths=[], seconds=0.95 * job.seconds)
                seconds.append(pool.submit(_see_through, other, memory_limit, watch_second))

        try:
            report = _see_through(job, memory_limit, watch_first)
            for second in seconds:
                with suppress(InputError):  # its rules then stay listed as unfinished
                    report.take_in(second.result())
        finally:
            cancelled.set()
    report.seconds = round(time.monotonic() - started, 2)
    return report


def _see_through(job: Assignment, memory_limit: float, watch: Callable[[Journal], None]) -> Report:
    """Each time the env kills its process, start again and go round the fatal call."""
    started, budget = time.monotonic(), job.seconds
    while True:
        with tempfile.TemporaryDirectory(prefix="luban-check-", ignore_cleanup_errors=True) as folder:
            result = Child(job, Path(folder), memory_limit).wait(watch)
        if isinstance(result, Report):
            return result
        if result.probe == "intake" or len(job.deaths) == MOST_DEATHS:
            doing = {"loading": "loading it", "checking": "starting"}.get(result.call, f"its {result.call}")
            own = [SourceLine(file, line) for file, line in result.stack if Source([]).is_own(file)]
            where = "".join(f"\n  {place.file}:{place.line} | {place.code}" for place in own[::-1][:4])
            said = f"\nIts last output:\n{result.output[-600:]}" if result.output else ""
            raise InputError(f"cannot check the env: {doing} {result.cause}{where}{said}")
        job.deaths.append(result)
        job.seconds = max(budget - (time.monotonic() - started), budget / 3)


class Child:
    def __init__(self, job: Assignment, folder: Path, memory_limit: float) -> None:
        self.job, self.folder, self.memory_limit = job, folder, memory_limit
        (folder / files.JOB).write_bytes(pickle.dumps(job))
        (folder / files.SCRATCH).mkdir()
        self.journal = Journal(folder / files.JOURNAL, create=True)
        variables = {name: value for name, value in os.environ.items() if not name.endswith("DISPLAY")}
        with (folder / files.OUTPUT).open("ab") as output:
            self.process = start_child(
                "luban.doctor.process.child",
                folder,
                stdout=output,
                stderr=output,
                env=variables | OFF_SCREEN | {"TMPDIR": str(folder / files.SCRATCH)},
                start_new_session=True,
            )
        self.head = psutil.Process(self.process.pid)
        self.family: set[psutil.Process] = set()

    def wait(self, watch: Callable[[Journal], None]) -> Report | Death:
        try:
            cause = self._watch(watch)
        finally:
            self._kill()
        if cause is not None:
            stack = re.findall(r'File "(.+)", line (\d+)', self._read(files.STACK))
            probe, place = self.journal.probe[0], [(file, int(line)) for file, line in stack]
            output = self._read(files.OUTPUT, 2000)
            return Death(
                self.journal.call, self.journal.count, probe, cause, place, *self.journal.episode(), output
            )
        result = json.loads((self.folder / files.REPORT).read_bytes())
        if "error" in result:
            raise InputError(result["error"])
        report = Report.from_dict(result)
        report.output = self._read(files.OUTPUT, 2000)
        return report

    def _watch(self, watch: Callable[[Journal], None]) -> str | None:
        """Wait for the report; give the cause of death if none comes."""
        # The child keeps its own time. This is for an env that disarms its watchdog or stops the process.
        moved, calls, next_census = time.monotonic(), -1, 0.0
        while not (self.folder / files.REPORT).exists():
            now = time.monotonic()
            if (code := self.process.poll()) is not None:
                return self._cause(code)
            if calls != self.journal.count:
                moved, calls = now, self.journal.count
            if now - moved > 4 * max(self.job.patience, 10) + COMPILE_SECONDS * (
                self.journal.call == "constructor"
            ):
                return f"hangs: it had not returned after {now - moved:.0f} s"
            if now > next_census:
                next_census = now + 0.5
                self._census()
            if (used := self._memory()) > self.memory_limit:
                return (
                    f"takes the process to {used / 1e9:.1f} GB of memory, past "
                    f"the limit of {self.memory_limit / 1e9:.1f} GB"
                )
            if (self.folder / files.OUTPUT).stat().st_size > MOST_OUTPUT:
                os.truncate(self.folder / files.OUTPUT, 0)
            watch(self.journal)
            time.sleep(0.02)
        return None

    def _cause(self, code: int) -> str:
        if self._read(files.STACK).startswith("Timeout"):
            wait = re.search(r"\((\d+):(\d+):(\d+)", self._read(files.STACK))
            seconds = (
                sum(int(part) * unit for part, unit in zip(wait.groups(), (3600, 60, 1), strict=True))
                if wait
                else 0
            )
            return f"hangs: it had not returned after {seconds} s"
        return f"ends the process with {signal.Signals(-code).name if code < 0 else f'exit code {code}'}"

    def _census(self) -> None:
        with suppress(psutil.Error):
            self.family = {member for member in self.family if member.is_running()}
            self.family.update(self.head.children(recursive=True))

    def _memory(self) -> int:
        """Of the largest process: a sum would count the pages that forks share many times over."""
        sizes = [0]
        for member in (self.head, *list(self.family)[:16]):
            with suppress(psutil.Error):
                sizes.append(member.memory_info().rss)
        return max(sizes)

    def _kill(self) -> None:
        self._census()
        with suppress(OSError, AttributeError):  # already gone, or no process groups on this system
            os.killpg(self.process.pid, signal.SIGKILL)
        for member in (self.head, *self.family):
            with suppress(psutil.Error):
                member.kill()
        self.process.communicate()

    def _read(self, name: str, last: int = 100_000) -> str:
        path = self.folder / name
        if not path.exists():
            return ""
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - last))
            return file.read().decode(errors="replace").strip()
