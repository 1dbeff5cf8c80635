"""From a way to make one env to a compiled batch of them, or to the reason why not."""

import pickle
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from luban.compiler.knowledge.kinds import Unsupported
from luban.compiler.memory.encoding import Image
from luban.compiler.memory.layout import WORD, Copy
from luban.compiler.native import cache
from luban.ordinary.actions import Form
from luban.ordinary.build import Build, without_entropy
from luban.ordinary.copies import Copies
from luban.ordinary.instances import (
    GLOBAL_GENERATORS,
    global_states,
    handle_in,
    has_drawn,
    objects_in,
    set_global_states,
)
from luban.ordinary.refusals import StaysInPython, because
from luban.ordinary.replay import quietly, replay
from luban.ordinary.twins import Twin
from luban.ordinary.vector import CompiledVectorEnv

MOST_EXAMPLES, SECONDS_FOR_EXAMPLES = 24, 0.1
FEWEST_RANDOM_EXAMPLES = 4
PASSED = cache.Built(b"", [], {})


def compile_batch(
    first: Any, factory: Callable[[], Any], count: int, mode: AutoresetMode, threads: int, streams: Any
) -> CompiledVectorEnv:
    """`first` is an instance from `factory`. It is not stepped, so it can still serve if this raises.

    `streams` are the global generators' states from before it was made.
    """
    if isinstance(first, VectorEnv) or isinstance(first.unwrapped, VectorEnv):
        raise because("it is a batch already")
    objects = objects_in(first)
    if handle := handle_in(objects.values()):
        raise because(f"it holds a {handle}, whose state cannot be copied or tried out")
    try:
        form = Form(first.action_space)
    except Unsupported as error:
        raise because(error) from None
    draws_globally, envs = pickle.dumps(global_states()) != pickle.dumps(streams), [factory()]
    is_random = draws_globally or any(map(has_drawn, objects.values()))
    build = Build(first, envs[0], mode, [form])
    try:
        _compile(build, envs, factory, count, is_random)
        unseeded = _unseeded(build.pristine, build.encode(envs[0]))
        if count <= len(envs) and not draws_globally:
            copies = _one_by_one(build, envs[:count], factory, threads)
        elif unseeded is not None and (
            _are_alike(build, [first, *envs])
            or (len(envs) >= FEWEST_RANDOM_EXAMPLES and _reset_alike(build, envs, factory))
        ):
            copies = Copies(build, count, factory, threads)
            copies.fill(build.pristine, unseeded)
        else:
            set_global_states(streams)  # so that the copies draw what `SyncVectorEnv`'s would
            copies = _one_by_one(build, [factory() for _ in range(count)], factory, threads)
        return CompiledVectorEnv(copies, factory, threads)
    except StaysInPython as refusal:
        refusal.files = build.files
        for env in envs:
            env.close()
        raise


def _compile(build: Build, envs: list[Any], factory: Callable[[], Any], count: int, is_random: bool) -> None:
    """Adds to `envs` a few more instances, which the code must also hold for."""
    build.settle([])
    started, fewest = time.perf_counter(), FEWEST_RANDOM_EXAMPLES if is_random else 1
    while len(envs) < min(count, MOST_EXAMPLES) and (
        len(envs) < fewest or time.perf_counter() < started + SECONDS_FOR_EXAMPLES
    ):
        envs.append(factory())
    build.settle(envs)
    build.link()
    if not cache.load(verdict := build.code.key + ".replayed"):
        replay(build, factory)
        cache.store(verdict, PASSED)


def _are_alike(build: Build, envs: list[Any]) -> bool:
    """In all that compiled code can see, but for their random streams."""
    first = without_entropy(build.encode(envs[0]))
    return all(without_entropy(build.encode(env)) == first for env in envs[1:])


def _reset_alike(build: Build, envs: list[Any], factory: Callable[[], Any]) -> bool:
    """Many a constructor draws a first state, which counts for nothing after a reset."""
    copies = _one_by_one(build, envs, factory, 1)
    copies.records[:, Copy.ENTROPY // WORD] = 0
    try:
        with quietly():
            copies.reset(np.arange(len(envs)), np.zeros(len(envs), np.int64))
        return _are_alike(copies.build, [copies.twin(row).env for row in range(len(envs))])
    except Exception:
        return False


def _unseeded(first: Image, second: Image) -> list[bool] | None:
    """Which of the generators start differently in two instances."""
    if len(first.entropy) != len(second.entropy):
        return None
    return [
        any(ours is shared for shared in GLOBAL_GENERATORS) or pickle.dumps(ours) != pickle.dumps(theirs)
        for (ours, _, _), (theirs, _, _) in zip(first.entropy, second.entropy, strict=True)
    ]


def _one_by_one(build: Build, envs: list[Any], factory: Callable[[], Any], threads: int) -> Copies:
    while True:
        copies = Copies(build, len(envs), factory, threads)
        for row, env in enumerate(envs):
            copies.adopt(row, Twin(env))
        if not copies.misfits:
            return copies
        build = build.again(build.job.forms)
        build.settle(envs)
        build.link()
