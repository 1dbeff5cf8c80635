"""JAX as a backend for networks: how it is set up, its cache, and a policy that it runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from platformdirs import user_cache_dir

from luban.processes import usable_cores
from luban.spaces.leaves import Arrays
from luban.training.policies.heads import HeadAction
from luban.training.policies.networks import network_for
from luban.training.policies.networks.layers import Backend, Weights
from luban.training.policies.policy import Policy, decide
from luban.training.policies.spec import PolicySpec

CACHE_BYTES = 256 << 20


@jax.custom_vjp
def _dense(x: Any, weight: Any, bias: Any) -> Any:
    return x @ weight + bias


def _dense_gradients(saved: tuple[Any, Any], gradient: Any) -> tuple[Any, Any, Any]:
    x, weight = saved
    # On a CPU, XLA sums over rows several times faster as a product than as a reduction.
    return gradient @ weight.T, x.T @ gradient, (jnp.ones((1, len(gradient)), gradient.dtype) @ gradient)[0]


_dense.defvjp(lambda x, weight, bias: (x @ weight + bias, (x, weight)), _dense_gradients)
JAX = Backend(jnp, _dense, jax.nn.relu)


def configure_jax() -> None:
    """Give XLA half of the cores, unless the user has said otherwise."""
    # Every result is needed at once, so handing a call to another thread would only add a wait.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if "PJRT_NPROC" not in os.environ:  # both are read once, as JAX starts
        # PPO runs two programs at once, and each would wait for the other's threads.
        os.environ["PJRT_NPROC"] = str(max(1, len(usable_cores()) // 2))
        try:
            jax.devices()
        finally:
            del os.environ["PJRT_NPROC"]  # so that no child process inherits it


@contextmanager
def cached_programs() -> Iterator[None]:
    """Keep what JAX compiles meanwhile in Luban's cache, unless the user has a cache of their own."""
    config: Any = jax.config
    if config.jax_compilation_cache_dir is not None:
        yield
        return
    folder = Path(os.environ.get("LUBAN_CACHE_DIR") or user_cache_dir("luban")) / "jax"
    _trim(folder)
    threshold = config.jax_persistent_cache_min_compile_time_secs
    _use_cache(str(folder), 0)
    try:
        yield
    finally:
        _use_cache(None, threshold)


def _use_cache(folder: str | None, least_seconds: float) -> None:
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", least_seconds)
    reset_cache()


def _trim(folder: Path) -> None:
    """Drop the oldest entries, and the empty ones that a full disk leaves and JAX would never write again."""
    with suppress(OSError):  # another process may be doing the same
        total = 0
        for entry in sorted(folder.glob("*-cache"), key=os.path.getmtime, reverse=True):
            total += (size := entry.stat().st_size)
            if not size or total > CACHE_BYTES:
                entry.unlink()


class CompiledPolicy(Policy):
    """The same policy run by JAX, which pays once it has many heads and is asked many times."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy.spec, policy.weights, policy.scales)
        self._on_device, self._program = jax.device_put((self.weights, self.scales)), _program(self.spec)

    def _choose(self, obs: Arrays, mask: Any, noise: HeadAction | None) -> tuple[HeadAction, Any]:
        action, memory = self._program(*self._on_device, obs, mask, self.memory, noise)
        return jax.tree.map(np.array, (action, memory))


@lru_cache(maxsize=4)
def _program(spec: PolicySpec) -> Any:
    def choose(weights: Weights, scales: Weights, obs: Arrays, mask: Any, memory: Any, noise: Any) -> Any:
        outputs, memory = network_for(spec).apply(JAX, weights, scales, obs, memory)
        return decide(JAX, spec, weights, outputs, mask, noise), memory

    return jax.jit(choose)
