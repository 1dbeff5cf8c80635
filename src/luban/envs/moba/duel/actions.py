"""The action of a 1v1, laid out as in Tencent's Kaiwu environment."""

from enum import IntEnum

import luban

GRID, CENTRE = 16, 8  # an offset head's choice i stands for i - 8; choice 0 is masked, leaving -7 to 7
LONGEST = CENTRE - 1
TARGETED_MINIONS = 4


class Button(IntEnum):
    NONE = 0
    WAIT = 1
    MOVE = 2
    ATTACK = 3
    BOLT = 4
    FRENZY = 5
    BARRAGE = 6
    HEAL = 7
    FLASH = 8
    RECALL = 9
    SKILL_4 = 10
    ITEM = 11


class Target(IntEnum):
    NONE = 0
    ENEMY = 1
    SELF = 2
    MINION_1 = 3
    MINION_2 = 4
    MINION_3 = 5
    MINION_4 = 6
    STRUCTURE = 7


AIMED = ["skill_x", "skill_z", "target"]
ACTION = luban.Heads(
    button=luban.Discrete(Button, fallback=Button.WAIT),
    move_x=luban.Discrete(GRID),
    move_z=luban.Discrete(GRID),
    skill_x=luban.Discrete(GRID),
    skill_z=luban.Discrete(GRID),
    target=luban.Discrete(Target, given="button"),
    uses={
        Button.MOVE: ["move_x", "move_z"],
        Button.ATTACK: ["target"],
        Button.BOLT: AIMED,
        Button.BARRAGE: AIMED,
        Button.FLASH: AIMED,
        Button.ITEM: ["target"],
    },
)


def on_grid(offset: float) -> int:
    """The choice nearest to an offset that is counted in cells."""
    return CENTRE + min(max(round(offset), -LONGEST), LONGEST)


def direction_on_grid(dx: float, dz: float) -> tuple[int, int]:
    stretch = LONGEST / max(abs(dx), abs(dz), 1e-9)
    return on_grid(dx * stretch), on_grid(dz * stretch)
