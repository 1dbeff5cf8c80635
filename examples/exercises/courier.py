"""Exercise 2: a reward that can be farmed, and its cure."""

import luban


class Farmable(luban.Env):
    """Carry a parcel ten blocks. Each block nearer pays, and going back is free."""

    action = luban.Discrete(2)
    max_steps = 100

    blocks_left: int = luban.observed(0, 15, default=10)
    delivered: float = luban.reward(2.0)
    nearer: float = luban.reward(0.5)

    def step(self, action):
        self.drive(action)
        self.nearer = action

    def drive(self, forward):
        self.blocks_left = min(self.blocks_left + (-1 if forward else 1), 15)
        if self.blocks_left == 0:
            self.delivered = 1.0
            self.finish(success=True)


class Courier(Farmable):
    """The answer: a potential takes back what it paid when the progress is undone."""

    def step(self, action):
        self.drive(action)

    def potential(self):
        return -0.5 * self.blocks_left
