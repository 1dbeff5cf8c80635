"""The last rung, put together, with a person's controls."""

import math
from pathlib import Path
from typing import ClassVar

import luban
from luban.envs.moba.battle import forward
from luban.envs.moba.duel import drawing, heroes
from luban.envs.moba.duel.actions import CENTRE, Button, Target, direction_on_grid, on_grid
from luban.envs.moba.duel.bots import Played
from luban.envs.moba.units import NOBODY


class Duel(Played):
    """A 1v1 in one lane: destroy the enemy's tower, then its crystal.

    Observation: 491 numbers in [-1, 1], mirrored for the second seat.
    Action: button, move x and z, skill x and z, and target, with 172 legal-action flags.
    Reward: Kaiwu's eight terms and `win`, each a seat's gain less its enemy's.
    Ends when a crystal falls, and is truncated after ten game-minutes (6,000 steps).
    """

    default_opponent = "medium"
    trained: ClassVar = {"champion": Path(__file__).with_name("champion.safetensors")}
    canvas_size = (920, 440)
    train_options: ClassVar = {
        "bots": ("pusher", "easy", "medium"),  # `hard` is kept back, as the examiner
        "minutes": 25,
        "curriculum": {"hiding_weight": [-0.04, 0.0]},
        "bot_share": 0.3,
        "pool_share": 0.15,
        "num_envs": 256,
        "rollout": 32,
        "minibatch": 2048,
        "epochs": 1,
        "shared": True,
        "overlap": True,
        "optimiser": "muon",
        "weight_decay": 0.1,
        "value_weight": 2.0,
        "learning_rate": 1.2e-3,
        "entropy": 0.02,
        "entropy_floor": 0.0,
        "gamma": 0.993,
        "gae_lambda": 0.8,
        "stochastic": True,
    }

    def draw(self, canvas: "luban.Canvas") -> None:
        drawing.draw(self, canvas)

    def controls(self, seat: int, keys: "luban.Keys") -> list[int]:
        """Walk with W, A, S and D, the arrows or the right button. Click or hold space to attack the unit
        nearest to the pointer. Q bolt, R barrage and F flash go toward the pointer.
        E is frenzy, H heal and B recall.
        """
        body, way = self.hero(seat), forward(seat)
        dx, dz = (keys.mouse[0] - body.x) * way, (keys.mouse[1] - body.z) * way
        walk = (dx, dz) if "right click" in keys else (keys.arrows[0] * way, keys.arrows[1] * way)
        button, aim, target = Button.WAIT, (CENTRE, CENTRE), Target.NONE
        wanted = [i for i, key in enumerate(drawing.KEYS) if key in keys and self.can_cast(seat, i)]
        if wanted:
            button, aim, target = Button(Button.BOLT + wanted[0]), direction_on_grid(dx, dz), Target.SELF
            if button == Button.BARRAGE:
                shrink = min(heroes.BARRAGE_RANGE / max(math.hypot(dx, dz), 1e-9), 1) / heroes.RANGE_CELL
                aim = on_grid(dx * shrink), on_grid(dz * shrink)
        elif self.is_free(seat):
            if "left click" in keys or "space" in keys:
                target = self.target_near(seat, *keys.mouse)
            if target != Target.NONE and (body.cooldown == 0 or not any(walk)):
                button = Button.ATTACK
            elif any(walk):
                button = Button.MOVE
            elif "b" in keys and not self.at_fountain(seat):
                button = Button.RECALL
        return [int(button), *direction_on_grid(*walk), *aim, int(target)]

    def target_near(self, seat: int, x: float, z: float) -> Target:
        slots = {
            target: self.slot_of(seat, target)
            for target in Target
            if target not in (Target.NONE, Target.SELF)
        }
        units = {target: self.units[slot] for target, slot in slots.items() if slot != NOBODY}
        return min(units, key=lambda key: math.hypot(units[key].x - x, units[key].z - z), default=Target.NONE)
