"""Files that are whole or absent, whenever the process dies."""

import json
import os
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from luban.errors import InputError, LubanError

FORMAT = 1
RENAME_WAITS = (0.01, 0.05, 0.2, 0.5, 1.0)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LubanError(
            f"cannot write {path}: {error.strerror or error}. What was saved before is intact"
        ) from error


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            _rename(partial, path)
        finally:
            partial.unlink(missing_ok=True)


def _rename(partial: Path, path: Path) -> None:
    """Windows refuses while a reader has the file open, as virus scanners briefly do."""
    for seconds in RENAME_WAITS:
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(seconds)
    partial.replace(path)


def write_json(path: Path, data: Mapping[str, Any]) -> None:
    write_atomically(path, (json.dumps({"format": FORMAT, **data}, indent=2) + "\n").encode())


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        return _versioned(json.loads(path.read_text(encoding="utf-8-sig")), path)


def write_tensors(path: Path, tensors: Mapping[str, Any], notes: Mapping[str, Any]) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    text = json.dumps({"format": FORMAT, **notes})
    # One key, since safetensors writes several in no fixed order.
    write_atomically(path, save(arrays, {"luban": f"{_checksum(arrays, text)} {text}"}))


def read_tensors(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    with reading(path), safe_open(path, "numpy") as file:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        checksum, _, text = file.metadata()["luban"].partition(" ")
        notes = _versioned(json.loads(text), path)
        if checksum != _checksum(arrays, text):
            raise ValueError("its checksum does not match")
        return arrays, notes


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blames the file for whatever goes wrong while its content is taken in."""
    try:
        yield
    except LubanError:
        raise
    except FileNotFoundError:
        raise InputError(f"there is no file {path}") from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError, EOFError, SafetensorError) as error:
        raise InputError(f"{path} is damaged or was not written by Luban ({error!s:.200})") from error


def _versioned(data: dict[str, Any], path: Path) -> dict[str, Any]:
    if (version := data.pop("format")) != FORMAT:
        raise InputError(f"{path} has format {version}, and this version of Luban reads format {FORMAT}")
    return data


def _checksum(arrays: Mapping[str, np.ndarray], text: str) -> str:
    checksum = zlib.crc32(text.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"


def prefixed(prefix: str, tensors: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}/{name}": array for name, array in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `prefixed`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in tensors.items() if name.startswith(start)}
