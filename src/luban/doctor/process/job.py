"""What the supervising process asks of the child, and the files through which they talk."""

from dataclasses import dataclass, field
from typing import Any

from luban.adapters.targets.portable import Portable

JOB, JOURNAL, REPORT, OUTPUT, STACK, SCRATCH = "job", "journal", "report.json", "output", "stack", "scratch"
COMPILE_SECONDS = 600  # the longest wait for a Luban class to compile


@dataclass
class Death:
    """How an earlier child ended, so that the next can report it and go round it."""

    call: str
    count: int  # the number of the fatal call
    probe: str
    cause: str  # "hangs for 20 s", "ends the process with SIGSEGV", ...
    stack: list[tuple[str, int]]  # innermost first
    seed: int | None
    actions: list[Any] | None
    output: str


@dataclass
class Assignment:
    target: Portable
    seconds: float
    patience: float
    seed: int
    ignore: frozenset[str]
    is_second: bool = False  # it takes the probes that the first process of a slow env hands over
    deaths: list[Death] = field(default_factory=list)
