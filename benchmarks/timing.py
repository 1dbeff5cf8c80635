"""What the engine's benchmarks share: taking turns on the clock, C baselines and Markdown tables."""

import ctypes
import platform
import subprocess
import tempfile
from itertools import cycle
from pathlib import Path
from statistics import median
from time import perf_counter

import llvmlite.binding as llvm

HERE = Path(__file__).parent


def seconds_per_call(calls, rounds=15, seconds=0.04):
    """The median time of each named function. They take turns, so a busy moment costs them all alike."""
    times = {name: [] for name in calls}
    for _ in range(1 + rounds):
        for name, call in calls.items():
            call()
            count, started = 0, perf_counter()
            while (spent := perf_counter() - started) < seconds or not count:
                call()
                count += 1
            times[name].append(spent / count)
    return {name: median(values[1:]) for name, values in times.items()}


def stepping(step, actions):
    """A function that takes the next of the prepared actions at each call."""
    take = cycle(actions).__next__
    return lambda: step(take())


def c_library(name):
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "baseline.so")
        subprocess.run(
            ["cc", "-O3", "-march=native", "-shared", "-fPIC", HERE / name, "-o", built, "-lm"], check=True
        )
        return ctypes.CDLL(str(built))


def c_stepping(library, state, actions, outputs):
    def address(array):
        return array.ctypes.data_as(ctypes.c_void_p)  # which keeps the array alive

    calls = [
        (address(state), address(each.astype("int32")), *map(address, outputs), len(state))
        for each in actions
    ]
    return stepping(lambda arguments: library.step(*arguments), calls)


def print_machine():
    vectors = "AVX-512" if llvm.get_host_cpu_features().get("avx512f") else "no AVX-512"
    print(f"{llvm.get_host_cpu_name()} ({vectors}), {platform.system()}, Python {platform.python_version()}")


def print_table(header, rows):
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def millions(rate):
    return f"{rate / 1e6:.3g}M"
