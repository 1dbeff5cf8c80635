"""A duel's picture: a camera that keeps both heroes in view, a map, and a panel for each hero."""

import math
from typing import TYPE_CHECKING

from luban.envs.moba.art import COLORS, GOLD, INK, LIGHTS, ROAD, Stage
from luban.envs.moba.battle import CAMP, HALF_LENGTH, HALF_WIDTH, forward
from luban.envs.moba.duel import heroes
from luban.envs.moba.duel.rules import FOUNTAIN_X, Rules
from luban.envs.moba.units import SECOND, clamp

if TYPE_CHECKING:
    from luban import Canvas

KEYS = "qerhf"  # of the abilities
ABILITY_COLORS = ("cyan", "orange", "purple", "green", "yellow")
CLOSEST_VIEW, PANEL_HEIGHT = 44.0, 56


def draw(duel: Rules, canvas: "Canvas") -> None:
    first, second = duel.hero(0), duel.hero(1)
    width = clamp(abs(first.x - second.x) + 22, CLOSEST_VIEW, 2 * HALF_LENGTH + 4)
    room = HALF_LENGTH + 2 - width / 2
    stage = Stage(canvas, clamp((first.x + second.x) / 2, -room, room), width, z=-0.015 * width)
    stage.ground()
    for seat in range(2):
        depth = HALF_LENGTH + 1 - FOUNTAIN_X
        middle = -(FOUNTAIN_X + depth / 2) * forward(seat)
        canvas.rect(middle, 0, depth, 2 * HALF_WIDTH + 1.6, COLORS[seat], alpha=0.3)
        _barrage(duel, canvas, seat)
    stage.battle(duel)
    for seat in range(2):
        _hero(duel, stage, seat)
        stage.bolt(duel.heroes[seat].bolt, 0.5, "cyan" if seat == 0 else "orange")
    _panels(duel, stage)
    minutes, seconds = divmod(duel.steps // SECOND, 60)
    stage.banner(f"Blue  {duel.kills[0]}        {minutes}:{seconds:02}        {duel.kills[1]}  Red")
    if duel.crystal(0).alive != duel.crystal(1).alive:
        winner, (columns, rows) = int(duel.crystal(1).alive), canvas.size
        stage.hud_rect(columns / 2, rows / 3, columns, 56, INK, 0.75)
        stage.hud_text(columns / 2, rows / 3, f"{('Blue', 'Red')[winner]} wins", COLORS[winner], 32)


def _barrage(duel: Rules, canvas: "Canvas", seat: int) -> None:
    hero = duel.heroes[seat]
    place, age = (
        (hero.barrage_x, hero.barrage_z),
        heroes.COOLDOWNS[heroes.BARRAGE] - hero.cooldowns[heroes.BARRAGE],
    )
    if hero.fuse:
        canvas.circle(*place, heroes.BARRAGE_RADIUS, LIGHTS[seat], stroke=2)
        canvas.circle(*place, heroes.BARRAGE_RADIUS * age / heroes.BARRAGE_FUSE, COLORS[seat], alpha=0.4)
    elif age < heroes.BARRAGE_FUSE + 3:
        canvas.circle(*place, heroes.BARRAGE_RADIUS, GOLD, alpha=0.25 * (heroes.BARRAGE_FUSE + 3 - age))


def _hero(duel: Rules, stage: Stage, seat: int) -> None:
    hero, body, canvas = duel.heroes[seat], duel.hero(seat), stage.canvas
    x, z = body.x, body.z
    if not body.alive:
        for slope in (-0.5, 0.5):
            canvas.line(x - 0.5, z - slope, x + 0.5, z + slope, COLORS[seat], stroke=4)
        canvas.text(x, z + 1.3, math.ceil(hero.respawn / SECOND), LIGHTS[seat])
        return
    canvas.bar(x, z + 1.27, 2.6, 0.16, hero.mana / heroes.MOST_MANA, "cyan")
    canvas.circle(x - 1.75, z + 1.5, 0.45, INK)
    canvas.text(x - 1.75, z + 1.5, hero.level, size=max(round(0.6 * stage.metre), 7))
    healed = heroes.COOLDOWNS[heroes.HEAL] - hero.cooldowns[heroes.HEAL] < 6
    for active, color in (
        (hero.frenzy, "orange"),
        (hero.slow, "cyan"),
        (hero.stun, "purple"),
        (healed, "green"),
    ):
        if active:
            canvas.circle(x, z, 1.1, color, stroke=3, alpha=0.8)
    if hero.recall:
        canvas.sector(x, z, 1.4, 0, math.tau * (1 - hero.recall / heroes.RECALL_STEPS), "white", stroke=3)
    if math.hypot(body.vx, body.vz) > 1:
        canvas.line(x - body.vx, z - body.vz, x, z, GOLD, stroke=stage.metre, alpha=0.5)


def _panels(duel: Rules, stage: Stage) -> None:
    columns, rows = stage.canvas.size
    row = rows - PANEL_HEIGHT / 2
    stage.hud_rect(columns / 2, row, columns, PANEL_HEIGHT, INK, 0.85)
    for seat in range(2):
        hero, body, gauges = duel.heroes[seat], duel.hero(seat), 85 + seat * (columns - 170)
        stage.hud_bar(gauges, row - 14, 150, 13, body.health, "red" if seat else "green")
        stage.hud_text(gauges, row - 14, f"{body.hp} / {body.max_hp}", size=11)
        stage.hud_bar(gauges, row - 1, 150, 6, hero.mana / heroes.MOST_MANA, "cyan")
        score = f"level {hero.level}   {hero.gold} gold   {duel.last_hits[seat]} hits"
        stage.hud_text(gauges, row + 14, score, GOLD, 11)
        for ability, (key, color) in enumerate(zip(KEYS, ABILITY_COLORS, strict=True)):
            waiting = hero.cooldowns[ability] / heroes.COOLDOWNS[ability] or float(not hero.can_use(ability))
            column = gauges + forward(seat) * 170 + 35 * (ability - 2)
            stage.hud_button(column, row, key.upper(), waiting, color)
    scale = (columns - 720) / (2 * HALF_LENGTH)
    stage.hud_rect(columns / 2, row, columns - 712, 2 * HALF_WIDTH * scale + 8, ROAD)
    for slot, unit in enumerate(duel.units):
        if unit.alive:
            size, team = (3, COLORS) if unit.is_minion else (8, COLORS) if unit.is_structure else (6, LIGHTS)
            stage.hud_rect(columns / 2 + unit.x * scale, row - unit.z * scale, size, size, team[slot // CAMP])
