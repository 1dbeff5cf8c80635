"""Search in ordinary Gymnasium envs, which are compiled as they are written."""

import gymnasium as gym
import numpy as np
import pytest

import luban


class Flip(gym.Env):
    action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(action == self.np_random.integers(2)), True, False, {}


class Coin(Flip):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.coins = self.np_random.integers(2, size=2)
        return 0, {}

    def step(self, action):
        return 0, float(action == self.coins[1]), True, False, {}


class RedrawnCoin(Coin):
    def redraw_hidden(self):
        self.coins = self.np_random.integers(2, size=2)


class Pack(gym.Env):
    """Take two of five items. The best pair is worth the two largest values."""

    action_space, observation_space = gym.spaces.Discrete(5), gym.spaces.Box(0, 1, (5,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.values, self.taken = self.np_random.random(5), 0
        return self.values.copy(), {"action_mask": self.values > 0}

    def step(self, action):
        assert self.values[action] > 0
        paid, self.values[action], self.taken = self.values[action], 0, self.taken + 1
        return self.values.copy(), paid, self.taken == 2, False, {"action_mask": self.values > 0}


@pytest.mark.parametrize("env", [Flip, RedrawnCoin])
def test_it_does_no_better_than_chance(env):
    assert 0.3 < luban.evaluate("search:8", 100, target=env).return_mean < 0.7


def test_a_secret_is_refused_unless_an_upper_bound_is_asked_for():
    with pytest.raises(luban.InputError, match="shows only later"):
        luban.evaluate("search:8", target=Coin)
    assert luban.evaluate("search:8", 20, target=Coin, upper_bound=True).return_mean == 1


def test_it_finds_the_best_legal_plan():
    envs = luban.make_vec(Pack, 6)
    values, info = envs.reset(seed=0)
    planner, total = luban.Planner(envs, simulations=50, seed=0), 0
    with pytest.raises(luban.InputError, match="has masks"):
        planner()
    for _ in range(2):
        _, reward, _, _, info = envs.step(planner(info["action_mask"]))
        total += reward
    np.testing.assert_allclose(total, np.sort(values)[:, -2:].sum(1))


def test_an_env_in_python_is_refused():
    with pytest.raises(luban.InputError, match="no snapshots"):
        luban.Planner(gym.make("CartPole-v1"))
