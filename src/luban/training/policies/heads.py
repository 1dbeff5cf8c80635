"""From a network's outputs to legal actions. Arrays here are [outputs, rows]."""

from typing import Any, NamedTuple

import numpy as np

from luban.model.actions import Head
from luban.spaces.bounds import finite_bounds
from luban.spaces.leaves import Arrays, Leaf
from luban.training.policies.spec import Interface

ILLEGAL = -1e9


class HeadAction(NamedTuple):
    choices: Any  # [discrete heads, rows], counted from 0; None where there are none
    controls: Any  # [controls, rows], with the space's bounds at -1 and 1; None where there are none


def legal_scores(xp: Any, interface: Interface, outputs: Any, mask: Any) -> Any:
    """One score for each flag of the mask, which is [rows, flags]."""
    scores = outputs[: interface.mask_width]
    return scores if mask is None else xp.where(mask.T.astype(bool), scores, ILLEGAL)


def by_head(xp: Any, interface: Interface, scores: Any) -> Any:
    """The scores of each discrete head. One split has a far cheaper gradient than a slice for each."""
    starts = [head.mask_start for head in interface.choosers[1:]]
    return xp.split(scores, starts) if starts else [scores]


def head_scores(xp: Any, interface: Interface, head: Head, table: Any, choices: Any) -> Any:
    """The part of a head's scores that applies, given the `choices` of the discrete heads before it."""
    if head.given is None:
        return table
    earlier = choices[interface.choosers.index(interface.heads[head.given])]
    chosen = xp.equal(np.arange(head.mask_shape[0]).reshape(-1, 1, 1), earlier)
    return xp.where(chosen, table.reshape(*head.mask_shape, -1), 0.0).sum(0)


def choose(xp: Any, interface: Interface, scores: Any, uniform: Any = None) -> Any:
    """The best choice of each head or, given `uniform` noise, a draw from its softmax."""
    if not interface.choosers:
        return None
    gumbel = None if uniform is None else -xp.log(-xp.log(xp.maximum(uniform, 1e-20)))
    choices: list[Any] = []
    start = 0
    for head, table in zip(interface.choosers, by_head(xp, interface, scores), strict=True):
        row = head_scores(xp, interface, head, table, choices)
        choices.append((row if gumbel is None else row + gumbel[start : start + head.size]).argmax(0))
        start += head.size
    return xp.stack(choices)


def draw_noise(interface: Interface, rng: np.random.Generator, rows: int) -> HeadAction:
    """Uniform noise for the choices and normal noise for the controls."""
    flags, controls = sum(head.size for head in interface.choosers), interface.num_controls
    return HeadAction(
        rng.random((flags, rows), np.float32) if flags else None,
        rng.standard_normal((controls, rows), np.float32) if controls else None,
    )


def control_range(leaf: Leaf) -> tuple[np.ndarray, np.ndarray]:
    """The middle and half-width that map [-1, 1] onto a Box."""
    low, high = finite_bounds(*leaf.limits())
    return (low + high) / 2, (high - low) / 2


class Decoder:
    """Turns actions into the arrays of the env's action space."""

    def __init__(self, interface: Interface) -> None:
        self.leaves = interface.actions
        # Rounded to float32, the bounds of a wider type may lie outside the space.
        self.types = ["f4" if leaf.dtype in ("float16", "float32") else "f8" for leaf in self.leaves]
        typed = list(zip(self.leaves, self.types, strict=True))
        self.ranges = [np.array(control_range(leaf), kind) for leaf, kind in typed]
        self.bounds = [np.array(leaf.bounds(), int if leaf.discrete else kind) for leaf, kind in typed]

    def __call__(self, xp: Any, action: HeadAction) -> Arrays:
        parts, choice, control = [], 0, 0
        for leaf, kind, (middle, half), (low, high) in zip(
            self.leaves, self.types, self.ranges, self.bounds, strict=True
        ):
            if leaf.discrete:
                part = action.choices[choice : choice + leaf.size].T + low
                choice += leaf.size
            else:
                part = action.controls[control : control + leaf.size].T.astype(kind) * half + middle
                part = xp.minimum(xp.maximum(part, low), high)
                part = part if leaf.dtype.startswith("float") else xp.round(part)
                control += leaf.size
            parts.append(part.astype(leaf.dtype).reshape(-1, *leaf.shape))
        return tuple(parts)

    def inverse(self, parts: Arrays) -> HeadAction:
        """From the arrays of the action space. Where there are no choices or controls, they have no rows."""
        rows = len(parts[0])
        choices, controls = [np.empty((rows, 0), int)], [np.empty((rows, 0))]
        for leaf, part, (middle, half), (low, _) in zip(
            self.leaves, parts, self.ranges, self.bounds, strict=True
        ):
            if leaf.discrete:
                choices.append(part.reshape(rows, -1) - low)
            else:
                controls.append((part.reshape(rows, -1) - middle) / np.maximum(half, 1e-30))
        return HeadAction(np.concatenate(choices, 1).T, np.concatenate(controls, 1).T)
