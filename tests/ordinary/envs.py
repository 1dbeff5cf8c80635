"""Ordinary envs, each with one habit that a compiled batch must keep."""

import socket

import gymnasium as gym
import numpy as np
from gymnasium import spaces

GAIN = 1.0


class Walk(gym.Env):
    action_space, observation_space = spaces.Discrete(3), spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, render_mode=None):
        self.render_mode, self.drag, self.path = render_mode, 0.5, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = (options or {}).get("x", self.np_random.normal()), 0
        return np.array([self.x, 0]), {"start": self.x}

    def step(self, action):
        self.t += 1
        self.x = self.drag * self.x + GAIN * (action - 1) + self.np_random.random()
        self.path.append(self.x)
        info = {"side": "left" if self.x < 0 else "right", "deep": {"t": self.t}, "is_far": self.x > 1}
        if action == 2:
            info["pair"] = (self.t, [self.x])
        return np.array([self.x, self.t]), self.bonus(), self.x > 2.5, self.t >= 20, info

    def bonus(self):
        return len(self.path) % 7

    def render(self):
        self.frames = getattr(self, "frames", 0) + 1
        return f"{self.x:.3f} {self.frames}"


class Rare(Walk):
    """Now and then it does what does not compile, and leaves a state of a new type."""

    def bonus(self):
        if len(self.path) % 97 == 0:
            self.drag = eval("np.float32(0.25)")
            self.path[0] = int.from_bytes(b"ab")
        return self.path[0]


class Huge(Walk):
    def bonus(self):
        return 3 ** (60 if len(self.path) == 50 else 2) % 11


class Failing(Walk):
    def bonus(self):
        return [1.0][int(self.t == 5 and self.drag == 0.25)]


class Talking(Rare):
    def bonus(self):
        print("step", len(self.path))
        return super().bonus()


class Mazes(Walk):
    """Its instances differ."""

    def __init__(self):
        super().__init__()
        self.walls = np.random.default_rng().random(4)

    def bonus(self):
        return self.walls[self.t % 4]


class Prices(Mazes):
    def __init__(self):
        super().__init__()
        self.walls = np.random.random(4)


class Counting(Walk):
    steps = 0

    def bonus(self):
        Counting.steps += 1
        return Counting.steps


class Foreign(Walk):
    def bonus(self):
        return eval("1.5")


class Connected(Walk):
    made = 0

    def __init__(self):
        super().__init__()
        Connected.made += 1
        self.line, self.other = socket.socketpair()

    def close(self):
        self.line.close()
        self.other.close()


class Global(Walk):
    def bonus(self):
        return np.random.normal()


class Endless(Walk):
    def __init__(self, how):
        super().__init__()
        self.how = how

    def deeper(self, depth):
        return self.deeper(depth + 1) + 1

    def bonus(self):
        if self.drag == 0.25:
            while self.how == "allocation":
                self.path.append(np.zeros(100_000)[0])
            while self.how == "loop":
                self.x = -self.x
            return self.deeper(0)
        return 0


class Nested(gym.Env):
    action_space = spaces.Dict(
        a=spaces.Discrete(2), b=spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.MultiBinary(2)])
    )
    observation_space = spaces.Dict(
        n=spaces.MultiDiscrete([9, 9]), word=spaces.Text(9), v=spaces.Box(-9, 9, ())
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.n, self.v = [0, 0], 0.0
        return self.see(), {}

    def see(self):
        return {"n": np.array(self.n), "word": f"w{self.n[0]}", "v": np.float32(self.v)}

    def step(self, action):
        push, flags = action["b"]
        self.n[action["a"]] += int(flags.sum())
        self.v = (push * 0.3).sum()
        return self.see(), self.v, max(self.n) > 6, False, {}


class Aim:
    """As tutorials write it: no base class, no spaces, and four results."""

    def __init__(self):
        self.rng = np.random.default_rng(3)

    def reset(self):
        self.state, self.shots = np.array([self.rng.uniform(-1, 1), 0.0]), 0
        return self.state.copy()

    def step(self, action):
        reward = float(abs(self.state[0] - (action - 2) / 2) < 0.3)
        self.shots += 1
        self.state = np.array([self.rng.uniform(-1, 1), self.shots / 20])
        return self.state.copy(), reward, self.shots == 20, {}
