"""Networks as a user would write them."""

import equinox as eqx
from flax import linen, nnx


class Nnx(nnx.Module):
    def __init__(self, inputs, outputs, rngs):
        self.first, self.last = nnx.Linear(inputs, 16, rngs=rngs), nnx.Linear(16, outputs, rngs=rngs)

    def __call__(self, x):
        return self.last(nnx.relu(self.first(x)))


class Linen(linen.Module):
    outputs: int

    @linen.compact
    def __call__(self, x):
        return linen.Dense(self.outputs)(linen.relu(linen.Dense(16)(x)))


class Fixed(eqx.Module):
    layer: eqx.nn.Linear

    def __init__(self, inputs, outputs, key):
        self.layer = eqx.nn.Linear(inputs, 3, key=key)

    def __call__(self, x):
        return self.layer(x)


class Plain:
    pass
