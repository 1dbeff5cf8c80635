"""`luban compare` passes true ports and catches small slips."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import PendulumEnv

import luban
from luban.cli import main
from luban.envs import cartpole
from luban.workflows.compare import statistics, stepwise

TWINS = Path(__file__).parents[2] / "examples" / "twins"


@pytest.fixture(autouse=True)
def fewer_steps(monkeypatch):
    monkeypatch.setattr(statistics, "STEPS", 5000)
    monkeypatch.setattr(statistics, "STARTS", 1500)
    monkeypatch.setattr(stepwise, "STEPS", 800)


def differences(original, port, **options):
    return "\n".join(luban.compare(original, port, seconds=600, **options).differences)


@pytest.mark.parametrize("name", ["battery", "chase", "four"])
def test_the_twins_are_alike(name):
    assert differences(f"{TWINS / name}_plain.py", f"{TWINS / name}.py") == ""


def test_the_command_passes_cartpole_and_fails_another_env(capsys):
    for port, code in (("luban/CartPole-v0", 0), ("luban/Aim-v0", 1)):
        with pytest.raises(SystemExit) as stopped:
            main(["compare", "CartPole-v1", port, "--json"])
        assert stopped.value.code == code and json.loads(capsys.readouterr().out)["alike"] == (code == 0)


def test_a_constant_two_percent_off_is_found_step_by_step(monkeypatch):
    monkeypatch.setattr(cartpole, "GRAVITY", 10.0)
    assert "spin differs after" in differences("CartPole-v1", "luban/CartPole-v0")


@pytest.mark.parametrize("spread", [0.0, 0.048])
def test_a_start_that_lost_some_or_all_randomness_is_found(spread):
    class Port(cartpole.CartPole):
        def reset(self):
            super().reset()
            self.spin = self.rng.uniform(-spread, spread)

    assert "spin at the start" in differences("CartPole-v1", Port)


def test_a_setting_is_found_through_hidden_fields_that_share_a_name():
    found = differences(f"{TWINS}/battery_plain.py", f"{TWINS}/battery.py", port_settings={"efficiency": 0.9})
    assert "the reward differs after" in found


class Gusty(gym.Wrapper):
    """A noisy pendulum with a stream of its own, so that no two states can be matched."""

    def __init__(self, g=10.0, stream=0):
        super().__init__(gym.wrappers.TimeLimit(PendulumEnv(g=g), 40))
        self.stream = stream

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed + self.stream)

    def step(self, action):
        return super().step(np.float32(action + self.np_random.normal(0, 0.5)))


def test_statistics_alone_tell_three_percent_from_noise():
    assert differences(Gusty, Gusty, port_settings={"stream": 12345}) == ""
    assert "the step of observation[2]" in differences(
        Gusty, Gusty, port_settings={"stream": 12345, "g": 10.3}
    )


class Physical(luban.Env):
    """Pendulum-v1 with Luban's scaled readings and controls."""

    action = luban.Continuous(torque=(-2, 2))
    max_steps = 30
    cos: float = luban.observed(-1, 1)
    sin: float = luban.observed(-1, 1)
    speed: float = luban.observed(-8, 8)
    cost: float = luban.reward(weight=-1)

    def reset(self):
        self.turn_to(self.rng.uniform(-np.pi, np.pi))
        self.speed = self.rng.uniform(-1, 1)

    def step(self, action):
        angle = np.arctan2(self.sin, self.cos)
        self.cost = angle**2 + 0.1 * self.speed**2 + 0.001 * action.torque**2
        self.speed = np.clip(self.speed + 0.05 * (15 * self.sin + 3 * action.torque), -8, 8)
        self.turn_to(angle + 0.05 * self.speed)

    def turn_to(self, angle):
        self.cos, self.sin = np.cos(angle), np.sin(angle)


def test_scaled_readings_are_compared_in_physical_units():
    result = luban.compare("Pendulum-v1", Physical, settings={"max_episode_steps": 30}, seconds=600)
    assert result.differences == [] and "physical units" in " ".join(result.notes)
