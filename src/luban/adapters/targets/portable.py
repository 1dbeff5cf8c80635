"""A target in a form that another process can open."""

import sys
from dataclasses import replace
from pathlib import Path

import cloudpickle

from luban.adapters.targets import Target, load_target
from luban.errors import InputError


class Portable:
    """An env's file is run again over there; any other env goes as pickle would send it."""

    def __init__(self, target: Target) -> None:
        self.name, self._settings = target.name, dict(target.settings)
        self.file = _file_of(target)
        try:
            cloudpickle.dumps(self._settings)
            self._pickled = None if self.file else cloudpickle.dumps(target)
        except Exception as error:
            raise InputError(
                f"{target.name} or its settings cannot be sent to another process: {error}"
            ) from error

    def open(self) -> Target:
        if self._pickled:
            return cloudpickle.loads(self._pickled)
        found = load_target(f"{self.file}:{self.name.rpartition(':')[2]}", self._settings)
        return replace(found, name=self.name)


def _file_of(target: Target) -> Path | None:
    """The file that defines the target under its name, unless that is the running script."""
    place, _, member = target.name.rpartition(":")
    module = getattr(target.creator, "__module__", "__main__")
    is_named = target.spec is not None or getattr(sys.modules.get(module), member, None) is target.creator
    return Path(place) if place.endswith(".py") and is_named and module != "__main__" else None
