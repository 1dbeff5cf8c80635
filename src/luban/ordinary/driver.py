"""The loop over copies. It is compiled together with the env, whose objects it sees as constants."""

import random
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import PassiveEnvChecker

from luban.compiler.emitting.code import Code
from luban.compiler.emitting.module import CAUSE_BITS, INTERRUPTED, LEAVES, Context
from luban.compiler.knowledge.kinds import Value, const
from luban.compiler.knowledge.objects import Marker
from luban.compiler.memory import collector
from luban.compiler.memory.layout import WORD, Copy
from luban.compiler.operations.machine import (
    copy_address,
    fixed_word,
    move_bytes,
    peek,
    poke,
    prefetch,
    set_context_word,
    status_of,
)
from luban.compiler.operations.registry import methods_of, outlined, primitive, static
from luban.ordinary.actions import Form, read_action
from luban.ordinary.infos import Infos, write_info
from luban.ordinary.outputs import Column, Observations, write_number, write_observation

WHOLE_NUMBERS_FIT = True
# The words of an order. `data` has a row of STRIDE bytes for each copy that the order names.
FREES_GIL, OP, FIRST, END, IDS, STRIDE, RECORDS, STATUSES = range(0, 8 * WORD, WORD)
# What to do. Those from RESET up are logged, with a seed or an action; each form of action has its own STEP.
REWIND, CHECKPOINT, INSTALL, SAVE, RELEASE, RESET, RESTART, STEP = range(8)
NO_SEED = -1
AHEAD = 4  # copies; their heaps lie apart, where the processor would not think to fetch them


class Job(Marker):
    def __init__(self, env: Any, mode: AutoresetMode, forms: tuple[Form, ...]) -> None:
        self.env, self.forms = env, forms
        self.resets_next, self.resets_at_once = (
            mode is AutoresetMode.NEXT_STEP,
            mode is AutoresetMode.SAME_STEP,
        )
        self.observations, self.last_observations = (Observations(env.observation_space) for _ in range(2))
        reward_space = getattr(
            env.unwrapped, "reward_space", None
        )  # as MO-Gymnasium declares a vector reward
        self.rewards = Column(float, getattr(reward_space, "shape", None) or ())
        self.terminated, self.truncated, self.infos = Column(bool), Column(bool), Infos()


@methods_of(PassiveEnvChecker)
class Unchecked:
    """The checker looks at the first calls, and changes no result."""

    def reset(self: Any, *, seed: Any = None, options: Any = None) -> Any:
        return self.env.reset(seed=seed, options=options)

    def step(self: Any, action: Any) -> Any:
        return self.env.step(action)


@primitive
def is_drawn_from(code: Code, generator: Value) -> Value:
    return const(not code.facts.is_frozen(static(generator)))


def _start(job: Any, row: int, result: Any) -> None:
    observation, info = result
    write_observation(job.observations, row, observation)
    write_info(job.infos, (), row, info)
    poke(copy_address() + Copy.HAS_ENDED, 0)


@outlined
def restart(job: Any, row: int) -> None:
    _start(job, row, job.env.reset())


@outlined
def reset(job: Any, row: int, seed: int) -> None:
    if seed != NO_SEED and is_drawn_from(np.random.mtrand._rand):
        np.random.seed(seed & 0xFFFFFFFF)
    if seed != NO_SEED and is_drawn_from(random._inst):
        random.seed(seed)
    _start(job, row, job.env.reset(seed=None if seed == NO_SEED else seed, options=None))


@outlined
def step(job: Any, row: int, form: Any, address: int) -> None:
    observation, reward, terminated, truncated, info = job.env.step(read_action(form, address))
    write_number(job.rewards, row, reward)
    write_number(job.terminated, row, terminated)
    write_number(job.truncated, row, truncated)
    has_ended = bool(terminated) | bool(truncated)
    if job.resets_at_once and has_ended:
        write_observation(job.last_observations, row, observation)
        write_info(job.infos, ("final_info",), row, info)
        restart(job, row)
    else:
        write_observation(job.observations, row, observation)
        write_info(job.infos, (), row, info)
        poke(copy_address() + Copy.HAS_ENDED, has_ended)


