"""Starts child processes that end with their parent, and counts the cores that they may use."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO


def usable_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def start_child(
    module: str, *arguments: object, env: Mapping[str, str] = os.environ, **options: Any
) -> "subprocess.Popen[bytes]":
    """Run a module with this process's import path. Its standard input is a pipe that closes when we end."""
    path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command = [sys.executable, "-P", "-u", "-m", module, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, env={**env, **path}, **options)


def parents_pipe() -> BinaryIO:
    """In a child: takes over standard input, and leaves an empty one for the env."""
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe


def die_with_parent(wait: Callable[[], object]) -> threading.Thread:
    """In a child: ends it, and any process group that it leads, once `wait` returns or raises."""

    def watch() -> None:
        try:
            wait()
        finally:
            if hasattr(os, "killpg") and os.getpgrp() == os.getpid():
                os.killpg(0, signal.SIGKILL)
            os._exit(1)

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    return thread


def cause_of_death(exit_code: int) -> str:
    return (signal.strsignal(-exit_code) if exit_code < 0 else None) or f"exit code {exit_code}"
