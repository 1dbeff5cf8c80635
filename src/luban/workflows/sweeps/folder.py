"""A sweep's folder, which takes further runs only from the same sweep."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from luban.errors import InputError
from luban.training.storage import read_json, write_json, writing

RECORD, LOCK, HOME = "sweep.json", ".lock", Path("sweeps")


def choose(out: str | PathLike[str] | None, identity: dict[str, Any]) -> Path:
    """`out`, or else the folder where this sweep was left unfinished, or else a new one. Writes nothing."""
    if out is None:
        name = re.sub(r"[^\w.-]+", "_", re.split(r"[:/\\]", identity["target"])[-1])
        for record in sorted(HOME.glob(f"{name}-*/{RECORD}")):
            if read_json(record) == identity | {"finished": False}:
                return record.parent
        return next(path for n in itertools.count(1) if not (path := HOME / f"{name}-{n}").exists())
    folder = Path(out).expanduser()
    _require_same(folder, identity)
    return folder


def _require_same(folder: Path, identity: dict[str, Any]) -> None:
    if not (folder / RECORD).is_file():
        if folder.exists() and (not folder.is_dir() or any(path.name != LOCK for path in folder.iterdir())):
            raise InputError(f"{folder} already exists and holds no sweep. Choose another --out")
        return
    stored = read_json(folder / RECORD)
    for part, now in identity.items():
        if (before := stored.get(part)) != now:
            change = "the env's code has changed" if part == "code" else f"it has {part} {before}, not {now}"
            raise InputError(f"{folder} holds another sweep: {change}. Choose another --out")


@contextmanager
def held(folder: Path, identity: dict[str, Any]) -> Iterator[None]:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(folder / LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(f"another process is sweeping in {folder}") from None
    with lock:
        _require_same(folder, identity)  # another process may have taken it in the meantime
        mark(folder, identity, finished=False)
        yield


def mark(folder: Path, identity: dict[str, Any], finished: bool) -> None:
    write_json(folder / RECORD, identity | {"finished": finished})