def play(job: Any, row: int, entry: int) -> None:
    op = peek(entry)
    if op >= STEP:
        for number, form in enumerate(job.forms):
            if op == STEP + number:
                step(job, row, form, entry + WORD)
    elif op == RESET:
        reset(job, row, peek(entry + WORD))
    else:
        for column in job.rewards, job.terminated, job.truncated:
            write_number(column, row, 0)
        restart(job, row)


@outlined
def _advance(job: Any, copy: int, row: int, op: int, data: int, size: int) -> int:
    if not peek(copy + Copy.HEAP):  # it lives in Python
        return LEAVES
    if op >= STEP and peek(copy + Copy.HAS_ENDED):
        if not job.resets_next:
            return LEAVES
        op = RESTART
    entry = peek(copy + Copy.LOG_TOP)
    poke(entry, op)
    if size == WORD:
        poke(entry + WORD, peek(data))
    else:
        move_bytes(entry + WORD, data, size)
    collector.begin_step()
    if status := status_of(copy, play, job, row, entry):
        return status
    if not collector.keep_survivors(copy):
        return collector.compact(copy)
    if (entry := entry + fixed_word(Context.ENTRY_BYTES)) >= peek(copy + Copy.LOG_END):
        return collector.take_checkpoint(copy)
    poke(copy + Copy.LOG_TOP, entry)
    return 0


@outlined
def _keep(copy: int) -> None:
    collector.keep_survivors(copy)


@outlined
def _rewind(job: Any, copy: int, row: int) -> int:
    """Undoes a step that failed, by doing again all that went well since the checkpoint."""
    status, entry = 0, collector.return_to_checkpoint(copy)
    set_context_word(Context.IS_REPLAYING, 1)
    while entry < peek(copy + Copy.LOG_TOP) and not status:
        collector.begin_step()
        status = status_of(copy, play, job, row, entry)
        _keep(copy)
        entry += fixed_word(Context.ENTRY_BYTES)
    set_context_word(Context.IS_REPLAYING, 0)
    return status


@outlined
def _manage(job: Any, copy: int, row: int, op: int, data: int) -> int:
    if op == REWIND:
        return _rewind(job, copy, row)
    if op == CHECKPOINT:
        return collector.take_checkpoint(copy)
    heap = peek(copy + Copy.HEAP)
    if op == SAVE:
        move_bytes(peek(data), heap, peek(copy + Copy.HEAP_TOP) - heap)
    elif op == RELEASE:
        collector.release(copy)
    else:  # a saved record, the address that it had, and its saved heap
        record, size = peek(data), fixed_word(Context.RECORD_BYTES)
        move_bytes(copy + Copy.STATE, record + Copy.STATE, size - Copy.STATE)
        old_heap = peek(record + Copy.HEAP)
        return collector.install(
            copy, peek(data + WORD), peek(data + 2 * WORD), old_heap, peek(record + Copy.HEAP_TOP) - old_heap
        )
    return 0


def main(job: Any, order: int, data: int) -> int:
    """Gives the number of copies that failed, and notes the status of each."""
    op, ids, stride, failures = peek(order + OP), peek(order + IDS), peek(order + STRIDE), 0
    records, statuses = peek(order + RECORDS), peek(order + STATUSES)
    for at in range(peek(order + FIRST), end := peek(order + END)):
        row = peek(ids + at * WORD) if ids else at
        if op >= STEP and at + AHEAD < end and not ids:
            ahead = records + (at + AHEAD) * fixed_word(Context.RECORD_BYTES)
            prefetch(peek(ahead + Copy.LOG_TOP))
            for line in range(-2, 1):  # the newest objects, and room for more
                prefetch(peek(ahead + Copy.HEAP_TOP) + 64 * line)
            prefetch(peek(ahead + Copy.HEAP))
        copy, own = records + row * fixed_word(Context.RECORD_BYTES), data + at * stride
        status = (
            _advance(job, copy, row, op, own, stride) if op >= RESET else _manage(job, copy, row, op, own)
        )
        if status:
            poke(statuses + row * WORD, status)
            set_context_word(Context.DEPTH, 0)
            failures += 1
            if status & (1 << CAUSE_BITS) - 1 == INTERRUPTED:
                break
    return failures
