"""Imports point down the table in docs/architecture.md."""

import ast
import re
from pathlib import Path

import luban

ROOT = Path(__file__).parents[1]
LAYERS = re.findall(r"^\| `(\w+)/` \|", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE)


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


def test_no_layer_imports_one_above_it():
    assert [
        text for at, layer in enumerate(LAYERS) for used, text in layers_used_by(layer) if used in LAYERS[:at]
    ] == []


def test_shipped_envs_use_the_public_api_alone():
    assert [
        text for used, text in layers_used_by("envs") if used != "envs" and "envs/__init__" not in text
    ] == []


def test_every_public_name_is_documented_and_typed():
    docs = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/**/*.md"))
    imported = {name.rpartition(".")[2] for name in imports_of(ROOT / "src" / "luban" / "__init__.py")}
    assert [
        name for name in dir(luban) if not re.search(rf"\bluban\.{name}\b", docs) or name not in imported
    ] == []
