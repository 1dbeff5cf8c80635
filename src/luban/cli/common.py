"""Arguments that several subcommands share."""

from typing import Annotated

from cyclopts import Parameter

Settings = Annotated[
    list[str] | None,
    Parameter(
        name="--set",
        negative=(),
        help="A setting or constructor argument as name=value; low..high draws one each episode, "
        "and @file.csv or @file.npy reads a table. Repeatable.",
    ),
]
Interpreted = Annotated[bool, Parameter(negative=(), help="Run a Luban class as plain Python, uncompiled.")]
ActionSpace = Annotated[
    str | None,
    Parameter(help="For a class that declares no spaces: 'Discrete(4)', 'Box(-1, 1, (2,))' and the like."),
]
