"""Fill a knapsack with the most value."""

import luban


class Item(luban.Struct):
    weight: float = luban.observed(0.0, 1.0)
    value: float = luban.observed(0.0, 1.2)


class Knapsack(luban.Env):
    size: int = luban.constant(20, low=2)
    action = luban.Discrete(size)

    items: luban.Array[Item] = luban.array(size)
    room: float = luban.observed(0.0, 2.5, default=2.5)
    packed: float = luban.reward()

    def reset(self):
        for item in self.items:
            item.weight = self.rng.uniform(0.1, 1.0)
            item.value = item.weight * 0.7 + self.rng.uniform(0.0, 0.5)

    def fits(self, i):
        return 0 < self.items[i].weight <= self.room

    def legal(self, mask):
        is_full = not any(self.fits(i) for i in range(self.size))
        for i in range(self.size):
            mask[i] = is_full or self.fits(i)

    def step(self, action):
        item = self.items[action]
        self.packed, self.room = item.value, self.room - item.weight
        item.weight = item.value = 0.0
        if not any(self.fits(i) for i in range(self.size)):
            self.finish()

    @luban.bot
    def densest(self):
        return max(
            range(self.size), key=lambda i: self.fits(i) * self.items[i].value / (self.items[i].weight + 1e-9)
        )
