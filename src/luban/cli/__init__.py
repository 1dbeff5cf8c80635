"""The `luban` command. Each subcommand is imported only when it runs."""

import sys

from cyclopts import App

from luban.errors import LubanError

COMMANDS = {
    "list": ("luban.cli.envs:list_envs", "List the installed environments."),
    "check": ("luban.cli.check:check", "Find the silent mistakes in an environment."),
    "explain": ("luban.cli.check:explain", "Say what a rule finds, why it matters and how to mend it."),
    "compare": ("luban.cli.envs:compare", "Say whether a port behaves as its original."),
    "bench": ("luban.cli.envs:bench", "Measure steps per second by batch size."),
    "train": ("luban.cli.train:train", "Train an agent."),
    "eval": ("luban.cli.train:evaluate", "Measure a trained policy on fresh seeds."),
    "play": ("luban.cli.envs:play", "Watch a policy or play yourself."),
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
