"""One measurement for training.py, which runs this file with whichever interpreter has the trainer."""

import json
import sys
import tempfile
import time

import numpy as np

COPIES, ROLLOUT, MINIBATCHES = 1024, 32, 16
BATCH = COPIES * ROLLOUT


def luban_speed(seed, updates, launched):
    """Through `luban.train`, with its logging, checks and checkpoints."""
    import luban

    times = []
    shape = {"num_envs": COPIES, "rollout": ROLLOUT, "epochs": 1, "minibatch": BATCH // MINIBATCHES}
    with tempfile.TemporaryDirectory() as run:
        luban.train(
            "luban/CartPole-v0",
            algo="ppo",
            hidden=(64, 64),
            activation="relu",
            steps=(updates + 2) * BATCH,
            seed=seed,
            out=run,
            quiet=True,
            media=False,
            callback=lambda update: times.append(time.perf_counter()),
            **shape,
        )
    return updates * BATCH / (times[-1] - times[1])


def rejax_speed(seed, updates, launched):
    """With its evaluations switched off."""
    import jax
    from rejax import PPO

    ppo = PPO.create(
        env="CartPole-v1",
        total_timesteps=updates * BATCH,
        eval_freq=updates * BATCH,
        num_envs=COPIES,
        num_steps=ROLLOUT,
        num_epochs=1,
        num_minibatches=MINIBATCHES,
        agent_kwargs={"hidden_layer_sizes": (64, 64), "activation": "relu"},
    ).replace(eval_callback=lambda *arguments: ())
    key = jax.random.PRNGKey(seed)
    train = jax.jit(ppo.train).lower(key).compile()
    start = time.perf_counter()
    state, _ = jax.block_until_ready(train(key))
    return int(state.global_step) / (time.perf_counter() - start)


def sb3_speed(seed, updates, launched):
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    network = {"net_arch": {"pi": [64, 64], "vf": [64, 64]}, "activation_fn": torch.nn.ReLU}
    shape = {"n_steps": ROLLOUT, "n_epochs": 1, "batch_size": BATCH // MINIBATCHES}
    model = PPO("MlpPolicy", make_vec_env("CartPole-v1", COPIES), policy_kwargs=network, seed=seed, **shape)
    model.learn(BATCH)
    start = time.perf_counter()
    model.learn(updates * BATCH, reset_num_timesteps=False)
    return updates * BATCH / (time.perf_counter() - start)


def sb3_race(env, goal, seed, limit, episodes, launched, tuned=False):
    """Seconds from the process's launch until the policy reaches `goal`, with evaluations off the clock."""
    import gymnasium as gym
    from stable_baselines3 import PPO, SAC
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    if tuned:
        options = {"n_steps": 32, "batch_size": 512, "n_epochs": 4, "learning_rate": 5e-3, "gamma": 0.0}
        model, between = PPO("MlpPolicy", make_vec_env(lambda: gym.make(env), 64), seed=seed, **options), 8192
    elif env == "Pendulum-v1":
        model, between = SAC("MlpPolicy", env, seed=seed), 500
    else:
        model, between = PPO("MlpPolicy", env, seed=seed), 2048
    seconds, judged = time.time() - launched, 0.0
    test = make_vec_env(lambda: gym.make(env), 20, seed=10**6)
    while True:
        start = time.time()
        model.learn(between, reset_num_timesteps=False)
        seconds += time.time() - start
        if seconds < min(limit, 1.08 * judged):
            continue
        judged = seconds
        for count in (20, 100, episodes):  # go on to more episodes only while the goal is in reach
            mean, spread = evaluate_policy(model, test, count)
            if mean + spread / np.sqrt(count) < goal:
                break
        if mean >= goal or seconds >= limit:
            return {"seconds": seconds, "return": float(mean), "reached": bool(mean >= goal)}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
