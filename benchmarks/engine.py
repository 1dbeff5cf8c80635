"""The engine's other figures.

python benchmarks/engine.py [twins] [interfaces] [adapters] [threads] [scale] [tools] [startup] [endurance]

`adapters` needs the extras sb3 and tianshou, and `startup` needs onnx.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from subprocess import PIPE, STDOUT

import gymnasium as gym
import numpy as np
import psutil
from timing import c_library, c_stepping, millions, print_machine, print_table, seconds_per_call, stepping

import luban
from luban.adapters.targets import load_target
from luban.envs import SHIPPED

TWINS = Path(__file__).resolve().parents[1] / "examples" / "twins"
CARTPOLE = "luban/CartPole-v0"
EXAMPLES = {name.title(): f"{TWINS / name}.py" for name in ("battery", "chase", "four")}
TARGETS = {name: f"luban/{name}-v0" for name in SHIPPED} | EXAMPLES
SIZES = (1, 64, 4096, 65536)
COMMAND_LINES = [
    "--help",
    "list",
    "new starter",
    "explain reward-loop",
    f"check {CARTPOLE}",
    f"compare CartPole-v1 {CARTPOLE}",
    f"bench {CARTPOLE}",
    "play luban/Aim-v0 --explain",
    "train luban/Aim-v0",
    "eval RUN",
    "export RUN --onnx aim.onnx",
    "sweep luban/Aim-v0 --seeds 2",
]


def prepared(envs, count=31):
    """Random actions that ignore masks; an illegal one is replaced by the env, and that is timed."""
    envs.reset(seed=0)
    rng = np.random.default_rng(0)
    return [envs.action_layout.sample(rng, (envs.num_envs, *envs.batch.blueprint.lead)) for _ in range(count)]


def batch(target, size, **options):
    envs = luban.make_vec(target, size, **options)
    return stepping(envs.step, prepared(envs, 31 if size < 10**5 else 7))


def sizes_for(target):
    return SIZES if luban.make(target).batch.storage.width <= 512 else SIZES[:-1]


def rates(calls, columns):
    """A cell for each column. Both are keyed by the number of copies and the interface."""
    times = seconds_per_call(calls, 5, 0.03)
    return [millions(key[0] / times[key]) if key in times else "" for key in columns]


def twins(size=1024):
    def rows():
        for name, path in EXAMPLES.items():
            ours, plain = (
                luban.make_vec(path, size),
                load_target(path.replace(".py", "_plain.py")).make_vec(size),
            )
            plain.reset(seed=0)
            actions = prepared(ours, 127)
            calls = {"ours": stepping(ours.step, actions), "plain": stepping(plain.step, actions)}
            if name == "Chase":
                library = c_library("chase_baseline.c")
                games = np.zeros((size, library.game_bytes() // 8), np.uint64)
                games[:, 0] = np.arange(size)
                outputs = [np.zeros((size, width), "u1") for width in (121, 4, 4, 1, 1)]
                calls["c"] = c_stepping(library, games, actions, outputs)
            rates = {key: size / seconds for key, seconds in seconds_per_call(calls, seconds=0.1).items()}
            in_c = (
                f"{millions(rates['c'])} (Luban / C {rates['ours'] / rates['c']:.2f})" if "c" in rates else ""
            )
            yield (
                name,
                millions(rates["ours"]),
                millions(rates["plain"]),
                f"{rates['ours'] / rates['plain']:.0f}",
                in_c,
            )

    print_table([f"{size:,} copies", "Luban", "Twin under SyncVectorEnv", "Ratio", "Scalar C"], rows())


def interfaces():
    """Steps a second of every shipped env and example."""

    def single(target):
        env, rng = luban.make(target), np.random.default_rng(0)
        env.reset(seed=0)

        def step(action):
            if any(env.step(action)[2:4]):
                env.reset()

        return stepping(step, [env.action_layout.sample(rng, ()) for _ in range(251)])

    def without_autoreset(target, size):
        envs = luban.make_vec(target, size, autoreset_mode="Disabled")

        def step(actions):
            _, _, terminated, truncated, _ = envs.step(actions)
            if (ended := terminated | truncated).any():
                envs.reset(options={"reset_mask": ended})

        return stepping(step, prepared(envs))

    def rows():
        for name, target in TARGETS.items():
            calls = {(1, "single"): single(target)}
            calls |= {(size, "next"): batch(target, size) for size in sizes_for(target)}
            calls |= {(4096, "same"): batch(target, 4096, autoreset_mode="SameStep")}
            calls |= {(4096, "off"): without_autoreset(target, 4096)}
            yield (
                name,
                *rates(
                    calls, [(1, "single"), *((size, "next") for size in SIZES), (4096, "same"), (4096, "off")]
                ),
            )

    print_table(
        ["Env", "Single", "1", "64", "4,096", "65,536", "4,096 same-step", "4,096 no autoreset"], rows()
    )


def adapters():
    """The same through other libraries' interfaces, with their resets."""

    def sb3(target, size):
        envs = luban.sb3_env(target, size)
        envs.reset()
        return stepping(envs.step, prepared(luban.make_vec(target, size)))

    def tianshou(target, size):
        envs = luban.tianshou_env(target, size, seed=0)
        envs.reset()

        def step(actions):
            _, _, terminated, truncated, _ = envs.step(actions)
            if len(ended := np.flatnonzero(terminated | truncated)):
                envs.reset(ended)

        return stepping(step, prepared(luban.make_vec(target, size)))

    def pettingzoo(target, in_turns):
        env, rng = (luban.aec_env if in_turns else luban.parallel_env)(target), np.random.default_rng(0)
        env.reset(seed=0)

        def step(action):
            if in_turns:
                env.reset() if any(env.last()[2:4]) else env.step(action)
            else:
                env.step(dict.fromkeys(env.agents, action)) if env.agents else env.reset()

        return stepping(step, [luban.make(target).action_layout.sample(rng, ()) for _ in range(31)])

    def rows():
        for name, target in TARGETS.items():
            sizes = sizes_for(target)
            calls = {(size, make): make(target, size) for make in (sb3, tianshou) for size in sizes}
            if load_target(target).creator.seats != 1:
                calls[1, pettingzoo] = pettingzoo(target, luban.make_games(target).in_turns)
            yield (
                name,
                *rates(
                    calls, [*((size, make) for make in (sb3, tianshou) for size in SIZES), (1, pettingzoo)]
                ),
            )

    larger = [f"{size:,}" for size in SIZES[1:]]
    print_table(["Env", "SB3, 1", *larger, "Tianshou, 1", *larger, "PettingZoo"], rows())


