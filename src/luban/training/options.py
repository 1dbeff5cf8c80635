"""Reads training options, from Python, the command line or a TOML file. The algorithms declare them."""

import tomllib
from collections.abc import Mapping
from dataclasses import Field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from luban.adapters.settings import parse_value
from luban.errors import InputError, suggest
from luban.model.fields import Range
from luban.training.algorithms.fields import converted
from luban.training.algorithms.registry import ALGORITHMS, algorithm_named, options_of
from luban.training.policies.own_parts import is_own, take_in

OWN_PARTS = ("algo", "network")  # the options that may name a class of the user's
MOST_STEPS = int(options_of()["steps"].metadata["high"])


def checked(given: Mapping[str, Any], source: str = "", algo: Any = None) -> dict[str, Any]:
    """Options under their own names and types, without those given as None. It imports nothing.

    Under a user's own algorithm, named among them or as `algo`, unknown options wait for `with_own_parts`.
    """
    return _checked(given, source, options_of(), is_own(algo or given.get("algo")))


def with_own_parts(given: Mapping[str, Any]) -> dict[str, Any]:
    """Import the algorithm and the network that the caller has named, and check the algorithm's options."""
    options = dict(given) | {name: take_in(given[name]) for name in OWN_PARTS if is_own(given.get(name))}
    own = options_of(algorithm_named(options["algo"])) if "algo" in options else {}
    return _checked(options, "", options_of() | own, False)


def _checked(
    given: Mapping[str, Any], source: str, known: Mapping[str, Field[Any]], takes_others: bool
) -> dict[str, Any]:
    options = {}
    for typed, value in given.items():
        name = typed.replace("-", "_")
        if name not in known and not takes_others:
            raise InputError(f"there is no training option {typed!r}{source}. {suggest(name, known)}")
        if value is not None:
            try:
                options[name] = _converted(name, known, value)
            except ValueError as error:
                raise InputError(f"the option {name}{source} must be {error}, not {value!r}") from None
    return options


def _converted(name: str, known: Mapping[str, Field[Any]], value: Any) -> Any:
    if name not in known or (name in OWN_PARTS and is_own(value)):
        return value
    if name == "network":
        raise ValueError("a class, or file.py:Class")
    if name != "algo":
        return converted(known[name], value)
    if (algo := str(value).strip().lower()) not in ALGORITHMS:
        raise ValueError(f"one of {', '.join(sorted(ALGORITHMS))}, or file.py:Class")
    return algo


def read_config(file: str | PathLike[str], algo: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options in a TOML file, and the env's settings from its `[set]` table."""
    path = Path(file).expanduser()
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"cannot read the options in {path}: {error}") from None
    settings = data.pop("set", {})
    if not isinstance(settings, dict):
        raise InputError(f"`set` in {path} must be a table of the env's settings")
    for name, value in settings.items():  # TOML has no way of its own to write these two
        if isinstance(value, str) and isinstance(parsed := parse_value(value), Range | np.ndarray):
            settings[name] = parsed
    return checked(data, f" in {path}", algo), settings
