"""Find a way among walls. Its lesson: what touching a wall should cost."""

import enum
import math

import luban

WIDTH, HEIGHT = 9.0, 6.0  # metres
WALL_XS, HALF_WALL, HALF_DOORWAY = (3.0, 6.0), 0.1, 0.6
BODY, STRIDE, GOAL_RADIUS, NEAR = 0.2, 0.25, 0.35, 0.6
MOVES = [(0.0, 0.0)] + [
    (STRIDE * math.cos(k * math.pi / 4), STRIDE * math.sin(k * math.pi / 4)) for k in range(8)
]


class Walls(enum.IntEnum):
    BLOCK = 0  # a move into a wall does nothing, and costs 0.2
    PENALISE = 1  # as above, and each step within 0.6 m of a wall costs 5
    KILL = 2  # a move into a wall also costs 5 and ends the episode


class Room(luban.Env):
    """Cross three rooms, through two doorways that move from episode to episode.

    Observation: the position, the offset to the goal, how far above each doorway is, and a close-up of
    the offset to the next doorway or the goal.
    Action 0 stands still, and 1 to 8 step east, north-east and so on.
    Reward: +10 at the goal and -0.02 a step, less what `walls` charges, shaped by the length of the route.
    Ends at the goal, and is truncated after 150 steps.
    """

    action = luban.Discrete(len(MOVES))
    max_steps = 150
    fps = 12
    # A policy that draws its actions cannot press into a wall for ever.
    train_options = {  # noqa: RUF012
        "steps": "5M",
        "gamma": 0.97,
        "learning_rate": 0.006,
        "entropy_floor": 0,
        "stochastic": True,
    }

    walls: Walls = luban.setting(Walls.BLOCK)

    x: float = luban.observed(0.0, WIDTH)
    y: float = luban.observed(0.0, HEIGHT)
    to_goal_x: float = luban.observed(-WIDTH, WIDTH)
    to_goal_y: float = luban.observed(-HEIGHT, HEIGHT)
    to_doorway: luban.Array[float] = luban.observed(-HEIGHT, HEIGHT, shape=2)
    next_x: float = luban.observed(-1.5, 1.5)
    next_y: float = luban.observed(-1.5, 1.5)

    bumps: int = luban.metric()
    walked: float = luban.metric()

    arrived: float = luban.reward(10.0)
    bump: float = luban.reward(-0.2)
    wall: float = luban.reward(-5.0)
    time: float = luban.reward(-0.02)

    def reset(self) -> None:
        self.x, self.y = self.rng.uniform(1.0, 2.0), self.rng.uniform(1.0, HEIGHT - 1)
        self.to_goal_x = self.rng.uniform(WIDTH - 2, WIDTH - 1) - self.x
        self.to_goal_y = self.rng.uniform(1.0, HEIGHT - 1) - self.y
        for wall in range(2):
            self.to_doorway[wall] = self.rng.uniform(1.0, HEIGHT - 1) - self.y

    def step(self, action: int) -> None:
        dx, dy = MOVES[action]
        blocked = self.clearance(dx, dy) < 0
        if blocked:
            self.bump = 1.0
            self.bumps += 1
        else:
            self.move(dx, dy)
        self.time = 1.0
        if self.walls == Walls.PENALISE and self.clearance(0.0, 0.0) < NEAR:
            self.wall = 1.0
        if self.walls == Walls.KILL and blocked:
            self.wall = 1.0
            self.finish(success=False)
        elif math.hypot(self.to_goal_x, self.to_goal_y) < GOAL_RADIUS:
            self.arrived = 1.0
            self.finish(success=True)

    def move(self, dx: float, dy: float) -> None:
        self.x, self.y = self.x + dx, self.y + dy
        self.to_goal_x, self.to_goal_y = self.to_goal_x - dx, self.to_goal_y - dy
        for wall in range(2):
            self.to_doorway[wall] -= dy
        self.walked += math.hypot(dx, dy)

    def observe(self) -> None:
        self.next_x, self.next_y = self.to_goal_x, self.to_goal_y
        for wall in (1, 0):
            if self.x < WALL_XS[wall] + HALF_WALL + BODY:
                self.next_x, self.next_y = WALL_XS[wall] - self.x, self.to_doorway[wall]

    def clearance(self, dx: float, dy: float) -> float:
        """The gap between the body and the nearest wall, after a move."""
        x, y = self.x + dx, self.y + dy
        gap = min(x, WIDTH - x, y, HEIGHT - y)
        for wall in range(2):
            inside = max(HALF_DOORWAY - abs(self.to_doorway[wall] - dy), 0.0)
            gap = min(gap, math.hypot(max(abs(x - WALL_XS[wall]) - HALF_WALL, 0.0), inside))
        return gap - BODY

    def route(self, dx: float, dy: float) -> float:
        """The length of the way to the goal through the middle of each doorway ahead, after a move."""
        length = 0.0
        for wall in range(2):
            if self.x + dx < WALL_XS[wall]:
                length += math.hypot(WALL_XS[wall] - self.x - dx, self.to_doorway[wall] - dy)
                dx, dy = WALL_XS[wall] - self.x, self.to_doorway[wall]
        return length + math.hypot(self.to_goal_x - dx, self.to_goal_y - dy)

    def potential(self) -> float:
        return -0.5 * self.route(0.0, 0.0)

    @luban.bot
    def baseline(self) -> int:
        """The free step that shortens the route most."""
        best, shortest = 0, math.inf
        for move in range(1, len(MOVES)):
            dx, dy = MOVES[move]
            if self.clearance(dx, dy) >= 0 and self.route(dx, dy) < shortest:
                best, shortest = move, self.route(dx, dy)
        return best

    def controls(self, keys: "luban.Keys") -> int:
        """The arrows walk."""
        right, up = keys.arrows
        return 1 + round(math.atan2(up, right) / (math.pi / 4)) % 8 if right or up else 0

    def draw(self, canvas: "luban.Canvas") -> None:
        canvas.view(-0.3, -0.3, WIDTH + 0.3, HEIGHT + 0.8)
        canvas.rect(WIDTH / 2, HEIGHT / 2, WIDTH + 4 * HALF_WALL, HEIGHT + 4 * HALF_WALL, "grey")
        canvas.rect(WIDTH / 2, HEIGHT / 2, WIDTH, HEIGHT, "dark")
        for x, offset in zip(WALL_XS, self.to_doorway, strict=True):
            middle = self.y + offset
            for low, high in ((0, middle - HALF_DOORWAY), (middle + HALF_DOORWAY, HEIGHT)):
                canvas.rect(x, (low + high) / 2, 2 * HALF_WALL, high - low, "grey")
        canvas.circle(self.x + self.to_goal_x, self.y + self.to_goal_y, GOAL_RADIUS, "green", stroke=3)
        if self.walls == Walls.PENALISE:
            too_near = self.clearance(0.0, 0.0) < NEAR
            canvas.circle(self.x, self.y, BODY + NEAR, "red" if too_near else "white", alpha=0.25)
        canvas.circle(self.x, self.y, BODY, "blue")
        canvas.caption(f"step {self.steps}, {self.bumps} bumps")
