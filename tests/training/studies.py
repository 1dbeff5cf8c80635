"""Small envs over data, whose right answers can be worked out by hand."""

import enum

import numpy as np
import pandas as pd

import luban

DAYS = pd.date_range("2024-01-01", periods=100 * 4, freq="6h")
DATA = pd.DataFrame({"time": DAYS, "day": np.arange(400) // 4, "price": np.random.default_rng(0).random(400)})


class Trade(enum.IntEnum):
    WAIT = 0
    BUY = 1


class Market(luban.Env):
    """Buying pays a half less the price, and the day's luck is paid whatever is done."""

    action = luban.Discrete(Trade)
    max_steps = 4
    data: luban.Array[float] = luban.table(DATA)
    row: int = luban.window(data, 5, every=4)
    below: float = luban.setting(0.9)
    price: float = luban.observed(0, 1)
    gain: float = luban.reward()
    luck: float = luban.reward()
    bought: int = luban.metric()
    day: float = luban.metric()

    def observe(self):
        self.price = self.data["price"][self.row]

    def step(self, action):
        self.gain, self.luck = action * (0.5 - self.price), 100 * self.rng.normal()
        self.bought += action
        self.day = self.data["day"][self.row]
        self.row += 1

    @luban.bot
    def thrifty(self):
        return self.price < self.below

    @luban.bot
    def dithering(self):
        return self.rng.random() < -1  # it draws, and never buys


class Calm(Market):
    luck: float = luban.reward(weight=0.0)


class Fickle(Calm):
    """From day 60 on, what paid before costs instead."""

    def step(self, action):
        super().step(action)
        self.gain *= 1 if self.day < 60 else -0.1


class Gear(enum.IntEnum):
    LOW = 0
    HIGH = 1


class Pump(luban.Struct):
    heat: float = luban.observed(0, 10)
    wear: float


class Plant(luban.Env):
    """A controller needs its masks, its safeguard, a filter that `observe` keeps, and a drawn setting."""

    action = luban.Heads(gear=luban.Discrete(Gear), flow=(0.0, 5.0))
    max_steps = 12
    cap: float = luban.setting(luban.Range(1.0, 5.0))
    pumps: luban.Array[Pump] = luban.array(2)
    gear: Gear = luban.observed()
    locked: bool
    smooth: float = luban.observed(0, 10)
    hottest: float = luban.observed(0, 10)
    given: luban.Array[float] = luban.info(shape=2)
    work: float = luban.reward()

    def observe(self):
        self.hottest = max(self.pumps[0].heat, self.pumps[1].heat)
        self.smooth = 0.8 * self.smooth + 0.2 * self.hottest

    def legal(self, mask):
        mask.gear[Gear.HIGH], mask.gear[Gear.LOW] = not self.locked, self.locked

    @luban.safeguard
    def capped(self, action):
        action.flow = min(action.flow, self.cap)

    def step(self, action):
        self.given[0], self.given[1] = action.gear, action.flow
        self.work, self.gear, self.locked = -abs(action.flow - 2.5), action.gear, self.rng.random() < 0.5
        for pump in self.pumps:
            pump.heat, pump.wear = self.rng.uniform(0, 10), pump.wear + 1
