"""What a run's record may make Luban run. Anyone could have written it."""

import hashlib
import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from os import PathLike, path
from pathlib import Path
from typing import Any

from platformdirs import user_state_dir

from luban.adapters.targets import Target, load_target
from luban.errors import InputError

NOT_YOURS = "and your own training did not record that"


def vouch_for(record: Mapping[str, Any], *names: str) -> None:
    """Note, outside the run, that this user's training gave these names with this record."""
    with suppress(OSError):  # with no home folder to write in, the run needs --target
        for name in names:
            (mark := _mark(record, name)).parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def is_vouched_for(record: Mapping[str, Any], name: str) -> bool:
    return path.exists(_mark(record, name))


def _mark(record: Mapping[str, Any], name: str) -> Path:
    facts = json.dumps([record.get("id"), record.get("settings"), name])
    return Path(user_state_dir("luban"), "runs", hashlib.sha256(facts.encode()).hexdigest())


def import_named(name: str, folder: Path, record: Mapping[str, Any]) -> Target:
    """What a run names. Unless it is vouched for, that must be a registered id or an installed env class."""
    place = name if name.endswith(".py") else name.rpartition(":")[0]
    if any(file.resolve().is_relative_to(folder.resolve()) for file in _files_of(place)):
        raise InputError(f"it names {name}, and code inside a run folder is never run")
    is_own = is_vouched_for(record, name)
    if place and not (is_own or _is_imported(place) or _is_installed(place)):
        raise InputError(f"it names {name}, which is not in an installed package, {NOT_YOURS}")
    script = getattr(sys.modules["__main__"], "__file__", None)
    if script and Path(place) == Path(script).resolve():  # importing it would run it a second time
        target = replace(load_target(f"__main__:{name.rpartition(':')[2]}"), name=name)
    else:
        target = load_target(name)
    is_class = isinstance(target.creator, type) and all(hasattr(target.creator, m) for m in ("step", "reset"))
    if not (is_own or is_class or target.luban_class or target.spec):
        raise InputError(f"it names {name}, which is no env class, {NOT_YOURS}")
    return target


def require_plain(target: Target, settings: Mapping[str, Any]) -> None:
    """Refuse a stranger's settings that an env might import, execute or unpickle."""
    for name, value in settings.items():
        if name == "rules" or (not target.luban_class and _names_code(value)):
            raise InputError(f"its setting {name} names a file or code, {value!r:.200}, {NOT_YOURS}")


def _names_code(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(_names_code, value.values() if isinstance(value, dict) else value))
    if not isinstance(value, str):
        return isinstance(value, PathLike)
    return bool(path.isfile(path.expanduser(value)) or re.fullmatch(r"[\w.]+:[A-Za-z_][\w.]*", value))


def _files_of(place: str) -> Iterator[Path]:
    """Wherever a file or module of this name lies."""
    if place.endswith(".py"):
        yield Path(place).expanduser()
    elif place:
        for base in ("", *sys.path):
            stem = Path(base, *place.split("."))
            yield from filter(path.exists, (stem, Path(f"{stem}.py")))


def _is_imported(place: str) -> bool:
    if not place.endswith(".py"):
        return place in sys.modules
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return any(isinstance(file, str) and path.realpath(file) == place for file in files)


def _is_installed(place: str) -> bool:
    """A module beside the user's work may have come with the run, and a `__main__` is a program."""
    top, *inner = place.split(".")
    if (
        place.endswith(".py")
        or not top.isidentifier()
        or top in sys.stdlib_module_names
        or "__main__" in inner
    ):
        return False
    if not (spec := find_spec(top)):
        return False
    script = getattr(sys.modules["__main__"], "__file__", None)
    nearby = {Path.cwd().resolve(), *([Path(script).resolve().parent] if script else [])}
    locations = spec.submodule_search_locations or [str(spec.origin)]
    return not any(Path(location).parent.resolve() in nearby for location in locations)
