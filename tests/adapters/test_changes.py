"""What a user changes after the first `make`, in the file or on the env, reaches the rules."""

import importlib
import json
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest

import luban
from luban.adapters.per_copy import scattered
from luban.envs.cartpole import CartPole

RULES = """
import luban
{imports}

class Edited(luban.Env):
    action = luban.Discrete(2)
    x: float = luban.observed(0, 1)
    paid: float = luban.reward()

    def step(self, action):
        self.paid = {paid}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("edited")]:
        del sys.modules[name]


def first_reward(target, **options):
    env = luban.make(target, **options)
    env.reset()
    return env.step(0)[1]


@pytest.mark.parametrize("compiled", [True, False])
def test_an_edited_file_is_run_again(folder, compiled):
    for paid in 1.0, 2.0:
        (folder / "edited.py").write_text(RULES.format(imports="", paid=paid))
        assert first_reward(f"{folder}/edited.py:Edited", compiled=compiled) == paid
    assert luban.make(f"{folder}/edited.py", compiled=False).rules is sys.modules["edited"].Edited


def test_an_edit_reaches_the_rules_through_neighbours_and_packages(folder):
    (folder / "edited_parts").mkdir()
    (folder / "edited_middle.py").write_text("from edited_parts import prices\nPRICE = prices.PRICE")
    (folder / "edited.py").write_text(RULES.format(imports="from edited_middle import PRICE", paid="PRICE"))
    for text in "PRICE = 1.0", "PRICE = 2.0", "PRICE = ", "PRICE = 3.0":
        (folder / "edited_parts" / "prices.py").write_text(text)
        if text.endswith(" "):
            with pytest.raises(luban.InputError, match="SyntaxError"):
                luban.make(f"{folder}/edited.py")
        else:
            assert first_reward(f"{folder}/edited.py", compiled=False) == float(text[-3:])


def test_a_file_that_python_imported_before_the_edit_is_run_again(folder):
    (folder / "edited.py").write_text(RULES.format(imports="", paid=1.0))
    importlib.import_module("edited")
    (folder / "edited.py").write_text(RULES.format(imports="", paid=22.0))
    assert first_reward(f"{folder}/edited.py", compiled=False) == 22.0


class Heavy(luban.Env):
    action = luban.Discrete(2)
    gravity = 10.0
    size: int = luban.constant(3)
    mass: float = luban.setting(2.0, low=0)
    x: float = luban.observed(raw=True)
    closed: bool
    paid: float = luban.reward()

    def step(self, action):
        self.paid = self.mass * self.gravity + self.x


@pytest.mark.parametrize("compiled", [True, False])
def test_an_assigned_attribute_takes_effect_at_once(compiled):
    env = gym.wrappers.TimeLimit(luban.make(Heavy, compiled=compiled), 9)
    env.unwrapped.mass = 5.0
    env.reset()
    assert env.step(0)[1] == 50
    env.set_wrapper_attr("mass", 3.0)
    env.unwrapped.x, env.unwrapped.paid_weight = 1.0, 2.0
    assert (env.step(0)[1], env.unwrapped.mass, env.unwrapped.x) == (62, 3, 1)
    env.reset()
    assert env.step(0)[1] == 60
    for name, value, cause in (
        ("size", 4, "fixed"),
        ("gravity", 1.0, "luban.setting"),
        ("mass", -1, "at least"),
    ):
        with pytest.raises(luban.InputError, match=cause):
            setattr(env.unwrapped, name, value)


def test_a_batch_has_gymnasiums_attribute_calls():
    ours = luban.make_vec(Heavy, 2)
    theirs = gym.vector.SyncVectorEnv([lambda: luban.make(Heavy)] * 2)
    for envs in ours, theirs:
        envs.reset(seed=np.int64(5) if envs is ours else 5)
        envs.set_attr("mass", [1.0, 4.0])
        envs.set_attr("x", 0.5)
        assert envs.step(np.zeros(2, int))[1].tolist() == [10.5, 40.5]
        assert envs.get_attr("mass") == envs.call("get", "mass") == (1, 4)
        envs.close()
    assert ours.np_random_seed == 5 and ours.closed is True


class Crowd(luban.Env):
    action, seats, compiled = luban.Discrete(2), 2, False
    agents: int = luban.observed(0, 9)
    wage: float = luban.setting(1.0)
    rewards: luban.Array[float] = luban.reward()

    def step(self, actions):
        self.rewards[0] = self.wage


def test_a_librarys_own_attributes_come_before_fields_of_the_same_name():
    env = luban.parallel_env(Crowd)
    env.reset()
    env.wage = 3.0
    assert env.step(dict.fromkeys(env.agents, 0))[1] == {"player_0": 3, "player_1": 0}


def test_an_assigned_generator_decides_the_episodes():
    def starts(seed):
        env = luban.make("luban/CartPole-v0")
        env.np_random = np.random.default_rng(seed)
        return [env.reset()[0].tolist() for _ in range(2)]

    assert starts(1) == starts(1) != starts(2) and starts(1)[0] != starts(1)[1]


def test_the_spec_of_a_users_class_can_be_written_as_json(monkeypatch):
    monkeypatch.setitem(gym.registry, "Mine-v0", None)
    del gym.registry["Mine-v0"]
    luban.register("Mine-v0", CartPole)
    text = gym.spec("Mine-v0").to_json()
    assert json.loads(text)["max_episode_steps"] == CartPole.max_steps
    assert gym.make(gym.envs.registration.EnvSpec.from_json(text)).unwrapped.rules is CartPole


def test_runners_with_neighbouring_seeds_share_no_stream():
    envs = luban.make_vec("luban/CartPole-v0", 256)
    starts = [envs.reset(seed=scattered(seed))[0] for seed in (8, 9, 8)]
    assert len(np.unique(np.concatenate(starts), axis=0)) == 512


class Shaped(Heavy):
    compiled = False

    def potential(self):
        return self.x


@pytest.mark.parametrize("make", [luban.make, luban.make_vec])
@pytest.mark.parametrize(("options", "count"), [({}, 1), ({"discount": 0.99}, 0), ({"shaping_weight": 0}, 0)])
def test_shaping_under_an_unknown_trainer_warns_once(make, options, count):
    env = make(Shaped, **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        env.reset()
        env.reset()
    assert ["discount=gamma" in str(warning.message) for warning in caught] == [True] * count
