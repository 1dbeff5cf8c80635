"""Each module registers the handlers for one kind of value."""

from luban.engine.numba_backend.operations import (
    arrays,
    elementwise,
    iterators,
    maths,
    numbers,
    records,
    sequences,
)

__all__ = ["arrays", "elementwise", "iterators", "maths", "numbers", "records", "sequences"]
