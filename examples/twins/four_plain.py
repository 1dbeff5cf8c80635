"""Four in a row against a built-in bot, as an ordinary Gymnasium env. `four.py` is its twin."""

import gymnasium as gym
import numpy as np

ROWS, COLUMNS = 6, 7
DIRECTIONS = [(0, 1), (1, 0), (1, 1), (1, -1)]
OWN, THEIRS = 1, -1


class Four(gym.Env):
    """Drop discs in turn. A line of four wins 1, and the bot's costs 1. Who starts is drawn."""

    def __init__(self):
        self.action_space = gym.spaces.Discrete(COLUMNS)
        self.observation_space = gym.spaces.Box(-1.0, 1.0, (ROWS * COLUMNS,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.discs = [[0] * COLUMNS for _ in range(ROWS)]
        self.heights = [0] * COLUMNS
        if self.np_random.random() < 0.5:
            self._drop(self._bot(), THEIRS)
        return self._observation(), self._info(False)

    def step(self, action):
        column = int(action) if self.heights[action] < ROWS else self._open_columns()[0]
        reward = 0.0
        if self._drop(column, OWN):
            reward = 1.0
        elif self._open_columns() and self._drop(self._bot(), THEIRS):
            reward = -1.0
        terminated = reward != 0 or not self._open_columns()
        return self._observation(), reward, terminated, False, self._info(terminated)

    def _drop(self, column, disc):
        wins = self._wins(column, disc)
        self.discs[self.heights[column]][column] = disc
        self.heights[column] += 1
        return wins

    def _wins(self, column, disc):
        for up, right in DIRECTIONS:
            length = 1
            for sign in (1, -1):
                r, c = self.heights[column] + sign * up, column + sign * right
                while 0 <= r < ROWS and 0 <= c < COLUMNS and self.discs[r][c] == disc:
                    length, r, c = length + 1, r + sign * up, c + sign * right
            if length >= 4:
                return True
        return False

    def _bot(self):
        """Wins if it can, else blocks, else plays at random."""
        columns = self._open_columns()
        for disc in (THEIRS, OWN):
            for column in columns:
                if self._wins(column, disc):
                    return column
        return columns[self.np_random.integers(len(columns))]

    def _open_columns(self):
        return [column for column in range(COLUMNS) if self.heights[column] < ROWS]

    def _observation(self):
        return np.array(self.discs, np.float32).ravel()

    def _info(self, terminated):
        return {"action_mask": np.array([terminated or height < ROWS for height in self.heights], np.int8)}
