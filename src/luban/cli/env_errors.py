"""Shows an exception that an env raised as the env's own line, without Luban's frames."""

import linecache
import os
import re
import shlex
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import gymnasium

import luban
from luban.errors import LubanError

GYMNASIUM = os.path.dirname(gymnasium.__file__)
PLUMBING = (
    os.path.dirname(luban.__file__) + os.sep,
    *(os.path.join(GYMNASIUM, part) for part in ("core", "vector", "wrappers", "envs/registration")),
)


@contextmanager
def env_errors_explained(target: str | None) -> Iterator[None]:
    try:
        yield
    except LubanError:
        raise
    except Exception as error:
        # From the text, as a worker process's frames come only as a note.
        printed = "".join(traceback.format_exception(error, chain=False))
        frames = re.findall(r'File "(.+)", line (\d+), in (\S+)', printed)
        calls = [
            at
            for at, (file, _, name) in enumerate(frames)
            if name in ("step", "reset")
            and not file.startswith(PLUMBING)
            and at
            and frames[at - 1][0].startswith(PLUMBING)
        ]
        if not calls:
            raise
        entry, _, method = frames[calls[-1]]
        folder = os.path.dirname(entry) + os.sep
        own = [frame for frame in frames[calls[-1] :] if "-packages" not in frame[0].removeprefix(folder)]
        file, line, _ = (
            [frame for frame in own if frame[0].startswith(folder)][-1] if folder != os.sep else own[0]
        )
        raise LubanError(
            f"the env's {method} raised {type(error).__name__}: {error}\n"
            f"  {file}:{line} | {linecache.getline(file, int(line)).strip()}\n"
            f"`luban check {shlex.quote(target or 'TARGET')}` looks for the actions that lead there."
        ) from error
