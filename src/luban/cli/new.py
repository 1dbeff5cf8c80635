"""`luban new`."""

from typing import Annotated

from cyclopts import Parameter

from luban.workflows.new import new as create


def new(name: str, /, *, plain: Annotated[bool, Parameter(negative=())] = False) -> None:
    """Create an installable package with a working environment.

    Parameters
    ----------
    name
        The package's name, and its folder's.
    plain
        Write an ordinary Gymnasium env, for a simulator that Luban cannot compile.
    """
    create(name, plain=plain)
    target = f"{name}:{name}/Starter-v0"
    print(
        f"Created {name}/. Its env is in {name}/src/{name}/starter.py. Next:\n\n"
        f'  pip install -e "./{name}[test]"\n'
        f"  pytest {name}\n"
        f"  luban check {target}\n"
        f"  luban train {target}"
    )
