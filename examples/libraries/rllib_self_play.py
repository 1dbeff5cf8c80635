"""RLlib plays both seats of Nim with one policy, which then meets a perfect bot. Building it starts Ray."""

import torch
from nim import Nim
from ray.rllib.algorithms.ppo import PPOConfig

import luban

config = (
    PPOConfig()
    .env_runners(num_env_runners=0)
    .training(lr=5e-3, train_batch_size_per_learner=600, minibatch_size=200, num_epochs=6, use_kl_loss=False)
    .rl_module(model_config={"fcnet_hiddens": [32]})
    .debugging(seed=0)
)
algorithm = luban.rllib_config(config, Nim, num_envs=8, multi_agent=True).build_algo()
for _ in range(10):
    algorithm.train()

module, env = algorithm.get_module("shared"), luban.make(Nim, opponent="perfect", seat=0)
observation, _ = env.reset(seed=0)
ended = False
while not ended:
    logits = module.forward_inference({"obs": torch.tensor(observation[None])})["action_dist_inputs"]
    observation, reward, ended, _, _ = env.step(int(logits.argmax()))
print(f"return {reward:.2f}")
algorithm.stop()
