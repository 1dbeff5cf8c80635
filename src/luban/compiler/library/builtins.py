"""Built-in functions."""

import enum
import operator
import sys
import typing
from collections import deque
from typing import Any

import numpy as np

from luban.compiler.emitting.code import Code
from luban.compiler.knowledge.kinds import Value
from luban.compiler.operations.iteration import advancing, is_indexed
from luban.compiler.operations.objects import is_object, leave
from luban.compiler.operations.registry import folded, methods_of, replaces, writes

SUMS_WITH_CARE = sys.version_info >= (3, 12)
NOT_GIVEN: Any = NotImplemented


def _extreme(is_better: Any, given: Any, key: Any, default: Any) -> Any:
    is_first = True  # a placeholder for the best so far would become one of its kinds
    for item in given[0] if len(given) == 1 else given:
        rank = item if key is None else key(item)
        if is_first or is_better(rank, best_rank):  # type: ignore[has-type]  # noqa: F821
            best, best_rank = item, rank  # noqa: F841
        is_first = False
    if not is_first:
        return best
    if default is NOT_GIVEN:
        raise ValueError
    return default


@replaces(min)
def least(*given: Any, key: Any = None, default: Any = NOT_GIVEN) -> Any:
    return _extreme(operator.lt, given, key, default)


@replaces(max)
def greatest(*given: Any, key: Any = None, default: Any = NOT_GIVEN) -> Any:
    return _extreme(operator.gt, given, key, default)


@replaces(sum)
def total(items: Any, /, start: Any = 0) -> Any:
    result, lost, is_careful = start, 0.0, SUMS_WITH_CARE and type(start) in (int, float)
    for item in items:
        if is_careful and type(item) is float and type(result) is float:
            added = result + item
            lost += (result - added) + item if abs(result) >= abs(item) else (item - added) + result
            result = added
        else:
            if is_careful and type(item) not in (int, bool, float):
                result, lost, is_careful = _with(result, lost), 0.0, False
            result = result + item
    return _with(result, lost) if SUMS_WITH_CARE else result


def _with(result: Any, lost: float) -> Any:
    return result + lost if isinstance(result, float) and lost and abs(lost) < np.inf else result


@replaces(any)
def any_of(items: Any) -> bool:
    for item in items:
        if item:
            return True
    return False


@replaces(all)
def all_of(items: Any) -> bool:
    for item in items:
        if not item:
            return False
    return True


@replaces(enumerate)
def numbered(iterable: Any, start: int = 0) -> Any:
    number = int(start)
    for item in iterable:
        yield number, item
        number += 1


@replaces(map)
def mapped(function: Any, *iterables: Any) -> Any:
    if len(iterables) == 1:
        for item in iterables[0]:
            yield function(item)
    else:
        for items in zip(*iterables):
            yield function(*items)


@replaces(filter)
def filtered(function: Any, iterable: Any) -> Any:
    for item in iterable:
        if item if function is None else function(item):
            yield item


class Cursor:
    """An iterator over a sequence. Unlike a generator, it can be kept and advanced at will."""

    def __init__(self, items: Any) -> None:
        self.items, self.at = items, 0

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        if not 0 <= self.at < len(self.items):
            self.at = -1  # even if the sequence grows again
            raise StopIteration
        self.at += 1
        return self.items[self.at - 1]


def iterator(iterable: Any) -> Any:
    yield from iterable


def _own_iterator(iterable: Any) -> Any:
    if is_indexed(iterable) and not isinstance(iterable, deque):
        return Cursor(iterable)
    return iterable.__iter__() if is_object(iterable) and _is_iterator(type(iterable)) else iterator(iterable)


@writes(iter)
def start_iterating(code: Code, iterable: Value) -> Value:
    return code.run(iterator if code.frame.is_library else _own_iterator, iterable)


@folded
def _is_iterator(cls: type) -> bool:
    return hasattr(cls, "__next__")


@replaces(next)
def first(items: Any, default: Any = NOT_GIVEN) -> Any:
    if not _is_iterator(type(items)):
        raise TypeError
    if is_object(items) and default is NOT_GIVEN:
        return items.__next__()
    for item in advancing(items) if is_object(items) else items:
        return item
    if default is NOT_GIVEN:
        raise StopIteration
    return default


@replaces(sorted)
def in_order(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = list(iterable)
    items.sort(key=key, reverse=reverse)
    return items


@replaces(divmod)
def quotient_and_rest(a: Any, b: Any) -> Any:
    return a // b, a % b


@replaces(pow)
def power(base: Any, exp: Any) -> Any:
    return base**exp


@folded
def _members(cls: Any) -> Any:
    return tuple(cls)


@methods_of(enum.EnumType)
class Enumeration:
    def __len__(self: Any) -> int:
        return len(_members(self))

    def __iter__(self: Any) -> Any:
        return iter(_members(self))

    def __getitem__(self: Any, name: str) -> Any:
        for member in _members(self):
            if member.name == name:
                return member
        return leave()


@replaces(typing.cast)
def cast(_: Any, value: Any) -> Any:
    return value


@replaces(operator.index)
def as_index(value: Any) -> Any:
    return range(value, value).start


class Sentinel:
    """In the place of a bare `object()`."""

    __slots__ = ()


@replaces(object)
def sentinel() -> Any:
    return Sentinel()
