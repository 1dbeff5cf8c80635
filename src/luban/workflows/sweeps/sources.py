"""The user's own files that an env is made of: what travels to a cluster, and what must not change midway."""

import ast
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from luban.adapters.targets import Target
from luban.adapters.targets.portable import Portable
from luban.training.runs import RECORD
from luban.training.runs.fingerprint import LIBRARY_FOLDERS
from luban.workflows.listing import ENTRY_POINTS
from luban.workflows.sweeps.grid import digest


def own_files(target: Target) -> dict[Path, Path]:
    """The env's file or package and the user's modules that it imports, by their places on `sys.path`."""
    file, place = Portable(target).file, target.name.rpartition(":")[0]
    files = {Path(file.name): file} if file else {}
    names = (
        [] if file else [getattr(target.creator, "__module__", ""), "" if place.endswith(".py") else place]
    )
    names += [name for source in (file, _script_of(target)) if source for name in _imports(source)]
    seen = {"", "luban", "__main__", *sys.stdlib_module_names}
    env_packages = entry_points(group=ENTRY_POINTS).names
    while names:
        if (name := names.pop().partition(".")[0]) in seen:
            continue
        seen.add(name)
        if not (spec := find_spec(name)):
            continue
        is_namespace = not spec.origin
        for location in map(Path, spec.submodule_search_locations or [str(spec.origin)]):
            if name in env_packages or not LIBRARY_FOLDERS & set(location.parts):
                for path in files_in(location):
                    if path.suffix == ".py" or not is_namespace:
                        files[path.relative_to(location.parent)] = path
                        names += _imports(path) if path.suffix == ".py" else []
    return files


def files_in(path: Path) -> Iterator[Path]:
    """A file, or those in a folder apart from hidden ones, caches and runs."""
    if path.is_file():
        yield path
    elif path.is_dir() and not any((path / mark).exists() for mark in (RECORD, "sweep.json", "pyvenv.cfg")):
        for child in sorted(path.iterdir()):
            if not child.name.startswith((".", "__pycache__")) and not (
                child.is_symlink() and child.is_dir()
            ):
                yield from files_in(child)


def code_digest(target: Target) -> str:
    """Changes with the env's code, but not with its comments or with a script's call of the sweep."""
    trees = [
        ast.dump(_parsed(path)) for name, path in sorted(own_files(target).items()) if name.suffix == ".py"
    ]
    if script := _script_of(target):
        kinds = ast.ClassDef | ast.FunctionDef | ast.Assign | ast.AnnAssign
        definitions = [ast.dump(node) for node in _parsed(script).body if isinstance(node, kinds)]
        trees += [text for text in definitions if "'sweep'" not in text]
    return digest(repr(trees).encode())[:16]


def _script_of(target: Target) -> Path | None:
    file = getattr(sys.modules["__main__"], "__file__", "")
    return (
        Path(file)
        if getattr(target.creator, "__module__", "") == "__main__" and Path(file).is_file()
        else None
    )


def _parsed(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # the env cannot be importing this one
        return ast.Module([], [])


def _imports(path: Path) -> Iterable[str]:
    for node in ast.walk(_parsed(path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
