"""Chooses the algorithm and its options from the spaces and the kind of env, never from a clock."""

from dataclasses import dataclass, replace
from typing import Any

from luban.errors import InputError
from luban.training.footprint import fitted
from luban.training.options import FIELDS, Options, takes
from luban.training.policies import features
from luban.training.policies.discretise import count_states
from luban.training.policies.networks import multiplications
from luban.training.policies.spec import Interface, PolicySpec

DEFAULT_EPISODE_LIMIT = 10_000
MAX_TABLE_CELLS = 50_000_000
AUTOMATIC_TABLE_CELLS = 50_000  # beyond this a network's generalisation usually wins
MAX_INPUTS = 200_000
LARGEST_FLAT_GRID = 2048  # inputs; on a CPU a plain layer reads a smaller grid more cheaply
MULTIPLICATIONS_IN_A_RUN = 2.5e12  # what two cores do in under two minutes


@dataclass(frozen=True)
class Traits:
    """What is known of an env before training."""

    interface: Interface
    compiled: bool
    self_play: bool
    max_steps: int | None
    num_states: int | None  # of a discretiser, where one is supplied
    origins: tuple[tuple[float, ...], ...]  # see `PolicySpec`


def choose_algo(traits: Traits, given: dict[str, Any]) -> tuple[str, str]:
    """The algorithm and the reason for it. An option that only some algorithms have narrows the choice."""
    interface = traits.interface
    states = count_states(interface, given.get("bins", 0))
    small = states is not None and states * interface.mask_width <= AUTOMATIC_TABLE_CELLS

    def open_to(algo: str) -> bool:
        return not _misfit(algo, traits) and takes(algo, given)

    if traits.self_play:
        return "ppo", "self-play"
    if open_to("q") and (small or "bins" in given or "num_states" in given):
        return "q", "few enough states for a table"
    if open_to("sac") and not traits.compiled:
        return "sac", "continuous actions in a Python env, where steps are dear"
    others = [algo for algo in ("dqn", "sac") if open_to(algo)]
    if others and not open_to("ppo"):
        return others[0], "the options given"
    return "ppo", "a compiled env, where steps are cheap" if traits.compiled else "it fits these spaces"


def _misfit(algo: str, traits: Traits) -> str | None:
    interface = traits.interface
    if algo in ("q", "dqn") and (len(interface.heads) > 1 or interface.num_controls):
        return "one Discrete action"
    if algo == "sac" and interface.choosers:
        return "continuous actions only"
    if algo == "sac" and not all(leaf.bounded().all() for leaf in interface.actions):
        return "actions with finite bounds"
    return None


def complete(traits: Traits, given: dict[str, Any]) -> Options:
    """Options with nothing left to choose. `given` names the algorithm."""
    algo, interface = given["algo"], traits.interface
    if needs := _misfit(algo, traits):
        action = ", ".join(map(str, interface.actions))
        raise InputError(f"{algo} needs {needs}, but this env's action is {action}. ppo takes every kind")
    sizes = {leaf: features.width(leaf) for leaf in interface.observations}
    convolve = given.get(
        "convolve", any(features.is_grid(k) and n > LARGEST_FLAT_GRID for k, n in sizes.items())
    )
    inputs = sum(size for leaf, size in sizes.items() if not (convolve and features.is_grid(leaf)))
    if algo != "q" and inputs > MAX_INPUTS:
        raise InputError(f"the observation makes {inputs:,} inputs, and a network takes up to {MAX_INPUTS:,}")
    common = {
        "early_stop": not {"steps", "minutes"} & set(given),
        "gamma": 0.995 if (traits.max_steps or 0) > 500 else 0.99,
        "episode_limit": None if traits.max_steps else DEFAULT_EPISODE_LIMIT,
        "convolve": convolve,
        "normalise_observations": given.get("normalise", True),
    }
    own = {"ppo": _ppo, "dqn": _dqn, "sac": _sac, "q": _q}[algo](traits, inputs)
    options = Options(**common | own | given)
    if algo == "q":
        options = replace(options, num_states=_table_rows(traits, options))
    else:
        options = replace(options, steps=options.steps or _affordable_steps(traits, options))
    if "minutes" in given and "steps" not in given:
        options = replace(options, steps=int(FIELDS["steps"].metadata["high"]))
    if options.bot_share + options.pool_share > 1 + 1e-9:
        raise InputError("bot_share and pool_share must not add up to more than 1")
    return fitted(blueprint_for(interface, options), options, given)


