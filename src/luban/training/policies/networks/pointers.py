"""The heads of a network. A choice that stands for an entity is scored from that entity's own encoding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from luban.training.policies.networks.layers import Backend, Layer, Weights
from luban.training.policies.sets import Layout, Span
from luban.training.policies.spec import PolicySpec

PAIR_WIDTH = 16


@dataclass(frozen=True)
class Patch:
    """The scores for one span of a head's choices, under one span of the head that it is `given`."""

    given: Span
    own: Span
    start: int  # among the scores that come from the same sets

    @property
    def sets(self) -> tuple[int, ...]:
        return self.given.sets + self.own.sets

    @property
    def each(self) -> int:
        return self.given.each * self.own.each


Table = list[list[Patch]]  # a head's scores in one layout, by span of the earlier head and then of its own


class Pointers:
    """Puts an action's outputs together from the plain scores and those of entities and of pairs."""

    def __init__(self, spec: PolicySpec, context: int) -> None:
        self.spec, self.sets, self.context = spec, spec.interface.sets, context
        self.scores: dict[tuple[int, ...], int] = {(): 0}  # how many, by the sets that they come from
        heads = spec.interface.heads
        layouts: dict[int, tuple[Layout, ...]] = {
            index: ((Span(head.size),),) for index, head in enumerate(heads)
        }
        layouts |= {pointer.head: pointer.layouts for pointer in spec.interface.pointers}
        self.heads: list[list[Table]] = []
        order = sorted(range(len(heads)), key=lambda index: not heads[index].discrete)
        for index in order * (2 if spec.squashed else 1):
            given = heads[index].given
            earlier = ((Span(),),) if given is None else layouts[given]
            self.heads.append([self._table(rows, own) for rows in earlier for own in layouts[index]])

    @property
    def plain(self) -> int:
        return self.scores[()]

    def layers(self, gain: float) -> Iterator[tuple[str, Layer]]:
        entity = self.spec.entity_layers[-1]
        for sets, scores in self.scores.items():
            if sets:
                name, width = _name(sets), entity if len(sets) == 1 else PAIR_WIDTH
                for side, index in enumerate(sets):
                    yield f"{name}.{side}", Layer(entity, width, uses=self.sets[index].count)
                yield f"{name}.context", Layer(self.context, width, 0.5)
                yield f"head.{name}", Layer(width, scores, gain, math.prod(self.sets[i].count for i in sets))

    def __call__(self, backend: Backend, weights: Weights, plain: Any, context: Any, items: list[Any]) -> Any:
        """`plain` is [scores, rows]. Returns the scores of each head, as [choices, rows]."""
        scores = {sets: self._scored(backend, weights, sets, context, items) for sets in self.scores if sets}
        scores[()] = plain
        outputs = []
        for tables in self.heads:
            first, *others = (self._filled(backend, table, scores) for table in tables)
            outputs.append(sum(others, first))
        return outputs

    def _table(self, rows: Layout, columns: Layout) -> Table:
        table: Table = [[] for _ in rows]
        for patches, given in zip(table, rows, strict=True):
            for own in columns:
                patches.append(patch := Patch(given, own, self.scores.get(given.sets + own.sets, 0)))
                self.scores[patch.sets] = patch.start + patch.each
        return table

    def _scored(
        self, backend: Backend, weights: Weights, sets: tuple[int, ...], context: Any, items: list[Any]
    ) -> Any:
        """[scores, *counts, rows]"""
        name, counts, entity = _name(sets), [self.sets[i].count for i in sets], self.spec.entity_layers[-1]
        width = entity if len(sets) == 1 else PAIR_WIDTH
        x = backend.layer(weights, f"{name}.context", context)
        for side, index in enumerate(sets):
            shape = [count if axis == side else 1 for axis, count in enumerate(counts)]
            own = backend.layer(weights, f"{name}.{side}", items[index].reshape(-1, entity))
            x = own.reshape(*shape, -1, width) + x
        scores = backend.layer(weights, f"head.{name}", backend.activate("relu", x).reshape(-1, width))
        return scores.T.reshape(self.scores[sets], *counts, -1)

    def _filled(self, backend: Backend, table: Table, scores: dict[tuple[int, ...], Any]) -> Any:
        rows = [backend.joined([self._patch(backend, p, scores[p.sets]) for p in row], 1) for row in table]
        size = sum(p.given.length(self.sets) * p.own.length(self.sets) for row in table for p in row)
        return backend.joined(rows, 0).reshape(size, -1)

    def _patch(self, backend: Backend, patch: Patch, scores: Any) -> Any:
        """[choices of the earlier head, own choices, rows]"""
        given, own = patch.given, patch.own
        counts = given.counts(self.sets) + own.counts(self.sets)
        part = scores[(slice(patch.start, patch.start + patch.each), *map(slice, counts))]
        axes, split = list(range(2, 2 + len(counts))), len(given.sets)
        part = part.reshape(given.each, own.each, *counts, -1)
        part = backend.xp.transpose(part, (*axes[:split], 0, *axes[split:], 1, 2 + len(counts)))
        return part.reshape(given.length(self.sets), own.length(self.sets), -1)


def _name(sets: tuple[int, ...]) -> str:
    return "pointer" + "_".join(map(str, sets))
