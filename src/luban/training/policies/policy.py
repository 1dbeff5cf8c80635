"""A trained policy, which needs only NumPy."""

import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from luban.errors import InputError, suggest
from luban.spaces.leaves import Arrays, Leaf, choice_space, join, split
from luban.spaces.masks import MASK_KEY, flags_of
from luban.training.policies.discretise import Discretiser, discretised, state_numbers
from luban.training.policies.features import centred
from luban.training.policies.heads import Decoder, HeadAction, choose, draw_noise, legal_scores
from luban.training.policies.networks import network_for
from luban.training.policies.networks.layers import NUMPY, Backend, Weights
from luban.training.policies.networks.protocol import Network
from luban.training.policies.networks.spread import log_spread, spread_adapted
from luban.training.policies.sets.resizing import counts_from_sizes, counts_in, resized, why_fixed
from luban.training.policies.spec import TABLE, Interface, PolicySpec
from luban.training.storage import prefixed, read_tensors, reading, under, write_tensors


class Player(Protocol):
    """Whatever can take a seat. It learns nothing from rows that are not `acting`."""

    def act(self, obs: Arrays, mask: np.ndarray | None, acting: np.ndarray | None = None) -> HeadAction: ...
    def reset(self, rows: Any = None) -> None: ...


def decide(
    backend: Backend, spec: PolicySpec, weights: Weights, outputs: Any, mask: Any, noise: HeadAction | None
) -> HeadAction:
    """The best action for a network's outputs or, given noise, a draw from the policy."""
    xp, interface = backend.xp, spec.interface
    scores = legal_scores(xp, interface, outputs, mask)
    choices = choose(xp, interface, scores, noise.choices if noise else None)
    if not interface.num_controls:
        return HeadAction(choices, None)
    controls = outputs[interface.mask_width : interface.mask_width + interface.num_controls]
    if noise:
        controls = controls + xp.exp(log_spread(xp, spec, weights, outputs)) * noise.controls
    return HeadAction(choices, xp.tanh(controls) if spec.squashed else controls)


