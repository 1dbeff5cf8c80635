"""The rung on spacing: shoot a chaser while keeping out of its reach."""

import math
from typing import Any, ClassVar

import luban
from luban.envs.moba.art import Stage
from luban.envs.moba.battle import CAMP, HALF_LENGTH, HALF_WIDTH, Battle
from luban.envs.moba.units import MARKSMAN, SECOND, Kind, Stats, Unit

BRUTE = Stats(Kind.HERO, hp=760, damage=110, reach=1.6, speed=0.28, period=10, swing=3, shot_speed=9.0)
SPRINT_PERIOD, SPRINT_STEPS, SPRINT_SPEED = 4 * SECOND, 6, 0.65
COMPASS, STAND = 8, 8
MOST_HP = 320


def compass(dx: float, dz: float) -> int:
    return round(math.atan2(dz, dx) / math.tau * COMPASS) % COMPASS


class Kite(Battle):
    """A marksman who can take two blows at most must kill a melee chaser, which sprints every 4 s.

    Observation: both heroes' HP and attack timers, your position, the chaser's offset and its sprint timer.
    Action: `move` is one of eight directions, anticlockwise from +x, or 8 to stand. `attack` is legal when
    the cooldown is over and the chaser in reach, and holds you still for the two steps of its wind-up.
    Reward: the share of the chaser's HP taken, less the share of yours lost, +1 for its death and -1 for
    yours. Truncated after 300 steps.
    """

    action = luban.Heads(move=luban.Discrete(COMPASS + 1), attack=luban.Discrete(2))
    max_steps = 300
    canvas_size = (640, 400)
    train_options: ClassVar = {"steps": 3_000_000}

    hp: int = luban.observed(0, MOST_HP)
    x: float = luban.observed(-HALF_LENGTH, HALF_LENGTH)
    z: float = luban.observed(-HALF_WIDTH, HALF_WIDTH)
    cooldown: int = luban.observed(0, MARKSMAN.period)
    shot_flight: int = luban.observed(0, 6)
    chaser_hp: int = luban.observed(0, BRUTE.hp)
    dx: float = luban.observed(-12.0, 12.0)
    dz: float = luban.observed(-12.0, 12.0)
    distance: float = luban.observed(0.0, 12.0)
    chaser_cooldown: int = luban.observed(0, BRUTE.period)
    sprint_timer: int = luban.observed(0, SPRINT_PERIOD)  # it sprints while this is below SPRINT_STEPS

    damage: float = luban.reward(1.0)
    hurt: float = luban.reward(-1.0)
    kill: float = luban.reward(1.0)
    death: float = luban.reward(-1.0)

    def reset(self) -> None:
        way = 2 * self.rng.integers(2) - 1  # the side with room to run
        x = -way * self.rng.uniform(15.0, 30.0)
        self.hero(0).enter(MARKSMAN, x, self.rng.uniform(-4.0, 4.0))
        self.hero(0).hp = self.rng.integers(150, MOST_HP + 1)
        self.hero(1).enter(BRUTE, x - way * self.rng.uniform(5.0, 8.0), self.rng.uniform(-4.0, 4.0))
        self.sprint_timer = self.rng.integers(SPRINT_STEPS, SPRINT_PERIOD)

    def can_attack(self) -> bool:
        return self.hero(0).cooldown == 0 and self.hero(0).reaches(self.hero(1))

    def legal(self, mask: Any) -> None:
        mask.attack[1] = self.can_attack()

    def step(self, action: Any) -> None:
        me, chaser = self.hero(0), self.hero(1)
        hp, chaser_hp = me.hp, chaser.hp
        me.stand()
        if action.attack:
            self.attack(me, CAMP)
        elif action.move != STAND:
            me.walk(math.cos(action.move * math.tau / COMPASS), math.sin(action.move * math.tau / COMPASS))
        chaser.speed = SPRINT_SPEED if self.sprint_timer < SPRINT_STEPS else BRUTE.speed
        self.attack(chaser, 0)
        self.resolve()
        self.sprint_timer = (self.sprint_timer - 1) % SPRINT_PERIOD
        self.damage, self.hurt = (chaser_hp - chaser.hp) / BRUTE.hp, (hp - me.hp) / MOST_HP

    def on_death(self, unit: Unit, camp: int) -> None:
        self.kill, self.death = not self.hero(1).alive, not self.hero(0).alive
        self.finish(success=self.hero(0).alive)

    def observe(self) -> None:
        me, chaser = self.hero(0), self.hero(1)
        self.hp, self.x, self.z, self.cooldown, self.shot_flight = me.hp, me.x, me.z, me.cooldown, me.flight
        self.chaser_hp, self.chaser_cooldown = chaser.hp, chaser.cooldown
        self.dx, self.dz, self.distance = chaser.x - me.x, chaser.z - me.z, me.distance(chaser)

    @luban.bot
    def expert(self, action: Any) -> None:
        """Attacks when it would still be ahead after the next sprint, and otherwise runs down the lane."""
        walking = max(self.sprint_timer - SPRINT_STEPS + 1, 0)
        sprinting = min(self.sprint_timer + 1, SPRINT_STEPS)
        gain = walking * (MARKSMAN.speed - BRUTE.speed) + sprinting * (MARKSMAN.speed - SPRINT_SPEED)
        closest = self.distance + min(gain, 0.0) - MARKSMAN.swing * MARKSMAN.speed
        action.attack = int(self.can_attack() and closest > BRUTE.reach + 0.3)
        action.move = STAND if self.distance > MARKSMAN.reach else compass(-self.dx, 0.0)

    @luban.bot
    def stander(self, action: Any) -> None:
        action.move, action.attack = STAND, int(self.can_attack())

    def controls(self, keys: "luban.Keys") -> list[int]:
        """Walk with W, A, S and D or the arrows. Press space or click to attack."""
        attack = ("space" in keys or "left click" in keys) and self.can_attack()
        return [compass(*keys.arrows) if any(keys.arrows) else STAND, int(attack)]

    def draw(self, canvas: "luban.Canvas") -> None:
        me, chaser, (columns, rows) = self.hero(0), self.hero(1), canvas.size
        stage = Stage(canvas, me.x, 32.0)
        stage.ground()
        if self.sprint_timer < SPRINT_STEPS:
            tail = chaser.x - 4 * chaser.vx, chaser.z - 4 * chaser.vz
            canvas.line(*tail, chaser.x, chaser.z, "orange", stroke=stage.metre, alpha=0.5)
        stage.battle(self)
        stage.hud_button(26, rows - 26, "A", me.cooldown / me.period)
        stage.hud_button(columns - 26, rows - 26, ">>", self.sprint_timer / SPRINT_PERIOD, "orange")
        stage.banner(f"You {me.hp} HP        Chaser {chaser.hp} HP")
