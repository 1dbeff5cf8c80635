"""What default training reaches on problems over sets, grids and teams.

    python benchmarks/learning.py tour cvrp --cpu-seconds 60 --seeds 3

With no budget, each run ends as `luban train` would end it. `--minutes` is the command's own budget, by the
clock. `--cpu-seconds` counts the processor time of all threads instead, so it also holds on a busy machine.
The grids need the packages minatar and minigrid, and `spread` needs mpe2.
"""

import argparse
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import luban
from luban.adapters.settings import parse_settings
from luban.training import session

HERE = Path(__file__).parent / "problems"
MINATAR = ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
PROBLEMS = {  # the target, and the bot that plays the textbook rule
    "tour": (f"{HERE}/tour.py", "nearest"),
    "cvrp": (f"{HERE}/cvrp.py", "nearest"),
    "knapsack": (f"{HERE}/knapsack.py", "densest"),
    "tardiness": (f"{HERE}/tardiness.py", "apparent_cost"),
    "dispatch": (f"{HERE}/dispatch.py", "soonest"),
    "factory": ("luban/Factory-v0", "baseline"),
    "lost_sales": (f"{HERE}/lost_sales.py", None),
    "warehouse": (f"{HERE}/warehouse.py", None),
    "spread": ("mpe2.simple_spread_v4:parallel_env", None),
    **{game.lower(): (f"{HERE}/minatar_games.py:MinAtar/{game}-v1", None) for game in MINATAR},
    "doorkey": ("minigrid:MiniGrid-DoorKey-8x8-v0", None),
    "doorkey5": ("minigrid:MiniGrid-DoorKey-5x5-v0", None),
    "cheetah": ("HalfCheetah-v5", None),
    "pendulum": ("Pendulum-v1", None),
    "duel": ("luban/Duel-v0", None),
}
EPISODES = 8192


def returns(target, policy=None, bot=None, **settings):
    """Of the first episode of each copy, so that policy and bot have the same starts."""
    envs = luban.make_vec(target, EPISODES, **settings)
    (obs, info), totals, playing = envs.reset(seed=0), np.zeros(EPISODES), np.ones(EPISODES, bool)
    while playing.any():
        action = policy(obs, info.get("action_mask")) if policy else envs.unwrapped.suggest(bot)
        obs, rewards, terminated, truncated, info = envs.step(action)
        totals += playing * rewards
        playing &= ~(terminated | truncated)
    envs.close()
    return totals


def measure(name, seed, minutes, options):
    (target, bot), started = PROBLEMS[name], time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        run = luban.train(target, out=folder, seed=seed, minutes=minutes, media=False, quiet=True, **options)
        line = f"{name}, seed {seed}: {run.steps:,} steps in {time.process_time() - started:.0f} CPU-seconds"
        if not bot:
            result = luban.evaluate(run, 500, opponent="hard") if name == "duel" else run.evaluation
            line += (
                f", return {result.return_mean:.4g} ({', '.join(f'{x:.4g}' for x in result.return_interval)})"
            )
            return line + ("" if result.win_rate is None else f", {result.win_rate:.1%} won")
    own, rule = returns(target, run.policy), returns(target, bot=bot)
    line += f", return {own.mean():.3f}; {bot} {rule.mean():.3f}"
    line += f"; lead {(own - rule).mean():+.3f} ± {1.96 * (own - rule).std() / EPISODES**0.5:.3f}"
    if name == "tour":
        line += f"; on 50 cities {returns(target, run.policy, size=50).mean():.3f}"
    return line


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", nargs="+", choices=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--option", action="append", help="a training option, as name=value")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float)
    budget.add_argument("--cpu-seconds", type=float)
    given = parser.parse_args()
    if given.cpu_seconds:
        session.time, given.minutes = SimpleNamespace(perf_counter=time.process_time), given.cpu_seconds / 60
    for problem in given.problems:
        for each in range(given.seeds):
            print(measure(problem, each, given.minutes, parse_settings(given.option)), flush=True)
