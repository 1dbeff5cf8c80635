import luban


class Corridor(luban.Env):
    """Walk to the right-hand end of a corridor."""

    action = luban.Discrete(2)  # 0 steps left, 1 steps right
    max_steps = 30

    position: int = luban.observed(0, 5)
    arrived: float = luban.reward()

    def step(self, action):
        self.position = max(self.position + (1 if action else -1), 0)
        if self.position == 5:
            self.arrived = 1.0
            self.finish(success=True)
