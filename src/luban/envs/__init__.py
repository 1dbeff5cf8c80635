"""The environments that ship with Luban. Each module is imported only when its env is made."""

from luban.adapters.registry import register

# name: (module, step limit, return that counts as solved). A test holds each limit to its class.
SHIPPED: dict[str, tuple[str, int | None, float | None]] = {
    "CartPole": ("cartpole", 500, 475.0),
    "Aim": ("moba.aim", 20, 19.5),
    "AimLead": ("moba.leading", 60, None),
    "AimFlash": ("moba.leading", 60, None),
    "AimAmmo": ("moba.leading", 150, None),
    "LastHit": ("moba.last_hit", 100, None),
    "Kite": ("moba.kite", 300, None),
    "Tower": ("moba.tower", 800, None),
    "Duel": ("moba.duel", 6000, None),
    "Irrigation": ("applied.irrigation", 56, None),
    "Arm": ("applied.arm", 60, None),
    "Door": ("applied.door", 150, None),
    "Room": ("applied.room", 150, None),
    "Drone": ("applied.drone", 150, None),
    "Factory": ("applied.factory", 120, None),
    "Grid": ("applied.grid", None, None),  # its limit follows the map
}


def register_shipped() -> None:
    for name, (module, limit, solved) in SHIPPED.items():
        register(
            f"luban/{name}-v0",
            f"luban.envs.{module}:{name}",
            max_episode_steps=limit,
            reward_threshold=solved,
        )
