from functools import cache
from pathlib import Path

import numpy as np
import pytest

import luban

ROOT = Path(__file__).parents[2]
LINES = [{0, 1, 2}, {3, 4, 5}, {6, 7, 8}, {0, 3, 6}, {1, 4, 7}, {2, 5, 8}, {0, 4, 8}, {2, 4, 6}]


@pytest.fixture(scope="session")
def named():
    known = {"TicTacToe": "examples/tic_tac_toe.py", "Nim": "examples/libraries/nim.py"}
    return lambda name: f"{ROOT / known.get(name, 'tests/search/worlds.py')}:{name}"


@pytest.fixture(scope="session")
def every_position(named):
    """Tic-tac-toe in each position that is still open, and by minimax the moves that lose nothing there."""
    good = {}

    @cache
    def value(mine, theirs):
        if any(line <= theirs for line in LINES):
            return -1
        values = {cell: -value(theirs, mine | {cell}) for cell in set(range(9)) - mine - theirs}
        if values:
            good[mine, theirs] = [values.get(cell) == max(values.values()) for cell in range(9)]
        return max(values.values(), default=0)

    assert value(frozenset(), frozenset()) == 0 and len(good) == 4520
    turns = np.array([len(theirs) - len(mine) for mine, theirs in good])
    marks = np.array([[[cell in side for cell in range(9)] for side in sides] for sides in good])
    games = luban.make_games(named("TicTacToe"), len(good))
    games.reset(
        seed=0, options={"marks": np.where(turns[:, None, None], marks[:, ::-1], marks), "turn": turns}
    )
    return games, np.array(list(good.values()))
