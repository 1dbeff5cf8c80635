"""Four in a row, as a Luban class for two players. `four_plain.py` is its twin, against the same bot."""

import numpy as np

import luban

ROWS, COLUMNS = 6, 7
DIRECTIONS = [(0, 1), (1, 0), (1, 1), (1, -1)]


class Four(luban.Env):
    """Drop discs in turn. A line of four wins 1 and costs the other player 1."""

    seats = 2
    default_opponent = "careful"
    action = luban.Discrete(COLUMNS)
    fps = 3

    view: luban.Array[np.int8] = luban.observed(-1, 1, shape=(ROWS, COLUMNS))  # own discs are 1
    board: luban.Array[np.int8] = luban.array(ROWS, COLUMNS)  # the first player's discs are 1
    heights: luban.Array[int] = luban.array(COLUMNS)
    won: float = luban.reward()

    def legal(self, seat, mask):
        for column in range(COLUMNS):
            mask[column] = self.heights[column] < ROWS

    def observe(self, seat):
        self.view = self.board * (1 - 2 * seat)

    def step(self, action):
        if self.wins(action, self.turn):
            self.won[self.turn], self.won[1 - self.turn] = 1.0, -1.0
            self.finish(winner=self.turn)
        elif self.heights.sum() == ROWS * COLUMNS - 1:
            self.finish()
        self.board[self.heights[action], action] = 1 - 2 * self.turn
        self.heights[action] += 1
        self.turn = 1 - self.turn

    def wins(self, column, seat):
        for up, right in DIRECTIONS:
            length = 1
            for sign in (1, -1):
                r, c = self.heights[column] + sign * up, column + sign * right
                while 0 <= r < ROWS and 0 <= c < COLUMNS and self.board[r, c] == 1 - 2 * seat:
                    length, r, c = length + 1, r + sign * up, c + sign * right
            if length >= 4:
                return True
        return False

    @luban.bot
    def careful(self, seat):
        """Wins if it can, else blocks, else plays at random."""
        for whose in (seat, 1 - seat):
            for column in range(COLUMNS):
                if self.heights[column] < ROWS and self.wins(column, whose):
                    return column
        return self.rng.choice(COLUMNS, p=self.heights < ROWS)

    def draw(self, canvas):
        canvas.view(-0.5, -0.5, COLUMNS - 0.5, ROWS - 0.5)
        for (row, column), disc in np.ndenumerate(self.board):
            canvas.circle(column, row, 0.42, ("dark", "yellow", "red")[disc])
