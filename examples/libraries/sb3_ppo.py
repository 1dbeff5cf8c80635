"""Stable-Baselines3's PPO learns Aim, where the best return is 20."""

from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

import luban

# For an env with a `potential`, pass discount=gamma as well.
env = luban.sb3_env("luban/Aim-v0", num_envs=128)
model = PPO("MlpPolicy", env, n_steps=16, batch_size=512, n_epochs=4, learning_rate=5e-3, gamma=0.5, seed=0)
model.learn(60_000)

mean, _ = evaluate_policy(model, luban.sb3_env("luban/Aim-v0", num_envs=100, seed=1000), 200)
print(f"return {mean:.2f}")
