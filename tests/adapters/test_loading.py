"""Files as people have them: written for old gym, part of a package, or scripts that train as they load."""

import subprocess
import sys

import pytest

from luban.adapters.targets import load_target
from luban.cli import main
from luban.errors import InputError

WALK = """
import gymnasium as gym
import numpy as np
{top}

class Walk(gym.Env):
    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(-99.0, 99.0, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        self.x = self.t = 0
        return np.float32([0]), {{}}

    def step(self, action):
        self.x, self.t = self.x + STRIDE[0] * int(action), self.t + 1
        return np.float32([self.x]), 1 / (7 - self.x), False, self.t >= 9, {{}}
{bottom}
"""


def write(path, top="STRIDE = [2]", bottom=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(WALK.format(top=top, bottom=bottom))
    return f"{path}:Walk"


def stride_of(target):
    env = load_target(target).make()
    env.reset(seed=0)
    return env.step(1)[0][0]


@pytest.mark.parametrize(
    "script",
    [
        "env = Walk()\nenv.reset()\nwhile True:\n    obs, *_ = env.step(0)",
        "class Net(Missing): pass\nmodel = Net(Walk())\nmodel.learn(10**9)\nmodel.save('x')",
        "def main():\n    Missing(Walk()).learn()\nmain()\ninput()",
        "gym.register('Stroll-v0', Walk)\nenv = gym.make('Stroll-v0')\nscores = []\n"
        "for t in range(10**9):\n    scores.append(env.step(0))\nprint(sum(scores) / len(scores))",
    ],
)
def test_a_script_gives_its_class_and_what_that_needs(tmp_path, script):
    top = "from no_such_trainer import Missing" if "Missing" in script else ""
    assert stride_of(write(tmp_path / "walk.py", top, f"STRIDE = [2]\nSTRIDE[0] += 1\n{script}")) == 3


def test_steps_that_the_env_itself_needs_are_run(tmp_path):
    bottom = (
        "env = Walk()\nenv.reset()\nFIRST = env.step(1)[0]\nWalk.first = FIRST\ndef make():\n    return FIRST"
    )
    assert load_target(write(tmp_path / "walk.py", bottom=bottom).replace("Walk", "make")).creator() == [2]


def test_a_missing_library_that_the_env_uses_is_named(tmp_path):
    with pytest.raises(InputError, match=r"line 4.*no_such_library"):
        load_target(write(tmp_path / "walk.py", "from no_such_library import STRIDE"))


@pytest.mark.parametrize(("folder", "has_init"), [("town", True), ("my-repo", True), ("json", False)])
def test_relative_imports_work_and_edits_are_seen(tmp_path, folder, has_init):
    target = write(tmp_path / folder / "envs" / "walk.py", "from ..sizes import STRIDE")
    for place in (folder, f"{folder}/envs") if has_init else ():
        (tmp_path / place / "__init__.py").write_text("")
    for stride in (4, 11):
        (tmp_path / folder / "sizes.py").write_text(f"STRIDE = [{stride}]")
        assert stride_of(target) == stride


def test_a_vector_env_lends_each_of_its_slots(tmp_path):
    bottom = (
        "def make():\n    scaled = lambda: gym.wrappers.TransformObservation(Walk(), lambda x: 5 * x, None)\n"
        "    return gym.vector.SyncVectorEnv([Walk, scaled])\n"
        "def wrapped():\n    return gym.wrappers.vector.ClipReward(make(), 0, 0.01)"
    )
    target = write(tmp_path / "walk.py", bottom=bottom)
    for name, reward in (("make", 0.2), ("wrapped", 0.01)):
        env, seen = load_target(target.replace(":Walk", f":{name}")).make(render_mode="rgb_array"), []
        for seed in (0, 1):
            env.reset(seed=seed)
            observation, paid, *_ = env.step(1)
            seen.append((observation[0], paid))
        assert seen == [(2, reward), (10, reward)]


OLD = """
import gym
from gym import error, spaces
from gym.envs.registration import register
from gym.spaces.box import Box
from gym.utils import seeding

class Old(gym.Env):
    def __init__(self, size):
        self.size, self.action_space, self.observation_space = size, spaces.Discrete(2), Box(0, 9, (1,))
        self.seed()
    def seed(self, seed=None):
        self.np_random, seed = seeding.np_random(seed)
    def reset(self):
        return [self.np_random.randint(self.size)]
    def step(self, action):
        return [self.np_random.rand()], 1, False, {}

class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward

register("Old-v0", entry_point="old:Old", max_episode_steps=3, kwargs={"size": 5})
def make():
    return Doubled(gym.make("Old-v0"))
"""
USE_OLD = """
from luban.adapters.targets import load_target
for name in ("old.py:Old-v0", "old.py:make"):
    env = load_target(name).make()
    assert env.reset(seed=1)[0] == env.reset(seed=1)[0]
    print([env.step(0)[1:4] for _ in range(3)][1:])
"""


def test_an_id_of_old_gym_keeps_its_time_limit(tmp_path):
    (tmp_path / "old.py").write_text(OLD)
    printed = subprocess.check_output([sys.executable, "-c", USE_OLD], cwd=tmp_path, text=True)
    assert printed.splitlines() == [f"[({r}, False, False), ({r}, False, True)]" for r in (1.0, 2.0)]


def test_an_env_that_raises_in_training_shows_its_line(tmp_path, capfd):
    target = write(tmp_path / "walk.py", "STRIDE = [7]")
    with pytest.raises(SystemExit) as ended:
        main(["train", target, "--steps", "500", "--out", str(tmp_path / "run")])
    error = capfd.readouterr().err
    assert ended.value.code == 2
    assert "ZeroDivisionError" in error and "walk.py:16 | return" in error and "luban check" in error
