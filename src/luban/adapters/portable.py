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
        place, _, member = target.name.rpartition(":")
        main = getattr(sys.modules["__main__"], "__file__", None)
        is_named_in_file = place.endswith(".py") and not (main and Path(place) == Path(main).resolve())
        self.file = Path(place) if is_named_in_file and "<" not in member else None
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
