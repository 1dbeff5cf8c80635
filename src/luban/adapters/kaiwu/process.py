"""The child process that holds one Kaiwu game, as the SDK needs an older Python than Luban."""

import json
import os
import subprocess
import tempfile
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from luban.errors import InputError, LubanError

WORKER = Path(__file__).with_name("worker.py")
LOG_TAIL_BYTES = 1500
PARTING_SECONDS = 40  # the SDK waits up to 30 for the core to end a game


class KaiwuError(LubanError, RuntimeError):
    """The SDK or the game core failed."""


class KaiwuProcess:
    def __init__(self, python: str, timeout: float) -> None:
        self.python, self.timeout = python, timeout
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            # In a session of its own Ctrl-C does not reach it, so it can still end its game on the core.
            self._child: Any = subprocess.Popen(
                [os.path.expanduser(python), str(WORKER)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                start_new_session=True,
            )
        except OSError as error:
            self._log.close()
            raise InputError(
                f"cannot run {python!r}: {error.strerror}. Set `python` to the interpreter that has the "
                "Kaiwu SDK, which is Python 3.9 or older"
            ) from None
        self._owed = 0  # replies

    def send(self, call: str, **arguments: Any) -> None:
        if self._log.closed:
            raise KaiwuError("this Kaiwu game is closed; build a new one")
        self._owed += 1
        with suppress(BrokenPipeError):  # `receive` reports it
            self._child.stdin.write(json.dumps({"call": call, **arguments}).encode() + b"\n")
            self._child.stdin.flush()

    def receive(self) -> Any:
        if self._owed > 1:
            raise self._failure("was interrupted before it had answered")
        if not wait([self._child.stdout], self.timeout):
            raise self._failure(
                f"did not answer in {self.timeout:g} s. Is the game core running and licensed?"
            )
        line = self._child.stdout.readline()
        if not line:
            raise self._failure(f"exited with status {self._child.wait()}")
        self._owed -= 1
        try:
            reply = json.loads(line)
        except ValueError:
            raise self._failure(f"wrote {line[:200]!r}, which is no reply") from None
        if "No module named 'hok'" in reply.get("error", ""):
            self.close()
            raise InputError(
                f"{self.python} has no Kaiwu SDK: install the package `hok` for that interpreter"
            )
        if "error" in reply:
            raise self._failure(f"failed:\n{reply['error']}")
        return reply["result"]

    def _failure(self, what: str) -> KaiwuError:
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), LOG_TAIL_BYTES, max(size - LOG_TAIL_BYTES, 0))
        self.close(patience=1)
        printed = f"\nIts last output:\n{tail.decode(errors='replace')}" if tail.strip() else ""
        return KaiwuError(f"the Kaiwu SDK under {self.python} {what}{printed}")

    def close(self, patience: float = PARTING_SECONDS) -> None:
        if self._log.closed:
            return
        try:
            self._child.communicate(timeout=min(patience, self.timeout))  # the end of its input ends it
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
            self._child.stdout.close()
        self._log.close()
