"""The `luban` command. Each subcommand is imported only when it runs."""

import sys

from cyclopts import App

from luban.errors import LubanError

COMMANDS = {
    "new": ("luban.cli.new:new", "Create an installable package with a working environment."),
    "list": ("luban.cli.listing:list_envs", "List the installed environments."),
    "check": ("luban.cli.check:check", "Find the silent mistakes in an environment."),
    "explain": ("luban.cli.check:explain", "Say what a rule finds, why it matters and how to mend it."),
    "compare": ("luban.cli.envs:compare", "Say whether a port behaves as its original."),
    "bench": ("luban.cli.envs:bench", "Measure steps per second by batch size."),
    "train": ("luban.cli.train:train", "Train an agent."),
    "eval": ("luban.cli.train:evaluate", "Measure a trained policy on fresh seeds."),
    "play": ("luban.cli.envs:play", "Watch a policy or play yourself."),
    "sweep": ("luban.cli.sweep:sweep", "Train over seeds, options and settings, and rank the results."),
    "export": ("luban.cli.train:export", "Write a policy as ONNX."),
}


def main(argv: list[str] | None = None) -> None:
    app = App(name="luban", help="A workshop for custom reinforcement-learning environments.")
    for order, (name, (function, summary)) in enumerate(COMMANDS.items()):
        app.command(function, name=name, help=summary, sort_key=order)
    try:
        app(argv)
    except LubanError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        # A failure inside the rules already names its line; the engine's own frames would only bury that.
        if not hasattr(error, "failed_copies") or error.__cause__:
            raise
        print(f"error: {type(error).__name__}: {error}", file=sys.stderr)
        sys.exit(2)
