"""Published envs, unmodified, compiled by `luban.make_vec` and held beside Gymnasium's `SyncVectorEnv`.

    python benchmarks/ordinary.py speed|match|minigrid [PART OF A NAME...]

It installs the envs of `published.toml` in `build/published/`. Each env runs in a process of its own.
"""

import contextlib
import io
import json
import os
import random
import subprocess
import sys
import tempfile
import tomllib
import warnings
from statistics import median
from time import perf_counter

from timing import HERE, print_machine, print_table, seconds_per_call, stepping

PUBLISHED = tomllib.loads((HERE / "published.toml").read_text())
PACKAGES = HERE.parent / "build" / "published" / "site-packages"
COPIES, PYTHON_COPIES = 1024, 16  # a step in Python costs the same for each copy, however many there are
MATCHED_STEPS, STEPS_FOR_A_SEED = 100_000, 5000
OPTIONS = {"cliffcircular:CliffCircular-v1": {"render_mode": None}}


def opened(name):
    from luban.adapters.targets import load_target

    if name.startswith("minatar"):
        __import__("minatar.gym").gym.register_envs()
    return load_target(name, OPTIONS.get(name))


def reference(target, count):
    """`SyncVectorEnv` of what `gymnasium.make` gives. MO-Gymnasium has its own, for vector rewards."""
    import gymnasium as gym

    makers = [lambda: gym.make(target.spec.id, disable_env_checker=True, **target.settings)] * count
    if target.name.startswith("mo_gymnasium"):
        return __import__("mo_gymnasium").wrappers.vector.MOSyncVectorEnv(makers)
    return gym.vector.SyncVectorEnv(makers)


def ready(name):
    import luban

    target, make_vec = opened(name), luban.make_vec
    started = perf_counter()
    make_vec(target, COPIES, compiled=True).reset(seed=0)
    return perf_counter() - started


def speed(name):
    import luban

    target, calls = opened(name), {}
    batches = {
        "many": luban.make_vec(target, COPIES, compiled=True),
        "python": reference(target, PYTHON_COPIES),
    }
    batches |= {"one": luban.make_vec(target, 1, compiled=True), "python one": reference(target, 1)}
    for label, envs in batches.items():
        envs.reset(seed=0)
        envs.action_space.seed(0)
        calls[label] = stepping(envs.step, [envs.action_space.sample() for _ in range(101)])
    seconds = seconds_per_call(calls, rounds=5, seconds=0.03)
    return {label: seconds[label] / envs.num_envs for label, envs in batches.items()}


def match(name, steps=MATCHED_STEPS):
    """One copy, as the global generators are each copy's own, and Python's are the process's."""
    import numpy as np

    import luban
    from luban.ordinary.replay import difference

    target = opened(name)

    def first_difference(ours, theirs, steps):
        for step in range(steps):
            if step % STEPS_FOR_A_SEED == 0:
                np.random.seed(step)
                random.seed(step)
                theirs.action_space.seed(step)
                expected, found = theirs.reset(seed=step), ours.reset(seed=step)
            else:
                actions = theirs.action_space.sample()
                expected, found = theirs.step(actions), ours.step(actions)
                # MO-Gymnasium's batch narrows the rewards to float32.
                found = (found[0], found[1].astype(expected[1].dtype), *found[2:])
            if different := difference(found, expected, f"step {step}"):
                return different

    if not (
        different := first_difference(luban.make_vec(target, 1, compiled=True), reference(target, 1), steps)
    ):
        return "matches"
    return "no seed repeats it in Python" if name in PUBLISHED["unseeded"] else different


def match_briefly(name):
    return match(name, 1000)


def in_child(function, name, cache=None):
    variables = {**os.environ, **({"LUBAN_CACHE_DIR": cache} if cache else {})}
    command = [sys.executable, __file__, "child", function.__name__, name]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    return json.loads(done.stdout) if done.returncode == 0 else done.stderr.strip().splitlines()[-1]


def speed_rows(names, ratios):
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            cold, warm, times = (in_child(function, name, cache) for function in (ready, ready, speed))
        if isinstance(times, str):
            yield name, times
            continue
        ratios.append(times["python"] / times["many"])
        rates = (
            f"{times['many'] * 1e9:,.0f}",
            f"{ratios[-1]:.0f}",
            f"{times['python one'] / times['one']:.1f}",
        )
        yield name.partition(":")[2], *rates, f"{cold:.1f}", f"{warm:.1f}"


def main(job, *parts):
    if not PACKAGES.exists():
        command = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", PACKAGES]
        subprocess.run([*command, *PUBLISHED["packages"]], check=True)
    sys.path.append(str(PACKAGES))
    if job == "child":
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            result = globals()[parts[0]](parts[1])
        return print(json.dumps(result))
    names = PUBLISHED["targets"]
    if job == "minigrid":
        __import__("minigrid")
        registry = __import__("gymnasium").registry
        names = [f"minigrid:{id}" for id in registry if id.startswith("MiniGrid-") and "WFC" not in id]
    names = [name for name in names if not parts or any(part in name for part in parts)]
    print_machine()
    if job == "speed":
        header = "Env", "ns a step", "Times SyncVectorEnv", "With one copy", "Ready, cold (s)", "Warm (s)"
        print_table(header, speed_rows(names, ratios := []))
        print(f"\nMedian {median(ratios):.0f} times, least {min(ratios):.0f}.")
    else:
        check = match if job == "match" else match_briefly
        print_table(("Env", "Result"), ((name, in_child(check, name)) for name in names))


if __name__ == "__main__":
    main(*sys.argv[1:])
