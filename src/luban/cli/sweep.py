"""`luban sweep`."""

import json as json_module
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from luban.adapters.settings import parse_settings, parse_value
from luban.cli.common import ActionSpace, Settings
from luban.cli.train import Flags, Switch
from luban.errors import InputError

Repeated = Annotated[list[str] | None, Parameter(negative=())]


def _split(text: str) -> list[str]:
    """At the commas outside brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r"\"[^\"]*\"|'[^']*'|.", text, re.DOTALL):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts if part.strip()]


def _vary(assignments: list[str] | None) -> dict[str, list[Any]]:
    vary: dict[str, list[Any]] = {}
    for assignment in assignments or ():
        name, equals, text = assignment.partition("=")
        if not (equals and name.strip()):
            raise InputError(f"--vary takes name=value,value,..., not {assignment!r}")
        vary.setdefault(name.strip(), []).extend(map(parse_value, _split(text)))
    return vary


def sweep(
    target: str,
    /,
    *,
    vary: Repeated = None,
    budget: str | None = None,
    seeds: str = "3",
    settings: Settings = None,
    config: Path | None = None,
    action_space: ActionSpace = None,
    score_with: Repeated = None,
    rank_by: str | None = None,
    lowest: Switch = False,
    out: Path | None = None,
    workers: int | None = None,
    ray: str | None = None,
    ray_cpus: float = 1,
    ray_gpus: float = 0,
    include: Repeated = None,
    json: Switch = False,
    flags: Annotated[Flags, Parameter(name="*")] = None,
) -> None:
    """Train over seeds, options and settings, and rank the results.

    Parameters
    ----------
    target
        A Gymnasium id, module:id, module:Class or file.py:Class.
    vary
        A training option or a setting with its values, as name=a,b,c. Repeatable.
    budget
        Search for so many trials, or so long, as 40 or 30min. --vary then also takes name=low..high.
    seeds
        How many, or which, as 7,8,9.
    config
        A TOML file of options, with the env's settings under [set].
    score_with
        A setting under which every policy is finally measured, as name=value. Repeatable.
    rank_by
        return, success, win, length or one of the env's metrics. By default win in a game, or else return.
    lowest
        Rank the lowest first.
    out
        The sweep's folder. By default, one under sweeps/.
    workers
        Runs at a time. By default one for each core, or all that the cluster can hold.
    ray
        Run on the Ray cluster at HOST:PORT, ray://HOST:PORT or auto.
    ray_cpus
        CPUs that each run asks Ray for.
    ray_gpus
        GPUs that each run asks Ray for.
    include
        A data file or folder to send to the cluster with the env. Repeatable.
    json
        Print one JSON object and nothing else.
    """
    from luban.workflows.sweeps.api import sweep

    chosen = parse_value(seeds)
    try:
        with redirect_stdout(sys.stderr if json else sys.stdout):
            result = sweep(
                target,
                _vary(vary),
                budget=budget,
                seeds=chosen,
                settings=parse_settings(settings) | ({"action_space": action_space} if action_space else {}),
                config=config,
                score_with=parse_settings(score_with),
                rank_by=rank_by,
                lowest=lowest,
                out=out,
                workers=workers,
                ray=ray,
                ray_options={"num_cpus": ray_cpus, "num_gpus": ray_gpus},
                include=include or (),
                **(vars(flags) if flags else {}),
            )
    except KeyboardInterrupt:
        sys.exit(130)
    if json:
        print(json_module.dumps(result.to_json()))
    if result.failures:
        sys.exit(1)
