"""`itertools`, `functools` and `operator`."""

import functools
import itertools
import operator
from typing import Any

from luban.compiler.library.builtins import NOT_GIVEN
from luban.compiler.operations.iteration import is_indexed
from luban.compiler.operations.objects import is_constant, leave
from luban.compiler.operations.registry import replaces
from luban.compiler.operations.sequences import is_spelled_out


@replaces(functools.reduce)
def reduced(function: Any, iterable: Any, initial: Any = NOT_GIVEN) -> Any:
    result, is_first = initial, initial is NOT_GIVEN
    for item in iterable:
        result, is_first = item if is_first else function(result, item), False
    if is_first:
        raise TypeError
    return result


@replaces(operator.itemgetter)
def item_getter(*keys: Any) -> Any:
    return lambda items: items[keys[0]] if len(keys) == 1 else tuple(items[key] for key in keys)


@replaces(operator.attrgetter)
def attribute_getter(name: str) -> Any:
    if "." in name:
        leave("attrgetter with a dot does not compile")
    return lambda thing: getattr(thing, name)


@replaces(itertools.product)
def product(*iterables: Any, repeat: int = 1) -> Any:
    return products(
        tuple(x if is_spelled_out(x) or isinstance(x, range) else list(x) for x in iterables) * repeat
    )


def products(pools: Any) -> Any:
    if not pools:
        yield ()
    else:
        for head in products(pools[:-1]):
            for item in pools[-1]:
                yield (*head, item)


@replaces(itertools.combinations)
def combinations(iterable: Any, r: int) -> Any:
    return _choices(list(iterable), r, True)


@replaces(itertools.permutations)
def permutations(iterable: Any, r: Any = None) -> Any:
    return _choices(list(iterable), len(iterable) if r is None else r, False)


def _choices(pool: Any, count: int, is_rising: bool) -> Any:
    for places in _places(len(pool), count, is_rising):
        yield tuple(pool[place] for place in places)


def _places(length: int, count: int, is_rising: bool) -> Any:
    if not is_constant(count):
        leave("the number of items to choose must be the same at every step")
    if not count:
        yield ()
    else:
        for head in _places(length, count - 1, is_rising):
            for place in range(head[-1] + 1 if is_rising and head else 0, length):
                if is_rising or place not in head:
                    yield (*head, place)


@replaces(itertools.chain)
def chain(*iterables: Any) -> Any:
    for iterable in iterables:
        yield from iterable


@replaces(itertools.chain.from_iterable)
def flattened(iterables: Any) -> Any:
    for iterable in iterables:
        yield from iterable


@replaces(itertools.accumulate)
def accumulated(iterable: Any, func: Any = operator.add) -> Any:
    is_first = True
    for item in iterable:
        result = item if is_first else func(result, item)  # type: ignore[has-type]  # noqa: F821
        is_first = False
        yield result


@replaces(itertools.repeat)
def repeated(object: Any, times: Any = None) -> Any:
    for _ in range(1 << 60 if times is None else times):
        yield object


@replaces(itertools.count)
def counting(start: int = 0, step: int = 1) -> Any:
    while True:
        yield start
        start += step


@replaces(itertools.pairwise)
def pairwise(iterable: Any) -> Any:
    is_first = True
    for item in iterable:
        if not is_first:
            yield last, item  # type: ignore[has-type]  # noqa: F821
        last, is_first = item, False  # noqa: F841


@replaces(itertools.islice)
def sliced(iterable: Any, *bounds: Any) -> Any:
    wanted, at = slice(*bounds), 0
    start, step = wanted.start or 0, wanted.step or 1
    if wanted.stop is not None and wanted.stop <= start:
        leave()
    for item in iterable:
        if at >= start and (at - start) % step == 0:
            yield item
        at += 1
        if wanted.stop is not None and at >= wanted.stop:
            break


class Cycle:
    def __init__(self, items: Any) -> None:
        self.items, self.at = items, -1

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        if not self.items:
            raise StopIteration
        self.at = (self.at + 1) % len(self.items)
        return self.items[self.at]


@replaces(itertools.cycle)
def cycle(iterable: Any) -> Any:
    if not (is_spelled_out(iterable) or isinstance(iterable, tuple | range | str)):
        leave("cycle compiles only for items that cannot change, such as a tuple")
    return Cycle(list(iterable))


@replaces(itertools.zip_longest)
def zip_longest(*iterables: Any, fillvalue: Any = None) -> Any:
    if not all(is_indexed(items) for items in iterables):
        leave("zip_longest compiles only for sequences")
    at = 0
    while any(at < len(items) for items in iterables):
        yield tuple(items[at] if at < len(items) else fillvalue for items in iterables)
        at += 1


@replaces(functools.partial)
def partly_applied(function: Any, /, *first: Any, **named: Any) -> Any:
    return lambda *rest, **more: function(*first, *rest, **{**named, **more})
