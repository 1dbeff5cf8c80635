"""`luban train`, `luban eval` and `luban export`."""

import ctypes
import json as json_module
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import Field, field, make_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from luban.adapters.settings import parse_settings
from luban.adapters.targets import load_target
from luban.cli.common import ActionSpace, Interpreted, Settings
from luban.cli.env_errors import env_errors_explained
from luban.training.algorithms.registry import ALGORITHMS, options_of, owners

Switch = Annotated[bool, Parameter(negative=())]


def _flag(name: str, option: Field[Any]) -> tuple[str, Any, Any]:
    """Text that is None until typed: an env's recommendations and a TOML file yield only to what is typed."""
    algos = owners(name)
    default = "" if option.default is None else f" Default: {option.default}."
    group = "Training options" if len(algos) == len(ALGORITHMS) else f"Options of {', '.join(algos)}"
    parameter = Parameter(help=option.metadata["help"] + default, group=group)
    return name, Annotated[bool | None if option.type is bool else str | None, parameter], field(default=None)


Flags: Any = make_dataclass(
    "Flags",
    [_flag(name, option) for name, option in options_of().items() if option.type is not dict],
    kw_only=True,
)
Flags.__module__ = __name__  # Cyclopts does not look inside a class from the standard library


def _settings(assignments: list[str] | None, interpreted: bool) -> dict[str, Any]:
    return parse_settings(assignments) | ({"compiled": False} if interpreted else {})


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Keeps standard output clear of whatever an env prints, from C or a child process too."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)


def train(
    target: str | None = None,
    /,
    *,
    out: Path | None = None,
    settings: Settings = None,
    config: Path | None = None,
    init: Path | None = None,
    resume: Path | None = None,
    recommended: bool = True,
    discretise: str | None = None,
    action_space: ActionSpace = None,
    interpreted: Interpreted = False,
    quiet: Switch = False,
    flags: Annotated[Flags, Parameter(name="*")] = None,
) -> None:
    """Train an agent.

    Parameters
    ----------
    target
        A Gymnasium id, module:id, module:Class or file.py:Class.
    out
        The run folder to make. By default, a new one under runs/.
    config
        A TOML file of options, with the env's settings under [set].
    init
        Start from this run's policy.
    resume
        Go on with this run from its last checkpoint.
    recommended
        Use the options that the env recommends.
    discretise
        For q: file.py:function, from a batch of observations to states.
    quiet
        Print nothing.
    """
    from luban.training.train import train

    declared = {"action_space": action_space} if action_space else {}
    with env_errors_explained(target):
        train(
            target,
            out=out,
            settings=_settings(settings, interpreted) | declared,
            config=config,
            init=init,
            resume=resume,
            recommended=recommended,
            discretise=discretise,
            quiet=quiet,
            **(vars(flags) if flags else {}),
        )


def evaluate(
    run: str,
    /,
    *,
    episodes: int | None = None,
    against: Annotated[list[str] | None, Parameter(negative=())] = None,
    period: Literal["training", "validation", "test"] | None = None,
    repeats: int | None = None,
    split: str | None = None,
    tune: str | None = None,
    limit: str | None = None,
    per_episode: Path | None = None,
    trajectories: Path | None = None,
    opponent: str | None = None,
    openings: int | None = None,
    search: int | None = None,
    upper_bound: Switch = False,
    settings: Settings = None,
    seed: int = 0,
    which: Literal["best", "latest"] = "best",
    stochastic: bool | None = None,
    episode_limit: int | None = None,
    target: str | None = None,
    discretise: str | None = None,
    network: str | None = None,
    interpreted: Interpreted = False,
    json: Switch = False,
) -> None:
    """Measure and compare policies, bots and other players on fresh seeds.

    Parameters
    ----------
    run
        A run folder. With --target, also a bot's name, file.py:function, an SB3 .zip, a policy file, or
        search:N for a search with no policy.
    episodes
        How many to play. By default 100, or each window of the data.
    against
        Another player of any of those kinds, for the same episodes. Repeatable.
    period
        The part of split data to play. By default, the test.
    repeats
        How often each window of the data is played.
    split
        The dates on which validation and test begin, or three shares. By default, the run's.
    tune
        Settings to try for the bots, such as margin=1,1.5,2. By default, as the run tuned them.
    limit
        Bounds on the means of metrics, such as short<=0.01. By default, the run's.
    per_episode
        Write each episode's results to this .csv or .parquet file.
    trajectories
        Write every step to this .csv or .parquet file.
    opponent
        In a game: a bot's name, another run, or search:N.
    openings
        In a game: the random steps that begin each. By default, enough for most games to differ.
    search
        Try this many futures before each move of the policy.
    upper_bound
        Let a search use what an agent cannot see. The result is labelled so.
    seed
        Chooses the episodes; none of them was met in training.
    which
        The policy to measure.
    stochastic
        Draw actions from the policy, where it would take the best.
    episode_limit
        Cut episodes after this many steps.
    target
        The env to play in, if not the one that the run names.
    discretise
        For a table: file.py:function, if not the one that the run names.
    network
        file.py:Class, if the run was trained with a network of your own.
    json
        Print one JSON object and nothing else.
    """
    from luban.training.runs.sheets import require_writable, write_frame
    from luban.training.scoring.evaluation import evaluate

    for path in filter(None, (per_episode, trajectories)):
        require_writable(path)
    with _stdout_to_stderr() if json else nullcontext():
        result = evaluate(
            run,
            episodes,
            against=against or (),
            period=period,
            repeats=repeats,
            split=split,
            tune=tune,
            limit=limit,
            trajectories=bool(trajectories),
            opponent=opponent,
            openings=openings,
            search=search,
            upper_bound=upper_bound,
            settings=_settings(settings, interpreted),
            seed=seed,
            which=which,
            stochastic=stochastic,
            episode_limit=episode_limit,
            target=target,
            network=network,
            discretise=load_target(discretise).creator if discretise else None,
        )
    if per_episode:
        write_frame(result.per_episode, per_episode)
    if trajectories:
        write_frame(result.trajectories, trajectories)
    if json:
        print(json_module.dumps(result.to_json()))
        return
    from luban.training.runs.display import Display, details, results_table
    from luban.training.runs.verdict import limit_lines, versus

    display = Display(quiet=False)
    name = f"vs {result.opponent}" if result.opponent and not result.against else result.name
    name = f"{name} (upper bound)" if upper_bound else name
    display.console.print(results_table({name: result, **result.against}))
    lines = [*details(result), *(versus(*pair) for pair in result.against.items()), *limit_lines(result)]
    display.say("\n".join(["", *lines]).rstrip())


def export(
    run: Path, /, *, onnx: Path, physical: Switch = False, which: Literal["best", "latest"] = "best"
) -> None:
    """Write a policy as ONNX, and check the file against onnxruntime.

    Parameters
    ----------
    run
        A run folder.
    onnx
        The file to write.
    physical
        Take raw sensor readings, and return each control in its physical units.
    which
        The policy to write.
    """
    from luban.training.policies.export import export

    print(export(run, onnx, physical=physical, which=which))
