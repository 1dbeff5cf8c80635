"""`luban.check` and `luban.assert_healthy`."""

import math
import os
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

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
    portable, title = _portable(os.fspath(target) if isinstance(target, Path) else target)
    try:
        packed = cloudpickle.dumps((portable, dict(settings or {}), action_space))
    except Exception as error:
        raise InputError(
            f"cannot send the env to a child process ({error}); pass its class, or a function that builds it"
        ) from error
    patience = min(max(budget / 3, 2.0), 600.0)
    job = Assignment(packed, sys.path, _unimportable(target), budget, patience, seed, ignored)
    report = supervise(job, memory_gb * 1e9, progress)
    report.target = title or report.target
    return report


def assert_healthy(target: Any, settings: Mapping[str, Any] | None = None, **options: Any) -> Report:
    """Raise AssertionError, with the report, if `check` finds an error or a warning, or does not finish."""
    __tracebackhide__ = True
    report = check(target, settings, **options)
    if report.problems or report.unfinished:
        raise AssertionError(f"\n{report}")
    return report


def _portable(target: Any) -> tuple[Any, str | None]:
    """The target in a form that means the same in a new process, and its name."""
    if isinstance(target, str):
        # An id registered by the running program is unknown there, so its spec goes along.
        spec = sys.modules["gymnasium"].registry.get(target) if "gymnasium" in sys.modules else None
        return (target if spec is None else _Registering(spec)), target
    if isinstance(target, type) or not hasattr(target, "step"):
        if not callable(target) and not hasattr(target, "creator"):
            raise InputError(f"cannot check a {type(target).__name__}; give an id, a class or a function")
        in_script = getattr(target, "__module__", None) == "__main__"  # the child has another __main__
        return target, getattr(target, "__qualname__", None) if in_script else None
    # An instance stands for its recipe where it has one, since a copy may lose settings.
    spec = getattr(target, "spec", None)
    if spec is not None and spec.entry_point and not spec.additional_wrappers:
        return _Registering(spec), spec.id
    return _Copies(target), type(getattr(target, "unwrapped", target)).__name__


def _register(spec: Any) -> str:
    import gymnasium

    gymnasium.registry[spec.id] = spec
    return spec.id


class _Registering:
    """Unpickles as the id of a spec, having registered it."""

    def __init__(self, spec: Any) -> None:
        self.spec = spec

    def __reduce__(self) -> tuple[Any, ...]:
        return _register, (self.spec,)


def _copy_of(frozen: bytes, render_mode: str | None = None) -> Any:
    env = cloudpickle.loads(frozen)
    if render_mode:
        getattr(env, "unwrapped", env).render_mode = render_mode
    return env


class _Copies:
    """Unpickles as a function that makes copies of an instance."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (_copy_of, cloudpickle.dumps(self.env))


def _unimportable(target: Any) -> dict[str, str]:
    """The target's module and its file, if it was loaded from outside the import path, as test files are."""
    if isinstance(target, str) and "gymnasium" in sys.modules and target in sys.modules["gymnasium"].registry:
        target = sys.modules["gymnasium"].registry[target].entry_point
    while not isinstance(target, type) and (
        inner := getattr(target, "func", None) or getattr(target, "creator", None)
    ):
        target = inner
    target = target if isinstance(target, type) else getattr(target, "unwrapped", target)
    name = getattr(target, "__module__", None) or "__main__"
    file = getattr(sys.modules.get(name), "__file__", None)
    if name == "__main__" or not file:
        return {}
    top = name.partition(".")[0]
    finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
    return {} if any(finder.find_spec(top, None) for finder in finders) else {name: file}
