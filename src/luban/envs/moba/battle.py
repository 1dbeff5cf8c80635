"""The combat rules that LastHit, Kite, Tower and Duel share: attacks, minions, tower aggro and death.

Within a step all units choose from the same positions, and only then move and die, so no camp goes first.
"""

import luban
from luban.envs.moba.units import NOBODY, SECOND, Kind, Stats, Unit, clamp

# Each camp has CAMP slots in `units`: its hero, its tower, its crystal, then its minions.
HERO_SLOT, TOWER_SLOT, CRYSTAL_SLOT, FIRST_MINION = 0, 1, 2, 3
MOST_MINIONS = 12
CAMP = FIRST_MINION + MOST_MINIONS

HALF_LENGTH, HALF_WIDTH = 40.0, 6.5
SLACK = 1.0  # a wind-up is wasted if its target gets this far out of reach
SIGHT = 7.0  # of minions
GRUDGE = 2 * SECOND  # how long minions and structures turn on a hero who has hurt theirs
MINION_SHARE = 0.6  # of a minion's damage that a hero takes
SIEGE_SHARE = 2.5  # and that a structure takes
FORTIFIED_SHARE = 0.2  # of a hero's damage that a structure takes when no minion besieges it
HEAT_BONUS, MOST_HEAT = 0.35, 4  # each shot in a row at a hero hurts more


def forward(camp: int) -> float:
    """The direction along x in which a camp attacks."""
    return 1.0 - 2.0 * camp


class Camp(luban.Struct):
    count: int  # living minions
    roster: luban.Array[int] = luban.array(MOST_MINIONS)  # their slots, nearest to the enemy hero first
    front: float = -HALF_LENGTH  # how far its leading minion has come, along `forward`


