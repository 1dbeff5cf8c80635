"""A two-player game that is no Luban class, and offers only the interface of a batch of games."""

import numpy as np
from gymnasium import spaces


class HighCard:
    """Both seats name a number at once, twice over. The higher wins the round, and no winner is named."""

    seats, in_turns, bots = 2, False, ("random", "low", "high")
    single_observation_space = spaces.Box(0, 2, (1,), np.float32)
    single_action_space = spaces.Discrete(4)
    train_options = {"bots": ["random", "low"]}  # noqa: RUF012
    consulted = set()  # noqa: RUF012

    def __init__(self, count):
        self.round = np.zeros(count, np.float32)

    def observe(self):
        return np.repeat(self.round[:, None, None], 2, 1)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.round[(options or {}).get("reset_mask", slice(None))] = 0
        return self.observe(), {}

    def step(self, actions):
        self.round += 1
        rewards = np.sign(actions - actions[:, ::-1]).astype(float)
        return self.observe(), rewards, self.round == 2, np.zeros(len(actions), bool), {}

    def suggest(self, bots):
        names = np.broadcast_to(bots, len(self.round))[:, None]
        self.consulted.update(names.ravel().tolist())
        return np.select(
            [names == "low", names == "high"], [1, 3], self.rng.integers(4, size=(len(names), 2))
        )
