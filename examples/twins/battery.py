"""A home battery that trades on hourly prices, as a Luban class. `battery_plain.py` is its twin.

Train on your own prices with `luban train battery.py:Battery --set prices=@prices.csv`.
"""

import numpy as np

import luban

HOURS = np.arange(24 * 60)
MADE_UP_PRICES = 0.25 + 0.1 * np.sin(HOURS * np.pi / 12) + 0.05 * np.sin(HOURS * 0.37)


class Battery(luban.Env):
    """Buy power when it is cheap and sell it when it is dear, for two days from a random hour."""

    action = luban.Continuous(kilowatts=(-5.0, 5.0))
    max_steps = 48

    prices: luban.Array[float] = luban.table(MADE_UP_PRICES)
    capacity: float = luban.setting(13.5, low=0.1)
    efficiency: float = luban.setting(0.92, low=0.1, high=1.0)

    full: float = luban.observed(0.0, 1.0)
    forecast: luban.Array[float] = luban.observed(0.0, 0.5, shape=6)
    hour: int

    profit: float = luban.reward()
    wear: float = luban.reward(weight=-0.01)

    def reset(self):
        self.hour = self.rng.integers(len(self.prices) - self.max_steps - len(self.forecast))
        self.full = self.rng.uniform(0.2, 0.8)

    def step(self, action):
        room, stored = (1 - self.full) * self.capacity, self.full * self.capacity
        flow = min(max(action.kilowatts, -stored), room)
        bought = flow / self.efficiency if flow > 0 else flow * self.efficiency
        self.profit, self.wear = -bought * self.prices[self.hour], abs(flow)
        self.full += flow / self.capacity
        self.hour += 1

    def observe(self):
        self.forecast = self.prices[self.hour : self.hour + len(self.forecast)]
