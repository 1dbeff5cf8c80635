"""`luban list`."""

import json as json_module
from typing import Annotated

from cyclopts import Parameter
from gymnasium import spaces
from rich import box
from rich.console import Console
from rich.table import Column, Table

from luban.workflows import listing

PIPED_WIDTH = 1000  # so that a line can be searched for whole


def _brief(space: spaces.Space | None) -> str:
    if isinstance(space, spaces.Box):
        return f"Box({', '.join(map(str, space.shape))})"
    if isinstance(space, spaces.MultiDiscrete):
        return f"MultiDiscrete({', '.join(map(str, space.nvec.flat))})"
    if isinstance(space, spaces.Dict):
        return f"Dict({', '.join(space)})"
    return "-" if space is None else str(space)


def list_envs(*, json: Annotated[bool, Parameter(negative=())] = False) -> None:
    """List the installed environments.

    Parameters
    ----------
    json
        Print one JSON object and nothing else.
    """
    found = listing.list_envs()
    rows = [
        {
            "id": env.target,
            "seats": env.seats,
            "observation": _brief(env.observation),
            "action": _brief(env.action),
            "summary": env.summary,
        }
        for env in found
        if not env.problem
    ]
    problems = {env.target: env.problem for env in found if env.problem}
    if json:
        print(json_module.dumps({"envs": rows, "broken": problems}))
        return
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else PIPED_WIDTH
    columns = [Column(name, no_wrap=name in ("id", "seats"), overflow="fold") for name in rows[0]]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for row in rows:
        table.add_row(*map(str, row.values()))
    console.print(table)
    for name, problem in problems.items():
        console.print(f"{name} could not be loaded. {problem}", soft_wrap=True)
