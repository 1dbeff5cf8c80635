"""Collect coins in a maze while ghosts give chase, as an ordinary Gymnasium env. `chase.py` is its twin."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np

SIZE, COINS, GHOSTS, MAX_STEPS = 11, 8, 3, 100
FLOOR, WALL, COIN, GHOST, PLAYER = range(5)
MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]
MAZE = np.full((SIZE, SIZE), WALL, np.uint8)
MAZE[1:-1:2, 1:-1] = MAZE[1:-1, 1:-1:2] = FLOOR


@dataclass
class Walker:
    row: int
    column: int

    def can_go(self, move):
        return MAZE[self.row + MOVES[move][0], self.column + MOVES[move][1]] != WALL

    def go(self, move):
        self.row += MOVES[move][0]
        self.column += MOVES[move][1]

    def distance(self, other, rows=0, columns=0):
        return abs(self.row + rows - other.row) + abs(self.column + columns - other.column)


class Chase(gym.Env):
    """A coin pays 1 and being caught costs 1. Each ghost steps toward the player half of the time."""

    def __init__(self):
        self.action_space = gym.spaces.Discrete(4)
        self.observation_space = gym.spaces.Box(0, PLAYER, (SIZE, SIZE), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng = self.np_random
        self.cells, self.coins, self.steps = MAZE.copy(), 0, 0
        self.player = Walker(1, 1)
        self.ghosts = [Walker(SIZE - 2, int(rng.integers(1, SIZE - 1))) for _ in range(GHOSTS)]
        free = np.flatnonzero(MAZE == FLOOR)[1:]
        self.cells.flat[rng.choice(free, COINS, replace=False)] = COIN
        return self._picture(), self._info()

    def step(self, action):
        player, reward = self.player, 0.0
        player.go(action if player.can_go(action) else next(move for move in range(4) if player.can_go(move)))
        if self.cells[player.row, player.column] == COIN:
            self.cells[player.row, player.column] = FLOOR
            reward, self.coins = 1.0, self.coins + 1
        for ghost in self.ghosts:
            if ghost.distance(player) > 0 and self.np_random.random() < 0.5:
                ghost.go(self._best_move(ghost))
        caught = any(ghost.distance(player) == 0 for ghost in self.ghosts)
        self.steps += 1
        terminated = caught or self.coins == COINS
        info = self._info(terminated)
        if terminated:
            info["is_success"] = not caught
        return self._picture(), reward - caught, terminated, self.steps >= MAX_STEPS, info

    def _best_move(self, ghost):
        moves = [move for move in range(4) if ghost.can_go(move)]
        return min(moves, key=lambda move: ghost.distance(self.player, *MOVES[move]))

    def _picture(self):
        picture = self.cells.copy()
        picture[self.player.row, self.player.column] = PLAYER
        for ghost in self.ghosts:
            picture[ghost.row, ghost.column] = GHOST
        return picture

    def _info(self, terminated=False):
        return {
            "action_mask": np.array([terminated or self.player.can_go(move) for move in range(4)], np.int8)
        }
