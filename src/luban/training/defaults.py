"""Chooses the algorithm and its options from the spaces and the kind of env, never from a clock."""

from dataclasses import replace
from typing import Any

from luban.errors import InputError
from luban.training.algorithms.algorithm import Algorithm, NetworkAlgorithm, PlaysItself, Traits
from luban.training.algorithms.registry import ALGORITHMS, takes
from luban.training.footprint import fitted
from luban.training.options import MOST_STEPS
from luban.training.policies import features

DEFAULT_EPISODE_LIMIT = 10_000
SHAPES = ("hidden", "activation", "convolve", "sets", "entity_layers", "recurrent")  # of Luban's own network
MAX_INPUTS = 200_000
LARGEST_FLAT_GRID = 2048  # inputs; on a CPU a plain layer reads a smaller grid more cheaply


def choose_algo(traits: Traits, given: dict[str, Any]) -> tuple[str, str]:
    """The algorithm and the reason for it. An option that only some algorithms have narrows the choice."""
    able = {
        algo: algorithm
        for algo, algorithm in ALGORITHMS.items()
        if not algorithm.needs(traits.interface)
        and (issubclass(algorithm, PlaysItself) or not traits.self_play)
    }
    fitting = [algo for algo, algorithm in able.items() if takes(algorithm, given)]
    for algo in fitting:
        if reason := able[algo].suits(traits, given):
            return algo, reason
    # A table would need more than these options to go on.
    if others := [algo for algo in fitting if able[algo].is_general and not able[algo].discretises]:
        return others[0], "the options given"
    return [(algo, reason) for algo in able if (reason := able[algo].suits(traits, {}))][-1]


def complete(algorithm: type[Algorithm], traits: Traits, given: dict[str, Any]) -> Algorithm:
    """Options with nothing left to choose."""
    interface = traits.interface
    if needs := algorithm.needs(interface):
        action = ", ".join(map(str, interface.actions))
        able = " or ".join(algo for algo, other in ALGORITHMS.items() if not other.needs(interface))
        raise InputError(f"{given['algo']} needs {needs}, but this env's action is {action}. Use {able}")
    common: dict[str, Any] = {
        "early_stop": not {"steps", "minutes"} & set(given),
        "gamma": 0.995 if (traits.max_steps or 0) > 500 else 0.99,
        "episode_limit": None if traits.max_steps else DEFAULT_EPISODE_LIMIT,
    }
    if "network" in given:
        if shaped := [name for name in SHAPES if given.get(name)]:
            raise InputError(
                f"the option {shaped[0]} shapes Luban's network, so it does not go with your own"
            )
        given = given | {"convolve": False}
    if issubclass(algorithm, NetworkAlgorithm):
        convolve, inputs = _inputs(traits, given)
        common |= {"convolve": convolve, "normalise_observations": given.get("normalise", True)}
        common |= {"sets": tuple(entities.name for entities in interface.sets) or None}
        grids = [leaf for leaf in interface.observations if features.is_grid(leaf)]
        has_planes = not convolve and any(features.tile_kinds(leaf) is None for leaf in grids)
        has_tiles = bool(grids) and not (convolve or has_planes)
        traits = replace(traits, inputs=inputs, has_planes=has_planes, has_tiles=has_tiles)
    own = algorithm.defaults(traits)
    own["num_envs"] = -(-own["num_envs"] // traits.team)  # each seat is a row of the batch
    own |= {"shared": False} if given.get("critic_sees") else {}
    options = algorithm(**common | own | given).completed(traits)
    if "minutes" in given and "steps" not in given:
        options = replace(options, steps=MOST_STEPS)
    return fitted(interface, options, given)


def _inputs(traits: Traits, given: dict[str, Any]) -> tuple[bool, int]:
    """Whether grids are convolved, and how many numbers are left for the plain layers."""
    sizes = {leaf: features.width(leaf) for leaf in traits.interface.observations}
    is_large = any(features.is_grid(leaf) and size > LARGEST_FLAT_GRID for leaf, size in sizes.items())
    convolve = given.get("convolve", is_large)
    inputs = sum(size for leaf, size in sizes.items() if not (convolve and features.is_grid(leaf)))
    if inputs > MAX_INPUTS:
        raise InputError(f"the observation makes {inputs:,} inputs, and a network takes up to {MAX_INPUTS:,}")
    return convolve, inputs
