"""The scripted players. They use only what a person could see, and act through the same masks.

`easy`, `medium` and `hard` follow one list of priorities, each with more of the craft than the last.
"""

from typing import Any, NamedTuple

import luban
from luban.envs.moba.battle import CAMP, HALF_WIDTH, HERO_SLOT, MINION_SHARE, forward
from luban.envs.moba.duel import heroes
from luban.envs.moba.duel.actions import TARGETED_MINIONS, Button, Target, direction_on_grid, on_grid
from luban.envs.moba.duel.view import Observed
from luban.envs.moba.units import NOBODY, Unit, clamp


class Style(NamedTuple):
    attention: float  # the chance in each step of using a ready attack
    casting: float  # the chance in each step of taking a shot that a skill offers
    aim_error: float  # in metres
    dodging: float  # the chance in each step of moving out of a skill's way
    retreat_at: float  # share of its hit points
    times_last_hits: bool
    presses: bool  # spends skills to clear waves and to run a hero down
    weighs_fights: bool  # chases when ahead and gives ground when behind
    uses_spells: bool  # heal, flash, frenzy and recall


EASY = Style(0.2, 0.03, 1.5, 0.0, 0.2, False, False, False, False)
MEDIUM = Style(0.5, 0.12, 0.8, 0.5, 0.25, False, False, True, True)
HARD = Style(1.0, 0.5, 0.3, 1.0, 0.3, True, True, True, True)

REACTION = 2  # steps before a bot notices a skill in the air
SAFE_GAP = 13.0  # from the enemy hero, to recall


def press(action: Any, button: Button, target: int = 0) -> bool:
    action.button, action.target = button, target
    return True


def move(action: Any, seat: int, dx: float, dz: float) -> bool:
    action.move_x, action.move_z = direction_on_grid(dx * forward(seat), dz * forward(seat))
    return press(action, Button.MOVE)


def flash(action: Any, seat: int, dx: float, dz: float) -> bool:
    action.skill_x, action.skill_z = direction_on_grid(dx * forward(seat), dz * forward(seat))
    return press(action, Button.FLASH, Target.SELF)


