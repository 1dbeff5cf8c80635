"""Tic-tac-toe: the rules alone, with no bot."""

import luban

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


class TicTacToe(luban.Env):
    seats = 2
    action = luban.Discrete(9)

    marks: luban.Array[bool] = luban.array(2, 9)  # by seat and cell
    mine: luban.Array[bool] = luban.observed(shape=9)
    theirs: luban.Array[bool] = luban.observed(shape=9)
    won: float = luban.reward()

    def observe(self, seat):
        self.mine, self.theirs = self.marks[seat], self.marks[1 - seat]

    def legal(self, seat, mask):
        for cell in range(9):
            mask[cell] = not (self.marks[0, cell] or self.marks[1, cell])

    def step(self, action):
        own = self.marks[self.turn]
        own[action] = True
        if any(own[a] and own[b] and own[c] for a, b, c in LINES):
            self.won[self.turn], self.won[1 - self.turn] = 1.0, -1.0
            self.finish(winner=self.turn)
        elif self.marks.sum() == 9:
            self.finish()
        self.turn = 1 - self.turn

    def draw(self, canvas):
        canvas.view(-0.5, -0.5, 2.5, 2.5)
        for cell in range(9):
            colour = "yellow" if self.marks[0, cell] else "red" if self.marks[1, cell] else "dark"
            canvas.circle(cell % 3, 2 - cell // 3, 0.4, colour)
