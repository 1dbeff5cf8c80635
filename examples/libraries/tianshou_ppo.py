"""Tianshou's PPO learns Aim, where the best return is 20."""

import numpy as np
import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.trainer import OnPolicyTrainerParams
from tianshou.utils.net.common import Net
from tianshou.utils.net.discrete import DiscreteActor, DiscreteCritic

import luban

np.random.seed(0)
torch.manual_seed(0)

# For an env with a `potential`, pass discount=gamma as well.
envs = luban.tianshou_env("luban/Aim-v0", num_envs=128, seed=0, infos=False)
shape, actions = envs.single_observation_space.shape, envs.single_action_space

body = Net(state_shape=shape, hidden_sizes=[64, 64])
actor = DiscreteActor(preprocess_net=body, action_shape=int(actions.n), softmax_output=False)
critic = DiscreteCritic(preprocess_net=Net(state_shape=shape, hidden_sizes=[64, 64]))
policy = DiscreteActorPolicy(actor=actor, action_space=actions, deterministic_eval=True)
ppo = PPO(policy=policy, critic=critic, optim=AdamOptimizerFactory(lr=5e-3), gamma=0.5)
ppo.run_training(
    OnPolicyTrainerParams(
        training_collector=Collector(ppo, envs, VectorReplayBuffer(2048, len(envs))),
        max_epochs=1,
        epoch_num_steps=50_000,
        batch_size=512,
        update_step_num_repetitions=4,
        verbose=False,
        show_progress=False,
    )
)

tests = Collector(ppo, luban.tianshou_env("luban/Aim-v0", num_envs=100, seed=1000))
print(f"return {tests.collect(n_episode=200, reset_before_collect=True).returns.mean():.2f}")
