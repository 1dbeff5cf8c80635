"""RLlib's PPO learns Aim, where the best return is 20. Building the algorithm starts Ray."""

from ray.rllib.algorithms.ppo import PPOConfig

import luban

config = (
    PPOConfig()
    .env_runners(num_env_runners=0)
    .training(lr=5e-3, gamma=0.5, train_batch_size_per_learner=2000, minibatch_size=500, num_epochs=8)
    .training(use_kl_loss=False)
    .rl_module(model_config={"fcnet_hiddens": [64, 64], "fcnet_activation": "relu"})
    .debugging(seed=0)
)
# For an env with a `potential`, pass discount=gamma as well.
algorithm = luban.rllib_config(config, "luban/Aim-v0", num_envs=100).build_algo()
for _ in range(12):
    algorithm.train()

episodes = algorithm.env_runner.sample(num_episodes=200, explore=False)
print(f"return {sum(episode.get_return() for episode in episodes) / len(episodes):.2f}")
algorithm.stop()
