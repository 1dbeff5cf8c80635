"""Turns what a caller passes as actions and copy numbers into the arrays that a runner reads."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from luban.engine.declared.blueprint import Blueprint
from luban.errors import InputError

Columns = tuple[np.ndarray | None, np.ndarray | None]  # choices and controls


def action_columns(blueprint: Blueprint, actions: Any, rows: tuple[int, ...]) -> Columns:
    """Checks shapes and types; the runner checks the values. `rows` is () for one copy's action."""
    layout, lead = blueprint.action, (*rows, *blueprint.lead)
    if not layout.mixed:
        column = blueprint.inputs[0 if layout.heads[0].discrete else 1]
        array = _numbers("the action", actions, (*rows, *column.shape), column.dtype)
        return (array, None) if layout.heads[0].discrete else (None, array)
    names = [head.name for head in layout.heads]
    if not isinstance(actions, Mapping) or set(actions) != set(names):
        raise InputError(f"the action must be a dict with the keys {', '.join(names)}")
    choices = [
        _numbers(h.name, actions[h.name], lead, np.dtype(np.int64)) for h in layout.heads if h.discrete
    ]
    controls = [
        _numbers(h.name, actions[h.name], (*lead, h.size), np.dtype(float))
        for h in layout.heads
        if not h.discrete
    ]
    return np.stack(choices, axis=-1), np.concatenate(controls, axis=-1)


def actions_from(
    blueprint: Blueprint, choices: np.ndarray, controls: np.ndarray, dtype: Any = np.float32
) -> Any:
    """The columns as actions in the agent's own form."""
    layout, controls = blueprint.action, controls.astype(dtype)
    if not layout.mixed:
        return choices if layout.heads[0].discrete else controls
    ends = np.cumsum([head.size for head in layout.heads if not head.discrete])
    parts = {True: iter(np.moveaxis(choices, -1, 0)), False: iter(np.split(controls, ends, axis=-1))}
    return {head.name: next(parts[head.discrete]) for head in layout.heads}


def _numbers(name: str, value: Any, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{name} must have the shape {shape}, but its rows differ in length") from None
    if array.dtype.kind not in ("biu" if dtype.kind == "i" else "biuf"):
        wanted = "whole numbers" if dtype.kind == "i" else "numbers"
        raise InputError(f"{name} must be made of {wanted}, not {value!r:.80}. No copy has moved")
    if array.shape != shape:
        raise InputError(f"{name} must have the shape {shape}, not {array.shape}. No copy has moved")
    return np.asarray(array, dtype, order="C")


def copy_numbers(ids: Any, count: int, *, distinct: bool = True) -> np.ndarray | None:
    """Copy numbers from a number, a list of them or a boolean mask. None stands for all."""
    if ids is None:
        return None
    array = np.atleast_1d(ids)
    if array.dtype == bool and array.shape == (count,):
        return np.flatnonzero(array)
    if array.ndim != 1 or (
        array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= count)
    ):
        raise InputError(
            f"name copies by numbers from 0 to {count - 1}, or by {count} booleans, not {ids!r:.80}"
        )
    if (
        distinct
        and array.size > 1
        and not (array[1:] > array[:-1]).all()
        and np.unique(array).size < array.size
    ):
        raise InputError("the same copy is named twice")
    return np.ascontiguousarray(array, np.int64)
