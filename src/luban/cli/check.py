"""`luban check` and `luban explain`."""

import json as jsonlib
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console

from luban import doctor
from luban.cli.common import ActionSpace, Settings
from luban.doctor.api import BUDGET
from luban.doctor.catalogue import reference
from luban.doctor.process.supervisor import Progress
from luban.doctor.report.terminal import harmless, render
from luban.errors import InputError

Flag = Annotated[bool, Parameter(negative=())]
QUIET_SECONDS = 10  # between lines of progress, where standard error is no terminal


def check(
    target: str,
    /,
    *,
    settings: Settings = None,
    action_space: ActionSpace = None,
    json: Flag = False,
    html: Path | None = None,
    ignore: Annotated[list[str] | None, Parameter(negative=())] = None,
    budget: float = BUDGET,
    memory_gb: float | None = None,
    seed: int = 0,
    strict: Flag = False,
) -> None:
    """Find the silent mistakes in an environment. This runs its code.

    Exits with 0 if there is no error, 1 if there are errors, and 2 if the env could not be loaded.

    Parameters
    ----------
    target
        A Gymnasium id, module:id, module:Class or path/file.py:Class.
    json
        Print one JSON object instead of the report.
    html
        Also write the report, with plots, to this page.
    ignore
        Rules to leave out, separated by commas. Repeatable.
    budget
        The most seconds to spend on a slow env. What does not fit is listed as unfinished.
    memory_gb
        Stop the env when it uses this much memory. By default half of the machine's, and at most 8.
    seed
        Examine other episodes.
    strict
        Exit with 1 on warnings too, and where a rule's check did not finish.
    """
    from luban.adapters.settings import parse_settings

    if html and (html.is_dir() or not html.parent.is_dir() or html.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"--html takes a file that ends in .html, in a folder that exists, not {html}")
    ignored = [name.strip() for names in ignore or () for name in names.split(",") if name.strip()]
    with _progress() as progress:
        try:
            report = doctor.check(
                target,
                parse_settings(settings) if settings else None,
                action_space=action_space,
                ignore=ignored,
                budget=budget,
                memory_gb=memory_gb,
                seed=seed,
                progress=progress,
            )
        except InputError as error:
            if json:
                print(jsonlib.dumps({"error": str(error), "findings": [], "skipped": []}))
            raise InputError(harmless(str(error))) from error
    if json:
        print(jsonlib.dumps(report.to_dict()))
    elif sys.stdout.isatty():
        Console().print(render(report))
    else:
        print(report)
    if html:
        try:
            html.write_text(report.html(), encoding="utf-8")
        except OSError as error:
            raise InputError(f"cannot write {html}: {error.strerror}") from error
    sys.exit(1 if (report.problems or report.unfinished if strict else report.errors) else 0)


@contextmanager
def _progress() -> Iterator[Progress]:
    console = Console(stderr=True)
    started = last = time.monotonic()

    def show(doing: str, share: float, steps: int) -> None:
        nonlocal last
        now = time.monotonic()
        text = f"{share:4.0%} {doing} ({steps:,} steps, {now - started:.0f} s)"
        if console.is_terminal:
            status.update(text)
        elif now - last > QUIET_SECONDS:
            last = now
            print(text, file=sys.stderr)

    with console.status("loading") as status:
        yield show


def explain(rule: str | None = None, /) -> None:
    """Say what a rule finds, why it matters and how to mend it.

    Parameters
    ----------
    rule
        The rule's name. Without it, all rules are explained.
    """
    text = doctor.explain(rule) if rule else reference()
    if sys.stdout.isatty():
        from rich.markdown import Markdown

        Console().print(Markdown(text))
    else:
        print(text, end="")
