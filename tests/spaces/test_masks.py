"""An env that objects to illegal actions goes through every tool, however it gives its mask."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import luban
from luban.spaces.masks import mask_of, sample_legal


class Strict(gym.Env):
    action_space = spaces.Discrete(3)
    observation_space = spaces.Box(0, 9, (1,), np.float32)

    def legal(self):
        return np.arange(3) != self.t % 3

    def shown(self):
        return np.full(1, self.t, "f"), {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.shown()

    def step(self, action):
        assert self.legal()[action]
        self.t += 1
        observation, info = self.shown()
        return observation, float(action), self.t == 9, False, info


class ByMethod(Strict):
    def action_masks(self):
        return self.legal().tolist()


class InInfo(Strict):
    def shown(self):
        return super().shown()[0], {"action_mask": self.legal().astype(np.int8)}


class InObservation(Strict):
    observation_space = spaces.Dict(t=Strict.observation_space, action_mask=spaces.MultiBinary(3))

    def shown(self):
        return {"t": super().shown()[0], "action_mask": self.legal().astype(np.int8)}, {}


class OldStyle(ByMethod):
    def reset(self):
        return super().reset()[0]

    def step(self, action):
        observation, reward, done, _, info = super().step(action)
        return observation, reward, done, info


@pytest.mark.parametrize("env", [ByMethod, InInfo, InObservation, OldStyle])
def test_every_tool_keeps_to_the_mask(env, tmp_path, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    assert luban.play(env, explain=True, say=lambda _: None)[0].steps == 9
    assert luban.bench(env, [3], seconds=0.02).batched[3] > 0
    assert not luban.compare(env, env, seconds=0.3).differences
    luban.assert_unchanged(env, tmp_path)


def test_a_run_plays_with_masks_from_a_method(tmp_path):
    luban.train(ByMethod, algo="q", bins=10, steps=2000, out=tmp_path / "run", quiet=True, media=False)
    assert luban.play(ByMethod, player=tmp_path / "run", explain=True, say=lambda _: None)[0].steps == 9


def test_each_part_of_an_action_draws_all_its_legal_choices_and_no_others():
    parts = [
        spaces.Discrete(3, start=5),
        spaces.Box(0, 1),
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiBinary(1),
    ]
    space = spaces.Tuple(parts, seed=0)
    mask = mask_of(None, {"action_mask": ([1, 0, 1], None, ([0, 1], [1, 1, 0]), [0, 1])}, None)
    rng = np.random.default_rng(0)
    actions = [sample_legal(space, mask, rng) for _ in range(60)]
    assert all(action in space for action in actions)
    assert {(a, *c, *d) for a, _, c, d in actions} == {(5, 1, 0, 1), (5, 1, 1, 1), (7, 1, 0, 1), (7, 1, 1, 1)}
    with pytest.raises(luban.InputError, match="2 flags"):
        sample_legal(spaces.Discrete(3), np.ones(2, bool), np.random.default_rng(0))


@pytest.mark.parametrize(("low", "high"), [(5, np.inf), (-np.inf, -5), (-np.inf, np.inf)])
def test_compare_acts_inside_a_half_open_box(low, high):
    class Open(Strict):
        action_space = spaces.Box(low, high, (1,))

        def step(self, action):
            assert action in self.action_space
            return self.shown()[0], float(action[0]), True, False, {}

    assert not luban.compare(Open, Open, seconds=0.2).differences


class TwoHeads(Strict):
    action_space = spaces.Dict([("move", spaces.Discrete(3)), ("fire", spaces.Discrete(2))])

    def action_masks(self):
        return self.legal(), [True, False]

    def step(self, action):
        assert action["fire"] == 0
        return super().step(action["move"])


def test_a_mask_follows_the_order_of_a_dict_action():
    assert luban.play(TwoHeads, explain=True, say=lambda _: None)[0].steps == 9
    assert luban.bench(TwoHeads, [3], seconds=0.02).batched[3] > 0
    assert not luban.compare(TwoHeads, TwoHeads, seconds=0.3).differences


def test_compare_says_when_only_one_env_gives_the_mask_that_it_needs():
    class Lenient(Strict):
        def legal(self):
            return np.ones(3, bool)

    with pytest.raises(luban.InputError, match="the original fails on an action that its mask forbids"):
        luban.compare(ByMethod, Lenient, seconds=0.3)
