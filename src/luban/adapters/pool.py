"""A batch of an env that stays in Python. Where its steps are slow, some copies move to other processes."""

import pickle
import random
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from time import perf_counter
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import Env
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from luban.adapters.global_streams import callers_streams_kept, seed_from_globals
from luban.adapters.parcel import Parcel
from luban.adapters.python_copy import Info, PythonCopy
from luban.adapters.workers import Calls, Workers, run_calls
from luban.errors import InputError
from luban.processes import usable_cores

LEAST_STEP_SECONDS = 50e-6  # below this, sending a copy's results costs more than it saves
LEAST_PROCESS_SECONDS = 300e-6  # of work for each process in one step of the batch
TIMED_COPIES = 3
MOST_REPEATED_CALLS = 16


def python_batch(
    make: Callable[[], Env],
    creator: Any,
    num_envs: int,
    autoreset_mode: AutoresetMode,
    lean_infos: bool = False,
) -> VectorEnv:
    """Behaves as `SyncVectorEnv`, except that `random` and `np.random` are each copy's own.

    `creator` is the user's class or function behind `make`.
    """
    build = partial(_build, make, seed_from_globals(), AutoresetMode(autoreset_mode), lean_infos)
    return PythonBatch(build, creator, num_envs, AutoresetMode(autoreset_mode))


