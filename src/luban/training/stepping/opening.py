"""Opens a target as the vector env or the batch of games that a stepper steps."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from luban.adapters.targets import Target
from luban.spaces.masks import MASK_KEY, mask_method, mask_of
from luban.training.scoring.cursors import Starts, find_starts, persistent_fields
from luban.training.stepping.games import GameStepper, Rival
from luban.training.stepping.stepper import Stepper

SOLO_SETTINGS = ("opponent", "seat")  # they make a game a single-agent env


def is_game(target: Target) -> bool:
    seats = getattr(target.creator, "seats", 1)
    return isinstance(seats, int) and seats > 1


def is_self_play(target: Target) -> bool:
    return is_game(target) and not ("opponent" in target.settings and target.luban_class)


class Essentials(gym.Wrapper):
    """Keeps only success and the mask of an info: batching the rest is slow, and fails if it is ragged."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._method = mask_method(env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        obs, info = self.env.reset(seed=seed, options=options or None)
        return obs, self._kept(obs, info)

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        kept = self._kept(obs, info)
        if (terminated or truncated) and "is_success" in info:
            kept["is_success"] = bool(info["is_success"])
        return obs, reward, terminated, truncated, kept

    def _kept(self, obs: Any, info: dict[str, Any]) -> dict[str, Any]:
        mask = mask_of(obs, info, self._method, self.action_space)
        return {} if mask is None else {MASK_KEY: mask}


class World(ExitStack):
    """Builds batches of one target, and closes them all on exit."""

    def __init__(self, target: Target, limit: int | None = None) -> None:
        super().__init__()
        self.target, self.limit = target, limit

    def solo(self, copies: int, seed: int) -> Stepper:
        if self.target.luban_class:
            env = self.target.make_vec(copies, AutoresetMode.DISABLED)
        else:
            makers = [lambda: Essentials(self.target.make())] * copies
            env = SyncVectorEnv(makers, autoreset_mode=AutoresetMode.DISABLED)
        self.callback(env.close)
        return Stepper(env, copies, seed, self.limit)

    def games(self, copies: int) -> Any:
        """An outside class with `seats` is a batch of games, built as `cls(copies, **settings)`."""
        if self.target.luban_class:
            from luban.adapters.games import GameBatch
            from luban.adapters.making import rules_and_options

            rules, settings = rules_and_options(self.target, {})
            games = GameBatch(rules, copies, **{k: v for k, v in settings.items() if k not in SOLO_SETTINGS})
        else:
            games = self.target.creator(copies, **self.target.settings)
        if hasattr(games, "close"):
            self.callback(games.close)
        return games

    def starts(self, stepper: Stepper) -> Starts:
        """Where episodes start in the env's data, for a Luban class that keeps a cursor."""
        if not (self.target.luban_class and persistent_fields(stepper.inner.batch)):
            return {}
        with World(self.target.with_settings(strict_masks=False)) as world:
            scouts = world.games(2) if isinstance(stepper, GameStepper) else world.solo(2, 0).inner
            return find_starts(scouts.batch, stepper.limit)

    def match(
        self, copies: int, seed: int, bots: Sequence[str] = (), rivals: Sequence[Rival] = ()
    ) -> GameStepper:
        return GameStepper(self.games(copies), copies, seed, self.limit, bots, rivals)


def declared_limit(target: Target, env: Any) -> int | None:
    """The longest that an episode can last, where the env says."""
    inner = getattr(env, "unwrapped", env)
    if target.luban_class:
        return inner.batch.limit
    if is_game(target):
        return getattr(inner, "max_steps", None)
    first = inner.envs[0]
    return (
        first.get_wrapper_attr("_max_episode_steps") if first.has_wrapper_attr("_max_episode_steps") else None
    )
