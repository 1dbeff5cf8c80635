"""An algorithm and networks as a user would write them."""

from dataclasses import dataclass

import numpy as np

from luban.training.algorithms.algorithm import NetworkAlgorithm
from luban.training.algorithms.fields import option
from luban.training.policies.networks import network_for
from luban.training.policies.policy import Policy


class Climber:
    """Shakes the weights, and keeps the shake if it earns no less."""

    device = "cpu"

    def __init__(self, spec, options, rng, stepper):
        self.spec, self.options, self.rng, self.stepper = spec, options, rng, stepper
        self.weights = network_for(spec).init(rng, gain=1.0)

    def update(self, pace, progress):
        shaken = {
            name: 0.7 * array + self.options.shake * self.rng.standard_normal(array.shape, "f")
            for name, array in self.weights.items()
        }
        if self.earnings(shaken) >= self.earnings(self.weights):
            self.weights = shaken
        return 2 * self.options.rollout * self.stepper.rows, {}

    def earnings(self, weights):
        policy, stepper = Policy(self.spec, weights, {}), self.stepper
        steps = range(self.options.rollout)
        return np.mean([stepper.step(policy.act(stepper.obs, stepper.mask)).reward for _ in steps])

    def policy(self):
        return Policy(self.spec, self.weights, {})

    def adopt(self, policy):
        self.weights = policy.weights

    def tensors(self):
        return self.weights

    def restore(self, tensors):
        self.weights = tensors


@dataclass(frozen=True)
class Climb(NetworkAlgorithm):
    learner = Climber

    shake: float = option(0.5, "The spread of a change to each weight.", low=0, high=10)

    @classmethod
    def needs(cls, interface):
        return "choices only" if interface.num_controls else None

    @classmethod
    def defaults(cls, traits):
        return super().defaults(traits) | {"hidden": (8,), "rollout": 8, "normalise_observations": False}
