"""Small problems over sets, and some that only look like them."""

from enum import IntEnum

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import luban


class Offer(luban.Struct):
    present: bool = luban.observed()
    worth: float = luban.observed(0.0, 1.0)
    price: float = luban.observed(0.0, 1.0)


class Shop(luban.Env):
    """One step: take the offer with the widest margin."""

    size: int = luban.constant(6)
    action = luban.Discrete(size)

    season: float = luban.observed(0.0, 1.0)
    offers: luban.Array[Offer] = luban.array(size)
    margin: float = luban.reward()

    def reset(self):
        self.season = self.rng.random()
        for offer in self.offers:
            offer.present, offer.worth, offer.price = True, self.rng.random(), self.rng.random()

    def step(self, action):
        self.margin = self.offers[action].worth - self.offers[action].price
        self.finish()


class Looking(Shop):
    """Has `Shop`'s observation under any action. It is never trained."""

    compiled = False

    def step(self, action):
        self.finish()


class Passing(Looking):
    action = luban.Discrete(Shop.size + 1)


class Verbs(Looking):
    action = luban.Discrete(2 * Shop.size)


class Moves(Looking):
    action = luban.Discrete(6)


class Aim(IntEnum):
    NONE, FIRST, SECOND, THIRD, SELF = range(5)


class Declared(Looking):
    action = luban.Heads(
        button=luban.Discrete(3),
        aim=luban.Discrete(Aim, given="button", points_at={Aim.FIRST: "offers", Aim.SELF: None}),
    )


class Misnamed(Looking):
    action = luban.Discrete(3, points_at="ofers")


class Shares(Looking):
    action = luban.Heads(shares=(0.0, 1.0, Shop.size), mode=luban.Discrete(2))


class Fleet(Looking):
    vans: int = luban.constant(3)
    action = luban.Heads(offer=luban.Discrete(Shop.size), van=luban.Discrete(vans, given="offer"))

    fuel: luban.Array[float] = luban.observed(0.0, 1.0, shape=vans)
    place: luban.Array[float] = luban.observed(0.0, 1.0, shape=(vans, 2))


class Pairs(Fleet):
    action = luban.Discrete(Shop.size * Fleet.vans)


class Window(luban.Env):
    """The latest prices and volumes, which are independent draws."""

    compiled = False
    days: int = luban.constant(8)
    action = luban.Discrete(2)

    prices: luban.Array[float] = luban.observed(0.0, 1.0, shape=days)
    volumes: luban.Array[float] = luban.observed(0.0, 1.0, shape=days)
    gain: float = luban.reward()

    def reset(self):
        self.prices, self.volumes = self.rng.random(self.days), self.rng.random(self.days)

    def step(self, action):
        self.prices, self.volumes = np.roll(self.prices, 1), np.roll(self.volumes, 1)
        self.prices[0], self.volumes[0] = self.rng.random(), self.rng.random()


class Profile(Window):
    def reset(self):
        phase = self.rng.random() * 6.28 + np.arange(self.days) * 0.7
        self.prices, self.volumes = np.sin(phase) / 2 + 0.5, self.rng.random(self.days)

    def step(self, action):
        self.reset()


class Ranked(Profile):
    def reset(self):
        self.prices, self.volumes = np.sort(self.rng.random(self.days)), self.rng.random(self.days)


class Loads(luban.Env):
    """One value for each choice, which may be in order."""

    compiled = False
    count: int = luban.constant(8)
    sorts: bool = luban.setting(False)
    action = luban.Discrete(count)

    loads: luban.Array[float] = luban.observed(0.0, 1.0, shape=count)
    gain: float = luban.reward()

    def reset(self):
        draws = self.rng.random(self.count)
        self.loads = np.sort(draws) if self.sorts else draws

    def step(self, action):
        self.finish()


class Steps(Loads):
    sorts = True


class Board(luban.Env):
    compiled = False
    action = luban.Discrete(9)

    mine: luban.Array[bool] = luban.observed(shape=9)
    theirs: luban.Array[bool] = luban.observed(shape=9)
    won: float = luban.reward()

    def step(self, action):
        self.finish()


class Rows(gym.Env):
    """`Shop` as an ordinary env."""

    def __init__(self, size=6, flat=False):
        self.observation_space = spaces.Box(0, 1, (2 * size,) if flat else (size, 2), np.float32)
        self.action_space = spaces.Discrete(size)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = self.np_random.random(self.observation_space.shape, np.float32)
        return self.seen, {}

    def step(self, action):
        worth, price = self.seen.reshape(-1, 2)[action]
        return self.seen, float(worth - price), True, False, {}
