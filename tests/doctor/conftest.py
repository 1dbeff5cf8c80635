import sys
import textwrap
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))  # for casebook

TOY = """
import os, sys, time
import gymnasium as gym
import numpy as np


class Toy(gym.Env):
    metadata = {"render_modes": ["ansi"]}
    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(-1.0, 1.0, (1,), np.float32)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-1, 1), 0
        return np.float32([self.x]), {}

    def step(self, action):
        self.x = float(np.clip(self.x + 0.2 * action - 0.1, -1, 1))
        self.t += 1
        self.hook()
        return np.float32([self.x]), -abs(self.x), False, self.t >= 20, {}

    def hook(self):
        pass

    def render(self):
        return str(self.x)


class Env(Toy):
"""


@pytest.fixture
def toy(tmp_path):
    """Writes a healthy env with the given class body laid over it, and gives its target."""

    def write(body="pass"):
        path = tmp_path / "toy.py"
        path.write_text(TOY + textwrap.indent(textwrap.dedent(body), "    "))
        return f"{path}:Env"

    return write
