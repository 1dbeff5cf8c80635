"""What training knows of an algorithm: one record, whose fields are its options."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

from luban.errors import InputError
from luban.tables.periods import checked_split
from luban.training.algorithms.fields import CHOSEN, amount, count, option, share
from luban.training.policies.networks import network_for
from luban.training.policies.networks.layers import Cost, Weights
from luban.training.policies.policy import Policy
from luban.training.policies.spec import STANDARD, Interface, PolicySpec
from luban.training.scoring.limits import checked_limits
from luban.training.scoring.tuning import checked_grid
from luban.training.seeds import MAX_COPIES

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
    seats: int = 1
    in_turns: bool = False
    search_obstacle: Callable[[], str | None] = lambda: (
        None
    )  # plays a game, to find why it cannot be searched
    team: int = 1  # the seats, where all play together
    has_an_end: bool = False  # whether a problem over sets is a task that gets done
    has_planes: bool = False  # whether plain layers read a grid that is not of tiles
    has_tiles: bool = False  # whether they read only grids that are
    is_ordinary: bool = False  # whether it is no `luban.Env`
    inputs: int = 0  # the numbers that go into a network's plain layers


class Learner(Protocol):
    """Made as `Learner(spec, options, rng, stepper)`."""

    device: str

    def update(self, pace: float, progress: float) -> tuple[int, dict[str, float]]:
        """Play and learn for a while. Returns the steps taken, and numbers for the log."""

    def policy(self) -> Policy: ...
    def adopt(self, policy: Policy) -> None: ...
    def tensors(self) -> Weights: ...
    def restore(self, tensors: Weights) -> None: ...


@dataclass(frozen=True)
class Algorithm:
    """The class says where it applies and what it defaults to. An instance is a run's options."""

    learner: ClassVar[Any]  # the class, or `module:Class` so that it is imported only to train
    is_general: ClassVar[bool] = True  # whether its options alone may choose it, where it does not suit
    discretises: ClassVar[bool] = False  # whether its learner also takes a `Discretiser`

    algo: str = option(CHOSEN, "The algorithm: q, dqn, ppo, sac, alphazero, or your own as file.py:Class.")
    seed: int = count(0, "Fixes every random stream of the run.", low=0, high=2**32 - 1)
    steps: int = count(CHOSEN, "The budget in agent steps, such as 500k or 20M.")
    minutes: float = amount(CHOSEN, "The budget in minutes; the result then depends on the clock.", low=1e-6)
    early_stop: bool = option(CHOSEN, "End once solved or no longer improving. On unless a budget is given.")
    num_envs: int = count(CHOSEN, "Copies of the env that step together.", high=MAX_COPIES)
    gamma: float = share(CHOSEN, "The discount. An env's `discount` setting is kept equal to it.")
    learning_rate: float = amount(CHOSEN, "The step size at its peak.", low=1e-12)
    anneal: float = share(0.7, "The last share of the budget, over which the learning rate falls to zero.")
    curriculum: dict = option(CHOSEN, "Settings to move over the first half, as {name: [start, end]}.")  # noqa: RUF009
    episode_limit: int = count(CHOSEN, "Cut episodes here: at 10,000 steps if the env declares no limit.")
    eval_episodes: int = count(CHOSEN, "Episodes in the final measurement.", high=1e7)
    split: tuple = option(
        CHOSEN,
        "The dates on which validation and test begin, or three shares of the data.",
        read=checked_split,
    )
    limit: tuple = option(CHOSEN, "Bounds on the means of metrics, such as short<=0.01.", read=checked_limits)
    tune: Any = option(  # noqa: RUF009
        CHOSEN, "Settings to try for the env's bots, such as margin=1,1.5,2.", read=checked_grid
    )
    media: bool = option(True, "Make the learning curve, the GIF and the report.")
    normalise: bool = option(True, "Standardise observations and scale returns.")
    minibatch: int = count(CHOSEN, "Samples in one gradient step.", high=1e8)
    rollout: int = count(CHOSEN, "Steps of each copy between updates.", high=1e6)
    bots: tuple = option(CHOSEN, "The only bots that training may meet. All, by default.", words=True)
    teams: tuple = option(CHOSEN, "The team of each seat, as a,a,b,b; or all, or none.", words=True)

    @classmethod
    def needs(cls, interface: Interface) -> str | None:
        """What these spaces lack, if the algorithm cannot learn in them."""
        return None

    @classmethod
    def suits(cls, traits: Traits, given: Mapping[str, Any]) -> str | None:
        """Why to choose it when no algorithm is named, if there is a reason."""
        return None

    @classmethod
    def defaults(cls, traits: Traits) -> dict[str, Any]:
        return {
            "num_envs": 64 if traits.compiled else 8,
            "rollout": 32,
            "minibatch": 256,
            "learning_rate": 1e-3,
        }

    def completed(self, traits: Traits) -> Self:
        """With the options filled in that follow from others."""
        return self

    def policy_spec(self, interface: Interface) -> PolicySpec:
        raise NotImplementedError

    def model(self) -> str:
        """What it learns, in a few words."""
        raise NotImplementedError

    def cost(self, interface: Interface) -> Cost:
        """Of all that it learns."""
        raise NotImplementedError

    def rows_in_hand(self) -> float:
        """The steps that one update holds in memory, with their copies."""
        return 3 * self.num_envs * self.rollout

    def running(self) -> AbstractContextManager[None]:
        """Is held for as long as the run lasts."""
        return nullcontext()


