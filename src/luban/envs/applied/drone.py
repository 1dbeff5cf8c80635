"""Fly among moving obstacles in wind. Its lessons: domain randomisation and a curriculum."""

import math
from typing import Any

import luban

SECONDS, THRUST, DRAG = 0.1, 5.0, 1.0  # newtons on each axis; newtons for each m/s of airspeed
HALF_FIELD, LANES = 6.0, 3.5  # metres; obstacles keep within the lanes' half-width of the middle
BODY, OBSTACLE, GOAL_RADIUS = 0.2, 0.5, 0.35
SENSORS, SENSOR_RANGE, TOP_SPEED = 8, 3.0, 6.0
CONE = math.tau / SENSORS
MOST_OBSTACLES = 8


class Obstacle(luban.Struct):
    x: float
    y: float
    speed: float  # along y


class Drone(luban.Env):
    """Cross a field of moving obstacles and come to the goal, in a wind that no sensor measures.

    Observation: the offset to the goal, the velocity, and for each of eight cones the distance to the
    nearest obstacle and how fast it nears.
    Action: thrust along x and y, up to 5 N each.
    Reward: +10 at the goal, -5 for a collision or for leaving the field, -0.02 a step, shaped by distance.
    Ends at the goal or in a crash, and is truncated after 150 steps.
    """

    action = luban.Continuous(thrust=(-THRUST, THRUST, 2))
    max_steps = 150
    fps = 1 / SECONDS
    canvas_size = (420, 420)
    train_options = {"steps": "4M", "hidden": (64, 64), "learning_rate": 0.004}  # noqa: RUF012

    mass: float = luban.setting(luban.Range(0.6, 1.6), low=0.2, high=5.0)
    wind_x: float = luban.setting(luban.Range(-3.0, 3.0), low=-5.0, high=5.0)
    wind_y: float = luban.setting(luban.Range(-3.0, 3.0), low=-5.0, high=5.0)
    obstacles: int = luban.setting(6, low=0, high=MOST_OBSTACLES)
    obstacle_speed: float = luban.setting(1.0, low=0.0, high=3.0)

    x: float = luban.observed(-HALF_FIELD, HALF_FIELD)
    y: float = luban.observed(-HALF_FIELD, HALF_FIELD)
    to_goal_x: float = luban.observed(-2 * HALF_FIELD, 2 * HALF_FIELD)
    to_goal_y: float = luban.observed(-2 * HALF_FIELD, 2 * HALF_FIELD)
    speed_x: float = luban.observed(-TOP_SPEED, TOP_SPEED)
    speed_y: float = luban.observed(-TOP_SPEED, TOP_SPEED)
    ranges: luban.Array[float] = luban.observed(0.0, SENSOR_RANGE, shape=SENSORS)
    closing: luban.Array[float] = luban.observed(-TOP_SPEED, TOP_SPEED, shape=SENSORS)

    traffic: luban.Array[Obstacle] = luban.array(MOST_OBSTACLES)

    arrived: float = luban.reward(10.0)
    crashed: float = luban.reward(-5.0)
    time: float = luban.reward(-0.02)

    def reset(self) -> None:
        self.x, self.y = -4.5, self.rng.uniform(-3.0, 3.0)
        self.to_goal_x, self.to_goal_y = 9.0, self.rng.uniform(-3.0, 3.0) - self.y
        for i in range(self.obstacles):
            obstacle = self.traffic[i]
            obstacle.x, obstacle.y = self.rng.uniform(-2.8, 2.8), self.rng.uniform(-LANES, LANES)
            obstacle.speed = self.obstacle_speed * self.rng.uniform(-1.0, 1.0)

    def step(self, action: Any) -> None:
        self.speed_x += SECONDS * (action.thrust[0] + DRAG * (self.wind_x - self.speed_x)) / self.mass
        self.speed_y += SECONDS * (action.thrust[1] + DRAG * (self.wind_y - self.speed_y)) / self.mass
        dx, dy = SECONDS * self.speed_x, SECONDS * self.speed_y
        self.x, self.y = self.x + dx, self.y + dy
        self.to_goal_x, self.to_goal_y = self.to_goal_x - dx, self.to_goal_y - dy
        crashed = max(abs(self.x), abs(self.y)) > HALF_FIELD
        for i in range(self.obstacles):
            obstacle = self.traffic[i]
            obstacle.y += SECONDS * obstacle.speed
            if abs(obstacle.y) > LANES and obstacle.y * obstacle.speed > 0:
                obstacle.speed = -obstacle.speed
            crashed |= (obstacle.x - self.x) ** 2 + (obstacle.y - self.y) ** 2 < (BODY + OBSTACLE) ** 2
        self.time = 1.0
        if crashed:
            self.crashed = 1.0
            self.finish(success=False)
        elif self.distance() < GOAL_RADIUS:
            self.arrived = 1.0
            self.finish(success=True)

    def distance(self) -> float:
        return math.hypot(self.to_goal_x, self.to_goal_y)

    def observe(self) -> None:
        self.ranges[:], self.closing[:] = SENSOR_RANGE, 0.0
        for i in range(self.obstacles):
            obstacle = self.traffic[i]
            dx, dy = obstacle.x - self.x, obstacle.y - self.y
            if dx**2 + dy**2 > (SENSOR_RANGE + BODY + OBSTACLE) ** 2:
                continue
            distance = max(math.sqrt(dx**2 + dy**2), 1e-9)
            cone = round(math.atan2(dy, dx) / CONE) % SENSORS
            if distance - BODY - OBSTACLE < self.ranges[cone]:
                self.ranges[cone] = distance - BODY - OBSTACLE
                self.closing[cone] = (dx * self.speed_x + dy * (self.speed_y - obstacle.speed)) / distance

    def potential(self) -> float:
        return -0.5 * self.distance()

    @luban.bot
    def baseline(self, action: Any) -> None:
        """A potential field on the same sensors: drawn to the goal, pushed off and round what is near.

        Its gains are the best of 24 sets.
        """
        pull = min(2.0, 3 * self.distance()) / max(self.distance(), 1e-9)
        wanted_x, wanted_y = pull * self.to_goal_x, pull * self.to_goal_y
        for cone in range(SENSORS):
            cos, sin = math.cos(cone * CONE), math.sin(cone * CONE)
            push = 4.0 * max(1 - (self.ranges[cone] - 0.3 * self.closing[cone]) / 0.6, 0.0)
            side = math.copysign(0.5, cos * self.to_goal_y - sin * self.to_goal_x)
            wanted_x, wanted_y = wanted_x - push * (cos + side * sin), wanted_y - push * (sin - side * cos)
        action.thrust[0] = min(max(DRAG * wanted_x + 6 * (wanted_x - self.speed_x), -THRUST), THRUST)
        action.thrust[1] = min(max(DRAG * wanted_y + 6 * (wanted_y - self.speed_y), -THRUST), THRUST)

    def controls(self, keys: "luban.Keys") -> list[float]:
        """The arrows thrust."""
        return [float(direction) for direction in keys.arrows]

    def draw(self, canvas: "luban.Canvas") -> None:
        canvas.view(-HALF_FIELD - 0.2, -HALF_FIELD - 0.2, HALF_FIELD + 0.2, HALF_FIELD + 0.2)
        canvas.rect(0, 0, 2 * HALF_FIELD, 2 * HALF_FIELD, "dark", stroke=2)
        for x in range(-4, 5, 2):
            for y in range(-4, 5, 2):
                canvas.arrow(x, y, x + 0.4 * self.wind_x, y + 0.4 * self.wind_y, "grey", alpha=0.5)
        for cone, gap in enumerate(self.ranges):
            color, alpha = ("yellow", 0.25) if gap < SENSOR_RANGE else ("white", 0.04)
            start = (cone - 0.47) * CONE
            canvas.sector(self.x, self.y, BODY + max(gap, 0), start, start + 0.94 * CONE, color, alpha=alpha)
        canvas.circle(self.x + self.to_goal_x, self.y + self.to_goal_y, GOAL_RADIUS, "green", stroke=3)
        for obstacle in list(self.traffic)[: self.obstacles]:
            canvas.circle(obstacle.x, obstacle.y, OBSTACLE, "red")
            canvas.arrow(obstacle.x, obstacle.y, obstacle.x, obstacle.y + obstacle.speed, "white", stroke=1.5)
        for dx, dy in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
            canvas.circle(self.x + 0.13 * dx, self.y + 0.13 * dy, 0.11, "cyan", stroke=1.5)
        canvas.circle(self.x, self.y, 0.1, "blue")
        canvas.caption(f" wind {math.hypot(self.wind_x, self.wind_y):.1f} m/s, mass {self.mass:.1f} kg")
