"""How the ladder looks: a lane seen from above, its units, and gauges laid over the picture."""

import math
from typing import TYPE_CHECKING

from luban.envs.moba.battle import CAMP, HALF_LENGTH, HALF_WIDTH, Battle, forward
from luban.envs.moba.units import NOBODY, Bolt, Kind, Unit

if TYPE_CHECKING:
    from luban import Canvas

COLORS, LIGHTS, SHADES = ("#4c9be8", "#e8604c"), ("#bfe0ff", "#ffc9b8"), ("#23507e", "#7e2c23")
GRASS, ROAD, KERB, INK, GOLD = "#1d3526", "#4d4a3e", "#34352d", "#0c0e12", "#f2ce4b"
TREES = ("#24472e", "#2b5535", "#1a2e20")


class Stage:
    """A camera on the lane. Its `hud_` methods take pixels from the picture's top left corner."""

    def __init__(self, canvas: "Canvas", x: float, width: float, z: float = 0.0) -> None:
        self.canvas, self.metre = canvas, canvas.size[0] / width
        height = canvas.size[1] / self.metre
        self.left, self.right, self.top = x - width / 2, x + width / 2, z + height / 2
        canvas.view(self.left, self.top - height, self.right, self.top)

    def at(self, column: float, row: float) -> tuple[float, float]:
        return self.left + column / self.metre, self.top - row / self.metre

    def hud_rect(
        self, column: float, row: float, width: float, height: float, color: str, alpha: float = 1
    ) -> None:
        self.canvas.rect(*self.at(column, row), width / self.metre, height / self.metre, color, alpha=alpha)

    def hud_text(self, column: float, row: float, text: object, color: str = "white", size: int = 13) -> None:
        self.canvas.text(*self.at(column, row), text, color, size=size)

    def hud_bar(
        self, column: float, row: float, width: float, height: float, share: float, color: str
    ) -> None:
        self.canvas.bar(*self.at(column, row), width / self.metre, height / self.metre, share, color)

    def hud_button(self, column: float, row: float, label: str, waiting: float, color: str = GOLD) -> None:
        """A round skill button, dark for the share of its cooldown that is left."""
        x, z, radius = *self.at(column, row), 15 / self.metre
        self.canvas.circle(x, z, radius, color, alpha=0.55 if waiting else 1)
        self.canvas.sector(x, z, radius, math.pi / 2, math.pi / 2 + math.tau * waiting, INK, alpha=0.75)
        self.canvas.circle(x, z, radius, "grey" if waiting else "white", stroke=1.5)
        self.hud_text(column, row, label, "white" if waiting else INK, 12)

    def banner(self, text: str) -> None:
        width = self.canvas.size[0]
        self.hud_rect(width / 2, 14, width, 28, INK, 0.75)
        self.hud_text(width / 2, 14, text, size=14)

    def ground(self) -> None:
        canvas = self.canvas
        canvas.background(GRASS)
        canvas.rect(0, 0, 2 * HALF_LENGTH + 3, 2 * HALF_WIDTH + 2.6, KERB)
        canvas.rect(0, 0, 2 * HALF_LENGTH + 2, 2 * HALF_WIDTH + 1.6, ROAD)
        for place in range(math.floor(self.left / 2.5) - 1, math.ceil(self.right / 2.5) + 1):
            x, scatter = 2.5 * place, math.sin(place * 12.9898) * 437.5 % 1
            if abs(x) < HALF_LENGTH:
                canvas.rect(x, (2 * scatter - 1) * HALF_WIDTH, 1.1, 0.6, "#555243", angle=3 * scatter)
            for side in (-1, 1):
                z = side * (HALF_WIDTH + 2.7 + 1.6 * ((scatter * (3 + side)) % 1))
                canvas.circle(x + scatter, z, 1.1 + 0.5 * scatter, TREES[(place + side) % 3])

    def battle(self, battle: Battle) -> None:
        """Every unit, with the ranges beneath them and the shots and HP bars above."""
        units = [(slot // CAMP, unit) for slot, unit in enumerate(battle.units) if unit.max_hp]
        for camp, unit in units:
            if unit.alive and not unit.is_minion:
                alarmed = unit.is_structure and unit.target == (1 - camp) * CAMP
                self.canvas.circle(unit.x, unit.z, unit.reach, COLORS[camp], alpha=0.2 * alarmed)
                self.canvas.circle(unit.x, unit.z, unit.reach, COLORS[camp], stroke=1, alpha=0.45)
        for camp, unit in sorted(units, key=lambda pair: (not pair[1].is_structure, not pair[1].is_minion)):
            if unit.is_structure:
                self.structure(unit, camp, immune=unit.kind == Kind.CRYSTAL and battle.tower(camp).alive)
            elif unit.alive:
                self.fighter(unit, camp, facing(battle, unit, camp), unit.hurt_at == battle.steps - 1)
            elif battle.steps - unit.hurt_at < 8:
                self.remains(unit, camp, battle.steps - unit.hurt_at)
        for camp, unit in units:
            if unit.flight:
                self.shot(unit, battle.units[unit.victim], camp)
            if unit.alive:
                self.hp_bar(unit, camp)

    def fighter(self, unit: Unit, camp: int, angle: float, flinching: bool = False) -> None:
        canvas, x, z = self.canvas, unit.x, unit.z
        size = 0.85 if unit.kind == Kind.HERO else 0.5
        cos, sin = math.cos(angle), math.sin(angle)
        color = LIGHTS[camp] if flinching else COLORS[camp]
        canvas.circle(x + 0.1, z - 0.15, size, INK, alpha=0.35)
        weapon = size * (2.1 if unit.windup else 1.7)
        canvas.line(x, z, x + weapon * cos, z + weapon * sin, "white", stroke=0.3 * size * self.metre)
        if unit.kind == Kind.MELEE:
            canvas.rect(x, z, 1.8 * size, 1.8 * size, color, angle=angle)
            canvas.rect(x, z, 1.8 * size, 1.8 * size, SHADES[camp], angle=angle, stroke=1.5)
            return
        canvas.circle(x, z, size, color)
        canvas.circle(x, z, size, GOLD if unit.kind == Kind.HERO else SHADES[camp], stroke=2)
        if unit.kind == Kind.HERO:
            canvas.circle(x + 0.15 * cos, z + 0.15 * sin, 0.42, LIGHTS[camp])

    def remains(self, unit: Unit, camp: int, age: int) -> None:
        self.canvas.circle(unit.x, unit.z, 0.4 + 0.12 * age, COLORS[camp], stroke=2, alpha=1 - age / 8)
        if unit.is_minion and unit.struck_at == unit.hurt_at:
            self.canvas.circle(unit.x, unit.z + 0.25 * age, 0.28, GOLD)

    def structure(self, unit: Unit, camp: int, immune: bool) -> None:
        canvas, x, z = self.canvas, unit.x, unit.z
        canvas.polygon(corners(x, z, 1.9, 8), "#2b2e35")
        canvas.polygon(corners(x, z, 1.55, 8), "#6b7280" if unit.alive else "#3a3d44")
        if not unit.alive:
            return
        if unit.kind == Kind.TOWER:
            canvas.polygon(corners(x, z, 1.1, 8), SHADES[camp])
            canvas.circle(x, z, 0.3 + 0.45 * (1 - unit.cooldown / unit.period), COLORS[camp])
        else:
            canvas.polygon([(x, z + 1.7), (x + 0.95, z), (x, z - 1.3), (x - 0.95, z)], COLORS[camp])
            canvas.polygon([(x, z + 1.7), (x, z - 1.3), (x - 0.95, z)], LIGHTS[camp], alpha=0.6)
        if immune:
            canvas.circle(x, z, 2.2, LIGHTS[camp], alpha=0.2)

    def shot(self, unit: Unit, victim: Unit, camp: int) -> None:
        flown = 1 - unit.flight / (unit.flight_time + 1)
        x, z = unit.x + flown * (victim.x - unit.x), unit.z + flown * (victim.z - unit.z)
        radius = 0.4 if unit.is_structure else 0.24 if unit.kind == Kind.HERO else 0.14
        tail = min(4 * radius / max(unit.distance(victim), 1e-9), flown)
        trail = x - tail * (victim.x - unit.x), z - tail * (victim.z - unit.z)
        self.canvas.line(*trail, x, z, COLORS[camp], stroke=radius * self.metre, alpha=0.7)
        self.canvas.circle(x, z, radius, GOLD if unit.kind == Kind.HERO else LIGHTS[camp])

    def bolt(self, bolt: Bolt, radius: float, color: str) -> None:
        if bolt.left:
            tail = bolt.x - bolt.speed * bolt.heading_x, bolt.z - bolt.speed * bolt.heading_z
            self.canvas.line(*tail, bolt.x, bolt.z, color, stroke=radius * self.metre, alpha=0.5)
            self.canvas.circle(bolt.x, bolt.z, radius, color)
            self.canvas.circle(bolt.x, bolt.z, radius / 2, "white")

    def hp_bar(self, unit: Unit, camp: int) -> None:
        width, height, rise = (1.3, 0.2, 0.9) if unit.is_minion else (2.6, 0.36, 1.6 + unit.is_structure)
        self.canvas.rect(unit.x, unit.z + rise, width + 0.12, height + 0.12, INK)
        self.canvas.bar(unit.x, unit.z + rise, width, height, unit.health, "red" if camp else "green")


def facing(battle: Battle, unit: Unit, camp: int) -> float:
    if unit.vx or unit.vz:
        return math.atan2(unit.vz, unit.vx)
    if unit.target == NOBODY:
        return math.atan2(0.0, forward(camp))
    return math.atan2(battle.units[unit.target].z - unit.z, battle.units[unit.target].x - unit.x)


def corners(x: float, z: float, radius: float, count: int) -> list[tuple[float, float]]:
    angles = [math.tau * (corner + 0.5) / count for corner in range(count)]
    return [(x + radius * math.cos(angle), z + radius * math.sin(angle)) for angle in angles]
