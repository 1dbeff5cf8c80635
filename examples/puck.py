import luban


class Puck(luban.Env):
    """Push a puck along a rail until it rests on the goal."""

    action = luban.Continuous(force=(-20.0, 20.0))  # the agent sends [-1, 1]; step receives newtons
    max_steps = 100

    x: float = luban.observed(-5.0, 5.0)  # the agent sees it clipped and scaled
    speed: float = luban.observed(-8.0, 8.0)
    goal: float = luban.observed(-5.0, 5.0)
    arrived: float = luban.reward()

    def reset(self):
        self.goal = self.rng.uniform(-4.0, 4.0)

    def step(self, action):
        self.speed += 0.025 * action.force
        self.x += 0.05 * self.speed
        if abs(self.x - self.goal) < 0.1 and abs(self.speed) < 0.5:
            self.arrived = 1.0
            self.finish(success=True)

    def potential(self):  # shaping that cannot change the best policy
        return -abs(self.x - self.goal)

    def draw(self, canvas):
        canvas.circle(self.goal, 0.0, 0.4, "green", stroke=2)
        canvas.circle(self.x, 0.0, 0.3)
