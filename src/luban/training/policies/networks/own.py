"""A user's Equinox or Flax module as a network. It acts through JAX."""

import math
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from luban.errors import InputError
from luban.spaces.leaves import Arrays
from luban.training.policies.networks.encoders import Flat
from luban.training.policies.networks.layers import Backend, Cost, Weights
from luban.training.policies.networks.protocol import Scan
from luban.training.policies.own_parts import own_class
from luban.training.policies.spec import PolicySpec

LEAST_GAIN = 0.3  # a gain near zero would take many steps to grow


class Own:
    """Each output of the module has a gain and a shift, by which a critic follows the size of returns."""

    def __init__(self, spec: PolicySpec, acts: bool) -> None:
        self.cls, self.encoder = own_class(spec.network, "network"), Flat(spec)
        self.outputs = spec.action_outputs if acts else 0

    def init(self, rng: np.random.Generator, gain: float, values: int = 0, extra: int = 0) -> Weights:
        outputs = self.outputs + values
        weights, _ = _built(self.cls, self.encoder.width + extra, outputs, int(rng.integers(1 << 31)))
        gains = np.full(outputs, max(gain, LEAST_GAIN), "f")
        return weights | {"head.gain": gains, "head.shift": np.zeros(outputs, "f")}

    def apply(
        self,
        backend: Backend,
        weights: Weights,
        scales: Weights,
        obs: Arrays,
        memory: Any = None,
        extra: Any = None,
        scan: Scan | None = None,
    ) -> tuple[Any, Any]:
        x = backend.joined([self.encoder(backend, weights, scales, obs), *([] if extra is None else [extra])])
        first, call = _built(self.cls, x.shape[1], len(weights["head.gain"]), 0)
        own = {name: array for name, array in weights.items() if name.startswith("module")}
        if jax.tree.map(np.shape, own) != jax.tree.map(np.shape, first):
            raise InputError(
                f"{self.cls.__name__} no longer has the weights that the policy was trained with"
            )
        return (backend.xp.asarray(call(own, x)) * weights["head.gain"] + weights["head.shift"]).T, None

    def rescaled(self, weights: Weights, values: int, gain: float, shift: float) -> Weights:
        gains, shifts = np.array(weights["head.gain"]), np.array(weights["head.shift"])
        gains[-values:] *= gain
        shifts[-values:] = gain * shifts[-values:] + shift
        return weights | {"head.gain": gains, "head.shift": shifts}

    def adapted(self, weights: Weights) -> Weights:
        return weights

    def is_inner(self, name: str) -> bool:
        return name.startswith("module")

    @property
    def cost(self) -> Cost:
        """As if each weight were used once."""
        shapes = [array.shape for array in _built(self.cls, self.encoder.width, self.outputs, 0)[0].values()]
        size = sum(map(math.prod, shapes))
        return Cost(size, size, sum(max(shape, default=1) for shape in shapes))


@lru_cache(maxsize=16)
def _built(cls: Any, inputs: int, outputs: int, seed: int) -> tuple[Weights, Callable[[Weights, Any], Any]]:
    """The module's first weights by name, and a function from such weights and a batch to its outputs."""
    try:
        with jax.ensure_compile_time_eval():
            tree, forward = _module(cls, inputs, outputs, jax.random.key(seed))
        paths, structure = jax.tree.flatten_with_path(tree)
        leaves = {f"module{jax.tree_util.keystr(path)}": leaf for path, leaf in paths}
        weights = {name: np.asarray(leaf) for name, leaf in leaves.items() if _is_weight(leaf)}

        def call(weights: Weights, x: Any) -> Any:
            return jax.vmap(partial(forward, jax.tree.unflatten(structure, (leaves | weights).values())))(x)

        result = jax.eval_shape(call, weights, np.zeros((1, inputs), "f"))
    except Exception as error:
        raise InputError(
            f"cannot use {cls.__name__} as a network from {inputs} inputs to {outputs} outputs: "
            f"{type(error).__name__}: {error}"
        ) from error
    if not weights:
        raise InputError(f"{cls.__name__} has no weights that JAX can see. Make it an Equinox or Flax module")
    if (shape := getattr(result, "shape", None)) != (1, outputs):
        given = f"a {type(result).__name__}" if shape is None else f"the shape {shape[1:]}"
        raise InputError(
            f"{cls.__name__} was asked for {outputs} outputs, but for one observation it gives {given}. "
            "Size its last layer by `outputs`, which differs between actor and critic"
        )
    return weights, jax.jit(call)


def _module(cls: Any, inputs: int, outputs: int, key: Any) -> tuple[Any, Callable[[Any, Any], Any]]:
    linen, nnx = sys.modules.get("flax.linen"), sys.modules.get("flax.nnx")
    if linen and issubclass(cls, linen.Module):
        module = cls(outputs)
        return module.init(key, jnp.zeros(inputs)), module.apply
    return cls(inputs, outputs, nnx.Rngs(key) if nnx and issubclass(cls, nnx.Module) else key), _called


def _called(module: Any, x: Any) -> Any:
    return module(x)


def _is_weight(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray) and jnp.issubdtype(leaf.dtype, jnp.floating)
