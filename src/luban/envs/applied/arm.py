"""A three-axis arm driven by voltages. Its lesson: continuous controls want a continuous action."""

import math
from typing import Any

import luban

SECONDS, LAG_SECONDS, TOP_SPEED = 0.05, 0.1, 1.5  # the speed in radians a second
UPPER_ARM, FOREARM = 0.5, 0.4  # metres
STILL_VOLTS, MAX_VOLTS = 5.0, 10.0
LIMITS = ((-1.6, 1.6), (-0.2, 1.8), (-2.5, -0.2))  # base, shoulder and elbow, in radians
DIGITS = (1, 3, 9)  # of a discrete action, in base 3
TOLERANCE, HOLDING_STEPS = 0.02, 20


def reach_and_height(shoulder: float, elbow: float) -> tuple[float, float]:
    return (
        UPPER_ARM * math.cos(shoulder) + FOREARM * math.cos(shoulder + elbow),
        UPPER_ARM * math.sin(shoulder) + FOREARM * math.sin(shoulder + elbow),
    )


class Joint(luban.Struct):
    angle: float = luban.observed(-2.5, 2.5)
    speed: float = luban.observed(-TOP_SPEED, TOP_SPEED)
    volts: float = STILL_VOLTS


class Arm(luban.Env):
    """Bring the tip to a target and hold it there.

    Observation: each joint's angle and speed, then the target's offset from the tip (sideways, outward and
    upward) twice: over the whole workspace, and over the last 10 cm.
    Action: three numbers in [-1, 1], which become 0 to 10 V. Each drive follows its voltage with a lag, and
    rests at 5 V. With `discrete`, one of 27 choices sets each drive to 0, 5 or 10 V.
    Reward: closeness, which rises steeply over the last centimetres, less the strain of changing speed.
    Truncated after 60 steps. It is a success if the tip stays within 2 cm for the last 20.
    """

    discrete: bool = luban.constant(False)
    action = staticmethod(
        lambda env: luban.Discrete(27) if env.discrete else luban.Continuous(volts=(0.0, MAX_VOLTS, 3))
    )
    max_steps = 60
    fps = 1 / SECONDS
    train_options = {"steps": "3M", "hidden": (32, 32), "gamma": 0.9, "learning_rate": 0.008}  # noqa: RUF012

    joints: luban.Array[Joint] = luban.array(3)
    offset: luban.Array[float] = luban.observed(-1.0, 1.0, shape=3)
    fine_offset: luban.Array[float] = luban.observed(-0.1, 0.1, shape=3)

    bearing: float  # the target, in cylindrical coordinates
    reach: float
    height: float
    held: int
    error_mm: float = luban.metric()  # both are means over the last 20 steps
    chatter_volts: float = luban.metric()

    closeness: float = luban.reward(0.5)
    strain: float = luban.reward(-0.05)

    def reset(self) -> None:
        for axis in range(3):
            self.joints[axis].angle = self.random_angle(axis)
        self.bearing = self.random_angle(0)
        self.reach, self.height = reach_and_height(self.random_angle(1), self.random_angle(2))
        self.measure()

    def random_angle(self, axis: int) -> float:
        low, high = LIMITS[axis]
        return low + (high - low) * self.rng.uniform(0.2, 0.8)

    def step(self, action: Any) -> None:
        chatter = 0.0
        for axis in range(3):
            volts = STILL_VOLTS * (action // DIGITS[axis] % 3) if self.discrete else action.volts[axis]
            chatter += abs(volts - self.joints[axis].volts) / 3
            self.drive(self.joints[axis], volts, *LIMITS[axis])
        distance = self.measure()
        self.closeness = TOLERANCE / (TOLERANCE + distance) - distance
        self.held = self.held + 1 if distance < TOLERANCE else 0
        self.is_success = self.held >= HOLDING_STEPS
        if self.steps >= self.max_steps - HOLDING_STEPS:
            self.error_mm += 1000 * distance / HOLDING_STEPS
            self.chatter_volts += chatter / HOLDING_STEPS

    def drive(self, joint: Joint, volts: float, low: float, high: float) -> None:
        change = (TOP_SPEED * (volts / STILL_VOLTS - 1) - joint.speed) * SECONDS / LAG_SECONDS
        free = joint.angle + (joint.speed + change) * SECONDS
        joint.volts, joint.angle = volts, min(max(free, low), high)
        joint.speed = joint.speed + change if joint.angle == free else 0.0
        self.strain += change**2

    def measure(self) -> float:
        """Set the offsets, in the frame that turns with the base, and return the distance."""
        reach, height = reach_and_height(self.joints[1].angle, self.joints[2].angle)
        turn = self.bearing - self.joints[0].angle
        offset = self.reach * math.sin(turn), self.reach * math.cos(turn) - reach, self.height - height
        for axis in range(3):
            self.offset[axis] = self.fine_offset[axis] = offset[axis]
        return math.hypot(*offset)

    @luban.bot
    def baseline(self, action: Any = None) -> int | None:
        """Exact inverse kinematics, and a damped servo on each joint."""
        cos = (self.reach**2 + self.height**2 - UPPER_ARM**2 - FOREARM**2) / (2 * UPPER_ARM * FOREARM)
        elbow = -math.acos(min(max(cos, -1.0), 1.0))
        droop = math.atan2(FOREARM * math.sin(elbow), UPPER_ARM + FOREARM * math.cos(elbow))
        wanted = self.bearing, math.atan2(self.height, self.reach) - droop, elbow
        choice = 0
        for axis in range(3):
            speed = 10 * (wanted[axis] - self.joints[axis].angle) - 0.5 * self.joints[axis].speed
            level = 1 + min(max(speed / TOP_SPEED, -1.0), 1.0)
            if self.discrete:
                choice += round(level) * DIGITS[axis]
            else:
                action.volts[axis] = STILL_VOLTS * level
        return choice if self.discrete else None

    def controls(self, keys: "luban.Keys") -> Any:
        """Left and right turn the base, up and down the shoulder, and Q and E the elbow."""
        moves = (-keys.arrows[0], keys.arrows[1], ("e" in keys) - ("q" in keys))
        if self.discrete:
            return sum((move + 1) * 3**axis for axis, move in enumerate(moves))
        return [0.4 * move for move in moves]

    def draw(self, canvas: "luban.Canvas") -> None:
        def seen(bearing: float, reach: float, height: float) -> tuple[float, float]:
            ahead, left = reach * math.cos(bearing), reach * math.sin(bearing)
            return 0.9 * ahead - 0.45 * left, height + 0.18 * ahead + 0.35 * left

        canvas.view(-0.95, -0.8, 1.55, 1.05)
        base, shoulder, elbow = (joint.angle for joint in self.joints)
        floor, tip = -0.35, reach_and_height(shoulder, elbow)
        canvas.polygon([seen(math.tau * k / 60, 0.9, floor) for k in range(60)], "dark")
        canvas.line(0, floor, *seen(base, tip[0], floor), "black", stroke=6, alpha=0.6)
        target = seen(self.bearing, self.reach, self.height)
        canvas.line(*target, *seen(self.bearing, self.reach, floor), "green", stroke=1)
        canvas.line(0, floor, 0, 0, "grey", stroke=16)
        bend = seen(base, UPPER_ARM * math.cos(shoulder), UPPER_ARM * math.sin(shoulder))
        canvas.line(0, 0, *bend, "orange", stroke=11)
        canvas.line(*bend, *seen(base, *tip), "orange", stroke=7)
        for (x, y), radius in (((0, 0), 0.05), (bend, 0.038), (seen(base, *tip), 0.02)):
            canvas.circle(x, y, radius, "white")
        canvas.circle(*target, 0.04, "green" if self.held else "red", stroke=2)
        for axis, name in enumerate(("base", "shoulder", "elbow")):
            volts = self.joints[axis].volts
            canvas.text(1.0, 0.85 - 0.22 * axis, f"{name} {volts:.1f} V", size=12, align="left")
            canvas.bar(1.25, 0.76 - 0.22 * axis, 0.5, 0.04, volts / MAX_VOLTS, "cyan")
        canvas.caption(f"{1000 * math.hypot(*self.offset):.0f} mm off")
