"""The methods of lists, tuples, deques and ranges."""

import enum
import operator
from collections import deque
from typing import Any

from luban.compiler.operations.iteration import is_indexed
from luban.compiler.operations.objects import is_constant, is_object, leave
from luban.compiler.operations.registry import folded, methods_of, outlined, replaces
from luban.compiler.operations.sequences import (
    blank,
    is_spelled_out,
    item_at,
    resize,
    set_at,
    set_new,
    side_by_side,
    slice_parts,
)

MOST_REPEATED_ITEMS = 16


def is_same(first: Any, second: Any) -> Any:
    """How containers compare their items: an object always equals itself."""
    if is_object(first) and first is second:
        return True
    if isinstance(first, float) and first != first:
        leave()
    return bool(first == second)


def _gathered(cls: type, length: int, item: Any) -> Any:
    made = blank(cls, length)
    for at in range(length):
        set_new(made, at, item(at))
    return made


@folded
def _family(cls: type) -> type:
    return next(base for base in (list, tuple, deque, range) if issubclass(cls, base))


@replaces(list)
def as_list(iterable: Any = ()) -> Any:
    if isinstance(iterable, enum.EnumType):
        return list(tuple(iterable))
    if not is_indexed(iterable):
        made = []
        for item in iterable:
            made.append(item)
        return made
    made, at = blank(list, len(iterable)), 0
    for item in iterable:
        set_new(made, at, item)
        at += 1
    return made


def _compare(left: Any, right: Any, order: Any) -> Any:
    if not isinstance(right, _family(type(left))):
        return NotImplemented
    for first, second in zip(left, right):
        if not is_same(first, second):
            return order(first, second)
    return order(len(left), len(right))


@methods_of(list, tuple, deque, range)
class Sequence:
    def __iter__(self: Any) -> Any:
        for at in range(len(self)):
            yield self[at]

    def __contains__(self: Any, wanted: Any) -> bool:
        if isinstance(self, range) and isinstance(wanted, int):
            is_inside = (
                self.start <= wanted < self.stop if self.step > 0 else self.stop < wanted <= self.start
            )
            return is_inside and (wanted - self.start) % self.step == 0
        for item in self:
            if is_same(item, wanted):
                return True
        return False

    def __eq__(self: Any, other: Any) -> Any:
        if not isinstance(other, _family(type(self))):
            return NotImplemented
        if len(self) != len(other):
            return False
        for first, second in zip(self, other):
            if not is_same(first, second):
                return False
        return True

    def __lt__(self: Any, other: Any) -> Any:
        return _compare(self, other, operator.lt)

    def __le__(self: Any, other: Any) -> Any:
        return _compare(self, other, operator.le)

    def __gt__(self: Any, other: Any) -> Any:
        return _compare(self, other, operator.gt)

    def __ge__(self: Any, other: Any) -> Any:
        return _compare(self, other, operator.ge)

    def index(self: Any, wanted: Any) -> int:
        for at, item in enumerate(self):
            if is_same(item, wanted):
                return at
        raise ValueError

    def count(self: Any, wanted: Any) -> int:
        found = 0
        for item in self:
            found += is_same(item, wanted)
        return found

    def _slice(self: Any, bounds: Any) -> Any:
        if isinstance(self, deque):
            raise TypeError
        start, step, count = slice_parts(bounds, len(self))
        if isinstance(self, range):
            first, stride = self.start + start * self.step, step * self.step
            return range(first, first + count * stride, stride)
        return _gathered(_family(type(self)), count, lambda at: self[start + at * step])


@methods_of(list, tuple)
class Joinable:
    def __add__(self: Any, other: Any) -> Any:
        if not isinstance(other, _family(type(self))):
            return NotImplemented
        if isinstance(self, tuple) and is_spelled_out(self) and is_spelled_out(other):
            return side_by_side(self, other)
        length = len(self)
        made = blank(_family(type(self)), length + len(other))
        for at, item in enumerate(self):
            set_new(made, at, item)
        for at, item in enumerate(other):
            set_new(made, length + at, item)
        return made

    def __mul__(self: Any, times: Any) -> Any:
        count, length = max(operator.index(times), 0), len(self)
        if (
            isinstance(self, tuple)
            and is_spelled_out(self)
            and is_constant(count)
            and count * length <= MOST_REPEATED_ITEMS
        ):
            return side_by_side(*(self for _ in range(count)))
        if length == 1:
            item = self[0]
            return _gathered(_family(type(self)), count, lambda _: item)
        return _gathered(_family(type(self)), count * length, lambda at: self[at % length])

    __rmul__ = __mul__

    def _as_tuple(self: Any) -> Any:
        return _gathered(tuple, len(self), lambda at: self[at])

    def _beside(self: Any, first: Any, strict: bool) -> Any:
        """`zip` of an iterator and these sequences."""
        at = 0
        for item in first:
            if any(at >= len(other) for other in self):
                if strict:
                    raise ValueError
                return
            yield (item, *(other[at] for other in self))
            at += 1
        if strict and any(at != len(other) for other in self):
            raise ValueError


