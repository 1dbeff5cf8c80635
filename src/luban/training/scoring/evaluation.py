"""`luban.evaluate`: measures a run, a bot, a function or a model on seeds that no training saw."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from luban.adapters.base import BatchView
from luban.adapters.playing import declared_limit
from luban.adapters.targets import Target, load_target
from luban.engine.declared.settings import Constants
from luban.engine.declared.windows import lay_out_windows, timeline
from luban.errors import InputError, suggest
from luban.training import runs
from luban.training.defaults import DEFAULT_EPISODE_LIMIT
from luban.training.footprint import affordable_copies
from luban.training.options import checked
from luban.training.policies.discretise import Discretiser
from luban.training.policies.policy import Policy
from luban.training.runs.changes import check_fit
from luban.training.scoring.contest import Contest, Searching, is_function, is_named, name_of
from luban.training.scoring.limits import limits_of, require_metrics
from luban.training.scoring.periods import Periods
from luban.training.scoring.players import bots_of
from luban.training.scoring.scores import Evaluation
from luban.training.scoring.trials import Trials
from luban.training.searching import SEARCH, Planner, SearchPlayer, simulations_named
from luban.training.seeds import Use, env_seed, generator, seeded_globals
from luban.training.stepping.games import Rival
from luban.training.stepping.opening import World, has_cheap_steps, is_game, is_self_play
from luban.training.stepping.stepper import Stepper
from luban.training.stepping.teams import TOGETHER
from luban.training.stepping.watching import find_teams
from luban.training.storage import read_json, reading

USUAL_EPISODES = 100
MOST_WINDOWS = 20_000  # unless more are asked for
Settings = Mapping[str, Any] | None
Opened = tuple[Target, Any, dict[str, Any]]  # the env, the player, and the options of its training


def evaluate(
    run: Any,
    episodes: int | None = None,
    *,
    against: Any = (),
    opponent: runs.RunPath | None = None,
    settings: Settings = None,
    openings: int | None = None,
    seed: int = 0,
    which: str = "best",
    stochastic: bool | None = None,
    episode_limit: int | None = None,
    target: Any = None,
    discretise: Discretiser | None = None,
    network: Any = None,
    search: int | None = None,
    upper_bound: bool = False,
    period: str | None = None,
    repeats: int | None = None,
    split: Any = None,
    tune: Any = None,
    limit: Any = None,
    trajectories: bool = False,
) -> Evaluation:
    """Play `episodes` with a run's policy, in its env with `settings` changed, or in `target`.

    With a `target`, `run` may also be a bot's name, a function from an observation to an action, an SB3 model
    or a policy file. `against` lists more such players, or is a dict of them by name, for the same episodes.

    By default there are 100 episodes or, in an env over data, each window of the test `period` is played
    `repeats` times. `split`, `tune` and `limit` are as for `luban.train`, and by default the run's own.

    In a game it takes each seat in turn against `opponent`, a bot's name or another run. By default that
    is the last bot that it was trained against. `openings` is the number of random steps that begin each
    game; by default, enough for most to differ.

    With `search`, the policy tries that many futures before each move. As a player or the opponent, "search"
    or "search:N" is a search with no policy. With `upper_bound` it may use what an agent cannot see.
    """
    for name, count, least in (("openings", openings, 0), ("repeats", repeats, 1)):
        if count is not None and not (isinstance(count, int) and count >= least):
            raise InputError(f"{name} must be a whole number from {least} up, not {count!r}")
    given = {"eval_episodes": episodes, "seed": seed, "episode_limit": episode_limit}
    given = checked(given | {"split": split, "tune": tune, "limit": limit})
    runs.name_network(run, network, which)
    opened, player, options = _open(run, which, settings, target, discretise)
    if "split" in options and timeline(opened.declarations, opened.settings) in (settings or {}):
        del options["split"]  # other data, which training never saw
    options |= {"eval_episodes": None, "tune": None} | given
    if period and not options.get("split"):
        raise InputError("a period is part of split data, so give `split` too")
    periods, limits, period = (
        Periods(opened, options.get("split")),
        limits_of(options.get("limit")),
        period or "test",
    )
    others = _named(against)
    if isinstance(player, str) and (untrained := simulations_named(player)):
        player, search = None, search or untrained
    elif search is not None and not isinstance(player, Policy):
        raise InputError("only a run's policy can guide a search")
    if upper_bound and search is None and not simulations_named(opponent):
        raise InputError("an upper bound is that of a search; add --search N")
    teams = options.get("teams") if is_self_play(opened) else None
    if is_game(opened) and teams != TOGETHER:
        if "seat" in (settings or {}):
            raise InputError("a game is measured from every seat, and the result gives each apart")
        opponent = opponent or str(
            np.ravel(opened.settings.get("opponent", options.get("bots", "random")))[-1]
        )
    elif opponent is not None or openings:
        raise InputError(f"{opened.name} has one player or team, so it takes no opponent or openings")
    keys = [limit.metric for limit in limits]
    with seeded_globals(options["seed"]), World(opened, options.get("episode_limit"), teams, keys) as world:

        def contest_in(period: str, use: Use) -> tuple[Contest, int]:
            first_seed, part = env_seed(options["seed"], use, 1), world.of(periods[period])
            count = options["eval_episodes"] or _usual_episodes(part.target, repeats)
            copies = _copies(part, player, options.get("num_envs"), count)
            stepper = (
                _match(part, copies, first_seed, opponent, upper_bound)
                if opponent
                else part.solo(copies, first_seed)
            )
            if stepper.limit is None and not declared_limit(stepper.env):
                stepper.limit = DEFAULT_EPISODE_LIMIT
            require_metrics(limits, stepper.inner)
            trials = Trials(part, stepper, openings)
            return Contest(trials, first_seed, limits, tuned, periods.named(period), stochastic), count

        tuned = options.get("tuned", {})
        if options["tune"]:
            contest, count = contest_in("validation", Use.VALIDATION)
            bots = [bot for bot in bots_of(contest.trials.stepper) if bot in [player, *others.values()]]
            tuned = contest.tune(options["tune"], bots, count)
        contest, count = contest_in(period, Use.EVALUATION)
        if isinstance(player, Policy):
            player.fit_to(interface := contest.trials.stepper.interface)
            if is_named(run):
                check_fit(player.interface, interface, run, opened)
        is_paired = bool(others) or isinstance(contest.trials.stepper.inner, BatchView)
        entrant = player if search is None else Searching(player, search, upper_bound)
        first = contest.measure(entrant, count, paired=is_paired, record=trajectories)
        first = replace(first, search=search, upper_bound=upper_bound or None)
        name = SEARCH if search else which if is_named(run) and isinstance(player, Policy) else name_of(run)
        first = replace(
            first, name=name + " (first)" * (name in others), opponent=name_of(opponent) if opponent else None
        )
        return contest.compare(first, others, count, trajectories)


def _named(players: Any) -> dict[str, Any]:
    if isinstance(players, Mapping):
        return {str(name): player for name, player in players.items()}
    listed = list(players) if isinstance(players, list | tuple) else [players]
    names = list(map(name_of, listed))
    return {name + f" {at + 1}" * (names.count(name) > 1): listed[at] for at, name in enumerate(names)}


def _usual_episodes(target: Target, repeats: int | None) -> int:
    rows = target.settings.get("table_rows")
    windows = lay_out_windows(target.declarations, Constants(target.declarations, target.settings), rows)
    if not windows:
        if repeats:
            raise InputError("repeats is for an env that declares a luban.window; give `episodes` instead")
        return USUAL_EPISODES
    return len(windows.starts) * repeats if repeats else min(len(windows.starts), MOST_WINDOWS)


def _copies(world: World, player: Any, trained_with: int | None, episodes: int) -> int:
    copies = trained_with
    if copies is None or copies > 16:
        copies = 1024 if has_cheap_steps(world.target) else copies or 16
    return min(
        episodes, copies, affordable_copies(player.interface) if isinstance(player, Policy) else copies
    )


def _open(run: Any, which: str, settings: Settings, target: Any, discretise: Discretiser | None) -> Opened:
    path = Path(run).expanduser() if is_named(run) and not is_function(run) else None
    if path and path.suffix == ".safetensors" and not runs.is_run(path.parent):
        return _open_file(path, settings, target, discretise)
    is_bare_name = isinstance(run, str) and target is not None and not (runs.is_run(run) or os.sep in run)
    if path and path.suffix != ".zip" and (path.suffix == ".safetensors" or not is_bare_name):
        return _open_run(run, which, settings, target, discretise)
    if target is None:
        raise InputError(
            f"the player {name_of(run)} does not say which env it plays. Name that with --target"
        )
    opened = load_target(target, settings)
    return opened, run, _usual_options(opened)


def _usual_options(target: Target) -> dict[str, Any]:
    return {
        "bots": getattr(target.creator, "default_opponent", None) or "random",
        "teams": find_teams(target),
    }


def _open_run(
    run: runs.RunPath, which: str, settings: Settings, target: Any, discretise: Discretiser | None
) -> Opened:
    opened = runs.open_target(run, settings, target)
    policy = runs.load_for(opened, run, which, discretise)
    with reading(runs.folder_of(run) / runs.RECORD):
        options = checked(runs.read_record(run)["options"])
    if (summary := runs.folder_of(run) / runs.SUMMARY).is_file():
        with reading(summary):
            options["tuned"] = {
                name: dict(each.get("tuned", {})) for name, each in read_json(summary)["baselines"].items()
            }
    return opened, policy, options


def _open_file(path: Path, settings: Settings, target: Any, discretise: Discretiser | None) -> Opened:
    """Nothing that the file names is imported."""
    policy = Policy.read(path.expanduser())
    if target is None:
        raise InputError(f"{path} lies outside a run, so its env is unknown. Name it with --target")
    opened = load_target(target, settings)
    if source := policy.spec.discretiser:
        if not discretise and source != "env":
            raise InputError(f"{path} is a table over the function {source}. Pass that as `discretise`")
        policy.discretise = discretise or runs.find_discretiser(source, path.parent, opened)
    return opened, policy, _usual_options(opened)


def _match(world: World, copies: int, seed: int, opponent: runs.RunPath, upper_bound: bool) -> Stepper:
    with World(world.target) as trial:
        games = trial.games(1)
        bots, copies = games.bots, -(-copies // games.seats) * games.seats
    if opponent in bots:
        return world.match(copies, seed, [str(opponent)] * copies)
    if not runs.is_run(opponent) and (simulations := simulations_named(opponent)):
        nobody: Any = None  # until there is a batch to search in
        stepper = world.match(copies, seed, rivals=[searcher := Rival(nobody, np.arange(copies))])
        rng = generator(seed, Use.EVALUATION, 2)
        planner = Planner(stepper.env, None, simulations, upper_bound=upper_bound, seed=rng)
        searcher.player = SearchPlayer(planner, stepper.interface, stepper.rival_seats[0][0])
        return stepper
    trained = getattr(world.target.creator, "trained", {})
    opponent = trained.get(name_of(opponent), opponent)
    if not Path(opponent).expanduser().exists():
        raise InputError(
            f"the opponent {name_of(opponent)!r} is neither a bot nor a run. "
            + suggest(name_of(opponent), [*bots, *trained, SEARCH])
        )
    rival = runs.load_for(world.target, opponent)
    rival.rng = generator(seed, Use.EVALUATION, 2)
    stepper = world.match(copies, seed, rivals=[Rival(rival, np.arange(copies))])
    rival.fit_to(stepper.interface)
    check_fit(rival.interface, stepper.interface, opponent, world.target)
    return stepper
