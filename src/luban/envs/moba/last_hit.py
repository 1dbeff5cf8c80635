"""The rung on timing: land the killing blow on a minion that allies are wearing down."""

import math
from typing import ClassVar

import luban
from luban.envs.moba.art import GOLD, Stage
from luban.envs.moba.battle import CAMP, FIRST_MINION, Battle
from luban.envs.moba.units import ARCHER, MARKSMAN, SOLDIER, Unit

WAIT, ATTACK = 0, 1
ALLIES = 3
PREY_SLOT = CAMP + FIRST_MINION
PREY = SOLDIER._replace(damage=0, speed=0.0)
SLOW_MARKSMAN = MARKSMAN._replace(period=20)  # so that an early attack is seldom followed by another


class LastHit(Battle):
    """Kill the minion yourself. A soldier and two archers are attacking it too.

    Observation: its HP, your damage, the steps that an attack takes to land, your cooldown, the steps
    until your shot in the air lands, and the steps until each ally's next blow.
    Action: 0 waits and 1 attacks, which is legal once the cooldown is over.
    Reward: +1 for the killing blow. The episode ends with the minion.
    """

    action = luban.Discrete(2, fallback=WAIT)
    max_steps = 100
    canvas_size = (560, 340)
    train_options: ClassVar = {"steps": 2_000_000}

    hp: int = luban.observed(0, PREY.hp)
    damage: int = luban.observed(35, 65)
    flight_time: int = luban.observed(4, 7)  # wind-up included
    cooldown: int = luban.observed(0, SLOW_MARKSMAN.period)
    landing: int = luban.observed(0, 7)
    ally_blows: luban.Array[int] = luban.observed(0, ARCHER.period, shape=ALLIES)

    last_hit: float = luban.reward(1.0)

    def prey(self) -> Unit:
        return self.units[PREY_SLOT]

    def ally(self, index: int) -> Unit:
        return self.units[FIRST_MINION + index]

    def reset(self) -> None:
        self.hero(0).enter(SLOW_MARKSMAN, -self.rng.uniform(2.5, 6.4), 0.0)
        self.hero(0).damage = self.rng.integers(35, 66)
        self.enlist(1, PREY, 0.0, 0.0)
        self.prey().hp = self.rng.integers(120, PREY.hp + 1)
        self.enlist(0, SOLDIER, -0.6, 1.9)
        self.enlist(0, ARCHER, -3.0, 3.2)
        self.enlist(0, ARCHER, -3.4, -2.8)
        for index in range(ALLIES):
            ally = self.ally(index)
            ally.cooldown = self.rng.integers(ally.period - ally.swing - ally.flight_to(self.prey()) + 1)
        self.rank_minions()

    def legal(self, mask: luban.Array[bool]) -> None:
        mask[ATTACK] = self.hero(0).cooldown == 0

    def step(self, action: int) -> None:
        if action == ATTACK:
            self.attack(self.hero(0), PREY_SLOT)
        self.resolve()

    def on_death(self, unit: Unit, camp: int) -> None:
        self.last_hit = unit.struck_at == self.steps
        self.finish(success=unit.struck_at == self.steps)

    def observe(self) -> None:
        me, prey = self.hero(0), self.prey()
        self.hp, self.damage, self.cooldown = prey.hp, me.damage, me.cooldown
        self.flight_time = me.swing + me.flight_to(prey)
        self.landing = me.next_landing(prey) if me.windup else me.flight
        for index in range(ALLIES):
            self.ally_blows[index] = self.ally(index).flight or self.ally(index).next_landing(prey)

    def hp_after(self, steps: int) -> int:
        """What the allies will have left of the minion."""
        hp = self.hp
        for index in range(ALLIES):
            ally = self.ally(index)
            hp -= ally.damage * max(math.floor((steps - self.ally_blows[index]) / ally.period) + 1, 0)
        return hp

    @luban.bot
    def expert(self) -> int:
        return ATTACK if self.hp_after(self.flight_time) <= self.damage else WAIT

    @luban.bot
    def eager(self) -> int:
        return ATTACK

    def controls(self, keys: "luban.Keys") -> int:
        """Press space or click to attack."""
        return int(("space" in keys or "left click" in keys) and self.cooldown == 0)

    def draw(self, canvas: "luban.Canvas") -> None:
        stage, me, (columns, rows) = Stage(canvas, -2.0, 18.0), self.hero(0), canvas.size
        stage.ground()
        stage.battle(self)
        stage.hud_bar(columns / 2, rows - 26, 300, 14, self.prey().health, "red")
        stage.hud_rect(columns / 2 + 300 * (me.damage / PREY.hp - 0.5), rows - 26, 2, 22, GOLD)
        stage.hud_button(26, rows - 26, "A", me.cooldown / me.period)
        verdict = "Last hit!" if self.is_success else "Missed"
        stage.banner(f"{self.hp} HP, and you deal {me.damage}" if self.prey().alive else verdict)
