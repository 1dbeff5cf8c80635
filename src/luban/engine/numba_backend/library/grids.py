"""Making, indexing and assigning arrays."""

from typing import Any, NamedTuple

import numpy as np

from luban.engine.numba_backend.library.core import flat
from luban.engine.numba_backend.library.reductions import BAD_MASK


def zeros(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 0.0, dtype)


def ones(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 1.0, dtype)


def flat_copy(values: Any) -> Any:
    return flat(np.array(values))


def as_array(values: Any) -> Any:
    return np.array(values)


def members_as_array(members: Any) -> Any:
    array = np.full(len(members), members[0])
    for i, member in enumerate(members):
        array[i] = member
    return array


def stacked(arrays: Any) -> Any:
    return np.stack(arrays)


def either(condition: Any, x: Any, y: Any) -> Any:
    return x if condition else y


def row_and_column(indices: int, shape: Any) -> Any:
    if not 0 <= indices < shape[0] * shape[1]:
        raise ValueError("the index is outside the shape")
    return divmod(indices, shape[1])


class Spread(NamedTuple):
    """`tuple(array)`, whose length is not known while compiling. It can index a grid and be compared."""

    values: Any


def spread(values: Any) -> Any:
    return Spread(np.array(values))


def spread_items(items: Any) -> Any:
    return spread(list(items))


def items_of(value: Any) -> Any:
    """The array in a `Spread`; any other value as it is. The compiler supplies it."""


def same_items(a: Any, b: Any) -> bool:
    left, right = items_of(a), items_of(b)
    return len(left) == len(right) and all(left[i] == right[i] for i in range(len(left)))


def other_items(a: Any, b: Any) -> bool:
    return not same_items(a, b)


def get_at_spread(grid: Any, index: Any) -> Any:
    row, column = index.values
    return grid[row, column]


def set_at_spread(grid: Any, index: Any, value: Any) -> None:
    row, column = index.values
    grid[row, column] = value


def array_length(array: Any) -> int:
    return array.shape[0]


def _flags_for(array: Any, mask: Any) -> Any:
    if array.shape != mask.shape:
        raise IndexError(BAD_MASK)
    return flat(mask)


def set_where(array: Any, mask: Any, value: Any) -> None:
    numbers = flat(array)
    for i, flag in enumerate(_flags_for(array, mask)):
        if flag:
            numbers[i] = value


def set_each_where(array: Any, mask: Any, values: Any) -> None:
    _flags_for(array, mask)
    set_scattered(array, mask, values)


def set_scattered(array: Any, index: Any, values: Any) -> None:
    """Assign through an array of indices or a mask, by reading which places it names."""
    places = np.arange(array.size).reshape(array.shape)[index]
    numbers = np.full(places.shape, flat(array)[0])
    numbers[:] = values
    updated = np.array(array)
    for place, number in zip(flat(places), flat(numbers), strict=False):
        flat(updated)[place] = number
    array[:] = updated


def get_listed(array: Any, index: Any) -> Any:
    return array[np.array(index)]


def get_where(array: Any, mask: Any) -> Any:
    numbers, count = flat(array).copy(), 0
    for i, flag in enumerate(_flags_for(array, mask)):
        numbers[count] = numbers[i]
        count += flag
    return numbers[:count]


def clip_array(a: Any, a_min: Any, a_max: Any) -> Any:
    clipped = np.asarray(a)
    if a_min is not None:
        clipped = np.maximum(clipped, a_min)
    if a_max is not None:
        clipped = np.minimum(clipped, a_max)
    return clipped


def clip_into(column: Any, start: int, values: Any, low: int, high: int) -> None:
    numbers = flat(values)
    for i in range(len(numbers)):
        column[start + i] = min(max(numbers[i], low), high)
