"""Gumbel AlphaZero for four in a row with mctx and Pgx (`pip install mctx pgx open-spiel`), and its exam.

python benchmarks/search_mctx.py [SECONDS [GAMES]]

The network, the simulations, the optimiser and the replay are those of `--algo alphazero`. SECONDS is CPU
time after compiling, so 1200 stands for ten minutes on two cores.
"""

import sys
import time
from itertools import pairwise

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pgx
from search import FOUR, match

from luban.training.algorithms.alphazero.self_play import value_targets
from luban.training.algorithms.optimiser import Optimiser

GAMES, ROLLOUT, SIMULATIONS, BUFFER, MINIBATCH, REPLAY, GAMMA = 512, 16, 16, 1 << 18, 1024, 6, 0.997
SIZES = 126, 256, 256, 256, 8
GAME, OPTIMISER = pgx.make("connect_four"), Optimiser(1.0, 0.05, lambda name: name < "weight3")


def network(weights, planes, legal):
    x = jnp.concatenate([planes, ~planes.any(-1, keepdims=True)], -1).reshape(len(planes), -1) * 3.0 - 1
    for depth in range(4):
        x = (jax.nn.relu(x) if depth else x) @ weights[f"weight{depth}"] + weights[f"bias{depth}"]
    return jnp.where(legal, x[:, :-1], -1e9), jnp.tanh(x[:, -1])


def expand(weights, _, action, before):
    state = jax.vmap(GAME.step)(before, action)
    logits, value = network(weights, state.observation, state.legal_action_mask)
    reward = state.rewards[jnp.arange(GAMES), before.current_player]
    return mctx.RecurrentFnOutput(
        reward=reward,
        discount=-GAMMA * ~state.terminated,
        prior_logits=logits,
        value=value * ~state.terminated,
    ), state


@jax.jit
def move(weights, state, key):
    logits, value = network(weights, state.observation, state.legal_action_mask)
    root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=state)
    found = mctx.gumbel_muzero_policy(weights, key, root, expand, SIMULATIONS, ~state.legal_action_mask)
    after, value = jax.vmap(GAME.step)(state, found.action), found.search_tree.summary().value
    example = state.observation, state.legal_action_mask, found.action_weights, value
    fresh, ended = jax.vmap(GAME.init)(jax.random.split(key, GAMES)), after.terminated
    following = jax.tree.map(
        lambda a, b: jnp.where(ended.reshape(-1, *[1] * (a.ndim - 1)), a, b), fresh, after
    )
    return following, (example, 1 - 2 * state.current_player, jnp.where(ended, after.rewards[:, 0], jnp.nan))


@jax.jit
def fit(weights, moments, batch, rate):
    def loss(weights):
        logits, value = network(weights, *batch[:2])
        return -(batch[2] * jax.nn.log_softmax(logits)).sum(1).mean() + 2 * (
            (value - batch[3]) ** 2
        ).mean(), 0

    return OPTIMISER.descend(loss, weights, moments, rate)[:2]


def main(seconds=1200, games=100):
    rng, weights = np.random.default_rng(0), {}
    for depth, (inputs, outputs) in enumerate(pairwise(SIZES)):
        scale = (2 / inputs) ** 0.5 * (0.01 if depth == 3 else 1)
        weights[f"weight{depth}"] = rng.normal(0, scale, (inputs, outputs)).astype("f")
        weights[f"bias{depth}"] = np.zeros(outputs, "f")
    moments, state = OPTIMISER.start(weights), jax.vmap(GAME.init)(jax.random.split(jax.random.key(0), GAMES))
    kept, steps, started, progress = None, 0, None, 0.0
    while progress < 1:
        moves = []
        for _ in range(ROLLOUT):
            state, made = move(weights, state, jax.random.key(rng.integers(1 << 31)))
            moves.append(made)
        (*parts, values), signs, outcomes = jax.tree.map(lambda *each: np.stack(each), *moves)
        parts.append((value_targets(values * signs, outcomes, np.isnan(outcomes), GAMMA) * signs).astype("f"))
        kept = kept or [np.empty((BUFFER, *part.shape[2:]), part.dtype) for part in parts]
        for whole, part in zip(kept, parts, strict=True):
            whole[(steps + np.arange(GAMES * ROLLOUT)) % BUFFER] = part.reshape(-1, *part.shape[2:])
        steps += GAMES * ROLLOUT
        for rows in rng.integers(min(steps, BUFFER), size=(GAMES * ROLLOUT * REPLAY // MINIBATCH, MINIBATCH)):
            rate = np.float32(2e-3 * min(1, (1 - progress) / 0.7))
            weights, moments = fit(weights, moments, [whole[rows] for whole in kept], rate)
        started = started or time.process_time()
        progress = (time.process_time() - started) / seconds

    def policy(obs, mask):
        board = obs.reshape(-1, 6, 7)[:, ::-1]  # Pgx counts the rows from the top
        return np.asarray(network(weights, np.stack([board > 0, board < 0], -1), mask > 0)[0].argmax(1))

    print(f"{steps:,} moves: {match(FOUR, 'connect_four', policy, 0, 1000, games)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
