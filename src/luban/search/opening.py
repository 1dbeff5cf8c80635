"""Gives an env its simulator, or says why it cannot be searched."""

from typing import Any

from luban.adapters.base import BatchView
from luban.search.declared import DeclaredSimulator
from luban.search.simulator import CannotSearch, Simulator

MOST_ACTIONS = 4096


def simulator_for(env: Any) -> Simulator:
    simulator: Simulator
    if isinstance(env, BatchView):
        simulator = DeclaredSimulator(env.batch)
    elif hasattr(env, "step_some"):
        from luban.search.ordinary import OrdinarySimulator

        simulator = OrdinarySimulator(env)
    else:
        reason = (
            "it has no snapshots. An ordinary env has them once `luban.make_vec` or `luban eval` compiles it"
        )
        raise CannotSearch(type(env).__name__, reason)
    if simulator.seats > 1 and not simulator.choices:
        raise CannotSearch(simulator.name, "a game needs one Discrete action")
    if simulator.choices > MOST_ACTIONS:
        reason = f"it has {simulator.choices:,} actions, and search takes up to {MOST_ACTIONS:,}"
        raise CannotSearch(simulator.name, reason)
    return simulator


def require_no_secret(simulator: Simulator, otherwise: str = "") -> None:
    if not simulator.redraws and (secret := simulator.secret()):
        remedy = f"Give the class a method `redraw_hidden` (see docs/search.md){otherwise}"
        raise CannotSearch(simulator.name, f"{secret}. {remedy}")


def obstacle_to_self_play(games: Any) -> str | None:
    """Why a search cannot teach this batch of games to win, if there is a reason."""
    try:
        require_no_secret(simulator := simulator_for(games))
    except CannotSearch as refusal:
        return refusal.reason
    return None if simulator.is_decisive else "it names no winner, as `self.finish(winner=seat)` does"
