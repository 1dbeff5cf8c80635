"""The disk cache serves what it should, and never stale code."""

import os
import subprocess
import sys

import pytest

from luban.compiler.native import cache

HELPERS = """
import numpy as np
GAIN = 2.0
TABLE = np.zeros(2000)
def push(x, by=1.0):
    return x + GAIN * by + TABLE[1000]
"""
ENV = """
import sys, helpers, luban
class Pushed(luban.Env):
    action = luban.Discrete(1)
    x: float = luban.observed(raw=True, default=0.0)
    prices: luban.Array[float] = luban.table([0.0])
    mass: float = luban.setting(0.0)
    score: float = luban.reward()
    def step(self, action):
        self.x = helpers.push(self.x) + self.prices[-1] + self.mass
env = luban.make(Pushed, **eval(sys.argv[1]))
env.reset()
print(env.step(0)[0][0], "compiled" if "numba" in sys.modules else "cached")
"""


class Project:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "缓存 folder"
        self.write()

    def write(self, helpers=HELPERS, env=ENV):
        (self.folder / "helpers.py").write_text(helpers)
        (self.folder / "env.py").write_text(env)

    def start(self, options="{}"):
        variables = {**os.environ, "LUBAN_CACHE_DIR": str(self.cache), "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, str(self.folder / "env.py"), options]
        return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)

    def run(self, options="{}"):
        return self.start(options).communicate()[0].strip()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_only_a_change_of_behaviour_recompiles(project):
    assert project.run() == "2.0 compiled"
    assert project.run("dict(mass=1, prices=[5, 6, 7])") == "10.0 cached"
    project.write(env="# a comment\n" + ENV)
    assert project.run() == "2.0 cached"
    for old, new, result in [("2.0", "3.0", 3.0), ("by=1.0", "by=4.0", 8.0), ("x + G", "x - G", -2.0)]:
        project.write(HELPERS.replace(old, new))
        assert project.run() == f"{result} compiled"
    project.write(HELPERS + "TABLE[1000] = 0.5")
    assert project.run() == "2.5 compiled"
    project.write(env=ENV.replace("default=0.0", "default=1.0"))
    assert project.run() == "3.0 compiled"


def test_cold_starts_at_once_and_a_damaged_entry(project):
    children = [project.start() for _ in range(3)]
    assert [child.communicate()[0].split()[0] for child in children] == ["2.0"] * 3
    (entry,) = (project.cache / "kernels").iterdir()
    data = entry.read_bytes()
    entry.write_bytes(data[:-200] + bytes(200))
    assert project.run() == "2.0 compiled"
    assert project.run() == "2.0 cached"


def test_a_folder_that_cannot_be_written_costs_only_time(project):
    project.cache.write_text("a file in the folder's place")
    assert project.run() == "2.0 compiled"


def test_the_entries_used_longest_ago_are_evicted(tmp_path, monkeypatch):
    monkeypatch.setenv("LUBAN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    built = cache.Built(bytes(1000), [], {})
    for age, key in enumerate(["old", "older"], start=1):
        cache.store(key, built)
        os.utime(cache.folder() / key, (1000 - age, 1000 - age))
    assert cache.load("older") == built
    cache.store("new", built)
    assert sorted(entry.name for entry in cache.folder().iterdir()) == ["new", "older"]
