"""The course of a duel: orders, skills, waves, bounties and rewards."""

from typing import Any

import luban
from luban.envs.moba.battle import CAMP, HERO_SLOT, Battle, forward
from luban.envs.moba.duel import heroes
from luban.envs.moba.duel.actions import ACTION, CENTRE, TARGETED_MINIONS, Button, Target
from luban.envs.moba.duel.heroes import Hero
from luban.envs.moba.units import (
    ARCHER,
    CRYSTAL,
    MARKSMAN,
    NOBODY,
    SECOND,
    SOLDIER,
    TOWER,
    Kind,
    Unit,
    length,
)

# Distances from the middle of the lane.
TOWER_X, CRYSTAL_X, FOUNTAIN_X, SPAWN_X = 15.0, 30.0, 35.5, 38.0
WAVE_X = 28.0

WAVE_STEPS, WAVE_FILES = 20 * SECOND, 3  # each file is a soldier with an archer behind
WAVE_GROWTH = 0.1  # of a minion's HP and damage, for each wave before its own
STURDY_WAVES, CRUMBLING = 9, 0.2  # each later wave adds this to the frailty of structures, so games end
CHOOSING_RANGE = 12.0  # a unit further off cannot be a target
EXP_RANGE = 12.0
KILL_CREDIT = 10 * SECOND
MINION_GOLD, MINION_EXP, KILL_GOLD, KILL_EXP, TOWER_GOLD = 24, 20, 120, 80, 150
LONGEST_RESPAWN = 24 * SECOND


