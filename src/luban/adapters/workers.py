"""Worker processes that each hold several copies of an env, run by Gymnasium's `AsyncVectorEnv`."""

import multiprocessing
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from types import ModuleType
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv
from gymnasium.vector.async_vector_env import AsyncState
from threadpoolctl import threadpool_limits

from luban.adapters.global_streams import callers_streams_kept
from luban.adapters.parcel import Parcel
from luban.adapters.python_copy import PythonCopy
from luban.errors import LubanError
from luban.processes import cause_of_death, die_with_parent

Calls = dict[int, tuple[Any, ...]]  # the arguments for each copy
CLOSING_SECONDS = 10


class WorkerError(LubanError, RuntimeError):
    """A process that held copies of an env has gone."""


def run_calls(copies: Mapping[int, PythonCopy], method: str, calls: Calls) -> dict[int, Any]:
    """Call a method of each of these copies that `calls` names."""
    results = {}
    with callers_streams_kept():
        for index, copy in copies.items():
            if index in calls:
                try:
                    results[index] = copy.run(method, *calls[index])
                except Exception as error:
                    error.add_note(f"In copy {index} of the batch.")
                    raise
    return results


class Workers:
    """`build` holds a function from a copy's number to the copy. Each worker builds those of its share."""

    def __init__(self, build: Parcel, shares: list[list[int]]) -> None:
        self.shares, self._failure = shares, ""
        hosts: Any = [partial(_Host, build, place, share) for place, share in enumerate(shares)]
        # A fork would copy the locks of JAX's threads.
        with _script_hidden():
            self._pool = AsyncVectorEnv(hosts, shared_memory=False, context="spawn")

    def run(
        self, method: str, calls: Calls, meanwhile: Callable[[], dict[int, Any]] = dict
    ) -> dict[int, Any]:
        """The results of `meanwhile`, which runs here while the workers work, and then theirs."""
        if self._failure:
            raise WorkerError(self._failure)
        orders = [cloudpickle.dumps({i: calls[i] for i in share if i in calls}) for share in self.shares]
        with self._watched():
            self._pool.call_async("serve", method, orders)
        try:
            results = meanwhile()
        finally:
            with self._watched():
                replies = self._pool.call_wait()
        for reply in map(pickle.loads, replies):
            if isinstance(reply, BaseException):
                raise reply
            results |= reply
        return results

    def close(self) -> None:
        """Let the envs close, and end any worker that does not answer."""
        if not self._failure:
            with suppress(OSError, EOFError, multiprocessing.TimeoutError):
                self._pool.call_async("close_copies")
                self._pool.call_wait(CLOSING_SECONDS)
            self._kill("the batch is closed")

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError):
            processes = self._pool.processes
            ended = multiprocessing.connection.wait([process.sentinel for process in processes], 1)
            place = next((at for at, process in enumerate(processes) if process.sentinel in ended), 0)
            processes[place].join(1)
            first, last = self.shares[place][0], self.shares[place][-1]
            cause = cause_of_death(processes[place].exitcode or 0)
            self._kill(
                f"the process that stepped copies {first} to {last} died: {cause}. `luban check` can find why"
            )
            raise WorkerError(self._failure) from None
        except BaseException:
            self._kill("the batch was interrupted in the middle of a call; build a new one")
            raise

    def _kill(self, why: str) -> None:
        self._failure = why
        for process in self._pool.processes:
            if hasattr(os, "killpg"):
                with suppress(OSError):
                    os.killpg(process.pid or 0, signal.SIGKILL)  # with whatever its envs started
            process.kill()
        self._pool._state = AsyncState.DEFAULT  # no reply will come
        self._pool.close(terminate=True)


class _Host(gym.Env):
    """What `AsyncVectorEnv` takes for one env. It builds its copies only once it is asked to serve."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, build: Parcel, place: int, share: list[int]) -> None:
        self._build, self._place, self._share = build, place, share
        self._copies: dict[int, PythonCopy] = {}

    def serve(self, method: str, orders: list[bytes]) -> bytes:
        """An error goes back as the reply, since one that was raised would end the worker."""
        try:
            if not self._copies:
                self._start()
            return cloudpickle.dumps(run_calls(self._copies, method, pickle.loads(orders[self._place])))
        except Exception as error:
            frames = "".join(traceback.format_tb(error.__traceback__))
            error.add_note(f"In a worker process:\n{frames}")
            try:
                pickle.loads(reply := cloudpickle.dumps(error))
            except Exception:
                reply = cloudpickle.dumps(RuntimeError("".join(traceback.format_exception(error))))
            return reply

    def close_copies(self) -> None:
        for copy in self._copies.values():
            with suppress(Exception):
                copy.close()
        sys.stdout.flush()

    def _start(self) -> None:
        if hasattr(os, "setpgid"):
            os.setpgid(0, 0)  # Ctrl-C is the parent's to handle
        die_with_parent(multiprocessing.parent_process().join)  # type: ignore[union-attr]
        multiprocessing.current_process().daemon = False  # so that an env may start processes of its own
        build = self._build.open()
        self._copies = {index: build(index) for index in self._share}
        threadpool_limits(1)


@contextmanager
def _script_hidden() -> Iterator[None]:
    """A spawned process would run the caller's script again."""
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script