@dataclass(frozen=True)
class NetworkAlgorithm(Algorithm):
    network: str = option(CHOSEN, "An Equinox or Flax module of your own, as file.py:Class.")
    hidden: tuple = option(CHOSEN, "Widths of the hidden layers, such as 64,64.")
    activation: str = option(CHOSEN, "relu or tanh.", choices=("relu", "tanh"))
    convolve: bool = option(CHOSEN, "Read grids with convolutions. On for large ones.")
    sets: tuple = option(
        CHOSEN, "The arrays to read as sets: names, stretches such as 20x5, or none.", words=True
    )
    entity_layers: tuple = option(CHOSEN, "Widths of the layers that the entities of a set share.")
    normalise_observations: bool = option(CHOSEN, "Overrides `normalise` for observations.")
    max_grad_norm: float = amount(CHOSEN, "Gradients are clipped to this norm.", low=1e-12)

    @classmethod
    def defaults(cls, traits: Traits) -> dict[str, Any]:
        hidden = (64, 64) if traits.inputs <= 12 else (128, 128)
        own = {"hidden": hidden, "activation": "relu", "max_grad_norm": 10.0}
        return super().defaults(traits) | own | ({"entity_layers": (32, 32)} if traits.interface.sets else {})

    def completed(self, traits: Traits) -> Self:
        if self.steps:
            return self
        row = network_for(self.policy_spec(traits.interface)).cost.multiplications
        row += 2000  # for all that is not a product
        steps = min(MULTIPLICATIONS_IN_A_RUN / (row * self.passes()), 30e6 if traits.compiled else 1e6)
        return replace(self, steps=int(float(f"{max(steps, 50_000):.1g}" if steps < 1e5 else f"{steps:.2g}")))

    def policy_spec(self, interface: Interface) -> PolicySpec:
        return PolicySpec(
            interface,
            self.algo,
            self.hidden,
            self.activation,
            convolve=self.convolve,
            normalise=self.normalise_observations,
            network=self.network or STANDARD,
            entity_layers=self.entity_layers if interface.sets else (),
        )

    def model(self) -> str:
        if self.network:
            return f"the network {self.network.rpartition(':')[2]}"
        sets = "" if self.sets in (None, ("none",)) else f" over sets ({', '.join(self.sets)})"
        return f"{'x'.join(map(str, self.hidden))} network{sets}"

    def networks(self) -> int:
        """How many it keeps."""
        return 1

    def passes(self) -> float:
        """The cost of one step, in passes forward through a network. A gradient counts as three."""
        return 4

    def cost(self, interface: Interface) -> Cost:
        one = network_for(self.policy_spec(interface)).cost
        return replace(one, weights=self.networks() * one.weights)

    def running(self) -> AbstractContextManager[None]:
        from luban.training.algorithms.jax_backend import cached_programs

        return cached_programs()


@dataclass(frozen=True)
class PlaysItself(Algorithm):
    """An algorithm that can learn from several seats of one game."""


@dataclass(frozen=True)
class SelfPlay(PlaysItself):
    """One that meets a league: bots, its past policies and itself."""

    bot_share: float = share(0.3, "The share of self-play games that are against bots.")
    pool_share: float = share(0.3, "The share against past policies. The rest are against itself.")
    pool_size: int = count(16, "Past policies kept.", high=256)

    def __post_init__(self) -> None:
        if self.bot_share + self.pool_share > 1 + 1e-9:
            raise InputError("bot_share and pool_share must not add up to more than 1")


@dataclass(frozen=True)
class Replaying(Algorithm):
    """An algorithm that keeps its steps, and learns from them again."""

    buffer: int = count(CHOSEN, "Steps kept for replay.")
    warmup: int = count(CHOSEN, "Steps of random play before learning starts.", low=0)
    replay_ratio: float = amount(CHOSEN, "Samples learnt from for each step taken.", low=1e-6)
    n_step: int = count(CHOSEN, "Rewards summed before bootstrapping.", high=100)

    def rows_in_hand(self) -> float:
        return 4 * max(self.num_envs * self.rollout * self.replay_ratio, self.minibatch)


@dataclass(frozen=True)
class Greedy(Algorithm):
    """An algorithm that learns a value for each action, and takes the best."""

    epsilon: float = share(CHOSEN, "The final share of exploring steps.")

    @classmethod
    def needs(cls, interface: Interface) -> str | None:
        return "one Discrete action" if len(interface.heads) > 1 or interface.num_controls else None


@dataclass(frozen=True)
class OffPolicy(NetworkAlgorithm, Replaying):
    tau: float = share(CHOSEN, "How far the target network moves in each gradient step.")
