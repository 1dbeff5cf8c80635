"""Collect coins in a maze while ghosts give chase, as a Luban class. `chase_plain.py` is its twin."""

import numpy as np

import luban

SIZE, COINS, GHOSTS = 11, 8, 3
FLOOR, WALL, COIN, GHOST, PLAYER = range(5)
MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]
MAZE = np.full((SIZE, SIZE), WALL, np.uint8)
MAZE[1:-1:2, 1:-1] = MAZE[1:-1, 1:-1:2] = FLOOR


class Walker(luban.Struct):
    row: int
    column: int

    def can_go(self, move):
        return MAZE[self.row + MOVES[move][0], self.column + MOVES[move][1]] != WALL

    def go(self, move):
        self.row += MOVES[move][0]
        self.column += MOVES[move][1]

    def distance(self, other, rows=0, columns=0):
        return abs(self.row + rows - other.row) + abs(self.column + columns - other.column)


class Chase(luban.Env):
    """A coin pays 1 and being caught costs 1. Each ghost steps toward the player half of the time."""

    action = luban.Discrete(4)
    max_steps = 100
    fps = 6

    picture: luban.Array[np.uint8] = luban.observed(0, PLAYER, shape=(SIZE, SIZE))
    cells: luban.Array[np.uint8] = luban.array(SIZE, SIZE, default=MAZE)
    player: Walker
    ghosts: luban.Array[Walker] = luban.array(GHOSTS)
    coins: int = luban.metric()

    coin: float = luban.reward()
    caught: float = luban.reward(weight=-1.0)

    def reset(self):
        self.player.row = self.player.column = 1
        for ghost in self.ghosts:
            ghost.row, ghost.column = SIZE - 2, self.rng.integers(1, SIZE - 1)
        for _ in range(COINS):
            row = column = 0
            while self.cells[row, column] != FLOOR or row + column == 2:
                row, column = self.rng.integers(SIZE), self.rng.integers(SIZE)
            self.cells[row, column] = COIN

    def legal(self, mask):
        for move in range(4):
            mask[move] = self.player.can_go(move)

    def step(self, action):
        player = self.player
        player.go(action)
        if self.cells[player.row, player.column] == COIN:
            self.cells[player.row, player.column] = FLOOR
            self.coin, self.coins = 1.0, self.coins + 1
        for ghost in self.ghosts:
            if ghost.distance(player) > 0 and self.rng.random() < 0.5:
                ghost.go(self.best_move(ghost))
        self.caught = any(ghost.distance(player) == 0 for ghost in self.ghosts)
        if self.caught or self.coins == COINS:
            self.finish(success=not self.caught)

    def best_move(self, ghost):
        return min(
            range(4),
            key=lambda move: ghost.distance(self.player, *MOVES[move]) + 99 * (not ghost.can_go(move)),
        )

    def observe(self):
        self.picture = self.cells
        self.picture[self.player.row, self.player.column] = PLAYER
        for ghost in self.ghosts:
            self.picture[ghost.row, ghost.column] = GHOST

    def draw(self, canvas):
        canvas.cells(self.picture, {WALL: "dark", COIN: "yellow", GHOST: "red", PLAYER: "blue"})
