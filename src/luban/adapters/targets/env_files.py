"""Imports an env's file, and imports it afresh after it or a neighbour that it uses has been edited."""

import ast
import hashlib
import importlib.util
import linecache
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

from luban.adapters.targets.old_gym import install_stand_in
from luban.adapters.targets.scripts import without_running
from luban.errors import InputError, LubanError

SKIPPED_LINE = "_luban_skipped_line"  # in a script's module: where it would have run the env
_sources: dict[Path, tuple[ModuleType, bytes]] = {}  # what each file held when its module was made


def import_file(path: Path, wanted: str = "") -> ModuleType:
    """The file's module. Of a script, only what the envs and the name `wanted` need is run."""
    path = path.expanduser().resolve()
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import its neighbours
    top = _top_package(path)
    if (top or path.parent / "__init__.py").exists():
        root = str((top or _outermost(path.parent)).parent)
        sys.path += [] if root in sys.path else [root]  # and its package, by name
    name = _free_name(top or path)
    _forget_outdated(_neighbours(name, path))
    try:
        full = _open_package(name, top, path) if top else name
        return sys.modules.get(full) or _run(full, path, wanted)
    finally:
        for package in _neighbours(name, path):
            for file, module in _modules_of(package).items():
                if _sources.get(file, [None])[0] is not module:
                    _sources[file] = module, file.read_bytes()


def _free_name(path: Path) -> str:
    """The name of a file or package, or a private one if an import of that name would find another."""
    found = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
    places = [found.origin, *(found.submodule_search_locations or ())] if found else []
    if any(place and Path(place).resolve() == path for place in places):
        return path.stem
    return f"_luban_target_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"


def _top_package(path: Path) -> Path | None:
    """The outermost folder of the package that a file's relative imports need."""
    with suppress(SyntaxError, ValueError):  # importing it will report that
        nodes = ast.walk(ast.parse(path.read_bytes()))
        if level := max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0):
            return _outermost(path.parents[min(level, len(path.parents)) - 1])
    return None


def _outermost(folder: Path) -> Path:
    while folder != folder.parent and (folder.parent / "__init__.py").is_file():
        folder = folder.parent
    return folder


def _open_package(name: str, top: Path, path: Path) -> str:
    """Import the packages around a file, and give the file's full name."""
    if name not in sys.modules and name != top.stem:
        if (top / "__init__.py").is_file():
            _run(name, top / "__init__.py")
        else:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(top)]
            sys.modules[name] = importlib.util.module_from_spec(spec)
    package = ".".join([name, *path.parent.relative_to(top).parts])
    guarded(str(path), lambda: importlib.import_module(package))
    return package if path.stem == "__init__" else f"{package}.{path.stem}"


def guarded(name: str, load: Callable[[], Any]) -> Any:
    """The result of `load`, or an InputError that names what could not be imported."""
    try:
        return load()
    except LubanError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "gym" and "gym" not in sys.modules:
            install_stand_in()
            return guarded(name, load)
        frames = [frame for frame in extract_tb(error.__traceback__) if frame.filename == name]
        line = f" (line {frames[-1].lineno})" if frames else ""
        raise InputError(f"cannot import {name}{line}: {type(error).__name__}: {error}") from error


def _run(name: str, path: Path, wanted: str = "") -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)

    def execute() -> None:
        # Compiled from source: a .pyc misses an edit of the same length within the same second.
        tree = ast.parse(path.read_bytes(), path)
        if line := without_running(tree, wanted):
            setattr(module, SKIPPED_LINE, line)
        exec(compile(tree, path, "exec"), vars(module))

    try:
        guarded(str(path), execute)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _names_in(package: str) -> list[str]:
    if not hasattr(sys.modules.get(package), "__path__"):
        return [package] * (package in sys.modules)
    return [name for name in list(sys.modules) if name.partition(".")[0] == package]


def _modules_of(package: str) -> dict[Path, ModuleType]:
    files = {getattr(sys.modules[name], "__file__", None) or "": name for name in _names_in(package)}
    return {
        Path(file).resolve(): sys.modules[name]
        for file, name in files.items()
        if file.endswith(".py") and Path(file).is_file()
    }


def _neighbours(name: str, path: Path) -> dict[str, set[str]]:
    """The file's module and the modules and packages beside it that it uses, each with what it imports."""
    uses: dict[str, set[str]] = {}
    waiting = [name]
    while waiting:
        if (package := waiting.pop()) in uses:
            continue
        files = [*_modules_of(package), *([path] if package == name else [])]
        imported = {other for file in files for other in _imports(file.read_bytes())}
        uses[package] = {other for other in imported if _lies_in(path.parent, other)}
        waiting += uses[package]
    return uses


def _lies_in(folder: Path, package: str) -> bool:
    module = sys.modules.get(package)
    places = [*getattr(module, "__path__", ()), getattr(module, "__file__", None)]
    is_installed = any(part.endswith("-packages") for part in folder.parts) or package in (
        "luban",
        "__main__",
    )
    return not is_installed and any(place and Path(place).resolve().parent == folder for place in places)


@lru_cache(256)
def _imports(source: bytes) -> set[str]:
    names = []
    with suppress(SyntaxError, ValueError):  # importing it will report that
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names}


def _is_edited(file: Path, module: ModuleType) -> bool:
    known, source = _sources.get(file, (None, b""))
    if known is module:
        return source != file.read_bytes()
    with suppress(OSError, struct.error):  # Python imported it, and noted its time and size in the .pyc
        flags, *noted = struct.unpack_from(
            "<III", Path(importlib.util.cache_from_source(file)).read_bytes(), 4
        )
        return not flags and noted != [int(file.stat().st_mtime), file.stat().st_size]
    return False


def _forget_outdated(uses: dict[str, set[str]]) -> None:
    edited = {
        file: package
        for package in uses
        for file, module in _modules_of(package).items()
        if _is_edited(file, module)
    }
    outdated = set(edited.values())
    while users := {package for package, used in uses.items() if used & outdated} - outdated:
        outdated |= users
    for file in edited:
        linecache.cache.pop(str(file), None)
        with suppress(OSError):
            Path(importlib.util.cache_from_source(file)).unlink()
    for package in outdated:
        for name in _names_in(package):
            del sys.modules[name]
    if outdated:
        importlib.invalidate_caches()
