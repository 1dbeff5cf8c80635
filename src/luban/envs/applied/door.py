"""A task in four stages. Its lesson: four ways to pay for it."""

import enum
import math
from typing import Any

import luban

HALF_WIDTH, DEPTH, BODY = 3.0, 5.0, 0.25  # metres; the door is in the wall at y = 0
DOOR_WIDTH, HANDLE_X, REACH = 1.0, 0.35, 0.25
STRIDE, TWIST, SPRING, SWING = 0.15, 0.2, 0.05, 0.15  # the most that a step changes
UNLATCHED = 0.9


class Pay(enum.IntEnum):
    SPARSE = 0  # only for the open door
    MILESTONES = 1  # also for each stage, once
    POTENTIAL = 2  # also for progress, which is taken back when it is undone
    FARMABLE = 3  # also for each stage, every time that it is reached


class Door(luban.Env):
    """Walk up to a door, take the handle, turn it against its spring, and push the door open.

    Observation: the offset to the handle, how far handle and door are turned, and the stage now and at best.
    Action: a walking velocity and a twist of the hand. Walking at the unlatched door pushes it.
    Reward: +10 for the open door and -0.02 a step, plus what `pay` adds.
    Ends when the door is open, and is truncated after 150 steps.
    """

    action = luban.Continuous(right=(-1.0, 1.0), ahead=(-1.0, 1.0), twist=(-1.0, 1.0))
    max_steps = 150
    fps = 10
    train_options = {"steps": "1M", "hidden": (32, 32), "learning_rate": 0.006}  # noqa: RUF012

    pay: Pay = luban.setting(Pay.POTENTIAL)

    aside: float = luban.observed(-HALF_WIDTH - HANDLE_X, HALF_WIDTH)  # of the handle
    away: float = luban.observed(0.0, DEPTH)  # from standing against the door
    handle: float = luban.observed(0.0, 1.0)
    swing: float = luban.observed(0.0, 1.0)
    stage: int = luban.observed(0, 3)  # 1 near, 2 touching, 3 unlatched
    best_stage: int = luban.observed(0, 3)  # it decides what is still to be paid, so the agent must see it

    opened: float = luban.reward(10.0)
    milestone: float = luban.reward(1.0)
    time: float = luban.reward(-0.02)

    def reset(self) -> None:
        self.aside, self.away = self.rng.uniform(-2.5, 2.0), self.rng.uniform(2.0, 4.0)

    def step(self, action: Any) -> None:
        stride = STRIDE / max(math.hypot(action.right, action.ahead), 1.0)
        if self.stage == 3:
            self.swing = min(max(self.swing + SWING * action.ahead, 0.0), 1.0)
        if self.swing == 0:
            x = min(max(HANDLE_X + self.aside + stride * action.right, BODY - HALF_WIDTH), HALF_WIDTH - BODY)
            self.aside = x - HANDLE_X
            self.away = min(max(self.away - stride * action.ahead, 0.0), DEPTH - 2 * BODY)
        touching = self.distance() < REACH
        self.handle = min(
            max(self.handle - SPRING + (TWIST * action.twist if touching else -TWIST), 0.0), 1.0
        )

        before = self.stage
        unlatched = touching and (self.handle >= UNLATCHED or self.swing > 0)
        self.stage = (self.distance() < 1.0) + touching + unlatched
        if self.pay == Pay.MILESTONES:
            self.milestone = max(self.stage - self.best_stage, 0)
        elif self.pay == Pay.FARMABLE:
            self.milestone = max(self.stage - before, 0)
        self.best_stage = max(self.best_stage, self.stage)
        self.time = 1.0
        if self.swing == 1:
            self.opened = 1.0
            self.finish(success=True)

    def distance(self) -> float:
        return math.hypot(self.aside, self.away)

    def potential(self) -> float:
        if self.pay != Pay.POTENTIAL:
            return 0.0
        handle = 1.0 if self.swing > 0 else self.handle
        return -self.distance() - (1 - handle) - (1 - self.swing)

    @luban.bot
    def baseline(self, action: Any) -> None:
        """Walks straight to the handle, twisting all the while, and pushes once it gives."""
        scale = max(self.distance(), STRIDE)
        action.right = -self.aside / scale
        action.ahead = 1.0 if self.stage == 3 else self.away / scale
        action.twist = 1.0

    def controls(self, keys: "luban.Keys") -> list[float]:
        """The arrows walk and push, and space turns the handle."""
        return [*keys.arrows, float("space" in keys)]

    def draw(self, canvas: "luban.Canvas") -> None:
        canvas.view(-HALF_WIDTH - 0.3, -DEPTH - 0.3, HALF_WIDTH + 2.3, 1.2)
        canvas.rect(0, -DEPTH / 2, 2 * HALF_WIDTH, DEPTH, "dark")
        hinge, angle = -DOOR_WIDTH / 2, self.swing * math.radians(80)
        corners = [(HALF_WIDTH, 0), (HALF_WIDTH, -DEPTH), (-HALF_WIDTH, -DEPTH), (-HALF_WIDTH, 0)]
        canvas.path([(-hinge, 0), *corners, (hinge, 0)], "grey", stroke=5)
        canvas.sector(hinge, 0, DOOR_WIDTH, 0, math.radians(80), "grey", stroke=1, alpha=0.5)
        cos, sin = math.cos(angle), math.sin(angle)
        canvas.line(hinge, 0, hinge + DOOR_WIDTH * cos, DOOR_WIDTH * sin, "brown", stroke=7)
        grip = hinge + (HANDLE_X - hinge) * cos + 0.1 * sin, (HANDLE_X - hinge) * sin - 0.1 * cos
        x, y = HANDLE_X + self.aside, -BODY - 0.1 - self.away + 0.5 * self.swing
        if self.stage >= 2:
            canvas.line(x, y, *grip, "blue", stroke=4)
        canvas.circle(x, y, BODY, "blue")
        canvas.circle(*grip, 0.08, "green" if self.stage == 3 else "yellow")
        done = (1 - self.distance() / DEPTH, float(self.stage >= 2), self.handle, self.swing)
        for row, (name, fraction) in enumerate(zip(("walk", "touch", "turn", "push"), done, strict=True)):
            canvas.text(HALF_WIDTH + 0.4, -0.3 - 1.1 * row, name, align="left")
            canvas.bar(HALF_WIDTH + 1.2, -0.7 - 1.1 * row, 1.6, 0.2, fraction)
        canvas.caption(f"step {self.steps}")
