"""Every training option, declared once for Python, the command line, TOML files and the manual."""

import math
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from luban.adapters.targets.settings import parse_value
from luban.errors import InputError, suggest
from luban.model.fields import Range
from luban.training.seeds import MAX_COPIES

ALGOS = ("q", "dqn", "ppo", "sac")
NETWORKS, REPLAY, PPO = ("dqn", "ppo", "sac"), ("q", "dqn", "sac"), ("ppo",)
MULTIPLES = {"k": 1e3, "m": 1e6, "g": 1e9}
CHOSEN: Any = None  # the default depends on the env


def _option(default: Any, text: str, algos: tuple[str, ...] = ALGOS, **allowed: Any) -> Any:
    return field(default=default, metadata={"help": text, "algos": algos, **allowed})


def _count(default: Any, text: str, algos: tuple[str, ...] = ALGOS, low: int = 1, high: float = 1e15) -> Any:
    return _option(default, text, algos, low=low, high=high)


def _share(default: Any, text: str, algos: tuple[str, ...] = ALGOS) -> Any:
    return _option(default, text, algos, low=0, high=1)


def _amount(default: Any, text: str, algos: tuple[str, ...] = ALGOS, low: float = 0) -> Any:
    return _option(default, text, algos, low=low, high=1e9)


@dataclass(frozen=True)
class Options:
    algo: str = _option(CHOSEN, "The algorithm: q, dqn, ppo or sac.", choices=ALGOS)
    seed: int = _count(0, "Fixes every random stream of the run.", low=0, high=2**32 - 1)
    steps: int = _count(CHOSEN, "The budget in agent steps, such as 500k or 20M.")
    minutes: float = _amount(CHOSEN, "The budget in minutes; the result then depends on the clock.", low=1e-6)
    early_stop: bool = _option(CHOSEN, "End once solved or no longer improving. On unless a budget is given.")
    num_envs: int = _count(CHOSEN, "Copies of the env that step together.", high=MAX_COPIES)
    gamma: float = _share(CHOSEN, "The discount. An env's `discount` setting is kept equal to it.")
    learning_rate: float = _amount(CHOSEN, "The step size at its peak.", low=1e-12)
    anneal: float = _share(0.7, "The last share of the budget, over which the learning rate falls to zero.")
    curriculum: dict = _option(CHOSEN, "Settings to move over the first half, as {name: [start, end]}.")  # noqa: RUF009
    episode_limit: int = _count(CHOSEN, "Cut episodes here: at 10,000 steps if the env declares no limit.")
    eval_episodes: int = _count(CHOSEN, "Episodes in the final measurement.", high=1e7)
    media: bool = _option(True, "Draw the learning curve and the GIF.")

    hidden: tuple = _option(CHOSEN, "Widths of the hidden layers, such as 64,64.", NETWORKS)
    activation: str = _option(CHOSEN, "relu or tanh.", NETWORKS, choices=("relu", "tanh"))
    convolve: bool = _option(CHOSEN, "Read grids with convolutions. On for large ones.", NETWORKS)
    normalise: bool = _option(True, "Standardise observations and scale returns.")
    normalise_observations: bool = _option(CHOSEN, "Overrides `normalise` for observations.", NETWORKS)
    max_grad_norm: float = _amount(CHOSEN, "Gradients are clipped to this norm.", NETWORKS, low=1e-12)
    minibatch: int = _count(CHOSEN, "Samples in one gradient step.", high=1e8)
    rollout: int = _count(CHOSEN, "Steps of each copy between updates.", high=1e6)

    epochs: int = _count(CHOSEN, "Passes over each rollout.", PPO, high=1000)
    gae_lambda: float = _share(CHOSEN, "How far advantages look ahead.", PPO)
    clip: float = _amount(0.2, "How far an action's probability may move in one update.", PPO, low=1e-6)
    entropy: float = _amount(0.01, "Bonus for varied choices; it falls with the learning rate.", PPO)
    entropy_floor: float = _share(
        CHOSEN, "The bonus grows while entropy is below this share of its start.", PPO
    )
    control_entropy: float = _amount(0.0, "The same bonus for continuous controls.", PPO)
    initial_std: float = _amount(0.6, "Starting noise of controls whose range is -1 to 1.", PPO, low=1e-6)
    target_kl: float = _amount(0.03, "The actor slows while its updates exceed this; 0 for never.", PPO)
    shared: bool = _option(False, "One network for actor and critic, at half the cost.", PPO)
    value_weight: float = _amount(1.0, "Weight of the critic's loss in a shared network.", PPO)
    overlap: bool = _option(False, "Play the next rollout while learning, with a policy one update old.", PPO)
    optimiser: str = _option(
        "adam", "adam, or muon, which learns more from many inputs.", PPO, choices=("adam", "muon")
    )
    weight_decay: float = _amount(0.0, "Shrinks weights by this times the learning rate in each step.", PPO)
    recurrent: bool = _option(False, "Give the policy a memory (a GRU).", PPO)
    stochastic: bool = _option(
        False, "The saved policy draws its actions, where it would take the best.", PPO
    )

    bots: tuple = _option(CHOSEN, "The only bots that training may meet. All, by default.", ALGOS)
    bot_share: float = _share(0.3, "The share of self-play games that are against bots.", PPO)
    pool_share: float = _share(0.3, "The share against past policies. The rest are against itself.", PPO)
    pool_size: int = _count(16, "Past policies kept.", PPO, high=256)

    buffer: int = _count(CHOSEN, "Steps kept for replay.", REPLAY)
    warmup: int = _count(CHOSEN, "Steps of random play before learning starts.", REPLAY, low=0)
    replay_ratio: float = _amount(CHOSEN, "Samples learnt from for each step taken.", REPLAY, low=1e-6)
    n_step: int = _count(CHOSEN, "Rewards summed before bootstrapping.", REPLAY, high=100)
    tau: float = _share(CHOSEN, "How far the target network moves in each gradient step.", ("dqn", "sac"))
    epsilon: float = _share(CHOSEN, "The final share of exploring steps.", ("q", "dqn"))
    bins: int = _count(0, "Cut each number of a Box observation into this many bins.", ("q",), low=0)
    num_states: int = _count(CHOSEN, "How many states the discretiser gives.", ("q",))


