"""The 491 numbers that a seat sees. The comment beside each field is its entry in the manual.

Positions are mirrored for the second camp, so every seat attacks toward +x. `dx` and `dz` are offsets from
the seat's own hero. A unit's "hunter" is the hero of the other camp.
"""

from typing import Any

import luban
from luban.envs.moba.battle import HALF_LENGTH, HALF_WIDTH, MOST_HEAT, MOST_MINIONS
from luban.envs.moba.duel import heroes, rules
from luban.envs.moba.units import SECOND

SEEN_MINIONS, STRETCHES = 8, 14
NEAR = 16.0  # offsets and distances are clipped here


def flag() -> Any:
    return luban.observed(0.0, 1.0, raw=True)


def up_to(high: float) -> Any:
    return luban.observed(0.0, high)


def around(bound: float) -> Any:
    return luban.observed(-bound, bound)


class BoltView(luban.Struct):
    flying: float = flag()  # A bolt is in the air; if not, its other fields are zero
    left: float = up_to(heroes.BOLT_STEPS)  # Steps of flight left
    dx: float = around(NEAR)  # Offset along the lane
    dz: float = around(NEAR)  # Offset across the lane
    heading_x: float = around(1.0)  # Direction along the lane
    heading_z: float = around(1.0)  # Direction across the lane
    along: float = around(NEAR)  # How far ahead of it the other hero is
    across: float = around(4.0)  # How far to the left of its path the other hero is


class BarrageView(luban.Struct):
    falling: float = flag()  # A barrage is on its way; if not, its other fields are zero
    fuse: float = up_to(heroes.BARRAGE_FUSE)  # Steps until it lands
    dx: float = around(NEAR / 2)  # Offset of its centre along the lane
    dz: float = around(NEAR / 2)  # Offset of its centre across the lane
    gap: float = up_to(NEAR / 2)  # From its centre to the other hero
    covers: float = flag()  # The other hero stands in it


class AbilityView(luban.Struct):
    cooldown: float = up_to(1.0)  # Share of the cooldown left
    ready: float = flag()  # Learnt, cooled down and affordable


class HeroView(luban.Struct):
    alive: float = flag()  # It is alive
    respawn: float = up_to(rules.LONGEST_RESPAWN)  # Steps until it lives again
    x: float = around(HALF_LENGTH)  # Position along the lane
    z: float = around(HALF_WIDTH)  # Position across the lane
    vx: float = around(0.5)  # Last step's move along the lane
    vz: float = around(0.5)  # Last step's move across the lane
    hp: float = up_to(1750)  # Hit points
    max_hp: float = luban.observed(1000, 1750)  # Hit points when full
    health: float = up_to(1.0)  # Share of its hit points left
    incoming: float = up_to(500)  # Damage of the shots flying at it
    attacks_to_die: float = up_to(20)  # Attacks of the other hero that would kill it
    mana: float = up_to(heroes.MOST_MANA)  # Mana
    level: float = luban.observed(1, heroes.TOP_LEVEL)  # Level
    exp: float = up_to(heroes.LEVEL_EXP)  # Experience toward the next level
    gold: float = up_to(heroes.ITEM_GOLD)  # Gold toward the next item
    items: float = up_to(heroes.MOST_ITEMS)  # Items bought
    damage: float = luban.observed(60, 270)  # Damage of an attack
    period: float = luban.observed(5, 8)  # Steps from one attack to the next
    speed: float = luban.observed(0.25, 0.5)  # Metres a step
    cooldown: float = up_to(8)  # Steps until it can attack
    winding_up: float = flag()  # It is held by an attack's wind-up
    on_hero: float = flag()  # Its latest attack order was on the other hero
    frenzy: float = up_to(heroes.FRENZY_STEPS)  # Steps of frenzy left
    slow: float = up_to(heroes.SLOW_STEPS)  # Steps of being slowed left
    stun: float = up_to(heroes.STUN_STEPS)  # Steps of being stunned left
    recall: float = up_to(heroes.RECALL_STEPS)  # Steps until its recall ends, or zero
    at_fountain: float = flag()  # It is healing at home
    since_struck: float = up_to(rules.KILL_CREDIT)  # Steps since the other hero hurt it
    attackers: float = up_to(6)  # Minions that have it as their target
    kills: float = up_to(10)  # Kills so far
    deaths: float = up_to(10)  # Deaths so far
    last_hits: float = up_to(150)  # Last hits so far
    abilities: luban.Array[AbilityView] = luban.array(heroes.ABILITIES)  # Bolt, frenzy, barrage, heal, flash
    bolt: BoltView  # Its bolt
    barrage: BarrageView  # Its barrage


