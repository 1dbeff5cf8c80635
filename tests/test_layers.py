"""Imports point down the table in docs/architecture.md."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import luban

ROOT = Path(__file__).parents[1]
ARCHITECTURE = (ROOT / "docs" / "architecture.md").read_text()
LAYERS = re.findall(r"^\| `(\w+)/` \|", ARCHITECTURE, re.MULTILINE)
MODULES = {
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "src" / "luban").rglob("*.py")
}


def modules_used_by(path):
    for name in imports_of(path):
        yield from [module for module in (name, name.rpartition(".")[0]) if module in MODULES][:1]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def layers_used_by(layer):
    for path in (ROOT / "src" / "luban" / layer).rglob("*.py"):
        for name in imports_of(path):
            package, used, *_ = (*name.split("."), "")
            if package == "luban" and used in LAYERS:
                yield used, f"{path.relative_to(ROOT)} imports {name}"


def test_the_table_lists_every_folder():
    assert set(LAYERS) == {path.parent.name for path in (ROOT / "src" / "luban").glob("*/__init__.py")}


def test_every_subfolder_has_its_job_stated():
    folders = {path.parent.relative_to(ROOT / "src" / "luban") for path in MODULES.values()}
    nested = {f"{folder.as_posix()}/" for folder in folders if len(folder.parts) == 2}
    listed = set(re.findall(r"^\| `(\w+/\w+/)` \|", ARCHITECTURE, re.MULTILINE))
    assert {folder for folder in nested ^ listed if not folder.startswith(("compiler", "ordinary"))} == set()


def test_only_the_algorithms_and_a_users_network_import_jax():
    users = {
        name
        for name, path in MODULES.items()
        if any(used.split(".")[0] in ("jax", "optax") for used in imports_of(path))
    }
    others = {name for name in users if not name.startswith("luban.training.algorithms")}
    assert others == {"luban.training.policies.networks.own"}


def test_no_layer_imports_one_above_it():
    assert [
        text for at, layer in enumerate(LAYERS) for used, text in layers_used_by(layer) if used in LAYERS[:at]
    ] == []


def test_shipped_envs_use_the_public_api_alone():
    assert [
        text for used, text in layers_used_by("envs") if used != "envs" and "envs/__init__" not in text
    ] == []


def test_every_public_name_is_documented_and_typed():
    pages = [page for page in ROOT.glob("docs/**/*.md") if page.name != "reference.md"]  # which lists all
    docs = "".join(page.read_text(encoding="utf-8") for page in pages)
    imported = {name.rpartition(".")[2] for name in imports_of(ROOT / "src" / "luban" / "__init__.py")}
    assert [
        name for name in dir(luban) if not re.search(rf"\bluban\.{name}\b", docs) or name not in imported
    ] == []


def test_no_modules_import_each_other_in_a_circle():
    graph = {name: set(modules_used_by(path)) - {name} for name, path in MODULES.items()}
    # `luban/__init__.py` names every public thing, and the shipped envs import it.
    graph = {name: used for name, used in graph.items() if name != "luban"}
    TopologicalSorter(graph).prepare()
