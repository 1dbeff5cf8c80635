"""Training speed beside Stable-Baselines3 and Rejax, each in a process of its own.

python benchmarks/training.py [throughput] [algorithms] [aim] [solve] [memory] [--seeds 3] [--stop-at 2.5]

The peers go in .venv-rejax and, unless this interpreter has SB3, in .venv-sb3.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

ROOT = Path(__file__).resolve().parents[1]
WORKER = Path(__file__).with_name("training_workers.py")
GOALS = {
    "CartPole-v1": 475,
    "Acrobot-v1": -100,
    "Pendulum-v1": -200,
    "LunarLander-v3": 200,
    "FrozenLake-v1": 0.70,
}
LONGEST = 600  # seconds
PEERS = {"rejax": ["rejax", "gymnax<1"], "sb3": [f"{ROOT}[sb3]", "gymnasium[box2d]"]}


def python_with(peer):
    if peer == "sb3" and importlib.util.find_spec("stable_baselines3"):
        return sys.executable
    folder = ROOT / f".venv-{peer}"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", *PEERS[peer]], check=True)
        (folder / "ready").touch()
    return folder / "bin/python"


def work(python, job, **arguments):
    command = [python, WORKER, job, json.dumps(arguments | {"launched": time.time()})]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def luban(*arguments):
    command = [sys.executable, "-m", "luban", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def timed_run(env, seed, episodes):
    """The seconds of the whole `luban train` process, and what `luban eval` then measures."""
    with tempfile.TemporaryDirectory() as run:
        start = time.perf_counter()
        luban("train", env, "--seed", seed, "--out", run)
        seconds = time.perf_counter() - start
        return seconds, json.loads(luban("eval", run, "--episodes", episodes, "--json"))


def warm_up(env):
    with tempfile.TemporaryDirectory() as run:
        luban("train", env, "--steps", 5000, "--eval-episodes", 2, "--out", run)


def table(title, *columns):
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def each(values, form):
    return ", ".join(format(value, form) for value in values)


def race(own_seconds, results):
    """The peer's times and the median ratio. A run that was stopped gives only a lower bound."""
    times = ", ".join(
        f"{'' if result['reached'] else 'stopped at '}{result['seconds']:.0f}" for result in results
    )
    ratios = sorted(
        (result["seconds"] / own, result["reached"]) for own, result in zip(own_seconds, results, strict=True)
    )
    ratio, reached = ratios[(len(ratios) - 1) // 2]
    return times, f"{'' if reached else 'over '}{ratio:.1f}x"


def throughput(args):
    title = (
        "PPO on CartPole: 1,024 copies, 32 steps, one epoch, 16 minibatches, separate 64x64 ReLU networks."
    )
    table(f"{title} Compile time is left out.", "Trainer", "Env", "Steps a second, by seed", "Luban is")
    runners = [
        ("Luban", "luban/CartPole-v0", sys.executable, "luban_speed", 120),
        ("Rejax", "gymnax", python_with("rejax"), "rejax_speed", 60),
        ("SB3", "CartPole-v1", python_with("sb3"), "sb3_speed", 4),
    ]
    own = None
    for name, env, python, job, updates in runners:
        speeds = [work(python, job, seed=seed, updates=updates) for seed in range(args.seeds)]
        own = own or median(speeds)
        row(name, env, each(speeds, ",.0f"), f"{own / median(speeds):.1f}x")


def algorithms(args):
    import luban

    table("Each algorithm with its general defaults, checks included.", "Algorithm", "Env", "Steps a second")
    for algo, env, steps in [
        ("q", "luban/Grid-v0", 2_000_000),
        ("q", "FrozenLake-v1", 200_000),
        ("dqn", "luban/CartPole-v0", 500_000),
        ("dqn", "CartPole-v1", 50_000),
        ("ppo", "luban/CartPole-v0", 2_000_000),
        ("ppo", "CartPole-v1", 100_000),
        ("sac", "luban/Arm-v0", 200_000),
        ("sac", "Pendulum-v1", 20_000),
    ]:
        updates = []
        with tempfile.TemporaryDirectory() as run:
            quiet = {"out": run, "quiet": True, "media": False, "recommended": False}
            luban.train(env, algo=algo, steps=steps, callback=updates.append, **quiet)
        first, last = updates[len(updates) // 4], updates[-1]  # past compiling and the warm-up
        row(algo, env, f"{(last.steps - first.steps) / (last.seconds - first.seconds):,.0f}")


def aim(args):
    env = "luban/Aim-v0"
    warm_up(env)
    seconds, results = zip(
        *(timed_run(env, seed, args.episodes) for seed in range(args.aim_seeds)), strict=True
    )
    title = "Aim, whole process, warm. SB3's clock stops while it is evaluated, and it needs only 19.5 hits."
    table(title, "Trainer", "Hits of 20", "Seconds, by seed", "Luban is")
    row(
        "Luban, defaults",
        each((result["metrics"]["hits"] for result in results), ".2f"),
        each(seconds, ".1f"),
        "",
    )
    for name, tuned in (("SB3 PPO, defaults", False), ("SB3 PPO, tuned", True)):
        limit = min(LONGEST, args.aim_stop_at * median(seconds))
        given = {"env": f"luban:{env}", "goal": 19.5 * 1.1 - 2, "limit": limit, "episodes": args.episodes}
        peers = [
            work(python_with("sb3"), "sb3_race", seed=seed, tuned=tuned, **given)
            for seed in range(args.seeds)
        ]
        hits = each(((peer["return"] + 2) / 1.1 for peer in peers), ".2f")  # a hit pays 1 and a miss -0.1
        row(name, hits, *race([median(seconds)] * len(peers), peers))


def solve(args):
    title = (
        f"Defaults on Gymnasium's envs, mean return over {args.episodes:,} episodes. "
        "Luban's time is the whole warm process. SB3's leaves out its evaluations, "
        f"and it is stopped at {args.stop_at:g} times Luban's."
    )
    table(title, "Env", "Goal", "Luban's return", "Luban, seconds", "SB3, seconds", "Luban is")
    for env in args.envs:
        warm_up(env)
        seconds, results = zip(
            *(timed_run(env, seed, args.episodes) for seed in range(args.seeds)), strict=True
        )
        given = {"env": env, "goal": GOALS[env], "episodes": args.episodes}
        peers = [
            work(python_with("sb3"), "sb3_race", seed=seed, limit=min(LONGEST, args.stop_at * own), **given)
            for seed, own in enumerate(seconds)
        ]
        returns = each((result["return_mean"] for result in results), ".4g")
        row(env, f"{GOALS[env]:g}", returns, each(seconds, ".1f"), *race(seconds, peers))


def memory(args):
    import luban

    table("Resident memory in MiB as a run goes on.", "Run", "Steps", "25%", "50%", "75%", "100%")
    for algo, steps, more in (("ppo", 10_000_000, {}), ("dqn", 1_000_000, {"buffer": 100_000})):
        sizes = []
        with tempfile.TemporaryDirectory() as run:
            note = lambda update: sizes.append(psutil.Process().memory_info().rss / 2**20)  # noqa: B023, E731
            luban.train(
                "luban/CartPole-v0",
                algo=algo,
                steps=steps,
                out=run,
                quiet=True,
                media=False,
                callback=note,
                **more,
            )
        row(
            f"CartPole, {algo}",
            f"{steps:,}",
            *(f"{sizes[len(sizes) * part // 4 - 1]:.0f}" for part in range(1, 5)),
        )


PARTS = {part.__name__: part for part in (throughput, algorithms, aim, solve, memory)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--aim-seeds", type=int, default=5, help="for Luban on Aim")
    parser.add_argument("--envs", nargs="+", default=list(GOALS), choices=GOALS)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument(
        "--stop-at", type=float, default=2.5, help="stop SB3 at this multiple of Luban's time"
    )
    parser.add_argument("--aim-stop-at", type=float, default=12, help="the same, on Aim")
    arguments = parser.parse_args()
    for name in arguments.parts or PARTS:
        PARTS[name](arguments)
