import sys
import types

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from luban.adapters.legacy import LegacyEnv, modern_space, parse_space
from luban.adapters.targets import load_target
from luban.errors import InputError


def old_space(kind, **attributes):
    """Looks like a space of gym 0.21, which has no `start`."""
    return type(kind, (), {"contains": None, **attributes})()


class OldWalk:
    """In the manner of gym 0.21."""

    metadata = {"render.modes": ["ansi"], "video.frames_per_second": 7}  # noqa: RUF012
    action_space = old_space("Discrete", n=2)
    observation_space = old_space("Box", low=np.full(1, -9.0), high=np.full(1, 9.0), shape=(1,), dtype="f8")

    def seed(self, seed=None):
        self.rng = np.random.RandomState(seed)

    def reset(self):
        self.x, self.t = np.array([getattr(self, "rng", np.random).uniform(-1, 1)]), 0
        return self.x

    def step(self, action):
        self.x += 2 * action - 1
        self.t += 1
        timed_out = self.t == 4
        return self.x, np.array([1]), timed_out or self.x[0] > 2, {"TimeLimit.truncated": timed_out}

    def render(self, mode="human"):
        return f"{mode} {self.t}"


class Bare:
    def reset(self):
        return [0.5, 2]

    def step(self, action):
        assert type(action) is int
        return [0.5, action], 1, action == 2


class HalfPorted(gym.Env):
    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 1, 0.0, False, {}


def test_an_old_env_passes_gymnasiums_checker():
    check_env(load_target(OldWalk).make(), skip_render_check=True)


def test_the_seed_reaches_the_seed_method():
    observation, info = load_target(OldWalk).make().reset(seed=0)
    assert (observation[0], info) == (np.random.RandomState(0).uniform(-1, 1), {})


def test_done_is_split_into_its_two_meanings():
    env = load_target(OldWalk).make()
    env.reset(seed=0)
    assert [env.step(0)[2:4] for _ in range(4)][-2:] == [(False, False), (False, True)]
    env.reset(seed=0)
    assert [env.step(1)[1:4] for _ in range(2)] == [(1.0, False, False), (1.0, True, False)]


def test_observations_are_the_callers_to_keep():
    env = load_target(OldWalk).make()
    first, _ = env.reset(seed=0)
    assert env.step(1)[0] == first + 1


def test_the_render_mode_goes_to_render():
    env = load_target(OldWalk).make(render_mode="ansi")
    env.reset()
    assert (env.render(), env.metadata["render_modes"], env.metadata["render_fps"]) == ("ansi 0", ["ansi"], 7)


def test_a_bare_class_takes_its_action_space_from_the_caller():
    envs = load_target(Bare, action_space="Discrete(3)").make_vec(2)
    envs.reset(seed=0)
    observations, _, terminated, _, _ = envs.step(np.array([1, 2]))
    assert envs.single_observation_space == spaces.Box(-np.inf, np.inf, (2,), np.float32)
    assert (observations.tolist(), terminated.tolist()) == ([[0.5, 1], [0.5, 2]], [False, True])


def test_a_bare_class_without_an_action_space_names_the_flag():
    with pytest.raises(InputError, match="--action-space"):
        load_target(Bare).make()


def test_an_id_keeps_its_time_limit_when_only_step_is_old(monkeypatch):
    spec = gym.envs.registration.EnvSpec("HalfPorted-v0", HalfPorted, max_episode_steps=2)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    env = load_target(spec.id).make()
    env.reset()
    assert [env.step(0)[3] for _ in range(2)] == [False, True]


def test_a_modern_env_is_left_alone(monkeypatch):
    module = types.ModuleType("modern_envs")
    module.make = lambda: gym.make("CartPole-v1")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    assert not isinstance(load_target("modern_envs:make").make().unwrapped, LegacyEnv)


def test_nested_old_spaces():
    parts = {"a": old_space("MultiDiscrete", nvec=[2, 3]), "b": old_space("MultiBinary", n=2)}
    old = old_space("Tuple", spaces=[old_space("Dict", spaces=parts)])
    expected = spaces.Dict(a=spaces.MultiDiscrete([2, 3]), b=spaces.MultiBinary(2))
    assert modern_space(old) == spaces.Tuple([expected])


@pytest.mark.parametrize(
    ("text", "space"),
    [
        ("4", spaces.Discrete(4)),
        (" MultiDiscrete([3, 2]) ", spaces.MultiDiscrete([3, 2])),
        ("Box(-1, 1, (2,))", spaces.Box(-1, 1, (2,))),
        ("Box([0, 1], [2, 3])", spaces.Box(np.array([0, 1]), np.array([2, 3]))),
    ],
)
def test_typed_spaces(text, space):
    assert parse_space(text) == space


@pytest.mark.parametrize("text", ["", "Discrete(0)", "Box(1)", "Discrete(print(1))", "four"])
def test_mistyped_spaces(text):
    with pytest.raises(InputError, match="not an action space"):
        parse_space(text)


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("is_old", [False, True])
def test_building_an_env_makes_one_instance_and_calls_nothing(by_id, is_old, monkeypatch):
    calls = []

    class Rig(gym.Env):
        action_space = observation_space = spaces.Discrete(2)

        def __init__(self):
            calls.append("built")

        def reset(self, *, seed=None, options=None):
            calls.append("reset")
            return 0 if is_old else (0, {})

        def step(self, action):
            calls.append(action)
            return (1, 2.0, True, {}) if is_old else (1, 2.0, True, False, {})

    monkeypatch.setitem(gym.registry, "Rig-v0", gym.envs.registration.EnvSpec("Rig-v0", Rig))
    env = load_target("Rig-v0" if by_id else Rig).make()
    assert calls == ["built"]
    assert (env.reset(), env.step(1)) == ((0, {}), (1, 2.0, True, False, {}))
    assert calls == ["built", "reset", 1]
    assert not by_id or (env.spec.entry_point, env.spec.additional_wrappers) == (Rig, ())
