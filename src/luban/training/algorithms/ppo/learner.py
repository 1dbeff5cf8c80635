"""Proximal policy optimisation."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from luban.spaces.leaves import Arrays
from luban.training.algorithms.base import NetworkLearner
from luban.training.algorithms.jax_backend import JAX
from luban.training.algorithms.optimiser import Optimiser
from luban.training.algorithms.ppo import PPO
from luban.training.algorithms.ppo.loss import Samples, actor_loss, advantages, critic_loss
from luban.training.algorithms.ppo.rollout import Rollout, flat, unroll
from luban.training.policies.features import centred
from luban.training.policies.networks.layers import Weights
from luban.training.policies.networks.spread import first_spread
from luban.training.policies.policy import Policy
from luban.training.policies.spec import PolicySpec
from luban.training.stepping.privileged import privileged
from luban.training.stepping.stepper import Stepper

MOST_BOOST = 30  # of the entropy bonus
RETURN_MEMORY = 0.9  # of the running mean and spread of returns, per update


class PPOLearner(NetworkLearner):
    """Acting needs no critic, so a separate one learns on another core while the next rollout is played.

    With `overlap` the actor does too, and the rollout is played by the actor as it was before that lesson.
    """

    options: PPO

    def __init__(self, spec: PolicySpec, options: PPO, rng: np.random.Generator, stepper: Stepper) -> None:
        super().__init__(spec, options, rng, stepper)
        muon_for = self.actor.is_inner if options.optimiser == "muon" else None
        self.optimiser = Optimiser(options.max_grad_norm, options.weight_decay, muon_for)
        if options.critic_sees:
            stepper.reveal(partial(privileged, options.critic_sees))
        self.rollout, self.num_values = Rollout(spec, stepper, options, rng), 1 + stepper.in_turns
        actor = self.actor.init(rng, 0.01, options.shared * self.num_values)
        nets = {"actor": actor | first_spread(spec, options.initial_std)}
        if not options.shared:
            extra = stepper.obs[-1].shape[1] if options.critic_sees else 0
            nets["critic"] = self.critic.init(rng, 0.0, self.num_values, extra)
        self.networks = {"actor": self.actor, "critic": self.critic}
        self.valuer = list(nets)[-1]  # the name of the network that estimates values
        self.state = jax.device_put(
            nets | {f"{name}_adam": self.optimiser.start(net) for name, net in nets.items()}
        )
        self.state["returns"] = np.array([0, 1, 0], "f")  # their mean and spread, and the updates so far
        self.state["steering"] = np.array([1, 1, 0], "f")  # see `_steer`
        self._fit = {name: jax.jit(partial(self._fit_net, name)) for name in nets}
        self._worker = ThreadPoolExecutor(1)
        self._lesson: Future[dict[str, float]] | None = None  # the latest that went to the worker
        self._player: Weights | None = None  # with `overlap`, the actor before that lesson

    def update(self, pace: float, progress: float) -> tuple[int, dict[str, float]]:
        """Collect a rollout and learn from it. `pace` falls from 1 to 0 as the run ends."""
        rollout = self.rollout
        if self.spec.normalise and not self.normaliser.moments.any():
            self.normaliser.update(self._first_observations(), self.rng)
        scales, memory = jax.device_put(self.normaliser.scales()), dict(rollout.memory)
        rollout.collect(self._player or self.state["actor"], scales)
        report = self._lesson_report()
        mean, spread, _ = np.asarray(self.state["returns"])
        rollout.appraise(self.state[self.valuer], scales, mean, spread, self.options.gamma)
        samples, explained = self._with_targets()
        report |= self._learn(samples, scales, memory, pace)
        self.normaliser.update(flat(rollout.samples.obs), self.rng)
        return rollout.rewards.size, report | {"explained_variance": explained}

    def value(self, obs: Arrays) -> np.ndarray:
        """The critic's estimate of the return from each observation, at the start of an episode."""
        self._lesson_report()
        acting = np.ones(len(obs[0]), bool) if self.stepper.in_turns else None
        memory = np.zeros((len(obs[0]), self.spec.memory), "f") if self.spec.memory else None
        mean, spread, _ = np.asarray(self.state["returns"])
        return mean + spread * self.rollout.estimates(
            self.state[self.valuer], self.normaliser.scales(), obs, acting, memory
        )

    def policy(self) -> Policy:
        if self.options.overlap:
            self._lesson_report()
        return super().policy()

    def tensors(self) -> Weights:
        self._lesson_report()
        return super().tensors()

    def _lesson_report(self) -> dict[str, float]:
        """Waits until the worker has learnt from the last rollout."""
        return dict(self._lesson.result()) if self._lesson else {}

    def _first_observations(self) -> Arrays:
        """From a few steps of the untrained policy, to give the normaliser a start."""
        policy, seen = self.policy(), []
        policy.stochastic, policy.rng = True, self.rng
        for _ in range(16):
            seen.append(centred(self.spec, self.stepper.obs))
            self.stepper.step(policy.act(self.stepper.obs, self.stepper.mask))
        return tuple(map(np.concatenate, zip(*seen, strict=True)))

    def _with_targets(self) -> tuple[Samples, float]:
        """The samples to learn from, and the share of the returns' variance that the critic explains."""
        rollout, samples, options = self.rollout, self.rollout.samples, self.options
        trace = np.full(rollout.rewards.shape, options.gae_lambda, np.float32)
        if samples.acting is not None:
            trace[:-1][~samples.acting[1:]] = 1  # look through the opponent's turn
        advantage = advantages(rollout.rewards, rollout.values, samples.ended, options.gamma, trace)
        returns = advantage + rollout.values[:-1]
        variance = float(returns.var(dtype=float))
        explained = 1 - float(advantage.var(dtype=float)) / variance if variance else 0.0
        own = advantage if samples.acting is None or not samples.acting.any() else advantage[samples.acting]
        advantage = (advantage - own.mean()) / max(float(own.std(dtype=float)), 1e-12)
        if options.normalise:
            self._rescale_critic(float(returns.mean(dtype=float)), variance)
        mean, spread, _ = np.asarray(self.state["returns"])
        samples = samples._replace(advantage=advantage, target=(returns - mean) / spread)
        return samples if self.spec.memory else flat(samples._replace(ended=None)), explained

    def _rescale_critic(self, seen_mean: float, seen_variance: float) -> None:
        """Follow the mean and spread of the returns, while the critic's estimates stay as they are."""
        mean, spread, count = np.asarray(self.state["returns"], float)
        share, shift = max(1 - RETURN_MEMORY, 1 / (count + 1)), seen_mean - mean
        variance = (1 - share) * (spread**2 + share * shift**2) + share * seen_variance
        new_mean = mean + share * shift
        new_spread = max(np.sqrt(variance), 0.01 * abs(new_mean), 1e-12)
        self.state["returns"] = np.array([new_mean, new_spread, count + 1], "f")
        if count:  # an untrained critic has no estimates worth keeping
            change = self.num_values, spread / new_spread, (mean - new_mean) / new_spread
            self.state[self.valuer] = self.networks[self.valuer].rescaled(self.state[self.valuer], *change)

    def _learn(self, samples: Samples, scales: Weights, memory: Any, pace: float) -> dict[str, float]:
        options, state, size = self.options, self.state, self.rollout.rewards.size
        # A recurrent policy learns from whole rows, and any other from single steps.
        items = self.stepper.rows if self.spec.memory else size
        count = min(max(1, size // options.minibatch), items)
        orders = [self.rng.permutation(items)[: items // count * count] for _ in range(options.epochs)]
        minibatches = np.array(orders, np.int32).reshape(options.epochs * count, -1)
        data = samples, minibatches
        brake, boost, _ = np.asarray(state["steering"])
        bonus = np.array([options.entropy * boost * pace, options.control_entropy * pace], "f")

        def fit(name: str, rate: float) -> dict[str, float]:
            given = state[name], state[f"{name}_adam"], scales, memory[name], np.float32(rate), bonus
            state[name], state[f"{name}_adam"], report = self._fit[name](*given, *data)
            return {key: float(value) for key, value in report.items()}

        def fit_actor() -> dict[str, float]:
            report = fit("actor", rate * brake)
            self._steer(report["kl"], report.pop("choice_entropy"), pace)
            return report | {"learning_rate": rate * float(brake)}

        def fit_critic() -> dict[str, float]:
            return {} if options.shared else fit("critic", rate)

        rate = options.learning_rate * pace
        if options.overlap:
            self._player = dict(state["actor"])
            self._lesson = self._worker.submit(lambda: fit_actor() | fit_critic())
            return {}
        report = fit_actor()
        self._lesson = self._worker.submit(fit_critic)
        return report

    def _steer(self, kl: float, entropy: float, pace: float) -> None:
        """Brake an actor that leaps, and boost the entropy bonus of one that settles on its first idea."""
        options = self.options
        brake, boost, most_entropy = np.asarray(self.state["steering"])
        brake *= 1 / 1.5 if 0 < options.target_kl < kl else 1.1
        most_entropy = max(most_entropy, entropy)
        boost *= 1.2 if entropy < options.entropy_floor * pace**2 * most_entropy else 1 / 1.1
        self.state["steering"] = np.array(
            [np.clip(brake, 0.01, 1), np.clip(boost, 1, MOST_BOOST), most_entropy], "f"
        )

    def _fit_net(
        self, name: str, weights: Weights, adam: Any, scales: Weights, memory: Any, *given: Any
    ) -> Any:
        rate, bonus, samples, minibatches = given

        def loss(weights: Weights, index: Any) -> tuple[Any, dict[str, Any]]:
            network, sequences = self.networks[name], None
            if self.spec.memory:
                batch = flat(sequences := jax.tree.map(lambda array: array[:, index], samples))
            else:
                batch = jax.tree.map(lambda array: jnp.take(array, index, 0, mode="clip"), samples)
            extra = self.rollout.privileged(batch.obs) if network is self.critic else None
            if sequences:
                outputs = unroll(network, weights, scales, sequences, memory[index], extra)
            else:
                outputs = network.apply(JAX, weights, scales, batch.obs, extra=extra)[0]
            total, report = 0, dict[str, Any]()
            if name == "actor":
                total, report = actor_loss(self.spec, weights, outputs, batch, self.options.clip, bonus)
            if name == self.valuer:
                error, more = critic_loss(outputs, batch)
                total, report = total + self.options.value_weight * error, report | more
            return total, report

        def descend(carried: Any, index: Any) -> Any:
            weights, adam, report = self.optimiser.descend(
                partial(loss, index=index), carried[0], carried[1], rate
            )
            return (weights, adam), report

        (weights, adam), reports = jax.lax.scan(descend, (weights, adam), minibatches)
        return weights, adam, jax.tree.map(jnp.mean, reports)
