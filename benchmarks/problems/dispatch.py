"""Send each call to one of several taxis, or turn it down."""

import math

import luban


class Taxi(luban.Struct):
    x: float = luban.observed(0.0, 1.0)
    y: float = luban.observed(0.0, 1.0)
    busy: float = luban.observed(0.0, 3.0)  # until it is free, at x and y
    gap: float = luban.observed(0.0, 1.5)  # from there to the caller


class Dispatch(luban.Env):
    fleet: int = luban.constant(8, low=2)
    action = luban.Discrete(fleet + 1)  # 0 turns the call down
    max_steps = 200

    taxis: luban.Array[Taxi] = luban.array(fleet)
    call: luban.Array[float] = luban.observed(0.0, 1.0, shape=4)  # from and to
    ride: float = luban.observed(0.0, 1.5)
    profit: float = luban.reward()

    def reset(self):
        for taxi in self.taxis:
            taxi.x, taxi.y = self.rng.random(), self.rng.random()
        self.call = self.rng.random(4)

    def observe(self):
        self.ride = math.hypot(self.call[2] - self.call[0], self.call[3] - self.call[1])
        for taxi in self.taxis:
            taxi.gap = math.hypot(taxi.x - self.call[0], taxi.y - self.call[1])

    def worth(self, taxi):
        return 0.3 + self.ride - taxi.gap - taxi.busy

    def step(self, action):
        if action:
            taxi = self.taxis[action - 1]
            self.profit = self.worth(taxi)
            taxi.busy += taxi.gap + self.ride
            taxi.x, taxi.y = self.call[2], self.call[3]
        for taxi in self.taxis:
            taxi.busy = max(taxi.busy - 0.06, 0.0)
        self.call = self.rng.random(4)

    @luban.bot
    def soonest(self):
        """The taxi that gets there first, if the ride then pays."""
        best = max(range(self.fleet), key=lambda i: self.worth(self.taxis[i]))
        return best + 1 if self.worth(self.taxis[best]) > 0 else 0
