"""Why an env stays in Python. The reason is kept, so that giving up costs nothing the next time."""

import hashlib
import inspect
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from luban.compiler.emitting.module import Place
from luban.compiler.native import cache
from luban.ordinary.instances import handle_in, objects_in


class StaysInPython(Exception):
    def __init__(self, *causes: Place) -> None:
        self.causes = causes
        self.files = sorted({cause.file for cause in causes if cause.file})  # that the verdict rests on

    def __str__(self) -> str:
        return str(self.causes[0])


def because(reason: Any) -> StaysInPython:
    return StaysInPython(Place("", 0, str(reason)))


def holds_handle(env: Any) -> bool:
    return handle_in(objects_in(env).values()) is not None


def _key(identity: str) -> str:
    return hashlib.sha256(repr((identity, sys.version)).encode()).hexdigest() + ".refused"


def _stamps(files: list[str]) -> list[int]:
    return [Path(file).stat().st_mtime_ns for file in files]


def remember_refusal(identity: str, refusal: StaysInPython, creator: Any) -> None:
    """Until the env's files, or the compiler's, are next changed."""
    with suppress(OSError, TypeError):
        own = [*Path(__file__).parent.glob("*.py"), *(Path(__file__).parents[1] / "compiler").rglob("*.py")]
        files = [inspect.getfile(creator), *map(str, own), *refusal.files]
        notes = {"causes": refusal.causes, "files": files, "stamps": _stamps(files)}
        cache.store(_key(identity), cache.Built(b"", [], notes))


def recall_refusal(identity: str) -> None:
    with suppress(OSError):
        if (kept := cache.load(_key(identity))) and _stamps(kept.notes["files"]) == kept.notes["stamps"]:
            raise StaysInPython(*(Place(*cause) for cause in kept.notes["causes"]))
