"""An ordinary env through each trainer's view, held against that trainer's own vector env."""

import gymnasium as gym
import numpy as np
import pytest

import luban

TAXI = max(id for id in gym.registry if id.startswith("Taxi-"))


def test_sb3_sees_what_its_own_vector_env_shows():
    from stable_baselines3.common.env_util import make_vec_env

    ours, theirs = luban.sb3_env("CartPole-v1", 3, seed=4), make_vec_env("CartPole-v1", 3, seed=4)
    np.testing.assert_equal(ours.reset(), theirs.reset())
    endings = 0
    for actions in np.random.default_rng(0).integers(2, size=(60, 3)):
        (*got, infos), (*wanted, others) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(got, wanted)
        for index in np.flatnonzero(got[2]):
            endings += 1
            infos[index]["episode"]["t"] = others[index]["episode"]["t"]
            np.testing.assert_equal(infos[index], others[index])
    assert endings > 3
    ours.set_attr("gravity", 1.0, indices=1)
    assert ours.get_attr("gravity") == [9.8, 1.0, 9.8]


def test_sb3_masks_follow_each_copy_through_its_resets():
    envs, rng = luban.sb3_env(TAXI, 3, seed=0, max_episode_steps=5), np.random.default_rng(0)
    states, taxi = envs.reset(), gym.make(TAXI).unwrapped
    envs.set_attr("_max_episode_steps", 3, indices=0)
    for _ in range(20):
        np.testing.assert_equal(envs.env_method("action_masks"), [taxi.action_mask(s) > 0 for s in states])
        states = envs.step(rng.integers(4, size=3))[0]


def test_tianshou_collects_what_it_does_from_its_own_vector_env():
    from tianshou.algorithm.random import MARLRandomDiscreteMaskedOffPolicyAlgorithm as Random
    from tianshou.data import Collector
    from tianshou.env import DummyVectorEnv

    def collected(envs):
        envs.seed(3)
        policy = Random(envs.action_space[0]).policy
        policy.forward = lambda batch, *_, **__: type(batch)(act=(batch.obs[:, 2] > 0).astype(int))
        return Collector(policy, envs).collect(n_episode=7, reset_before_collect=True).lens.tolist()

    ours = luban.tianshou_env("CartPole-v1", 4)
    assert collected(ours) == collected(DummyVectorEnv([lambda: gym.make("CartPole-v1")] * 4))
    ours.step(np.array([0]), id=[2])
    with pytest.raises(luban.InputError, match="copy 0 was left out"):
        ours.step(np.zeros(4, int))
