"""Three rungs on aiming a bolt that takes time to arrive."""

import math
from typing import ClassVar

import luban
from luban.envs.moba.aim import DIRECTIONS, SECTOR
from luban.envs.moba.art import GRASS, KERB, ROAD, Stage
from luban.envs.moba.units import MARKSMAN, SECOND, Bolt, Unit, length

ARENA = 11.0  # the target turns back when it is further out than this
BOLT_SPEED, BOLT_STEPS, HIT_RADIUS = 2.2, 6, 1.5
TOP_SPEED = 1.5
BOUND = ARENA + TOP_SPEED
BLINK_RANGE = 5.0
HOLD = DIRECTIONS


def sector_of(x: float, z: float) -> int:
    return math.floor(math.atan2(z, x) / SECTOR) % DIRECTIONS


def run(x: float, z: float, vx: float, vz: float) -> tuple[float, float, float, float]:
    """A target's position and velocity one step later."""
    x, z = x + vx, z + vz
    turn = -1.0 if length(x, z) > ARENA and x * vx + z * vz > 0.0 else 1.0
    return x, z, turn * vx, turn * vz


class AimLead(luban.Env):
    """Hit a fast target with a slow bolt, by aiming where it will be.

    Observation: the target's position and velocity, a ready flag, and the position of the bolt.
    Action a fires along the bearing 2π(a + 0.5)/16. It does nothing while a bolt is in the air.
    Reward: +1 for a hit, which brings a new target, and -0.1 for a bolt that runs out.
    Truncated after 60 steps.
    """

    action = luban.Discrete(DIRECTIONS)
    max_steps = 60
    fps = SECOND / 2
    canvas_size = (440, 440)
    # A shot is settled within six steps, and every direction must stay in use.
    train_options: ClassVar = {"steps": "10M", "gamma": 0.8, "entropy": 0.08, "entropy_floor": 0.6}

    speed: float = luban.setting(1.1, low=0.0, high=TOP_SPEED)
    hide_velocity: bool = luban.setting(False)

    x: float = luban.observed(-BOUND, BOUND)
    z: float = luban.observed(-BOUND, BOUND)
    speed_x: float = luban.observed(-TOP_SPEED, TOP_SPEED)
    speed_z: float = luban.observed(-TOP_SPEED, TOP_SPEED)
    ready: bool = luban.observed()
    bolt_x: float = luban.observed(-BOUND, BOUND)
    bolt_z: float = luban.observed(-BOUND, BOUND)

    target: Unit
    bolt: Bolt
    hits: int = luban.metric()
    shots: int = luban.metric()

    score: float = luban.reward(1.0)
    miss: float = luban.reward(-0.1)

    def reset(self) -> None:
        self.place_target()

    def place_target(self) -> None:
        """It starts out running across the line of fire."""
        bearing, distance = self.rng.uniform(0, math.tau), self.rng.uniform(4.0, 9.0)
        heading = bearing + math.pi * (self.rng.integers(2) + 0.5) + self.rng.uniform(-0.6, 0.6)
        self.target.enter(MARKSMAN, distance * math.cos(bearing), distance * math.sin(bearing))
        self.target.vx, self.target.vz = self.speed * math.cos(heading), self.speed * math.sin(heading)

    def step(self, action: int) -> None:
        if self.can_fire() and action != HOLD:
            self.fire((action + 0.5) * SECTOR)
        self.move_target()
        if not self.bolt.left:
            return
        if self.bolt.touches(self.target, HIT_RADIUS):
            self.score = 1.0
            self.hits += 1
            self.bolt.clear()
            self.place_target()
        elif self.bolt.left == 1:
            self.miss = 1.0
            self.bolt.clear()
        else:
            self.bolt.fly()

    def can_fire(self) -> bool:
        return self.bolt.left == 0

    def fire(self, bearing: float) -> None:
        self.shots += 1
        self.bolt.launch(0.0, 0.0, math.cos(bearing), math.sin(bearing), BOLT_SPEED, BOLT_STEPS)

    def move_target(self) -> None:
        target = self.target
        target.x, target.z, target.vx, target.vz = run(target.x, target.z, target.vx, target.vz)

    def observe(self) -> None:
        self.x, self.z, self.ready = self.target.x, self.target.z, self.can_fire()
        self.speed_x = 0.0 if self.hide_velocity else self.target.vx
        self.speed_z = 0.0 if self.hide_velocity else self.target.vz
        self.bolt_x, self.bolt_z = self.bolt.x, self.bolt.z

    def intercept(self) -> tuple[int, int]:
        """The direction in which a bolt fired now passes closest to the target, and its steps of flight."""
        x, z, vx, vz = self.target.x, self.target.z, self.target.vx, self.target.vz
        best, flight, least = 0, BOLT_STEPS, math.inf
        for steps in range(1, BOLT_STEPS + 1):
            x, z, vx, vz = run(x, z, vx, vz)
            sector = sector_of(x, z)
            cos, sin = math.cos((sector + 0.5) * SECTOR), math.sin((sector + 0.5) * SECTOR)
            along = min(max(x * cos + z * sin, (steps - 1) * BOLT_SPEED), steps * BOLT_SPEED)
            miss = length(x - along * cos, z - along * sin)
            if miss < least and least > HIT_RADIUS:
                best, flight, least = sector, steps, miss
        return best, flight

    @luban.bot
    def expert(self) -> int:
        return self.intercept()[0]

    @luban.bot
    def direct(self) -> int:
        """Aims at where the target is now."""
        return sector_of(self.target.x, self.target.z)

    def controls(self, keys: "luban.Keys") -> int | None:
        """Click to fire toward the pointer. The target waits for you."""
        return sector_of(*keys.mouse) if "left click" in keys or not self.can_fire() else None

    def draw(self, canvas: "luban.Canvas") -> None:
        stage, target = Stage(canvas, 0.0, 2 * BOUND + 3, z=0.8), self.target
        canvas.background(GRASS)
        canvas.circle(0, 0, BOUND + 0.5, KERB)
        canvas.circle(0, 0, BOUND, ROAD)
        for edge in range(DIRECTIONS):
            canvas.line(
                0, 0, BOUND * math.cos(edge * SECTOR), BOUND * math.sin(edge * SECTOR), KERB, stroke=1
            )
        canvas.circle(target.x, target.z, HIT_RADIUS, "red", alpha=0.25)
        if not self.hide_velocity:
            canvas.arrow(target.x, target.z, target.x + 3 * target.vx, target.z + 3 * target.vz, "orange")
        stage.fighter(target, 1, math.atan2(target.vz, target.vx))
        canvas.circle(0, 0, 0.85, "blue")
        canvas.circle(0, 0, 0.85, "yellow" if self.can_fire() else "dark", stroke=2)
        stage.bolt(self.bolt, 0.45, "cyan")
        self.draw_score(stage)

    def draw_score(self, stage: Stage) -> None:
        stage.banner(f"{self.hits} hits from {self.shots} shots")


