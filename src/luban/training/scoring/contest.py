"""Measures several players on the same episodes, and each one's difference from the first."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from luban.adapters.targets import load_target
from luban.errors import InputError, suggest
from luban.training import runs
from luban.training.policies.policy import Player, Policy
from luban.training.runs.changes import check_fit
from luban.training.scoring.baselines import IdlePlayer, RandomPlayer
from luban.training.scoring.limits import Limit, excess
from luban.training.scoring.players import BotPlayer, FunctionPlayer, ModelPlayer, bots_of, require_setting
from luban.training.scoring.scores import Evaluation, compared
from luban.training.scoring.trials import Trials
from luban.training.searching import Planner, SearchPlayer, simulations_named
from luban.training.seeds import Use, generator

RANDOM, IDLE = "random", "do nothing"
Tuned = Mapping[str, Mapping[str, Any]]  # the settings of each bot


class Searching(NamedTuple):
    """A player that tries so many futures before each move."""

    policy: Policy | None
    simulations: int
    upper_bound: bool = False


@dataclass
class Contest:
    trials: Trials
    seed: int
    limits: Sequence[Limit] = ()
    tuned: Tuned = field(default_factory=dict)
    period: str | None = None
    stochastic: bool | None = None  # for a policy or a model, where not as it was saved

    def measure(
        self, entrant: Any, episodes: int, *, paired: bool = True, record: bool = False
    ) -> Evaluation:
        trials, rng = self.trials, generator(self.seed, Use.EVALUATION, 1)
        played = trials.play(self._player(entrant, rng), episodes, self.seed, paired=paired, record=record)
        settings = dict(self.tuned.get(entrant, {})) if isinstance(entrant, str) else {}
        kept = {str(limit): not excess([limit], played) for limit in self.limits}
        return replace(
            Evaluation.of(played), period=self.period, limits=kept, tuned=settings, recorded=trials.recorded
        )

    def compare(
        self, first: Evaluation, others: Mapping[str, Any], episodes: int, record: bool = False
    ) -> Evaluation:
        against = {
            name: compared(first, self.measure(other, episodes, record=record))
            for name, other in others.items()
        }
        return replace(first, against=against)

    def tune(self, grid: Mapping[str, Sequence[Any]], bots: Sequence[str], episodes: int) -> Tuned:
        """The best settings of each bot that heeds them, among those that keep the limits if any do."""
        for name in grid:
            require_setting(self.trials.stepper, name)
        choices = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
        tuned = {}
        for bot in bots:
            played = [replace(self, tuned={bot: each}).measure(bot, episodes).played for each in choices]
            ranks = [(not excess(self.limits, each), each["return"].mean()) for each in played]
            if len(set(ranks)) > 1 or len(choices) == 1:
                tuned[bot] = choices[ranks.index(max(ranks))]
        return tuned

    def _player(self, entrant: Any, rng: np.random.Generator) -> Player:
        stepper = self.trials.stepper
        if isinstance(entrant, str):
            if entrant in (RANDOM, IDLE):
                return (
                    RandomPlayer(stepper.interface, rng)
                    if entrant == RANDOM
                    else IdlePlayer(stepper.interface)
                )
            if entrant in bots_of(stepper):
                return BotPlayer(stepper, entrant, self.tuned.get(entrant, {}), rng)
            if not runs.is_run(entrant) and (simulations := simulations_named(entrant)):
                entrant = Searching(None, simulations)
        if isinstance(entrant, Searching):
            planner = Planner(
                stepper.env, entrant.policy, entrant.simulations, upper_bound=entrant.upper_bound, seed=rng
            )
            return SearchPlayer(planner, stepper.interface, stepper.by_row(np.arange(stepper.copies)))
        if is_named(entrant):
            entrant = self._opened(entrant)
        if isinstance(entrant, Policy):
            entrant.fit_to(stepper.interface)
            entrant.rng = rng
            entrant.stochastic = entrant.stochastic if self.stochastic is None else self.stochastic
            return entrant
        if hasattr(entrant, "predict"):
            return ModelPlayer(stepper, entrant, bool(self.stochastic))
        if not callable(entrant):
            raise InputError(f"a player is a run, a bot's name, a function or a model, not {entrant!r:.100}")
        return FunctionPlayer(stepper, entrant)

    def _opened(self, name: Any) -> Any:
        stepper, target, path = self.trials.stepper, self.trials.world.target, Path(name).expanduser()
        if is_function(name):
            return load_target(str(name)).creator
        if path.suffix == ".zip":
            from luban.adapters.trainers import require
            from luban.adapters.trainers.sb3_file import read_policy

            require("sb3", "stable_baselines3")
            return read_policy(path, stepper.env.single_observation_space, stepper.env.single_action_space)
        if not path.exists():
            known = [RANDOM, IDLE, *bots_of(stepper)]
            raise InputError(
                f"the player {str(name)!r} is neither a bot nor a run. {suggest(str(name), known)}"
            )
        policy = runs.load_for(target, path)
        policy.fit_to(stepper.interface)
        check_fit(policy.interface, stepper.interface, path, target)
        return policy


def is_named(entrant: Any) -> bool:
    return isinstance(entrant, str) or hasattr(entrant, "__fspath__")


def is_function(name: Any) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"(.+\.py|[\w.]{2,}):\w+", name))


def name_of(entrant: Any) -> str:
    if is_named(entrant):
        return entrant if isinstance(entrant, str) else str(Path(entrant))
    return getattr(entrant, "__name__", type(entrant).__name__)
