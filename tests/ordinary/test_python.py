"""Compiled snippets give what Python gives, type for type and bit for bit, with no step left to Python."""

import importlib.util
import itertools
import json
import sys
from collections import defaultdict
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import luban

spec = importlib.util.spec_from_file_location("snippets", Path(__file__).with_name("snippets.py"))
spec.loader.exec_module(snippets := sys.modules.setdefault("snippets", importlib.util.module_from_spec(spec)))
PIECES = [function for name, function in vars(snippets).items() if name.startswith("piece_")]


class Runner(gym.Env):
    action_space, observation_space = gym.spaces.Discrete(4), gym.spaces.Discrete(1)

    def __init__(self, piece):
        self.piece = piece

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        result = self.piece(int(action), self.np_random.uniform(-1, 3), self.np_random)
        return 0, 0.0, False, False, {"result": (result,)}


@pytest.mark.parametrize("piece", PIECES, ids=lambda piece: piece.__name__.removeprefix("piece_"))
def test_a_piece_gives_pythons_result(piece):
    envs, plain = luban.make_vec(Runner, 1, compiled=True, piece=piece), Runner(piece)
    envs.reset(seed=5)
    plain.reset(seed=5)
    with np.printoptions(floatmode="unique"), np.errstate(over="ignore"):
        for action in [0, 1, 2, 3] * 8:
            assert repr(envs.step(np.array([action]))[4]["result"][0]) == repr(
                plain.step(action)[4]["result"]
            )
    assert not envs.copies.exits.total()


class Keeper(Runner):
    """Keeps what has a form of its own in compiled code."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        bonus = self.np_random.random()
        self.turns, self.items, self.total = itertools.cycle((1, 2, 3)), iter(range(10**6)), 0
        self.reward, self.counts = lambda y: y * bonus + self.total, defaultdict(lambda: 2)
        return 0, {}

    def step(self, action):
        self.total += next(self.turns) + next(self.items)
        self.counts[int(action)] += 1
        if action == 3 and self.counts[3] == 3:
            self.total += len(json.dumps(self.total))  # this does not compile
        return 0, self.reward(self.counts[0]), False, False, {}


def test_python_takes_a_step_with_stored_closures_and_iterators():
    envs, plain = luban.make_vec(Keeper, 1, compiled=True, piece=None), Keeper(None)
    envs.reset(seed=5)
    plain.reset(seed=5)
    for action in [0, 1, 2, 3, 0] * 2:
        assert envs.step(np.array([action]))[1][0] == plain.step(action)[1]
    assert envs.copies.exits.total() and not envs.copies.misfits
