"""Othello, with OpenSpiel's numbers for its moves: the cells row by row, and then a pass."""

import numpy as np

import luban

SIDE = 8
PASS = SIDE * SIDE
DIRECTIONS = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)]


class Othello(luban.Env):
    seats = 2
    action = luban.Discrete(PASS + 1)

    view: luban.Array[np.int8] = luban.observed(-1, 1, shape=(SIDE, SIDE))  # own discs are 1
    board: luban.Array[np.int8] = luban.array(SIDE, SIDE)  # the first player's discs are 1
    won: float = luban.reward()

    def reset(self):
        self.board[3, 4] = self.board[4, 3] = 1
        self.board[3, 3] = self.board[4, 4] = -1

    def observe(self, seat):
        self.view = self.board * (1 - 2 * seat)

    def legal(self, seat, mask):
        for cell in range(PASS):
            mask[cell] = self.may_take(cell, 1 - 2 * seat)
        mask[PASS] = not mask[:PASS].any()

    def step(self, action):
        own = 1 - 2 * self.turn
        if action != PASS:
            row, column = divmod(action, SIDE)
            for down, right in DIRECTIONS:
                for far in range(1, self.enclosed(row, column, down, right, own) + 1):
                    self.board[row + far * down, column + far * right] = own
            self.board[row, column] = own
        if not any(self.may_take(cell, -own) or self.may_take(cell, own) for cell in range(PASS)):
            lead = np.sign(self.board.sum())
            self.won[:] = [lead, -lead]
            self.finish(winner=None if lead == 0 else int(lead < 0))
        self.turn = 1 - self.turn

    def may_take(self, cell, own):
        row, column = divmod(cell, SIDE)
        if self.board[row, column] != 0:
            return False
        return any(self.enclosed(row, column, down, right, own) > 0 for down, right in DIRECTIONS)

    def enclosed(self, row, column, down, right, own):
        count, row, column = 0, row + down, column + right
        while 0 <= row < SIDE and 0 <= column < SIDE and self.board[row, column] == -own:
            count, row, column = count + 1, row + down, column + right
        return count if 0 <= row < SIDE and 0 <= column < SIDE and self.board[row, column] == own else 0
