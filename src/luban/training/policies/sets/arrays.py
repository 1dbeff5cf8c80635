"""Lists the observed arrays that could hold entities, and how sizes follow an env's constants."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from luban.engine.declared.blueprint import Blueprint
from luban.engine.declared.observations import Group, Node, Sensor, sensors_in, width_of
from luban.engine.declared.settings import Constants
from luban.errors import LubanError
from luban.model.declarations import declarations_of
from luban.model.derived import resolve
from luban.training.policies import features
from luban.training.policies.sets import Block
from luban.training.policies.spec import Interface

PRESENCE = ("present", "alive", "exists")
# A size, and what it becomes as each whole constant grows. Equal expressions give equal tuples.
Size = tuple[int, ...]


@dataclass(frozen=True)
class Array:
    name: str
    size: Size  # of its first axis
    block: Block
    blank: tuple[float, ...]
    has_rows: bool  # whether each item is a struct or a row of measurements, and not one value
    measures: bool  # whether it holds more than flags and a few kinds, as the cells of a board do
    presence: int | None = None
    is_structs: bool = False


def declared_arrays(blueprint: Blueprint) -> tuple[list[Array], list[Size]]:
    """The arrays of a Luban class, and the size of each of its heads."""
    values = blueprint.constants | blueprint.tables
    grown: list[dict[str, Any]] = [
        {name: value + 1} for name, value in blueprint.constants.items() if type(value) is int
    ]
    grown += [
        {name: np.concatenate([table, table[:1]])} for name, table in blueprint.tables.items() if table.ndim
    ]
    variants = [Constants(blueprint.declarations, values | change) for change in grown]
    for variant, change in zip(variants, grown, strict=True):
        vars(variant).update(values | change)  # past the checks, as a constant may be at its limit

    def size_of(now: int, measure: Callable[[Any], int]) -> Size:
        return (now, *(_or_else(now, measure, variant) for variant in variants))

    def walk(nodes: tuple[Node, ...], cls: type, leaf: int, start: int, prefix: str) -> Iterator[Array]:
        for node in nodes:
            name, shape = node.step if isinstance(node, Group) else node.path[-1]
            declared = declarations_of(cls)[name]
            if isinstance(node, Group) and not shape:
                yield from walk(node.children, declared.annotation, leaf, start, f"{prefix}{name}.")
            elif shape and not _is_grid(node, shape):
                size = size_of(shape[0], partial(_first_size, declared.field.shape))
                yield _array(prefix + name, node, size, Block(leaf, start, width_of(node) // shape[0]))
            start += width_of(node)

    def head_size(name: str, env: Any) -> int:
        action = resolve(blueprint.cls.action, env)
        head = getattr(action, "heads", {}).get(name, action)
        return resolve(head.choices, env) if hasattr(head, "choices") else resolve(head, env)[2]

    parts = [(leaf, part) for leaf, part in enumerate(blueprint.observation.parts) if part.form == "features"]
    arrays = [array for leaf, part in parts for array in walk(part.nodes, blueprint.cls, leaf, 0, "")]
    heads = [size_of(head.size, partial(head_size, head.name)) for head in blueprint.action.heads]
    return arrays, heads


def arrays_in_spaces(interface: Interface) -> tuple[list[Array], list[Size]]:
    """The same for any other env, whose sizes are only numbers."""
    arrays = []
    for index, leaf in enumerate(interface.observations):
        low, high = min(leaf.low), max(leaf.high)
        is_board = features.is_grid(leaf) and (high - low < features.MOST_TILE_KINDS or leaf.dtype == "uint8")
        if len(leaf.shape) in (1, 2) and not (is_board or leaf.text or (leaf.discrete and high - low > 1)):
            width = leaf.size // leaf.shape[0]
            measures = leaf.dtype.startswith("float") or high - low > 2
            name, block = leaf.name("observation"), Block(index, 0, width)
            arrays.append(Array(name, leaf.shape[:1], block, (0.0,) * width, width > 1, measures))
    return arrays, [(head.size,) for head in interface.heads]


def _first_size(shape: Any, constants: Any) -> int:
    return np.ravel(resolve(shape, constants))[0]


def _or_else(fallback: int, measure: Callable[[Any], int], constants: Any) -> int:
    try:
        return int(measure(constants))
    except (LubanError, LookupError, TypeError, ValueError):  # such constants do not go together
        return fallback


def _measures(sensor: Sensor) -> bool:
    return sensor.scalar.noun == "float" or (sensor.coding != "one_hot" and sensor.high - sensor.low > 2)


def _is_grid(node: Node, shape: tuple[int, ...]) -> bool:
    return len(shape) > (2 if isinstance(node, Sensor) and _measures(node) else 1)


def _array(name: str, node: Node, size: Size, block: Block) -> Array:
    blank, presence = _blank(node)[: block.width], None
    members = node.children if isinstance(node, Group) else (node,)
    for index, member in enumerate(members):
        is_flag = isinstance(member, Sensor) and (member is node or not member.path[-1][1])
        if is_flag and member.path[-1][0] in PRESENCE and member.flags == 1:  # type: ignore[union-attr]
            presence = sum(map(width_of, members[:index]))
    has_rows = isinstance(node, Group) or (len(node.path[-1][1]) > 1 and node.scalar.noun == "float")
    measures = any(map(_measures, sensors_in((node,))))
    return Array(name, size, block, blank, has_rows, measures, presence, isinstance(node, Group))


def _blank(node: Node) -> tuple[float, ...]:
    if isinstance(node, Group):
        return tuple(number for child in node.children for number in _blank(child)) * math.prod(node.step[1])
    zero = min(max(0.0, node.low), node.high)
    if node.coding == "one_hot":
        one = tuple(float(value == zero) for value, _ in node.levels)
    else:
        one = (
            2 * (zero - node.low) / ((node.high - node.low) or 1) - 1 if node.coding == "scaled" else zero,
        )
    return one * math.prod(node.path[-1][1])
