import numpy as np
import pytest
from gymnasium import spaces
from nim import Nim
from small_envs import Board, Doors, Gearbox, Rooms, Walk

import luban

pytest.importorskip("tianshou")
from tianshou.algorithm import DQN
from tianshou.algorithm.algorithm_base import Policy
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, VectorEnvNormObs
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net


class ByNoise(Policy):
    """Plays Walk from its observation alone, so that two pools in the same state get the same actions."""

    def __init__(self):
        super().__init__(action_space=spaces.Discrete(2))

    def forward(self, batch, state=None):
        return Batch(act=(batch.obs[:, 1] > -0.2).astype(int))


def collected(envs, **amount):
    collector = Collector(ByNoise(), envs, VectorReplayBuffer(2000, len(envs)))
    collector.reset()
    return collector.collect(**amount), collector.buffer.sample(0)[0]


@pytest.mark.parametrize("amount", [{"n_step": 200}, {"n_episode": 23}])
@pytest.mark.parametrize("infos", [True, False])
def test_the_collector_fills_the_same_buffer_as_from_the_stock_vector_env(amount, infos):
    stock = DummyVectorEnv([lambda: luban.make(Walk)] * 5)
    stock.seed(3)
    stats, got = collected(luban.tianshou_env(Walk, 5, seed=3, infos=infos), **amount)
    wanted_stats, wanted = collected(stock, **amount)
    np.testing.assert_equal(stats.returns, wanted_stats.returns)
    for key in ("obs", "act", "rew", "terminated", "truncated", "obs_next"):
        np.testing.assert_equal(got[key], wanted[key])
    assert got.terminated.any() and got.truncated.any()
    if infos:
        for key in ("env_id", "moved"):
            np.testing.assert_equal(got.info[key], wanted.info[key])
        ours, theirs = got.info[got.done], wanted.info[wanted.done]
        np.testing.assert_equal([ours.is_success, ours.rights], [theirs.is_success, theirs.rights])
        np.testing.assert_equal(ours.reward_terms.time, theirs.reward_terms.time)


def test_copies_that_are_not_named_stay_as_they_are():
    envs = luban.tianshou_env(Walk, 4)
    envs.reset(options={"x": 0})
    observations, _, _, _, infos = envs.step(np.array([1, 0]), [3, 1])
    assert envs.get_env_attr("x") == [0, -1, 0, 1] and [info["env_id"] for info in infos] == [3, 1]
    np.testing.assert_allclose(observations[:, 0], [0.1, -0.1])
    assert len(envs.reset(3, options={"x": -2})[0]) == 1
    envs.set_env_attr("x", -7, 0)
    assert envs.get_env_attr("x") == [-7, -1, 0, -2]


@pytest.mark.parametrize("rules", [Board, Rooms])
def test_observations_are_flattened_as_gymnasium_would(rules):
    envs, single = luban.tianshou_env(rules, 2), luban.make(rules)
    envs.reset(seed=0), single.reset(seed=0)
    got = envs.step(np.array([2, 1]))[0]
    np.testing.assert_allclose(got[0], spaces.flatten(single.observation_space, single.step(2)[0]))
    assert got[0] in envs.observation_space[0]


def test_a_dict_observation_can_be_kept():
    collector = Collector(ByNoise(), luban.tianshou_env(Board, 4, flatten=False), VectorReplayBuffer(99, 4))
    collector.collect(n_episode=6, random=True, reset_before_collect=True)
    assert collector.buffer.sample(0)[0].obs.grid.shape == (24, 2, 3)


def test_masks_come_with_the_observation():
    envs = luban.tianshou_env(Nim, 2, masks=True, seat=0)
    observations, _ = envs.reset(options={"heap": [2, 9]})
    assert observations.mask.tolist() == [[True, True, False], [True, True, True]]


def test_tianshous_normalising_wrapper_works():
    envs = VectorEnvNormObs(luban.tianshou_env(Walk, 8, seed=0))
    _, batch = collected(envs, n_step=800)
    assert envs.get_obs_rms().count > 800 and 0.7 < batch.obs[:, 0].std() < 1.3


def test_spaces_that_tianshou_cannot_take_are_refused_with_the_way_round():
    with pytest.raises(luban.InputError, match="luban train"):
        luban.tianshou_env(Gearbox)
    with pytest.raises(luban.InputError, match="MaskablePPO"):
        luban.tianshou_env(Doors, masks=True)


def test_ppo_learns_aim(example_return):
    assert example_return("tianshou_ppo.py") >= 18


def test_masked_dqn_beats_a_perfect_bot(example_return):
    assert example_return("tianshou_dqn.py") == 1


def test_shaping_takes_the_trainers_gamma():
    envs = luban.tianshou_env(Walk, 2)
    network = Net(state_shape=envs.single_observation_space.shape, action_shape=2)
    policy = DiscreteQLearningPolicy(model=network, action_space=envs.single_action_space)
    dqn = DQN(policy=policy, optim=AdamOptimizerFactory(), gamma=0.5)
    collector = Collector(dqn, envs, VectorReplayBuffer(64, 2))
    sizes = {"max_epochs": 1, "epoch_num_steps": 2, "collection_step_num_env_steps": 2, "batch_size": 2}
    dqn.run_training(OffPolicyTrainerParams(training_collector=collector, show_progress=False, **sizes))
    assert envs.get("discount").tolist() == [0.5, 0.5]
