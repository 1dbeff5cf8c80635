"""A network of your own: luban train CartPole-v1 --network examples/own_parts/gated.py:Gated"""

import equinox as eqx
import jax


class Gated(eqx.Module):
    first: eqx.nn.Linear
    last: eqx.nn.Linear

    def __init__(self, inputs, outputs, key):
        keys = jax.random.split(key)
        self.first = eqx.nn.Linear(inputs, 128, key=keys[0])
        self.last = eqx.nn.Linear(64, outputs, key=keys[1])

    def __call__(self, x):
        return self.last(jax.nn.glu(self.first(x)))
