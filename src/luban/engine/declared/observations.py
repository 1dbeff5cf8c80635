"""How observed fields become the arrays that an agent sees."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from luban.engine.memory.layout import Grid, Planner, Record, Scalar, Slot
from luban.model.declarations import Declaration, mistake_in
from luban.model.fields import Sight

MAX_FEATURES = 1 << 24
MAX_STATES = 1 << 62
Step = tuple[str, tuple[int, ...]]  # a field's name and shape


@dataclass(frozen=True)
class Sensor:
    """One observed field. Inside an array of structs it stands for that field of every item."""

    path: tuple[Step, ...]
    scalar: Scalar
    coding: str  # "scaled", "raw", "one_hot", "bytes" or "discrete"
    low: float
    high: float
    key: str | None
    levels: tuple[tuple[int, str], ...] = ()  # the values and names that one-hot flags or states stand for

    @property
    def name(self) -> str:
        return ".".join(name for name, _ in self.path)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(length for _, shape in self.path for length in shape)

    @property
    def flags(self) -> int:
        """The numbers that one value becomes."""
        return len(self.levels) if self.coding == "one_hot" else 1

    @property
    def bounds(self) -> tuple[float, float]:
        return {"scaled": (-1, 1), "one_hot": (0, 1)}.get(self.coding, (self.low, self.high))


@dataclass(frozen=True)
class Group:
    """A struct or an array of structs, whose items are seen one after another."""

    step: Step
    children: tuple["Sensor | Group", ...]


Node = Sensor | Group


def width_of(node: Node) -> int:
    if isinstance(node, Sensor):
        return math.prod(node.path[-1][1]) * node.flags
    return math.prod(node.step[1]) * sum(map(width_of, node.children))


def sensors_in(nodes: tuple[Node, ...]) -> Iterator[Sensor]:
    for node in nodes:
        yield from [node] if isinstance(node, Sensor) else sensors_in(node.children)


def _features(nodes: tuple[Node, ...], prefix: str = "") -> Iterator[tuple[str, Sensor]]:
    for node in nodes:
        name, shape = node.path[-1] if isinstance(node, Sensor) else node.step
        for index in np.ndindex(shape):
            item = prefix + name + (str(list(index)) if shape else "")
            if isinstance(node, Group):
                yield from _features(node.children, item + ".")
            elif node.coding == "one_hot":
                yield from ((f"{item}={label}", node) for _, label in node.levels)
            else:
                yield item, node


@dataclass(frozen=True)
class Part:
    """One array of the observation: all of it, or one entry of a `Dict`."""

    key: str
    nodes: tuple[Node, ...]

    @cached_property
    def sensors(self) -> list[Sensor]:
        return list(sensors_in(self.nodes))

    @property
    def form(self) -> str:
        return _form(self.sensors[0])

    @property
    def dtype(self) -> np.dtype:
        return np.dtype({"bytes": np.uint8, "discrete": np.int64, "features": np.float32}[self.form])

    @cached_property
    def shape(self) -> tuple[int, ...]:
        first, *others = self.sensors
        if self.form == "discrete":
            return ()
        if not others and first.shape and (first.key or self.form == "bytes"):
            return first.shape + ((first.flags,) if first.coding == "one_hot" else ())
        return (sum(map(width_of, self.nodes)),)

    @property
    def states(self) -> int:
        return math.prod(len(sensor.levels) ** math.prod(sensor.shape) for sensor in self.sensors)

    @cached_property
    def features(self) -> list[tuple[str, Sensor]]:
        return list(_features(self.nodes))

    @property
    def names(self) -> list[str]:
        names = [name for name, _ in self.features]
        return [", ".join(names)] if self.form == "discrete" else names

    @property
    def ranges(self) -> list[tuple[float, float, bool]]:
        if self.form == "discrete":
            return [(0, self.states - 1, False)]
        return [
            (sensor.low, sensor.high, True) if sensor.coding == "scaled" else (*sensor.bounds, False)
            for _, sensor in self.features
        ]

    def space(self) -> spaces.Space:
        if self.form == "discrete":
            return spaces.Discrete(self.states)
        bounds = [sensor.bounds for sensor in self.sensors]
        if len(set(bounds)) > 1:
            low, high = np.array([sensor.bounds for _, sensor in self.features], self.dtype).T
        else:
            low, high = (np.full(self.shape, bound, self.dtype) for bound in bounds[0])
        return spaces.Box(low, high, dtype=self.dtype.type)


@dataclass(frozen=True)
class ObservationLayout:
    parts: tuple[Part, ...]
    is_dict: bool

    def by_part(self, values: Any) -> Any:
        """One value per part, in the form of the observation: alone, or as a dict."""
        return (
            {part.key: value for part, value in zip(self.parts, values, strict=False)}
            if self.is_dict
            else values[0]
        )

    def space(self) -> spaces.Space:
        parts = self.by_part([part.space() for part in self.parts])
        return spaces.Dict(list(parts.items())) if self.is_dict else parts

    @property
    def sensors(self) -> list[Sensor]:
        return [sensor for part in self.parts for sensor in part.sensors]


def lay_out_observation(cls: type, slots: list[Slot], planner: Planner) -> ObservationLayout:
    nodes = _nodes([(slot.declared, slot.kind) for slot in slots], (), None, planner)
    sensors = list(sensors_in(nodes))
    if not sensors:
        raise mistake_in(
            cls, "", "the agent sees nothing. Declare a field as `x: float = luban.observed(-5, 5)`"
        )
    parts = tuple(Part(key, _select(nodes, key)) for key in dict.fromkeys(map(_key, sensors)))
    for part in parts:
        name = part.sensors[-1].path[0][0]
        if len(set(map(_form, part.sensors))) > 1 or (part.form == "bytes" and len(part.sensors) > 1):
            raise mistake_in(cls, name, f"a uint8 grid or discrete state cannot share the key {part.key!r}")
        if math.prod(part.shape) > MAX_FEATURES:
            raise mistake_in(cls, name, f"an observation may have up to {MAX_FEATURES:,} numbers")
        if part.form == "discrete" and part.states > MAX_STATES:
            raise mistake_in(cls, name, "the discrete fields have more than 2**62 states between them")
    return ObservationLayout(parts, len(parts) > 1 or sensors[0].key is not None)


def _form(sensor: Sensor) -> str:
    return sensor.coding if sensor.coding in ("bytes", "discrete") else "features"


def _key(sensor: Sensor) -> str:
    return sensor.key or {"bytes": sensor.name, "discrete": "state"}.get(sensor.coding, "features")


def _select(nodes: tuple[Node, ...], key: str) -> tuple[Node, ...]:
    kept = [replace(n, children=_select(n.children, key)) if isinstance(n, Group) else n for n in nodes]
    return tuple(node for node in kept if (node.children if isinstance(node, Group) else _key(node) == key))


def _nodes(fields: Any, path: tuple[Step, ...], key: str | None, planner: Planner) -> tuple[Node, ...]:
    nodes: list[Node] = []
    for declared, kind in fields:
        item, shape = (kind.item, kind.shape) if isinstance(kind, Grid) else (kind, ())
        sight, here = declared.field.sight, (*path, (declared.name, shape))
        own_key = (sight and sight.key) or key
        if isinstance(item, Record):
            members = [(member.declared, member.kind) for member in item.members.values()]
            children = _nodes(members, here, own_key, planner)
            if sight and (not children or declared.field.low is not None):
                raise declared.mistake(
                    f"declare the fields inside {item.cls.__name__} as observed, each with its range"
                )
            nodes += [Group(here[-1], children)] if children else []
        elif sight:
            flags = (planner.value(declared, flag) for flag in (sight.raw, sight.one_hot, sight.discrete))
            nodes.append(_sensor(declared, Sight(*flags, own_key), item, here, planner))  # type: ignore[call-arg]
    return tuple(nodes)


def _sensor(
    declared: Declaration, sight: Sight, scalar: Scalar, path: tuple[Step, ...], planner: Planner
) -> Sensor:
    low, high = (planner.value(declared, bound) for bound in (declared.field.low, declared.field.high))
    is_bytes = scalar.dtype == np.uint8 and len(path) == 1 and bool(path[0][1])
    widest = (0, 1) if scalar.noun == "bool" else (0, 255) if is_bytes else (-math.inf, math.inf)
    low, high = widest[0] if low is None else low, widest[1] if high is None else high
    if not all(isinstance(bound, int | float | np.number) for bound in (low, high)) or not low <= high:
        raise declared.mistake(f"the range must be two numbers, low then high, not {low!r} and {high!r}")
    if scalar.enum or sight.one_hot or sight.discrete:
        levels = _levels(declared, scalar, low, high)
        coding = "discrete" if sight.discrete else "one_hot"
        return Sensor(path, scalar, coding, min(levels)[0], max(levels)[0], sight.key, levels)
    if is_bytes:
        return Sensor(path, scalar, "bytes", max(int(low), 0), min(int(high), 255), sight.key)
    if sight.raw or scalar.noun == "bool":
        return Sensor(path, scalar, "raw", float(low), float(high), sight.key)
    if not math.isfinite(high - low):
        raise declared.mistake("give the physical range, as luban.observed(-5, 5), or ask for raw=True")
    return Sensor(path, scalar, "scaled", float(low), float(high), sight.key)


def _levels(declared: Declaration, scalar: Scalar, low: float, high: float) -> tuple[tuple[int, str], ...]:
    if scalar.enum:
        return tuple((member.value, member.name) for member in scalar.enum)
    if scalar.noun == "float" or not high - low < MAX_FEATURES:
        raise declared.mistake(
            "one_hot and discrete need an enum, a bool, or an int with a range such as (0, 9)"
        )
    return tuple((value, str(value)) for value in range(int(low), int(high) + 1))