def _ppo(traits: Traits, inputs: int) -> dict[str, Any]:
    small = inputs <= 12 and not traits.self_play
    shared = {
        "hidden": (64, 64) if small else (128, 128),
        "activation": "relu" if traits.compiled else "tanh",
        "max_grad_norm": 1.0,
    }
    if not traits.compiled:
        batch = {"num_envs": 16, "rollout": 64, "minibatch": 256, "epochs": 8, "entropy_floor": 0.0}
        return shared | batch | {"learning_rate": 1.5e-3, "gae_lambda": 0.95}
    batch = {"num_envs": 256, "rollout": 32, "minibatch": 1024, "epochs": 2, "entropy_floor": 0.4}
    if (traits.max_steps or 0) > 500:
        batch |= {"rollout": 64, "minibatch": 2048}
    return shared | batch | {"learning_rate": 3e-3 if small else 2e-3, "gae_lambda": 0.9}


def _dqn(traits: Traits, inputs: int) -> dict[str, Any]:
    shared = {"hidden": (128, 128), "activation": "relu", "max_grad_norm": 10.0, "learning_rate": 1e-3}
    shared |= {"n_step": 3, "tau": 0.02, "epsilon": 0.02}
    if traits.compiled:
        return shared | {
            "num_envs": 128,
            "rollout": 32,
            "minibatch": 512,
            "replay_ratio": 4.0,
            "warmup": 20_000,
        }
    return shared | {"num_envs": 8, "rollout": 32, "minibatch": 128, "replay_ratio": 16.0, "warmup": 2_000}


def _sac(traits: Traits, inputs: int) -> dict[str, Any]:
    shared = {"hidden": (64, 64) if inputs <= 12 else (128, 128), "activation": "relu", "max_grad_norm": 10.0}
    shared |= {"learning_rate": 2e-3, "n_step": 3, "tau": 0.02}
    if traits.compiled:
        return shared | {
            "num_envs": 64,
            "rollout": 32,
            "minibatch": 256,
            "replay_ratio": 8.0,
            "warmup": 20_000,
        }
    return shared | {"num_envs": 8, "rollout": 32, "minibatch": 128, "replay_ratio": 32.0, "warmup": 2_000}


def _q(traits: Traits, inputs: int) -> dict[str, Any]:
    shared = {"learning_rate": 1.0, "n_step": 1, "epsilon": 0.1, "warmup": 0, "rollout": 32}
    if traits.compiled:
        return shared | {"num_envs": 256, "minibatch": 2048, "replay_ratio": 2.0, "steps": 20_000_000}
    return shared | {"num_envs": 16, "minibatch": 512, "replay_ratio": 16.0, "steps": 1_000_000}


def _affordable_steps(traits: Traits, options: Options) -> int:
    interface = traits.interface
    row = multiplications(blueprint_for(interface, options), interface.mask_width + interface.num_controls)
    row += 2000  # for all that is not a product
    if options.algo == "ppo":
        passes = (2 - options.shared) * (1 + 3 * options.epochs)
    else:
        passes = round(
            options.replay_ratio * (10 if options.algo == "dqn" else 32)
        )  # small batches cost double
    steps = min(MULTIPLICATIONS_IN_A_RUN / (row * passes), 30e6 if traits.compiled else 1e6)
    return int(float(f"{max(steps, 50_000):.1g}" if steps < 1e5 else f"{steps:.2g}"))


def _table_rows(traits: Traits, options: Options) -> int:
    interface = traits.interface
    rows = (
        count_states(interface, options.bins) if options.bins or not traits.num_states else traits.num_states
    )
    if rows is None:
        raise InputError(
            "q needs a finite number of states, but the observation is "
            f"{', '.join(map(str, interface.observations))}. "
            "Give --bins N if it has finite bounds, or --discretise file.py:function with --num-states N, "
            "or use dqn or ppo"
        )
    if rows * interface.mask_width > MAX_TABLE_CELLS:
        size = f"{rows:,}" if rows < 10**15 else f"about 10^{int(rows.bit_length() * 0.30103)}"
        raise InputError(
            f"the table would be too large: {size} states by {interface.mask_width} actions, where the "
            f"limit is {MAX_TABLE_CELLS:,} values. Use fewer bins, a coarser discretiser, dqn or ppo"
        )
    return rows


def blueprint_for(interface: Interface, options: Options, discretiser: str | None = None) -> PolicySpec:
    if options.algo == "q":
        return PolicySpec(interface, "q", bins=options.bins, discretiser=discretiser)
    return PolicySpec(
        interface,
        options.algo,
        options.hidden,
        options.activation,
        memory=min(options.hidden[-1], 128) if options.recurrent else 0,
        convolve=options.convolve,
        normalise=options.normalise_observations,
        stochastic=options.stochastic,
        shared=options.shared,
    )
