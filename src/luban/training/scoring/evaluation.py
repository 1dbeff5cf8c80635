"""`luban.evaluate`: measures a run's policy on seeds that its training never saw."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from luban.adapters.playing import declared_limit
from luban.adapters.targets import Target, load_target
from luban.errors import InputError, suggest
from luban.training import runs
from luban.training.defaults import DEFAULT_EPISODE_LIMIT
from luban.training.footprint import affordable_copies
from luban.training.options import checked
from luban.training.policies.discretise import Discretiser
from luban.training.policies.policy import Policy
from luban.training.runs.changes import check_fit
from luban.training.scoring.scores import Evaluation
from luban.training.scoring.trials import Trials
from luban.training.searching import SEARCH, Planner, SearchPlayer, simulations_named
from luban.training.seeds import Use, env_seed, generator, seeded_globals
from luban.training.stepping.games import Rival
from luban.training.stepping.opening import World, has_cheap_steps, is_game, is_self_play
from luban.training.stepping.stepper import Stepper
from luban.training.stepping.teams import TOGETHER
from luban.training.stepping.watching import find_teams
from luban.training.storage import reading

Settings = Mapping[str, Any] | None
Opened = tuple[Target, Policy, dict[str, Any]]  # with the options of its training


def evaluate(
    run: runs.RunPath,
    episodes: int = 100,
    *,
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
) -> Evaluation:
    """Play `episodes` with a run's policy, in its env with `settings` changed, or in `target`.

    In a game it takes each seat in turn against `opponent`, a bot's name or another run. By default that
    is the last bot that it was trained against. A policy file from outside a run needs a `target`.
    `openings` is the number of random steps that begin each game; by default, enough for most to differ.
    With `search`, the policy tries that many futures before each move. As the run or the opponent, "search"
    or "search:N" is a search with no policy. With `upper_bound` it may use what an agent cannot see.
    """
    if openings is not None and not (isinstance(openings, int) and openings >= 0):
        raise InputError(f"openings must be a whole number from 0 up, not {openings!r}")
    given = checked({"eval_episodes": episodes, "seed": seed, "episode_limit": episode_limit})
    episodes, seed = given["eval_episodes"], given["seed"]
    if untrained := None if runs.is_run(run) else simulations_named(run):
        if target is None:
            raise InputError(f"name the env for {run} to play with --target")
        opened, search = load_target(target, settings), search or untrained
        policy, options = None, _usual_options(opened)
    else:
        runs.name_network(run, network, which)
        opened, policy, options = _open(run, which, settings, target, discretise)
        policy.rng = generator(seed, Use.EVALUATION, 1)
        policy.stochastic = policy.stochastic if stochastic is None else stochastic
    copies = options.get("num_envs")
    if copies is None or copies > 16:
        copies = 1024 if has_cheap_steps(opened) else copies or 16
    copies = min(episodes, copies, affordable_copies(policy.interface) if policy else copies)
    teams = options.get("teams") if is_self_play(opened) else None
    first_seed = env_seed(seed, Use.EVALUATION, 1)
    with (
        seeded_globals(seed),
        World(opened, given.get("episode_limit", options.get("episode_limit")), teams) as world,
    ):
        stepper: Stepper
        if is_game(opened) and teams != TOGETHER:
            if "seat" in (settings or {}):
                raise InputError("a game is measured from every seat, and the result gives each apart")
            trained_against = np.ravel(opened.settings.get("opponent", options.get("bots", "random")))
            opponent = opponent or str(trained_against[-1])
            stepper = _match(world, copies, first_seed, opponent, upper_bound)
        elif opponent is not None or openings:
            raise InputError(f"{opened.name} has one player or team, so it takes no opponent or openings")
        else:
            stepper = world.solo(copies, first_seed)
        if stepper.limit is None and not declared_limit(stepper.env):
            stepper.limit = DEFAULT_EPISODE_LIMIT
        player: Any = policy
        if policy:
            policy.fit_to(stepper.interface)
            check_fit(policy.interface, stepper.interface, run, opened)
        if search is not None:
            rng = generator(seed, Use.EVALUATION, 3)
            planner = Planner(stepper.env, policy, search, upper_bound=upper_bound, seed=rng)
            player = SearchPlayer(planner, stepper.interface, stepper.by_row(np.arange(stepper.copies)))
        elif upper_bound and not simulations_named(opponent):
            raise InputError("an upper bound is that of a search; add --search N")
        played = Trials(world, stepper, openings).play(player, episodes, first_seed)
        result = Evaluation.of(played, _name(opponent) if opponent else None)
        return replace(result, search=search, upper_bound=upper_bound or None)


def _open(
    run: runs.RunPath, which: str, settings: Settings, target: Any, discretise: Discretiser | None
) -> Opened:
    if Path(run).suffix == ".safetensors" and not runs.is_run(Path(run).parent):
        return _open_file(Path(run), settings, target, discretise)
    return _open_run(run, which, settings, target, discretise)


def _open_run(
    run: runs.RunPath, which: str, settings: Settings, target: Any, discretise: Discretiser | None
) -> Opened:
    opened = runs.open_target(run, settings, target)
    policy = runs.load_for(opened, run, which, discretise)
    with reading(runs.folder_of(run) / runs.RECORD):
        return opened, policy, checked(runs.read_record(run)["options"])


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


def _usual_options(opened: Target) -> dict[str, Any]:
    bots = getattr(opened.creator, "default_opponent", None) or "random"
    return {"bots": bots, "teams": find_teams(opened)}


def _name(opponent: runs.RunPath) -> str:
    return opponent if isinstance(opponent, str) else str(Path(opponent))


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
    opponent = trained.get(_name(opponent), opponent)
    if not Path(opponent).expanduser().exists():
        raise InputError(
            f"the opponent {_name(opponent)!r} is neither a bot nor a run. "
            + suggest(_name(opponent), [*bots, *trained, SEARCH])
        )
    rival = runs.load_for(world.target, opponent)
    rival.rng = generator(seed, Use.EVALUATION, 2)
    stepper = world.match(copies, seed, rivals=[Rival(rival, np.arange(copies))])
    rival.fit_to(stepper.interface)
    check_fit(rival.interface, stepper.interface, opponent, world.target)
    return stepper
