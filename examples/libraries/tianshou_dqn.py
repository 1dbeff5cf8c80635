"""Tianshou's DQN learns Nim with action masks, against a bot that never errs."""

import numpy as np
import torch
from nim import Nim
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

import luban

np.random.seed(0)
torch.manual_seed(0)

envs = luban.tianshou_env(Nim, num_envs=32, seed=0, masks=True, infos=False, opponent="perfect", seat=0)
network = Net(state_shape=envs.single_observation_space.shape, action_shape=3, hidden_sizes=[32])
policy = DiscreteQLearningPolicy(model=network, action_space=envs.single_action_space, eps_training=0.7)
dqn = DQN(policy=policy, optim=AdamOptimizerFactory(lr=1e-2), target_update_freq=10)
dqn.run_training(
    OffPolicyTrainerParams(
        training_collector=Collector(dqn, envs, VectorReplayBuffer(4096, len(envs)), exploration_noise=True),
        max_epochs=1,
        epoch_num_steps=2_048,
        collection_step_num_env_steps=128,
        update_step_num_gradient_steps_per_sample=0.1,
        batch_size=128,
        verbose=False,
        show_progress=False,
    )
)

print(f"return {Collector(dqn, envs).collect(n_episode=32, reset_before_collect=True).returns.mean():.2f}")
