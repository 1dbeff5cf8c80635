"""Rules whose local values are sets, dicts and objects give the interpreter's results, or name their line."""

import math
import os
import signal
import threading
from collections import deque
from dataclasses import dataclass

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import luban
from luban.engine import runners
from luban.engine.batch import Batch
from luban.engine.object_backend.kernel import ObjectKernel
from luban.envs.applied.irrigation import Irrigation
from luban.envs.moba.leading import AimAmmo

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
WORTH = np.array([1.0, 2.0, 3.0])


def free_cells(board):
    if any(abs(board[a] + board[b] + board[c]) == 3 for a, b, c in LINES):
        return []
    return [cell for cell in range(9) if board[cell] == 0]


def negamax(board, me, depth):
    options = free_cells(board)
    if depth == 0 or not options:
        return -1 if not options and 0 in board else 0
    best = -9
    for cell in options:
        child = board.copy()
        child[cell] = me
        best = max(best, -negamax(child, -me, depth - 1))
    return best


class Noughts(luban.Env):
    seats, default_opponent, action = 2, "searcher", luban.Discrete(9)
    board: luban.Array[np.int8] = luban.observed(-1, 1, shape=9)
    won: float = luban.reward()

    def step(self, action):
        self.board[action] = 1 - 2 * self.turn
        if not free_cells(self.board):
            self.won[self.turn] = 0 in self.board
            self.finish()
        self.turn = 1 - self.turn

    def legal(self, seat, mask):
        mask[:] = self.board == 0

    @luban.bot
    def searcher(self, seat):
        values = {}
        for cell in free_cells(self.board):
            child = self.board.copy()
            child[cell] = 1 - 2 * seat
            values[cell] = self.rng.random() - negamax(child, 2 * seat - 1, 2)
        return max(values, key=values.get)


@dataclass
class Visit:
    cell: tuple
    distance: int = 0


class Walker(luban.Struct):
    cell: luban.Array[int] = luban.observed(0, 4, shape=2)


class Crowd(luban.Env):
    max_steps, action = 7, luban.Continuous(push=(-1, 1))
    costs: luban.Array[np.uint8] = luban.table(np.array([200, 100, 250], np.uint8))
    walkers: luban.Array[Walker] = luban.array(4)
    points: luban.Array[float] = luban.observed(-3, 3, shape=(3, 4, 3))
    reached: int = luban.info()
    score: float = luban.reward()

    def step(self, action):
        for walker in self.walkers:
            walker.cell = self.rng.integers(5, size=2)
        self.rng.shuffle(self.walkers[0].cell)
        self.points = self.points * 0.5 + self.rng.normal(0, WORTH, size=(3, 4, 3)) * action.push
        occupied = {tuple(walker.cell) for walker in self.walkers if walker is not self.walkers[0]}
        queue, distances = deque([Visit((2, 2))]), {}
        while queue:
            visit = queue.popleft()
            x, y = visit.cell
            if 0 <= x < 5 and 0 <= y < 5 and visit.cell not in occupied and visit.cell not in distances:
                distances[visit.cell] = visit.distance
                queue.extend(
                    Visit((x + dx, y + dy), visit.distance + 1) for dx, dy in ((0, 1), (1, 0), (-1, 0))
                )
        self.reached = sum(distances.values()) + sum(self.costs) + self.rng.choice([1, 2, 3])
        self.score = np.linalg.norm(self.points, axis=-1).max()


class Inner(luban.Struct):
    pair: luban.Array[int] = luban.array(2, default=7)


class Outer(luban.Struct):
    one: Inner
    many: luban.Array[Inner] = luban.array(2, 2)


def halved_in_depth(env, depth):
    if depth == 0:
        env.small = env.small // 2
        return 0
    return halved_in_depth(env, depth - 1) + np.full(8, 99)[depth]


class Moving(luban.Env):
    max_steps, action = 4, luban.Discrete(3)
    out: luban.Array[float] = luban.observed(raw=True, shape=4)
    small: luban.Array[np.uint8] = luban.observed(0, 255, shape=3, default=200)
    first: Outer
    second: Outer
    score: float = luban.reward()

    def step(self, action):
        named = {"old": self.second.one}
        if action == 0:
            self.first.many[1, 0].pair = [self.steps, 3]
            old, self.second = self.first.many[1, 0].pair, self.first
            self.first.clear()
            self.out = [old[1], self.second.many[1][0].pair[1], named["old"] in [self.second.one], 0]
        elif action == 1:
            self.second.one.pair, self.second = 4, self.first
            self.second.one.pair = self.second.one.pair + 1
            self.out = [*named["old"].pair, *self.second.one.pair]
        else:
            total, far = halved_in_depth(self, 3), math.inf * action
            self.out = [total, self.small.sum() - 1000, math.prod(self.small), math.exp(-math.sqrt(far))]


