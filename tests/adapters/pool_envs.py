"""Envs with slow steps, for the tests of batches that stay in Python."""

import os
import random
import time

import gymnasium as gym
import numpy as np


class Slow(gym.Env):
    """Draws from all three kinds of generator, and keeps a count from one episode to the next."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    action_space = gym.spaces.Discrete(3)

    def __init__(self, pause=0.001):
        self.pause, self.episodes, self.fate = pause, 0, None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes += 1
        return self._observe(), {"episodes": self.episodes}

    def step(self, action):
        time.sleep(self.pause)
        if self.fate == "die":
            os._exit(7)
        if self.fate == "raise":
            raise ZeroDivisionError("no stock")
        seen = self._observe()
        return seen, seen[0] * action, seen[0] > 0.8, seen[0] < 0.05, {"high": 1} if seen[0] > 0.5 else {}

    def pid(self):
        return os.getpid()

    def _observe(self):
        return np.array([self.np_random.random(), np.random.normal(), random.gauss(0, 1), self.episodes])


class Sharing(Slow):
    steps_of_all = 0

    def step(self, action):
        Sharing.steps_of_all += 1
        observation, _, *rest = super().step(action)
        return observation, Sharing.steps_of_all, *rest


class Unseeded(Slow):
    def __init__(self):
        super().__init__()
        self.bias = np.random.default_rng().random()


class Strict(gym.Env):
    """Refuses an action that its mask forbids, and gives that mask in one of three ways."""

    action_space = gym.spaces.Discrete(3)

    def __init__(self, source="info"):
        self.source, self.observation_space = source, gym.spaces.Discrete(3)
        if source == "observation":
            self.observation_space = gym.spaces.Dict(
                place=self.observation_space, action_mask=gym.spaces.MultiBinary(3)
            )
        if source == "method":
            self.action_masks = self._mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._next()

    def step(self, action):
        assert self._mask()[action]
        ended = self.np_random.random() < 0.5
        observation, info = self._next()
        return observation, 1.0, ended, False, info | ({"is_success": True} if ended else {})

    def _mask(self):
        return (np.arange(3) != self.place).astype(np.int8)

    def _next(self):
        self.place = int(self.np_random.integers(3))
        if self.source == "observation":
            return {"place": self.place, "action_mask": self._mask()}, {}
        return self.place, {"action_mask": self._mask()} if self.source == "info" else {}
