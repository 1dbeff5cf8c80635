"""What the other parts are built on, and the functions that the compiler supplies itself."""

from typing import Any

EMPTY = "the sequence is empty"


def unwrapped(value: Any) -> Any:
    """A value that is known not to be None. The compiler supplies it."""


def enclose(function: Any, captured: Any) -> Any:
    """A nested function with the variables that it reads. The compiler supplies it."""


def flat(values: Any) -> Any:
    """The numbers of an array, tuple or list in one dimension. The compiler supplies it."""


def iterable(items: Any) -> Any:
    """The items, with those of a tuple made one type. The compiler supplies it."""


def fused(a: float, b: float, c: float) -> float:  # type: ignore[empty-body]
    """`a * b + c`, rounded once. The compiler supplies it."""


def same(value: Any) -> Any:
    return value


def require_assigned(is_assigned: bool) -> None:
    if not is_assigned:
        raise UnboundLocalError("a variable is read here before it has been assigned")


def require_same_length(a: Any, b: Any) -> None:
    if len(a) != len(b):
        raise ValueError("the arguments of zip differ in length")


def enum_member(members: Any, value: Any) -> Any:
    found = next((member for member in members if member.value == value.value), None)
    if found is None:
        raise ValueError("this number is not a member of the enum")
    return unwrapped(found)


def in_type_of(values: Any, number: Any) -> Any:
    """The number as a float32 if the values are such, and else as it is. The compiler supplies it."""


def widened(value: Any) -> Any:
    """A small NumPy integer as an int; any other value as it is. The compiler supplies it."""