FIELDS: dict[str, Field[Any]] = {option.name: option for option in fields(Options)}


def takes(algo: str, names: Iterable[str]) -> bool:
    return all(algo in FIELDS[name].metadata["algos"] for name in names)


def checked(given: Mapping[str, Any], source: str = "") -> dict[str, Any]:
    """Options under their own names and types, without those given as None."""
    options = {}
    for typed, value in given.items():
        name = typed.replace("-", "_")
        if name not in FIELDS:
            raise InputError(f"there is no training option {typed!r}{source}. {suggest(name, FIELDS)}")
        if value is not None:
            try:
                options[name] = _converted(FIELDS[name], value)
            except ValueError as error:
                raise InputError(f"the option {name}{source} must be {error}, not {value!r}") from None
    return options


def _converted(option: Field[Any], value: Any) -> Any:
    allowed = option.metadata
    if option.type in (int, float):
        return _number(value, option.type is int, allowed["low"], allowed["high"])
    if option.type is bool and not isinstance(value, bool):
        raise ValueError("true or false")
    if option.type is str:
        if (value := str(value).strip().lower()) not in allowed["choices"]:
            raise ValueError(f"one of {', '.join(allowed['choices'])}")
    elif option.type is tuple:
        items = re.findall(r"[^\s,()\[\]]+", value) if isinstance(value, str) else value
        items = items if isinstance(items, list | tuple) else [items]
        if not items:
            raise ValueError("a list with at least one item")
        return tuple(
            map(str, items) if option.name == "bots" else (_number(n, True, 1, 16384) for n in items)
        )
    elif option.type is dict:
        match value:
            case Mapping() if all(_is_pair(ends) for ends in value.values()):
                return {name: list(ends) for name, ends in value.items()}
        raise ValueError("a table of [start, end] numbers by setting")
    return value


def _is_pair(ends: Any) -> bool:
    return isinstance(ends, list | tuple) and len(ends) == 2 and all(isinstance(end, Real) for end in ends)


def _number(value: Any, whole: bool, low: float, high: float) -> Any:
    wanted = f"a {'whole ' if whole else ''}number from {low:,.10g} to {high:,.10g}"
    if isinstance(value, str):
        text = value.strip().lower()
        try:
            value = (
                round(float(text[:-1]) * MULTIPLES[text[-1]], 6) if text[-1:] in MULTIPLES else float(text)
            )
        except ValueError:
            raise ValueError(wanted) from None
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise ValueError(wanted)
    if whole and value != math.floor(value):
        raise ValueError(wanted)
    return math.floor(value) if whole else float(value)


def read_config(file: str | PathLike[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options in a TOML file, and the env's settings from its `[set]` table."""
    path = Path(file).expanduser()
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"cannot read the options in {path}: {error}") from None
    settings = data.pop("set", {})
    if not isinstance(settings, dict):
        raise InputError(f"`set` in {path} must be a table of the env's settings")
    for name, value in settings.items():  # TOML has no way of its own to write these two
        if isinstance(value, str) and isinstance(parsed := parse_value(value), Range | np.ndarray):
            settings[name] = parsed
    return checked(data, f" in {path}"), settings
