"""PPO's rollouts: acting in the stepper, and the critic's estimates of what was seen."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from luban.engine.memory.aligned import aligned_zeros
from luban.spaces.leaves import Arrays, storage_for, take
from luban.training.algorithms.jax_backend import JAX
from luban.training.algorithms.ppo import PPO
from luban.training.algorithms.ppo.loss import Samples, likelihood, value_of
from luban.training.policies.features import centred
from luban.training.policies.heads import HeadAction, draw_noise
from luban.training.policies.networks import network_for
from luban.training.policies.networks.layers import Weights
from luban.training.policies.networks.protocol import Network
from luban.training.policies.policy import decide
from luban.training.policies.spec import PolicySpec
from luban.training.stepping.stepper import Stepper


class Rollout:
    """Buffers of [time, rows], filled anew for each update."""

    def __init__(self, spec: PolicySpec, stepper: Stepper, options: PPO, rng: np.random.Generator) -> None:
        self.spec, self.interface, self.stepper, self.rng = spec, spec.interface, stepper, rng
        interface, steps, rows = self.interface, options.rollout, stepper.rows
        self.actor, self.critic = network_for(spec), network_for(spec, acts=spec.shared)

        def buffer(width: int, dtype: type) -> Any:
            return aligned_zeros((steps, rows, width), dtype) if width else None

        more = [buffer(part.shape[1], np.float32) for part in stepper.obs[len(interface.observations) :]]
        self.samples = Samples(
            (*storage_for(interface.observations, steps, rows), *more),
            buffer(interface.masked * interface.mask_width, bool),
            buffer(len(interface.choosers), np.int32),
            buffer(interface.num_controls, np.float32),
            np.zeros((steps, rows), np.float32),
            advantage=None,
            target=None,
            acting=np.zeros((steps, rows), bool) if stepper.in_turns else None,
            ended=np.zeros((steps, rows), bool),
        )
        # A lesson on the other core is still reading one set of buffers while the other is filled.
        self.spare = self.samples
        if options.overlap or not spec.shared:
            self.spare = jax.tree.map(lambda array: aligned_zeros(array.shape, array.dtype), self.samples)
        self.rewards, self.values = np.zeros((steps, rows), "f"), np.zeros((steps + 1, rows), "f")
        # Each network's memory now, and the critic's after each step, before any reset.
        empty = np.zeros((rows, spec.memory), "f") if spec.memory else None
        self.memory: dict[str, Any] = {"actor": empty, "critic": empty}
        self.memories = buffer(spec.memory, np.float32)
        self.cuts: list[tuple[np.ndarray, Any]] = []  # where episodes were truncated, and what was seen there
        self._act, self._estimate = jax.jit(self._decide), jax.jit(self._appraise)

    def collect(self, actor: Weights, scales: Weights) -> None:
        self.samples, self.spare = self.spare, self.samples
        stepper, samples, memory = self.stepper, self.samples, self.memory["actor"]
        self.cuts = []
        for time in range(len(self.rewards)):
            for stored, part in zip(samples.obs, centred(self.spec, stepper.obs), strict=True):
                stored[time] = part
            mask = None
            if samples.mask is not None:
                samples.mask[time] = stepper.mask
                mask = samples.mask[time]
            noise = draw_noise(self.interface, self.rng, stepper.rows)
            drawn, numbers, memory = self._act(
                actor, scales, take(samples.obs, time), mask, stepper.acting, memory, noise
            )
            action = HeadAction(*(None if part is None else np.asarray(part) for part in drawn))
            samples.log_probability[time], self.values[time] = np.asarray(numbers)
            for stored, part in zip((samples.choices, samples.controls), action, strict=True):
                if part is not None:
                    stored[time] = part.T
            if stepper.in_turns:
                samples.acting[time] = stepper.acting
            step = stepper.step(action)
            self.rewards[time], samples.ended[time] = step.reward, step.ended
            if len(rows := (step.ended > step.terminated).nonzero()[0]):
                acting = None if step.acting is None else step.acting[rows]
                self.cuts.append((time * stepper.rows + rows, (take(step.obs, rows), acting)))
            if memory is not None:
                self.memories[time] = memory
                memory = np.where(step.ended[:, None], np.float32(0), self.memories[time])
        self.memory["actor"] = memory

    def appraise(self, critic: Weights, scales: Weights, mean: float, spread: float, gamma: float) -> None:
        """Fill in `values`, and add the discounted final value to the reward of each truncated step."""
        stepper, samples = self.stepper, self.samples
        if self.spec.shared:  # the actor gave its estimates as it went
            self.memory["critic"] = self.memory["actor"]
        else:
            given = samples.obs, samples.acting, samples.ended, self.memory["critic"]
            self.values[:-1], memories, memory = jax.device_get(self._estimate(critic, scales, *given))
            self.memory["critic"] = memory
            if self.memories is not None:
                self.memories[:] = memories  # what JAX hands over is read-only
        self.values[-1] = self.estimates(critic, scales, stepper.obs, stepper.acting, self.memory["critic"])
        self.values[:] = mean + spread * self.values
        if self.cuts:
            places, (obs, acting) = jax.tree.map(lambda *parts: np.concatenate(parts), *self.cuts)
            memory = None if self.memories is None else flat(self.memories)[places]
            self.rewards.ravel()[places] += gamma * (
                mean + spread * self.estimates(critic, scales, obs, acting, memory)
            )

    def estimates(
        self, critic: Weights, scales: Weights, obs: Arrays, acting: Any, memory: Any
    ) -> np.ndarray:
        """The critic's outputs for any number of rows, in batches of the one size that is compiled."""
        rows, count, values = self.stepper.rows, len(obs[0]), []
        obs = centred(self.spec, obs)
        obs = tuple(part.astype(stored.dtype) for part, stored in zip(obs, self.samples.obs, strict=True))
        for index in np.arange(-(-count // rows) * rows).reshape(-1, 1, rows) % count:
            given = None if acting is None else acting[index], np.zeros((1, rows), bool)
            before = None if memory is None else memory[index[0]]
            values.append(np.asarray(self._estimate(critic, scales, take(obs, index), *given, before)[0])[0])
        return np.concatenate(values)[:count]

    def privileged(self, obs: Arrays) -> Any:
        """What only the critic sees."""
        return obs[-1] if len(obs) > len(self.interface.observations) else None

    def _decide(
        self, actor: Weights, scales: Weights, obs: Arrays, mask: Any, acting: Any, memory: Any, noise: Any
    ) -> Any:
        outputs, after = self.actor.apply(JAX, actor, scales, obs, memory)
        action = decide(JAX, self.spec, actor, outputs, mask, noise)
        log_probability = likelihood(self.spec, actor, outputs, mask, action)[0]
        value = value_of(outputs, acting) if self.spec.shared else jnp.zeros_like(log_probability)
        return action, jnp.stack([log_probability, value]), _kept(memory, after, acting)

    def _appraise(
        self, critic: Weights, scales: Weights, obs: Arrays, acting: Any, ended: Any, memory: Any
    ) -> Any:
        def advance(memory: Any, now: Any) -> Any:
            obs, acting, ended = now
            outputs, after = self.critic.apply(JAX, critic, scales, obs, memory, self.privileged(obs))
            after = _kept(memory, after, acting)
            return _cleared(after, ended), (value_of(outputs, acting), after)

        memory, (values, memories) = jax.lax.scan(advance, memory, (obs, acting, ended))
        return values, memories, memory


def unroll(
    network: Network, weights: Weights, scales: Weights, sequences: Samples, memory: Any, extra: Any
) -> Any:
    """A recurrent network's outputs for whole sequences."""

    def scan(remember: Any, inputs: Any) -> Any:
        def advance(memory: Any, now: Any) -> Any:
            inputs, acting, ended = now
            after = remember(inputs, memory)
            return _cleared(_kept(memory, after, acting), ended), after

        inputs = inputs.reshape(*sequences.ended.shape, -1)
        return flat(jax.lax.scan(advance, memory, (inputs, sequences.acting, sequences.ended))[1])

    return network.apply(JAX, weights, scales, flat(sequences.obs), extra=extra, scan=scan)[0]


def flat(tree: Any) -> Any:
    """From [time, rows, ...] to [time * rows, ...]."""
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), tree)


def _kept(before: Any, after: Any, acting: Any) -> Any:
    """A policy is shown only its own turns, so it remembers nothing of the others."""
    return after if before is None or acting is None else jnp.where(acting[:, None], after, before)


def _cleared(memory: Any, ended: Any) -> Any:
    return None if memory is None else jnp.where(ended[:, None], 0, memory)
