"""Writes docs/reference.md from the docstrings of Luban's public names."""

import inspect
from pathlib import Path
from typing import Any

import luban

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
HEAD = """# Reference

Every public name of `luban`, with its arguments. `python tools/reference.py` writes this page from the
docstrings, and `help(luban.NAME)` shows more.
"""


def entry(name: str) -> str:
    thing: Any = getattr(luban, name)
    call = ""
    if inspect.isfunction(thing):
        parameters = inspect.signature(thing).parameters.values()
        call = str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))
    summary = inspect.cleandoc(thing.__doc__ or "").split("\n\n")[0]
    return f"## {name}\n\n`luban.{name}{call}`\n\n{summary}\n"


def page() -> str:
    return "\n".join([HEAD, *map(entry, sorted(dir(luban), key=lambda name: (name.lower(), name)))])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
