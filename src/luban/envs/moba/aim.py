"""The first rung: fire at a target's bearing."""

import math
from typing import Any, ClassVar

import numpy as np

import luban

DIRECTIONS = 16
SECTOR = math.tau / DIRECTIONS
TURNING_RADIUS = 1.2


class Aim(luban.Env):
    """Hit a target from the origin. Shots land at once.

    Observation, unscaled: the target's x and z, its velocity, and a ready flag that is always 1.
    Action a fires along the bearing 2π(a + 0.5)/16, and hits a target within π/16 of that.
    Reward: +1 for a hit, which brings a new target, and -0.1 for a miss, after which the target moves.
    Truncated after 20 steps. The info reports `hit`.
    """

    action = luban.Discrete(DIRECTIONS)
    max_steps = 20
    fps = 4
    num_states = DIRECTIONS
    # A shot is judged at once, so nothing is gained by looking ahead.
    train_options: ClassVar = {
        **{"steps": "400k", "gamma": 0, "rollout": 16, "minibatch": 512, "epochs": 1},
        **{"learning_rate": 0.005, "entropy": 0.1, "entropy_floor": 0, "activation": "tanh"},
    }

    speed: float = luban.setting(0.05, low=0.0, high=2.0)

    x: float = luban.observed(-3.2, 3.2, raw=True)
    z: float = luban.observed(-3.2, 3.2, raw=True)
    speed_x: float = luban.observed(-2.0, 2.0, raw=True)
    speed_z: float = luban.observed(-2.0, 2.0, raw=True)
    ready: bool = luban.observed(default=True)

    hit: bool = luban.info()
    hits: int = luban.metric()
    shot: int = -1
    shot_at_x: float
    shot_at_z: float

    score: float = luban.reward(weight=1.0)
    miss: float = luban.reward(weight=-0.1)

    def reset(self) -> None:
        bearing, distance = self.rng.uniform(0, math.tau), self.rng.uniform(0.3, 1.0)
        heading = self.rng.uniform(0, math.tau)
        self.x, self.z = distance * math.cos(bearing), distance * math.sin(bearing)
        self.speed_x, self.speed_z = self.speed * math.cos(heading), self.speed * math.sin(heading)

    def step(self, action: int) -> None:
        self.shot, self.shot_at_x, self.shot_at_z = action, self.x, self.z
        self.hit = action == self.expert()
        if self.hit:
            self.score = 1.0
            self.hits += 1
            self.reset()
            return
        self.miss = 1.0
        self.x += self.speed_x
        self.z += self.speed_z
        if self.x**2 + self.z**2 > TURNING_RADIUS**2:
            self.speed_x, self.speed_z = -self.speed_x, -self.speed_z

    @luban.bot
    def expert(self) -> int:
        return math.floor(math.atan2(self.z, self.x) / SECTOR) % DIRECTIONS

    @staticmethod
    def discretise(observations: Any) -> Any:
        """The sector that the target is in, for tabular Q-learning."""
        return (
            np.floor(np.arctan2(observations[..., 1], observations[..., 0]) / SECTOR).astype(int) % DIRECTIONS
        )

    def controls(self, keys: "luban.Keys") -> int | None:
        """Click to fire toward the pointer."""
        return int(self.discretise(np.array(keys.mouse))) if "left click" in keys.pressed else None

    def draw(self, canvas: "luban.Canvas") -> None:
        canvas.view(-1.35, -1.35, 1.35, 1.35)
        canvas.circle(0, 0, TURNING_RADIUS, "dark", stroke=1.5)
        for edge in range(DIRECTIONS):
            x, z = TURNING_RADIUS * math.cos(edge * SECTOR), TURNING_RADIUS * math.sin(edge * SECTOR)
            canvas.line(0, 0, x, z, "dark", stroke=1)
        if self.shot >= 0:
            color = "green" if self.hit else "red"
            canvas.sector(
                0, 0, TURNING_RADIUS, self.shot * SECTOR, (self.shot + 1) * SECTOR, color, alpha=0.35
            )
            canvas.circle(self.shot_at_x, self.shot_at_z, 0.06, color, stroke=2)
        canvas.arrow(self.x, self.z, self.x + 4 * self.speed_x, self.z + 4 * self.speed_z, "orange")
        canvas.circle(self.x, self.z, 0.06, "orange")
        canvas.circle(0, 0, 0.08, "blue")
        canvas.caption(f"{self.hits} hits of {self.steps}")