def threads():
    def rows():
        for name, target, size in [
            ("CartPole", CARTPOLE, 131072),
            ("Four", EXAMPLES["Four"], 4096),
            ("Duel", "luban/Duel-v0", 1024),
        ]:
            one, two = seconds_per_call({n: batch(target, size, threads=n) for n in (1, 2)}).values()
            yield f"{name}, {size:,} copies", f"{one * 1e3:.2f} ms", f"{two * 1e3:.2f} ms", f"{one / two:.2f}"

    print_table(["A step of", "One thread", "Two", "Ratio"], rows())


def scale():
    def rows():
        process = psutil.Process()
        luban.make(CARTPOLE)
        for size in (1_000_000, 262_144, 65_536, 16_384):
            before, actions = process.memory_info().rss, np.random.default_rng(0).integers(2, size=(31, size))
            before += actions.nbytes
            envs = gym.make_vec(CARTPOLE, size)
            envs.reset(seed=0)
            (seconds,) = seconds_per_call({0: stepping(envs.step, list(actions))}, 9, 0.1).values()
            needed = envs.batch.storage.words.nbytes + sum(
                column.nbytes for column in envs.batch.outputs.for_all()
            )
            used = f"{(process.memory_info().rss - before) / 2**20:.0f} MiB" if size == 1_000_000 else ""
            yield f"{size:,}", millions(size / seconds), f"{needed / 2**20:.0f} MiB", used

    print_table(["CartPoles", "Steps a second", "State and outputs", "Memory used"], rows())


def endurance(size=4096):
    step, process, memory = batch(CARTPOLE, size), psutil.Process(), []
    for _ in range(10):
        for _ in range(10**8 // size + 1):
            step()
        memory.append(f"{process.memory_info().rss / 2**20:.1f} MiB")
    print_table(["Memory after 10^8 steps", "After 10^9"], [[memory[0], memory[-1]]])


def tools():
    def rows():
        for name in ("CartPole", "Duel"):
            env, envs = (
                luban.make(f"luban/{name}-v0", render_mode="rgb_array"),
                luban.make_vec(f"luban/{name}-v0", 4096),
            )
            env.reset(seed=0)
            envs.reset(seed=0)
            saved = env.snapshot()
            calls = [
                env.reset,
                env.snapshot,
                lambda env=env, saved=saved: env.restore(saved),
                env.render,
                envs.reset,
                envs.snapshot,
            ]
            yield (
                name,
                *(f"{time * 1e6:,.1f} µs" for time in seconds_per_call(dict(enumerate(calls)), 5).values()),
            )

    print_table(["Env", "Reset", "Snapshot", "Restore", "Render", "Reset 4,096", "Snapshot 4,096"], rows())


def startup():
    def wall(command, cache):
        """The seconds to the first output, and to the end."""
        variables = {**os.environ, "LUBAN_CACHE_DIR": cache, "PYTHONUNBUFFERED": "1"}
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            with subprocess.Popen(command, env=variables, cwd=folder, stdout=PIPE, stderr=STDOUT) as process:
                process.stdout.read(1)
                first = time.perf_counter() - started
                output = process.stdout.read()
            assert process.returncode == 0, output
            return first, time.perf_counter() - started

    def rows(run):
        ready = "import gymnasium; e = gymnasium.make('luban:luban/{}-v0'); e.reset()"
        ready += "; print(e.step(e.action_space.sample()))"
        commands = {
            f"{name}, to its first step": [sys.executable, "-c", ready.format(name)]
            for name in ("CartPole", "Duel")
        }
        for line in COMMAND_LINES:
            words = [run if word == "RUN" else word for word in line.split()]
            commands[f"`luban {line}`"] = [Path(sys.executable).with_name("luban"), *words]
        for name, command in commands.items():
            with tempfile.TemporaryDirectory() as cache:
                yield name, *(f"{seconds:.2f}" for _ in range(2) for seconds in wall(command, cache))

    with tempfile.TemporaryDirectory() as run:
        luban.train("luban/Aim-v0", steps=100_000, out=run, quiet=True, media=False)
        print_table(["Seconds", "Cold cache, first output", "End", "Warm, first output", "End"], rows(run))


if __name__ == "__main__":
    print_machine()
    parts = {
        part.__name__: part
        for part in (scale, twins, interfaces, adapters, threads, tools, startup, endurance)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
