"""What happens around a class, to its module or to the process, does not change what its rules do."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import luban

both_modes = pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "interpreted"])


@dataclasses.dataclass
class Tuning:
    bonus: float = 1000.0


GAIN, PRICES, TABLE, TUNING, LOG = 1.0, [10.0], np.array([100.0]), Tuning(), []


class Small(luban.Env):
    action = luban.Discrete(2)
    seen: bool = luban.observed()
    score: float = luban.reward()


class Reader(Small):
    EXTRA = 10_000.0

    def step(self, action):
        self.score = GAIN + PRICES[0] + TABLE[0] + TUNING.bonus + self.EXTRA


def first_reward(env):
    env.reset()
    return env.step(0)[1]


@both_modes
def test_constants_are_read_when_the_env_is_made(monkeypatch, compiled):
    for name, value in {"PRICES": [10.0], "TABLE": np.array([100.0]), "TUNING": Tuning()}.items():
        monkeypatch.setitem(globals(), name, value)
    env = luban.make(Reader, compiled=compiled)
    monkeypatch.setitem(globals(), "GAIN", 2.0)
    monkeypatch.setattr(Reader, "EXTRA", 20_000.0)
    PRICES[0], TABLE[0], TUNING.bonus = 20.0, 200.0, 2000.0
    assert first_reward(env) == 11_111
    assert first_reward(luban.make(Reader, compiled=compiled)) == 22_222


def test_interpreted_rules_can_keep_a_log_in_a_global():
    class Logger(Small):
        def step(self, action):
            LOG.append(action)

    for env in [luban.make(Logger, compiled=False) for _ in range(2)]:
        first_reward(env)
    assert LOG == [0, 0]


def test_a_constant_can_be_the_step_limit():
    class Sized(Small):
        size: int = luban.constant(4)
        max_steps = size

        def step(self, action):
            pass

    env = luban.make(Sized, size=3, compiled=False)
    env.reset()
    assert [env.step(0)[3] for _ in range(3)] == [False, False, True]


def test_a_head_named_turn_does_not_make_a_game_one_of_turns():
    class Race(Small):
        seats = 2
        action = luban.Heads(turn=luban.Discrete(3))

        def step(self, action):
            self.score[0] = action[1].turn

        @luban.bot
        def steady(self, seat, choice):
            choice.turn = 1
            choice.turn += 1

    env = luban.make(Race, opponent="steady", seat=0, compiled=False)
    env.reset()
    assert env.step([0])[1] == 2


OUT_OF_BOUNDS = """
import numpy as np, luban
class Poke(luban.Env):
    action = luban.Discrete(8)
    x: float = luban.observed(raw=True)
    score: float = luban.reward()
    def step(self, action):
        self.x = np.ones((2, 3))[action, 1:].sum() + np.eye(2)[0, 0]
env = luban.make(Poke)
env.reset()
print(env.step(1)[0], "dist-packages" in np.__file__)
try:
    env.step(2)
except IndexError:
    print("refused")
"""


def test_numbas_variables_and_numpys_folder_change_nothing(tmp_path):
    folder = tmp_path / "dist-packages"
    folder.mkdir()
    for path in Path(np.__file__).parents[1].glob("numpy*"):
        (folder / path.name).symlink_to(path)
    variables = {"NUMBA_BOUNDSCHECK": "0", "NUMBA_DISABLE_JIT": "1", "LUBAN_CACHE_DIR": str(tmp_path)}
    variables["PYTHONPATH"] = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    run = subprocess.run(
        [sys.executable, "-c", OUT_OF_BOUNDS], env=os.environ | variables, capture_output=True, text=True
    )
    assert run.stdout == "[3.] True\nrefused\n", run.stderr
