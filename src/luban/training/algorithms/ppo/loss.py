"""The mathematics of PPO, as small functions."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from luban.training.policies.heads import HeadAction, by_head, head_scores, legal_scores
from luban.training.policies.networks.layers import Weights
from luban.training.policies.networks.spread import log_spread
from luban.training.policies.spec import PolicySpec

DUAL_CLIP = 3.0  # bounds the loss of a bad action that has become far more likely


class Samples(NamedTuple):
    """A rollout. Each array starts with [time * rows], or with [time, rows] for a recurrent policy."""

    obs: Any
    mask: Any
    choices: Any
    controls: Any
    log_probability: Any
    advantage: Any
    target: Any  # for the critic
    acting: Any  # in a game played in turns
    ended: Any  # for a recurrent policy


def advantages(
    rewards: np.ndarray,  # [time, rows]; after a truncation, with the discounted final value added
    values: np.ndarray,  # [time + 1, rows]
    ended: np.ndarray,  # [time, rows]
    gamma: float,
    trace: np.ndarray,  # [time, rows]: lambda, for the state that each step leads to
) -> np.ndarray:
    """Generalised advantage estimates."""
    discounts = np.float32(gamma) * ~ended
    estimates = rewards + discounts * values[1:] - values[:-1]
    decay = discounts * trace
    for time in range(len(rewards) - 2, -1, -1):
        estimates[time] += decay[time] * estimates[time + 1]
    return estimates


def likelihood(spec: PolicySpec, weights: Weights, outputs: Any, mask: Any, action: HeadAction) -> Any:
    """The log probability of each row's action, and the entropies of its choices and its controls.

    Only the heads that the first choice uses count.
    """
    interface = spec.interface
    tables = by_head(jnp, interface, legal_scores(jnp, interface, outputs, mask))
    log_probability = choice_entropy = control_entropy = jnp.zeros(outputs.shape[1])
    chooser = control = 0
    for index, head in enumerate(interface.heads):
        used: Any = 1.0
        if interface.uses is not None:
            used = jnp.asarray(np.array(interface.uses, np.float32)[:, index])[action.choices[0]]
        if head.discrete:
            logs = jax.nn.log_softmax(
                head_scores(jnp, interface, head, tables[chooser], action.choices), axis=0
            )
            chosen = np.arange(head.size)[:, None] == action.choices[chooser]
            log_probability += used * jnp.where(chosen, logs, 0).sum(0)
            choice_entropy -= used * (jnp.exp(logs) * logs).sum(0)
            chooser += 1
        else:
            span = slice(control, control + head.size)
            log_std = log_spread(jnp, spec, weights, outputs)[span]
            deviation = (action.controls[span] - outputs[interface.mask_width :][span]) * jnp.exp(-log_std)
            log_probability -= used * (deviation**2 / 2 + log_std + np.log(2 * np.pi) / 2).sum(0)
            control_entropy += used * (log_std + np.log(2 * np.pi * np.e) / 2).sum()
            control += head.size
    return log_probability, choice_entropy, control_entropy


def actor_loss(
    spec: PolicySpec, weights: Weights, outputs: Any, batch: Samples, clip: Any, entropy_bonus: Any
) -> tuple[Any, dict[str, Any]]:
    interface = spec.interface

    def mean(values: Any) -> Any:
        if batch.acting is None:
            return values.mean()
        return jnp.where(batch.acting, values, 0).sum() / jnp.maximum(batch.acting.sum(), 1)

    action = jax.tree.map(jnp.transpose, HeadAction(batch.choices, batch.controls))
    log_probability, choice_entropy, control_entropy = likelihood(spec, weights, outputs, batch.mask, action)
    log_ratio = jnp.clip(log_probability - batch.log_probability, -20, 5)
    ratio, advantage = jnp.exp(log_ratio), batch.advantage
    gain = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)
    gain = jnp.where(advantage < 0, jnp.maximum(gain, DUAL_CLIP * advantage), gain)
    loss = -mean(gain + entropy_bonus[0] * choice_entropy + entropy_bonus[1] * control_entropy)
    if interface.num_controls:
        # Far beyond a bound every draw is clipped alike, and nothing would ever lead the mean back.
        means = outputs[interface.mask_width :][: interface.num_controls]
        bounded = np.concatenate([leaf.bounded() for leaf in interface.actions if not leaf.discrete])
        loss += 0.01 * mean((bounded[:, None] * jnp.maximum(jnp.abs(means) - 1.1, 0) ** 2).sum(0))
    report = {"kl": mean(ratio - 1 - log_ratio), "entropy": mean(choice_entropy + control_entropy)}
    return loss, {"actor_loss": loss, "choice_entropy": mean(choice_entropy), **report}


def value_of(outputs: Any, acting: Any) -> Any:
    """The critic's estimate. A row that waits for its turn has an output of its own."""
    return outputs[-1] if acting is None else jnp.where(acting, outputs[-1], outputs[-2])


def critic_loss(outputs: Any, batch: Samples) -> tuple[Any, dict[str, Any]]:
    loss = ((value_of(outputs, batch.acting) - batch.target) ** 2).mean() / 2
    return loss, {"critic_loss": loss}