@methods_of(list, deque)
class Growing:
    def append(self: Any, item: Any) -> None:
        if isinstance(self, deque) and len(self) == self.maxlen:
            if not self:
                return
            del self[0]
        length = len(self)
        resize(self, length + 1)
        set_at(self, length, item)

    def extend(self: Any, iterable: Any) -> None:
        for item in list(iterable) if is_object(iterable) and iterable is self else iterable:
            self.append(item)

    def __iadd__(self: Any, iterable: Any) -> Any:
        self.extend(iterable)
        return self

    def insert(self: Any, index: int, item: Any) -> None:
        length = len(self)
        if isinstance(self, deque) and length == self.maxlen:
            raise IndexError
        place = min(operator.index(index), length) if index >= 0 else max(operator.index(index) + length, 0)
        resize(self, length + 1)
        set_at(self, length, item)
        for at in range(length, place, -1):
            set_at(self, at, item_at(self, at - 1))
        set_at(self, place, item)

    def pop(self: Any, index: int = -1) -> Any:
        item = self[index]
        del self[index]
        return item

    def __delitem__(self: Any, index: Any) -> None:
        if isinstance(index, slice):
            self[index] = ()
            return
        length, place = len(self), range(len(self))[index]
        for at in range(place, length - 1):
            set_at(self, at, item_at(self, at + 1))
        resize(self, length - 1)

    def remove(self: Any, item: Any) -> None:
        del self[self.index(item)]

    def clear(self: Any) -> None:
        resize(self, 0)

    def reverse(self: Any) -> None:
        for at in range(len(self) // 2):
            self[at], self[-1 - at] = self[-1 - at], self[at]

    def _assign(self: Any, bounds: Any, iterable: Any) -> None:
        items = list(iterable)
        start, step, count = slice_parts(bounds, len(self))
        if count == len(items):
            for at, item in enumerate(items):
                self[start + at * step] = item
            return
        if step != 1:
            leave()
        rest = self[start + count :]
        resize(self, start)
        self.extend(items)
        self.extend(rest)


@methods_of(list)
class List:
    def copy(self: Any) -> Any:
        return list(self)

    def __imul__(self: Any, times: int) -> Any:
        self[:] = self * times
        return self

    def sort(self: Any, *, key: Any = None, reverse: bool = False) -> None:
        items = list(self)
        keys = items if key is None else [key(item) for item in items]
        for at, place in enumerate(sorting_order(keys, bool(reverse))):
            self[at] = items[place]


@outlined
def sorting_order(keys: Any, is_reversed: bool) -> Any:
    """A stable merge sort of the places."""
    length, width = len(keys), 1
    order, spare = list(range(length)), list(range(length))
    for key in keys:
        if isinstance(key, float) and key != key:
            leave()
    while width < length:
        for start in range(0, length, 2 * width):
            left, middle, end = start, min(start + width, length), min(start + 2 * width, length)
            right = middle
            for at in range(start, end):
                takes_right = left >= middle
                if left < middle and right < end:
                    first, second = keys[order[left]], keys[order[right]]
                    takes_right = bool(first < second if is_reversed else second < first)
                spare[at] = order[right if takes_right else left]
                left, right = left + (not takes_right), right + takes_right
        order, spare, width = spare, order, 2 * width
    return order


@replaces(deque)
def as_deque(iterable: Any = (), maxlen: Any = None) -> Any:
    made = blank(deque, 0, maxlen=maxlen if maxlen is None else operator.index(maxlen))
    made.extend(iterable)
    return made


@methods_of(deque)
class Deque:
    def appendleft(self: Any, item: Any) -> None:
        if len(self) == self.maxlen:
            self.pop()
        self.insert(0, item)

    def extendleft(self: Any, iterable: Any) -> None:
        for item in list(iterable):
            self.appendleft(item)

    def popleft(self: Any) -> Any:
        return self.pop(0)

    def rotate(self: Any, n: int = 1) -> None:
        items = list(self)
        for at, item in enumerate(items):
            self[(at + n) % len(items)] = item

    def copy(self: Any) -> Any:
        return deque(self, self.maxlen)


@methods_of(tuple)
class NamedTuple:
    def _replaced(self: Any, changes: Any) -> Any:
        if any(name not in self._fields for name in changes):
            leave()
        return type(self)(
            *(changes[name] if name in changes else getattr(self, name) for name in self._fields)
        )
