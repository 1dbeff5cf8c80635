"""Reads and writes the attributes of an env, so that behaviour can be traced to a named one."""

import copy
import enum
import gc
import random
import sys
import zlib
from collections import deque
from collections.abc import Iterator
from functools import cache
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from luban.adapters.legacy import LegacyEnv
from luban.adapters.one_slot import OneSlot
from luban.doctor.inspection.fields import Fields
from luban.doctor.inspection.one_seat import OneSeat

Path = tuple[Any, ...]  # a root's name, then attribute names and one-item lists of keys, as tuples
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
SCALARS = (int, float, str, np.generic, enum.Enum, type(None))
WHOLE = (*SCALARS, np.ndarray, set, frozenset)
CODE = (type, ModuleType, FunctionType, BuiltinFunctionType, MethodType)
PLUMBING = {"metadata", "render_mode", "_np_random_seed", "_ezpickle_args", "_ezpickle_kwargs"}
MAX_FIELDS, MAX_ITEMS, MAX_DEPTH = 300, 32, 4
LARGEST = 512  # items of a value that is still worth copying at every step


@cache
def _is_wrapper(cls: Any) -> bool:
    is_old = any(base.__name__ == "Wrapper" and "gym" in base.__module__ for base in cls.__mro__)
    return is_old or issubclass(cls, gym.vector.VectorWrapper | LegacyEnv | OneSlot | OneSeat)


def layers(env: Any) -> list[Any]:
    """The env and its wrappers, innermost first."""
    found = [env]
    while _is_wrapper(found[0].__class__):
        found.insert(0, found[0].env)
    return found


def roots(env: Any) -> dict[str, Any]:
    inner, *wrappers = layers(env)
    own = [
        wrapper
        for wrapper in wrappers
        if not type(wrapper).__module__.startswith(("gymnasium.", "gym.", "luban."))
    ]
    return {"self": inner} | {type(wrapper).__name__: wrapper for wrapper in own}


def name_of(path: Path) -> str:
    text = path[0] + "".join(f"[{part[0]!r}]" if isinstance(part, tuple) else f".{part}" for part in path[1:])
    return text.replace("._np_random", ".np_random")


def _is_value(value: Any) -> bool:
    if isinstance(value, WHOLE):
        return True
    if isinstance(value, dict):  # a table rather than a record
        return len(value) > MAX_ITEMS or not all(isinstance(key, str) for key in value)
    return isinstance(value, list | tuple | deque) and (
        len(value) > MAX_ITEMS or all(isinstance(item, (*SCALARS, tuple)) for item in value)
    )


def _children(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return [((key,), item) for key, item in value.items()]
    if isinstance(value, list | tuple | deque):
        return [((i,), item) for i, item in enumerate(value)]
    if isinstance(value, Fields):
        return [(name, getattr(value, name)) for name in value.__dir__()]
    if isinstance(value, gym.Space):
        return [("_np_random", getattr(value, "_np_random", None))]
    if isinstance(value, (*CODE, *GENERATORS, EnvSpec)) or hasattr(type(value), "iloc"):
        return []
    slots = [(key, getattr(value, key, None)) for key in getattr(type(value), "__slots__", ())]
    return [(k, v) for k, v in [*getattr(value, "__dict__", {}).items(), *slots] if k not in PLUMBING]


def walk(named: dict[str, Any]) -> Iterator[tuple[Path, Any]]:
    """Everything within reach of the roots, nearest first."""
    queue: deque[tuple[Path, Any]] = deque(((name,), root) for name, root in named.items())
    seen = set()
    for _ in range(MAX_FIELDS + len(named)):
        if not queue:
            return
        path, value = queue.popleft()
        if _is_value(value):
            yield path, value
        elif id(value) not in seen and (len(path) == 1 or not _is_wrapper(value.__class__)):
            seen.add(id(value))
            yield path, value
            if len(path) <= MAX_DEPTH:
                queue.extend(((*path, key), child) for key, child in _children(value))


def length(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.size
    return len(value) if isinstance(value, list | tuple | deque | dict | set | frozenset) else 1


def _is_nested_table(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(item, dict) for item in value.values())


def values(named: dict[str, Any]) -> dict[Path, Any]:
    """Copies of the small plain values within reach."""
    found = {}
    for path, value in walk(named):
        if isinstance(value, SCALARS):
            found[path] = value
        elif _is_value(value) and length(value) <= LARGEST and not _is_nested_table(value):
            found[path] = copy.copy(value)
    return found


def generators(named: dict[str, Any]) -> dict[str, Any]:
    return {
        name_of(path): value
        for path, value in walk(named)
        if isinstance(value, GENERATORS) and not isinstance(value, random.SystemRandom)
    }


def fetch(named: dict[str, Any], path: Path) -> Any:
    value = named[path[0]]
    for part in path[1:]:
        value = value[part[0]] if isinstance(part, tuple) else getattr(value, part)
    return value


def assign(named: dict[str, Any], path: Path, value: Any) -> bool:
    """Set one attribute or item; False where it cannot be reached or written."""
    try:
        owner = fetch(named, path[:-1])
        if isinstance(path[-1], tuple):
            owner[path[-1][0]] = copy.copy(value)
        else:
            setattr(owner, path[-1], copy.copy(value))
    except (AttributeError, LookupError, TypeError, ValueError):
        return False
    return True


def numbers(value: Any) -> list[float]:
    """A value as numbers: text by its checksum, a set or table by its size and sum."""
    if isinstance(value, int | float | np.number | np.bool_):
        return [float(value.real) if -1e300 < value.real < 1e300 else 0.0]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.ravel().tolist()
    if isinstance(value, list | tuple | deque):
        return [number for item in value for number in numbers(item)]
    if isinstance(value, set | frozenset | dict):
        items = value.items() if isinstance(value, dict) else value
        return [len(value), sum(numbers(list(items))) if len(value) < 200 else 0.0]
    return [zlib.crc32(str(value).encode(errors="replace")) / 2**32 if isinstance(value, SCALARS) else 0.0]


def differing(first: dict[Path, Any], second: dict[Path, Any]) -> list[Path]:
    return [
        path
        for path in first | second
        if not np.array_equal(numbers(first.get(path)), numbers(second.get(path)), equal_nan=True)
    ]


def sizes(named: dict[str, Any]) -> dict[str, int]:
    """The bytes held through each root, or through each attribute of a root that is an env."""
    tops = dict(named)
    for name, root in named.items():
        if hasattr(root, "step") and not isinstance(root, CODE):
            del tops[name]
            tops |= {f"{name}.{key}": value for key, value in getattr(root, "__dict__", {}).items()}
    seen = {id(root) for root in named.values() if hasattr(root, "step")}
    return {name: _deep_size(top, seen) for name, top in tops.items()}


def _deep_size(top: Any, seen: set[int]) -> int:
    total, stack = 0, [top]
    while stack:
        value = stack.pop()
        bounded = isinstance(value, deque) and value.maxlen is not None
        if id(value) in seen or bounded or isinstance(value, type | ModuleType):
            continue
        seen.add(id(value))
        total += sys.getsizeof(value, 0)
        if hasattr(type(value), "iloc"):  # pandas counts its data, and keeps caches that come and go
            continue
        if isinstance(value, FunctionType):
            stack += [value.__closure__, value.__defaults__]
        elif isinstance(value, np.ndarray):
            stack.append(value.base)
        elif not (hasattr(type(value), "cache_info") and value.cache_info().maxsize):
            stack += gc.get_referents(value)
    return total
