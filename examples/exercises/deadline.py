"""Exercise 3: make a deadline part of the task."""

import luban

DAYS = 10


class Stall(luban.Env):
    """Sell one crate before it spoils. Each day brings one offer, to take or leave."""

    action = luban.Discrete(2)

    offer: float = luban.observed(0.0, 1.0)
    days_left: int = luban.observed(0, DAYS, default=DAYS)  # a poor offer is worth taking on the last day
    takings: float = luban.reward()

    def reset(self):
        self.offer = self.rng.random()

    def step(self, action):
        self.takings = self.offer * action
        self.offer, self.days_left = self.rng.random(), self.days_left - 1
        if action or self.days_left == 0:
            self.finish()  # a true ending: nothing can be earned afterwards

    @luban.bot
    def baseline(self):
        """The best policy: take what is above the worth of going on."""
        worth = 0.0
        for _ in range(self.days_left - 1):
            worth = (1 + worth**2) / 2
        return int(self.offer > worth)
