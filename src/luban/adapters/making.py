"""Builds any view of a Luban env from a class, an id or a `file.py:Class`, with no wrappers."""

from typing import TYPE_CHECKING, Any

from luban.adapters.games import GameBatch
from luban.adapters.single import SingleEnv
from luban.adapters.targets import load_target
from luban.adapters.vector import BatchEnv
from luban.errors import InputError
from luban.model.env import Env

if TYPE_CHECKING:
    from pettingzoo import AECEnv, ParallelEnv


def rules_and_options(target: Any, options: dict[str, Any]) -> tuple[type[Env], dict[str, Any]]:
    """The class, and `options` on top of what its id was registered with."""
    found = load_target(target)
    if found.luban_class is None:
        raise InputError(f"{found.name} is not a subclass of luban.Env; build it with gymnasium.make")
    registered = (
        {**found.spec.kwargs, "max_episode_steps": found.spec.max_episode_steps} if found.spec else {}
    )
    registered.pop("rules", None)
    return found.luban_class, {**registered, **found.settings, **options}


def make(target: Any, /, **options: Any) -> SingleEnv:
    """One copy as a `gymnasium.Env`."""
    rules, options = rules_and_options(target, options)
    return SingleEnv(rules, **options)


def make_vec(target: Any, /, num_envs: int = 1, **options: Any) -> Any:
    """A batch of any env as a Gymnasium `VectorEnv`. An ordinary env is compiled where it can be."""
    if (found := load_target(target)).luban_class is None:
        return found.make_vec(num_envs, **options)
    rules, options = rules_and_options(target, options)
    return BatchEnv(rules, num_envs, **options)


def make_games(target: Any, /, num_envs: int = 1, **options: Any) -> GameBatch:
    """A batch of games in which the caller plays every seat."""
    rules, options = rules_and_options(target, options)
    return GameBatch(rules, num_envs, **options)


def parallel_env(target: Any, /, **options: Any) -> "ParallelEnv":
    """A PettingZoo parallel env, for seats that act at once."""
    from luban.adapters.pettingzoo import ParallelGame

    rules, options = rules_and_options(target, options)
    return ParallelGame(rules, **options)


def aec_env(target: Any, /, **options: Any) -> "AECEnv":
    """A PettingZoo AEC env, for any game."""
    from pettingzoo.utils import parallel_to_aec

    from luban.adapters.pettingzoo import ParallelGame, TurnGame

    rules, options = rules_and_options(target, options)
    game = TurnGame(rules, **options)
    if game.game.in_turns:
        return game
    game.close()
    return parallel_to_aec(ParallelGame(rules, **options))
