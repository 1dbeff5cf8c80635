"""Each documented option of the views has its effect, with every other option at its default."""

from importlib.util import find_spec

import numpy as np
import pytest

import luban


class Climb(luban.Env):
    """Climbs past its observed range, and may not take the last action."""

    action, max_steps = luban.Discrete(3), 4
    pace: float = luban.setting(1.0)
    start: int = luban.constant(0)
    prizes: luban.Array[float] = luban.table([1.0])
    height: float = luban.observed(0, 2)
    paid: float = luban.reward()

    def reset(self):
        self.height = self.start

    def legal(self, mask):
        mask[2] = False

    def step(self, action):
        self.height += self.pace
        self.paid = self.height * self.prizes[0]


class Single:
    def __init__(self, **options):
        self.env = luban.make(Climb, **options)
        self.env.reset()

    def step(self, action):
        _, reward, terminated, truncated, _ = self.env.step(action)
        return reward, terminated or truncated

    def frame(self):
        return self.env.render()


class Vector:
    build = staticmethod(lambda **options: luban.make_vec(Climb, **options))

    def __init__(self, **options):
        self.env = self.build(**options)
        self.env.reset()

    def step(self, action):
        _, rewards, terminated, truncated, _ = self.env.step(np.array([action]))
        return rewards.item(), (terminated | truncated).item()

    def frame(self):
        return self.env.render()[0]


class Tianshou(Vector):
    build = staticmethod(lambda **options: luban.tianshou_env(Climb, **options))


class SB3(Vector):
    build = staticmethod(lambda **options: luban.sb3_env(Climb, **options))

    def step(self, action):
        _, rewards, ended, _ = self.env.step(np.array([action]))
        return rewards.item(), ended.item()

    def frame(self):
        return self.env.render()


def needing(module, view):
    return pytest.param(view, marks=pytest.mark.skipif(not find_spec(module), reason=f"needs {module}"))


@pytest.fixture(params=[Single, Vector, needing("tianshou", Tianshou), needing("stable_baselines3", SB3)])
def view(request):
    return request.param


def rewards(view):
    paid, ended = [], False
    while not ended and len(paid) < 6:
        reward, ended = view.step(0)
        paid.append(reward)
    return paid


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1, 2, 3, 4]),
        ({"compiled": False}, [1, 2, 3, 4]),
        ({"threads": 2}, [1, 2, 3, 4]),
        ({"max_episode_steps": 2}, [1, 2]),
        ({"max_episode_steps": -1}, [1, 2, 3, 4, 5, 6]),
        ({"pace": 2.0}, [2, 4, 6, 8]),
        ({"start": 1}, [2, 3, 4, 5]),
        ({"prizes": [3.0]}, [3, 6, 9, 12]),
        ({"paid_weight": -1.0}, [-1, -2, -3, -4]),
    ],
)
def test_an_option_gives_its_episode(view, options, expected):
    made = view(**options)
    assert (rewards(made), made.env.compiled) == (expected, options.get("compiled", True))
    made.env.close()


def test_count_clipped(view):
    made = view(count_clipped=True)
    for _ in range(3):
        made.step(0)
    assert made.env.clipped() == {"height": 1}


def test_strict_masks(view):
    assert view().step(2) == (1, False)
    with pytest.raises(Exception, match=r"illegal|not legal|masked"):
        view(strict_masks=True).step(2)


def test_render_mode(view):
    assert view(render_mode="rgb_array").frame().shape == (*Climb.canvas_size[::-1], 3)


@pytest.mark.parametrize(
    ("mode", "expected"), [("NextStep", [0, 1]), ("SameStep", [1, 2]), ("Disabled", [0, 0])]
)
def test_autoreset_mode(mode, expected):
    made = Vector(autoreset_mode=mode)
    assert rewards(made) == [1, 2, 3, 4]
    assert [made.step(0)[0] for _ in range(2)] == expected


@pytest.mark.parametrize(("module", "call"), [("tianshou", "tianshou_env"), ("stable_baselines3", "sb3_env")])
def test_seed(module, call):
    pytest.importorskip(module)
    starts = [getattr(luban, call)("luban/CartPole-v0", seed=seed).reset()[0].tolist() for seed in (1, 1, 2)]
    assert starts[0] == starts[1] != starts[2]


class Race(luban.Env):
    action, seats, max_steps = luban.Discrete(2), 2, 3
    prize: float = luban.setting(1.0)
    x: float = luban.observed(0, 1)
    paid: luban.Array[float] = luban.reward()

    def step(self, actions):
        self.paid[0] = self.prize


@pytest.mark.parametrize(
    ("options", "total"),
    [
        ({"compiled": False}, 3),
        ({"threads": 2}, 3),
        ({"render_mode": "rgb_array"}, 3),
        ({"max_episode_steps": 2}, 2),
        ({"prize": 2.0}, 6),
    ],
)
def test_the_views_of_a_game_take_the_same_options(options, total):
    games, parallel, aec = (
        make(Race, **options) for make in (luban.make_games, luban.parallel_env, luban.aec_env)
    )
    totals = [0, 0, 0]
    for env in games, parallel, aec:
        env.reset()
        assert (env.render() is not None) == ("render_mode" in options)
    while parallel.agents:
        totals[0] += games.step([[0, 0]])[1][0, 0]
        totals[1] += parallel.step(dict.fromkeys(parallel.agents, 0))[1]["player_0"]
    for agent in aec.agent_iter():
        _, reward, terminated, truncated, _ = aec.last()
        totals[2] += reward * (agent == "player_0")
        aec.step(None if terminated or truncated else 0)
    assert totals == [total] * 3
    for env in games, parallel, aec:
        env.close()
