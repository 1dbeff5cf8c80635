"""`luban.new`: an installable package with one working env."""

import keyword
import re
import shutil
import sys
from importlib.metadata import entry_points
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from luban.errors import InputError, LubanError
from luban.workflows.listing import ENTRY_POINTS

TEMPLATES = Path(__file__).with_name("templates")
PLACEHOLDER = "PACKAGE"
LONGEST_NAME = 64


def new(name: str, *, plain: bool = False, parent: str | PathLike[str] = ".") -> Path:
    """Create the package `name` in `parent`, and give its folder.

    Its env is a Luban class or, with `plain`, an ordinary Gymnasium env around an outside simulator.
    """
    _check_name(name)
    folder = Path(parent).expanduser() / name
    existed = folder.exists() or folder.is_symlink()
    if existed and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not an empty folder. Nothing was changed")
    try:
        for source in (TEMPLATES / "common", TEMPLATES / ("plain" if plain else "luban")):
            for template in source.rglob("*.in"):
                path = folder / str(template.relative_to(source).with_suffix("")).replace(PLACEHOLDER, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(template.read_text("utf-8").replace(PLACEHOLDER, name), "utf-8")
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise LubanError(f"cannot write {folder}: {error.strerror}") from error
    return folder


def _check_name(name: str) -> None:
    # The name is also the distribution's, which may neither begin nor end with an underscore.
    if not re.fullmatch(r"[A-Za-z](\w*[A-Za-z0-9])?", name, re.ASCII) or len(name) > LONGEST_NAME:
        nearest = "_".join(re.findall(r"[A-Za-z0-9]+", name)).lstrip("0123456789_")[:LONGEST_NAME].rstrip("_")
        raise InputError(
            f"{name!r:.80} is no package name. Use up to {LONGEST_NAME} letters, digits and underscores, "
            f"beginning with a letter{f', as {nearest}' if nearest else ''}"
        )
    if keyword.iskeyword(name):
        raise InputError(f"{name} is a Python keyword, so it could not be imported. Try {name}_env")
    if name in sys.stdlib_module_names or name.lower() in ("luban", "luban_rl") or _is_installed(name):
        raise InputError(
            f"a package named {name} already exists, and one would hide the other. Try {name}_env"
        )


def _is_installed(name: str) -> bool:
    """An env package of that name does not count: the new one would replace it."""
    found = find_spec(name)
    return bool(found and found.origin) and name not in entry_points(group=ENTRY_POINTS).names
