"""Opens a target as the vector env or the batch of games that a stepper steps."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

from gymnasium.vector import AutoresetMode, VectorWrapper

from luban.adapters.base import BatchView
from luban.adapters.targets import Target
from luban.engine.declared.settings import Constants
from luban.model.derived import resolve
from luban.spaces.masks import MASK_KEY, batch_masks
from luban.training.scoring.cursors import Starts, find_starts, persistent_fields
from luban.training.stepping.games import GameStepper, Rival
from luban.training.stepping.pettingzoo import PettingZooGames, is_pettingzoo
from luban.training.stepping.stepper import Stepper
from luban.training.stepping.teams import ALONE, TOGETHER, Teams

SOLO_SETTINGS = ("opponent", "seat")  # they make a game a single-agent env


def is_game(target: Target) -> bool:
    seats = getattr(target.creator, "seats", 1)
    if target.luban_class:
        seats = resolve(seats, Constants(target.declarations, target.settings))
    return (isinstance(seats, int) and seats > 1) or is_pettingzoo(target)


def is_self_play(target: Target) -> bool:
    return is_game(target) and not ("opponent" in target.settings and target.has_bots)


def has_cheap_steps(target: Target) -> bool:
    """Only a batch can tell, so this builds one copy."""
    with World(target) as world:
        env = (
            world.games(1) if is_game(target) else world.enter_context(closing(target.make_vec(1))).unwrapped
        )
        return bool(getattr(env, "compiled", False))


class FlatMasks(VectorWrapper):
    """Puts the masks of a batch with Gymnasium's own infos where a stepper looks, wherever it gives them."""

    _has_masks = False

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        obs, info = self.env.reset(seed=seed, options=options)
        info = self._with_masks(obs, info) if self._has_masks or not options else info
        self._has_masks |= MASK_KEY in info
        return obs, info

    def step(self, actions: Any) -> Any:
        obs, *outcome, info = self.env.step(actions)
        return obs, *outcome, self._with_masks(obs, info) if self._has_masks else info

    def _with_masks(self, obs: Any, info: dict[str, Any]) -> dict[str, Any]:
        rest = {key: value for key, value in info.items() if key not in (MASK_KEY, f"_{MASK_KEY}")}
        masks = batch_masks(self.env, obs, info)
        return rest if masks is None else rest | {MASK_KEY: masks}


class World(ExitStack):
    """Builds batches of one target, and closes them all on exit."""

    def __init__(
        self,
        target: Target,
        limit: int | None = None,
        teams: Teams | None = None,
        metric_keys: Sequence[str] = (),
    ) -> None:
        """`metric_keys` names the infos that an ordinary env must not leave out."""
        super().__init__()
        self.target, self.limit, self.teams = target, limit, teams or ALONE
        self.metric_keys = tuple(metric_keys)

    def of(self, target: Target) -> "World":
        """The same for another period of the data, to be closed with this one."""
        return self.enter_context(World(target, self.limit, self.teams, self.metric_keys))

    def solo(self, copies: int, seed: int) -> Stepper:
        """With nobody to play against: one agent, or seats that are all one team."""
        if self.teams == TOGETHER:
            return self.match(copies, seed)
        env = self.target.make_vec(copies, AutoresetMode.DISABLED, lean_infos=not self.metric_keys)
        has_whole_infos = self.metric_keys or getattr(env.unwrapped, "compiled", False)
        if has_whole_infos and not isinstance(env.unwrapped, BatchView):
            env = FlatMasks(env)
        self.callback(env.close)
        stepper = Stepper(env, copies, seed, self.limit)
        stepper.metric_keys = self.metric_keys
        return stepper

    def games(self, copies: int) -> Any:
        """An outside class with `seats` is a batch of games, built as `cls(copies, **settings)`."""
        if self.target.luban_class:
            from luban.adapters.games import GameBatch
            from luban.adapters.making import rules_and_options

            rules, settings = rules_and_options(self.target, {})
            games: Any = GameBatch(
                rules, copies, **{k: v for k, v in settings.items() if k not in SOLO_SETTINGS}
            )
        elif is_pettingzoo(self.target):
            games = PettingZooGames(self.target, copies)
        else:
            games = self.target.creator(copies, **self.target.settings)
        if hasattr(games, "close"):
            self.callback(games.close)
        return games

    def starts(self, stepper: Stepper) -> Starts:
        """Where episodes start in the env's data, for a Luban class that keeps a cursor."""
        if not (isinstance(stepper.inner, BatchView) and persistent_fields(stepper.inner.batch)):
            return {}
        with World(self.target.with_settings(strict_masks=False)) as world:
            scouts = world.games(2) if isinstance(stepper, GameStepper) else world.solo(2, 0).inner
            return find_starts(scouts.batch, stepper.limit)

    def match(
        self, copies: int, seed: int, bots: Sequence[str] = (), rivals: Sequence[Rival] = ()
    ) -> GameStepper:
        return GameStepper(self.games(copies), copies, seed, self.limit, bots, rivals, self.teams)
