"""Glue that writes one copy's outputs: observations, masks, rewards, flags and infos."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from luban.engine.capture import MAX_CONSTANT_BYTES
from luban.engine.contract import Column
from luban.engine.declared.glue.writer import Writer
from luban.engine.declared.observations import Group, Node, Part, Sensor, sensors_in, width_of
from luban.engine.memory.layout import FLOAT, WORD_BYTES, Grid, Member

OUTCOME = "(env._winner >= 0) * (2 * (env._winner == seat) - 1)"
SHORTEST_RUN = 32
FLOAT32_MAX = float(np.finfo(np.float32).max)


def write(out: Writer) -> None:
    blueprint = out.blueprint
    with out.block("def show(env, io, seat, reward)"):
        out.add(f"io.reward[{out.cell(1)}] = reward", "finite = abs(reward) < inf")
        for part, column in zip(blueprint.observation.parts, blueprint.observed, strict=True):
            _part(out, part, column)
        out.add("io.terminated[0] = env._status & 1 != 0", "io.truncated[0] = env._status & 2 != 0")
        out.add("io.ended[0] = env._status != 0")
        for column in (*blueprint.step_infos, *blueprint.episode_infos, *blueprint.term_totals):
            _info(out, column)
        out.add("if not finite: raise NotFinite")


def _info(out: Writer, column: Column) -> None:
    blueprint, name = out.blueprint, column.name
    own_cell = f"io.{name}[{out.cell(1)}]"
    if name == "mask":
        out.add(f"clip_into(io.mask, {out.cell(column.shape[-1])}, {out.own('_masks')}._flags, 0, 1)")
    elif name == "outcome":
        out.add(f"{own_cell} = {OUTCOME}")
    elif name == "illegal" or name.startswith("total_"):
        out.add(f"{own_cell} = {out.own('_' + name)}")
    else:
        kind = blueprint.record.members[column.key].kind
        as_number = ".value" if getattr(kind.item if isinstance(kind, Grid) else kind, "enum", None) else ""
        if blueprint.is_per_seat(column.key):
            out.add(f"{own_cell} = {out.own(column.key)}{as_number}")
        else:
            with _each(out, f"env.{column.key}", column.shape, 0) as (item, position):
                out.add(f"io.{name}[{position}] = {item}{as_number}")


@contextmanager
def _each(out: Writer, value: str, shape: tuple[int, ...], depth: int) -> Iterator[tuple[str, str]]:
    """Loop over an array, giving the item and its flat position. A plain value is its own only item."""
    indices = [f"i{depth}_{axis}" for axis in range(len(shape))]
    with ExitStack() as loops:
        if shape:
            out.add(f"items{depth} = {value}")
            value = f"items{depth}[{', '.join(indices)}]"
        for index, length in zip(indices, shape, strict=True):
            loops.enter_context(out.block(f"for {index} in range({length})"))
        yield (
            value,
            " + ".join(f"{i} * {math.prod(shape[axis + 1 :])}" for axis, i in enumerate(indices)) or "0",
        )


def _part(out: Writer, part: Part, column: Column) -> None:
    start, first = out.cell(math.prod(part.shape)), part.sensors[0]
    if part.form == "bytes":
        out.add(f"clip_into(io.{column.name}, {start}, env.{first.name}, {first.low}, {first.high})")
        if out.blueprint.mode.count_clipped:
            with _each(out, f"env.{first.name}", first.shape, _fresh(out)) as (item, _):
                _count_clipped(out, first, item)
        return
    out.add(f"{column.name} = io.{column.name}", "state = 0")
    position = 0
    for nodes, run in _runs(out, part):
        at = f"{start} + {position}" if position else start
        _run(out, nodes, run, column.name, at) if run else _nodes(out, nodes, "env", column.name, at)
        position += sum(map(width_of, nodes))
    if part.form == "discrete":
        out.add(f"{column.name}[{start}] = state")


def _runs(out: Writer, part: Part) -> Iterator[tuple[tuple[Node, ...], range | None]]:
    """The nodes in order, each time with the bytes that they fill if those are all bounded floats."""
    groups: list[tuple[tuple[Node, ...], range | None]] = []
    for node in part.nodes:
        member = out.blueprint.record.members[node.step[0] if isinstance(node, Group) else node.path[0][0]]
        own = range(member.offset, member.offset + member.kind.dtype.itemsize)
        is_plain = all(s.scalar == FLOAT and math.isfinite(s.high - s.low) for s in sensors_in((node,)))
        if not is_plain or len(own) != WORD_BYTES * width_of(node) or out.blueprint.mode.count_clipped:
            groups.append(((node,), None))
        elif groups and (last := groups[-1][1]) and last.stop == own.start:
            groups[-1] = (*groups[-1][0], node), range(last.start, own.stop)
        else:
            groups.append(((node,), own))
    for nodes, run in groups:
        is_long = run and len(run) >= SHORTEST_RUN * WORD_BYTES and len(list(sensors_in(nodes))) > 1
        yield nodes, run if is_long and run and 4 * len(run) <= MAX_CONSTANT_BYTES else None


def _run(out: Writer, nodes: tuple[Node, ...], run: range, column: str, at: str) -> None:
    """Many floats in a row are scaled by one loop over tables, which LLVM vectorises."""
    name, count = f"_run_{run.start}", len(run) // WORD_BYTES
    out.blueprint.record.members[name] = Member(Grid(FLOAT, (count,)), run.start)
    table = np.array([(*_scaling(sensor), *sensor.bounds) for _, sensor in Part("", nodes).features])
    out.constants[name.upper()] = table.T
    middle, scale, low, high = (f"{name.upper()}[{row}, i]" for row in range(4))
    out.add(f"{name} = env.{name}")
    with out.block(f"for i in range({count})"):
        out.add(f"finite &= abs({name}[i]) < inf")
        out.add(f"{column}[{at} + i] = min(max(({name}[i] - {middle}) * {scale}, {low}), {high})")


def _scaling(sensor: Sensor) -> tuple[float, float]:
    """What is taken from a reading, and what it is then multiplied by."""
    if sensor.coding != "scaled":
        return 0.0, 1.0
    return (sensor.high + sensor.low) / 2, 2 / (sensor.high - sensor.low or math.inf)


def _fresh(out: Writer) -> int:
    """A number for the names of new variables, so that each variable has one type."""
    return out.source.count("\n")


def _nodes(out: Writer, nodes: tuple[Node, ...], owner: str, column: str, start: str) -> None:
    offset = 0
    for node in nodes:
        name, shape = node.step if isinstance(node, Group) else node.path[-1]
        number = _fresh(out)
        with _each(out, f"{owner}.{name}", shape, number) as (item, position):
            at = f"{start} + {offset}" if start != "0" else str(offset)
            if shape:
                out.add(f"at{number} = {at} + ({position}) * {width_of(node) // math.prod(shape)}")
                at = f"at{number}"
            is_enum = isinstance(node, Sensor) and node.scalar.enum
            out.add(f"item{number} = {item}.value" if is_enum else f"item{number} = {item}")
            if isinstance(node, Group):
                _nodes(out, node.children, f"item{number}", column, at)
            else:
                _sensor(out, node, f"item{number}", column, at)
        offset += width_of(node)


def _sensor(out: Writer, sensor: Sensor, value: str, column: str, at: str) -> None:
    low, high = sensor.low, sensor.high
    if out.blueprint.mode.count_clipped:
        _count_clipped(out, sensor, value)
    if sensor.levels:
        level = f"(min(max({value}, {low}), {high}) - {low})"
        if [number for number, _ in sensor.levels] != list(range(int(low), int(high) + 1)):
            level = " + ".join(f"{i} * ({value} == {number})" for i, (number, _) in enumerate(sensor.levels))
        if sensor.coding == "discrete":
            out.add(f"state = state * {len(sensor.levels)} + {level}")
        else:
            out.add(
                f"level = {level}",
                f"for flag in range({sensor.flags}): {column}[{at} + flag] = flag == level",
            )
        return
    if sensor.scalar.noun == "float":
        out.add(f"finite &= abs({value}) < {math.inf if math.isfinite(high - low) else FLOAT32_MAX!r}")
    if sensor.coding == "scaled":
        middle, scale = _scaling(sensor)
        value, low, high = f"({value} - {middle!r}) * {scale!r}", -1.0, 1.0
    if sensor.scalar.noun != "bool":
        value = value if low == -math.inf else f"max({value}, {low!r})"
        value = value if high == math.inf else f"min({value}, {high!r})"
    out.add(f"{column}[{at}] = {value}")


def _count_clipped(out: Writer, sensor: Sensor, value: str) -> None:
    index = out.blueprint.observation.sensors.index(sensor)
    out.add(f"env._clipped[{index}] += ({value} < {sensor.low!r}) | ({value} > {sensor.high!r})")
