"""`luban.check` and `luban.assert_healthy`."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import psutil

from luban.adapters.targets.portable import Portable
from luban.doctor.catalogue import find_rule
from luban.doctor.process.job import Assignment
from luban.doctor.process.supervisor import Progress, supervise
from luban.doctor.report import Report
from luban.errors import InputError

BUDGET = 60.0


def check(
    target: Any,
    settings: Mapping[str, Any] | None = None,
    *,
    action_space: Any = None,
    ignore: Iterable[str] = (),
    budget: float = BUDGET,
    memory_gb: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Report:
    """Examine an env in a child process. This runs its code, with your permissions.

    `target` is anything that `luban check` takes, a class, a function that returns an env, or an instance.
    `budget` bounds the seconds spent on a slow env; what does not fit is listed as unfinished. `memory_gb`
    is where the env is stopped: by default half of the machine's memory, and at most 8.
    `seed` picks other episodes.
    """
    ignored = frozenset(find_rule(name).name for name in ([ignore] if isinstance(ignore, str) else ignore))
    memory_gb = min(8.0, psutil.virtual_memory().total / 2e9) if memory_gb is None else memory_gb
    for name, value in (("budget", budget), ("memory limit", memory_gb)):
        if not 0 < value < math.inf:
            raise InputError(f"the {name} must be a positive number, not {value!r}")
    if not 0 <= seed < 20_000:
        raise InputError(f"the seed must be from 0 to 19,999, not {seed!r}")
    declared = {} if action_space is None else {"action_space": action_space}
    portable = Portable(target, {**(settings or {}), **declared})
    patience = min(max(budget / 3, 2.0), 600.0)
    job = Assignment(portable, budget, patience, seed, ignored)
    report = supervise(job, memory_gb * 1e9, progress)
    report.target = portable.name.removeprefix("__main__:")
    return report


def assert_healthy(target: Any, settings: Mapping[str, Any] | None = None, **options: Any) -> Report:
    """Raise AssertionError, with the report, if `check` finds an error or a warning, or does not finish."""
    __tracebackhide__ = True
    report = check(target, settings, **options)
    if report.problems or report.unfinished:
        raise AssertionError(f"\n{report}")
    return report
