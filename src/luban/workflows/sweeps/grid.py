"""What a sweep trains: each combination of the varied values, checked before anything runs."""

import hashlib
import inspect
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from luban.adapters.targets import Target
from luban.errors import InputError, LubanError
from luban.model.declarations import declarations_of
from luban.model.fields import Range, Role
from luban.training.algorithms.registry import algorithm_named, options_of
from luban.training.options import checked, with_own_parts
from luban.training.plan import make_plan

MOST_RUNS = 10_000
SETTING, OPTION = "set.", "option."
Choice = tuple[str, str, Any]  # SETTING or OPTION, the name, and a value


@dataclass(frozen=True)
class Variant:
    """One combination of the varied values."""

    settings: dict[str, Any]
    options: dict[str, Any]
    shown: dict[str, str]  # by the names that the user gave

    @property
    def label(self) -> str:
        return " ".join(f"{name}={text}" for name, text in self.shown.items()) or "default"

    @property
    def folder_name(self) -> str:
        """Depends on the values alone, so that a sweep can be given more of them later."""
        facts = [sorted(described(part).items()) for part in (self.settings, self.options)]
        words = "_".join(f"{name}={text}" for name, text in sorted(self.shown.items())) or "default"
        return re.sub(r"[^\w.=-]+", "_", words, flags=re.ASCII)[:80] + "-" + digest(repr(facts).encode())[:6]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def describe(value: Any) -> str:
    """Text that is equal for equal values, from one process to the next."""
    match value:
        case np.generic():
            return describe(value.item())
        case np.ndarray() if not value.dtype.hasobject:
            return f"table{value.shape}#{digest(value.tobytes())[:8]}".replace(" ", "")
        case Range():
            return f"{describe(value.low)}..{describe(value.high)}"
        case float() if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        case list() | tuple():
            return f"({','.join(map(describe, value))})"
    return re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))


def described(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: describe(value) for name, value in values.items()}


def seeds_of(seeds: int | Iterable[int]) -> list[int]:
    if isinstance(seeds, str) or not isinstance(seeds, int | Iterable):
        raise InputError(f"seeds is a count or a list of whole numbers, not {seeds!r}")
    listed = itertools.islice(range(seeds) if isinstance(seeds, int) else seeds, MOST_RUNS + 1)
    chosen = [checked({"seed": seed})["seed"] for seed in listed]
    if not chosen or len(set(chosen)) < len(chosen):
        raise InputError("a sweep needs at least one seed, and no seed twice")
    return chosen


def variants_of(
    target: Target, vary: Mapping[str, Any], options: Mapping[str, Any], seeds: list[int]
) -> list[Variant]:
    axes = axes_of(target, vary, options)
    if math.prod(map(len, axes)) * len(seeds) > MOST_RUNS:
        raise InputError(f"this sweep has more than {MOST_RUNS:,} runs. Give fewer values or seeds")
    variants = [variant_of(vary, choices) for choices in itertools.product(*axes)]
    require_trainable(target, variants, options)
    return variants


def axes_of(target: Target, vary: Mapping[str, Any], options: Mapping[str, Any]) -> list[list[Choice]]:
    axes = [_axis(target, name, values, options) for name, values in vary.items()]
    if len({(axis[0][0], axis[0][1]) for axis in axes}) < len(axes):
        raise InputError("the same name is varied twice")
    return axes


def variant_of(names: Iterable[str], choices: Sequence[Choice]) -> Variant:
    return Variant(
        {name: value for kind, name, value in choices if kind == SETTING},
        {name: value for kind, name, value in choices if kind == OPTION},
        {typed: describe(value) for typed, (_, _, value) in zip(names, choices, strict=True)},
    )


def require_trainable(target: Target, variants: list[Variant], options: Mapping[str, Any]) -> None:
    # Compiling an ordinary env plays it, and an env that dies or hangs must harm its own run alone.
    unplayed = {} if target.luban_class else {"compiled": False}
    for variant in variants:
        try:
            varied = target.with_settings(**{**variant.settings, **unplayed})
            make_plan(varied, {**options, **variant.options}, True, None, None)
        except LubanError as error:
            raise InputError(f"{f'with {variant.label}: ' if variant.shown else ''}{error}") from error


def _axis(target: Target, typed: str, values: Any, options: Mapping[str, Any]) -> list[Choice]:
    name = typed.removeprefix(SETTING).removeprefix(OPTION).replace("-", "_")
    kind = (
        OPTION
        if typed.startswith(OPTION) or (name in _option_names(options) and not typed.startswith(SETTING))
        else SETTING
    )
    if kind == OPTION and "." not in typed and _takes(target, name):
        raise InputError(
            f"{name} is both a training option and a setting of the env. Write option.{name} or set.{name}"
        )
    if (kind, name) == (OPTION, "seed"):
        raise InputError("give the seeds as `seeds`, so that their runs are averaged")
    if kind == OPTION and name in options:
        raise InputError(f"the option {name} is both given and varied")
    values = [values] if isinstance(values, Range) else values
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"vary takes a list of values for {typed}, not {values!r:.80}")
    values = list(itertools.islice(values, MOST_RUNS + 1))
    if kind == OPTION:
        if any(isinstance(value, Range) for value in values):
            raise InputError(f"to search a range of {name}, give that one range and a budget, as --budget 30")
        values = [checked({name: value}, algo=options.get("algo")).get(name) for value in values]
    if not values or len(set(map(describe, values))) < len(values):
        raise InputError(f"{typed} needs at least one value, and no value twice")
    return [(kind, name, value) for value in values]


def _option_names(options: Mapping[str, Any]) -> set[str]:
    algo = with_own_parts(options).get("algo")
    return {*options_of(), *(options_of(algorithm_named(algo)) if algo else ())}


def _takes(target: Target, name: str) -> bool:
    if target.luban_class:
        field = declarations_of(target.luban_class).get(name)
        return bool(field and field.field.role in (Role.SETTING, Role.CONSTANT, Role.TABLE))
    try:
        return name in inspect.signature(target.creator).parameters and name != "seed"
    except ValueError:
        return False


def common_weights(target: Target, variants: list[Variant]) -> dict[str, Any]:
    """The env's own value of each varied reward weight. Returns under different weights do not compare."""
    fields = target.declarations.values()
    own = {f"{field.name}_weight": field.field.weight for field in fields if field.field.role is Role.REWARD}
    given = {**(target.spec.kwargs if target.spec else {}), **target.settings}
    return {name: given.get(name, weight) for name, weight in own.items() if name in variants[0].settings}
