"""Everything about a policy except its weights: what it sees, what it does, and its network's shape."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from luban.errors import InputError
from luban.model.actions import Head
from luban.spaces.leaves import Leaf, heads_of, leaves_of
from luban.training.policies.sets import EntitySet, Pointer, pointers_from_json, sets_from_json

Sensor = tuple[float, float, bool]  # low, high, and whether the reading is scaled to [-1, 1]

STANDARD, TABLE = "standard", "table"
# The first files left these to be told from the algorithm.
IMPLIED: dict[str, dict[str, Any]] = {"q": {"network": TABLE}, "sac": {"squashed": True}}


@dataclass(frozen=True)
class Interface:
    """What an environment shows and accepts."""

    observations: tuple[Leaf, ...]
    actions: tuple[Leaf, ...]
    heads: tuple[Head, ...]
    uses: tuple[tuple[bool, ...], ...] | None  # [choice of the first head][head]
    masked: bool
    labels: tuple[tuple[str, ...], ...]  # the names of the choices, by head
    features: tuple[tuple[str, ...], ...] | None = None  # names, by leaf
    sensors: tuple[tuple[Sensor, ...], ...] | None = None  # by leaf
    sets: tuple[EntitySet, ...] = ()  # those that a policy reads as sets
    pointers: tuple[Pointer, ...] = ()

    @classmethod
    def of(cls, env: Any, masked: bool) -> "Interface":
        """Read an env, a vector env or a batch of games."""
        inner = getattr(env, "unwrapped", env)
        each = "single_" * hasattr(env, "single_action_space")
        observations = tuple(leaves_of(getattr(env, f"{each}observation_space")))
        actions = tuple(leaves_of(getattr(env, f"{each}action_space")))
        if any(leaf.text for leaf in actions):
            raise InputError(
                "cannot train on an action that is text. Wrap the env so that it takes a Discrete"
            )
        layout = getattr(inner, "action_layout", None)
        if layout is not None and layout.mixed:
            order = [head.name for head in layout.heads]
            actions = tuple(sorted(actions, key=lambda leaf: order.index(leaf.path[0])))
        heads = heads_of(actions) if layout is None else layout.heads
        uses = None if layout is None or layout.uses is None else _frozen(layout.uses.tolist())
        features = _by_leaf(observations, getattr(inner, "feature_names", None))
        sensors = _by_leaf(observations, getattr(inner, "sensor_ranges", None))
        if sensors:
            sensors = tuple(tuple((float(a), float(b), bool(c)) for a, b, c in leaf) for leaf in sensors)
        plain = tuple(replace(head, enum=None) for head in heads)  # a policy holds no user's class
        return cls(
            observations,
            actions,
            plain,
            uses,
            masked and any(head.discrete for head in heads),
            tuple(h.labels for h in heads),
            features,
            sensors,
        )

    @cached_property
    def choosers(self) -> tuple[Head, ...]:
        return tuple(head for head in self.heads if head.discrete)

    @cached_property
    def mask_width(self) -> int:
        return sum(math.prod(head.mask_shape) for head in self.choosers)

    @cached_property
    def num_controls(self) -> int:
        return sum(head.size for head in self.heads if not head.discrete)


@dataclass(frozen=True)
class PolicySpec:
    interface: Interface
    algo: str
    hidden: tuple[int, ...] = ()
    activation: str = "relu"
    memory: int = 0  # the width of the recurrent state
    convolve: bool = False
    normalise: bool = False
    stochastic: bool = False
    shared: bool = False  # whether the last outputs are a critic's
    bins: int = 0  # for a table over a Box
    discretiser: str | None = None  # for a table: "env", or the name of the user's function
    origins: tuple[tuple[float, ...], ...] = ()  # by leaf: what is taken from numbers too large for float32
    network: str = STANDARD
    entity_layers: tuple[int, ...] = ()  # the widths of the encoder of sets
    squashed: bool = False  # whether controls go through tanh, with a spread that the network gives
    levels: bool = False  # whether readings with a few whole values also get a flag for each value
    game_value: bool = False  # whether tanh of the last output is the mover's expected outcome

    @property
    def action_outputs(self) -> int:
        return self.interface.mask_width + self.interface.num_controls * (2 if self.squashed else 1)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "PolicySpec":
        fields = IMPLIED.get(data["algo"], {}) | _frozen(data)
        inner = fields.pop("interface")
        for name, kind in [("observations", Leaf), ("actions", Leaf), ("heads", Head)]:
            inner[name] = tuple(kind(**item) for item in inner[name])
        inner["sets"] = sets_from_json(inner.get("sets", ()))
        inner["pointers"] = pointers_from_json(inner.get("pointers", ()))
        return cls(Interface(**inner), **fields)


def _by_leaf(leaves: tuple[Leaf, ...], listed: Any) -> Any:
    if listed is None:
        return None
    return tuple(tuple(listed.get(leaf.path[0], ()) if leaf.path else listed) for leaf in leaves)


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _frozen(item) for key, item in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
