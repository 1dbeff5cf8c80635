"""Turns `name=value` texts, as typed after `--set`, into keyword arguments."""

import ast
import re
from collections.abc import Iterable
from typing import Any

from luban.errors import InputError
from luban.model.fields import Range
from luban.tables.files import read_table

NUMBER = r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
WORDS = {"true": True, "false": False, "none": None}


def parse_settings(assignments: Iterable[str] | None) -> dict[str, Any]:
    settings = {}
    for assignment in assignments or ():
        name, equals, text = assignment.partition("=")
        if not equals or not name.strip().isidentifier():
            raise InputError(f"--set takes name=value, not {assignment!r}")
        settings[name.strip()] = parse_value(text.strip())
    return settings


def parse_value(text: str) -> Any:
    if text.startswith("@"):
        return read_table(text[1:])
    if ends := re.fullmatch(rf"({NUMBER})\.\.({NUMBER})", text):
        return Range(*map(parse_value, ends.groups()))
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
