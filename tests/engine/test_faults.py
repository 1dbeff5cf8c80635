"""Bad actions are refused before any copy moves, and a failure in one copy harms no other."""

import inspect
import math
import signal
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest

import luban


class Jam(Exception):
    pass


class Unit(luban.Struct):
    hp: int


class Fragile(luban.Env):
    action = luban.Discrete(14)
    moves: int = luban.observed(0, 100)
    reading: float = luban.observed(-1, 1)
    zero: int
    level: np.uint8
    cells: luban.Array[int] = luban.array(4)
    units: luban.Array[Unit] = luban.array(2)
    score: float = luban.reward()

    def step(self, action):
        self.moves += 1
        if action == 1:
            self.cells[self.moves + 3] = 7  # IndexError
        if action == 2:
            self.units[-(2**62)].hp = 7  # IndexError
        if action == 3:
            self.moves //= self.zero  # ZeroDivisionError
        if action == 4:
            raise Jam(f"the belt jammed at {self.moves}")  # Jam
        assert action != 5, "five is unlucky"  # AssertionError
        if action == 6:
            self.reading = math.sqrt(-self.moves)  # ValueError
        if action == 7:
            self.level = 255 + self.moves  # OverflowError
        if action == 8:
            self.moves *= 2**62 * (self.moves + 3)  # OverflowError
        if action == 9:
            self.reading = [1.0, 2.0][self.moves + 1]  # IndexError
        if action == 10:
            for unit in self.units:
                if unit.hp:
                    found = unit
            found.hp = 1  # UnboundLocalError
        if action == 12:
            self.reading = math.inf - math.inf
        if action == 13:
            self.score = math.inf


SOURCE, FIRST_LINE = inspect.getsourcelines(Fragile)
FAILING_LINES = [
    (FIRST_LINE + i, line.split("# ")[1].strip()) for i, line in enumerate(SOURCE) if "  # " in line
]
both_modes = pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "interpreted"])


def failing(action, compiled):
    envs = luban.make_vec(Fragile, 40, compiled=compiled)
    envs.reset(seed=0)
    with pytest.raises(Exception, match="copy 37") as caught:
        envs.step(np.where(np.arange(40) == 37, action, 0))
    return envs, caught.value


@both_modes
@pytest.mark.parametrize(("action", "expected"), list(enumerate(FAILING_LINES, start=1)))
def test_a_failure_names_the_copy_and_the_line(action, expected, compiled):
    envs, error = failing(action, compiled)
    assert type(error).__name__ == expected[1] and f"{__file__}:{expected[0]}\n" in str(error)
    assert error.failed_copies == [37]
    assert (np.delete(envs.get("moves"), 37) == 1).all() and not envs.get("cells").any()


@both_modes
@pytest.mark.parametrize(("action", "culprit"), [(12, "field reading is nan"), (13, "term score is inf")])
def test_a_number_that_is_not_finite_names_its_field(action, culprit, compiled):
    assert culprit in str(failing(action, compiled)[1])


@both_modes
def test_the_batch_goes_on_once_the_failed_copy_is_reset(compiled):
    envs, error = failing(4, compiled)
    assert "the belt jammed at" in str(error)
    with pytest.raises(gym.error.ResetNeeded, match="copy 37"):
        envs.step(np.zeros(40, int))
    envs.reset(options={"reset_mask": np.arange(40) == 37})
    envs.step(np.zeros(40, int))
    assert envs.get("moves").tolist() == [2] * 37 + [1, 2, 2]


class Divider(luban.Env):
    action = luban.Continuous(divisor=(-1, 1))
    x: float = luban.observed(raw=True)
    score: float = luban.reward()

    def step(self, action):
        self.x = 1 / action.divisor


def test_a_failure_inside_a_vectorised_block_is_found():
    envs = luban.make_vec(Divider, 64)
    assert envs.batch.storage.lanes > 1
    envs.reset()
    with pytest.raises(ZeroDivisionError, match=r"copy 9 \(and 1 more\)"):
        envs.step(np.where(np.isin(np.arange(64), (9, 50)), 0.0, 0.5)[:, None])
    assert (np.delete(envs.get("x"), (9, 50)) == 2).all()


@both_modes
@pytest.mark.parametrize(
    ("rules", "actions", "cause"),
    [
        (Fragile, [0, 0, 14], "copy 2: action must be from 0 to 13, not 14"),
        (Fragile, [0, -1, 0], "copy 1"),
        (Fragile, np.array([0, 2**63, 0], np.uint64), "copy 1"),
        (Fragile, [0.0, 0.5, 1.0], "whole numbers"),
        (Fragile, [0, 0], r"shape \(3,\)"),
        (Fragile, [[0], [0], [0]], r"shape \(3,\)"),
        (Divider, [[1], [np.nan], [1]], "copy 1: divisor must be a finite number"),
        (Divider, [[1], [1], [np.inf]], "copy 2"),
        (Divider, [1, 1, 1], r"shape \(3, 1\)"),
    ],
)
def test_a_bad_action_moves_no_copy(rules, actions, cause, compiled):
    envs = luban.make_vec(rules, 3, compiled=compiled)
    envs.reset(seed=0)
    before = envs.snapshot().words
    with pytest.raises(luban.InputError, match=cause):
        envs.step(actions)
    assert (envs.snapshot().words == before).all()


def test_a_finite_control_is_clipped():
    env = luban.make(Divider)
    env.reset()
    assert env.step([1e300])[0] == 1 and env.step([-7])[0] == -1


def test_a_batch_too_big_for_memory_is_refused_with_its_size():
    with pytest.raises(luban.InputError, match=r"need [\d,.]+ GiB"):
        luban.make_vec("luban/CartPole-v0", 10**13)


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(luban.InputError, match="Did you mean 'luban/Aim-v0'"):
        luban.make("luban/Aimm-v0")
    with pytest.raises(luban.InputError, match="Did you mean 'speed'"):
        gym.make("luban/Aim-v0", sped=0.1)


STUCK = """
import numpy as np, luban
class Stuck(luban.Env):
    action = luban.Discrete(2)
    x: float = luban.observed(0, 1)
    padding: luban.Array[float] = luban.array(64)
    score: float = luban.reward()
    def step(self, action):
        {loop}:
            self.x = self.rng.random() - self.x / 2
envs = luban.make_vec(Stuck, {copies}, threads={threads})
envs.reset()
actions = np.zeros({copies}, int)
envs.step(actions)
actions[-1] = 1
try:
    print("ready", flush=True)
    envs.step(actions)
except KeyboardInterrupt:
    envs.reset()
    envs.step(actions * 0)
    print("recovered")
"""


ENDLESS = "while action == 1"
LONG = "for _ in range(action * 10**15)"
NESTED = "for _ in range(action * 4000):\n         for _ in range(4000):\n          for _ in range(60_000)"
SHORT_IN_LONG = "for _ in range(action * 10**15):\n          while self.rng.random() > 0.5"


@pytest.mark.parametrize(
    ("copies", "threads", "loop"),
    [
        (1, 1, ENDLESS),
        (100_000, 1, ENDLESS),
        (100_000, 2, ENDLESS),
        (1, 1, SHORT_IN_LONG),
        (1, 1, LONG),
        (1, 1, NESTED),
    ],
)
def test_ctrl_c_ends_an_endless_loop(copies, threads, loop):
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + STUCK
    command = [sys.executable, "-c", script.format(copies=copies, threads=threads, loop=loop)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "ready\n"
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "recovered\n"
        finally:
            child.kill()