class Battle(luban.Env):
    """Two camps in a lane. A rung places units, gives its heroes their orders and calls `resolve`."""

    fps = SECOND

    units: luban.Array[Unit] = luban.array(2 * CAMP)
    camps: luban.Array[Camp] = luban.array(2)

    def hero(self, camp: int) -> Unit:
        return self.units[camp * CAMP + HERO_SLOT]

    def tower(self, camp: int) -> Unit:
        return self.units[camp * CAMP + TOWER_SLOT]

    def crystal(self, camp: int) -> Unit:
        return self.units[camp * CAMP + CRYSTAL_SLOT]

    def minion(self, camp: int, rank: int) -> Unit:
        return self.units[self.camps[camp].roster[rank]]

    def outer_slot(self, camp: int) -> int:
        """The one structure that can be attacked: the crystal is immune while the tower stands."""
        return camp * CAMP + (TOWER_SLOT if self.tower(camp).alive else CRYSTAL_SLOT)

    def enlist(self, camp: int, stats: Stats, x: float, z: float) -> int:
        """Add a minion and give its slot, or NOBODY if the camp is full."""
        for slot in range(camp * CAMP + FIRST_MINION, (camp + 1) * CAMP):
            unit, own = self.units[slot], self.camps[camp]
            if not unit.alive and unit.incoming == 0:
                unit.enter(stats, x, z)
                own.roster[own.count] = slot
                own.count += 1
                return slot
        return NOBODY

    def attack(self, unit: Unit, slot: int) -> None:
        """Walk into reach of a target, and there wind up an attack as soon as one is ready."""
        other = self.units[slot]
        unit.target = slot
        if not unit.reaches(other):
            # Minions keep to their files for as long as that leads into reach, so they do not bunch up.
            in_file = unit.is_minion and abs(other.z - unit.z) < 0.9 * unit.reach
            unit.walk(other.x - unit.x, 0.0 if in_file else other.z - unit.z)
            return
        unit.stand()
        if unit.cooldown == 0:
            unit.cooldown, unit.windup = unit.period, unit.swing

    def resolve(self) -> None:
        """Play out one step."""
        for camp in range(2):
            self.strike(self.hero(camp))
        for camp in range(2):
            for slot in (TOWER_SLOT, CRYSTAL_SLOT):
                self.guard(self.units[camp * CAMP + slot], camp)
            for rank in range(self.camps[camp].count):
                self.march(self.minion(camp, rank), camp)
        for camp in range(2):
            hero = self.hero(camp)
            hero.x = clamp(hero.x + hero.vx, -HALF_LENGTH, HALF_LENGTH)
            hero.z = clamp(hero.z + hero.vz, -HALF_WIDTH, HALF_WIDTH)
        self.fly_skills()
        for camp in range(2):
            for slot in range(FIRST_MINION):
                unit = self.units[camp * CAMP + slot]
                if unit.alive and unit.hp <= 0:
                    self.fall(unit, camp)
        for camp in range(2):
            self.move_minions(camp)
        self.rank_minions()

    def fly_skills(self) -> None:
        """A hook for damage other than attacks, after the heroes have moved and before anyone dies."""

    def on_death(self, unit: Unit, camp: int) -> None:
        """A hook for bounties and endings."""

    def move_minions(self, camp: int) -> None:
        """Move those that live, and drop the rest from the roster."""
        own, count = self.camps[camp], 0
        for rank in range(own.count):
            slot = own.roster[rank]
            unit = self.units[slot]
            if unit.hp <= 0:
                self.fall(unit, camp)
                continue
            unit.x += unit.vx
            unit.z += unit.vz
            own.roster[count] = slot
            count += 1
        own.count = count

    def rank_minions(self) -> None:
        """Sort each roster, which is nearly sorted already. Call this after placing units."""
        for camp in range(2):
            own, hunter, front = self.camps[camp], self.hero(1 - camp), -HALF_LENGTH
            for rank in range(own.count):
                slot, place = own.roster[rank], rank
                unit = self.units[slot]
                unit.gap = unit.distance(hunter)
                front = max(front, unit.x * forward(camp))
                while place > 0 and self.minion(camp, place - 1).gap > unit.gap:
                    own.roster[place] = own.roster[place - 1]
                    place -= 1
                own.roster[place] = slot
            own.front = front

    def fall(self, unit: Unit, camp: int) -> None:
        if unit.flight:  # its shot dies with it
            self.units[unit.victim].incoming -= unit.blow
        unit.alive, unit.hp, unit.target, unit.windup, unit.flight = False, 0, NOBODY, 0, 0
        unit.stand()
        self.on_death(unit, camp)

    def strike(self, unit: Unit) -> None:
        """Carry a unit's attack one step on."""
        unit.cooldown = max(unit.cooldown - 1, 0)
        if unit.flight == 1:
            victim = self.units[unit.victim]
            victim.incoming -= unit.blow
            if victim.alive:
                victim.hurt(unit.blow, self.steps, unit.kind == Kind.HERO)
        unit.flight = max(unit.flight - 1, 0)
        if unit.windup == 1:
            self.release(unit)
        unit.windup = max(unit.windup - 1, 0)

    def release(self, unit: Unit) -> None:
        victim = self.units[unit.target]
        if not victim.alive or not unit.within(victim, unit.reach + SLACK):
            return
        share = 1.0
        if victim.kind == Kind.HERO and unit.is_minion:
            share = MINION_SHARE
        elif victim.kind == Kind.HERO and unit.is_structure:
            share += HEAT_BONUS * unit.heat
            unit.heat = min(unit.heat + 1, MOST_HEAT)
        elif victim.is_structure and unit.is_minion:
            share = SIEGE_SHARE
        elif victim.fortified and unit.kind == Kind.HERO:
            share = FORTIFIED_SHARE
        unit.victim, unit.blow = unit.target, int(unit.damage * share * victim.frailty)
        unit.flight = unit.flight_time = unit.flight_to(victim)
        victim.incoming += unit.blow

    def provoked(self, camp: int) -> bool:
        """Whether the enemy hero has just hurt this camp's hero."""
        return self.steps - self.hero(camp).struck_at < GRUDGE

    def nearest_minion(self, unit: Unit, camp: int, radius: float) -> int:
        """The slot of the nearest of a camp's minions within `radius`."""
        theirs, nearest, least = self.camps[camp], NOBODY, radius * radius
        if unit.x * forward(camp) - theirs.front <= radius:
            for rank in range(theirs.count):
                slot = theirs.roster[rank]
                dx, dz = self.units[slot].x - unit.x, self.units[slot].z - unit.z
                nearest = slot if dx * dx + dz * dz <= least else nearest
                least = min(least, dx * dx + dz * dz)
        return nearest

    def guard(self, structure: Unit, camp: int) -> None:
        """Keep a target while it is in reach. Prefer minions, unless the enemy hero hurts this camp's."""
        if not structure.alive:
            return
        enemy, hero_slot = self.hero(1 - camp), (1 - camp) * CAMP + HERO_SLOT
        nearest = self.nearest_minion(structure, 1 - camp, structure.reach)
        target = structure.target
        if target == NOBODY or not self.units[target].alive or not structure.reaches(self.units[target]):
            target = nearest
        if enemy.alive and structure.reaches(enemy) and (target == NOBODY or self.provoked(camp)):
            target = hero_slot
        structure.target, structure.fortified = target, nearest == NOBODY
        if target != hero_slot:
            structure.heat = 0
        if target != NOBODY:
            self.attack(structure, target)
        self.strike(structure)

    def march(self, minion: Unit, camp: int) -> None:
        if not minion.windup:
            target = self.quarry(minion, camp)
            if target == NOBODY:
                minion.target, minion.vx, minion.vz = NOBODY, minion.speed * forward(camp), 0.0
            else:
                self.attack(minion, target)
        self.strike(minion)

    def quarry(self, minion: Unit, camp: int) -> int:
        """A minion's target in sight: a hero who hurts its own, else a minion, a structure, or the hero."""
        hero_slot = (1 - camp) * CAMP + HERO_SLOT
        sees_hero = self.units[hero_slot].alive and minion.gap <= SIGHT
        if sees_hero and self.provoked(camp):
            return hero_slot
        if minion.target != NOBODY:
            old = self.units[minion.target]
            if old.alive and old.is_minion and minion.within(old, SIGHT):
                return minion.target
        nearest = self.nearest_minion(minion, 1 - camp, SIGHT)
        if nearest != NOBODY:
            return nearest
        outer = self.outer_slot(1 - camp)
        # No minion walks past a structure, however far to its side.
        if self.units[outer].alive and (self.units[outer].x - minion.x) * forward(camp) <= SIGHT:
            return outer
        return hero_slot if sees_hero else NOBODY
