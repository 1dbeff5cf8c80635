"""What a run takes over from a policy that it starts from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from luban.errors import InputError
from luban.training.algorithms.registry import algorithm_named, takes
from luban.training.policies.own_parts import is_own, own_class
from luban.training.policies.spec import Interface, PolicySpec


def shape_of(spec: PolicySpec, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that a policy's weights depend on."""
    shape: dict[str, Any] = {
        "algo": _named(spec.algo, "algo", given),
        "shared": spec.shared,
        "bins": spec.bins,
    }
    shape["normalise_observations"] = spec.normalise
    if is_own(spec.network):
        shape["network"] = _named(spec.network, "network", given)
    elif "network" in given:
        raise InputError("the policy to start from has Luban's own network, so this run cannot have another")
    else:
        shape |= {"hidden": spec.hidden, "activation": spec.activation, "convolve": spec.convolve}
        shape |= {"recurrent": spec.memory > 0, "entity_layers": spec.entity_layers or None}
        shape["sets"] = tuple(entities.name for entities in spec.interface.sets) or ("none",)
    algorithm = algorithm_named(shape["algo"])
    shape = {name: value for name, value in shape.items() if value is not None and takes(algorithm, [name])}
    for name, value in shape.items():
        if given.get(name, value) != value:
            raise InputError(
                f"the policy to start from has {name} {value}, so this run cannot have {given[name]}"
            )
    return shape


def read_as(trained: Interface, now: Interface) -> Interface:
    """The env's interface, with what a policy knows beyond it."""
    pairs = zip(trained.observations, now.observations, strict=False)
    leaves = tuple(replace(leaf, cues=known.cues, kinds=known.kinds) for known, leaf in pairs)
    leaves += now.observations[len(leaves) :]
    return replace(now, observations=leaves, sets=trained.sets, pointers=trained.pointers)


def _named(stored: str, option: str, given: Mapping[str, Any]) -> str:
    """A user's class may have moved, and only the caller can name it."""
    if not is_own(stored):
        return stored
    name = given[option] if is_own(given.get(option)) else stored
    own_class(name, option)
    return name
