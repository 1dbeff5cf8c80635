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

from luban.adapters.targets import Target, load_target
from luban.errors import InputError
from luban.spaces.masks import MaskKeeper

SIZES, SIZES_ONE_BY_ONE = (1, 64, 4096, 65536), (1, 64)
MOST_DEFAULT_BYTES = 1 << 30
PREPARED_ACTIONS = 1 << 18
ROUNDS = 9


@dataclass(frozen=True)
class Speed:
    target: str
    compiled: bool
    seconds_to_build: float  # the first env, which includes any compiling
    single: float  # steps a second of one env from `make`, with its resets
    batched: dict[int, float]  # steps a second, summed over the copies, by number of copies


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
    with closing(found.make()) as env:
        built = perf_counter() - started
        masked = _has_masks(env, found)
        single = _rate(*_single_steps(env, found, masked, rng), seconds)
        compiled = bool(found.luban_class and env.unwrapped.compiled)
        if not copies and compiled:
            record_bytes = env.unwrapped.batch.storage.width * 8
            copies = [size for size in SIZES if size * record_bytes <= MOST_DEFAULT_BYTES]
    batched = {}
    for size in copies or SIZES_ONE_BY_ONE:
        with closing(found.make_vec(size)) as envs:
            batched[size] = size * _rate(_batch_actions(envs, found, masked, rng), envs.step, seconds)
    return Speed(found.name, compiled, built, single, batched)


def _has_masks(env: Any, found: Target) -> bool:
    if found.luban_class:
        return hasattr(found.luban_class, "legal")
    keeper = MaskKeeper(env)
    keeper.reset(seed=0)
    return keeper.mask() is not None


def _single_steps(
    env: Any, found: Target, masked: bool, rng: np.random.Generator
) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    def step(action: Any) -> None:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()

    if found.luban_class:
        choose = partial(env.unwrapped.sample_action, rng)
    elif masked:
        env = MaskKeeper(env)
        choose = env.sample_action
    else:
        choose = env.action_space.sample
    env.reset(seed=0)
    env.action_space.seed(0)
    return _prepared(choose, masked, 1), step


def _batch_actions(envs: Any, found: Target, masked: bool, rng: np.random.Generator) -> Callable[[], Any]:
    def one_by_one() -> Any:
        space, actions = envs.single_action_space, [env.sample_action() for env in envs.envs]
        rows: Any = create_empty_array(space, envs.num_envs)
        return concatenate(space, actions, rows)

    if found.luban_class:
        choose: Callable[[], Any] = partial(envs.unwrapped.legal_actions, rng)
    elif masked:
        envs.envs = [MaskKeeper(env) for env in envs.envs]
        choose = one_by_one
    else:
        choose = envs.action_space.sample
    envs.reset(seed=0)
    return _prepared(choose, masked, envs.num_envs)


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
