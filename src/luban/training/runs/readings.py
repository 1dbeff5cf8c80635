"""Works out what a controller must be told: all that the policy's view depends on and no hook fills in."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from luban.engine.batch import Batch
from luban.engine.capture import Reach
from luban.engine.declared.blueprint import Blueprint
from luban.model.fields import Range

STATES_TRIED = 12


class Needs(NamedTuple):
    fields: list[str]  # such as `vans.need_kwh`, with settings that are drawn from a range
    columns: dict[str, list[str]]  # of each table that moves with the window


def needs_of(batch: Batch) -> Needs:
    """`batch` has one copy, and is left in any state."""
    blueprint = batch.blueprint
    hooks = _reach(blueprint, ["observe", "legal", blueprint.safeguard])
    remembered = hooks.mentioned - _reach(blueprint, ["reset", "step"]).mentioned
    observed = {sensor.name for sensor in blueprint.observation.sensors}
    used = [
        path
        for path in [*blueprint.field_paths, *blueprint.terms, "steps"]
        if (path in observed or path.rpartition(".")[2] in hooks.read)
        and path.rpartition(".")[2] not in remembered
    ]
    states = _some_states(batch)
    fields = [path for path in used if not all(_is_filled_in(batch, path, state) for state in states)]
    drawn = [name for name, value in batch.settings.items() if isinstance(value, Range)]
    fields += [
        name for name in drawn if name in hooks.read and name not in fields and name in blueprint.declarations
    ]
    if not (windows := blueprint.windows):
        return Needs(fields, {})
    texts = hooks.read | {text for rule in hooks.rules for text in _texts(rule.function.__code__)}
    columns = {}
    for name, table in blueprint.whole_tables.items():
        if name in hooks.read and len(table) == len(blueprint.whole_tables[windows.table]):
            names = [heading.name for heading in getattr(table, "headings", ())]
            columns[name] = [column for column in names if column in texts] or names
    return Needs([path for path in fields if path != windows.field], columns)


def _reach(blueprint: Blueprint, hooks: Iterable[str | None]) -> Reach:
    reach = Reach(blueprint.reach.classes, compiled=blueprint.cls.compiled)
    for hook in filter(None, hooks):
        reach.attribute(hook)
    return reach


def _texts(code: Any) -> set[str]:
    parts = code if isinstance(code, tuple | frozenset) else getattr(code, "co_consts", ())
    return {code} if isinstance(code, str) else {text for part in parts for text in _texts(part)}


def _some_states(batch: Batch) -> list[np.ndarray]:
    rng, states = np.random.default_rng(0), []
    layout = batch.blueprint.action
    for seed in range(STATES_TRIED):
        batch.reset(seed=seed)
        state = batch.storage.gather(None)
        for _ in range(2 * seed):
            masks = batch.get("_masks._flags") if batch.blueprint.masked else None
            if batch.step(layout.sample(rng, (1,), masks))[1]:
                break
            state = batch.storage.gather(None)
        states.append(state)
    return states


def _is_filled_in(batch: Batch, path: str, state: np.ndarray) -> bool:
    """Whether `observe` gives the field the same value, whatever it held."""
    storage, results = batch.storage, []
    place = storage.place(path)
    for is_spoilt in (False, True):
        words = state.copy()
        if is_spoilt:
            values = place.within(words[:, place.first : place.last])
            low, high = place.scalar.limits if place.scalar.enum else (0, 1)  # type: ignore[misc]
            values[...] = np.where(values == low, high, low)
        storage.scatter(None, words)
        try:
            batch.set({})
        except Exception:  # the rules read it, and could not use the value
            return False
        results.append(storage.get(path))
    return np.array_equal(results[0], results[1])
