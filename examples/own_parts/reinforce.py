"""An algorithm of your own: luban train CartPole-v1 --algo examples/own_parts/reinforce.py:Reinforce"""

from dataclasses import dataclass

import jax
import numpy as np

from luban.training.algorithms.algorithm import NetworkAlgorithm
from luban.training.algorithms.base import NetworkLearner
from luban.training.algorithms.fields import option
from luban.training.algorithms.jax_backend import JAX
from luban.training.algorithms.ppo.loss import likelihood


class ReinforceLearner(NetworkLearner):
    def __init__(self, spec, options, rng, stepper):
        super().__init__(spec, options, rng, stepper)
        weights = self.actor.init(rng, gain=0.01)
        self.state = {"actor": weights, "adam": self.optimiser.start(weights)}  # checkpoints hold this
        self.fit = jax.jit(self.descend)

    def update(self, pace, progress):
        """Play one rollout and learn from it. Returns the steps taken, and numbers for the log."""
        stepper, policy, seen, actions, steps = self.stepper, self.policy(), [], [], []
        policy.stochastic, policy.rng = True, self.rng
        for _ in range(self.options.rollout):
            seen.append((stepper.obs, stepper.mask))
            actions.append(policy.act(stepper.obs, stepper.mask))
            steps.append(stepper.step(actions[-1]))
        returns = np.zeros((len(steps) + 1, stepper.rows))
        for time, step in reversed(list(enumerate(steps))):
            returns[time] = step.reward + self.options.gamma * ~step.ended * returns[time + 1]
        gains = (returns - returns.mean(1, keepdims=True))[:-1].ravel() / (returns.std() + 1e-8)

        obs, mask = jax.tree.map(lambda *parts: np.concatenate(parts), *seen)
        action = jax.tree.map(lambda *parts: np.concatenate(parts, 1), *actions)
        rate = self.options.learning_rate * pace
        self.state, entropy = self.fit(self.state, policy.scales, obs, mask, action, gains, rate)
        self.normaliser.update(obs, self.rng)
        return len(gains), {"entropy": float(entropy)}

    def descend(self, state, scales, obs, mask, action, gains, rate):
        def loss(weights):
            outputs, _ = self.actor.apply(JAX, weights, scales, obs)
            log_probability, entropy, _ = likelihood(self.spec, weights, outputs, mask, action)
            return -(gains * log_probability + self.options.curiosity * entropy).mean(), entropy.mean()

        weights, adam, entropy = self.optimiser.descend(loss, state["actor"], state["adam"], rate)
        return {"actor": weights, "adam": adam}, entropy


@dataclass(frozen=True)
class Reinforce(NetworkAlgorithm):
    learner = ReinforceLearner

    curiosity: float = option(0.01, "Bonus for varied choices.", low=0, high=1)

    @classmethod
    def needs(cls, interface):
        return "choices only" if interface.num_controls else None

    @classmethod
    def defaults(cls, traits):
        return super().defaults(traits) | {"rollout": 128, "learning_rate": 0.005}
