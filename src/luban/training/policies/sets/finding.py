"""Decides which arrays of an observation are sets, and which heads point at them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, permutations
from typing import Any

import numpy as np

from luban.engine.declared.blueprint import Blueprint
from luban.errors import InputError, suggest
from luban.model.actions import Head
from luban.spaces.leaves import Arrays
from luban.training.policies import features
from luban.training.policies.sets import Block, EntitySet, Layout, Pointer, Span
from luban.training.policies.sets.arrays import Array, Size, arrays_in_spaces, declared_arrays
from luban.training.policies.sets.order import order_matters
from luban.training.policies.spec import Interface

FEWEST = 5  # a plain layer learns fewer entities as well, and small sizes are often equal by chance
MOST_EXTRA = 8  # choices beside those for entities, and choices for each entity
MOST_PAIRS = 4096


@dataclass(frozen=True)
class Candidate:
    entities: EntitySet
    size: Size
    fields: tuple[str, ...]  # the names of its arrays
    has_rows: bool  # see `Array`
    measures: bool

    @property
    def has_fields(self) -> bool:
        return self.has_rows or len(self.fields) > 1

    @property
    def is_fixed(self) -> bool:
        return len(set(self.size)) == 1


def with_sets(
    interface: Interface,
    blueprint: Blueprint | None,
    wanted: Sequence[str] | None,
    watch: Callable[[], Arrays],
) -> Interface:
    """`wanted` is the option `sets`. `watch` gives observations of random play, as [time, copies, ...]."""
    if wanted and tuple(wanted) == ("none",):
        return interface
    arrays, sizes = declared_arrays(blueprint) if blueprint else arrays_in_spaces(interface)
    found = _grouped(arrays)
    named = {name for head in interface.heads for _, name in head.points_at if name}
    if wanted:
        chosen = [_named(found, name, interface, len(sizes[0])) for name in dict.fromkeys(wanted)]
        _require_apart(chosen)
    else:
        likely = [each for each in found if _is_likely(each) or named & set(each.fields)]
        pointed = {i for p in _pointers(interface, likely, sizes, bool(blueprint)) for i in _sets_in(p)}
        sure = [
            each
            for i, each in enumerate(likely)
            if i in pointed and (each.has_fields or named & {*each.fields})
        ]
        doubtful = [
            each
            for index, each in enumerate(likely)
            if each not in sure
            and (index in pointed or (_stands_alone(each) and (each.size[0] >= FEWEST or pointed)))
        ]
        seen = watch() if doubtful else ()
        chosen = [
            each
            for each in likely
            if each in sure or (each in doubtful and not order_matters(each.entities, seen))
        ]
    for name in named:
        _named(found, name, interface, 1)
    pointers = _pointers(interface, chosen, sizes, bool(blueprint))
    return replace(interface, sets=tuple(each.entities for each in chosen), pointers=pointers)


def _grouped(arrays: list[Array]) -> list[Candidate]:
    """Arrays of one size describe the same entities, but each array of structs has its own."""
    groups: dict[Any, list[Array]] = {}
    for array in arrays:
        key = array.name.rpartition(".")[0], array.size
        is_another = array.is_structs and any(other.is_structs for other in groups.get(key, ()))
        groups.setdefault(array.name if is_another else key, []).append(array)
    return [_candidate(group) for group in groups.values()]


def _candidate(arrays: list[Array]) -> Candidate:
    blank: tuple[float, ...] = ()
    presence = None
    for array in arrays:
        presence = presence if array.presence is None else len(blank) + array.presence
        blank += array.blank
    first = arrays[0]
    entities = EntitySet(first.name, first.size[0], tuple(array.block for array in arrays), blank, presence)
    has_rows = any(array.has_rows for array in arrays)
    names = tuple(array.name for array in arrays)
    return Candidate(entities, first.size, names, has_rows, any(array.measures for array in arrays))


def _is_likely(each: Candidate) -> bool:
    if each.is_fixed:
        return each.measures and each.has_fields and each.size[0] >= FEWEST
    return each.measures and each.size[0] > 1


def _stands_alone(each: Candidate) -> bool:
    """Whether it looks like a set with no head to say so. Parallel arrays of a fixed size may be sensors."""
    return each.has_rows or (each.has_fields and not each.is_fixed)


def _named(found: list[Candidate], name: str, interface: Interface, variants: int) -> Candidate:
    for each in found:
        if name in each.fields:
            return each
    if not (match := re.fullmatch(r"(?:(\d+):)?([1-9]\d*)x([1-9]\d*)", name)):
        known = [field for each in found for field in each.fields]
        raise InputError(
            f"{name!r} is not an observed array that could be a set, nor a stretch of a flat observation "
            f"such as 20x5 or 3:20x5. {suggest(name, known)}"
        )
    start, count, width = (int(number or 0) for number in match.groups())
    leaf = interface.observations[0]
    if features.is_one_hot(leaf) or start + count * width > leaf.size:
        raise InputError(f"the set {name} needs a Box of {start + count * width} numbers or more, not {leaf}")
    entities = EntitySet(name, count, (Block(0, start, width),), (0.0,) * width)
    return Candidate(entities, (count,) * variants, (name,), True, True)


def _require_apart(chosen: list[Candidate]) -> None:
    spans = sorted(
        (block.leaf, block.start, block.start + block.width * each.entities.count, each.fields)
        for each in chosen
        for block in each.entities.blocks
    )
    for (leaf, _, end, first), (other, start, _, second) in pairwise(spans):
        if leaf == other and start < end:
            raise InputError(f"the sets {', '.join(first)} and {', '.join(second)} share numbers; name one")


def _sets_in(pointer: Pointer) -> set[int]:
    return {index for layout in pointer.layouts for span in layout for index in span.sets}


def _pointers(
    interface: Interface, sets: list[Candidate], sizes: list[Size], is_declared: bool
) -> tuple[Pointer, ...]:
    pointers: dict[int, Pointer] = {}
    for index, (head, size) in enumerate(zip(interface.heads, sizes, strict=True)):
        layouts = [_declared(head, sets)] if head.points_at else []
        if not (layouts or interface.labels[index]):
            layouts = list(_likely_layouts(head, size, sets))
            if layouts and is_declared and len(set(size)) == 1:  # the sizes may be equal by chance
                layouts.append((Span(head.size),))
        # A table of scores is over two sets at most.
        earlier = pointers[head.given].layouts if head.given in pointers else ()
        room = 2 - max((len(span.sets) for layout in earlier for span in layout), default=0)
        layouts = [layout for layout in layouts if all(len(span.sets) <= room for span in layout)]
        if any(span.sets for layout in layouts for span in layout):
            pointers[index] = Pointer(index, tuple(layouts))
    return tuple(pointers.values())


def _likely_layouts(head: Head, size: Size, sets: list[Candidate]) -> Iterator[Layout]:
    """A size that follows a set's as n, n + k, k * n or n * m."""
    choices, counts = np.array(size), [np.array(each.size) for each in sets]
    if exact := [(Span(1, (index,)),) for index, count in enumerate(counts) if (count == choices).all()]:
        yield from exact
        return
    for index, (each, count) in enumerate(zip(sets, counts, strict=True)):
        most_each, most_extra = (1, 1) if each.is_fixed else (MOST_EXTRA, MOST_EXTRA)
        for times in range(1, most_each + 1):
            extra = choices - times * count
            if np.ptp(extra) == 0 and 0 <= extra[0] <= most_extra * head.discrete:
                others = (Span(int(extra[0])),) if extra[0] else ()
                runs = (Span(times, (index,)),), (Span(1, (index,)),) * times
                yield from dict.fromkeys(order for run in runs for order in (run + others, others + run))
    for a, b in permutations(range(len(sets)), 2):
        if (counts[a] * counts[b] == choices).all() and head.size <= MOST_PAIRS:
            yield (Span(1, (a, b)),)


def _declared(head: Head, sets: list[Candidate]) -> Layout:
    spans, done = [], 0
    ends = [*(first for first, _ in head.points_at[1:]), head.size]
    for (first, name), end in zip(head.points_at, ends, strict=True):
        for index, each in enumerate(sets):
            if name in each.fields:
                room = end - first
                spans += [Span(first - done), Span(1, (index,), room if room < each.size[0] else None)]
                done = first + min(room, each.size[0])
    return tuple(span for span in (*spans, Span(head.size - done)) if span.each)
