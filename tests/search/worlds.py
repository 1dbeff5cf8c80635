"""Small envs whose best play is known, and some that hide what decides them."""

import numpy as np

import luban

PRICES = np.random.default_rng(0).normal(size=4096)


class Flip(luban.Env):
    """The coin is thrown after the guess."""

    action = luban.Discrete(2)
    seen: float = luban.observed(0, 1)
    right: float = luban.reward()

    def step(self, action):
        self.right = action == self.rng.integers(2)
        self.finish()


class Coin(Flip):
    """It is thrown before the guess."""

    coin: int

    def reset(self):
        self.coin = self.rng.integers(2)

    def step(self, action):
        self.right = action == self.coin
        self.finish()


class RedrawnCoin(Coin):
    def redraw_hidden(self):
        self.coin = self.rng.integers(2)


class ShownCoin(Coin):
    def observe(self):
        self.seen = self.coin


class WronglyRedrawnCoin(ShownCoin, RedrawnCoin):
    pass


class CoinBesideNoise(Coin):
    """No two starts look alike."""

    def reset(self):
        self.seen, self.coin = self.rng.random(), self.rng.integers(2)


class NoisyCoin(Coin):
    def observe(self):
        self.seen = self.coin / 2 + self.rng.uniform(0, 0.6)


class Arrivals(Flip):
    """Only the first of those drawn at the reset is shown."""

    ahead: luban.Array[float] = luban.array(10)

    def reset(self):
        self.ahead = self.rng.random(10)

    def observe(self):
        self.seen = self.ahead[self.steps]

    def step(self, action):
        self.right = action * (self.ahead[self.steps + 1] - 0.5)
        if self.steps == 8:
            self.finish()


class Market(luban.Env):
    """Each guess at the sign of the next price earns 1 or -1."""

    action = luban.Discrete(2)
    max_steps = 5
    prices: luban.Array[float] = luban.table(PRICES)
    day: int
    price: float = luban.observed(-5, 5)
    right: float = luban.reward()

    def reset(self):
        self.day = self.rng.integers(4000)
        self.price = self.prices[self.day]

    def step(self, action):
        self.day += 1
        self.price = self.prices[self.day]
        self.right = 1.0 if action == (self.price > 0) else -1.0


class RedrawnMarket(Market):
    def redraw_hidden(self):
        self.day = self.rng.integers(4000)


class BuiltInMarket(Flip):
    day: int

    def reset(self):
        self.day = self.rng.integers(4000)
        self.seen = PRICES[self.day] / 10 + 0.5

    def step(self, action):
        self.right = action * PRICES[self.day + 1]
        self.finish()


class Pennies(luban.Env):
    """The second seat wins by matching a choice that it has not seen. Nothing is random."""

    seats = 2
    action = luban.Discrete(2)
    moves: int = luban.observed(0, 2)
    penny: int
    won: float = luban.reward()

    def step(self, action):
        self.moves += 1
        if self.turn == 1:
            self.finish(winner=int(action == self.penny))
        self.penny, self.turn = action, 1


class RedrawnPennies(Pennies):
    def redraw_hidden(self, seat):
        if seat == 1:
            self.penny = self.rng.integers(2)


class Gamble(luban.Env):
    """Take 0.6, or see a die and then call odd or even for 1, or play a lottery of 5 at one in ten."""

    seats = 2
    action = luban.Discrete(3)
    die: int = luban.observed(0, 6)
    paid: float = luban.reward()

    def step(self, action):
        if self.die == 0 and action == 1:
            self.die = self.rng.integers(1, 7)
        else:
            if self.die:
                self.paid[0] = action == self.die % 2
            else:
                self.paid[0] = 0.6 if action == 0 else 5.0 * (self.rng.random() < 0.1)
            self.finish()
        self.turn = 0


class Together(luban.Env):
    seats = 2
    action = luban.Discrete(2)
    seen: float = luban.observed(0, 1)
    paid: float = luban.reward()

    def step(self, action):
        self.finish()


class Wide(Flip):
    action = luban.Discrete(5000)


class Uncompiled(Flip):
    compiled = False


class Tour(luban.Env):
    """The distances are not observed, but follow from the places, which are."""

    action = luban.Discrete(7)
    places: luban.Array[float] = luban.observed(0, 1, shape=7)
    visited: luban.Array[bool] = luban.observed(shape=7)
    here: int = luban.observed(0, 6, one_hot=True)
    costs: luban.Array[float] = luban.array(7, 7)
    paid: float = luban.reward(-1.0)

    def reset(self):
        self.visited[0] = True
        for i in range(7):
            self.places[i] = self.rng.random()
            for j in range(i):
                self.costs[i, j] = self.costs[j, i] = (self.places[i] + self.places[j]) * 3 % 1

    def legal(self, mask):
        for i in range(7):
            mask[i] = not self.visited[i]

    def step(self, action):
        self.paid, self.here, self.visited[action] = self.costs[self.here, action], action, True
        if self.visited.all():
            self.finish()


class Slide(luban.Env):
    """Push a puck to zero and hold it there. The best return without wind is -0.5."""

    action = luban.Continuous(push=(-0.5, 0.5))
    max_steps = 4
    wind: float = luban.setting(0.0)
    x: float = luban.observed(-4, 4, default=1.0)
    off: float = luban.reward(-1.0)

    def step(self, action):
        self.x += action.push
        if self.wind:
            self.x += self.rng.normal(0, self.wind)
        self.off = abs(self.x)
