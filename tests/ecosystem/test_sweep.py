import csv
import json
import signal
import subprocess
import sys
import time

import psutil
import pytest
from PIL import Image

import luban
from luban.cli import main

LEVERS = '''
import luban
from prices import LOUD

class Levers(luban.Env):
    """The loud lever pays 3 and the quiet one 2, before the cost of noise."""

    action = luban.Discrete(2)
    gamma: float = luban.setting(0.0)
    state: int = luban.observed(0, 1, discrete=True)
    pay: float = luban.reward()
    noise: float = luban.reward(weight=-2.0)
    loud: int = luban.metric()

    def step(self, action):
        self.pay, self.noise, self.loud = LOUD if action else 2.0, action, action
        self.finish()
'''
FRAGILE = """
import os, pathlib, time
import gymnasium as gym

class Fragile(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, mood="calm"):
        self.mood, self.steps = mood, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.steps += 1
        if self.steps == 3:
            print("chatter")
            if self.mood == "raises":
                raise KeyError("oops")
            if self.mood == "dies":
                os._exit(7)
            while self.mood == "waits" and not pathlib.Path("go").exists():
                pathlib.Path("waiting").touch()
                time.sleep(0.05)
        return 0, float(action), True, False, {}
"""
QUICK = {"steps": 2000, "algo": "q", "quiet": True}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name, text in {"levers": LEVERS, "prices": "LOUD = 3.0", "fragile": FRAGILE}.items():
        (tmp_path / f"{name}.py").write_text(text)
        monkeypatch.delitem(sys.modules, name, raising=False)
    return tmp_path


def test_weights_are_ranked_under_the_envs_own_and_finished_runs_are_not_redone(home):
    def sweep(**changes):
        return luban.sweep(
            "levers.py", {"noise_weight": [0, -2]}, **{"seeds": 2, "out": "out", **QUICK} | changes
        )

    result = sweep()
    # Under its own weights the loud policy would seem the better one, with 3 against 2.
    assert [(row.variant.settings, row.scores) for row in result.rows] == [
        ({"noise_weight": -2}, [2, 2]),
        ({"noise_weight": 0}, [1, 1]),
    ]
    assert luban.evaluate(result.rows[1].runs[0]).return_mean == 3
    table = list(csv.DictReader((home / "out" / "ranking.csv").read_text().splitlines()))
    assert [(row["noise_weight"], row["return"]) for row in table] == [("-2", "2.0"), ("0", "1.0")]
    assert len(Image.open(home / "out" / "sweep.png").getcolors(1 << 20)) > 50

    written = {path: path.stat().st_mtime_ns for path in home.glob("out/*/seed-*/*")}
    more = sweep(seeds=3, rank_by="loud")
    assert [row.scores for row in more.rows] == [[1, 1, 1], [0, 0, 0]]
    assert written == {path: path.stat().st_mtime_ns for path in written}

    with pytest.raises(luban.InputError, match="another sweep: it has options"):
        sweep(steps=3000)
    (home / "prices.py").write_text("LOUD = 3.0  # a comment changes nothing")
    assert sweep(rank_by="loud", lowest=True).rows[0].scores == [0, 0]
    (home / "prices.py").write_text("LOUD = 9.0")
    with pytest.raises(luban.InputError, match="code has changed"):
        sweep()


def test_runs_that_fail_or_die_leave_the_others_standing(capfd, home):
    arguments = [
        "--vary",
        "mood=raises,dies,=1+1",
        "--seeds",
        "1",
        "--steps",
        "500",
        "--workers",
        "1",
        "--json",
    ]
    with pytest.raises(SystemExit, match="1"):
        main(["sweep", "fragile.py", *arguments])
    result = json.loads(capfd.readouterr().out)
    assert [row["values"] for row in result["ranking"]] == [{"mood": "=1+1"}]
    assert list(result["failures"].values()) == [
        "KeyError: 'oops' (fragile.py, line 20)",
        "its process died: exit code 7",
    ]
    assert ",'=1+1," in (home / result["folder"] / "ranking.csv").read_text()


def test_the_same_command_goes_on_after_a_kill(home):
    command = [
        "sweep",
        "fragile.py",
        "--vary",
        "mood=calm,waits",
        "--seeds",
        "4,",
        "--steps",
        "500",
        "--workers",
        "1",
    ]
    first = subprocess.Popen([sys.executable, "-m", "luban", *command])
    while not (home / "waiting").exists():
        assert first.poll() is None
        time.sleep(0.05)
    workers = psutil.Process(first.pid).children()
    first.send_signal(signal.SIGKILL)
    first.wait()
    while any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers):
        time.sleep(0.05)
    [finished] = home.glob("sweeps/*/*/seed-4/score.json")
    written = finished.stat().st_mtime_ns

    (home / "go").touch()
    with pytest.raises(SystemExit, match="0"):
        main(command)
    assert len(list(home.glob("sweeps/Fragile-1/*/seed-4/score.json"))) == 2
    assert finished.stat().st_mtime_ns == written


def test_a_class_in_the_running_script_needs_no_main_guard(home):
    call = f"print(luban.sweep(Levers, {{'option.gamma': [0.5]}}, seeds=1, **{QUICK}).rows[0].scores)"
    (home / "script.py").write_text(f"{LEVERS}\n{call}")
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "[2.0]\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vary": {"noise_wieght": [1]}}, "Did you mean 'noise_weight'"),
        ({"vary": {"learning_rate": [0.1, -1]}}, "learning_rate must be"),
        ({"vary": {"noise_weight": [1, "loud"]}}, "with noise_weight=loud"),
        ({"vary": {"noise_weight": [1, 1.0]}}, "no value twice"),
        ({"vary": {"noise_weight": 1}}, "a list of values"),
        ({"vary": {"gamma": [0.9]}}, "option.gamma or set.gamma"),
        ({"vary": {"steps": [10]}}, "both given and varied"),
        ({"vary": {"clip": [0.1]}}, "belongs to ppo"),
        ({"vary": {"pay_weight": range(200), "noise_weight": range(200)}}, "more than 10,000 runs"),
        ({"seeds": 10**12}, "more than 10,000 runs"),
        ({"seeds": 0}, "at least one seed"),
        ({"seed": 1}, "takes `seeds`"),
        ({"rank_by": "lound"}, "Did you mean 'loud'"),
        ({"score_with": {"colour": 1}}, "no setting 'colour'"),
        ({"workers": 0}, "workers must be"),
        ({"out": "."}, "holds no sweep"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(home, arguments, message):
    with pytest.raises(luban.InputError, match=message):
        luban.sweep("levers.py", **QUICK | arguments)
    assert {path.name for path in home.iterdir()} - {"__pycache__"} == {
        "levers.py",
        "prices.py",
        "fragile.py",
    }
