"""Sets of like things in an observation, and the heads that point at them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Block:
    """Numbers of one leaf that hold `width` for the first entity, then as many for the next, and so on."""

    leaf: int
    start: int
    width: int


@dataclass(frozen=True)
class EntitySet:
    name: str
    count: int
    blocks: tuple[Block, ...]  # one for an array of structs, and one for each of several parallel arrays
    blank: tuple[float, ...]  # how an entity looks whose fields are all zero; it is then absent
    presence: int | None = None  # the number that is above its blank value while the entity is there

    @property
    def width(self) -> int:
        return len(self.blank)


@dataclass(frozen=True)
class Span:
    """A run of a head's choices: `each` for every entity of a set, for every pair from two, or in all."""

    each: int = 1
    sets: tuple[int, ...] = ()
    most: int | None = None  # where only the first entities can be chosen

    def counts(self, sets: Sequence[EntitySet]) -> list[int]:
        return [min(sets[index].count, self.most or sets[index].count) for index in self.sets]

    def length(self, sets: Sequence[EntitySet]) -> int:
        return self.each * math.prod(self.counts(sets))


Layout = tuple[Span, ...]  # all the choices of a head, in order


@dataclass(frozen=True)
class Pointer:
    """Where the layout was not declared, the scores of every likely one add up, and training picks."""

    head: int
    layouts: tuple[Layout, ...]


def sets_from_json(items: Any) -> tuple[EntitySet, ...]:
    return tuple(EntitySet(**item | {"blocks": tuple(Block(**b) for b in item["blocks"])}) for item in items)


def pointers_from_json(items: Any) -> tuple[Pointer, ...]:
    return tuple(
        Pointer(item["head"], tuple(tuple(Span(**span) for span in layout) for layout in item["layouts"]))
        for item in items
    )
