"""Looks for what a simulator knows and an agent does not. A search that used it would see the future."""

from typing import Any

import numpy as np

from luban.adapters.base import FIRST_OBSERVED, REWARD
from luban.engine.batch import Batch
from luban.engine.declared.blueprint import Blueprint
from luban.model.rng import WORD, Rng, mix
from luban.search.simulator import Seen, Simulator, as_rows, fresh_streams, mapped

SCOUTS = 512  # episodes in which equal histories are looked for
MOST_STEPS = 64
MOST_DRAWS_ALTERED = 48
STEPS_AFTER_A_DRAW = 24
SHORTEST_SERIES = 64


def data_ahead(blueprint: Blueprint) -> str | None:
    """No experiment can tell tomorrow's price from a law of the world, so data counts as unseen."""
    names = list(blueprint.tables)
    if blueprint.seats == 1:
        arrays = blueprint.reach.arrays.items()
        names += [name for name, array in arrays if array.dtype.kind == "f" and _is_series(array)]
    return f"it could read rows of {names[0]} that an agent has not yet seen" if names else None


def _is_series(array: np.ndarray) -> bool:
    return array.ndim > 0 and max(array.shape) >= SHORTEST_SERIES and len(set(array.shape)) == array.ndim


def unseen_difference(simulator: Simulator, starts: np.ndarray) -> str | None:
    """Plays at random. Two copies that have looked alike to the mover so far must go on alike."""
    rng, count = np.random.default_rng(0), len(starts)
    simulator.load(starts, fresh_streams(rng, count))
    seen, states = simulator.look(count), starts
    histories = np.zeros((count, simulator.seats), np.uint64)
    for step in range(MOST_STEPS):
        histories = mix(histories + _views(seen))
        live = np.flatnonzero(~seen.ended)
        if len(live) < 2:
            break
        states, histories, turn, masks = states[live], histories[live], seen.turn[live], seen.movers(live)[1]
        rows = np.arange(len(live))
        _, firsts, groups = np.unique(histories[rows, turn], return_index=True, return_inverse=True)
        twins = firsts[groups]
        pairs = np.flatnonzero((states != states[twins]).any(1))[:64]
        if len(pairs) and _part_ways(simulator, states[pairs], states[twins[pairs]], rng):
            when = f"after {step} steps" if step > 1 else "after one step" if step else "at the start"
            return f"two states that look alike to the mover {when} lead to different outcomes"
        simulator.load(states, fresh_streams(rng, len(rows)))
        actions = simulator.random_actions(rng, masks)
        histories[rows, turn] = mix(histories[rows, turn] + _hashed(as_rows(actions)))
        seen = simulator.step(rows, actions)
        states = simulator.save(len(rows))[0]
    return None


def _part_ways(simulator: Simulator, left: np.ndarray, right: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether the same actions and the same luck can earn different rewards in a pair of states."""
    simulator.load(np.concatenate([left, right]), np.tile(fresh_streams(rng, len(left)), 2))
    ids = np.arange(2 * len(left))
    seen, rows = simulator.look(len(ids)), ids
    for _ in range(4 * MOST_STEPS):
        actions = simulator.random_actions(rng, seen.movers(rows[: len(rows) // 2])[1])
        seen = simulator.step(ids, mapped(lambda part: np.concatenate([part, part]), actions))
        one, other = np.split(np.c_[seen.rewards, seen.ended], 2)
        if not np.allclose(one, other):
            return True
        rows = np.flatnonzero(~seen.ended)
        if not len(ids := ids[rows]):
            break
    return False


def _views(seen: Seen) -> np.ndarray:
    """[rows, seats]: a hash of all that each seat is shown."""
    rows, seats = seen.rewards.shape
    turns = seen.turn[:, None].repeat(seats, 1)
    parts = seen.obs, seen.masks, seen.rewards, turns
    return _hashed(as_rows(mapped(lambda part: part.reshape(rows * seats, -1), parts))).reshape(rows, seats)


def _hashed(numbers: np.ndarray) -> np.ndarray:
    places = np.arange(1, numbers.shape[1] + 1, dtype=np.uint64)
    return mix((numbers + 0.0).view(np.uint64) + mix(places)).sum(1)


class Tape(Rng):
    """A stream whose draws depend only on their step and their number in it. One of them can be altered."""

    def __init__(self, episode: int, altered: tuple[int, int] | None) -> None:
        self.episode, self.altered = episode, altered
        self.counts = [0]  # of the draws at the reset and in each step

    @property
    def _state(self) -> int:
        step, number = place = len(self.counts) - 1, self.counts[-1]
        return mix(mix(mix(2 * self.episode + (place == self.altered) + 1) + step) + number & WORD)

    @_state.setter
    def _state(self, _: int) -> None:
        self.counts[-1] += 1


def unseen_draw(batch: Batch) -> str | None:
    """Alters one random number at a time. Whatever it changes must show before the next move."""
    rng = np.random.default_rng(0)
    episodes = [(tape := Tape(number, None), *_replay(batch, tape, [], MOST_STEPS)) for number in range(4)]
    draws = [
        (episode, step, number)
        for episode, (tape, _, _) in enumerate(episodes)
        for step, count in enumerate(tape.counts)
        for number in range(count)
    ]
    # The draws of a reset and those of the steps get equal shares.
    kinds = [[draw for draw in draws if (draw[1] == 0) == at_reset] for at_reset in (True, False)]
    for kind in kinds:
        for index in rng.permutation(len(kind))[: MOST_DRAWS_ALTERED // 2]:
            episode, step, number = kind[index]
            _, actions, views = episodes[episode]
            length = min(len(actions), step + STEPS_AFTER_A_DRAW) if step else len(actions)
            _, others = _replay(batch, Tape(episode, (step, number)), actions, length, views, step)
            pairs = list(zip(views, others, strict=False))
            if len(pairs) > step + 1 and not np.array_equal(*pairs[-1]):
                when = "in a step" if step else "at the reset"
                return f"a random number that is drawn {when} shows only later"
    return None


def _replay(
    batch: Batch, tape: Tape, actions: list[Any], steps: int, expected: Any = None, first: int = 0
) -> tuple[list[Any], list[np.ndarray]]:
    """The actions, which go on at random, and the mover's view before each.

    It stops at the first view, from `first` on, that is not as `expected`.
    """
    blueprint, rng, actions = batch.blueprint, np.random.default_rng(tape.episode), list(actions)
    names = [column.name for column in blueprint.outputs]
    batch.draw_from(tape)
    rows, views = batch.reset(seed=0), []
    for step in range(steps + 1):
        named = dict(zip(names, rows, strict=True))
        mover = (0, named["turn"][0]) if "turn" in named else (0,)
        shown = rows[FIRST_OBSERVED : FIRST_OBSERVED + len(blueprint.observed)]
        shown += [rows[REWARD], *([named["mask"]] if blueprint.masked else [])]
        views.append(np.concatenate([*(np.ravel(part[mover]) for part in shown), mover, named["ended"]]))
        differs = expected is not None and step >= first and not np.array_equal(views[-1], expected[step])
        if differs or step == steps or named["ended"][0]:
            break
        if step == len(actions):
            actions.append(blueprint.action.sample(rng, (1, *blueprint.lead), named.get("mask")))
        tape.counts.append(0)
        rows = batch.step(actions[step])[0]
    return actions, views
