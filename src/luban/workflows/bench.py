"""Measures how fast an env steps through the interfaces that trainers call."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from luban.adapters.base import BatchView
from luban.adapters.playing import PlayedEnv
from luban.adapters.targets import load_target
from luban.errors import InputError
from luban.spaces.masks import MASK_KEY, batch_masks, sample_legal

SIZES, SIZES_OF_ORDINARY_ENVS, SIZES_ONE_BY_ONE = (1, 64, 4096, 65536), (1, 64, 1024), (1, 64)
MOST_DEFAULT_BYTES = 1 << 30
PREPARED_ACTIONS = 1 << 18
ROUNDS = 9
Steps = tuple[Callable[[], Any], Callable[[Any], Any]]  # how to choose an action, and how to take it


@dataclass(frozen=True)
class Speed:
    target: str
    compiled: bool
    seconds_to_build: float  # the first env, which includes any compiling
    single: float  # steps a second of one env from `make`, with its resets
    batched: dict[int, float]  # steps a second, summed over the copies, by number of copies
    causes: list[str]  # for an ordinary env, each line that does not compile and why
    share_left_to_python: float | None  # of the steps, where an ordinary env is compiled


def bench(
    target: Any,
    copies: Sequence[int] | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    seconds: float = 0.5,
) -> Speed:
    """Step under random legal actions for `seconds` at each batch size. Choosing the actions is not timed."""
    if not seconds > 0:
        raise InputError(f"seconds must be above zero, not {seconds}")
    found, rng = load_target(target, settings), np.random.default_rng(0)
    started = perf_counter()
    with closing(found.make_vec(1)) as envs:
        inner: Any = envs.unwrapped
        built = perf_counter() - started
        compiled, causes = inner.compiled, [str(cause) for cause in getattr(inner, "causes", ())]
        if not copies and compiled:
            record_bytes = inner.batch.storage.width * 8 if isinstance(inner, BatchView) else 0
            sizes = SIZES if record_bytes else SIZES_OF_ORDINARY_ENVS
            copies = [size for size in sizes if size * record_bytes <= MOST_DEFAULT_BYTES]
    with closing(found.make()) as env:
        single = _rate(*_single_steps(env, rng), seconds)
    batched, share = {}, None
    for size in copies or SIZES_ONE_BY_ONE:
        with closing(found.make_vec(size)) as envs:
            batched[size] = size * _rate(*_batch_steps(envs, rng), seconds)
            share = getattr(envs.unwrapped, "share_left_to_python", None)
    return Speed(found.name, compiled, built, single, batched, causes, share)


def _single_steps(env: Any, rng: np.random.Generator) -> Steps:
    played = PlayedEnv(env)
    played.reset(seed=0)
    masked = played.mask() is not None
    stepped = played if masked and not played.view else env  # the wrapper is timed only where it is needed

    def step(action: Any) -> None:
        _, _, terminated, truncated, _ = stepped.step(action)
        if terminated or truncated:
            stepped.reset()

    return _prepared(partial(played.random_action, rng), masked, 1), step


def _batch_steps(envs: Any, rng: np.random.Generator) -> Steps:
    last, space = envs.reset(seed=0), envs.single_action_space
    if isinstance(envs.unwrapped, BatchView):
        choose = partial(envs.unwrapped.legal_actions, rng)
        return _prepared(choose, MASK_KEY in last[-1], envs.num_envs), envs.step
    if batch_masks(envs, *last) is None:
        return _prepared(envs.action_space.sample, False, envs.num_envs), envs.step

    def legal() -> Any:
        masks: Any = batch_masks(envs, last[0], last[-1])
        actions = [
            sample_legal(space, mask, rng) for mask in ([None] * envs.num_envs if masks is None else masks)
        ]
        rows: Any = create_empty_array(space, envs.num_envs)
        return concatenate(space, actions, rows)

    def step(actions: Any) -> None:
        nonlocal last
        last = envs.step(actions)

    return legal, step


def _prepared(choose: Callable[[], Any], masked: bool, size: int) -> Callable[[], Any]:
    """Without masks the actions are drawn beforehand, so that drawing them leaves the caches alone."""
    if masked:
        return choose
    return cycle([choose() for _ in range(max(min(PREPARED_ACTIONS // size, 251), 7))]).__next__


def _rate(choose: Callable[[], Any], step: Callable[[Any], Any], seconds: float) -> float:
    """Calls a second in the median round. The first round warms up."""
    rates = []
    for _ in range(1 + ROUNDS):
        calls, spent, deadline = 0, 0.0, perf_counter() + seconds / ROUNDS
        while not calls or perf_counter() < deadline:
            action = choose()
            started = perf_counter()
            step(action)
            calls, spent = calls + 1, spent + perf_counter() - started
        rates.append(calls / spent)
    return median(rates[1:])
