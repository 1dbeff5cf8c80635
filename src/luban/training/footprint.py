"""How much memory training takes, and batches that keep it small."""

import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from luban.errors import InputError
from luban.spaces.leaves import storage_for
from luban.training.algorithms.algorithm import Algorithm, Replaying
from luban.training.policies import features
from luban.training.policies.spec import Interface

SAMPLE_BYTES = REPLAY_BYTES = 1 << 30  # fixed, so that the options are the same on every machine
SMALLEST = {"num_envs": 8, "rollout": 8, "minibatch": 32}
BYTES_A_WEIGHT = 40  # itself, its gradient and two moments, and their copies in a step or a checkpoint


def fitted(interface: Interface, options: Algorithm, given: Collection[str]) -> Algorithm:
    """Options whose batches, unless `given`, shrink to suit a large observation."""
    row = row_bytes(interface)
    while _sample_bytes(interface, options) > SAMPLE_BYTES:
        free = [
            name for name, least in SMALLEST.items() if name not in given and getattr(options, name) > least
        ]
        if not free:
            break
        name = max(free, key=lambda name: getattr(options, name) / SMALLEST[name])
        options = replace(options, **{name: getattr(options, name) // 2})
    needed = _sample_bytes(interface, options)
    needed += BYTES_A_WEIGHT * options.cost(interface).weights
    if isinstance(options, Replaying):
        buffer = options.buffer or min(options.steps, 1_000_000, REPLAY_BYTES // (2 * row))
        options = replace(options, buffer=max(buffer, options.num_envs * (options.n_step + 1)))
        needed += 2 * row * options.buffer
    if needed > (limit := _memory_limit()):
        raise InputError(
            f"these options need {needed / 2**30:,.1f} GiB, which is more than this machine has for it "
            f"({limit / 2**30:,.1f} GiB). Lower num_envs, rollout, minibatch, buffer or hidden"
        )
    return options


def row_bytes(interface: Interface) -> int:
    """Of one stored step."""
    return sum(array.nbytes for array in storage_for(interface.observations, 1)) + interface.mask_width + 64


def affordable_copies(interface: Interface) -> int:
    """How many copies a measurement may step at once."""
    inputs = sum(map(features.width, interface.observations))
    return max(SMALLEST["num_envs"], SAMPLE_BYTES // (64 * (inputs + interface.mask_width)))


def _sample_bytes(interface: Interface, options: Algorithm) -> float:
    widths = options.cost(interface).activations
    widths += sum(map(features.width, interface.observations)) if widths else 0
    rows = max(min(options.minibatch, options.num_envs * options.rollout), options.num_envs)
    # The second part is a network's inputs and outputs, with their gradients.
    return options.rows_in_hand() * row_bytes(interface) + 16 * rows * widths


def _memory_limit() -> int:
    """The machine's memory, or less in a container or under `ulimit`."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if sys.platform != "win32":
        import resource

        limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS)]
    return min(limit for limit in limits if limit > 0)
