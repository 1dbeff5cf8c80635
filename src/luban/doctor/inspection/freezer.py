"""Quick copies of an env in mid-episode, which let a search go back to any moment."""

import io
import pickle
import threading
from collections.abc import Callable, Iterable
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from luban.doctor.inspection.attributes import CODE, layers

LOCKS = (type(threading.Lock()), type(threading.RLock()))


class Freezer:
    """Pickles an env, but shares with the copy what never changes or cannot be pickled."""

    def __init__(self, shares: Callable[[Any], bool] | None = None, tables: Iterable[str] = ()) -> None:
        self._shares = shares or _is_fixed
        self._tables = tables  # the names of large attributes that are only read
        self._shared: dict[int, Any] = {}

    def _reference(self, value: Any) -> int | None:
        if id(value) not in self._shared and not self._shares(value):
            return None
        self._shared[id(value)] = value
        return id(value)

    def freeze(self, env: Any) -> Any:
        for name in self._tables:
            table = getattr(layers(env)[0], name)
            self._shared[id(table)] = table
        _Sharing(buffer := io.BytesIO(), self._reference).dump(env)
        return buffer.getvalue()

    def thaw(self, frozen: Any, env: Any = None) -> Any:
        """The env as it was. `env` is an instance that may be reused for that."""
        return _Sharer(io.BytesIO(frozen), self._shared).load()


class SnapshotFreezer(Freezer):
    """For Luban's envs, whose state is one buffer."""

    def freeze(self, env: Any) -> Any:
        return env.unwrapped.snapshot(), [getattr(layer, "_elapsed_steps", None) for layer in layers(env)]

    def thaw(self, frozen: Any, env: Any = None) -> Any:
        env.unwrapped.restore(frozen[0])
        for layer, elapsed in zip(layers(env), frozen[1], strict=True):
            if elapsed is not None:
                layer._elapsed_steps = elapsed
        return env


class _Sharing(pickle.Pickler):
    def __init__(self, file: io.BytesIO, reference: Any) -> None:
        super().__init__(file, 4)
        self._reference = reference

    def persistent_id(self, value: Any) -> int | None:
        return self._reference(value)


class _Sharer(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: dict[int, Any]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_load(self, key: int) -> Any:
        return self._shared[key]


def _is_fixed(value: Any) -> bool:
    if type(value) in (str, int, float, tuple, dict, bytes):
        return False
    if isinstance(value, gym.Space):
        return getattr(value, "_np_random", None) is None
    return isinstance(value, (*CODE, *LOCKS, EnvSpec)) and not hasattr(getattr(value, "__self__", 0), "step")
