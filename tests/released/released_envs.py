"""The envs of the stored files. They must stay as they are."""

from enum import IntEnum

import luban


class Move(IntEnum):
    LEFT = 0
    RIGHT = 1


class Rider(luban.Struct):
    x: int = luban.observed(0, 5)
    wobble: float = luban.observed(-1.0, 1.0)


class Ride(luban.Env):
    action = luban.Discrete(Move)
    max_steps = 8

    goal: int = luban.setting(4, low=1, high=5)
    tolls: luban.Array[float] = luban.table([0.0] * 6)
    rider: Rider
    trail: luban.Array[float] = luban.array(3)
    rides: int = luban.persistent()
    arrived: float = luban.reward(weight=2.0)
    paid: float = luban.reward()

    def reset(self):
        self.rides += 1

    def step(self, action):
        self.rider.x = max(0, self.rider.x + (1 if action == Move.RIGHT else -1))
        self.rider.wobble = self.rng.uniform(-1.0, 1.0)
        self.trail[self.rider.x % 3] += 0.5
        self.paid = -self.tolls[self.rider.x]
        if self.rider.x == self.goal:
            self.arrived = 1.0
            self.finish(success=True)


class Nim(luban.Env):
    seats = 2
    action = luban.Discrete(3)

    heap: int = luban.observed(0, 6, default=6, one_hot=True)
    won: float = luban.reward()

    def legal(self, seat, mask):
        for take in range(3):
            mask[take] = take < self.heap

    def step(self, action):
        self.heap -= action + 1
        if self.heap == 0:
            self.won[self.turn], self.won[1 - self.turn] = 1.0, -1.0
            self.finish(winner=self.turn)
        self.turn = 1 - self.turn


def leaning(observations):
    return observations[:, 2] + observations[:, 3] > 0
