"""The run folder: what it records, and how a policy and its env are found again."""

import io
import itertools
import platform
import re
import secrets
from collections.abc import Mapping
from dataclasses import replace
from enum import Enum
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from luban.adapters.targets import Target, load_target
from luban.errors import InputError
from luban.model.fields import Range
from luban.tables.frames import frame_from, plain_columns
from luban.tables.matching import column_names, is_frame
from luban.tables.named import NamedTable
from luban.training.policies.discretise import Discretiser
from luban.training.policies.own_parts import is_own, own_class, take_in
from luban.training.policies.policy import Policy
from luban.training.runs import metrics, trust
from luban.training.runs.fingerprint import fingerprint
from luban.training.storage import read_json, reading, write_atomically, write_json, writing

RunPath = str | PathLike[str]
RECORD, SUMMARY = "run.json", "summary.json"
BEST, LATEST, CHECKPOINT = "best.safetensors", "latest.safetensors", "checkpoint.safetensors"
LOCK, STARTING = ".lock", ".starting"
LIBRARIES = ("luban-rl", "gymnasium", "numpy", "numba", "jax", "optax")
IN_HAND: dict[tuple[Path, str], Target] = {}  # by run folder and name


def keep_in_hand(folder: Path, *targets: Target) -> None:
    """Lets this process find a run's env and discretiser even if they cannot be imported."""
    IN_HAND.update({(folder.resolve(), target.name): replace(target, settings={}) for target in targets})


def is_run(path: RunPath) -> bool:
    return (Path(path).expanduser() / RECORD).is_file()


def folder_of(run: RunPath) -> Path:
    """The folder of a run, which may be named by one of its policy files."""
    path = Path(run).expanduser()
    folder = path.parent if path.is_file() else path
    if _false_start(folder):
        raise InputError(f"{folder} was stopped before its first step. Give its `luban train` command again")
    if not is_run(folder):
        raise InputError(
            f"{folder} is not a run: it has no {RECORD}" if folder.is_dir() else f"there is no run {path}"
        )
    return folder


def require_unused(out: RunPath) -> None:
    folder = Path(out).expanduser()
    if folder.exists() and (
        not folder.is_dir() or set(folder.iterdir()) - {folder / LOCK, *_false_start(folder)}
    ):
        advice = f", or go on with `luban train --resume {folder}`" if is_run(folder) else ""
        raise InputError(f"{folder} already exists and is never overwritten. Choose another --out{advice}")


def start_in(folder: Path) -> None:
    """Mark a locked folder as holding nothing of value, until its record is written."""
    require_unused(folder)  # another process may have taken it in the meantime
    with writing(folder):
        for path in set(_false_start(folder)) - {folder / STARTING}:
            path.unlink()
        (folder / STARTING).touch()


def _false_start(folder: Path) -> list[Path]:
    """What a run left that was stopped before its first step."""
    if is_run(folder) or not (folder / STARTING).exists():
        return []
    patterns = STARTING, ".*.partial", BEST, LATEST, CHECKPOINT, metrics.FILE, metrics.EVENTS, "table*.npy"
    return [path for pattern in patterns for path in folder.glob(pattern)]


def new_folder(out: RunPath | None, target: Target) -> Path:
    if out is not None:
        require_unused(out)
        with writing(folder := Path(out).expanduser()):
            folder.mkdir(parents=True, exist_ok=True)
        return folder
    name = re.sub(r"[^\w.-]+", "_", re.split(r"[:/]", target.name)[-1])
    with writing(Path("runs")):
        Path("runs").mkdir(exist_ok=True)
        for number in itertools.count(1):
            try:
                (folder := Path("runs", f"{name}-{number}")).mkdir()
                break
            except FileExistsError:
                continue
    return folder


def write_record(folder: Path, target: Target, discretiser: str | None, **more: Any) -> None:
    tables: list[np.ndarray] = []
    settings = {name: _encoded(value, tables) for name, value in target.settings.items()}
    for index, table in enumerate(tables):
        np.save(content := io.BytesIO(), table, allow_pickle=False)
        write_atomically(folder / f"table{index}.npy", content.getvalue())
    versions = {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}
    record = {"target": target.name, "settings": settings, **more, "versions": versions}
    record |= {"rules": fingerprint(target), "id": secrets.token_hex(16)}
    trust.vouch_for(record, target.name, *filter(None, [discretiser]))
    write_json(folder / RECORD, record)
    (folder / STARTING).unlink(missing_ok=True)


def read_record(run: RunPath) -> dict[str, Any]:
    return read_json(folder_of(run) / RECORD)


def has_settings(run: RunPath, target: Target) -> bool:
    """Whether `target` has just the settings that the run recorded."""
    folder, stored = folder_of(run), read_record(run)["settings"]
    tables: list[np.ndarray] = []
    if stored != {
        name: _encoded(value, tables) for name, value in target.settings.items() if name != "table_rows"
    }:
        return False
    saved = (_decoded({"table": index}, folder, "") for index in range(len(tables)))
    return all(np.array_equal(*pair) for pair in zip(tables, saved, strict=True))


