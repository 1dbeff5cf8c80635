"""Players that learn nothing, to set a result against."""

from typing import Any

import numpy as np

from luban.model.actions import Head
from luban.spaces.leaves import Arrays
from luban.training.policies.heads import HeadAction, choose, control_range, draw_noise, legal_scores
from luban.training.policies.spec import Interface

IDLE_LABELS = {"noop", "no_op", "none", "nothing", "wait", "idle", "stay", "hold", "pass", "stop", "off"}


class RandomPlayer:
    """Draws each head's choice from its legal ones, and each control from its whole range."""

    def __init__(self, interface: Interface, rng: np.random.Generator) -> None:
        self.interface, self.rng = interface, rng

    def act(self, obs: Arrays, mask: np.ndarray | None, acting: np.ndarray | None = None) -> HeadAction:
        interface, rows = self.interface, len(obs[0])
        scores = legal_scores(np, interface, np.zeros((interface.mask_width, rows), np.float32), mask)
        choices = choose(np, interface, scores, draw_noise(interface, self.rng, rows).choices)
        controls = self.rng.uniform(-1, 1, (interface.num_controls, rows)).astype(np.float32)
        return HeadAction(choices, controls if interface.num_controls else None)

    def reset(self, rows: Any = None) -> None:
        """It remembers nothing."""


class IdlePlayer:
    """Holds each control nearest zero, and takes the choice that waits, or else the first legal one."""

    def __init__(self, interface: Interface) -> None:
        self.interface = interface
        scores = [
            np.broadcast_to(np.arange(head.size) == _idle_choice(head, labels), head.mask_shape).ravel()
            for head, labels in zip(interface.heads, interface.labels, strict=True)
            if head.discrete
        ]
        self.scores = np.concatenate([[], *scores])[:, None]
        ranges = [control_range(leaf) for leaf in interface.actions if not leaf.discrete]
        in_space = np.concatenate([[], *(-middle / np.maximum(half, 1e-30) for middle, half in ranges)])
        heads = [head for head in interface.heads if not head.discrete for _ in range(head.size)]
        in_units = np.array([-(head.low + head.high) / (head.high - head.low) for head in heads])
        self.controls = np.clip(in_space + in_units, -1, 1).astype(np.float32)[:, None]

    def act(self, obs: Arrays, mask: np.ndarray | None, acting: np.ndarray | None = None) -> HeadAction:
        interface, rows = self.interface, len(obs[0])
        choices = choose(np, interface, legal_scores(np, interface, self.scores.repeat(rows, 1), mask))
        return HeadAction(choices, self.controls.repeat(rows, 1) if interface.num_controls else None)

    def reset(self, rows: Any = None) -> None:
        """It remembers nothing."""


def _idle_choice(head: Head, labels: tuple[str, ...]) -> int:
    named = [index for index, label in enumerate(labels) if label.lower() in IDLE_LABELS]
    return named[0] if named else head.fallback or 0
