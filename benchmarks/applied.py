"""The applied envs: speed, training against the scripted baselines, and the doctor's verdicts.

python benchmarks/applied.py [speed] [training] [plain] [doctor] [ENV ...]

`training` uses each env's recommended options. `plain` turns them off, which takes minutes for each env.
"""

import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from timing import print_table

import luban

NAMES = ["Irrigation", "Arm", "Door", "Room", "Drone", "Factory", "Grid"]
FAULTY = {
    "Irrigation": [{"raw": True}],
    "Door": [{"pay": "SPARSE"}, {"pay": "FARMABLE"}],
    "Room": [{"walls": "PENALISE"}],
}
EPISODES = 8192


def play(name, player, episodes=EPISODES, **settings):
    """The returns, without shaping, and last infos of a bot or a policy, always from the same starts."""
    env = luban.make_vec(f"luban/{name}-v0", episodes, autoreset_mode="Disabled", **settings)
    if "shaping_weight" in env.settings:
        env.configure(shaping_weight=0.0)
    observation, info = env.reset(seed=2**31)
    returns, ended = np.zeros(episodes), np.zeros(episodes, bool)
    while not ended.all():
        action = (
            env.suggest(player) if isinstance(player, str) else player(observation, info.get("action_mask"))
        )
        observation, reward, terminated, truncated, info = env.step(action)
        returns += reward * ~ended
        ended |= terminated | truncated
    env.close()
    return returns, info


def steps_per_cpu_second(env, steps):
    env.reset(seed=0)
    env.action_space.seed(0)
    actions, times = [env.action_space.sample() for _ in range(steps)], []
    for _ in range(5):
        began = time.process_time()
        for action in actions:
            env.step(action)
        times.append(time.process_time() - began)
    return env.num_envs * steps / np.median(times)


def speed(names):
    reference = steps_per_cpu_second(gym.make_vec("CartPole-v1", 4096, vectorization_mode="sync"), 5)
    rates = {
        name: steps_per_cpu_second(luban.make_vec(f"luban/{name}-v0", 4096, threads=1), 150) for name in names
    }
    rates["CartPole-v1, SyncVectorEnv"] = reference
    rows = ((name, f"{rate / 1e6:.2f}M", f"{rate / reference:.0f}") for name, rate in rates.items())
    print_table(["Env", "Steps a CPU second, 4,096 copies", "Times the last row"], rows)


def training(names, recommended):
    def row(name):
        with tempfile.TemporaryDirectory() as folder:
            wall, cpu = time.perf_counter(), time.process_time()
            run = luban.train(
                f"luban/{name}-v0", out=Path(folder, "run"), recommended=recommended, media=False, quiet=True
            )
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        random, baseline, trained = (play(name, player)[0] for player in ("random", "baseline", run.policy))
        lead = trained - baseline
        return (
            name,
            *(f"{returns.mean():.3f}" for returns in (random, baseline, trained)),
            f"{lead.mean():+.3f} ± {1.96 * lead.std() / EPISODES**0.5:.3f}",
            f"{run.steps / 1e6:.1f}M",
            f"{cpu:.0f}",
            f"{wall:.0f}",
        )

    trained = "Trained" if recommended else "Trained without its options"
    print_table(
        ["Env", "Random", "Baseline", trained, "Lead (95%)", "Steps", "CPU s", "Wall s"], map(row, names)
    )


def doctor(names):
    def row(name, settings):
        rules = {finding.rule for finding in luban.check(f"luban/{name}-v0", settings).problems}
        design = ", ".join(f"{key}={value}" for key, value in settings.items())
        return name, design or "default", ", ".join(sorted(rules)) or "none"

    rows = (row(name, settings) for name in names for settings in [{}, *FAULTY.get(name, [])])
    print_table(["Env", "Design", "Errors and warnings"], rows)


if __name__ == "__main__":
    parts = {
        "speed": speed,
        "training": lambda names: training(names, True),
        "plain": lambda names: training(names, False),
        "doctor": doctor,
    }
    if unknown := set(sys.argv[1:]) - {*parts, *NAMES}:
        sys.exit(f"unknown argument {unknown.pop()}; choose from {', '.join([*parts, *NAMES])}")
    for part in [word for word in sys.argv[1:] if word in parts] or ["speed", "training"]:
        parts[part]([name for name in NAMES if name in sys.argv] or NAMES)
