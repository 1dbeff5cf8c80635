"""Proximal policy optimisation."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from luban.training.accelerated import JAX, NetworkLearner
from luban.training.arena import Arena
from luban.training.blueprint import Blueprint
from luban.training.heads import Action, draw_noise
from luban.training.networks import Weights, forward, initial_weights, remember, trunk
from luban.training.options import Options
from luban.training.policy import decide
from luban.training.ppo_loss import Samples, actor_loss, advantages, critic_loss, likelihood, value_of
from luban.training.spaces import Arrays, storage_for, take

RETURN_MEMORY = 0.9  # of the running mean and spread of returns, per update


class PPO(NetworkLearner):
    def __init__(
        self, blueprint: Blueprint, options: Options, rng: np.random.Generator, arena: Arena
    ) -> None:
        super().__init__(blueprint, options, rng)
        self.arena = arena
        interface, steps, rows = self.interface, options.rollout, arena.rows
        outputs, self.num_values = interface.mask_width + interface.num_controls, 1 + arena.in_turns
        nets = {"actor": initial_weights(blueprint, rng, outputs + options.shared * self.num_values, 0.01)}
        if interface.num_controls:
            nets["actor"]["log_std"] = np.full(interface.num_controls, np.log(options.initial_std), "f")
        if not options.shared:
            nets["critic"] = initial_weights(blueprint, rng, self.num_values, 0.1)
        self.nets = list(nets)
        self.state = jax.device_put(
            nets
            | {f"{name}_adam": self.optimiser.start(weights) for name, weights in nets.items()}
            # The critic's outputs are returns less this mean, over this spread. The count starts at zero.
            | {"returns": np.array([0, 1, 0], "f"), "brake": np.float32(1)}
        )
        self.memory = {name: np.zeros((rows, blueprint.memory), "f") for name in nets if blueprint.memory}

        def buffer(width: int, dtype: type) -> np.ndarray | None:
            return np.zeros((steps, rows, width), dtype) if width else None

        self.samples = Samples(
            storage_for(interface.observations, steps, rows),
            buffer(interface.masked * interface.mask_width, bool),
            buffer(len(interface.choosers), np.int32),
            buffer(interface.num_controls, np.float32),
            np.zeros((steps, rows), np.float32),
            advantage=None,
            target=None,
            acting=np.zeros((steps, rows), bool) if arena.in_turns else None,
            ended=np.zeros((steps, rows), bool),
        )
        self.rewards, self.values = np.zeros((steps, rows), "f"), np.zeros((steps + 1, rows), "f")
        self._act = jax.jit(self._decide)
        self._fit = {name: jax.jit(partial(self._fit_net, name)) for name in nets}

    def update(self, pace: float, progress: float) -> tuple[int, dict[str, float]]:
        """Collect a rollout and learn from it. `pace` falls from 1 to 0 as the run ends."""
        if self.blueprint.normalise and not self.normaliser.moments.any():
            self.normaliser.update(self._collect_unscaled(), self.rng)
        scales, memory = jax.device_put(self.normaliser.scales()), jax.tree.map(np.copy, self.memory)
        self._collect(scales)
        samples, report = self._with_targets()
        report |= self._learn(samples, scales, memory, pace)
        self.normaliser.update(_flat(self.samples.obs), self.rng)
        return self.rewards.size, report

    def value(self, obs: Arrays) -> np.ndarray:
        """The critic's estimate of the return from each observation."""
        acting = np.ones(len(obs[0]), bool) if self.arena.in_turns else None
        memory = {name: np.zeros((len(obs[0]), self.blueprint.memory), "f") for name in self.memory}
        return self._values(self.normaliser.scales(), obs, acting, memory)

    def _decide(
        self, nets: Any, scales: Weights, obs: Arrays, mask: Any, acting: Any, memory: Any, noise: Any
    ) -> Any:
        outputs, after = {}, {}
        for name, weights in nets.items():
            outputs[name], kept = forward(JAX, self.blueprint, weights, scales, obs, memory.get(name))
            if memory:
                after[name] = kept if acting is None else jnp.where(acting[:, None], kept, memory[name])
        action = decide(JAX, self.blueprint, nets["actor"], outputs["actor"], mask, noise)
        log_probability = likelihood(self.interface, nets["actor"], outputs["actor"], mask, action)[0]
        return action, jnp.stack([log_probability, value_of(outputs[self.nets[-1]], acting)]), after

    def _weights(self) -> dict[str, Weights]:
        return {name: self.state[name] for name in self.nets}

    def _collect_unscaled(self) -> Arrays:
        """Observations from a few steps of the untrained policy, to give the normaliser a start."""
        policy, seen = self.policy(), []
        policy.stochastic, policy.rng = True, self.rng
        for _ in range(16):
            seen.append(self.arena.obs)
            self.arena.step(policy.act(self.arena.obs, self.arena.mask))
        return tuple(map(np.concatenate, zip(*seen, strict=True)))

    def _collect(self, scales: Weights) -> None:
        arena, samples, nets = self.arena, self.samples, self._weights()
        cut: list[tuple[np.ndarray, Any]] = []  # where episodes were truncated, and the critic's inputs there
        for time in range(self.options.rollout):
            for stored, part in zip(samples.obs, arena.obs, strict=True):
                stored[time] = part
            mask = None
            if samples.mask is not None:
                samples.mask[time] = arena.mask
                mask = samples.mask[time]
            noise = draw_noise(self.interface, self.rng, arena.rows)
            decided = self._act(nets, scales, take(samples.obs, time), mask, arena.acting, self.memory, noise)
            action = Action(*(None if part is None else np.asarray(part) for part in decided[0]))
            samples.log_probability[time], self.values[time] = np.asarray(decided[1])
            self.memory = {name: np.array(memory) for name, memory in decided[2].items()}
            for stored, part in zip((samples.choices, samples.controls), action, strict=True):
                if part is not None:
                    stored[time] = part.T
            if arena.in_turns:
                samples.acting[time] = arena.acting
            step = arena.step(action)
            self.rewards[time], samples.ended[time] = step.reward, step.ended
            if len(rows := np.flatnonzero(step.ended & ~step.terminated)):
                memory = {name: memory[rows] for name, memory in self.memory.items()}
                acting = step.acting[rows] if step.acting is not None else None
                cut.append((time * arena.rows + rows, (take(step.obs, rows), acting, memory)))
            for kept in self.memory.values():
                kept[step.ended] = 0
        mean, spread, _ = np.asarray(self.state["returns"])
        self.values *= spread
        self.values += mean
        self.values[-1] = self._values(scales, arena.obs, arena.acting, self.memory)
        if cut:
            places, inputs = jax.tree.map(lambda *parts: np.concatenate(parts), *cut)
            self.rewards.ravel()[places] += self.options.gamma * self._values(scales, *inputs)

    def _values(self, scales: Weights, obs: Arrays, acting: Any, memory: Any) -> np.ndarray:
        """Values of any number of rows, in batches of the one size that is compiled."""
        rows, count, values = self.arena.rows, len(obs[0]), []
        obs = tuple(part.astype(stored.dtype) for part, stored in zip(obs, self.samples.obs, strict=True))
        mask = None if self.samples.mask is None else self.samples.mask[0]
        noise = draw_noise(self.interface, self.rng, rows)
        for index in np.resize(np.arange(count), (-(-count // rows), rows)):
            inputs = jax.tree.map(lambda array: array[index], (obs, acting, memory))  # noqa: B023
            values.append(
                np.asarray(self._act(self._weights(), scales, inputs[0], mask, *inputs[1:], noise)[1])[1]
            )
        mean, spread, _ = np.asarray(self.state["returns"])
        return mean + spread * np.concatenate(values)[:count]

    def _with_targets(self) -> tuple[Samples, dict[str, float]]:
        samples, options = self.samples, self.options
        trace = np.full(self.rewards.shape, options.gae_lambda, np.float32)
        if samples.acting is not None:
            trace[:-1][~samples.acting[1:]] = 1  # look through the opponent's turn
        advantage = advantages(self.rewards, self.values, samples.ended, options.gamma, trace)
        returns = advantage + self.values[:-1]
        explained = 1 - advantage.var(dtype=float) / max(returns.var(dtype=float), 1e-30)
        own = advantage if samples.acting is None or not samples.acting.any() else advantage[samples.acting]
        advantage = (advantage - own.mean()) / max(float(own.std(dtype=float)), 1e-12)
        if options.normalise:
            self._rescale_critic(returns)
        mean, spread, _ = np.asarray(self.state["returns"])
        samples = samples._replace(advantage=advantage, target=(returns - mean) / spread)
        if not self.blueprint.memory:
            samples = _flat(samples._replace(ended=None))
        return samples, {"explained_variance": float(explained)}

    def _rescale_critic(self, returns: np.ndarray) -> None:
        """Follow the mean and spread of the returns, while the critic's estimates stay as they are."""
        mean, spread, count = np.asarray(self.state["returns"], float)
        share = max(1 - RETURN_MEMORY, 1 / (count + 1))
        shift = returns.mean(dtype=float) - mean
        variance = (1 - share) * (spread**2 + share * shift**2) + share * returns.var(dtype=float)
        new_mean = mean + share * shift
        new_spread = max(np.sqrt(variance), 0.01 * abs(new_mean), 1e-12)
        self.state["returns"] = np.array([new_mean, new_spread, count + 1], "f")
        if count:  # an untrained critic has no estimates worth keeping
            critic = self.state[self.nets[-1]]
            weight, bias = np.array(critic["head.weight"]), np.array(critic["head.bias"])
            own = slice(-self.num_values, None)
            weight[:, own] *= spread / new_spread
            bias[own] = (spread * bias[own] + mean - new_mean) / new_spread
            critic["head.weight"], critic["head.bias"] = jax.device_put((weight, bias))

    def _learn(self, samples: Samples, scales: Weights, memory: Any, pace: float) -> dict[str, float]:
        options, state = self.options, self.state
        # A recurrent policy learns from whole rows, and any other from single steps.
        items = self.arena.rows if memory else self.rewards.size
        count = min(max(1, self.rewards.size // options.minibatch), items)
        orders = [self.rng.permutation(items)[: items // count * count] for _ in range(options.epochs)]
        data = jax.device_put((samples, np.array(orders, np.int32).reshape(options.epochs * count, -1)))
        bonus = np.array([options.entropy, options.control_entropy], "f") * np.float32(pace)
        brake = float(state["brake"])

        def fit(name: str) -> dict[str, float]:
            rate = np.float32(options.learning_rate * pace * (brake if name == "actor" else 1))
            given = state[name], state[f"{name}_adam"], scales, memory.get(name), rate, bonus
            state[name], state[f"{name}_adam"], report = self._fit[name](*given, *data)
            return {key: float(value) for key, value in report.items()}

        # The actor and the critic share nothing, so each can have a core.
        with ThreadPoolExecutor(1) as pool:
            others = pool.map(fit, self.nets[1:])
            report = fit("actor") | next(others, {})
        if options.target_kl:
            change = 1 / 1.5 if report["kl"] > options.target_kl else 1.1
            state["brake"] = np.float32(np.clip(brake * change, 0.01, 1))
        return report | {"learning_rate": options.learning_rate * pace * brake}

    def _fit_net(
        self, name: str, weights: Weights, adam: Any, scales: Weights, memory: Any, *given: Any
    ) -> Any:
        rate, bonus, samples, minibatches = given

        def loss(weights: Weights, index: Any) -> tuple[Any, dict[str, Any]]:
            if self.blueprint.memory:
                sequences = jax.tree.map(lambda array: array[:, index], samples)
                batch, outputs = _flat(sequences), self._unroll(weights, scales, sequences, memory[index])
            else:
                batch = jax.tree.map(lambda array: array.at[index].get(mode="promise_in_bounds"), samples)
                outputs = forward(JAX, self.blueprint, weights, scales, batch.obs)[0]
            total, report = 0, dict[str, Any]()
            if name == "actor":
                total, report = actor_loss(self.interface, weights, outputs, batch, self.options.clip, bonus)
            if name == self.nets[-1]:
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

    def _unroll(self, weights: Weights, scales: Weights, sequences: Samples, memory: Any) -> Any:
        """The outputs for whole sequences. Only the recurrent unit has to go step by step."""
        size = self.blueprint.memory
        x = trunk(JAX, self.blueprint, weights, scales, _flat(sequences.obs))
        inputs = JAX.layer(weights, "gru.input", x).reshape(*sequences.ended.shape, -1)

        def advance(memory: Any, now: Any) -> Any:
            inputs, acting, ended = now
            after = remember(JAX, weights, size, inputs, memory)
            kept = after if acting is None else jnp.where(acting[:, None], after, memory)
            return jnp.where(ended[:, None], 0, kept), after

        states = jax.lax.scan(advance, memory, (inputs, sequences.acting, sequences.ended))[1]
        return JAX.layer(weights, "head", jnp.concatenate([x, states.reshape(-1, size)], 1)).T


def _flat(tree: Any) -> Any:
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), tree)
