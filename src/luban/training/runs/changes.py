"""How an env differs from the one that a policy was trained in, and whether the policy would misread it."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from luban.adapters.targets import Target
from luban.errors import InputError
from luban.training import runs
from luban.training.policies.spec import Interface
from luban.training.runs.fingerprint import differ, fingerprint

MOST_NAMED = 3


def check_fit(trained: Interface, now: Interface, run: runs.RunPath, target: Target) -> bool:
    """Refuse an env that the policy of `run` would misread. Warn of other changes, and say if there are any.

    Ranges may follow settings that the user changed on purpose, such as a table of held-out prices.
    """
    path = Path(run).expanduser()
    is_in_run = runs.is_run(path.parent if path.is_file() else path)
    rules = runs.read_record(path).get("rules") if is_in_run else None
    has_new_rules = differ(rules, fingerprint(target))
    has_new_settings = not runs.has_settings(path, target) if is_in_run else bool(target.settings)
    what = f"the {'run' if is_in_run else 'policy'} {path}"
    is_changed = require_readable(trained, now, what, has_new_settings and not has_new_rules)
    if has_new_rules:
        warn(f"the env's rules have changed since {what} was trained, so its recorded scores no longer hold")
    return is_changed or has_new_rules


def require_readable(trained: Interface, now: Interface, what: str, ranges_may_move: bool) -> bool:
    """As `check_fit`, by the interfaces alone."""
    for part, before, after in [
        ("observation", trained.observations, now.observations),
        ("action", trained.actions, now.actions),
    ]:
        old, new = (", ".join(map(str, leaves)) for leaves in (before, after))
        if old != new:
            raise InputError(f"{what} was trained with the {part} {old}, but the env now has {new}")
    if trained.mask_width != now.mask_width or (trained.masked and not now.masked):
        raise InputError(f"{what} was trained with action masks that the env no longer gives")
    moved, renamed = [], []
    for kind, old_names, new_names in _names(trained, now):
        shared = set(old_names) & set(new_names)
        for old, new in zip(old_names, new_names, strict=False):
            if old != new and shared & {old, new}:
                moved.append(f"the {kind} are in another order, with {new} where {old} was")
            elif old != new:
                renamed.append(f"among the {kind}, {old} is now {new}")
    rescaled = list(_rescaled(trained, now))
    if misread := moved[:1] or ([] if ranges_may_move else rescaled):
        raise InputError(
            f"{what} would misread the env: {_listed(misread)}. Undo that, or train a new policy"
        )
    if rescaled or renamed:
        warn(f"the env differs from the one that {what} was trained in: {_listed(rescaled + renamed)}")
    return bool(rescaled or renamed)


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def _names(trained: Interface, now: Interface) -> Iterator[tuple[str, Sequence[str], Sequence[str]]]:
    for old, new in zip(trained.features or (), now.features or (), strict=False):
        # A discrete state's one name lists all of its fields.
        yield "features", *(names[0].split(", ") if len(names) == 1 else names for names in (old, new))  # type: ignore[misc]
    if trained.features and now.features:  # other envs' heads have no names of their own
        yield "action's heads", [head.name for head in trained.heads], [head.name for head in now.heads]
    for head, old, new in zip(trained.heads, trained.labels, now.labels, strict=False):
        yield f"choices of {head.name}", old, new


def _rescaled(trained: Interface, now: Interface) -> Iterator[str]:
    """The numbers that no longer mean what they did."""
    for names, before, after in zip(
        trained.features or (), trained.sensors or (), now.sensors or (), strict=False
    ):
        for name, old, new in zip(names, before, after, strict=False):
            if old != new and (old[2] or new[2]) and not np.allclose(old, new, 1e-9, 0):
                old_form, new_form = (f"over {_span(*s[:2])}" if s[2] else "raw" for s in (old, new))
                yield f"{name} was observed {old_form} and is now observed {new_form}"
    for was, head in zip(trained.heads, now.heads, strict=False):
        if (was.low, was.high) != (head.low, head.high):
            spans = [_span(each.low, each.high) for each in (was, head)]
            yield f"the control {head.name} ran from {spans[0]} and now from {spans[1]}"
    for whole, leaves, new_leaves in [
        ("observation", trained.observations, now.observations),
        ("action", trained.actions, now.actions),
    ]:
        for first, leaf in zip(leaves, new_leaves, strict=True):
            # The bounds of an observed Box only describe its numbers.
            if (leaf.discrete or whole == "action") and (first.low, first.high) != (leaf.low, leaf.high):
                spans = [_span(each.low, each.high) for each in (first, leaf)]
                yield f"{leaf.name(f'the {whole}')} ran from {spans[0]} and now from {spans[1]}"


def _span(*ends: float | tuple[float, ...]) -> str:
    return " to ".join(", ".join(f"{number:g}" for number in np.ravel(end)[:8]) for end in ends)


def _listed(changes: list[str]) -> str:
    more = len(changes) - MOST_NAMED
    return "; ".join(changes[:MOST_NAMED]) + (f"; and {more:,} more" if more > 0 else "")
