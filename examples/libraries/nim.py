"""A small game with action masks, for the examples beside it."""

import luban


class Nim(luban.Env):
    """Take one to three stones in turn. Whoever takes the last wins, which the first player can force."""

    seats = 2
    action = luban.Discrete(3)

    heap: int = luban.observed(0, 10, one_hot=True, default=10)
    won: float = luban.reward()

    def legal(self, seat, mask):
        for take in range(3):
            mask[take] = take < self.heap

    def step(self, action):
        self.heap -= action + 1
        if self.heap == 0:
            self.won[self.turn], self.won[1 - self.turn] = 1.0, -1.0
            self.finish(winner=self.turn)
        self.turn = 1 - self.turn

    @luban.bot
    def perfect(self, seat):
        return max(self.heap % 4, 1) - 1