class Listing(luban.Env):
    action = luban.Discrete(5)
    total: int = luban.observed(0, 99)
    score: float = luban.reward()

    def step(self, action):
        for count in range(action + 1):
            self.total = len([number for number in range(count) if number % 2]) + self.steps


def assert_as_interpreted(cls, steps=25, meanwhile=lambda: None):
    compiled, interpreted = (luban.make_vec(cls, 3, compiled=flag) for flag in (True, False))
    meanwhile()
    compiled.action_space.seed(0)
    assert data_equivalence(compiled.reset(seed=1), interpreted.reset(seed=1))
    for actions in [compiled.action_space.sample() for _ in range(steps)]:
        assert data_equivalence(compiled.step(actions), interpreted.step(actions))


@pytest.mark.parametrize("cls", [Noughts, Moving])
def test_recursion_and_fields_that_are_assigned_whole(cls):
    assert_as_interpreted(cls)


def test_sets_dicts_and_objects_ignore_a_later_change_to_a_constant():
    before = WORTH.copy()
    try:
        assert_as_interpreted(Crowd, meanwhile=lambda: WORTH.fill(9.0))
    finally:
        WORTH[:] = before


def test_rules_that_make_lists_in_a_loop_use_the_nursery():
    assert isinstance(Batch(Listing, 1)._runner, ObjectKernel)
    assert_as_interpreted(Listing)


@pytest.mark.parametrize("cls", [AimAmmo, Irrigation])
def test_a_shipped_env(cls, monkeypatch):
    monkeypatch.setattr(runners, "compiled_runner", ObjectKernel)
    assert_as_interpreted(cls, steps=60)


def endless(depth):
    return endless(depth + 1) + 1 if depth >= 0 else 0


class Faulty(luban.Env):
    action = luban.Discrete(10)
    small: np.uint8 = luban.observed(0, 255)
    cells: luban.Array[np.int8] = luban.array(2)
    score: float = luban.reward()

    def step(self, action):
        seen, kept = {action: 300}, []
        self.small += 1
        if action == 1:
            self.small = seen[action]
        if action == 2:
            self.cells[:] = [1, seen[action]]
        if action == 3:
            self.cells = [1] * action
        if action == 4:
            self.small = seen.get(0)
        if action == 5:
            self.small = endless(action)
        while action == 6:
            kept.append(np.empty(1 << 24))
        if action == 7:
            raise ValueError(f"no way for {action}")
        if action == 8:
            self.small = seen[0]
        while action == 9:
            self.score += len(kept)


@pytest.fixture(scope="module")
def faulty():
    return Batch(Faulty, 3)


@pytest.mark.parametrize(
    ("action", "kind", "message", "line"),
    [
        (1, OverflowError, "small holds a uint8", "self.small = seen[action]"),
        (2, OverflowError, "cells holds an int8", "self.cells[:] ="),
        (3, ValueError, "cells has the shape (2,)", "[1] * action"),
        (4, luban.DefinitionError, "small holds an int", "seen.get(0)"),
        (5, RecursionError, "copy 1: the calls go more than 800 deep", "endless(depth + 1)"),
        (6, MemoryError, "more than 256 MiB", "kept.append"),
        (7, ValueError, "copy 1: no way for {...}", "raise ValueError"),
        (8, KeyError, "copy 1", "seen[0]"),
    ],
)
def test_a_failure_names_its_line_and_harms_no_other_copy(faulty, action, kind, message, line):
    faulty.reset(seed=0)
    with pytest.raises(kind) as raised:
        faulty.step(np.array([0, action, 0]))
    assert message in str(raised.value) and line in str(raised.value)
    assert raised.value.failed_copies == [1]
    assert faulty.storage.get("steps").tolist() == [1, 0, 1]


def test_an_invalid_action_moves_no_copy(faulty):
    faulty.reset(seed=0)
    with pytest.raises(luban.InputError, match="copy 2"):
        faulty.step(np.array([0, 0, 10]))
    assert not faulty.storage.get("small").any()


def test_ctrl_c_ends_an_endless_loop(faulty):
    faulty.reset(seed=0)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        faulty.step(np.array([0, 9, 0]))
    faulty.reset(seed=0)
    faulty.step(np.zeros(3, int))
    assert faulty.storage.get("small").tolist() == [1, 1, 1]


def test_threads_change_no_result():
    batches = [Batch(Noughts, 200, threads=threads) for threads in (1, 2)]
    for batch in batches:
        batch.reset(seed=0)
        for action in range(6):
            batch.step(np.full(200, action), restart=True)
    assert np.array_equal(batches[0].storage.words, batches[1].storage.words)