class Played(Observed):
    @luban.bot
    def easy(self, seat: int, action: Any) -> None:
        self.play(seat, action, EASY)

    @luban.bot
    def medium(self, seat: int, action: Any) -> None:
        self.play(seat, action, MEDIUM)

    @luban.bot
    def hard(self, seat: int, action: Any) -> None:
        self.play(seat, action, HARD)

    @luban.bot
    def idle(self, seat: int, action: Any) -> None:
        press(action, Button.WAIT)

    @luban.bot
    def pusher(self, seat: int, action: Any) -> None:
        """Always forward, attacking whatever comes into reach."""
        for target in (Target.STRUCTURE, Target.MINION_1, Target.ENEMY):
            slot = self.slot_of(seat, target)
            if slot != NOBODY and self.hero(seat).reaches(self.units[slot]):
                press(action, Button.ATTACK, target)
                return
        move(action, seat, forward(seat), -0.1 * self.hero(seat).z)

    def play(self, seat: int, action: Any, style: Style) -> None:
        """Do the first thing that applies. Each method says whether it has chosen an action."""
        press(action, Button.WAIT)
        if self.heal(seat, action, style) or not self.is_free(seat) or self.dodge(seat, action, style):
            return
        odds = self.odds(seat) if style.weighs_fights else 1.0
        if self.leave_tower(seat, action, style) or self.cast_at_hero(seat, action, style, odds):
            return
        if self.recover(seat, action, style, odds) or self.fight(seat, action, style, odds):
            return
        if not (self.farm(seat, action, style) or (style.presses and self.cast_at_wave(seat, action))):
            self.take_position(seat, action, odds)

    def odds(self, seat: int) -> float:
        """How much longer this hero would last than the other, if they fought it out here."""
        tower = 20.0 * self.exposed(1 - seat, 0.0)  # it never starts a fight under the other's tower
        return self.lifetime(seat, 0.0) / self.lifetime(1 - seat, tower)

    def lifetime(self, seat: int, tower: float) -> float:
        me, enemy, theirs = self.hero(seat), self.hero(1 - seat), self.heroes[1 - seat]
        hp = me.hp - me.incoming + heroes.HEAL_SHARE * me.max_hp * self.heroes[seat].can_use(heroes.HEAL)
        hp -= 0.6 * theirs.bolt_damage * theirs.can_use(heroes.BOLT)
        hp -= 0.5 * theirs.barrage_damage * theirs.can_use(heroes.BARRAGE)
        rate = enemy.damage / enemy.period * (1.2 if theirs.can_use(heroes.FRENZY) else 1.0)
        for rank in range(self.camps[1 - seat].count):
            minion = self.minion(1 - seat, rank)
            rate += (minion.gap < 7.0) * 0.7 * MINION_SHARE * minion.damage / minion.period
        return max(hp, 40.0) / (rate + tower)

    def exposed(self, seat: int, margin: float) -> bool:
        """Whether the hero is within `margin` of an enemy structure's reach, or beyond the structure."""
        me, structure = self.hero(seat), self.units[self.outer_slot(1 - seat)]
        return me.within(structure, structure.reach + margin) or (me.x - structure.x) * forward(seat) > 0.0

    def escorted(self, seat: int) -> bool:
        """Whether minions will hold the enemy structure's fire for long enough to get out again."""
        structure = self.units[self.outer_slot(1 - seat)]
        on_me = structure.target == seat * CAMP + HERO_SLOT
        return not on_me and self.besiegers(structure, 1 - seat)[1] > structure.damage

    def fall_back(self, seat: int, action: Any) -> bool:
        return move(action, seat, -forward(seat), -0.04 * self.hero(seat).z)

    def heal(self, seat: int, action: Any, style: Style) -> bool:
        me = self.hero(seat)
        hurting = me.alive and me.health < 0.4 and self.steps - me.hurt_at < 10
        ready = style.uses_spells and self.heroes[seat].can_use(heroes.HEAL)
        return hurting and ready and press(action, Button.HEAL)

    def dodge(self, seat: int, action: Any, style: Style) -> bool:
        me, theirs = self.hero(seat), self.heroes[1 - seat]
        if self.rng.random() >= style.dodging:
            return False
        if 0 < theirs.fuse <= heroes.BARRAGE_FUSE - REACTION:
            inside = heroes.BARRAGE_RADIUS - self.barrage_gap(1 - seat, me)
            dx, dz = me.x - theirs.barrage_x - 0.05 * forward(seat), me.z - theirs.barrage_z
            if -0.5 < inside < me.speed * theirs.fuse:
                return move(action, seat, dx, dz)
            deadly = inside > 0.0 and me.hp < 2 * theirs.barrage_damage
            if deadly and style.uses_spells and self.heroes[seat].can_use(heroes.FLASH):
                return flash(action, seat, -forward(seat), 0.0)
        bolt = theirs.bolt
        if 0 < bolt.left <= heroes.BOLT_STEPS - REACTION:
            along, across = bolt.along(me), bolt.across(me)
            inside = heroes.BOLT_RADIUS - abs(across)
            if 0.0 < along < bolt.speed * bolt.left + 1.0 and -0.4 < inside < me.speed * (
                along / bolt.speed + 0.5
            ):
                side = 1.0 if across > 0.0 else -1.0
                if abs(me.z + side * bolt.heading_x * inside) > HALF_WIDTH:
                    side = -side
                return move(action, seat, -side * bolt.heading_z, side * bolt.heading_x)
        return False

    def can_finish(self, seat: int) -> bool:
        """Whether two attacks would end the game or the enemy hero, with the hit points to pay for them."""
        me, enemy, crystal = self.hero(seat), self.hero(1 - seat), self.crystal(1 - seat)
        if crystal.hp <= 2 * me.damage and not crystal.fortified:
            return True
        return (
            enemy.alive and me.reaches(enemy) and 0 < enemy.hp - enemy.incoming <= 2 * me.damage < me.hp - 600
        )

    def leave_tower(self, seat: int, action: Any, style: Style) -> bool:
        if (
            not self.exposed(seat, 0.2)
            or self.escorted(seat)
            or (style.weighs_fights and self.can_finish(seat))
        ):
            return False
        return self.fall_back(seat, action)

    def may_provoke(self, seat: int, style: Style) -> bool:
        return not self.exposed(seat, 0.5) or not style.weighs_fights or self.can_finish(seat)

    def cast_at_hero(self, seat: int, action: Any, style: Style, odds: float) -> bool:
        me, enemy, hero, theirs = (
            self.hero(seat),
            self.hero(1 - seat),
            self.heroes[seat],
            self.heroes[1 - seat],
        )
        if not enemy.alive or not self.may_provoke(seat, style) or self.rng.random() >= style.casting:
            return False
        distance, hampered = me.distance(enemy), theirs.slow + theirs.stun + theirs.recall > 3
        brawling = distance <= me.reach and self.provoked(seat)
        if hero.can_use(heroes.BOLT) and distance < (10.5 if hampered or hero.mana > 220 else 7.5):
            button, delay = Button.BOLT, distance / heroes.BOLT_SPEED
        elif (
            hero.can_use(heroes.BARRAGE)
            and distance < 9.0
            and (hampered or brawling or not style.weighs_fights)
        ):
            button, delay = Button.BARRAGE, float(heroes.BARRAGE_FUSE)
        elif style.uses_spells and hero.can_use(heroes.FRENZY) and distance <= me.reach and odds > 0.8:
            return press(action, Button.FRENZY)
        else:
            return False
        # People seldom keep a heading for a whole flight, so it leads by a part of that.
        lead = self.rng.uniform(0.2, 0.9) * delay * style.weighs_fights
        cells = forward(seat) / heroes.AIM_CELL
        action.skill_x = on_grid(
            (clamp(enemy.vx, -0.5, 0.5) * lead + self.rng.normal(0.0, style.aim_error)) * cells
        )
        action.skill_z = on_grid(
            (clamp(enemy.vz, -0.5, 0.5) * lead + self.rng.normal(0.0, style.aim_error)) * cells
        )
        return press(action, button, Target.ENEMY)

    def recover(self, seat: int, action: Any, style: Style, odds: float) -> bool:
        """Go home when low, unless the enemy is lower or away, and stay there until healed."""
        me, enemy, hero = self.hero(seat), self.hero(1 - seat), self.heroes[seat]
        if self.at_fountain(seat):
            return me.health < 0.95
        gap = me.distance(enemy) if enemy.alive else 99.0
        if hero.recall and gap > me.reach + 1.5:
            return True
        outmatched = style.weighs_fights and me.health < 0.5 and enemy.health > me.health + 0.35
        if me.health >= style.retreat_at and not outmatched:
            return False
        if (
            style.weighs_fights
            and me.health > 0.15
            and (self.heroes[1 - seat].respawn > 40 or (gap < 8.0 and odds > 1.3))
        ):
            return False
        if style.uses_spells:
            if gap <= me.reach and me.hp - me.incoming < 3 * enemy.damage and hero.can_use(heroes.FLASH):
                return flash(action, seat, -forward(seat), 0.0)
            if gap <= me.reach + 1.0 and hero.can_use(heroes.FRENZY):
                return press(action, Button.FRENZY)
            clear = self.camps[1 - seat].count == 0 or self.minion(1 - seat, 0).gap > 9.0
            if gap > SAFE_GAP and clear and me.incoming == 0 and me.x * forward(seat) > -24.0:
                return press(action, Button.RECALL)
        return self.fall_back(seat, action)

    def fight(self, seat: int, action: Any, style: Style, odds: float) -> bool:
        me, enemy = self.hero(seat), self.hero(1 - seat)
        if not enemy.alive or not self.may_provoke(seat, style):
            return False
        if me.reaches(enemy):
            if me.cooldown == 0 and odds > 0.6 and self.rng.random() < style.attention:
                free_hit = style.times_last_hits and odds < 1.3 and not self.provoked(seat)
                return not (free_hit and self.last_hit_target(seat)) and press(
                    action, Button.ATTACK, Target.ENEMY
                )
            if odds < 0.85:
                return self.fall_back(seat, action)
        if style.presses and odds > 1.5 and not me.reaches(enemy) and not self.exposed(seat, 2.0):
            hero, doomed = self.heroes[seat], 0 < enemy.hp - enemy.incoming <= 2 * me.damage
            if doomed and me.within(enemy, 9.0) and hero.can_use(heroes.FLASH):
                return flash(action, seat, enemy.x - me.x, enemy.z - me.z)
            if enemy.health < 0.4 and me.within(enemy, 8.0) and hero.can_use(heroes.FRENZY):
                return press(action, Button.FRENZY)
        chasing = odds > 1.35 and me.within(enemy, 9.5) and not me.within(enemy, me.reach - 1.5)
        return chasing and not self.exposed(seat, 1.0) and move(action, seat, enemy.x - me.x, enemy.z - me.z)

    def hp_on_arrival(self, seat: int, slot: int) -> int:
        """A minion's hit points just before an attack begun now would land."""
        me, minion = self.hero(seat), self.units[slot]
        walk = max(minion.gap - me.reach, 0.0) / me.speed
        delay = int(walk) + me.swing + min(me.flight_to(minion), 5) - 1
        hp = minion.hp - minion.incoming
        for rank in range(self.camps[seat].count):
            hp -= next_blow(self.minion(seat, rank), slot, minion, delay)
        return hp - next_blow(self.tower(seat), slot, minion, delay)

    def last_hit_target(self, seat: int) -> int:
        """The choice of target that an attack begun now would kill, or zero."""
        me, theirs = self.hero(seat), self.camps[1 - seat]
        for rank in range(min(theirs.count, TARGETED_MINIONS)):
            near = self.minion(1 - seat, rank).gap < me.reach + 1.5
            if near and 0 < self.hp_on_arrival(seat, theirs.roster[rank]) <= me.damage:
                return Target.MINION_1 + rank
        return 0

    def farm(self, seat: int, action: Any, style: Style) -> bool:
        me, enemy, hero, theirs = (
            self.hero(seat),
            self.hero(1 - seat),
            self.heroes[seat],
            self.camps[1 - seat],
        )
        if me.cooldown or self.rng.random() >= style.attention:
            return False
        target = self.last_hit_target(seat) if style.times_last_hits else 0
        if target:
            return press(action, Button.ATTACK, target)
        alone = not enemy.alive or not me.within(enemy, 16.0)
        structure = self.units[self.outer_slot(1 - seat)]
        unhindered = alone or not me.reaches(enemy) or me.health > max(enemy.health, 0.6)
        if self.escorted(seat) and me.within(structure, 11.0) and unhindered:
            if style.uses_spells and alone and me.reaches(structure) and hero.can_use(heroes.FRENZY):
                return press(action, Button.FRENZY)
            if style.times_last_hits or theirs.count == 0 or self.minion(1 - seat, 0).gap > me.reach:
                return press(action, Button.ATTACK, Target.STRUCTURE)
        choice, least = 0, 1_000_000
        for rank in range(min(theirs.count, TARGETED_MINIONS)):
            minion = self.minion(1 - seat, rank)
            hp = self.hp_on_arrival(seat, theirs.roster[rank]) if style.times_last_hits else minion.hp
            if minion.gap <= me.reach and hp > 0:
                if style.times_last_hits and hp <= 1.6 * me.damage and (minion.incoming or hp < minion.hp):
                    return False  # it is about to be ripe, so keep the attack
                if hp < least:
                    choice, least = Target.MINION_1 + rank, hp
        return choice != 0 and press(action, Button.ATTACK, choice)

    def cast_at_wave(self, seat: int, action: Any) -> bool:
        """Between attacks, spend spare mana on a bolt that passes through two minions or more."""
        me, hero, theirs = self.hero(seat), self.heroes[seat], self.camps[1 - seat]
        if hero.mana < 170 or not hero.can_use(heroes.BOLT):
            return False
        for rank in range(min(theirs.count, TARGETED_MINIONS)):
            aim, pierced = self.minion(1 - seat, rank), 0
            for other in range(theirs.count):
                minion = self.minion(1 - seat, other)
                dx, dz = minion.x - me.x, minion.z - me.z
                across, along = dz * (aim.x - me.x) - dx * (aim.z - me.z), dx * (aim.x - me.x)
                pierced += abs(across) < 0.8 * aim.gap and along > 0.0 and minion.gap < 10.0
            if pierced >= 2:
                action.skill_x, action.skill_z = on_grid(0.0), on_grid(0.0)
                return press(action, Button.BOLT, Target.MINION_1 + rank)
        return False

    def take_position(self, seat: int, action: Any, odds: float) -> None:
        """Stand behind the own minions, within reach of the enemy's, and outside an unescorted tower."""
        me, enemy, way = self.hero(seat), self.hero(1 - seat), forward(seat)
        own, theirs, structure = self.camps[seat], self.camps[1 - seat], self.units[self.outer_slot(1 - seat)]
        shelter = self.units[self.outer_slot(seat)].x * way
        goal = max(own.front - 2.0, shelter + 1.0)
        if theirs.count:
            goal = min(max(goal, shelter + 1.0), -theirs.front - 4.5)
        if enemy.alive and odds < 0.85 and me.within(enemy, 12.0):
            goal = min(goal, max(enemy.x * way - me.reach - 1.5, shelter - 3.0))
        clearance = me.reach - 0.5 if self.escorted(seat) and odds >= 0.85 else structure.reach + 0.8
        goal = min(goal, structure.x * way - clearance)
        dx, dz = goal - me.x * way, self.rng.uniform(-3.0, 3.0) - me.z
        if abs(dx) > 0.4:
            move(action, seat, dx * way, 0.15 * dz)
        elif enemy.alive and me.within(enemy, 12.0):  # a still hero is an easy shot
            move(action, seat, 0.0, me.vz if abs(me.z) < 3.0 and self.rng.random() < 0.75 else dz)


def next_blow(unit: Unit, slot: int, victim: Unit, steps: int) -> int:
    """The damage of the attack that `unit` has yet to release, if it will land on `slot` within `steps`."""
    on_its_way = unit.target == slot and unit.reaches(victim) and unit.next_landing(victim) <= steps
    return unit.damage if on_its_way else 0