class AimFlash(AimLead):
    """AimLead with a target that blinks 5 m in a random direction, whether or not a bolt is in the air."""

    train_options: ClassVar = AimLead.train_options | {"steps": "24M", "optimiser": "muon", "overlap": True}

    blink_chance: float = luban.setting(0.1, low=0.0, high=1.0)  # in each step
    blinks: int = luban.metric()

    def move_target(self) -> None:
        super().move_target()
        if self.rng.random() < self.blink_chance:
            target, angle = self.target, self.rng.uniform(0, math.tau)
            x, z = target.x + BLINK_RANGE * math.cos(angle), target.z + BLINK_RANGE * math.sin(angle)
            shrink = ARENA / max(length(x, z), ARENA)
            target.x, target.z = shrink * x, shrink * z
            self.blinks += 1


class AimAmmo(AimFlash):
    """AimFlash with few bolts and a cooldown, so that it pays to wait for a close target.

    Observation: as in AimLead, then the bolts left, the cooldown and the steps left.
    Action 16 holds fire, and is the only legal one while the gun is not ready.
    Ends when the last bolt is spent or the 150 steps are up.
    """

    action = luban.Discrete(DIRECTIONS + 1, fallback=HOLD)
    max_steps = 150
    train_options: ClassVar = {"steps": "8M"}

    magazine: int = luban.setting(5, low=1, high=10)
    reload_steps: int = luban.setting(8, low=0, high=2 * SECOND)

    ammo: int = luban.observed(0, 10)
    cooldown: int = luban.observed(0, 2 * SECOND)
    steps_left: int = luban.observed(0, max_steps, default=max_steps)

    def reset(self) -> None:
        super().reset()
        self.ammo = self.magazine

    def step(self, action: int) -> None:
        super().step(action)
        self.cooldown, self.steps_left = max(self.cooldown - 1, 0), self.steps_left - 1
        if self.steps_left == 0 or (self.ammo == 0 and not self.bolt.left):
            self.finish()

    def can_fire(self) -> bool:
        return self.bolt.left == 0 and self.cooldown == 0 and self.ammo > 0

    def fire(self, bearing: float) -> None:
        super().fire(bearing)
        self.ammo, self.cooldown = self.ammo - 1, self.reload_steps

    def legal(self, mask: luban.Array[bool]) -> None:
        for direction in range(DIRECTIONS):
            mask[direction] = self.can_fire()

    @luban.bot
    def expert(self) -> int:
        """Takes only short shots, and longer ones as the time for each bolt runs out."""
        direction, flight = self.intercept()
        spare = self.steps_left / max(self.ammo, 1) - self.reload_steps
        return direction if flight <= 2 or (flight == 3 and spare < 12) or spare < 2 else HOLD

    @luban.bot
    def eager(self) -> int:
        """Leads the target, and never waits."""
        return self.intercept()[0]

    def controls(self, keys: "luban.Keys") -> int:
        """Click to fire toward the pointer."""
        return sector_of(*keys.mouse) if "left click" in keys and self.can_fire() else HOLD

    def draw_score(self, stage: Stage) -> None:
        stage.banner(f"{self.hits} hits from {self.shots} shots, {self.steps_left} steps left")
        waiting = self.cooldown / max(self.reload_steps, 1) if self.ammo else 1.0
        stage.hud_button(26, stage.canvas.size[1] - 26, str(self.ammo), waiting, "cyan")
