"""Gymnasium's CartPole-v1 as a Luban class."""

import math

import luban

GRAVITY, CART_MASS, POLE_MASS, HALF_POLE, PUSH, SECONDS = 9.8, 1.0, 0.1, 0.5, 10.0, 0.02
MASS = CART_MASS + POLE_MASS
TRACK, TIPPED = 2.4, math.radians(12)


class CartPole(luban.Env):
    """Keep a pole upright on a cart.

    Observation: the cart's position and speed and the pole's angle and spin, unscaled.
    Actions: 0 pushes left and 1 right. Reward: 1 a step.
    Ends when the pole tips 12 degrees or the cart leaves the track, and is truncated after 500 steps.
    """

    action = luban.Discrete(2)
    max_steps = 500
    fps = 50

    x: float = luban.observed(-2 * TRACK, 2 * TRACK, raw=True)
    speed: float = luban.observed(raw=True)
    angle: float = luban.observed(-2 * TIPPED, 2 * TIPPED, raw=True)
    spin: float = luban.observed(raw=True)

    alive: float = luban.reward()

    def reset(self) -> None:
        self.x = self.rng.uniform(-0.05, 0.05)
        self.speed = self.rng.uniform(-0.05, 0.05)
        self.angle = self.rng.uniform(-0.05, 0.05)
        self.spin = self.rng.uniform(-0.05, 0.05)

    def step(self, action: int) -> None:
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        push = ((PUSH if action else -PUSH) + POLE_MASS * HALF_POLE * self.spin**2 * sin) / MASS
        turn = (GRAVITY * sin - cos * push) / (HALF_POLE * (4 / 3 - POLE_MASS / MASS * cos**2))
        self.x += SECONDS * self.speed
        self.speed += SECONDS * (push - POLE_MASS * HALF_POLE / MASS * turn * cos)
        self.angle += SECONDS * self.spin
        self.spin += SECONDS * turn
        self.alive = 1.0
        if abs(self.x) > TRACK or abs(self.angle) > TIPPED:
            self.finish()

    def controls(self, keys: "luban.Keys") -> int:
        """Left and right push the cart."""
        return int(keys.arrows[0] > 0) if keys.arrows[0] else self.steps % 2

    def draw(self, canvas: "luban.Canvas") -> None:
        canvas.view(-2.7, -1.2, 2.7, 2.2)
        canvas.line(-TRACK, 0, TRACK, 0, "grey")
        canvas.rect(self.x, 0, 0.5, 0.26, "blue")
        tip_x, tip_y = self.x + 2 * HALF_POLE * math.sin(self.angle), 2 * HALF_POLE * math.cos(self.angle)
        canvas.line(self.x, 0, tip_x, tip_y, "orange", stroke=7)
        canvas.circle(self.x, 0, 0.05, "white")
        canvas.caption(f"step {self.steps}")
