"""The `luban` command. Each subcommand is imported only when it runs.

This lies outside the package, whose import registers its envs with Gymnasium. Help need not wait.
"""

import io
import os
import sys
import warnings
from importlib.metadata import version

from cyclopts import App

COMMANDS = {
    "new": ("luban.cli.new:new", "Create an installable package with a working environment."),
    "list": ("luban.cli.listing:list_envs", "List the installed environments."),
    "check": ("luban.cli.check:check", "Find the silent mistakes in an environment."),
    "explain": ("luban.cli.check:explain", "Say what a rule finds, why it matters and how to mend it."),
    "compare": ("luban.cli.envs:compare", "Say whether a port behaves as its original."),
    "bench": ("luban.cli.envs:bench", "Measure steps per second by batch size."),
    "train": ("luban.cli.train:train", "Train an agent."),
    "eval": ("luban.cli.train:evaluate", "Measure and compare policies and bots on fresh seeds."),
    "play": ("luban.cli.envs:play", "Watch a policy or play yourself."),
    "sweep": ("luban.cli.sweep:sweep", "Train over seeds, options and settings, and rank the results."),
    "export": ("luban.cli.train:export", "Write a policy as ONNX."),
}


def main(argv: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe's encoding lacks most characters
        sys.stdout.reconfigure(errors="backslashreplace")
    app = App(
        name="luban",
        version=lambda: version("luban-rl"),
        help="A workshop for custom reinforcement-learning environments.",
    )
    for order, (name, (function, summary)) in enumerate(COMMANDS.items()):
        app.command(function, name=name, help=summary, sort_key=order)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning  # type: ignore[assignment]
            app(argv)
    except KeyboardInterrupt:  # while the subcommand is still being imported
        sys.exit(130)
    except Exception as error:
        from luban.errors import LubanError

        if isinstance(error, BrokenPipeError) and _reader_has_left():
            os._exit(141)  # as SIGPIPE would, with no second error when Python flushes on the way out
        # A failure inside compiled rules already names its line; the engine's frames would only bury that.
        is_in_rules = hasattr(error, "failed_copies") and not error.__cause__
        if not (is_in_rules or isinstance(error, LubanError)):
            raise
        kind = "" if isinstance(error, LubanError) else f"{type(error).__name__}: "
        print(f"error: {kind}{error}", file=sys.stderr)
        sys.exit(2)


def _show_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: object
) -> None:
    """Luban's own warnings come without the line that raised them."""
    is_own = (
        filename.startswith(os.path.join(os.path.dirname(__file__), "luban", "")) and category is UserWarning
    )
    shown = f"warning: {message}\n" if is_own else warnings.formatwarning(message, category, filename, lineno)
    sys.stderr.write(shown)


def _reader_has_left() -> bool:
    """Whether the broken pipe is our own output, as after `| head`, and not an env's."""
    try:
        print(flush=True)
    except BrokenPipeError:
        return True
    return False
