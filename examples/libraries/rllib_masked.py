"""RLlib's PPO learns Nim with action masks, against a bot that never errs. Building it starts Ray."""

from nim import Nim
from ray.rllib.algorithms.ppo import PPOConfig

import luban

config = (
    PPOConfig()
    .env_runners(num_env_runners=0)
    .training(lr=5e-3, train_batch_size_per_learner=1000, minibatch_size=250, num_epochs=6, use_kl_loss=False)
    .rl_module(model_config={"fcnet_hiddens": [32]})
    .debugging(seed=0)
)
algorithm = luban.rllib_config(config, Nim, 50, masks=True, opponent="perfect", seat=0).build_algo()
for _ in range(8):
    algorithm.train()

episodes = algorithm.env_runner.sample(num_episodes=100, explore=False)
print(f"illegal actions {sum(episode.get_infos(-1)['illegal_actions'] for episode in episodes)}")
print(f"return {sum(episode.get_return() for episode in episodes) / len(episodes):.2f}")
algorithm.stop()
