"""A group of fields, and the mark for functions that the compiler supplies itself."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def primitive(function: Function) -> Function:
    """Marks a function that the compiler replaces with its own, as it cannot be compiled as written."""
    function.is_primitive = True  # type: ignore[attr-defined]
    return function


@primitive
def restore_defaults(struct: Any) -> None:
    struct._restore_defaults()


class Struct:
    """A group of fields with methods, used as a field or as the item of an array."""

    def clear(self) -> None:
        """Return every field to its default."""
        restore_defaults(self)
