"""Tiny Gymnasium envs whose true values are known."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def unit_box(*shape):
    return spaces.Box(-1, 1, shape, np.float32)


class Corridor(gym.Env):
    """Pays 1 at each of three steps, whatever the action, and then ends.

    After a termination the states are worth 1 + g + g², 1 + g and 1. The truncating kind shows state 1
    as its final observation, so every state is worth 1 / (1 - g). It starts each episode in state 0.
    """

    observation_space = spaces.Discrete(3)

    def __init__(self, ending="terminated", continuous=False, pay=1.0):
        self.ending, self.pay = ending, pay
        self.action_space = unit_box(1) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        assert self.place < 3, "stepped after the end"
        self.place += 1
        over = self.place == 3
        flags = over and self.ending != "truncated", over and self.ending != "terminated"
        return 1 if over else self.place, self.pay, *flags, {}


class Match(gym.Env):
    """One step: repeat the number that is shown. With a mask it is illegal, and the next pays half."""

    def __init__(self, size=3, masked=None, start=0):
        self.size, self.masked, self.start = size, masked, start
        self.observation_space = spaces.Discrete(size, start=start)
        self.action_space = spaces.Discrete(size, start=start)
        if masked == "method":
            self.action_masks = self.mask

    def mask(self):
        return (np.arange(self.size) != self.shown).astype(np.int8)

    def info(self):
        return {"action_mask": self.mask()} if self.masked == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = int(self.np_random.integers(self.size))
        return self.shown + self.start, self.info()

    def step(self, action):
        assert self.action_space.contains(action)
        offset = (action - self.start - self.shown) % self.size
        assert offset or not self.masked, "an illegal action"
        info = {"is_success": offset == bool(self.masked), **self.info()}
        return self.shown + self.start, {0: 1.0, 1: 0.5}.get(offset, 0.0), True, False, info


class Dial(gym.Env):
    """One step: set a dial of 0 to 10 volts to a hundredth of a reading of 200 to 800."""

    observation_space = spaces.Box(0, 1000, (1,), np.float64)
    action_space = spaces.Box(0, 10, (1,), np.float32)

    def __init__(self, scale=1.0, broken_after=None, noisy=False):
        self.scale, self.steps_left, self.noisy = scale, broken_after or np.inf, noisy

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.reading = (np.random if self.noisy else self.np_random).uniform(200, 800, 1)
        if self.noisy:
            print("a noisy env")
        return self.reading, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps_left -= 1
        error = abs(action[0] - self.reading[0] / 100) if self.steps_left > 0 else np.nan
        return self.reading, -self.scale * error, True, False, {}


class Recall(gym.Env):
    """Shows a sign at the start only, and asks for it three steps later."""

    observation_space = unit_box(2)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.time = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.sign - 1, 0]), {}

    def step(self, action):
        self.time += 1
        over = self.time == 4
        return np.float32([0, self.time == 3]), float(over and action == self.sign), over, False, {}


class Spot(gym.Env):
    """One step: say which half of a grid holds the mark, and echo a flag."""

    def __init__(self, shape=(6, 6), top=2):
        grid = spaces.Box(0, top, shape, np.uint8)
        self.observation_space = spaces.Dict(grid=grid, more=spaces.Tuple([spaces.Discrete(2), unit_box(2)]))
        self.action_space = spaces.Dict(half=spaces.Discrete(2), echo=spaces.MultiBinary(1))
        self.shape, self.top = shape, top

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        grid, (self.half, self.flag) = np.zeros(self.shape, np.uint8), self.np_random.integers(2, size=2)
        side = self.shape[1] // 2
        grid[self.np_random.integers(self.shape[0]), self.half * side + self.np_random.integers(side)] = (
            self.top
        )
        self.obs = {"grid": grid, "more": (self.flag, np.zeros(2, np.float32))}
        return self.obs, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return (
            self.obs,
            float(action["half"] == self.half and action["echo"][0] == self.flag),
            True,
            False,
            {},
        )


class Endless(gym.Env):
    """Lasts as many steps as its first observation says, or for ever, and pays 1 for each."""

    observation_space = spaces.Discrete(10)
    action_space = spaces.Discrete(2)

    def __init__(self, ends=False):
        self.ends = ends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.choice([1, 9]))
        return self.left, {}

    def step(self, action):
        self.left -= self.ends
        return self.left, 1.0, self.left == 0, False, {"ragged": np.zeros(self.left)}


def angle_sign(observations):
    return observations[:, 2] > 0


def make_match(**ignored):
    return Match()


class Orders(gym.Env):
    """One step: do what a sentence says. Its tiles are declared as an image, as MiniGrid's are."""

    observation_space = spaces.Dict(mission=spaces.Text(40), image=spaces.Box(0, 255, (3, 3, 3), np.uint8))
    action_space = spaces.Discrete(3)
    COLOURS = ("red", "green", "blue")

    def __init__(self, rooms=1):
        self.rooms = rooms

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted, room = self.np_random.integers([3, self.rooms])
        image = np.full((3, 3, 3), 5, np.uint8)
        self.seen = {"mission": f"fetch the {self.COLOURS[self.wanted]} key from room {room}", "image": image}
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.wanted), True, False, {}
