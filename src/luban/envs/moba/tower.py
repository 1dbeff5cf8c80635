"""The rung on aggro: damage a tower while it is busy with your minions."""

from typing import ClassVar

import luban
from luban.envs.moba.art import Stage
from luban.envs.moba.battle import CAMP, MOST_HEAT, TOWER_SLOT, Battle
from luban.envs.moba.units import MARKSMAN, NOBODY, SECOND, SOLDIER, TOWER, Unit

RETREAT, ADVANCE = 0, 1
WORN_TOWER = TOWER._replace(hp=2400)
FURTHEST, MOST_HP = 14.0, 450
WAVE_STEPS, LARGEST_WAVE = 14 * SECOND, 3


class Tower(Battle):
    """Bring a tower down and live. It shoots minions first, but keeps any target that stays in its reach.

    Observation: your distance, HP and timers, the tower's HP, timer and target, and the state of your wave.
    Action: 0 retreats; 1 advances and, once in reach, attacks.
    Reward: +1 for each third of the tower's HP that you take, less the share of your HP lost, +1 when the
    tower falls and -1 when you do. Truncated after 800 steps.
    """

    action = luban.Discrete(2)
    max_steps = 800
    canvas_size = (640, 400)
    train_options: ClassVar = {
        "steps": 4_000_000,
        "gamma": 0.98,
        "hidden": (64, 64),
        "rollout": 32,
        "minibatch": 1024,
    }

    distance: float = luban.observed(6.0, FURTHEST)
    in_range: bool = luban.observed()  # of the tower
    hp: int = luban.observed(0, MOST_HP)
    cooldown: int = luban.observed(0, MARKSMAN.period)
    shot_flight: int = luban.observed(0, 6)
    tower_hp: int = luban.observed(0, WORN_TOWER.hp)
    tower_cooldown: int = luban.observed(0, TOWER.period)
    tower_flight: int = luban.observed(0, 7)
    on_hero: bool = luban.observed()
    on_minion: bool = luban.observed()
    heat: int = luban.observed(0, MOST_HEAT)
    incoming: int = luban.observed(0, 320)
    shots_to_clear: int = luban.observed(0, 3 * LARGEST_WAVE)  # that the tower must still fire at the wave
    wave_distance: float = luban.observed(0.0, FURTHEST)
    next_wave: int = luban.observed(0, WAVE_STEPS)

    damage: float = luban.reward(1.0)
    hurt: float = luban.reward(-1.0)
    destroyed: float = luban.reward(1.0)
    death: float = luban.reward(-1.0)

    def reset(self) -> None:
        self.hero(0).enter(MARKSMAN, -self.rng.uniform(10.0, FURTHEST), 0.0)
        self.hero(0).hp = self.rng.integers(250, MOST_HP + 1)
        self.tower(1).enter(WORN_TOWER, 0.0, 0.0)
        self.next_wave = self.rng.integers(1, 3 * SECOND)

    def step(self, action: int) -> None:
        me = self.hero(0)
        hp = me.hp
        if action == ADVANCE:
            self.attack(me, CAMP + TOWER_SLOT)
        else:
            me.walk(-1.0 if me.x - me.speed >= -FURTHEST else 0.0, 0.0)
        if me.flight == 1:
            self.damage = 3 * me.blow / WORN_TOWER.hp
        self.resolve()
        self.hurt = (hp - me.hp) / MOST_HP
        self.next_wave -= 1
        if self.next_wave == 0:
            self.next_wave = WAVE_STEPS
            for file in range(self.rng.integers(2, LARGEST_WAVE + 1)):
                self.enlist(0, SOLDIER, -FURTHEST, (1.5, -1.5, 3.0)[file])
            self.rank_minions()

    def on_death(self, unit: Unit, camp: int) -> None:
        if not unit.is_minion:
            self.destroyed, self.death = not self.tower(1).alive, not self.hero(0).alive
            self.finish(success=self.hero(0).alive)

    def observe(self) -> None:
        me, tower = self.hero(0), self.tower(1)
        self.distance, self.in_range, self.incoming = me.distance(tower), tower.reaches(me), me.incoming
        self.hp, self.cooldown, self.shot_flight = me.hp, me.cooldown, me.flight
        self.tower_hp, self.tower_cooldown, self.tower_flight = tower.hp, tower.cooldown, tower.flight
        self.on_hero, self.on_minion, self.heat = (
            tower.target == 0,
            tower.target not in (NOBODY, 0),
            tower.heat,
        )
        self.wave_distance, self.shots_to_clear = min(-self.camps[0].front, FURTHEST), 0
        for rank in range(self.camps[0].count):
            minion = self.minion(0, rank)
            self.shots_to_clear += max(minion.hp - minion.incoming + tower.damage - 1, 0) // tower.damage

    @luban.bot
    def expert(self) -> int:
        """Attacks while there is time to walk out before the tower is free, and waits at the edge."""
        free_in = self.tower_cooldown + TOWER.period * self.shots_to_clear
        way_out = MARKSMAN.swing + (TOWER.reach - self.distance) / MARKSMAN.speed + 1
        if self.on_minion and free_in > way_out:
            return ADVANCE
        return ADVANCE if self.distance > TOWER.reach + MARKSMAN.speed else RETREAT

    @luban.bot
    def diver(self) -> int:
        return ADVANCE

    def controls(self, keys: "luban.Keys") -> int:
        """Hold D, the right arrow or space to advance and attack. Let go to retreat."""
        return int(keys.arrows[0] > 0 or "space" in keys)

    def draw(self, canvas: "luban.Canvas") -> None:
        stage, tower, (columns, rows) = Stage(canvas, -4.0, 32.0), self.tower(1), canvas.size
        stage.ground()
        stage.battle(self)
        stage.hud_button(26, rows - 26, "A", self.cooldown / MARKSMAN.period)
        stage.hud_button(columns - 26, rows - 26, "T", tower.cooldown / tower.period, "red")
        stage.banner(
            f"You {self.hp} HP        Tower {tower.hp} HP        Wave in {self.next_wave / SECOND:.0f} s"
        )
