import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import luban

ENV = """
import os
import time
from pathlib import Path

import gymnasium as gym
from helper import RIGHT_DOOR


class Doors(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3)

    def __init__(self, bonus=0):
        self.prize = float(Path(__file__).with_name("prize.txt").read_text()) + bonus
        self.marks, self.node = Path({marks!r}), os.environ.get("NODE", "head")
        (self.marks / self.node).write_text(" ".join(sorted(os.listdir(Path(__file__).parent))))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {{}}

    def step(self, action):
        if self.node == "second":
            (self.marks / "stuck").touch()
            time.sleep(600)
        while self.node == "head" and not (self.marks / "stuck").exists():
            time.sleep(0.05)
        return 0, self.prize * (action == RIGHT_DOOR), True, False, {{}}
"""


@pytest.mark.ray
def test_a_sweep_on_two_nodes_survives_the_death_of_one(offline, tmp_path):
    (marks := tmp_path / "marks").mkdir()
    (mine := tmp_path / "mine").mkdir()
    (mine / "doors.py").write_text(ENV.format(marks=str(marks)))
    (mine / "helper.py").write_text("RIGHT_DOOR = 2")
    (mine / "prize.txt").write_text("5")
    (mine / "passwords.py").write_text("KEPT = 'at home'")

    offline(Path(__file__).with_name("two_nodes.py"), cwd=tmp_path)

    result = json.loads((tmp_path / "result.json").read_text())
    assert [(row["values"], row["scores"]) for row in result["ranking"]] == [
        ({"bonus": "10"}, [15, 15]),
        ({"bonus": "0"}, [5, 5]),
    ]
    for node in ("head", "second"):
        assert set((marks / node).read_text().split()) - {"__pycache__"} == {
            "doors.py",
            "helper.py",
            "prize.txt",
        }
    best = tmp_path / result["ranking"][0]["runs"][0]
    assert json.loads((best / "run.json").read_text())["target"] == f"{mine / 'doors.py'}:Doors"
    assert luban.load(best)(0) == 2


def test_an_address_where_nothing_listens_is_refused(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(luban.InputError, match="no Ray cluster answers"):
            luban.sweep("luban/Aim-v0", ray=f"127.0.0.1:{closed.getsockname()[1]}", out=tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_a_port_where_something_else_answers_is_refused():
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as dashboard:
        threading.Thread(target=dashboard.handle_request, daemon=True).start()
        with pytest.raises(luban.InputError, match="something else does"):
            luban.sweep("luban/Aim-v0", ray=f"127.0.0.1:{dashboard.server_port}")


@pytest.mark.parametrize("address", ["", "head", "head:port", "http://head:8265"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(luban.InputError, match="HOST:PORT"):
        luban.sweep("luban/Aim-v0", ray=address)
