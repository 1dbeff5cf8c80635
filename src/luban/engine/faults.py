"""Turns a failure inside one copy, or a refused action, into an error that names the cause."""

import numpy as np

from luban.engine.contract import Failure
from luban.engine.declared.blueprint import Blueprint
from luban.engine.declared.glue.reports import FLOAT32_MAX
from luban.engine.declared.glue.support import NotFinite, ReturnedValue
from luban.engine.memory.storage import Storage
from luban.errors import DefinitionError, InputError
from luban.model.declarations import mistake_in, place

INSTEAD_OF_RETURNING = {
    "reset": "assign the fields",
    "step": "assign the reward terms, and call self.finish() to end the episode",
    "redraw_hidden": "assign the fields",
    "observe": "assign the observed fields",
    "legal": "set the flags of illegal actions to False, as mask[2] = False",
}


def error_for(failures: dict[int, Failure], blueprint: Blueprint, storage: Storage) -> BaseException:
    """The first copy's exception, with its own type. `failed_copies` lists all that need a reset."""
    index, failure = min(failures.items())
    where = f"{place(*failure.place)}\n" if failure.place else ""
    error: BaseException
    if failure.kind is ReturnedValue:
        advice = INSTEAD_OF_RETURNING.get(failure.message, "fill in its `action` parameter")
        error = mistake_in(
            blueprint.cls, failure.message, f"{failure.message} must not return a value; {advice}"
        )
    elif failure.kind is DefinitionError:
        error = DefinitionError(where + failure.message)
    else:
        kind, message = failure.kind, failure.message or failure.kind.__name__
        if kind is NotFinite:
            kind, message = FloatingPointError, _not_finite(blueprint, storage, index)
        others = f" (and {len(failures) - 1:,} more)" if len(failures) > 1 else ""
        if kind.__module__.startswith("numpy"):  # these word their message from attributes
            kind = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        error = kind.__new__(kind)
        error.args = (f"{blueprint.cls.__name__}, copy {index}{others}: {message}\n{where}".rstrip(),)
    error.failed_copies = sorted(failures)  # type: ignore[attr-defined]
    error.__cause__ = None if failure.kind in (NotFinite, ReturnedValue) else failure.cause
    return error


def _not_finite(blueprint: Blueprint, storage: Storage, index: int) -> str:
    suspects = [
        (
            sensor.name,
            f"the observed field {sensor.name}",
            np.inf if np.isfinite(sensor.bounds).all() else FLOAT32_MAX,
        )
        for sensor in blueprint.observation.sensors
    ]
    suspects += [(term, f"the reward term {term}", np.inf) for term in blueprint.terms]
    suspects += [(name, "potential()", np.inf) for name in ("_potential", "_shaped") if blueprint.shaped]
    for path, described, limit in suspects:
        values = storage.get(path, np.array([index]))[0].astype(float)
        if len(wrong := np.argwhere(~(np.abs(np.atleast_1d(values)) < limit))):
            at = wrong[0].tolist()
            return f"{described}{at if values.ndim else ''} is {np.atleast_1d(values)[tuple(at)]}"
    return "the reward is not finite: a term times its weight overflowed"


def refusal(
    blueprint: Blueprint, choices: np.ndarray | None, controls: np.ndarray | None, ids: np.ndarray | None
) -> InputError:
    """Names the first action that the engine would not take."""
    heads = blueprint.action.heads
    discrete = [head for head in heads if head.discrete]
    tests = []
    if choices is not None and discrete:
        values = choices.reshape(len(choices), *blueprint.lead, -1)
        rules = [f"{head.name} must be from 0 to {head.size - 1}" for head in discrete]
        tests.append((values, (values < 0) | (values >= [head.size for head in discrete]), rules))
    if controls is not None:
        rules = [
            f"{head.name} must be a finite number"
            for head in heads
            if not head.discrete
            for _ in range(head.size)
        ]
        tests.append((controls, ~np.isfinite(controls), rules))
    values, wrong, rules = next(test for test in tests if test[1].any())
    row, *seat, number = at = np.argwhere(wrong)[0]
    whose = f"copy {row if ids is None else ids[row]}" + "".join(f", seat {each}" for each in seat)
    return InputError(f"{whose}: {rules[number]}, not {values[tuple(at)]}. No copy has moved")