class Rules(Battle):
    seats = 2
    action = ACTION
    max_steps = 600 * SECOND

    heroes: luban.Array[Hero] = luban.array(2)

    kills: luban.Array[int] = luban.metric(shape=2)
    deaths: luban.Array[int] = luban.metric(shape=2)
    last_hits: luban.Array[int] = luban.metric(shape=2)
    missed_hits: luban.Array[int] = luban.metric(shape=2)  # enemy minions that died to something else

    # Each term is this step's change for a seat, less the change for its enemy.
    dead: luban.Array[float] = luban.reward(-1.0)
    ep_rate: luban.Array[float] = luban.reward(0.2)
    exp: luban.Array[float] = luban.reward(0.003)
    hp_point: luban.Array[float] = luban.reward(2.0)
    kill: luban.Array[float] = luban.reward(-0.6)
    last_hit: luban.Array[float] = luban.reward(0.05)
    money: luban.Array[float] = luban.reward(0.004)
    tower_hp_point: luban.Array[float] = luban.reward(5.0)
    win: luban.Array[float] = luban.reward(3.0)
    # A seat's own, and off by default: training starts with it, or a beginner learns to hide at home.
    hiding: luban.Array[float] = luban.reward(0.0)

    def reset(self) -> None:
        z = self.rng.uniform(-2.0, 2.0)  # both camps get the same luck
        for camp in range(2):
            way = forward(camp)
            self.hero(camp).enter(MARKSMAN, -SPAWN_X * way, z * way)
            self.tower(camp).enter(TOWER, -TOWER_X * way, 0.0)
            self.crystal(camp).enter(CRYSTAL, -CRYSTAL_X * way, 0.0)
        self.send_wave()

    def step(self, action: Any) -> None:
        self.tally(-1.0)
        for seat in range(2):
            self.obey(seat, action[seat])
        self.resolve()
        for seat in range(2):
            self.upkeep(seat)
        self.tally(1.0)
        for seat in range(2):  # after the tally, as a new life is no gain to be paid for
            self.revive(seat)
        if (self.steps + 1) % WAVE_STEPS == 0:
            self.send_wave()
        if self.crystal(0).alive != self.crystal(1).alive:
            winner = 0 if self.crystal(0).alive else 1
            self.win[winner], self.win[1 - winner] = 1.0, -1.0
            self.finish(winner=winner)
        elif not self.crystal(0).alive:
            self.finish()

    def tally(self, sign: float) -> None:
        """Add the first seat's leads to its terms, and give the second seat the opposite."""
        first, second = self.heroes[0], self.heroes[1]
        credit(self.dead, sign * (self.deaths[0] - self.deaths[1]))
        credit(self.ep_rate, sign * (first.mana - second.mana) / heroes.MOST_MANA)
        credit(self.exp, sign * (first.exp - second.exp))
        credit(self.hp_point, sign * (self.hero(0).health - self.hero(1).health))
        credit(self.kill, sign * (self.kills[0] - self.kills[1]))
        credit(self.last_hit, sign * (self.last_hits[0] - self.last_hits[1]))
        credit(self.money, sign * (first.gold - second.gold))
        towers = (self.tower(0).hp - self.tower(1).hp) / TOWER.hp
        credit(self.tower_hp_point, sign * (towers + (self.crystal(0).hp - self.crystal(1).hp) / CRYSTAL.hp))

    def send_wave(self) -> None:
        wave = (self.steps + 1) // WAVE_STEPS
        strength, frailty = 1.0 + WAVE_GROWTH * wave, 1.0 + CRUMBLING * max(wave - STURDY_WAVES, 0)
        for camp in range(2):
            self.tower(camp).frailty = self.crystal(camp).frailty = frailty
        for place in range(2 * WAVE_FILES):
            is_archer = place >= WAVE_FILES
            x = -WAVE_X - 2.0 * is_archer + self.rng.uniform(0.0, 1.0)
            z = 2.4 * (place % WAVE_FILES - 1) + self.rng.uniform(-0.5, 0.5)
            for camp in range(2):
                slot = self.enlist(
                    camp, ARCHER if is_archer else SOLDIER, x * forward(camp), z * forward(camp)
                )
                if slot != NOBODY:
                    minion = self.units[slot]
                    minion.hp = minion.max_hp = int(minion.hp * strength)
                    minion.damage = int(minion.damage * strength)
        self.rank_minions()

    def slot_of(self, seat: int, target: int) -> int:
        """The unit that a choice of the target head stands for, or NOBODY if it cannot be chosen."""
        enemy, slot = 1 - seat, seat * CAMP + HERO_SLOT
        if target == Target.ENEMY:
            slot = enemy * CAMP + HERO_SLOT
        elif target == Target.STRUCTURE:
            slot = self.outer_slot(enemy)
        elif target >= Target.MINION_1:
            if target - Target.MINION_1 >= self.camps[enemy].count:
                return NOBODY
            slot = self.camps[enemy].roster[target - Target.MINION_1]
        unit = self.units[slot]
        return slot if unit.alive and unit.within(self.hero(seat), CHOOSING_RANGE) else NOBODY

    def is_free(self, seat: int) -> bool:
        body = self.hero(seat)
        return body.alive & (body.windup == 0) & (self.heroes[seat].stun == 0)

    def can_cast(self, seat: int, ability: int) -> bool:
        body = self.hero(seat)
        able = body.alive & (body.hp < body.max_hp) if ability == heroes.HEAL else self.is_free(seat)
        return able & self.heroes[seat].can_use(ability)

    def at_fountain(self, seat: int) -> bool:
        return self.hero(seat).x * forward(seat) <= -FOUNTAIN_X

    def legal(self, seat: int, mask: Any) -> None:
        free = self.is_free(seat)
        mask.move_x[0] = mask.move_z[0] = mask.skill_x[0] = mask.skill_z[0] = False
        for button in range(len(Button)):
            for target in range(1, len(Target)):
                mask.target[button, target] = False
        any_target = False
        for target in range(Target.MINION_1, Target.MINION_1 + TARGETED_MINIONS):
            chosen = self.slot_of(seat, target) != NOBODY
            mask.target[Button.ATTACK, target] = chosen
            mask.target[Button.BOLT, target] = mask.target[Button.BARRAGE, target] = chosen
            any_target |= chosen
        enemy = self.slot_of(seat, Target.ENEMY) != NOBODY
        structure = self.slot_of(seat, Target.STRUCTURE) != NOBODY
        for aimed in (Button.BOLT, Button.BARRAGE, Button.FLASH):
            mask.target[aimed, Target.NONE], mask.target[aimed, Target.SELF] = False, True
            mask.target[aimed, Target.ENEMY] = enemy
        any_target |= enemy | structure
        mask.target[Button.ATTACK, Target.NONE] = not any_target  # so that no row is empty
        mask.target[Button.ATTACK, Target.ENEMY] = enemy
        mask.target[Button.ATTACK, Target.STRUCTURE] = structure

        mask.button[Button.NONE] = mask.button[Button.SKILL_4] = mask.button[Button.ITEM] = False
        mask.button[Button.MOVE] = free
        mask.button[Button.ATTACK] = free & any_target
        for ability in range(heroes.ABILITIES):
            mask.button[Button.BOLT + ability] = self.can_cast(seat, ability)
        mask.button[Button.RECALL] = free & (not self.at_fountain(seat))

    def obey(self, seat: int, order: Any) -> None:
        hero, body, way = self.heroes[seat], self.hero(seat), forward(seat)
        body.stand()
        if order.button == Button.WAIT:
            return
        if order.button == Button.RECALL:
            hero.recall = hero.recall or heroes.RECALL_STEPS
            return
        hero.recall = 0
        if order.button == Button.MOVE:
            body.walk((order.move_x - CENTRE) * way, (order.move_z - CENTRE) * way)
        elif order.button == Button.ATTACK:
            self.attack(body, self.slot_of(seat, order.target))
        else:
            self.cast(seat, order)

    def cast(self, seat: int, order: Any) -> None:
        hero, body, way = self.heroes[seat], self.hero(seat), forward(seat)
        hero.use(order.button - Button.BOLT)
        anchor = self.units[self.slot_of(seat, order.target)]
        cell = way * (heroes.RANGE_CELL if order.target == Target.SELF else heroes.AIM_CELL)
        dx = anchor.x - body.x + cell * (order.skill_x - CENTRE)
        dz = anchor.z - body.z + cell * (order.skill_z - CENTRE)
        if dx == 0.0 and dz == 0.0:
            dx = 1e-6 * way
        distance = length(dx, dz)
        if order.button == Button.BOLT:
            hero.bolt.launch(body.x, body.z, dx, dz, heroes.BOLT_SPEED, heroes.BOLT_STEPS)
            hero.pierced = 0
        elif order.button == Button.FRENZY:
            hero.frenzy = heroes.FRENZY_STEPS
        elif order.button == Button.BARRAGE:
            share = min(heroes.BARRAGE_RANGE / distance, 1.0)
            hero.barrage_x, hero.barrage_z = body.x + share * dx, body.z + share * dz
            hero.fuse = heroes.BARRAGE_FUSE
        elif order.button == Button.HEAL:
            body.hp = min(body.hp + int(heroes.HEAL_SHARE * body.max_hp), body.max_hp)
        else:
            body.vx, body.vz = heroes.FLASH_RANGE * dx / distance, heroes.FLASH_RANGE * dz / distance

    def fly_skills(self) -> None:
        for seat in range(2):
            self.heroes[seat].count_down()
            body, way = self.hero(seat), forward(seat)
            body.x = way * min(body.x * way, FOUNTAIN_X - 2.0)  # the enemy's fountain is barred
        for seat in range(2):
            hero = self.heroes[seat]
            if hero.bolt.left:
                self.fly_bolt(seat)
            if hero.fuse == 1:
                self.land_barrage(seat)
            hero.fuse = max(hero.fuse - 1, 0)

    def fly_bolt(self, seat: int) -> None:
        """A bolt passes through minions for half its damage, and stops at the hero, whom it slows."""
        hero, enemy, theirs = self.heroes[seat], self.hero(1 - seat), self.camps[1 - seat]
        for rank in range(theirs.count):
            slot = theirs.roster[rank]
            if not hero.pierced >> slot & 1 and hero.bolt.touches(self.units[slot], heroes.BOLT_RADIUS):
                hero.pierced |= 1 << slot
                self.units[slot].hurt(hero.bolt_damage // 2, self.steps, True)
        if enemy.alive and hero.bolt.touches(enemy, heroes.BOLT_RADIUS):
            enemy.hurt(hero.bolt_damage, self.steps, True)
            self.heroes[1 - seat].slow, hero.bolt.left = heroes.SLOW_STEPS, 1
        hero.bolt.fly()

    def barrage_gap(self, seat: int, unit: Unit) -> float:
        return length(unit.x - self.heroes[seat].barrage_x, unit.z - self.heroes[seat].barrage_z)

    def land_barrage(self, seat: int) -> None:
        damage, enemy = self.heroes[seat].barrage_damage, self.hero(1 - seat)
        for rank in range(self.camps[1 - seat].count):
            minion = self.minion(1 - seat, rank)
            if self.barrage_gap(seat, minion) <= heroes.BARRAGE_RADIUS:
                minion.hurt(damage // 2, self.steps, True)
        if enemy.alive and self.barrage_gap(seat, enemy) <= heroes.BARRAGE_RADIUS:
            enemy.hurt(damage, self.steps, True)
            self.heroes[1 - seat].stun, enemy.windup = heroes.STUN_STEPS, 0

    def on_death(self, unit: Unit, camp: int) -> None:
        seat = 1 - camp
        victor, body = self.heroes[seat], self.hero(seat)
        if unit.is_minion:
            victor.exp += MINION_EXP * (body.alive and body.within(unit, EXP_RANGE))
            if unit.struck_at == self.steps:
                victor.gold += MINION_GOLD
                self.last_hits[seat] += 1
            else:
                self.missed_hits[seat] += 1
        elif unit.kind == Kind.HERO:
            fallen = self.heroes[camp]
            fallen.respawn = min(6 * SECOND + self.steps // 20, LONGEST_RESPAWN)
            fallen.frenzy = fallen.slow = fallen.stun = fallen.recall = 0
            self.deaths[camp] += 1
            if self.steps - unit.struck_at <= KILL_CREDIT:
                victor.gold += KILL_GOLD
                victor.exp += KILL_EXP
                self.kills[seat] += 1
        elif unit.kind == Kind.TOWER:
            victor.gold += TOWER_GOLD

    def upkeep(self, seat: int) -> None:
        hero, body = self.heroes[seat], self.hero(seat)
        hero.gold += self.steps % 5 == 0
        hero.equip(body)
        self.hiding[seat] = body.health * max(-body.x * forward(seat) - 10.0, 0.0) / (SPAWN_X - 10.0)
        if not body.alive:
            return
        home = self.at_fountain(seat)
        body.hp = min(body.hp + (body.max_hp // 40 if home else self.steps % 2), body.max_hp)
        hero.mana = min(hero.mana + (8 if home else int(self.steps % 3 == 0)), heroes.MOST_MANA)
        if body.hurt_at == self.steps:
            hero.recall = 0

    def revive(self, seat: int) -> None:
        """Bring a hero home when its recall or its death has run its course."""
        hero, body = self.heroes[seat], self.hero(seat)
        if hero.respawn == 1 or hero.recall == 1:
            if not body.alive:
                body.alive, body.hp, hero.mana = True, body.max_hp, heroes.MOST_MANA
            body.x, body.z = -SPAWN_X * forward(seat), 0.0
            self.rank_minions()
        hero.respawn, hero.recall = max(hero.respawn - 1, 0), max(hero.recall - 1, 0)


def credit(term: Any, lead: float) -> None:
    term[0] += lead
    term[1] -= lead