class Policy:
    """Call it with one observation or a batch, to get actions in the form that the env takes."""

    def __init__(
        self, spec: PolicySpec, weights: Weights, scales: Weights, discretise: Discretiser | None = None
    ) -> None:
        self._trained = spec, {name: np.array(array) for name, array in weights.items()}
        self._become(*self._trained)
        self.scales = {name: np.array(array) for name, array in scales.items()}
        self.discretise = discretise
        self.stochastic = spec.stochastic
        self.rng = np.random.default_rng()
        self.memory: Any = None

    def __call__(self, obs: Any, mask: Any = None) -> Any:
        parts, batch = self._batched(obs)
        if mask is None and isinstance(obs, dict):
            mask = obs.get(MASK_KEY)
        action = self._decode(np, self.act(parts, self._checked(mask, batch)))
        shaped = [part.reshape(batch + part.shape[1:])[()] for part in action]
        return join(self.interface.actions, shaped)

    def resize(self, **counts: int) -> None:
        """From now on, take sets with these numbers of entities. The others have the sizes of training."""
        trained, weights = self._trained
        own = {entities.name: entities.count for entities in trained.interface.sets}
        for name, count in counts.items():
            if name not in own:
                raise InputError(f"the policy has no set {name!r}. {suggest(name, own)}")
            if not isinstance(count, int | np.integer) or count < 1:
                raise InputError(f"the set {name} needs a whole number of entities from 1 up, not {count!r}")
        interface = resized(trained.interface, [*map(int, (own | counts).values())])
        if interface.sets != trained.interface.sets and (obstacle := why_fixed(trained, interface)):
            sizes = ", ".join(f"{name} has {count} entities" for name, count in own.items())
            raise InputError(f"the policy runs only where {sizes}, because {obstacle}")
        spec = replace(trained, interface=interface)
        self._become(spec, network_for(spec).adapted(weights) | spread_adapted(trained, spec, weights))

    def fit_to(self, interface: Interface) -> None:
        """Take the sizes that an env's sets have."""
        if self.interface.sets:
            self._resize_to(counts_in(self.interface, interface))

    def _resize_to(self, counts: list[int] | None) -> None:
        sets = self.interface.sets
        if counts and counts != [entities.count for entities in sets]:
            self.resize(**{entities.name: count for entities, count in zip(sets, counts, strict=True)})

    def _become(self, spec: PolicySpec, weights: Weights) -> None:
        self.spec, self.interface, self.weights = spec, spec.interface, weights
        self._decode = Decoder(spec.interface)
        for name in ("network", "_action_space", "_plausible"):
            vars(self).pop(name, None)

    def reset(self, rows: Any = None) -> None:
        """Forget the past at the start of an episode: of every copy, or of those that `rows` selects."""
        if rows is None:
            self.memory = None
        elif self.memory is not None:
            self.memory[np.ravel(rows)] = 0

    def act(self, obs: Arrays, mask: np.ndarray | None, acting: np.ndarray | None = None) -> HeadAction:
        rows = len(obs[0])
        if self.spec.memory and self.memory is None:
            self.memory = np.zeros((rows, self.spec.memory), np.float32)
        if self.memory is not None and len(self.memory) != rows:
            raise InputError(
                f"the policy remembers {len(self.memory)} copies, not {rows}; call reset() first"
            )
        noise = draw_noise(self.interface, self.rng, rows) if self.stochastic else None
        action, memory = self._choose(centred(self.spec, obs), mask, noise)
        if memory is not None:
            self.memory = memory if acting is None else np.where(acting[:, None], memory, self.memory)
        return action

    def _choose(self, obs: Arrays, mask: Any, noise: HeadAction | None) -> tuple[HeadAction, Any]:
        outputs, memory = self.outputs(NUMPY, obs, self.memory)
        return decide(NUMPY, self.spec, self.weights, outputs, mask, noise), memory

    def outputs(self, backend: Backend, obs: Arrays, memory: Any = None) -> tuple[Any, Any]:
        """Logits, control means or action values as [outputs, rows], and the new memory."""
        if self.spec.network != TABLE:
            return self.network.apply(backend, self.weights, self.scales, obs, memory)
        return backend.xp.take(self.table, self.states(backend.xp, obs), 0).T, None

    @cached_property
    def network(self) -> Network:
        return network_for(self.spec)

    @property
    def table(self) -> np.ndarray:
        """[states, actions], for a policy that is a table."""
        return self.weights[TABLE]

    @classmethod
    def from_table(cls, spec: PolicySpec, table: np.ndarray, discretise: Discretiser | None) -> "Policy":
        return cls(spec, {TABLE: table}, {}, discretise)

    def states(self, xp: Any, obs: Arrays) -> Any:
        if self.discretise:
            return discretised(self.discretise, self.interface, obs, len(self.table))
        return state_numbers(xp, self.interface, self.spec.bins, obs)

    def tensors(self) -> dict[str, np.ndarray]:
        return {**prefixed("weights", self.weights), **prefixed("scales", self.scales)}

    @classmethod
    def from_tensors(cls, spec: PolicySpec, tensors: dict[str, np.ndarray]) -> "Policy":
        return cls(spec, under("weights", tensors), under("scales", tensors))

    def save(self, path: str | Path) -> None:
        write_tensors(Path(path), self.tensors(), {"policy": self.spec.to_json()})

    @classmethod
    def read(cls, path: Path) -> "Policy":
        tensors, notes = read_tensors(path)
        with reading(path):
            return cls.from_tensors(PolicySpec.from_json(notes["policy"]), tensors)

    @cached_property
    def _action_space(self) -> Any:
        return join(self.interface.actions, [choice_space(leaf) for leaf in self.interface.actions])

    def _batched(self, obs: Any) -> tuple[Arrays, tuple[int, ...]]:
        leaves = self.interface.observations
        try:
            parts = split(leaves, obs)
        except (KeyError, IndexError, TypeError, ValueError):
            raise InputError(f"{self._expected()}, not {obs!r:.200}") from None
        batch = parts[0].shape[: max(0, parts[0].ndim - len(leaves[0].shape))]
        sizes = [math.prod(part.shape[len(batch) :]) for part in parts]
        if self.interface.sets and sizes != [leaf.size for leaf in leaves]:
            self._resize_to(counts_from_sizes(self.interface, sizes))
            leaves = self.interface.observations
        for leaf, part in zip(leaves, parts, strict=True):
            if part.shape != batch + leaf.shape or part.dtype.kind not in "biuf":
                raise InputError(f"{self._expected()}, not {part.dtype} of shape {part.shape}")
            if not np.isfinite(part).all():
                raise InputError("the observation holds a NaN or an infinity")
            numbers = part.reshape(-1, leaf.size)
            if leaf.discrete and ((numbers < leaf.low) | (numbers > leaf.high)).any():
                raise InputError(f"{self._expected()}; {part.tolist()!r:.200} is out of range")
            self._refuse_far(leaf, numbers)
        return tuple(part.reshape(-1, *leaf.shape) for leaf, part in zip(leaves, parts, strict=True)), batch

    def _expected(self) -> str:
        leaves, sets = ", ".join(map(str, self.interface.observations)), self.interface.sets
        sizes = ", ".join(f"{entities.name}={entities.count}" for entities in sets)
        others = f" (with {sizes}; `resize` sets other numbers)" if sets else ""
        return f"the policy takes the observation {leaves}{others}, or a batch of them"

    def _refuse_far(self, leaf: Leaf, numbers: np.ndarray) -> None:
        """Such numbers are usually raw readings, to which a network would answer with its extremes."""
        low, high = self._plausible[leaf]
        if (is_far := (numbers < low) | (numbers > high)).any():
            row, at = np.argwhere(is_far)[0]
            index, features = self.interface.observations.index(leaf), self.interface.features
            name = features[index][at] if features else f"{leaf.name('observation')}[{at}]"
            ends = " to ".join(f"{bound[at]:g}" for bound in leaf.bounds())
            advice = (
                " A policy takes what the env shows it; for raw readings use luban.Controller"
                if features
                else ""
            )
            raise InputError(
                f"{name} is {numbers[row, at]:g}, far outside the {ends} that the policy knows.{advice}"
            )

    @cached_property
    def _plausible(self) -> dict[Leaf, tuple[Any, Any]]:
        """A Luban class keeps its bounds. Another env may not, so there what training saw counts too."""
        leaves, plausible = self.interface.observations, {}
        for leaf in leaves:
            low, high = leaf.limits()
            room = high - low
            if leaf.discrete:
                room = np.inf
            elif not self.interface.sensors:
                is_measured = (
                    self.spec.normalise
                    and len(leaves) == 1
                    and np.size(self.scales.get("mean", ())) == leaf.size
                )
                seen = np.abs(self.scales["mean"]) + 50 / self.scales["scale"] if is_measured else np.inf
                room = np.maximum(room, seen)
            plausible[leaf] = low - room / 2, high + room / 2
        return plausible

    def _checked(self, mask: Any, batch: tuple[int, ...]) -> np.ndarray | None:
        if mask is None:
            if self.interface.masked:
                raise InputError("the policy was trained with masks: call policy(obs, info['action_mask'])")
            return None
        if not batch:
            mask = flags_of(mask, self._action_space)
        mask = np.concatenate(mask, -1) if isinstance(mask, tuple) and np.ndim(mask[0]) else np.asarray(mask)
        if mask.shape != (*batch, self.interface.mask_width):
            raise InputError(
                f"the mask must have shape {(*batch, self.interface.mask_width)}, not {mask.shape}"
            )
        return mask.reshape(-1, self.interface.mask_width)
