"""Each library's own collection loop on Luban's CartPole, beside its stock vector env over CartPole-v1.

    python benchmarks/libraries.py [sb3] [tianshou] [rllib] [--copies 256 4096] [--seconds 1]

Rates are env steps per second of CPU time, with PyTorch on one thread and an untrained 64x64 policy.
"In Luban" is the share of the loop spent inside the adapter; the rest is the library's own, and bounds
the ratio. The RLlib part samples in this process, and never starts Ray.
"""

import argparse
import gc
import itertools
import logging
import os
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np
import torch

import luban

OURS, STOCK = "luban/CartPole-v0", "CartPole-v1"
ROUND = 8  # steps of each copy in one call of a loop
WARM_ROUNDS = 2  # no pole falls in the first steps, and endings are most of an adapter's work
Loop = tuple[Callable[[], Any], Any]  # one round, and the env that it steps


def sb3_stepping(copies: int, ours: bool) -> Loop:
    from stable_baselines3.common.vec_env import DummyVecEnv

    env = luban.sb3_env(OURS, copies) if ours else DummyVecEnv([lambda: gym.make(STOCK)] * copies)
    env.seed(0)
    env.reset()
    actions = itertools.cycle(np.random.default_rng(0).integers(2, size=(257, copies)))

    def steps() -> None:
        for action in itertools.islice(actions, ROUND):
            env.step(action)

    return steps, env


def sb3_rollouts(copies: int, ours: bool) -> Loop:
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    env = luban.sb3_env(OURS, copies) if ours else make_vec_env(lambda: gym.make(STOCK), copies)
    model = PPO("MlpPolicy", env, n_steps=ROUND, seed=0, device="cpu")
    _, callback = model._setup_learn(10**12)
    callback.on_training_start({}, {})
    return partial(model.collect_rollouts, env, callback, model.rollout_buffer, ROUND), env


def tianshou_collector(copies: int, ours: bool, infos: bool = True) -> Loop:
    from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
    from tianshou.data import Collector, VectorReplayBuffer
    from tianshou.env import DummyVectorEnv
    from tianshou.utils.net.common import Net

    env = (
        luban.tianshou_env(OURS, copies, infos=infos)
        if ours
        else DummyVectorEnv([lambda: gym.make(STOCK)] * copies)
    )
    env.seed(0)
    network = Net(state_shape=4, action_shape=2, hidden_sizes=[64, 64])
    policy = DiscreteQLearningPolicy(model=network, action_space=env.action_space[0], eps_inference=1.0)
    collector = Collector(policy, env, VectorReplayBuffer(500 * copies, copies), exploration_noise=True)
    collector.reset()
    return partial(collector.collect, n_step=ROUND * copies), env


def rllib_runner(copies: int, ours: bool) -> Loop:
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

    config = PPOConfig().environment(STOCK).env_runners(num_env_runners=0, num_envs_per_env_runner=copies)
    config.rl_module(model_config={"fcnet_hiddens": [64, 64]}).debugging(seed=0)
    runner = SingleAgentEnvRunner(config=luban.rllib_config(config, OURS, copies) if ours else config)
    # The runner's env is RLlib's own wrapper, which splits the infos.
    return partial(runner.sample, num_timesteps=ROUND * copies), runner.env.env


LOOPS: dict[str, tuple[str, dict[str, Callable[[int, bool], Loop]]]] = {
    "sb3": ("stable_baselines3", {"SB3, `step` alone": sb3_stepping, "SB3, PPO rollouts": sb3_rollouts}),
    "tianshou": (
        "tianshou",
        {
            "Tianshou, `Collector`": tianshou_collector,
            "Tianshou, `infos=False`": partial(tianshou_collector, infos=False),
        },
    ),
    "rllib": ("ray", {"RLlib, env runner": rllib_runner}),
}


class Meter:
    """Counts a loop's steps, its CPU time, and the part of that spent inside the env."""

    def __init__(self, loop: Loop, copies: int) -> None:
        self._round, env = loop
        self._copies, self.rounds, self.total, self.inside = copies, 0, 0.0, 0.0
        for _ in range(WARM_ROUNDS):
            self._round()
        for name in ("step", "reset"):
            setattr(env, name, partial(self._timed, getattr(env, name)))

    def _timed(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        started = time.process_time()
        result = method(*args, **kwargs)
        self.inside += time.process_time() - started
        return result

    def run(self, seconds: float) -> None:
        started = time.process_time()
        while (spent := time.process_time() - started) < seconds:
            self._round()
            self.rounds += 1
        self.total += spent

    @property
    def rate(self) -> float:
        return self.rounds * ROUND * self._copies / self.total


def measure(
    build: Callable[[int, bool], Loop], copies: int, ours: bool, seconds: float
) -> tuple[float, float]:
    """One at a time, so that neither pays for collecting the other's garbage."""
    meter = Meter(build(copies, ours), copies)
    meter.run(seconds)
    return meter.rate, meter.inside / meter.total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(LOOPS)}; by default those installed")
    parser.add_argument("--copies", type=int, nargs="+", default=[256, 4096])
    parser.add_argument("--seconds", type=float, default=1.0, help="of CPU time for each figure")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - LOOPS.keys():
        parser.error(f"there is no part {min(unknown)}")
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)

    print("| Loop | Copies | Stock, steps/s | Luban, steps/s | Ratio | In Luban |\n|---|--:|--:|--:|--:|--:|")
    for part in arguments.parts or [part for part, (module, _) in LOOPS.items() if find_spec(module)]:
        for (name, build), copies in itertools.product(LOOPS[part][1].items(), arguments.copies):
            figures = []
            for ours in (False, True):
                gc.collect()
                figures.append(measure(build, copies, ours, arguments.seconds))
            (stock, _), (rate, share) = figures
            print(
                f"| {name} | {copies:,} | {stock:,.0f} | {rate:,.0f} | {rate / stock:.1f}x | {share:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
