"""Pickles a value for another process, with the file of an env that no import there would find."""

import importlib.util
import itertools
import sys
from types import ModuleType
from typing import Any

import cloudpickle


class Parcel:
    def __init__(self, value: Any, env: Any = None) -> None:
        """`env` is a class, a function, a target or an instance that `value` refers to."""
        self._modules, self._pickled = _unimportable(env), cloudpickle.dumps(value)

    def open(self) -> Any:
        for name, file in self._modules.items():
            if name not in sys.modules:
                _load_module(name, file)
        return cloudpickle.loads(self._pickled)


def _unimportable(target: Any) -> dict[str, str]:
    """The target's module and its file, if it was loaded from outside the import path, as test files are."""
    while not isinstance(target, type) and (
        inner := getattr(target, "func", None) or getattr(target, "creator", None)
    ):
        target = inner
    target = target if isinstance(target, type) else getattr(target, "unwrapped", target)
    name = getattr(target, "__module__", None) or "__main__"
    file = getattr(sys.modules.get(name), "__file__", None)
    if name == "__main__" or not file:
        return {}
    top = name.partition(".")[0]
    finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
    return {} if any(finder.find_spec(top, None) for finder in finders) else {name: file}


def _load_module(name: str, file: str) -> None:
    for parent in itertools.accumulate(name.split(".")[:-1], "{}.{}".format):
        sys.modules.setdefault(parent, ModuleType(parent))
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
