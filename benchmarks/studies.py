"""Times the parts of an applied study, and a slow Python env in one process and in several."""

import tempfile
import time
import timeit
from contextlib import closing
from datetime import datetime
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

import luban
from luban.adapters.pool import python_batch

DEPOT = str(Path(__file__).parents[1] / "examples" / "depot" / "depot.py")


class Minutes(luban.Env):
    action = luban.Discrete(2)
    max_steps = 60
    data: luban.Array[float] = luban.table()
    row: int = luban.window(data, 61)
    price: float = luban.observed(0, 1)
    paid: float = luban.reward()

    def step(self, action):
        self.row += 1
        self.price = self.data[self.row]["price"]


class Busy(gym.Env):
    """Computes for a millisecond at each step."""

    observation_space, action_space = gym.spaces.Box(0, 1, (8,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(8, np.float32), {}

    def step(self, action):
        end = time.thread_time() + 0.001
        while time.thread_time() < end:
            pass
        return np.zeros(8, np.float32), 0.0, False, False, {}


def cpu_seconds(function, number=1, repeat=1):
    return np.median(timeit.repeat(function, number=number, repeat=repeat, timer=time.process_time)) / number


def controller(folder):
    run = luban.train(DEPOT, steps=1, out=folder / "run", media=False, quiet=True)
    decide, vans = luban.Controller(run), [{"plugged": True, "need_kwh": 30.0, "hours_left": 5}] * 8
    site = {"timestamp": datetime(2026, 1, 5, 2), "price": np.full(16, 0.2), "building_kw": 45, "solar_kw": 0}
    print(
        f"one decision of the depot: {1e6 * cpu_seconds(lambda: decide(vans=vans, data=site), 500, 9):.0f} µs"
    )


def recording():
    for bot, target, episodes in (("random", "luban/CartPole-v0", 45_000), ("cheapest", DEPOT, 42_000)):
        luban.evaluate(bot, 2, target=target)
        started = time.process_time()
        rows, columns = luban.evaluate(bot, episodes, target=target, trajectories=True).trajectories.shape
        print(f"{rows:,} steps in {columns} columns: {time.process_time() - started:.1f} s")


def loading(folder):
    rng, count = np.random.default_rng(0), 10**7
    table = pd.DataFrame({"time": pd.date_range("2000-01-01", periods=count, freq="min")})
    table["price"], table["load"] = rng.random((2, count)).round(4)
    table.to_parquet(folder / "table.parquet")
    table.to_csv(folder / "table.csv", index=False)
    luban.make_vec(Minutes, data=table[:100])
    for name in ("table.parquet", "table.csv"):
        seconds = cpu_seconds(lambda name=name: luban.make_vec(Minutes, 1024, data=folder / name))
        print(f"{count:,} rows from {name}: {seconds:.1f} s")


def processes(copies=16):
    batches = gym.vector.SyncVectorEnv([Busy] * copies), python_batch(Busy, Busy, copies, "NextStep")
    seconds = []
    for envs in batches:
        with closing(envs):
            envs.reset(seed=0)
            times = timeit.repeat(lambda envs=envs: envs.step([0] * copies), number=1, repeat=200)
            seconds.append(np.median(times))
    print(f"{copies} copies of a 1 ms env: {seconds[0] / seconds[1]:.2f} times as fast as SyncVectorEnv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        processes()
        controller(Path(scratch))
        recording()
        loading(Path(scratch))
