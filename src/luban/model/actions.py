"""What an agent can do: the declarations, and the layout that trainers and adapters read."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from luban.errors import DefinitionError, suggest
from luban.model.derived import resolve

MAX_CHOICES = 1_000_000


@dataclass(frozen=True)
class Discrete:
    """One of `choices` whole numbers, or a member of an `IntEnum` numbered from 0.

    `given` names an earlier head whose choice selects this head's row of the mask. `fallback` is
    the choice that stands in for an illegal action. `points_at` names the observed array whose items the
    choices stand for, or maps the first of each run of such choices to its array; None ends a run.
    """

    choices: Any
    given: str | None = None
    fallback: int | None = None
    points_at: str | Mapping[int, str | None] | None = None


class Heads:
    """Several named parts of one action: each a `Discrete`, `(low, high)` or `(low, high, size)`.

    `uses` maps each choice of the first head to the names of the other heads that it uses.
    """

    def __init__(self, *, uses: Mapping[int, Iterable[str]] | None = None, **heads: Any) -> None:
        self.heads, self.uses = heads, uses


class Continuous(Heads):
    """Named controls, each `(low, high)` or `(low, high, size)`. The agent sends [-1, 1] for each."""


@dataclass(frozen=True)
class Head:
    name: str
    size: int  # the number of choices, or the length of the vector
    discrete: bool
    enum: type[IntEnum] | None = None
    given: int | None = None
    fallback: int | None = None
    mask_start: int = 0
    mask_shape: tuple[int, ...] = ()
    low: float = -1.0
    high: float = 1.0
    is_vector: bool = False
    points_at: tuple[tuple[int, str | None], ...] = ()  # the first choice of each run, and its array

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(member.name for member in self.enum or ())


@dataclass(frozen=True, eq=False)
class ActionLayout:
    heads: tuple[Head, ...]
    uses: np.ndarray | None  # [choice of the first head, head]
    bare: bool  # one Discrete, which the rules receive as a plain int

    @property
    def mixed(self) -> bool:
        return len({head.discrete for head in self.heads}) > 1

    @property
    def mask_width(self) -> int:
        return sum(math.prod(head.mask_shape) for head in self.heads if head.discrete)

    @cached_property
    def names(self) -> list[str]:
        """A name for each number of an action."""
        return [
            f"{head.name}[{i}]" if head.is_vector else head.name
            for head in self.heads
            for i in range(1 if head.discrete else head.size)
        ]

    def space(self) -> spaces.Space:
        if self.bare:
            return spaces.Discrete(self.heads[0].size)
        if self.mixed:
            parts: list[tuple[str, spaces.Space]] = [
                (head.name, spaces.Discrete(head.size) if head.discrete else _unit_box(head.size))
                for head in self.heads
            ]
            return spaces.Dict(parts)
        if self.heads[0].discrete:
            return spaces.MultiDiscrete([head.size for head in self.heads])
        return _unit_box(len(self.names))

    def table(self, masks: np.ndarray, head: Head) -> np.ndarray:
        """One head's flags out of flat masks: [..., size], or [..., choices of `given`, size]."""
        flags = masks[..., head.mask_start : head.mask_start + math.prod(head.mask_shape)]
        return flags.reshape(*masks.shape[:-1], *head.mask_shape)

    def independent_masks(self, masks: np.ndarray) -> np.ndarray:
        """One row of flags per discrete head, for trainers that know nothing of dependent heads.

        A choice is allowed if some legal choice of the earlier head allows it.
        """
        rows: dict[int, np.ndarray] = {}
        for index, head in enumerate(self.heads):
            if head.discrete:
                flags = self.table(masks, head).astype(bool)
                row = flags if head.given is None else (flags & rows[head.given][..., None]).any(-2)
                rows[index] = row | ~row.any(-1, keepdims=True)
        return np.concatenate(list(rows.values()), axis=-1)

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...], masks: np.ndarray | None = None
    ) -> Any:
        """Uniformly random legal actions, with the leading dimensions `shape`."""
        parts: list[np.ndarray] = []
        for head in self.heads:
            if not head.discrete:
                parts.append(rng.uniform(-1, 1, (*shape, head.size)).astype(np.float32))
            elif masks is None:
                parts.append(rng.integers(head.size, size=(*shape, 1)))
            else:
                flags = self.table(masks, head)
                if head.given is not None:
                    flags = np.take_along_axis(flags, parts[head.given][..., None], axis=-2)[..., 0, :]
                parts.append((flags + rng.random(flags.shape)).argmax(-1)[..., None])
        if self.mixed:
            pairs = zip(self.heads, parts, strict=True)
            return {head.name: part[..., 0][()] if head.discrete else part for head, part in pairs}
        return parts[0][..., 0][()] if self.bare else np.concatenate(parts, axis=-1)

    def describe(self, action: Any) -> dict[str, Any]:
        """One action by name, with enum names and physical units, and without the unused heads."""
        parts = [action[head.name] for head in self.heads] if self.mixed else [action]
        numbers = iter(np.concatenate([np.ravel(part) for part in parts]).tolist())
        described: dict[str, Any] = {}
        for head in self.heads:
            if head.discrete:
                choice = int(next(numbers))
                described[head.name] = head.labels[choice] if head.labels else choice
                continue
            units = [min(max(next(numbers), -1), 1) for _ in range(head.size)]
            values = [head.low + (head.high - head.low) * (unit + 1) / 2 for unit in units]
            described[head.name] = values if head.is_vector else values[0]
        if self.uses is None:
            return described
        used = self.uses[int(np.ravel(parts[0])[0])]
        return {head.name: described[head.name] for head, on in zip(self.heads, used, strict=True) if on}


