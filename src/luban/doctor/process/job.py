"""What the supervising process asks of the child, and the files through which they talk."""

from dataclasses import dataclass, field
from typing import Any

from luban.adapters.targets.portable import Portable

JOB, JOURNAL, REPORT, OUTPUT, STACK, SCRATCH = "job", "journal", "report.json", "output", "stack", "scratch"
COMPILE_SECONDS = 600  # the longest wait for a Luban class to compile

# Each probe, in the order they run, with what it does and its share of the time.
PROBES = {
    "intake": ("loading", 0),
    "vector": ("stepping a batch", 3),
    "explore": ("exploring", 30),
    "seeding": ("trying seeds", 8),
    "leaks": ("replaying episodes", 7),
    "sharing": ("running two instances", 4),
    "resources": ("closing", 3),
    "copying": ("copying", 4),
    "rendering": ("rendering", 6),
    "anatomy": ("tracing the observation", 8),
    "memory": ("weighing memory", 5),
    "search": ("gaming the reward", 16),
    "influence": ("varying actions", 6),
}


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
    deaths: list[Death] = field(default_factory=list)
