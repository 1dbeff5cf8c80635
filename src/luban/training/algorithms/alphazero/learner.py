"""Plays itself with a search, and teaches the network what the search found."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from luban.training.algorithms.alphazero import AlphaZero
from luban.training.algorithms.alphazero.self_play import Examples, SelfPlayer
from luban.training.algorithms.base import NetworkLearner
from luban.training.algorithms.jax_backend import JAX
from luban.training.algorithms.optimiser import Optimiser
from luban.training.policies.heads import legal_scores
from luban.training.policies.networks.layers import Weights
from luban.training.policies.spec import PolicySpec
from luban.training.stepping.games import GameStepper

WEIGHT_DECAY = 0.05


class AlphaZeroLearner(NetworkLearner):
    """Learns from the earlier games on one thread while the next are played on another."""

    options: AlphaZero

    def __init__(
        self, spec: PolicySpec, options: AlphaZero, rng: np.random.Generator, stepper: GameStepper
    ) -> None:
        super().__init__(spec, options, rng, stepper)
        self.optimiser = Optimiser(options.max_grad_norm, WEIGHT_DECAY, self.actor.is_inner)
        weights = self.actor.init(rng, 0.01, values=1)
        self.state = {"actor": weights, "optimiser": self.optimiser.start(weights)}
        self.player = SelfPlayer(spec, options, rng, stepper)
        self._fit = jax.jit(self._fit_all)
        self._kept: Examples | None = None
        self._added = 0

    def update(self, pace: float, progress: float) -> tuple[int, dict[str, float]]:
        options, weights, scales = self.options, self.state["actor"], self.normaliser.scales()
        steps = options.num_envs * options.rollout
        report: dict[str, float] = {}
        with ThreadPoolExecutor(1) as worker:
            lesson = None
            if self._added:
                shape = max(1, round(steps * options.replay_ratio / options.minibatch)), options.minibatch
                rows = self.rng.integers(min(self._added, options.buffer), size=shape)
                lesson = worker.submit(self._learn, rows, scales, pace * options.learning_rate)
            examples = self.player.play(weights, scales)
            if lesson:
                self.state, report = lesson.result()
        self.normaliser.update(examples.obs, self.rng)
        self._keep(examples, steps)
        return steps, report

    def _keep(self, examples: Examples, count: int) -> None:
        size = self.options.buffer
        if self._kept is None:
            self._kept = jax.tree.map(lambda part: np.empty((size, *part.shape[1:]), part.dtype), examples)
        rows = (self._added + np.arange(count)) % size
        for kept, new in zip(jax.tree.leaves(self._kept), jax.tree.leaves(examples), strict=True):
            kept[rows] = new
        self._added += count

    def _learn(self, rows: np.ndarray, scales: Weights, rate: float) -> tuple[Any, dict[str, float]]:
        batches = jax.tree.map(lambda part: part.take(rows, 0), self._kept)
        state, report = self._fit(self.state, scales, batches, np.float32(rate))
        return state, {name: float(value) for name, value in report.items()}

    def _fit_all(self, state: Any, scales: Weights, batches: Examples, rate: Any) -> Any:
        def fit(state: Any, batch: Examples) -> Any:
            def loss(weights: Weights) -> Any:
                outputs = self.actor.apply(JAX, weights, scales, batch.obs)[0]
                logs = jax.nn.log_softmax(legal_scores(jnp, self.interface, outputs, batch.mask), 0)
                actor = -(batch.policy.T * logs).sum(0).mean()
                critic = ((jnp.tanh(outputs[-1]) - batch.value) ** 2).mean()
                entropy = -(jnp.exp(logs) * logs).sum(0).mean()
                return actor + 2 * critic, {"actor_loss": actor, "critic_loss": critic, "entropy": entropy}

            weights, optimiser, report = self.optimiser.descend(
                loss, state["actor"], state["optimiser"], rate
            )
            return {"actor": weights, "optimiser": optimiser}, report

        state, reports = jax.lax.scan(fit, state, batches)
        return state, jax.tree.map(jnp.mean, reports)
