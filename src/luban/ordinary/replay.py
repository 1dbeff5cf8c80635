"""Plays a new build beside the original env, on the same seeds and actions, before anyone relies on it."""

import contextlib
import io
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import numpy as np

from luban.compiler.emitting.module import Place
from luban.compiler.memory.layout import WORD, Copy
from luban.ordinary.build import Build
from luban.ordinary.copies import Copies
from luban.ordinary.refusals import StaysInPython, because
from luban.ordinary.twins import Twin
from luban.ordinary.vector import CompiledVectorEnv

COPIES, MOST_STEPS, FEWEST_STEPS, SECONDS = 2, 600, 40, 0.5
LARGEST_SHARE_OF_EXITS = 0.05
TOLERANCE = 1e-6


def difference(ours: Any, theirs: Any, name: str) -> str | None:
    if isinstance(theirs, dict | tuple | list):
        keys = list(theirs) if isinstance(theirs, dict) else range(len(theirs))
        if (
            not isinstance(ours, type(theirs))
            or len(ours) != len(theirs)
            or (isinstance(ours, dict) and ours.keys() != theirs.keys())  # type: ignore[union-attr]
        ):
            return f"{name} is {ours!r:.60}, and in Python {theirs!r:.60}"
        return next(
            filter(None, (difference(ours[key], theirs[key], f"{name}[{key!r}]") for key in keys)), None
        )
    a, b = np.asarray(ours), np.asarray(theirs)
    if a.shape == b.shape and a.dtype == b.dtype:
        if a.dtype == object and a.ndim:
            return difference(a.tolist(), b.tolist(), name)
        if a.tobytes() == b.tobytes():
            return None
        if (
            np.allclose(a, b, TOLERANCE, 1e-12, equal_nan=True)
            if a.dtype.kind == "f"
            else np.array_equal(a, b)
        ):
            return None
    return f"{name} is {ours!r:.60}, and in Python {theirs!r:.60}"


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        yield


def _outcome(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    try:
        return call(*arguments, **keywords)
    except Exception as error:
        return error


class _Pair:
    def __init__(self, build: Build, factory: Callable[[], Any]) -> None:
        batches = [Copies(build, COPIES, factory) for _ in range(2)]
        self.compiled, self.original = (CompiledVectorEnv(copies, factory) for copies in batches)
        for row in range(COPIES):
            batches[0].adopt(row, Twin(factory()))
            batches[0].twin(row).is_borrowed = True
            batches[1].twins[row] = batches[0].twins[row]
        batches[1].is_compiled = False
        batches[1].records[:, Copy.ENTROPY // WORD] = batches[0].records[:, Copy.ENTROPY // WORD]
        self.has_clock = not build.program.module.is_repeatable
        for side in self.compiled, self.original:
            side._review = lambda: None  # type: ignore[method-assign]

    def both(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        theirs, ours = (
            _outcome(getattr(side, name), *deepcopy(arguments), **keywords)
            for side in (self.original, self.compiled)
        )
        if isinstance(theirs, Exception) or isinstance(ours, Exception):
            found = (
                None if type(ours) is type(theirs) else f"it gives {ours!r:.80}, and Python {theirs!r:.80}"
            )
        else:
            names = ("the observation", "the reward", "terminated", "truncated")[: len(theirs) - 1] + (
                "info",
            ) * (not self.has_clock)
            found = next(filter(None, map(difference, ours, theirs, names)), None)
        if found:
            raise because(f"a replay of the compiled {name} differs from the original: {found}")
        return theirs


def replay(build: Build, factory: Callable[[], Any]) -> tuple[Counter[Place], int]:
    """Gives the places where steps left to Python, and the number of steps."""
    with quietly():
        pair, deadline, steps = _Pair(build, factory), time.perf_counter() + SECONDS, 0
        space = deepcopy(pair.compiled.action_space)
        space.seed(0)
        result, exits = pair.both("reset", seed=0), pair.compiled.copies.exits
        while steps < FEWEST_STEPS or (steps < MOST_STEPS and time.perf_counter() < deadline):
            result, steps = pair.both("step", space.sample()), steps + 1
            if isinstance(result, Exception):
                pair.both("reset", seed=steps)
            elif (ended := result[2] | result[3]).any() and not (
                build.job.resets_next or build.job.resets_at_once
            ):
                pair.both("reset", options={"reset_mask": ended})
            if exits.total() > LARGEST_SHARE_OF_EXITS * COPIES * MOST_STEPS:
                break
        for side in pair.compiled, pair.original:
            with contextlib.suppress(Exception):  # the user meets a broken `close` when they call it
                side.close()
    if exits.total() > LARGEST_SHARE_OF_EXITS * COPIES * steps + COPIES:
        guard = "many steps meet a case here that is left to Python, such as a whole number beyond 64 bits"
        causes = [place._replace(reason=place.reason or guard) for place, _ in exits.most_common()]
        raise StaysInPython(*dict.fromkeys([*causes, *build.program.unsupported]))
    return exits, COPIES * steps