class MinionView(luban.Struct):
    present: float = flag()  # There is such a minion; if not, its other fields are zero
    ranged: float = flag()  # It is an archer
    x: float = around(rules.CRYSTAL_X)  # Position along the lane
    dx: float = around(NEAR)  # Offset along the lane
    dz: float = around(2 * HALF_WIDTH)  # Offset across the lane
    vx: float = around(0.3)  # Last step's move along the lane
    hunter_gap: float = up_to(NEAR)  # Distance from its hunter
    friend_gap: float = up_to(NEAR)  # Distance from its own hero
    hp: float = up_to(1200)  # Hit points
    health: float = up_to(1.0)  # Share of its hit points left
    incoming: float = up_to(300)  # Damage of the shots flying at it
    spare: float = around(200)  # Hit points left after those shots and one attack of its hunter
    killable: float = flag()  # It outlives those shots, but not that attack
    in_reach: float = flag()  # Its hunter can attack it without walking
    cooldown: float = up_to(15)  # Steps until it can attack
    on_hero: float = flag()  # Its target is a hero
    on_structure: float = flag()  # Its target is a structure
    under_fire: float = flag()  # It is a structure's target


class StructureView(luban.Struct):
    exposed: float = flag()  # It stands and can be attacked
    health: float = up_to(1.0)  # Share of its hit points left
    dx: float = around(2 * NEAR)  # Offset along the lane
    hunter_gap: float = up_to(NEAR)  # Distance from its hunter
    friend_gap: float = up_to(NEAR)  # Distance from its own hero
    covers_hunter: float = flag()  # Its hunter is within its reach
    cooldown: float = up_to(SECOND)  # Steps until it can shoot
    on_hero: float = flag()  # Its target is a hero
    on_minion: float = flag()  # Its target is a minion
    heat: float = up_to(MOST_HEAT)  # Shots in a row at that hero
    besiegers: float = up_to(8)  # Enemy minions within its reach
    besieger_hp: float = up_to(3000)  # Their hit points together


class CampView(luban.Struct):
    hero: HeroView  # The hero
    minions: luban.Array[MinionView] = luban.array(SEEN_MINIONS)  # Minions, nearest to their hunter first
    crystal: StructureView  # The crystal
    tower: StructureView  # The tower
    count: float = up_to(MOST_MINIONS)  # Living minions
    front: float = around(HALF_LENGTH)  # Position of the leading minion, or of the camp's end of the lane
    lane: luban.Array[float] = luban.observed(0, 2500, shape=STRETCHES)  # Minion HP by stretch, from -x to +x


class MatchView(luban.Struct):
    dx: float = around(NEAR)  # The enemy hero's offset along the lane
    dz: float = around(2 * HALF_WIDTH)  # The enemy hero's offset across the lane
    distance: float = up_to(NEAR)  # Between the heroes
    bearing_x: float = around(1.0)  # Direction to the enemy hero, along the lane
    bearing_z: float = around(1.0)  # Direction to the enemy hero, across the lane
    in_reach: float = flag()  # Both heroes live and can attack each other without walking
    hp_lead: float = around(1000)  # Own hit points less the enemy's
    gold_lead: float = around(1000)  # Own gold less the enemy's
    exp_lead: float = around(1000)  # Own experience less the enemy's
    next_wave: float = up_to(rules.WAVE_STEPS)  # Steps until the next wave
    clock: float = up_to(rules.Rules.max_steps)  # Steps played
