"""A home battery that trades on hourly prices, as an ordinary Gymnasium env. `battery.py` is its twin."""

import gymnasium as gym
import numpy as np

HOURS = np.arange(24 * 60)
MADE_UP_PRICES = 0.25 + 0.1 * np.sin(HOURS * np.pi / 12) + 0.05 * np.sin(HOURS * 0.37)
MAX_STEPS, FORECAST_HOURS, KILOWATTS = 48, 6, 5.0


class Battery(gym.Env):
    """Buy power when it is cheap and sell it when it is dear, for two days from a random hour."""

    def __init__(self, prices=MADE_UP_PRICES, capacity=13.5, efficiency=0.92):
        self.prices, self.capacity, self.efficiency = np.asarray(prices, float), capacity, efficiency
        self.action_space = gym.spaces.Box(-1.0, 1.0, (1,), np.float32)
        self.observation_space = gym.spaces.Box(-1.0, 1.0, (1 + FORECAST_HOURS,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hour = int(self.np_random.integers(len(self.prices) - MAX_STEPS - FORECAST_HOURS))
        self.full = self.np_random.uniform(0.2, 0.8)
        self.steps = 0
        return self._observation(), {}

    def step(self, action):
        kilowatts = KILOWATTS * min(max(float(action[0]), -1.0), 1.0)
        room, stored = (1 - self.full) * self.capacity, self.full * self.capacity
        flow = min(max(kilowatts, -stored), room)
        bought = flow / self.efficiency if flow > 0 else flow * self.efficiency
        reward = -bought * self.prices[self.hour] - 0.01 * abs(flow)
        self.full += flow / self.capacity
        self.hour += 1
        self.steps += 1
        return self._observation(), float(reward), False, self.steps >= MAX_STEPS, {}

    def _observation(self):
        observation = np.empty(1 + FORECAST_HOURS, np.float32)
        observation[0] = 2 * self.full - 1
        observation[1:] = 4 * self.prices[self.hour : self.hour + FORECAST_HOURS] - 1
        return observation.clip(-1.0, 1.0)
