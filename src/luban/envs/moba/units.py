"""The pieces of every rung: units that walk and fight, and bolts that fly straight.

Lengths are in metres and times in steps, of which ten make a second. The ground's axes are x and z.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import luban

SECOND = 10
NOBODY = -1
LONG_AGO = -10_000


class Kind(IntEnum):
    HERO = 0
    MELEE = 1
    RANGED = 2
    TOWER = 3
    CRYSTAL = 4


class Stats(NamedTuple):
    kind: Kind
    hp: int
    damage: int
    reach: float
    speed: float
    period: int  # from one attack to the next
    swing: int  # the wind-up, during which the unit stands still
    shot_speed: float


MARKSMAN = Stats(Kind.HERO, hp=1000, damage=64, reach=6.5, speed=0.4, period=8, swing=2, shot_speed=1.5)
SOLDIER = Stats(Kind.MELEE, hp=300, damage=18, reach=2.2, speed=0.3, period=10, swing=2, shot_speed=9.0)
ARCHER = Stats(Kind.RANGED, hp=200, damage=28, reach=5.0, speed=0.3, period=15, swing=2, shot_speed=1.0)
TOWER = Stats(Kind.TOWER, hp=4000, damage=130, reach=8.5, speed=0.0, period=10, swing=1, shot_speed=1.5)
CRYSTAL = Stats(Kind.CRYSTAL, hp=3000, damage=110, reach=8.0, speed=0.0, period=10, swing=1, shot_speed=1.5)


def length(x: float, z: float) -> float:
    return math.sqrt(x * x + z * z)


def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


class Unit(luban.Struct):
    """A hero, minion or structure. An attack is a wind-up, then a shot that follows its victim and lands."""

    alive: bool
    fortified: bool  # a structure with no enemy minion in reach
    x: float
    z: float
    vx: float  # this step's walk
    vz: float
    hp: int
    target: int = NOBODY
    cooldown: int
    windup: int
    flight: int  # until its shot lands; no unit has two in the air
    incoming: int  # the damage of the shots that are flying at it
    gap: float  # a minion's distance from the enemy hero

    kind: Kind
    max_hp: int
    damage: int
    reach: float
    speed: float
    period: int
    swing: int
    shot_speed: float

    victim: int = NOBODY
    blow: int
    flight_time: int
    frailty: float = 1.0  # multiplies the damage of attacks on it
    heat: int  # a structure's shots in a row at a hero
    hurt_at: int = LONG_AGO
    struck_at: int = LONG_AGO  # when the enemy hero last hurt it

    @property
    def health(self) -> float:
        return self.hp / self.max_hp

    @property
    def is_minion(self) -> bool:
        return self.kind == Kind.MELEE or self.kind == Kind.RANGED

    @property
    def is_structure(self) -> bool:
        return self.kind == Kind.TOWER or self.kind == Kind.CRYSTAL

    def enter(self, stats: Stats, x: float, z: float) -> None:
        self.clear()
        self.alive, self.kind, self.x, self.z = True, stats.kind, x, z
        self.hp, self.max_hp, self.damage, self.reach = stats.hp, stats.hp, stats.damage, stats.reach
        self.speed, self.period, self.swing = stats.speed, stats.period, stats.swing
        self.shot_speed = stats.shot_speed

    def distance(self, other: "Unit") -> float:
        return length(other.x - self.x, other.z - self.z)

    def within(self, other: "Unit", metres: float) -> bool:
        dx, dz = other.x - self.x, other.z - self.z
        return dx * dx + dz * dz <= metres * metres

    def reaches(self, other: "Unit") -> bool:
        return self.within(other, self.reach)

    def flight_to(self, other: "Unit") -> int:
        return int(self.distance(other) / self.shot_speed) + 1

    def next_landing(self, other: "Unit") -> int:
        """In how many steps its next shot that is not yet flying would land, if it attacks when it can."""
        return (self.windup or self.cooldown + self.swing) + self.flight_to(other)

    def stand(self) -> None:
        self.vx, self.vz = 0.0, 0.0

    def walk(self, dx: float, dz: float) -> None:
        """Go at full speed in a direction for this step, unless winding up."""
        pace = 0.0 if self.windup else self.speed / max(length(dx, dz), 1e-9)
        self.vx, self.vz = dx * pace, dz * pace

    def hurt(self, damage: int, now: int, by_hero: bool) -> None:
        self.hp -= damage
        self.hurt_at = now
        if by_hero:
            self.struck_at = now


class Bolt(luban.Struct):
    """An aimed shot. It flies straight, so it can be led and dodged."""

    left: int  # steps of flight; zero when there is no bolt
    x: float
    z: float
    heading_x: float
    heading_z: float
    speed: float

    def launch(self, x: float, z: float, dx: float, dz: float, speed: float, steps: int) -> None:
        size = max(length(dx, dz), 1e-9)
        self.x, self.z, self.heading_x, self.heading_z = x, z, dx / size, dz / size
        self.speed, self.left = speed, steps

    def along(self, unit: Unit) -> float:
        """How far ahead of the bolt the unit is."""
        return (unit.x - self.x) * self.heading_x + (unit.z - self.z) * self.heading_z

    def across(self, unit: Unit) -> float:
        """How far to the left of the bolt's path the unit is."""
        return (unit.z - self.z) * self.heading_x - (unit.x - self.x) * self.heading_z

    def touches(self, unit: Unit, radius: float) -> bool:
        """Whether this step's flight passes within `radius` of the unit."""
        along, across = self.along(unit), self.across(unit)
        beyond = along - clamp(along, 0.0, self.speed)
        return beyond * beyond + across * across <= radius * radius

    def fly(self) -> None:
        self.x += self.heading_x * self.speed
        self.z += self.heading_z * self.speed
        self.left -= 1
