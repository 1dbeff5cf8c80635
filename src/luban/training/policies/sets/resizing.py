"""The interface of a policy once its sets have other sizes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from luban.spaces.leaves import Leaf
from luban.training.policies.sets import Block
from luban.training.policies.spec import Interface, PolicySpec


def counts_from_sizes(interface: Interface, sizes: Sequence[int]) -> list[int] | None:
    """The one way in which the sets give leaves with these numbers of values, if there is just one."""
    widths = np.zeros((len(interface.observations), len(interface.sets)))
    for index, entities in enumerate(interface.sets):
        for block in entities.blocks:
            widths[block.leaf, index] += block.width
    change = np.subtract(sizes, [leaf.size for leaf in interface.observations])
    added, _, rank, _ = np.linalg.lstsq(widths, change)
    counts = [entities.count + round(more) for entities, more in zip(interface.sets, added, strict=True)]
    is_exact = rank == len(counts) and (widths @ added.round() == change).all()
    return counts if is_exact and min(counts) > 0 else None


def counts_in(trained: Interface, now: Interface) -> list[int] | None:
    """How many entities an env has in each of a policy's sets, as far as can be told."""
    if len(trained.observations) != len(now.observations):
        return None
    counts = []
    for entities in trained.sets:
        block = entities.blocks[0]
        names = now.features[block.leaf] if now.features else ()
        counts.append(sum(name.startswith(f"{entities.name}[") for name in names) // block.width)
    return counts if all(counts) else counts_from_sizes(trained, [leaf.size for leaf in now.observations])


def resized(interface: Interface, counts: Sequence[int]) -> Interface:
    changes = sorted(
        (block.leaf, block.start, block.width, entities.count, count)
        for entities, count in zip(interface.sets, counts, strict=True)
        for block in entities.blocks
    )

    def moved(block: Block) -> Block:
        earlier = [change[2:] for change in changes if change[0] == block.leaf and change[1] < block.start]
        return replace(block, start=block.start + sum(width * (new - old) for width, old, new in earlier))

    def stretched(index: int, items: Any, copy: Callable[[Any, int], Any] = lambda item, _: item) -> Any:
        """What is listed for each number of a leaf, with every entity's modelled on the first's."""
        for _, start, width, old, new in reversed([change for change in changes if change[0] == index]):
            middle = [copy(item, place) for place in range(new) for item in items[start : start + width]]
            items = (*items[:start], *middle, *items[start + width * old :])
        return items

    def leaf_at(index: int, leaf: Leaf) -> Leaf:
        if (size := len(stretched(index, range(leaf.size)))) == leaf.size:
            return leaf
        low, high = (ends if len(ends) == 1 else stretched(index, ends) for ends in (leaf.low, leaf.high))
        return replace(leaf, shape=(size // math.prod(leaf.shape[1:]), *leaf.shape[1:]), low=low, high=high)

    def renamed(name: str, place: int) -> str:
        return name.replace("[0", f"[{place}", 1)

    sets = tuple(
        replace(entities, count=count, blocks=tuple(map(moved, entities.blocks)))
        for entities, count in zip(interface.sets, counts, strict=True)
    )
    names, sensors = interface.features, interface.sensors
    return _with_heads_resized(
        replace(
            interface,
            sets=sets,
            observations=tuple(leaf_at(*pair) for pair in enumerate(interface.observations)),
            features=names and tuple(stretched(*pair, renamed) for pair in enumerate(names)),
            sensors=sensors and tuple(stretched(*pair) for pair in enumerate(sensors)),
        )
    )


def _with_heads_resized(interface: Interface) -> Interface:
    sizes = {p.head: sum(span.length(interface.sets) for span in p.layouts[0]) for p in interface.pointers}
    heads: list[Any] = []
    start = 0
    for index, head in enumerate(interface.heads):
        head = replace(head, size=sizes.get(index, head.size))
        if head.discrete:
            shape: tuple[int, ...] = (
                (head.size,) if head.given is None else (heads[head.given].size, head.size)
            )
            head, start = replace(head, mask_start=start, mask_shape=shape), start + math.prod(shape)
        heads.append(head)

    # Each leaf of the action holds the next few heads.
    leaves, pairs = [], iter(zip(interface.heads, heads, strict=True))
    for leaf in interface.actions:
        own: list[Any] = []
        while sum(1 if leaf.discrete else old.size for old, _ in own) < leaf.size:
            own.append(next(pairs))
        if any(old.size != new.size for old, new in own):
            if leaf.discrete:
                high = leaf.bounds()[0] + [new.size - 1 for _, new in own]
                leaf = replace(leaf, high=tuple(high[: 1 if np.ptp(high) == 0 else None].tolist()))
            else:
                shape = (sum(new.size for _, new in own) // math.prod(leaf.shape[1:]), *leaf.shape[1:])
                leaf = replace(leaf, shape=shape, low=leaf.low[:1], high=leaf.high[:1])
        leaves.append(leaf)
    return replace(interface, heads=tuple(heads), actions=tuple(leaves))


def why_fixed(trained: PolicySpec, interface: Interface) -> str | None:
    """What keeps a policy from running with the resized `interface`, if anything does."""
    if trained.origins:
        return "its observation has large numbers that are centred one by one"
    for pointer in interface.pointers:
        head, before = interface.heads[pointer.head], trained.interface.heads[pointer.head]
        if len({sum(span.length(interface.sets) for span in layout) for layout in pointer.layouts}) > 1:
            return f"the choices of {head.name} could then no longer be matched to the entities"
        if pointer.head == 0 and interface.uses and head.size != before.size:
            return f"`uses` lists each choice of {head.name}"
    return None


def refitted(rows: np.ndarray, count: int) -> np.ndarray:
    """Weights with a row for each place, for another number of places.

    A place that is special lies at an end, as a depot does. So the ends are kept, and new places are average.
    """
    kept = min(count, len(rows))
    middle = np.repeat(np.median(rows, 0, keepdims=True), count - kept, 0)
    return np.concatenate([rows[: kept - kept // 2], middle, rows[len(rows) - kept // 2 :]])
