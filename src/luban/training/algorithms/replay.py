"""The steps that off-policy learners keep, and the exploration that gathers them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from luban.spaces.leaves import Arrays, Leaf, storage_for, take
from luban.training.algorithms.algorithm import Replaying
from luban.training.policies.heads import HeadAction
from luban.training.stepping.stepper import Stepper


class Transitions(NamedTuple):
    obs: Any
    action: Any  # [..., numbers]
    reward: Any  # the discounted sum over up to n steps
    discount: Any  # of the value of `next_obs`: zero after a termination, and not after a truncation
    next_obs: Any
    next_mask: Any


class Replay:
    """A ring of [time, copy], in which a copy's steps follow one another, so that n-step sums are cheap."""

    def __init__(self, stepper: Stepper, options: Replaying, leaves: tuple[Leaf, ...] | None = None) -> None:
        """`leaves` describe what is kept of an observation, if not all of it."""
        self.stepper, self.options, interface = stepper, options, stepper.interface
        shape = max(options.buffer // stepper.rows, options.n_step + 1), stepper.rows
        self.obs, self.next_obs = (storage_for(leaves or interface.observations, *shape) for _ in range(2))
        self.actions = np.zeros((*shape, interface.num_controls or 1), "f" if interface.num_controls else "i")
        self.next_masks = np.zeros((*shape, interface.mask_width), bool) if interface.masked else None
        self.rewards, self.terminated, self.ended = (np.zeros(shape, kind) for kind in ("f", bool, bool))
        self.costs: np.ndarray | None = None  # under limits, so that old steps are charged at today's prices
        self.time = 0

    def __len__(self) -> int:
        return min(self.time, len(self.rewards)) * self.stepper.rows

    def collect(
        self, act: Callable[[Arrays, Any], HeadAction], keep: Callable[[Arrays], Arrays] = tuple
    ) -> Arrays:
        """Play one rollout, and return the observations that were acted on."""
        stepper, slots = self.stepper, []
        for _ in range(self.options.rollout):
            slots.append(slot := self.time % len(self.rewards))
            for stored, part in zip(self.obs, keep(stepper.obs), strict=True):
                stored[slot] = part
            action = act(take(self.obs, slot), None if stepper.mask is None else stepper.mask.astype(bool))
            step = stepper.step(action)
            self.actions[slot] = (action.controls if action.choices is None else action.choices).T
            for stored, part in zip(self.next_obs, keep(step.obs), strict=True):
                stored[slot] = part
            if self.next_masks is not None:
                self.next_masks[slot] = step.mask
            self.rewards[slot], self.terminated[slot], self.ended[slot] = (
                step.reward,
                step.terminated,
                step.ended,
            )
            if stepper.costs is not None:
                if self.costs is None:
                    self.costs = np.zeros((len(self.rewards), *stepper.costs.shape), "f")
                self.costs[slot] = stepper.costs
                self.rewards[slot] += stepper.costs @ stepper.prices
            self.time += 1
        return tuple(part[slots].reshape(-1, *part.shape[2:]) for part in self.obs)

    def sample(self, rng: np.random.Generator) -> Transitions:
        """What to learn from after one rollout, as [minibatches, minibatch, ...]."""
        options, (capacity, rows) = self.options, self.rewards.shape
        count = max(1, round(options.rollout * rows * options.replay_ratio / options.minibatch))
        shape = count, options.minibatch
        time = rng.integers(max(0, self.time - capacity), self.time, shape)
        row = rng.integers(rows, size=shape)
        first = last = (time % capacity, row)
        reward, discount = self._paid(first), np.full(shape, options.gamma, np.float32)
        for _ in range(options.n_step - 1):
            goes_on = ~self.ended[last] & (time + 1 < self.time)
            time = time + goes_on
            last = (time % capacity, row)
            reward += goes_on * discount * self._paid(last)
            discount[goes_on] *= options.gamma
        discount[self.terminated[last]] = 0
        mask = None if self.next_masks is None else self.next_masks[last]
        return Transitions(
            take(self.obs, first), self.actions[first], reward, discount, take(self.next_obs, last), mask
        )

    def _paid(self, at: Any) -> np.ndarray:
        if self.costs is None:
            return self.rewards[at]
        return self.rewards[at] - self.costs[at] @ self.stepper.prices.astype("f")

    def reward_scale(self) -> float:
        """The usual size of a reward, among those that are not zero; zero if all are."""
        rewards = self.rewards[: self.time].astype(float)
        paid = rewards[rewards != 0]
        return float(np.sqrt(np.mean(paid**2))) if len(paid) else 0.0


class Wanderer:
    """Random actions, each held for a random time: fresh draws at every step would only dither in place."""

    LONGEST = 64  # steps

    def __init__(self, stepper: Stepper, rng: np.random.Generator) -> None:
        self.stepper, self.interface, self.rng = stepper, stepper.interface, rng
        self.left = np.zeros(stepper.rows, int)
        self.held = np.zeros((stepper.rows, self.interface.num_controls or 1), np.float32)
        lengths = np.arange(1.0, self.LONGEST + 1)
        chances = lengths ** (-1.3 if self.interface.num_controls else -2.0)
        self.cumulative, self.mean_length = (
            chances.cumsum() / chances.sum(),
            np.average(lengths, weights=chances),
        )

    def override(self, action: HeadAction | None, mask: np.ndarray | None, share: float) -> HeadAction:
        """Wander in about `share` of all steps, and take `action` in the others."""
        rng, rows = self.rng, self.stepper.rows
        self.left[self.stepper.by_row(self.stepper.lengths) == 0] = 0
        if mask is not None:
            self.left[~mask[np.arange(rows), self.held[:, 0].astype(int)]] = 0
        chance = share / (share + (1 - share) * self.mean_length)
        starting = np.flatnonzero((self.left <= 0) & (rng.random(rows) < chance))
        if count := len(starting):
            self.left[starting] = 1 + self.cumulative.searchsorted(rng.random(count))
            if self.interface.num_controls:
                self.held[starting] = rng.uniform(-1, 1, self.held[starting].shape)
            else:
                draws = rng.random((count, self.interface.mask_width))
                self.held[starting, 0] = (draws if mask is None else draws + mask[starting]).argmax(1)
        wandering = self.left > 0
        self.left -= wandering
        if self.interface.num_controls:
            return HeadAction(None, np.where(wandering, self.held.T, action.controls if action else 0))
        return HeadAction(np.where(wandering, self.held.T.astype(int), action.choices if action else 0), None)
