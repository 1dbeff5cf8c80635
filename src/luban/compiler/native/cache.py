"""Keeps machine code on disk under the hash of everything that it was made from."""

import hashlib
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_cache_path

MOST_BYTES = 256 << 20
CHECKSUM_BYTES = 32


class Built(NamedTuple):
    code: bytes  # an object file
    needs: list[str]  # the symbols that the code refers to
    notes: dict[str, Any]  # whatever else its maker needs on loading it, as JSON can hold it


def folder() -> Path:
    return Path(os.environ.get("LUBAN_CACHE_DIR") or user_cache_path("luban")) / "kernels"


def load(key: str) -> Built | None:
    """None where the entry is missing or damaged."""
    path = folder() / key
    try:
        data = path.read_bytes()
    except OSError:
        return None
    checksum, body = data[:CHECKSUM_BYTES], data[CHECKSUM_BYTES:]
    if checksum != _checksum(key, body):
        return None
    with suppress(OSError):
        path.touch()
    header, _, code = body.partition(b"\n")
    return Built(code, *json.loads(header))


def store(key: str, built: Built) -> None:
    """A folder that is read-only or full costs only a recompile next time."""
    body = json.dumps(built[1:]).encode() + b"\n" + built.code
    with suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder(), prefix=".") as scratch:
            written = Path(scratch, key)
            written.write_bytes(_checksum(key, body) + body)
            written.replace(folder() / key)
        _evict()


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).digest()


def _evict() -> None:
    """Remove the entries that were used longest ago."""
    entries = [(entry.stat(), entry) for entry in folder().iterdir() if entry.is_file()]
    total = 0
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        total += status.st_size
        if total > MOST_BYTES:
            entry.unlink(missing_ok=True)
