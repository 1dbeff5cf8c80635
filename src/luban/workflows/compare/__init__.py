"""Says whether a port behaves as its original."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from luban.adapters.targets import load_target
from luban.workflows.compare.sides import Side, incompatibilities, use_common_units
from luban.workflows.compare.statistics import compare_statistics
from luban.workflows.compare.stepwise import compare_steps


@dataclass
class Comparison:
    differences: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was compared, and how

    @property
    def alike(self) -> bool:
        return not self.differences


def compare(
    original: Any,
    port: Any,
    *,
    settings: Mapping[str, Any] | None = None,
    port_settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    seconds: float = 60,
) -> Comparison:
    """Compare step by step where states can be matched, and by statistics under the same policies.

    Rewards are taken without potential shaping. `seconds` bounds the time spent on a slow env.
    """
    result = Comparison()
    with (
        closing(Side("original", load_target(original, settings))) as first,
        closing(Side("port", load_target(port, port_settings))) as second,
    ):
        result.differences += incompatibilities(first, second)
        if result.differences:
            return result
        result.notes += use_common_units(first, second, seed)
        if None not in (first.limit, second.limit) and first.limit != second.limit:
            result.differences.append(
                f"time limit: {first.limit} steps in the original, {second.limit} in the port"
            )
        for method in (compare_steps, compare_statistics):
            differences, note = method(first, second, seed, seconds / 2)
            result.differences += differences
            result.notes.append(note)
    return result
