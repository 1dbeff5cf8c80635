"""Games in which a search makes both sides' moves, and the examples that they give."""

from typing import Any, NamedTuple

import jax
import numpy as np

from luban.search import tree
from luban.search.leaves import guided
from luban.search.opening import simulator_for
from luban.search.simulator import fresh_streams
from luban.spaces.leaves import Arrays, split, take
from luban.training.algorithms.alphazero import AlphaZero
from luban.training.algorithms.jax_backend import JAX
from luban.training.policies.features import centred
from luban.training.policies.heads import HeadAction
from luban.training.policies.networks import network_for
from luban.training.policies.networks.layers import Weights
from luban.training.policies.spec import PolicySpec
from luban.training.stepping.games import GameStepper

TRACE = 0.9  # how much of a value's target comes from the moves after it
OPENING_SHARE = 0.25  # of a game's usual length: the most random moves that it begins with
STRAY_MOVES = 0.03  # the share of later moves that are random, so that mistakes are met too


class Examples(NamedTuple):
    """Positions as the mover sees them, with what the search made of each."""

    obs: Arrays
    mask: np.ndarray
    policy: np.ndarray
    value: np.ndarray


class NetworkGuide:
    """Every call is padded to one size, so that JAX compiles once."""

    weights: Any

    def __init__(self, spec: PolicySpec, rows: int) -> None:
        self.spec, self.rows, network = spec, rows, network_for(spec)
        self._apply = jax.jit(lambda weights, scales, obs: network.apply(JAX, weights, scales, obs)[0].T)

    def appraise(self, obs: Any, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = centred(self.spec, split(self.spec.interface.observations, obs))
        padded = tuple(part.take(np.arange(self.rows), 0, mode="clip") for part in parts)
        outputs = np.asarray(self._apply(*self.weights, padded))[: len(masks)]
        return outputs[:, :-1].copy(), np.tanh(outputs[:, -1])


class SelfPlayer:
    def __init__(
        self, spec: PolicySpec, options: AlphaZero, rng: np.random.Generator, stepper: GameStepper
    ) -> None:
        self.spec, self.options, self.rng, self.stepper = spec, options, rng, stepper
        simulator = self.simulator = simulator_for(stepper.inner)
        games, words = simulator.states_of(stepper.inner).shape
        tree.trees_that_fit(simulator, words, games * options.simulations)
        self.forest = tree.Forest(simulator, games, words, options.simulations, tree.GUMBEL, options.gamma)
        self.guide: Any = NetworkGuide(spec, games)
        self._openings, self._usual_length = np.zeros(games), 0.0

    def play(self, weights: Weights, scales: Weights) -> Examples:
        self.guide.weights = jax.device_put((weights, scales))
        moves = [self._move() for _ in range(self.options.rollout)]
        examples, signs, outcomes, goes_on = jax.tree.map(lambda *parts: np.stack(parts), *moves)
        values = value_targets(examples.value * signs, outcomes, goes_on, self.options.gamma) * signs
        examples = examples._replace(value=values.astype(np.float32))
        return jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:]), examples)

    def _move(self) -> tuple[Examples, np.ndarray, np.ndarray, np.ndarray]:
        """For each game: an example, 1 or -1 for its mover, and the last two arrays of `value_targets`."""
        stepper, simulator, rng, games = self.stepper, self.simulator, self.rng, self.stepper.copies
        states = simulator.states_of(stepper.inner)
        if simulator.redraws:
            simulator.load(states, fresh_streams(rng, games))
            simulator.look(games, redraw=True)
            states = simulator.save(games)[0]
        noise = rng.gumbel(size=(games, simulator.choices))
        roots = self.forest.search(states, guided(self.guide, rng), rng, noise)
        moves, policy, values = tree.improved(roots, noise)
        assert stepper.turn is not None
        obs = centred(self.spec, take(stepper.all_obs, (np.arange(games), stepper.turn)))
        examples, signs = Examples(obs, roots.legal, policy.astype(np.float32), values), 1 - 2 * stepper.turn

        is_new = stepper.lengths == 0
        self._openings[is_new] = rng.random(is_new.sum()) * OPENING_SHARE * self._usual_length
        strays = (stepper.lengths + 0.5 < self._openings) | (rng.random(games) < STRAY_MOVES)
        moves = np.where(strays, (roots.legal + rng.random(noise.shape)).argmax(1), moves)
        recorded = len(stepper.finished)
        ended = stepper.step(HeadAction(moves.repeat(2)[None], None)).ended[::2]
        outcomes = np.full(games, np.nan)
        for episodes in stepper.finished[recorded:]:
            first = episodes["seat"] == 0
            outcomes[episodes["game"][first]] = episodes["outcome"][first]
            self._usual_length += (episodes["length"].mean() - self._usual_length) * first.sum() / games
        return examples, signs, np.where(strays, np.nan, outcomes), ~ended & ~strays


def value_targets(values: np.ndarray, outcomes: np.ndarray, goes_on: np.ndarray, gamma: float) -> np.ndarray:
    """Blends the search's values with what came of the game. All are [time, game], and the first seat's.

    An outcome is NaN unless the search's own move ended the game. `goes_on` says that its move did not.
    """
    targets = values.copy()
    for time in reversed(range(len(values))):
        later = outcomes[time]
        if time + 1 < len(values):
            later = np.where(goes_on[time], gamma * targets[time + 1], later)
        targets[time] += TRACE * np.nan_to_num(later - values[time])
    return targets
