"""Small envs whose best play is known, with every kind of space."""

import numpy as np

import luban


class Walk(luban.Env):
    """Walk right to the goal. Episodes end both ways, and after differing numbers of steps."""

    action = luban.Discrete(2)
    max_steps = 6

    stride: int = luban.setting(1, low=1, high=5)
    x: int = luban.observed(-10, 10)
    noise: float = luban.observed(0.0, 1.0)
    moved: int = luban.info()
    rights: int = luban.metric()
    arrived: float = luban.reward(weight=1.0)
    time: float = luban.reward(weight=-0.1)

    def reset(self):
        self.x = self.rng.integers(0, 3)

    def step(self, action):
        self.moved = self.stride if action else -self.stride
        self.x += self.moved
        self.rights += action
        self.noise = self.rng.random()
        self.time = 1.0
        if self.x >= 3:
            self.arrived = 1.0
            self.finish(success=True)

    def potential(self):
        return 0.1 * self.x

    def distance(self, goal=3):
        return goal - self.x

    def jump(self, x):
        self.x = x

    def draw(self, canvas):
        canvas.view(-10, -1, 10, 1)
        canvas.circle(self.x, 0, 1.0)


class Match(luban.Env):
    """Answer a number with itself, in one step."""

    action = luban.Continuous(answer=(-2.0, 2.0))
    wanted: float = luban.observed(-1.5, 1.5)
    error: float = luban.reward(weight=-1.0)

    def reset(self):
        self.wanted = self.rng.uniform(-1.5, 1.5)

    def step(self, action):
        self.error = abs(action.answer - self.wanted)
        self.finish()


class Doors(luban.Env):
    """One door in four is open, and only the mask says which."""

    action = luban.Heads(door=luban.Discrete(4), knock=luban.Discrete(2))
    max_steps = 3

    open_door: int
    clock: int = luban.observed(0, 3)
    knocked: float = luban.reward()

    def reset(self):
        self.open_door = self.rng.integers(4)

    def legal(self, mask):
        for door in range(4):
            mask.door[door] = door == self.open_door

    def step(self, action):
        self.knocked = action.knock
        self.clock += 1
        self.reset()


class Board(luban.Env):
    """A Dict observation of features, a grid and a discrete state."""

    action = luban.Discrete(3)
    max_steps = 4

    level: float = luban.observed(0.0, 1.0)
    grid: luban.Array[np.uint8] = luban.observed(shape=(2, 3))
    room: int = luban.observed(0, 2, discrete=True)
    score: float = luban.reward()

    def step(self, action):
        self.level, self.room = self.rng.random(), action
        self.grid[0, action] += 1
        self.score = action


class Rooms(luban.Env):
    """A Discrete observation."""

    action = luban.Discrete(3)
    max_steps = 4
    room: int = luban.observed(0, 2, discrete=True)
    score: float = luban.reward()

    def step(self, action):
        self.room = self.score = action


class Gearbox(luban.Env):
    """A Dict action."""

    action = luban.Heads(gear=luban.Discrete(3), throttle=(0.0, 1.0))
    max_steps = 5
    speed: float = luban.observed(0.0, 2.0)
    pace: float = luban.reward()

    def step(self, action):
        self.pace = self.speed = action.gear * action.throttle


class Pennies(luban.Env):
    """Two seats act at once, and the first wins on a match."""

    seats = 2
    action = luban.Discrete(3)
    max_steps = 5
    me: int = luban.observed(0, 1)
    won: float = luban.reward()

    def observe(self, seat):
        self.me = seat

    def legal(self, seat, mask):
        mask[2] = False

    def step(self, action):
        self.won[0] = 1.0 if action[0] == action[1] else -1.0
        self.won[1] = -self.won[0]
