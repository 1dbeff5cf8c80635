"""Which features a policy leans on: how far its action moves when one is taken from another moment."""

import re
from copy import copy
from typing import Any

import numpy as np

from luban.spaces.leaves import Arrays, take
from luban.training.policies.heads import HeadAction
from luban.training.policies.policy import Policy

MOST_MOMENTS, MOST_NUMBERS, MOST_GROUPS = 2000, 1 << 21, 64


class Sampler(Policy):
    """The policy, keeping an even sample of what it was shown."""

    def __init__(self, policy: Policy) -> None:
        vars(self).update(vars(policy))
        self.seen: list[tuple[Arrays, Any]] = []
        self._calls, self._stride = 0, 1

    def act(self, obs: Arrays, mask: np.ndarray | None, acting: np.ndarray | None = None) -> HeadAction:
        if self._calls % self._stride == 0:
            rows = np.random.default_rng(self._calls).permutation(len(obs[0]))[:32]
            self.seen.append((take(obs, rows), None if mask is None else mask[rows]))
            size = len(self.seen) * len(rows)
            if size > MOST_MOMENTS or size * sum(part[0].size for part in obs) > MOST_NUMBERS:
                self.seen, self._stride = (
                    self.seen[::2],
                    2 * self._stride + 1,
                )  # odd, so as to miss a daily cycle
        self._calls += 1
        return super().act(obs, mask, acting)


def reliance(sampler: Sampler) -> list[tuple[str, float]]:
    """By field: the share of choices that change, or of its range by which a control moves. Largest first."""
    obs = tuple(map(np.concatenate, zip(*(parts for parts, _ in sampler.seen), strict=True)))
    mask = None if sampler.seen[0][1] is None else np.concatenate([mask for _, mask in sampler.seen])
    policy, others = copy(sampler), np.random.default_rng(0).permutation(len(obs[0]))
    policy.stochastic = False

    def actions(seen: Arrays) -> HeadAction:
        policy.reset()
        return Policy.act(policy, seen, mask)

    usual, shares = actions(obs), []
    for name, (leaf, numbers) in _groups(policy).items():
        part = obs[leaf].reshape(len(others), -1).copy()
        part[:, numbers] = part[others][:, numbers]
        moved = actions((*obs[:leaf], part.reshape(obs[leaf].shape), *obs[leaf + 1 :]))
        changes = [] if usual.choices is None else [moved.choices != usual.choices]
        changes += (
            []
            if usual.controls is None
            else [abs(moved.controls.clip(-1, 1) - usual.controls.clip(-1, 1)) / 2]
        )
        shares.append((name, float(np.concatenate(changes).mean())))
    return sorted(shares, key=lambda pair: -pair[1])


def _groups(policy: Policy) -> dict[str, tuple[int, list[int]]]:
    """The numbers of one field, in all items of an array, go together."""
    interface, groups = policy.interface, dict[str, tuple[int, list[int]]]()
    for index, leaf in enumerate(interface.observations):
        whole = leaf.name("observation")
        names = (
            [re.sub(r"\[.*?\]|=.*", "", name) for name in interface.features[index]]
            if interface.features
            else []
        )
        if len(names) != leaf.size:
            is_listed = 1 < leaf.size <= MOST_GROUPS and len(leaf.shape) == 1
            names = [f"{whole}[{at}]" if is_listed else whole for at in range(leaf.size)]
        for at, name in enumerate(names):
            groups.setdefault(name, (index, []))[1].append(at)
    return dict(list(groups.items())[: 4 * MOST_GROUPS])
