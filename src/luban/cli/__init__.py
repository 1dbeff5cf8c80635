"""The subcommands of `luban`, one module for each group."""

from luban_command import main

__all__ = ["main"]
