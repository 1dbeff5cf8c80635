"""Order the jobs of one machine for the least weighted tardiness."""

import math

import luban


class Tardiness(luban.Env):
    n: int = luban.constant(15, low=2)
    action = luban.Discrete(n)

    duration: luban.Array[float] = luban.observed(0, 10, shape=n)
    weight: luban.Array[float] = luban.observed(0, 10, shape=n)
    due_in: luban.Array[float] = luban.observed(-100, 100, shape=n)
    late: float = luban.reward(-1.0)

    def reset(self):
        self.duration, self.weight = self.rng.uniform(1, 10, self.n), self.rng.uniform(1, 10, self.n)
        self.due_in = self.rng.uniform(0.1, 0.7, self.n) * self.duration.sum()

    def legal(self, mask):
        mask[:] = (self.duration > 0) | (self.duration.sum() == 0)

    def step(self, action):
        taken = self.duration[action]
        self.late = self.weight[action] * max(taken - self.due_in[action], 0.0)
        self.duration[action] = self.weight[action] = self.due_in[action] = 0.0
        self.due_in -= taken * (self.duration > 0)
        if not self.duration.any():
            self.finish()

    @luban.bot
    def apparent_cost(self):
        """The apparent tardiness cost rule, which looks two mean durations ahead."""
        horizon = 2 * self.duration.sum() / max((self.duration > 0).sum(), 1)
        best, highest = 0, -1.0
        for i in range(self.n):
            if self.duration[i] > 0:
                slack = max(self.due_in[i] - self.duration[i], 0.0)
                cost = self.weight[i] / self.duration[i] * math.exp(-slack / horizon)
                if cost > highest:
                    best, highest = i, cost
        return best
