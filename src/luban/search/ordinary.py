"""Spare copies of an ordinary env that has been compiled."""

from collections.abc import Callable
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from luban.errors import InputError
from luban.ordinary.instances import objects_in
from luban.search import secrets
from luban.search.simulator import Seen, fresh_streams, mapped
from luban.search.takes import OrdinaryTake
from luban.spaces.masks import MASK_KEY, batch_masks, choice_counts, sample_legal


class OrdinarySimulator:
    """A state is the number of a snapshot and of a row in it. Both last until the next `states_of`."""

    seats, is_decisive = 1, False

    def __init__(self, env: Any) -> None:
        self._original, self._space, self._spares = env, env.single_action_space, env.like(1)
        rules = env.copies.build.template.unwrapped
        self.name, self.redraws = type(rules).__name__, hasattr(rules, "redraw_hidden")
        is_bare = isinstance(self._space, spaces.Discrete) and self._space.start == 0
        self.choices = int(self._space.n) if is_bare else 0
        self._start: Callable[..., OrdinaryTake] = partial(OrdinaryTake, env.make_one)
        self._is_masked = self._start(0, None).mask is not None
        self._saved: list[tuple[Any, np.ndarray]] = []  # snapshots, with their masks

    @cached_property
    def _is_watchable(self) -> bool:
        """Whether all its random numbers come from `self.np_random`, where they can be watched."""
        first, again = (secrets.replay(self._start(0, None))[1] for _ in range(2))
        return len(first) == len(again) and all(map(np.array_equal, first, again))

    @cached_property
    def _has_chance(self) -> bool:
        takes = [self._start(episode, None) for episode in range(secrets.EPISODES)]
        for take in takes:
            secrets.replay(take)
        return not self._is_watchable or any(any(take.counts[1:]) for take in takes)

    def states_of(self, env: Any, masks: Any = None) -> np.ndarray:
        count, width = env.num_envs, sum(choice_counts(self._space))
        if self._is_masked and np.shape(masks) != (count, width):
            raise InputError(
                f"{self.name} has masks, so give the planner those of this step, as {(count, width)} flags"
            )
        if self._spares.copies.build is not env.copies.build:
            self._spares = env.like(1)
        self._saved = [
            (
                env.snapshot(),
                np.array(masks, np.int8) if self._is_masked else np.ones((count, width), np.int8),
            )
        ]
        states = np.c_[np.zeros(count, np.int64), np.arange(count)]
        self._fill(
            states, fresh_streams(np.random.default_rng(0), count), is_new=True
        )  # forget the true streams
        return self.save(count)[0]

    def load(self, states: np.ndarray, streams: np.ndarray) -> None:
        self._loaded = states, streams
        self._fill(states, streams, self._has_chance)

    def _fill(self, states: np.ndarray, streams: np.ndarray, is_new: bool, redraw: bool = False) -> None:
        """Python seeds each distinct stream, which is slow, and the copies that share it are cloned."""
        if len(states) > self._spares.num_envs:
            self._spares = self._original.like(len(states))
        spares = self._spares
        self._masks = np.empty((spares.num_envs, self._saved[0][1].shape[1]), np.int8)
        for number in np.unique(states[:, 0]):
            (snapshot, masks), ids = self._saved[number], np.flatnonzero(states[:, 0] == number)
            spares.restore(snapshot[states[ids, 1]], ids)
            self._masks[ids] = masks[states[ids, 1]]
        if is_new:
            _, firsts, groups = np.unique(
                np.c_[states, streams], axis=0, return_index=True, return_inverse=True
            )
            for row in firsts.tolist():
                with spares.copies.reseeded(row, int(streams[row]) % 2**64) as env:
                    if redraw:
                        env.unwrapped.redraw_hidden()
            spares.restore(spares.snapshot(firsts)[groups.ravel()], np.arange(len(states)))

    def save(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        self._saved.append((self._spares.snapshot(np.arange(count)), self._masks[:count].copy()))
        return np.c_[np.full(count, len(self._saved) - 1), np.arange(count)], np.full(count, self._has_chance)

    def look(self, count: int, redraw: bool = False) -> Seen:
        if redraw:
            self._fill(*self._loaded, is_new=True, redraw=True)
        return self._seen(np.arange(count), self._spares.observe()[0], np.zeros(count))

    def step(self, ids: np.ndarray, actions: Any) -> Seen:
        obs, rewards, info = self._spares.step_some(actions, ids)
        if self._is_masked and (MASK_KEY in info or (isinstance(obs, dict) and MASK_KEY in obs)):
            self._masks[ids] = batch_masks(self._spares, obs, info)[ids]  # type: ignore[index]
        elif self._is_masked:
            for row in ids.tolist():
                with self._spares.copies.in_python(row) as env:
                    self._masks[row] = np.ravel(env.get_wrapper_attr("action_masks")())
        return self._seen(ids, obs, rewards[ids])

    def play_out(self, ids: np.ndarray) -> np.ndarray:
        raise TypeError("an ordinary env has one seat, and only a game is played out")

    def random_actions(self, rng: np.random.Generator, masks: np.ndarray) -> Any:
        if self.choices:
            return (masks + rng.random(masks.shape)).argmax(1)
        if isinstance(self._space, spaces.Box) and self._space.is_bounded() and self._space.dtype.kind == "f":
            return rng.uniform(self._space.low, self._space.high, (len(masks), *self._space.shape)).astype(
                self._space.dtype
            )
        actions = [sample_legal(self._space, mask > 0, rng) for mask in masks]
        empty: Any = create_empty_array(self._space, len(masks))
        return concatenate(self._space, actions, empty)

    def secret(self) -> str | None:
        build = self._original.copies.build
        named = [
            value
            for _, _, value in build.facts.watched.values()
            if isinstance(value, np.ndarray | list | tuple)
        ]
        for thing in (*objects_in(build.template).values(), *named):
            is_floats = isinstance(thing, list | tuple) and thing and isinstance(thing[0], float)
            if (is_floats or isinstance(thing, np.ndarray)) and secrets.is_series(np.asarray(thing)):
                return f"it could read rows of a series of {len(thing):,} that an agent has not yet seen"
        if not self._is_watchable:
            return (
                "it draws random numbers from elsewhere than `self.np_random`, so what they hide is unknown"
            )
        return secrets.unseen_draw(self._start)

    def _seen(self, ids: np.ndarray, obs: Any, rewards: np.ndarray) -> Seen:
        obs, turn = mapped(itemgetter((ids, None)), obs), np.zeros(len(ids), np.int64)
        return Seen(obs, self._masks[ids, None], turn, rewards[:, None], self._spares.has_ended[ids])
