"""Looks for what a simulator knows and an agent does not. A search that used it would see the future."""

from collections.abc import Callable
from typing import Any

import numpy as np

from luban.engine.declared.blueprint import Blueprint
from luban.model.rng import mix
from luban.search.simulator import Seen, Simulator, as_rows, fresh_streams, mapped
from luban.search.takes import Draw, Take

SCOUTS = 512  # episodes in which equal histories are looked for
EPISODES = 4  # whose random numbers are altered
MOST_STEPS = 64
MOST_DRAWS_ALTERED = 48
STEPS_AFTER_A_DRAW = 24
SHORTEST_SERIES = 64


def data_ahead(blueprint: Blueprint) -> str | None:
    """No experiment can tell tomorrow's price from a law of the world, so data counts as unseen."""
    names = list(blueprint.tables)
    if blueprint.seats == 1:
        arrays = blueprint.reach.arrays.items()
        names += [name for name, array in arrays if is_series(array)]
    return f"it could read rows of {names[0]} that an agent has not yet seen" if names else None


def is_series(array: np.ndarray) -> bool:
    is_long = max(array.shape, default=0) >= SHORTEST_SERIES and len(set(array.shape)) == array.ndim
    return is_long and array.dtype.kind == "f" and np.unique(array).size > SHORTEST_SERIES // 2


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


def unseen_draw(start: Callable[[int, Draw | None], Take]) -> str | None:
    """Alters one random number at a time. Whatever it changes must show before the next move."""
    rng = np.random.default_rng(0)
    episodes = [(take := start(number, None), *replay(take)) for number in range(EPISODES)]
    draws = [
        (episode, step, number)
        for episode, (take, _, _) in enumerate(episodes)
        for step, count in enumerate(take.counts)
        for number in range(count)
    ]
    # The draws of a reset and those of the steps get equal shares.
    for kind in ([draw for draw in draws if (draw[1] == 0) == at_reset] for at_reset in (True, False)):
        for index in rng.permutation(len(kind))[: MOST_DRAWS_ALTERED // 2]:
            episode, step, number = kind[index]
            (_, actions, views), take = episodes[episode], start(episode, (step, number))
            last = min(len(actions), step + STEPS_AFTER_A_DRAW) if step else len(actions)
            for time in range(last + 1):
                if not np.array_equal(take.view, views[time]):
                    if time > step:
                        when = "in a step" if step else "at the reset"
                        return f"a random number that is drawn {when} shows only later"
                    break
                if time < last:
                    take.step(actions[time])
    return None


def replay(take: Take) -> tuple[list[Any], list[np.ndarray]]:
    """Plays at random, and gives the actions and the mover's view before and after each."""
    rng, actions, views = np.random.default_rng(take.episode), list[Any](), [take.view]
    while len(actions) < MOST_STEPS and not take.has_ended:
        actions.append(take.random_action(rng))
        take.step(actions[-1])
        views.append(take.view)
    return actions, views