def _encoded(value: Any, tables: list[np.ndarray]) -> Any:
    match value:
        case Enum() if not isinstance(value, int | str):
            return {"unsaved": repr(value)}
        case np.generic():
            return _encoded(value.item(), tables)
        case None | bool() | int() | float() | str():
            return value
        case PathLike():
            return {"path": str(value)}
        case list():
            return [_encoded(item, tables) for item in value]
        case tuple():
            return {"tuple": _encoded(list(value), tables)}
        case Range():
            return {"range": _encoded([value.low, value.high], tables)}
        case dict():
            return {"dict": [_encoded(list(pair), tables) for pair in value.items()]}
        case NamedTable() if value.headings or value.times:
            return {"named": _encoded([np.asarray(value), value.headings, value.times], tables)}
        case np.ndarray() if not value.dtype.hasobject:
            tables.append(np.asarray(value))
            return {"table": len(tables) - 1}
    if is_frame(value) and (columns := plain_columns(value)):
        return {"frame": _encoded(columns, tables)}
    return {"unsaved": repr(value)[:200]}


def _decoded(value: Any, folder: Path, name: str) -> Any:
    match value:
        case list():
            return [_decoded(item, folder, name) for item in value]
        case {"path": path}:
            return Path(path)
        case {"tuple": items}:
            return tuple(_decoded(items, folder, name))
        case {"range": ends}:
            return Range(*_decoded(ends, folder, name))
        case {"dict": pairs}:
            return dict(_decoded(pairs, folder, name))
        case {"table": int(index)}:
            with reading(path := folder / f"table{index}.npy"):
                return np.load(path, allow_pickle=False)
        case {"named": parts}:
            return NamedTable(*_decoded(parts, folder, name))
        case {"frame": columns}:
            return frame_from(_decoded(columns, folder, name))
        case {"unsaved": shown}:
            raise InputError(f"the setting {name} was {shown}, which a run cannot store. Give it again")
    return value


def open_target(
    run: RunPath,
    settings: Mapping[str, Any] | None = None,
    target: Any = None,
    advice: str = "name it with --target",
) -> Target:
    """The run's env, with `settings` over its own. `target` stands in for one that has moved."""
    folder, record, given = folder_of(run), read_record(run), dict(settings or {})
    with reading(folder / RECORD):
        own = {
            name: _decoded(value, folder, name)
            for name, value in record["settings"].items()
            if name not in given or column_names(given[name])  # a table is matched to the run's own
        }
        name = str(record["target"])
    if target is None:
        try:
            target = import_named(name, folder)
            if (folder.resolve(), name) not in IN_HAND and not trust.is_vouched_for(record, name):
                trust.require_plain(target, own)
        except InputError as error:
            raise InputError(
                f"cannot open the env of {folder}: {error}\nIf you trust it, {advice}."
            ) from error
    opened = load_target(target)
    return load_target(opened, own | dict(opened.settings)).with_settings(**given)


def import_named(name: str, folder: Path) -> Target:
    return IN_HAND.get((folder.resolve(), name)) or trust.import_named(name, folder, read_record(folder))


def load(
    run: RunPath, which: str = "best", *, discretise: Discretiser | None = None, network: Any = None
) -> Policy:
    """The "best" or "latest" policy of a run, or the one in a `.safetensors` file.

    A table over a discretiser needs that function: `discretise`, or else the one that the run names.
    A policy with a network of your own needs that class as `network`.
    """
    name_network(run, network, which)
    return load_for(None, run, which, discretise)


def name_network(run: RunPath, network: Any, which: str = "best") -> None:
    """Import a class to stand for the run's own network."""
    if network is not None:
        if not is_own(stored := Policy.read(policy_file(run, which)).spec.network):
            raise InputError(f"{run} was not trained with a network of your own")
        take_in(network, stored)


def load_for(target: Target | None, run: RunPath, which: str = "best", discretise: Any = None) -> Policy:
    """As `load`. A table over the env's own discretiser takes that of `target`."""
    policy = Policy.read(path := policy_file(run, which))
    if is_own(policy.spec.network):
        own_class(policy.spec.network, "network")
    if source := policy.spec.discretiser:
        policy.discretise = discretise or find_discretiser(source, path.parent, target)
    return policy


def policy_file(run: RunPath, which: str) -> Path:
    if which not in ("best", "latest"):
        raise InputError(f"a run holds the policies 'best' and 'latest', not {which!r}")
    path = Path(run).expanduser()
    return path if path.suffix == ".safetensors" else folder_of(run) / (BEST if which == "best" else LATEST)


def find_discretiser(source: str, folder: Path, target: Target | None = None) -> Discretiser:
    """`target` is the env in hand, which may not be where the run recorded it."""
    try:
        if source != "env":
            return import_named(source, folder).creator
        env: Any = (target or import_named(read_record(folder)["target"], folder)).creator
        return env.discretise
    except (InputError, AttributeError) as error:
        advice = "If you trust it, pass it again as `discretise`, or --discretise."
        raise InputError(f"cannot find the run's discretiser: {error}\n{advice}") from error
