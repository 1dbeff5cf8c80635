"""Errors whose message is written for the user, so the command line shows no traceback."""

import difflib
from collections.abc import Iterable


class LubanError(Exception):
    """The base of every error that names its cause and needs no traceback."""


class DefinitionError(LubanError, TypeError):
    """A mistake in an environment class."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows. The message has the user's line, and the compiler's frames would bury it."""
        return [f"DefinitionError: {self}"]


class InputError(LubanError, ValueError):
    """A bad action, setting, option or file. Nothing was changed."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them when none is near."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    if not names:
        return "There are none."
    return f"Known: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
