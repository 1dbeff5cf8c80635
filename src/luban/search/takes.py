"""One episode in Python, whose random numbers are known by their place, so that one can be altered."""

from collections.abc import Callable
from copy import copy
from typing import Any, Protocol

import numpy as np

from luban.adapters.base import FIRST_OBSERVED, REWARD
from luban.engine.batch import Batch, Rows
from luban.model.rng import WORD, Rng, mix
from luban.search.simulator import as_rows, mapped
from luban.spaces.masks import mask_method, mask_of, sample_legal

Draw = tuple[int, int]  # a step, with 0 for the reset, and a number among its draws
REORDERING = ("shuffle", "permutation", "permuted", "choice")


class Take(Protocol):
    """It is made from an episode's number and the draw to alter, if any, and has then been reset."""

    episode: int
    counts: list[int]  # of the draws at the reset and in each step
    view: np.ndarray  # all that the mover is shown now
    has_ended: bool

    def random_action(self, rng: np.random.Generator) -> Any: ...
    def step(self, action: Any) -> None: ...


class Tape(Rng):
    """A stream whose draws depend only on their step and their number in it. One of them can be altered."""

    def __init__(self, episode: int, altered: Draw | None) -> None:
        self.episode, self.altered = episode, altered
        self.counts = [0]

    @property
    def _state(self) -> int:
        step, number = place = len(self.counts) - 1, self.counts[-1]
        return mix(mix(mix(2 * self.episode + (place == self.altered) + 1) + step) + number & WORD)

    @_state.setter
    def _state(self, _: int) -> None:
        self.counts[-1] += 1


class DeclaredTake:
    def __init__(self, batch: Batch, episode: int, altered: Draw | None) -> None:
        tape = Tape(episode, altered)
        self._batch, self.episode, self.counts = batch, episode, tape.counts
        batch.draw_from(tape)
        self._show(batch.reset(seed=0))

    def random_action(self, rng: np.random.Generator) -> Any:
        blueprint = self._batch.blueprint
        return blueprint.action.sample(rng, (1, *blueprint.lead), self._named.get("mask"))

    def step(self, action: Any) -> None:
        self.counts.append(0)
        self._show(self._batch.step(action)[0])

    def _show(self, rows: Rows) -> None:
        blueprint = self._batch.blueprint
        named = self._named = {column.name: row for column, row in zip(blueprint.outputs, rows, strict=True)}
        mover = (0, named["turn"][0]) if "turn" in named else (0,)
        shown = rows[FIRST_OBSERVED : FIRST_OBSERVED + len(blueprint.observed)]
        shown += [rows[REWARD], *([named["mask"]] if blueprint.masked else [])]
        self.view = np.concatenate([*(np.ravel(part[mover]) for part in shown), mover, named["ended"]])
        self.has_ended = bool(named["ended"][0])


class NumPyTape:
    """A `Tape` with the methods of NumPy's generator. Each item of an array that it gives is one draw."""

    def __init__(self, episode: int, altered: Draw | None) -> None:
        self.episode, self.altered, self.counts = episode, altered, [0]

    def __getattr__(self, name: str) -> Any:
        def drawn(salt: int, *arguments: Any, **options: Any) -> Any:
            rng = np.random.default_rng([self.episode, len(self.counts), self.counts[-1], salt])
            return getattr(rng, name)(*arguments, **options)

        def draw(*arguments: Any, **options: Any) -> Any:
            result = drawn(0, *arguments, **options)
            items = arguments[0] if name == "shuffle" else result
            is_many = isinstance(items, list | np.ndarray)
            size = (len(items) if name in REORDERING else np.size(items)) if is_many else 1
            at = (
                self.altered[1] - self.counts[-1]
                if self.altered and self.altered[0] == len(self.counts) - 1
                else -1
            )
            if 0 <= at < size:
                if not is_many:
                    result = drawn(1, *arguments, **options)
                elif name in REORDERING:  # a swap keeps the items distinct
                    items[at], items[at - 1] = copy(items[at - 1]), copy(items[at])
                else:
                    result.flat[at] = drawn(1, *arguments, **options).flat[at]
            self.counts[-1] += size
            return result

        return draw


class OrdinaryTake:
    def __init__(self, make: Callable[[], Any], episode: int, altered: Draw | None) -> None:
        tape, self._env = NumPyTape(episode, altered), make()
        self.episode, self.counts = episode, tape.counts
        self._env.unwrapped.np_random = tape
        observation, info = self._env.reset()
        self._show(observation, 0.0, False, False, info)

    def random_action(self, rng: np.random.Generator) -> Any:
        return sample_legal(self._env.action_space, self.mask, rng)

    def step(self, action: Any) -> None:
        self.counts.append(0)
        self._show(*self._env.step(action))

    def _show(self, observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> None:
        self.mask = mask_of(observation, info, mask_method(self._env), self._env.action_space)
        self.has_ended = bool(terminated or truncated)
        shown = observation, reward, self.has_ended, 0 if self.mask is None else self.mask
        self.view = as_rows(mapped(lambda part: np.asarray(part)[None], shown))[0]