class PythonBatch(VectorEnv):
    """Every copy starts here, and the first real step is timed, so that none is given a trial action.

    Workers then build the copies that have not stepped yet and repeat their resets. They take over only if
    they arrive at the same state, so results never depend on the number of processes.
    """

    compiled = False

    def __init__(
        self, build: Callable[[int], PythonCopy], creator: Any, num_envs: int, mode: AutoresetMode
    ) -> None:
        if not (isinstance(num_envs, int | np.integer) and num_envs >= 1):
            raise InputError(f"num_envs must be a whole number from 1 up, not {num_envs!r}")
        self._build, self._creator, self.num_envs, self.autoreset_mode = build, creator, num_envs, mode
        self._copies: dict[int, PythonCopy] = {}  # those in this process
        self._workers: Workers | None = None
        self._history: list[tuple[str, Calls, bytes]] | None = []  # until the first step
        self._observations: list[Any] = [None] * num_envs
        self._shared = _shared_state(creator)
        with callers_streams_kept(), ExitStack() as undo:
            for index in range(num_envs):
                self._copies[index] = build(index)
                undo.callback(self._copies[index].close)
            self._describe([copy.env for copy in self._copies.values()])
            undo.pop_all()

    @property
    def processes(self) -> int:
        """How many step the batch, this one included."""
        return 1 + (len(self._workers.shares) if self._workers else 0)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        count, options = self.num_envs, dict(options or {})
        if seed is None and self._history == []:  # a worker must be able to repeat the first reset
            seed = int(np.random.SeedSequence().generate_state(1)[0])
        seeds = [None] * count if seed is None else seed if np.ndim(seed) else range(seed, seed + count)
        if len(seeds) != count:
            raise InputError(f"give one seed, or one for each of the {count} copies, not {len(seeds)}")
        mask = options.pop("reset_mask", np.ones(count, bool))
        if np.shape(mask) != (count,) or np.asarray(mask).dtype != bool:
            raise InputError(f"reset_mask must be an array of {count} booleans")
        infos: Info = {}
        calls = {index: (seeds[index], options or None) for index in np.flatnonzero(mask).tolist()}
        for index, (observation, info) in self._run("reset", calls).items():
            self._observations[index] = observation
            infos = self._add_info(infos, info, index)
        return self._stacked(), infos

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        calls: Calls = {index: (action,) for index, action in enumerate(iterate(self.action_space, actions))}
        if len(calls) != self.num_envs:
            raise InputError(f"give one action for each of the {self.num_envs} copies, not {len(calls)}")
        results = {} if self._history is None else self._first_steps(calls)
        results |= self._run("step", calls)
        infos: Info = {}
        rewards, (terminated, truncated) = np.zeros(self.num_envs), np.zeros((2, self.num_envs), bool)
        for index, result in results.items():
            self._observations[index], rewards[index], terminated[index], truncated[index], info = result
            if info:
                infos = self._add_info(infos, info, index)
        return self._stacked(), rewards, terminated, truncated, infos

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """For each copy, what a method returns or the value of an attribute."""
        return tuple(self._run("call", dict.fromkeys(range(self.num_envs), (name, args, kwargs))).values())

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """A list or tuple holds one value for each copy. Anything else is given to all."""
        values = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(values) != self.num_envs:
            raise InputError(f"give one value for each of the {self.num_envs} copies, not {len(values)}")
        self._run("set_attr", {index: (name, value) for index, value in enumerate(values)})

    def render(self) -> tuple[Any, ...]:
        return self.call("render")

    def close_extras(self, **kwargs: Any) -> None:
        with ExitStack() as closers:
            for holder in filter(None, [*self._copies.values(), self._workers]):
                closers.callback(holder.close)  # type: ignore[attr-defined]

    def _describe(self, envs: Sequence[Any]) -> None:
        first = envs[0]
        self.metadata = dict(first.metadata) | {"autoreset_mode": self.autoreset_mode}
        self.render_mode = first.render_mode
        for name in ("observation_space", "action_space"):
            space = getattr(first, name)
            if other := next((env for env in envs if getattr(env, name) != space), None):
                raise InputError(f"the copies differ in their {name}: {space} and {getattr(other, name)}")
            setattr(self, f"single_{name}", space)
            setattr(self, name, batch_space(space, self.num_envs))

    def _stacked(self) -> Any:
        space = self.single_observation_space
        rows: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, self._observations, rows)

    def _run(self, method: str, calls: Calls) -> dict[int, Any]:
        """The results in the order of the copies."""
        own = partial(run_calls, self._copies, method, calls)
        if self._workers:
            return self._workers.run(method, calls, meanwhile=own)
        results = own()
        if self._history is not None:
            self._remember(method, calls, results)
        return results

    def _remember(self, method: str, calls: Calls, results: dict[int, Any]) -> None:
        assert self._history is not None
        try:
            observed = {index: result[0] for index, result in results.items()} if method == "reset" else {}
            self._history.append((method, pickle.loads(cloudpickle.dumps(calls)), pickle.dumps(observed)))
        except Exception:  # what cannot be sent keeps the batch in one process
            self._history = None
        if len(self._history or ()) > MOST_REPEATED_CALLS:
            self._history = None

    def _first_steps(self, calls: Calls) -> dict[int, Any]:
        """Step a few copies, taking them out of `calls`, and start workers if their steps were slow."""
        history, self._history = self._history or [], None
        most = 1 if self.render_mode == "human" else min(len(usable_cores()), self.num_envs)
        results: dict[int, Any] = {}
        seconds = np.inf
        for index in range(min(TIMED_COPIES, -(-self.num_envs // most)) if most > 1 else 0):
            started = perf_counter()
            results |= self._run("step", {index: calls.pop(index)})
            seconds = min(seconds, perf_counter() - started)
        count = min(most, int(self.num_envs * seconds / LEAST_PROCESS_SECONDS)) if results else 1
        if count > 1 and seconds >= LEAST_STEP_SECONDS and _shared_state(self._creator) == self._shared:
            shares = np.array_split(np.arange(self.num_envs), count)[1:]
            self._hand_over([share.tolist() for share in shares], history, results)
        return results

    def _hand_over(self, shares: list[list[int]], history: list[Any], results: dict[int, Any]) -> None:
        moving = [index for share in shares for index in share]
        workers = None
        try:
            cloudpickle.dumps(results)
            workers = Workers(Parcel(self._build, self._creator), shares)
            for method, calls, observed in history:
                again, before = workers.run(method, calls), pickle.loads(observed)
                for index in again.keys() & before.keys():
                    np.testing.assert_equal(again[index][0], before[index])
            asked = dict.fromkeys(moving, ())
            np.testing.assert_equal(workers.run("outline", asked), run_calls(self._copies, "outline", asked))
        except BaseException as error:  # this env cannot be sent, or built twice alike
            if workers:
                workers.close()
            if isinstance(error, Exception):
                return
            raise
        self._workers = workers
        for index in moving:
            self._copies.pop(index).close()


def _build(
    make: Callable[[], Env], seed: int, mode: AutoresetMode, lean_infos: bool, index: int
) -> PythonCopy:
    return PythonCopy(make, seed + index, mode, lean_infos)


def _shared_state(creator: Any) -> dict[Any, Any]:
    """A sketch of the class attributes and module variables, which two processes would not share."""
    holders = [*getattr(creator, "__mro__", ()), sys.modules.get(getattr(creator, "__module__", ""))]
    sketch: dict[Any, Any] = {}
    for place, holder in enumerate(holders):
        for name, value in list(getattr(holder, "__dict__", {}).items()):
            if name.startswith("__"):
                continue
            if isinstance(value, np.random.Generator):
                value = value.bit_generator.state
            elif isinstance(value, np.random.RandomState | random.Random):
                value = value.__getstate__()
            if isinstance(value, int | float | str | tuple | list | dict | set | np.ndarray):
                sketch[place, name] = (
                    hash(repr(value)) if np.isscalar(value) or _size(value) < 1000 else _size(value)
                )
    return sketch


def _size(value: Any) -> int:
    return value.size if isinstance(value, np.ndarray) else len(value)
