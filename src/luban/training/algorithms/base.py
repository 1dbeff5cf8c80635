"""What the learners of networks share: state that can be saved."""

from typing import Any

import jax
import numpy as np

from luban.training.algorithms.algorithm import NetworkAlgorithm
from luban.training.algorithms.jax_backend import configure_jax
from luban.training.algorithms.optimiser import Optimiser
from luban.training.policies.features import Normaliser
from luban.training.policies.networks import network_for
from luban.training.policies.networks.layers import Weights
from luban.training.policies.policy import Policy
from luban.training.policies.spec import PolicySpec
from luban.training.stepping.stepper import Stepper


class NetworkLearner:
    """Keeps all that it learns in `state`, a tree of arrays whose "actor" entry is the policy's weights."""

    state: dict[str, Any]

    def __init__(
        self, spec: PolicySpec, options: NetworkAlgorithm, rng: np.random.Generator, stepper: Stepper
    ) -> None:
        configure_jax()
        self.spec, self.interface, self.options, self.rng = spec, spec.interface, options, rng
        self.normaliser = Normaliser(spec)
        self.stepper, self.actor, self.critic = stepper, network_for(spec), network_for(spec, acts=False)
        self.optimiser = Optimiser(options.max_grad_norm)
        self.device = jax.default_backend()

    def policy(self) -> Policy:
        return Policy(self.spec, self.state["actor"], self.normaliser.scales())

    def adopt(self, policy: Policy) -> None:
        self.state["actor"] = jax.device_put(policy.weights)
        self.normaliser.adopt(policy.scales)

    def tensors(self) -> Weights:
        named = jax.tree.leaves_with_path(self.state)
        return {"moments": self.normaliser.moments} | {_name(path): np.asarray(leaf) for path, leaf in named}

    def restore(self, tensors: Weights) -> None:
        self.normaliser.moments = tensors["moments"]
        self.state = jax.device_put(jax.tree.map_with_path(lambda path, _: tensors[_name(path)], self.state))


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
