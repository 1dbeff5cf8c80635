"""MaskablePPO learns Nim against a bot that never errs."""

from nim import Nim
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy

import luban

env = luban.sb3_env(Nim, num_envs=64, opponent="perfect", seat=0)
model = MaskablePPO("MlpPolicy", env, n_steps=8, batch_size=256, n_epochs=4, learning_rate=5e-3, seed=0)
model.learn(8_000)

mean, _ = evaluate_policy(model, env, 64)
print(f"return {mean:.2f}")
