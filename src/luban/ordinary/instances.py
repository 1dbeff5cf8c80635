"""Looks into live instances of an env: what is each one's own, what it holds, and how to copy it whole."""

import ctypes
import io
import mmap
import multiprocessing.connection
import multiprocessing.process
import pickle
import random
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.envs.registration import EnvSpec

from luban.compiler.knowledge.objects import (
    ABSENT,
    NUMBERS,
    attribute_names,
    contents,
    is_atom,
    is_immutable,
    is_instance,
    is_stored,
    own_attribute,
    owner_of,
)

GLOBAL_GENERATORS = np.random.mtrand._rand, random._inst
HANDLES = (
    *(
        socket.socket,
        subprocess.Popen,
        multiprocessing.process.BaseProcess,
        multiprocessing.connection.Connection,
    ),
    *(threading.Thread, io.IOBase, mmap.mmap, ctypes.CDLL, ctypes.c_void_p, ctypes._Pointer),
)


def objects_in(*roots: Any) -> dict[int, Any]:
    """By id, all that can be reached and is not simply a value."""
    found: dict[int, Any] = {}
    pending = list(roots)
    while pending:
        thing = pending.pop()
        if (
            id(thing) not in found
            and not is_atom(thing)
            and not isinstance(thing, ModuleType | EnvSpec)
            and not is_immutable(thing)
        ):
            found[id(thing)] = thing
            pending += [part for part in contents(thing) if type(part) not in NUMBERS and part is not ABSENT]
    return found


def handle_in(objects: Iterable[Any]) -> str | None:
    """The name of something that reaches outside the process, or into a library's own state."""
    for thing in objects:
        is_standard = any(thing is stream for stream in (sys.stdout, sys.stderr)) or isinstance(
            thing, io.StringIO | io.BytesIO
        )
        if isinstance(thing, HANDLES) and not is_standard:
            return type(thing).__name__
    return None


def has_drawn(thing: Any) -> bool:
    """Whether it is a random generator that has been used."""
    if isinstance(thing, np.random.Generator):
        bits: Any = thing.bit_generator
        return type(bits) is not np.random.PCG64 or bits.state != np.random.PCG64(bits.seed_seq).state  # type: ignore[arg-type]
    if isinstance(thing, np.random.RandomState):
        return thing.get_state(legacy=False)["state"].get("pos") not in (623, 624)
    return isinstance(thing, random.Random) and thing.getstate()[1][-1] != 624


def global_states() -> tuple[Any, Any]:
    return np.random.get_state(), random.getstate()


def set_global_states(states: tuple[Any, Any]) -> None:
    np.random.set_state(states[0])
    random.setstate(states[1])


def _view_of(owner: np.ndarray, *geometry: Any) -> np.ndarray:
    shape, dtype, offset, strides = geometry
    return np.ndarray(shape, dtype, owner.ravel("A"), offset, strides)


def _set_attributes(thing: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        vars(thing).__setitem__(name, value) if hasattr(thing, "__dict__") and not hasattr(
            type(thing), name
        ) else object.__setattr__(thing, name, value)


class WholePickler(cloudpickle.Pickler):
    """Keeps an env's attributes, where its class might keep only its arguments, and views as views."""

    def reducer_override(self, thing: Any) -> Any:
        if (
            type(thing) is np.ndarray
            and (owner := owner_of(thing)) is not thing
            and thing.size
            and owner.flags.c_contiguous
            and owner.dtype != object
        ):
            return _view_of, (
                owner,
                thing.shape,
                thing.dtype,
                thing.ctypes.data - owner.ctypes.data,
                thing.strides,
            )
        if is_instance(thing) and hasattr(thing, "step") and type(thing).__new__ is object.__new__:
            attributes = {name: own_attribute(thing, name) for name in attribute_names(thing)}
            kept = {name: value for name, value in attributes.items() if value is not ABSENT}
            return object.__new__, (type(thing),), kept, None, None, _set_attributes
        return super().reducer_override(thing)


def pickled(thing: Any) -> bytes:
    WholePickler(stream := io.BytesIO()).dump(thing)
    return stream.getvalue()


def duplicate(thing: Any, is_shared: Any) -> Any:
    """A deep copy, but for shared objects and those that only their own library understands."""
    kept: list[Any] = []

    class Keeping(WholePickler):
        def persistent_id(self, part: Any) -> int | None:
            is_closure = isinstance(part, FunctionType) and part.__closure__
            is_copied = (
                is_closure or is_instance(part) or is_stored(part) or isinstance(part, (*_PLAIN, tuple))
            )
            is_machinery = type(part).__name__ in ("cell", "code") or type(part).__module__.startswith(
                "numpy.random"
            )
            if is_atom(part) or ((is_machinery or is_copied) and not is_shared(part)):
                return None
            kept.append(part)
            return len(kept) - 1

    class Restoring(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return kept[number]

    Keeping(stream := io.BytesIO()).dump(thing)
    return Restoring(io.BytesIO(stream.getvalue())).load()


_PLAIN = np.ndarray, MethodType, type(len), bytearray
