"""Reads training options, from Python, the command line or a TOML file. The algorithms declare them."""

import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from luban.adapters.targets.settings import parse_value
from luban.errors import InputError, suggest
from luban.model.fields import Range
from luban.training.algorithms.fields import converted
from luban.training.algorithms.registry import ALGORITHMS, options_of

MOST_STEPS = int(options_of()["steps"].metadata["high"])


def checked(given: Mapping[str, Any], source: str = "") -> dict[str, Any]:
    """Options under their own names and types, without those given as None."""
    options, known = {}, options_of()
    for typed, value in given.items():
        name = typed.replace("-", "_")
        if name not in known:
            raise InputError(f"there is no training option {typed!r}{source}. {suggest(name, known)}")
        if value is not None:
            try:
                options[name] = _algo(value) if name == "algo" else converted(known[name], value)
            except ValueError as error:
                raise InputError(f"the option {name}{source} must be {error}, not {value!r}") from None
    return options


def _algo(value: Any) -> Any:
    if (name := str(value).strip().lower()) not in ALGORITHMS:
        raise ValueError(f"one of {', '.join(sorted(ALGORITHMS))}")
    return name


def read_config(file: str | PathLike[str]) -> tuple[dict[str, Any], dict[str, Any]]:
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
    return checked(data, f" in {path}"), settings
