"""Spare copies of a `luban.Env`."""

from functools import partial
from typing import Any

import numpy as np

from luban.adapters.base import FIRST_OBSERVED, REWARD, TERMINATED, TRUNCATED
from luban.engine.batch import Batch, Rows
from luban.search import secrets
from luban.search.simulator import CannotSearch, Seen, fresh_streams, mapped
from luban.search.takes import DeclaredTake


class DeclaredSimulator:
    def __init__(self, original: Batch) -> None:
        blueprint = original.blueprint
        self.name, self.seats = blueprint.cls.__name__, blueprint.seats
        if self.seats > 1 and not blueprint.in_turns:
            raise CannotSearch(self.name, "its seats move at the same time, and search needs turns")
        if blueprint.objects or not blueprint.cls.compiled:
            raise CannotSearch(
                self.name, "it has `compiled = False`, so a snapshot may not hold all its state"
            )
        self.choices = blueprint.action.heads[0].size if blueprint.action.bare else 0
        self.is_decisive = self.seats > 1 and blueprint.has_winner
        self.redraws = "redraw_hidden" in blueprint.hooks
        self._original, self._layout = original, blueprint.action
        self._batch = self._spares(1)
        blueprint = self._batch.blueprint
        self._column = {column.name: index for index, column in enumerate(blueprint.outputs)}
        self._keys = (
            [part.key for part in blueprint.observation.parts] if blueprint.observation.is_dict else None
        )
        self._stream = self._batch.stream_word

    def states_of(self, env: Any, masks: Any = None) -> np.ndarray:
        env.batch.require_started(None)
        states = env.batch.snapshot().words
        states[:, self._stream] = 0
        return states

    def load(self, states: np.ndarray, streams: np.ndarray) -> None:
        if len(states) > self._batch.count:
            self._batch = self._spares(len(states))
        self._streams = streams
        self._batch.load(states, streams)

    def save(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        states = self._batch.words_of_first(count)
        drew = states[:, self._stream] != self._streams[:count]
        states[:, self._stream] = 0
        return states, drew

    def look(self, count: int, redraw: bool = False) -> Seen:
        ids = np.arange(count)
        if redraw:
            self._batch.redraw_hidden(ids)
        return self._seen(self._batch.reopen(ids), ids)

    def step(self, ids: np.ndarray, actions: Any) -> Seen:
        if self.seats > 1:
            actions = actions[:, None].repeat(self.seats, 1)
        return self._seen(self._batch.advance(actions, ids), ids)

    def play_out(self, ids: np.ndarray) -> np.ndarray:
        return self._batch.play_out(ids)

    def random_actions(self, rng: np.random.Generator, masks: np.ndarray) -> Any:
        return self._layout.sample(rng, (len(masks),), masks)

    def secret(self) -> str | None:
        if found := secrets.data_ahead(self._batch.blueprint):
            return found
        scouts = self._spares(secrets.SCOUTS)
        scouts.reset(seed=0)
        starts = scouts.words_of_first(scouts.count)
        starts[:, self._stream] = 0
        self.load(starts, fresh_streams(np.random.default_rng(0), len(starts)))
        self.look(len(starts))
        if self.save(len(starts))[1].any():
            return "its observations are noisy, so the state is more than an agent knows"
        return secrets.unseen_difference(self, starts) or secrets.unseen_draw(
            partial(DeclaredTake, self._spares(1, compiled=False))
        )

    def _spares(self, count: int, **options: Any) -> Batch:
        options |= {"solo": self.seats == 1, "threads": 1, "count_clipped": False, "strict_masks": False}
        return self._original.like(count, **options)

    def _seen(self, rows: Rows, ids: np.ndarray) -> Seen:
        column, count = self._column, len(ids)
        obs = (
            dict(zip(self._keys, rows[FIRST_OBSERVED:], strict=False)) if self._keys else rows[FIRST_OBSERVED]
        )
        if self.seats == 1:
            obs = mapped(lambda part: part[:, None], obs)
        shape = count, self.seats, self._layout.mask_width
        masks = rows[column["mask"]].reshape(shape) if "mask" in column else np.ones(shape, np.int8)
        rewards = rows[REWARD].reshape(shape[:2])
        if self.is_decisive:
            rewards = rows[column["outcome"]].astype(float)
        elif self._batch.blueprint.shaped:
            rewards = rewards - self._batch.storage.get("_shaped", ids).reshape(shape[:2])
        turn = rows[column["turn"]] if self.seats > 1 else np.zeros(count, np.int64)
        return Seen(obs, masks, turn, rewards, rows[TERMINATED] | rows[TRUNCATED])
