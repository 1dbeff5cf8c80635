"""Fills in what a seat sees."""

from luban.envs.moba.battle import CAMP, CRYSTAL_SLOT, HERO_SLOT, TOWER_SLOT, forward
from luban.envs.moba.duel import heroes
from luban.envs.moba.duel.features import (
    SEEN_MINIONS,
    STRETCHES,
    CampView,
    HeroView,
    MatchView,
    MinionView,
    StructureView,
)
from luban.envs.moba.duel.rules import CRYSTAL_X, WAVE_STEPS, Rules
from luban.envs.moba.units import NOBODY, Kind, Unit


class Observed(Rules):
    own: CampView  # The seat's own camp
    enemy: CampView  # The other camp
    match: MatchView  # How they stand to each other

    def observe(self, seat: int) -> None:
        for side in range(2):
            self.see_camp(self.enemy if side else self.own, seat, seat ^ side)
        self.own.hero.attackers = self.attackers(seat)
        self.enemy.hero.attackers = self.attackers(1 - seat)
        view, way, me, enemy = self.match, forward(seat), self.hero(seat), self.hero(1 - seat)
        view.dx, view.dz, view.distance = (enemy.x - me.x) * way, (enemy.z - me.z) * way, me.distance(enemy)
        view.bearing_x, view.bearing_z = (
            view.dx / max(view.distance, 1e-9),
            view.dz / max(view.distance, 1e-9),
        )
        view.in_reach = me.alive & enemy.alive & me.reaches(enemy)
        view.hp_lead = me.hp - enemy.hp
        view.gold_lead = self.heroes[seat].gold - self.heroes[1 - seat].gold
        view.exp_lead = self.heroes[seat].exp - self.heroes[1 - seat].exp
        view.next_wave, view.clock = WAVE_STEPS - self.steps % WAVE_STEPS, self.steps

    def attackers(self, seat: int) -> int:
        """How many minions are after a hero."""
        count = 0
        for rank in range(self.camps[1 - seat].count):
            count += self.minion(1 - seat, rank).target == seat * CAMP + HERO_SLOT
        return count

    def besiegers(self, structure: Unit, camp: int) -> tuple[int, int]:
        """The number and the hit points of the enemy minions within a structure's reach."""
        count, hp, theirs = 0, 0, self.camps[1 - camp]
        if structure.alive and structure.x * forward(1 - camp) - theirs.front <= structure.reach:
            for rank in range(theirs.count):
                minion = self.minion(1 - camp, rank)
                count += structure.reaches(minion)
                hp += structure.reaches(minion) * minion.hp
        return count, hp

    def see_camp(self, view: CampView, seat: int, camp: int) -> None:
        own, way = self.camps[camp], forward(seat)
        self.see_hero(view.hero, seat, camp)
        self.see_skills(view.hero, seat, camp)
        self.see_structure(view.crystal, seat, camp, CRYSTAL_SLOT)
        self.see_structure(view.tower, seat, camp, TOWER_SLOT)
        view.count, view.front = own.count, own.front * forward(camp) * way
        for stretch in range(STRETCHES):
            view.lane[stretch] = 0.0
        for rank in range(own.count):
            minion = self.minion(camp, rank)
            stretch = int((minion.x * way + CRYSTAL_X) * (STRETCHES / (2 * CRYSTAL_X)))
            view.lane[min(max(stretch, 0), STRETCHES - 1)] += minion.hp
            if rank < SEEN_MINIONS:
                self.see_minion(view.minions[rank], seat, camp, own.roster[rank])
        for rank in range(own.count, SEEN_MINIONS):
            view.minions[rank].clear()

    def see_hero(self, view: HeroView, seat: int, camp: int) -> None:
        hero, body, way = self.heroes[camp], self.hero(camp), forward(seat)
        view.alive, view.respawn, view.at_fountain = body.alive, hero.respawn, self.at_fountain(camp)
        view.x, view.z, view.vx, view.vz = body.x * way, body.z * way, body.vx * way, body.vz * way
        view.hp, view.max_hp, view.health, view.incoming = body.hp, body.max_hp, body.health, body.incoming
        view.attacks_to_die = body.hp / self.hero(1 - camp).damage
        view.mana, view.level, view.items = hero.mana, hero.level, hero.items
        view.exp = hero.exp - heroes.LEVEL_EXP * (hero.level - 1)
        view.gold = hero.gold - heroes.ITEM_GOLD * hero.items
        view.damage, view.period, view.speed = body.damage, body.period, body.speed
        view.cooldown, view.winding_up = body.cooldown, body.windup > 0
        view.on_hero = body.target == (1 - camp) * CAMP + HERO_SLOT
        view.frenzy, view.slow, view.stun, view.recall = hero.frenzy, hero.slow, hero.stun, hero.recall
        view.since_struck = self.steps - body.struck_at
        view.kills, view.deaths, view.last_hits = self.kills[camp], self.deaths[camp], self.last_hits[camp]
        for ability in range(heroes.ABILITIES):
            view.abilities[ability].cooldown = hero.cooldowns[ability] * (1 / heroes.COOLDOWNS[ability])
            view.abilities[ability].ready = hero.can_use(ability)

    def see_skills(self, view: HeroView, seat: int, camp: int) -> None:
        hero, me, other, way = self.heroes[camp], self.hero(seat), self.hero(1 - camp), forward(seat)
        bolt, barrage = view.bolt, view.barrage
        bolt.clear()
        barrage.clear()
        if hero.bolt.left:
            bolt.flying, bolt.left = 1.0, hero.bolt.left
            bolt.dx, bolt.dz = (hero.bolt.x - me.x) * way, (hero.bolt.z - me.z) * way
            bolt.heading_x, bolt.heading_z = hero.bolt.heading_x * way, hero.bolt.heading_z * way
            bolt.along, bolt.across = hero.bolt.along(other), hero.bolt.across(other)
        if hero.fuse:
            barrage.falling, barrage.fuse = 1.0, hero.fuse
            barrage.dx, barrage.dz = (hero.barrage_x - me.x) * way, (hero.barrage_z - me.z) * way
            barrage.gap = self.barrage_gap(camp, other)
            barrage.covers = barrage.gap <= heroes.BARRAGE_RADIUS

    def see_minion(self, view: MinionView, seat: int, camp: int, slot: int) -> None:
        minion, me, hunter, way = self.units[slot], self.hero(seat), self.hero(1 - camp), forward(seat)
        left, target = minion.hp - minion.incoming, minion.target - (1 - camp) * CAMP
        view.present, view.ranged = 1.0, minion.kind == Kind.RANGED
        view.x, view.vx = minion.x * way, minion.vx * way
        view.dx, view.dz = (minion.x - me.x) * way, (minion.z - me.z) * way
        view.hunter_gap, view.friend_gap = minion.gap, minion.distance(self.hero(camp))
        view.hp, view.health, view.incoming = minion.hp, minion.health, minion.incoming
        view.spare, view.killable = left - hunter.damage, (left > 0) & (left <= hunter.damage)
        view.in_reach, view.cooldown = minion.gap <= hunter.reach, minion.cooldown
        view.on_hero, view.on_structure = (
            target == HERO_SLOT,
            (target == TOWER_SLOT) | (target == CRYSTAL_SLOT),
        )
        view.under_fire = (self.tower(1 - camp).target == slot) | (self.crystal(1 - camp).target == slot)

    def see_structure(self, view: StructureView, seat: int, camp: int, slot: int) -> None:
        structure, hunter = self.units[camp * CAMP + slot], self.hero(1 - camp)
        on_hero = structure.target == (1 - camp) * CAMP + HERO_SLOT
        view.exposed = structure.alive & (self.outer_slot(camp) == camp * CAMP + slot)
        view.health, view.dx = structure.health, (structure.x - self.hero(seat).x) * forward(seat)
        view.hunter_gap, view.friend_gap = structure.distance(hunter), structure.distance(self.hero(camp))
        view.covers_hunter = structure.alive & hunter.alive & structure.reaches(hunter)
        view.cooldown, view.heat = structure.cooldown, structure.heat
        view.on_hero, view.on_minion = on_hero, (structure.target != NOBODY) & (not on_hero)
        view.besiegers, view.besieger_hp = self.besiegers(structure, camp)