def _unit_box(size: int) -> spaces.Box:
    return spaces.Box(-1.0, 1.0, (size,), np.float32)


def lay_out_action(declared: Any, constants: Any) -> ActionLayout:
    if isinstance(declared, Discrete):
        return ActionLayout((_discrete_head("action", declared, [], constants),), None, bare=True)
    if not isinstance(declared, Heads) or not declared.heads:
        raise DefinitionError(
            "declare the action, as `action = luban.Discrete(4)` or `luban.Continuous(force=(-1, 1))`"
        )
    heads: list[Head] = []
    for name, head in declared.heads.items():
        if isinstance(head, Discrete):
            start = sum(math.prod(earlier.mask_shape) for earlier in heads if earlier.discrete)
            heads.append(replace(_discrete_head(name, head, heads, constants), mask_start=start))
        else:
            heads.append(_continuous_head(name, resolve(head, constants)))
    return ActionLayout(tuple(heads), _uses(declared.uses, heads), bare=False)


def _discrete_head(name: str, declared: Discrete, earlier: list[Head], constants: Any) -> Head:
    size = resolve(declared.choices, constants)
    enum: Any = None
    if isinstance(size, type):
        if not issubclass(size, IntEnum) or list(size) != list(range(len(size))):
            raise DefinitionError(f"the choices of {name} must be an IntEnum numbered 0, 1, 2, ...")
        size, enum = len(size), size
    if not isinstance(size, int | np.integer) or not 1 <= size <= MAX_CHOICES:
        raise DefinitionError(
            f"{name} needs a whole number of choices from 1 to {MAX_CHOICES:,}, not {size!r}"
        )
    if declared.fallback is not None and not 0 <= declared.fallback < size:
        raise DefinitionError(f"the fallback of {name} must be from 0 to {size - 1}")
    head = Head(name, int(size), True, enum, fallback=declared.fallback, mask_shape=(int(size),))
    head = replace(head, points_at=_runs(name, declared.points_at, head.size))
    if declared.given is None:
        return head
    indices = {head.name: index for index, head in enumerate(earlier) if head.discrete}
    if declared.given not in indices:
        raise DefinitionError(f"given must name an earlier discrete head. {suggest(declared.given, indices)}")
    given = indices[declared.given]
    return replace(head, given=given, mask_shape=(earlier[given].size, head.size))


def _runs(name: str, declared: Any, size: int) -> tuple[tuple[int, str | None], ...]:
    runs = {0: declared} if isinstance(declared, str) else declared or {}
    if not isinstance(runs, Mapping) or not all(
        isinstance(first, int) and 0 <= first < size and isinstance(array, str | None)
        for first, array in runs.items()
    ):
        raise DefinitionError(
            f"points_at of {name} must be an array's name, or map choices from 0 to {size - 1} to such names"
        )
    return tuple(sorted((int(first), array) for first, array in runs.items()))


def _continuous_head(name: str, declared: Any) -> Head:
    match declared:
        case (low, high, *size) if (
            len(size) <= 1 and -math.inf < low < high < math.inf and min([1, *size]) > 0
        ):
            length = int(size[0]) if size else 1
            return Head(name, length, False, low=float(low), high=float(high), is_vector=bool(size))
    raise DefinitionError(
        f"the control {name} must be (low, high) or (low, high, size), with finite low < high"
    )


def _uses(declared: Mapping[int, Iterable[str]] | None, heads: list[Head]) -> np.ndarray | None:
    if declared is None:
        return None
    if not heads[0].discrete:
        raise DefinitionError("`uses` needs a Discrete as the first head")
    names = [head.name for head in heads]
    uses = np.zeros((heads[0].size, len(heads)), bool)
    uses[:, 0] = True
    for choice, used in declared.items():
        if not 0 <= choice < heads[0].size:
            raise DefinitionError(f"`uses` names the choice {choice}, which {names[0]} does not have")
        for name in [used] if isinstance(used, str) else used:
            if name not in names:
                raise DefinitionError(f"`uses` names no head {name!r}. {suggest(name, names)}")
            uses[choice, names.index(name)] = True
    return uses
