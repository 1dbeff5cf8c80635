"""NumPy's functions that make arrays, view them anew and join them."""

import math
from typing import Any

import numpy as np

from luban.compiler.knowledge.objects import Parts
from luban.compiler.library.iterators import products
from luban.compiler.operations.callouts import in_python
from luban.compiler.operations.making import in_shape, strided, unfilled, unfilled_like
from luban.compiler.operations.objects import leave
from luban.compiler.operations.registry import folded, methods_of, per_kind, replaces
from luban.compiler.operations.sequences import is_spelled_out

Array = np.ndarray


def as_shape(shape: Any) -> Any:
    return (int(shape),) if isinstance(shape, int | np.integer) else tuple(int(length) for length in shape)


def _shape_from(given: Any) -> Any:
    return as_shape(given[0] if len(given) == 1 else given)


@folded
def axis_in(axis: int, ndim: int) -> Any:
    return axis % ndim if -ndim <= axis < ndim else None


def _along(a: Any, axis: int, index: Any) -> Any:
    return (*(slice(None),) * axis_in(axis, a.ndim), index)


def _with(shape: Any, axis: int, length: int) -> Any:
    return (*shape[:axis], length, *shape[axis + 1 :])


@replaces(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    made = unfilled(shape, np.asarray(fill_value).dtype if dtype is None else dtype)
    made[...] = fill_value
    return made


@replaces(np.ones)
def ones(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 1, float if dtype is None else dtype)


@replaces(np.zeros_like, np.empty_like)
def zeros_like(a: Any, dtype: Any = None) -> Any:
    return np.full_like(a, 0, dtype) if np.ndim(a) == 2 else np.zeros(np.shape(a), _dtype_for(a, dtype))


def _dtype_for(a: Any, dtype: Any) -> Any:
    return np.asarray(a).dtype if dtype is None else dtype


@replaces(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    made = unfilled_like(np.asarray(a), _dtype_for(a, dtype))
    made[...] = fill_value
    return made


@replaces(np.ones_like)
def ones_like(a: Any, dtype: Any = None) -> Any:
    return np.full_like(a, 1, dtype)


@replaces(np.eye, np.identity)
def eye(n: int, *, dtype: Any = float) -> Any:
    made = np.zeros((n, n), dtype)
    np.fill_diagonal(made, 1)
    return made


@replaces(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim != 2 or np.ndim(val):
        leave("this form of fill_diagonal does not compile")
    for at in range(min(a.shape)):
        a[at, at] = val


@replaces(np.arange)
def arange(*bounds: Any, dtype: Any = None) -> Any:
    if not all(type(bound) in (int, np.int64) for bound in bounds):
        return in_python(np.arange, *bounds, dtype=dtype)
    numbers = range(*bounds)
    made = unfilled(len(numbers), int if dtype is None else dtype)
    for at, number in enumerate(numbers):
        made[at] = number
    return made


@replaces(np.shape)
def shape_of(a: Any) -> Any:
    return np.asarray(a).shape


@replaces(np.ndim)
def ndim_of(a: Any) -> Any:
    return np.asarray(a).ndim


@replaces(np.size)
def size_of(a: Any) -> Any:
    return np.asarray(a).size


@replaces(np.copy)
def copy(a: Any) -> Any:
    return np.array(a)


@replaces(np.ascontiguousarray)
def contiguous(a: Any, dtype: Any = None) -> Any:
    x = np.atleast_1d(np.asarray(a, dtype))
    return in_shape(x, x.shape)


@replaces(np.reshape, (Array, "reshape"), (np.generic, "reshape"))
def reshape(a: Any, *shape: Any) -> Any:
    x, wanted = np.asarray(a), _shape_from(shape)
    known = math.prod(abs(length) for length in wanted)
    lengths = tuple(x.size // known if length == -1 else length for length in wanted)
    if math.prod(lengths) != x.size or any(length < 0 for length in lengths) or wanted.count(-1) > 1:
        raise ValueError
    return in_shape(x, lengths)


@replaces(np.ravel, (Array, "ravel"))
def ravel(a: Any) -> Any:
    x = np.asarray(a)
    return in_shape(x, (x.size,))


@replaces(np.transpose, (Array, "transpose"))
def transpose(a: Any, *order: Any, axes: Any = None) -> Any:
    x = np.asarray(a)
    axes = _shape_from(order) if order else tuple(range(x.ndim))[::-1] if axes is None else tuple(axes)
    if _is_no_order(axes, x.ndim):
        raise ValueError
    return strided(x, 0, tuple(x.shape[axis] for axis in axes), tuple(x.strides[axis] for axis in axes))


@folded
def _is_no_order(axes: Any, ndim: int) -> bool:
    return sorted(axis + ndim * (axis < 0) for axis in axes) != list(range(ndim))


@folded
def _moved(source: int, destination: int, ndim: int) -> Any:
    axes = list(range(ndim))
    axes.insert(range(ndim)[destination], axes.pop(source))
    return tuple(axes)


@folded
def _swapped(first: int, second: int, ndim: int) -> Any:
    axes = list(range(ndim))
    axes[first], axes[second] = axes[second], axes[first]
    return tuple(axes)


@replaces(np.moveaxis)
def move_axis(a: Any, source: int, destination: int) -> Any:
    axes = _moved(source, destination, a.ndim)
    return a if axes == tuple(range(a.ndim)) else a.transpose(axes)


@replaces(np.swapaxes, (Array, "swapaxes"))
def swap_axes(a: Any, axis1: int, axis2: int) -> Any:
    return a.transpose(_swapped(axis1, axis2, a.ndim))


@replaces(np.expand_dims)
def expand_dims(a: Any, axis: int) -> Any:
    x = np.asarray(a)
    return x[(*(slice(None),) * axis_in(axis, x.ndim + 1), None)]


@replaces(np.squeeze, (Array, "squeeze"))
def squeeze(a: Any, axis: Any = None) -> Any:
    x = np.asarray(a)
    if axis is not None and x.shape[axis] != 1:
        raise ValueError
    if axis is not None:
        return x[(*_along(x, axis, 0), ...)]
    return x[(*(0 if length == 1 else slice(None) for length in x.shape), ...)]


@replaces(np.atleast_1d)
def at_least_1d(a: Any) -> Any:
    return np.asarray(a) if np.ndim(a) else np.asarray(a)[None]


@replaces(np.atleast_2d)
def at_least_2d(a: Any) -> Any:
    return np.asarray(a) if np.ndim(a) > 1 else np.atleast_1d(a)[None]


@replaces(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    x = np.asarray(m)
    return x[(slice(None, None, -1),) * x.ndim if axis is None else _along(x, axis, slice(None, None, -1))]


@replaces(np.flipud)
def flip_rows(m: Any) -> Any:
    return np.flip(m, 0)


@replaces(np.fliplr)
def flip_columns(m: Any) -> Any:
    return np.flip(m, 1)


@replaces(np.rot90)
def rotate(m: Any, k: int = 1) -> Any:
    x = np.asarray(m)
    if k % 2 == 0:
        return x[::-1, ::-1] if k % 4 else x[:]
    return x[:, ::-1].swapaxes(0, 1) if k % 4 == 1 else x.swapaxes(0, 1)[:, ::-1]


@replaces(np.diagonal, (Array, "diagonal"))
def diagonal(a: Any, offset: int = 0) -> Any:
    x = np.asarray(a)[max(-offset, 0) :, max(offset, 0) :]
    rows, columns = x.strides
    return strided(x, 0, (min(x.shape),), (rows + columns,))


@replaces(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    return np.diagonal(v, k) if np.ndim(v) == 2 else in_python(np.diag, v, k)


@replaces(np.trace, (Array, "trace"))
def trace(a: Any) -> Any:
    return np.diagonal(a).sum()


@replaces(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    return _join(_each(arrays, np.ravel if axis is None else np.asarray), axis or 0, dtype)


def _each(arrays: Any, change: Any) -> Any:
    return (
        tuple(change(part) for part in arrays)
        if is_spelled_out(arrays)
        else [change(part) for part in arrays]
    )


def _join(parts: Any, axis: int, dtype: Any) -> Any:
    if not parts:
        raise ValueError
    return _join_after(parts[0], parts, axis, dtype)


@per_kind
def _with_ndim(part: Any, ndim: int) -> Any:
    if part.ndim != ndim:
        raise ValueError
    return part


@per_kind
def _join_after(first: Any, given: Any, axis: int, dtype: Any) -> Any:
    parts = _each(given, lambda part: _with_ndim(part, first.ndim))
    shape, common, length, at = first.shape, first.dtype, 0, 0
    if not -len(shape) <= axis < len(shape):
        raise ValueError
    axis = axis_in(axis, len(shape))
    for part in parts:
        if _with(part.shape, axis, 0) != _with(shape, axis, 0):
            raise ValueError
        if dtype is not None and not np.can_cast(part.dtype, dtype, "same_kind"):
            raise TypeError
        length, common = length + part.shape[axis], np.promote_types(common, part.dtype)
    made = unfilled(_with(shape, axis, length), common if dtype is None else dtype)
    for part in parts:
        made[_along(made, axis, slice(at, at + part.shape[axis]))] = part
        at += part.shape[axis]
    return made


@replaces(np.stack)
def stack(arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None) -> Any:
    made = _join(
        _each(arrays, lambda part: np.expand_dims(part, axis)), axis, dtype if out is None else out.dtype
    )
    if out is None:
        return made
    if out.shape != made.shape:
        raise ValueError
    out[...] = made
    return out


@replaces(np.hstack)
def side_by_side(tup: Any, *, dtype: Any = None) -> Any:
    parts = _each(tup, np.atleast_1d)
    return _join(parts, 0, dtype) if parts[0].ndim == 1 else _join(parts, 1, dtype)


@replaces(np.vstack)
def one_below_another(tup: Any, *, dtype: Any = None) -> Any:
    return _join(_each(tup, np.atleast_2d), 0, dtype)


@replaces(np.column_stack)
def column_stack(tup: Any) -> Any:
    return _join(
        _each(tup, lambda part: np.atleast_2d(part).T if np.ndim(part) < 2 else np.asarray(part)), 1, None
    )


@replaces(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((arr, values), axis)


@replaces(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    if not isinstance(indices_or_sections, int | np.integer):
        cuts = [0, *(int(cut) for cut in indices_or_sections), ary.shape[axis]]
    elif indices_or_sections <= 0 or ary.shape[axis] % indices_or_sections:
        return leave()
    else:
        cuts = [at * ary.shape[axis] // int(indices_or_sections) for at in range(indices_or_sections + 1)]
    return [ary[_along(ary, axis, slice(cuts[at], cuts[at + 1]))] for at in range(len(cuts) - 1)]


@replaces(np.fromiter)
def from_iterable(iter: Any, dtype: Any, count: int = -1) -> Any:
    made = np.array(list(iter), dtype)
    return made if made.ndim == 1 and count in (-1, len(made)) else leave()


@replaces(np.copyto)
def copy_to(dst: Any, src: Any, *, where: Any = True) -> None:
    if not np.can_cast(np.asarray(src).dtype, dst.dtype, "same_kind") or np.asarray(where).dtype != bool:
        leave()
    dst[...] = src if where is True else np.where(where, np.asarray(src, dst.dtype), dst)


@replaces(np.put, (Array, "put"))
def put(a: Any, ind: Any, v: Any) -> None:
    values = np.ravel(np.array(v, a.dtype))
    if not len(values) or np.asarray(ind).dtype.kind not in "iu":
        leave()
    for at, place in enumerate(np.ravel(ind)):
        a.ravel()[place] = values[at % len(values)]


@replaces(np.add.at)
def add_at(a: Any, indices: Any, b: Any) -> None:
    if isinstance(indices, tuple | slice) or a.ndim != 1 or np.asarray(indices).dtype.kind not in "iu":
        leave("add.at compiles only for whole numbers as places in a 1-D array")
    terms = np.full(np.shape(indices), b)
    for place, term in zip(np.ravel(indices), terms.ravel(), strict=True):
        a[place] = (a[place] + term).astype(a.dtype)


@replaces(np.apply_along_axis)
def apply_along(func1d: Any, axis: int, arr: Any, *more: Any) -> Any:
    lines = np.moveaxis(np.asarray(arr), axis, -1)
    if lines.ndim != 2 or not len(lines):
        leave("apply_along_axis compiles only for a 2-D array")
    results = [np.array(func1d(line, *more)) for line in lines]
    made = np.array(results, results[0].dtype)
    return made if made.ndim == 1 or axis_in(axis, 2) else np.moveaxis(made, 0, -1)


@replaces(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    x = np.asarray(array)
    if mode != "constant" or np.ndim(constant_values):
        return (
            in_python(np.pad, x, pad_width, mode)
            if mode != "constant"
            else leave("this padding does not compile")
        )
    if isinstance(pad_width, int | np.integer):
        widths = ((pad_width, pad_width),) * x.ndim
    else:
        widths = (pad_width,) * x.ndim if isinstance(pad_width[0], int | np.integer) else pad_width
    spans = tuple((int(before), n, int(after)) for (before, after), n in zip(widths, x.shape, strict=True))
    if any(before < 0 or after < 0 for before, _, after in spans):
        raise ValueError
    made = np.full(tuple(sum(span) for span in spans), constant_values, x.dtype)
    made[tuple(slice(before, before + n) for before, n, _ in spans)] = x
    return made


@replaces(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    x = np.asarray(a)
    if not isinstance(shift, int | np.integer):
        return in_python(np.roll, x, shift, axis)
    if axis is None:
        return np.roll(x.ravel(), shift, 0).reshape(x.shape)
    made, length = unfilled(x.shape, x.dtype), x.shape[axis]
    cut = length and length - int(shift) % length
    made[_along(x, axis, slice(length - cut, None))] = x[_along(x, axis, slice(cut))]
    made[_along(x, axis, slice(length - cut))] = x[_along(x, axis, slice(cut, None))]
    return made


@replaces(np.take, (Array, "take"))
def take(a: Any, indices: Any, axis: Any = None) -> Any:
    x = np.ravel(a) if axis is None else np.asarray(a)
    if np.asarray(indices).dtype.kind not in "iu":
        leave()
    return x[_along(x, axis or 0, np.asarray(indices))]


@replaces(np.repeat, (Array, "repeat"))
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if not isinstance(repeats, int | np.integer):
        return in_python(np.repeat, a, repeats, axis)
    if repeats < 0:
        raise ValueError
    return np.take(
        a,
        np.arange((np.size(a) if axis is None else np.shape(a)[axis]) * int(repeats)) // repeats,  # type: ignore[arg-type]
        axis,
    )


@replaces(np.tile)
def tile(A: Any, reps: Any) -> Any:
    if not isinstance(reps, int | np.integer):
        return in_python(np.tile, A, reps)
    x = np.atleast_1d(A)
    return np.take(x, np.arange(x.shape[-1] * int(reps)) % x.shape[-1], -1)


@replaces(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    x = np.ravel(arr) if axis is None else np.asarray(arr)
    kept = np.ones(x.shape[axis or 0], bool)
    kept[obj] = False
    return x[_along(x, axis or 0, kept)]


@replaces(np.diff)
def differences(a: Any, *, axis: int = -1) -> Any:
    x = np.asarray(a)
    later, earlier = x[_along(x, axis, slice(1, None))], x[_along(x, axis, slice(-1))]
    return later != earlier if x.dtype == bool else later - earlier


@replaces(np.ndindex)
def indices_in(*shape: Any) -> Any:
    return products(tuple(range(length) for length in (_shape_from(shape) if shape else ())))


@replaces(np.ndenumerate)
def items_with_indices(arr: Any) -> Any:
    for index in np.ndindex(np.shape(arr)):
        yield index, arr[index]


@replaces(np.unravel_index)
def unravel(indices: Any, shape: Any) -> Any:
    lengths, flat = as_shape(shape), np.asarray(indices, np.int64)[()]
    if np.any(flat < 0) or np.any(flat >= math.prod(lengths)):
        raise ValueError
    return tuple(flat // math.prod(lengths[axis + 1 :]) % lengths[axis] for axis in range(len(lengths)))


@replaces(np.ravel_multi_index)
def ravel_index(multi_index: Any, dims: Any) -> Any:
    flat = np.int64(0)
    for index, length in zip(multi_index, as_shape(dims), strict=True):
        if np.any(np.less(index, 0)) or np.any(np.greater_equal(index, length)):
            raise ValueError
        flat = flat * length + np.asarray(index, np.int64)[()]
    return flat


class Flat(Parts):
    """`array.flat`, whose slices are copies."""

    line: Any

    def __len__(self) -> int:
        return len(self.line)

    def __iter__(self) -> Any:
        return iter(self.line)

    def __getitem__(self, index: Any) -> Any:
        return self.line[index].copy()

    def __setitem__(self, index: Any, value: Any) -> None:
        if np.ndim(value) and np.size(value) != np.size(self.line[index]):
            leave()
        self.line[index] = value

    def __getattr__(self, name: str) -> Any:
        return leave("this use of `flat` does not compile; use `ravel()`")

    def __eq__(self, other: Any) -> Any:
        return self.line == other

    def __ne__(self, other: Any) -> Any:
        return self.line != other

    def to_numpy(self) -> Any:
        return self.line


@methods_of(Array, splits=True)
class Methods:
    @property
    def T(self: Any) -> Any:
        return self.transpose()

    @property
    def flat(self: Any) -> Any:
        return Flat(self.ravel())

    def astype(self: Any, dtype: Any, *, copy: bool = True) -> Any:
        return np.array(self, dtype) if copy else np.asarray(self, dtype)

    def flatten(self: Any) -> Any:
        return self.copy().ravel()

    def fill(self: Any, value: Any) -> None:
        if np.ndim(value):
            leave()
        self[...] = value

    def item(self: Any, *index: Any) -> Any:
        if not index and self.size != 1:
            raise ValueError
        return (self[index] if len(index) > 1 else self.ravel()[index[0] if index else 0]).item()

    def tolist(self: Any) -> Any:
        return [row.tolist() for row in self] if self.ndim else self.item()

    def __contains__(self: Any, wanted: Any) -> bool:
        return bool((self == wanted).any())


@folded
def _python_type(cls: type) -> type:
    return type(cls().item())


@methods_of(np.generic, splits=True)
class Scalar:
    @property
    def dtype(self: Any) -> Any:
        return np.dtype(type(self))

    @property
    def shape(self: Any) -> Any:
        return ()

    @property
    def ndim(self: Any) -> int:
        return 0

    @property
    def size(self: Any) -> int:
        return 1

    def item(self: Any) -> Any:
        return _python_type(type(self))(self)

    tolist = item

    def astype(self: Any, dtype: Any) -> Any:
        return np.array(self, dtype)[()]

    def copy(self: Any) -> Any:
        return self

    def flatten(self: Any) -> Any:
        return np.ravel(self)
