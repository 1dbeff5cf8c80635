"""What a hero has beside a body: skills, mana, gold and experience."""

import luban
from luban.envs.moba.units import MARKSMAN, SECOND, Bolt, Unit

# The five abilities, in the order of their buttons.
BOLT, FRENZY, BARRAGE, HEAL, FLASH = range(5)
ABILITIES = 5
COOLDOWNS = (6 * SECOND, 12 * SECOND, 25 * SECOND, 60 * SECOND, 60 * SECOND)
COSTS = (45, 35, 80, 0, 0)
UNLOCKED_AT = (1, 2, 4, 1, 1)

BOLT_SPEED, BOLT_STEPS, BOLT_RADIUS = 1.4, 8, 0.9
BOLT_RANGE = BOLT_SPEED * BOLT_STEPS
SLOW_STEPS, SLOW_PACE = 15, 0.65
FRENZY_STEPS, FRENZY_PERIOD, FRENZY_PACE = 3 * SECOND, 5, 1.25
BARRAGE_RANGE, BARRAGE_RADIUS, BARRAGE_FUSE, STUN_STEPS = 10.0, 2.5, 8, 8
HEAL_SHARE = 0.2
FLASH_RANGE = 4.5
RECALL_STEPS = 4 * SECOND
# Metres for each cell of the skill heads: fine around another unit, and a skill's whole range around oneself.
AIM_CELL, RANGE_CELL = 0.4, BARRAGE_RANGE / 7

MOST_MANA = 300
TOP_LEVEL, LEVEL_EXP = 12, 180
MOST_ITEMS, ITEM_GOLD = 10, 200


class Hero(luban.Struct):
    level: int = 1
    exp: int
    gold: int  # all that it has earned; each ITEM_GOLD buys an item at once
    mana: int = MOST_MANA
    cooldowns: luban.Array[int] = luban.array(ABILITIES)

    # Steps left of each state.
    frenzy: int
    slow: int
    stun: int
    recall: int
    respawn: int

    bolt: Bolt
    pierced: int  # a bit for each slot that the bolt has hit
    fuse: int  # until the barrage lands
    barrage_x: float
    barrage_z: float

    @property
    def items(self) -> int:
        return min(self.gold // ITEM_GOLD, MOST_ITEMS)

    @property
    def bolt_damage(self) -> int:
        return 120 + 14 * self.level + 14 * self.items

    @property
    def barrage_damage(self) -> int:
        return 170 + 18 * self.level + 14 * self.items

    def can_use(self, ability: int) -> bool:
        return (
            (self.cooldowns[ability] == 0)
            & (self.mana >= COSTS[ability])
            & (self.level >= UNLOCKED_AT[ability])
        )

    def use(self, ability: int) -> None:
        self.cooldowns[ability] = COOLDOWNS[ability]
        self.mana -= COSTS[ability]

    def count_down(self) -> None:
        for ability in range(ABILITIES):
            self.cooldowns[ability] = max(self.cooldowns[ability] - 1, 0)
        self.frenzy = max(self.frenzy - 1, 0)
        self.slow = max(self.slow - 1, 0)
        self.stun = max(self.stun - 1, 0)

    def equip(self, body: Unit) -> None:
        """Give the body the stats of this level, these items and these effects."""
        self.level = min(1 + self.exp // LEVEL_EXP, TOP_LEVEL)
        max_hp = MARKSMAN.hp + 50 * (self.level - 1) + 20 * self.items
        if body.alive:
            body.hp += max_hp - body.max_hp
        body.max_hp = max_hp
        body.damage = MARKSMAN.damage + 6 * (self.level - 1) + 14 * self.items
        body.period = FRENZY_PERIOD if self.frenzy else MARKSMAN.period
        body.speed = (
            MARKSMAN.speed * (FRENZY_PACE if self.frenzy else 1.0) * (SLOW_PACE if self.slow else 1.0)
        )
