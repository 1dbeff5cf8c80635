"""`luban.export`: a policy as one ONNX file, with its normalisation and masks inside."""

import json
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from luban.errors import InputError, LubanError
from luban.spaces.leaves import Leaf
from luban.spaces.text import codes_of
from luban.training import runs
from luban.training.policies.features import centred
from luban.training.policies.heads import Decoder, HeadAction
from luban.training.policies.networks.layers import NUMPY, Backend
from luban.training.policies.own_parts import is_own
from luban.training.policies.policy import MASK_KEY, Policy, decide
from luban.training.storage import write_atomically

CHECKED_ROWS = 256
Signature = dict[str, tuple[tuple[int, ...], str]]  # the shape of one row, and the type, by name


@dataclass(frozen=True)
class Exported:
    path: Path
    inputs: Signature
    outputs: Signature

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        lines = [
            f"Wrote {self.path}. In onnxruntime it acts as the policy does on {CHECKED_ROWS} random inputs."
        ]
        for side, signature in (("input ", self.inputs), ("output", self.outputs)):
            for name, (shape, dtype) in signature.items():
                lines.append(f"  {side} {name}: {dtype}[{', '.join(['batch', *map(str, shape)])}]")
        return "\n".join(lines)


def export(run: runs.RunPath, onnx: runs.RunPath, *, physical: bool = False, which: str = "best") -> Exported:
    """Write a run's policy, which takes its best action, to the file `onnx`.

    With `physical` the model takes raw sensor readings, and has an output for each head in physical units.
    """
    try:
        import onnxruntime

        from luban.training.policies.onnx_graph import Graph
    except ImportError as error:
        raise LubanError(f'export needs {error.name}: pip install "luban-rl[onnx]"') from error
    path = Path(onnx).expanduser()
    if path.suffix.lower() != ".onnx":
        raise InputError(f"the file to write must end in .onnx, and {path} does not")
    policy = Policy.read(runs.policy_file(run, which))  # a discretiser is code, so it stays outside
    if is_own(policy.spec.network):
        raise InputError(f"{run} has a network of your own, and only Luban's can be exported")
    inputs = _inputs(policy)
    graph = Graph()
    symbols = _run(
        Backend(graph), policy, {name: graph.input(name, *form) for name, form in inputs.items()}, physical
    )
    labels = zip((head.name for head in policy.interface.heads), policy.interface.labels, strict=True)
    notes: dict[str, Any] = {"features": policy.interface.features, "labels": dict(labels)}
    texts = {_input_name(leaf): _texts(leaf) for leaf in policy.interface.observations if leaf.text}
    notes |= {"texts": texts} if texts else {}
    content = graph.model(
        symbols, {name: json.dumps(value) for name, value in notes.items()}
    ).SerializeToString()

    feed = _random_inputs(policy, inputs, physical)
    results = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"]).run(None, feed)
    for (name, expected), result in zip(_run(NUMPY, policy, feed, physical).items(), results, strict=True):
        close = np.isclose(result, expected, 1e-3, 1e-4 * max(1.0, float(np.ptp(expected.astype(float)))))
        if close.mean() < 0.98:  # rounding may break a near tie the other way
            raise LubanError(f"onnxruntime disagrees with the policy on {name}, so nothing was written")
    write_atomically(path, content)
    outputs = {name: (symbol.sample.shape[1:], str(symbol.sample.dtype)) for name, symbol in symbols.items()}
    return Exported(path, inputs, outputs)


def _input_name(leaf: Leaf) -> str:
    return ".".join(["observation", *map(str, leaf.path)])


def _texts(leaf: Leaf) -> list[str]:
    return [text for _, text in leaf.cues]


def _inputs(policy: Policy) -> Signature:
    interface, inputs = policy.interface, {}
    for leaf, origin in zip_longest(interface.observations, policy.spec.origins):
        is_narrowed = leaf.dtype.startswith("float") and not origin
        inputs[_input_name(leaf)] = leaf.shape, "float32" if is_narrowed else leaf.dtype
        if leaf.text:
            if leaf.cues[0][0]:
                raise InputError(
                    f"the policy reads the text {leaf.name('')} word by word, which ONNX cannot do"
                )
            inputs[_input_name(leaf)] = (), "int64"
    if policy.spec.discretiser:
        inputs = {"state": ((), "int64")}
    if interface.masked:
        inputs[MASK_KEY] = (interface.mask_width,), "int8"
    if policy.spec.memory:
        inputs["memory"] = (policy.spec.memory,), "float32"
    return inputs


def _run(backend: Backend, policy: Policy, inputs: dict[str, Any], physical: bool) -> dict[str, Any]:
    xp, interface = backend.xp, policy.interface
    if "state" in inputs:
        outputs, memory = xp.take(policy.table, inputs["state"], 0).T, None
    else:
        obs = [inputs[_input_name(leaf)] for leaf in interface.observations]
        for index, leaf in enumerate(interface.observations):
            if leaf.text:  # the model takes a position in the list of texts
                obs[index] = xp.take(codes_of(_texts(leaf)), obs[index], 0)
        for index, sensors in enumerate(interface.sensors or () if physical else ()):
            obs[index] = _sensed(xp, interface.observations[index], sensors, obs[index])
        outputs, memory = policy.outputs(backend, centred(policy.spec, tuple(obs)), inputs.get("memory"))
    action = decide(backend, policy.spec, policy.weights, outputs, inputs.get(MASK_KEY), None)
    if physical and interface.sensors:
        named = _in_units(xp, policy, action)
    else:  # an outside env's spaces are in its own units already
        parts = zip(interface.actions, Decoder(interface)(xp, action), strict=True)
        named = {leaf.name("action"): part for leaf, part in parts}
    named = {
        f"action.{name}" if name in (*inputs, "next_memory") else name: part for name, part in named.items()
    }
    return named if memory is None else named | {"next_memory": memory}


def _sensed(xp: Any, leaf: Leaf, sensors: Any, readings: Any) -> Any:
    """What the env would make of raw readings."""
    if not leaf.dtype.startswith("float") or len(sensors) != leaf.size:
        return readings
    low, high, scaled = np.array(sensors).T.reshape(3, *leaf.shape)
    with np.errstate(invalid="ignore", divide="ignore"):
        middle, gain = np.where(scaled, (low + high) / 2, 0), np.where(scaled, 2 / (high - low), 1)
    clipped = xp.minimum(xp.maximum(readings, np.float32(low)), np.float32(high))
    return (clipped - np.float32(middle)) * np.float32(gain)


def _in_units(xp: Any, policy: Policy, action: HeadAction) -> dict[str, Any]:
    named, choice, control = {}, 0, 0
    for head in policy.interface.heads:
        if head.discrete:
            named[head.name] = action.choices[choice : choice + 1].reshape(-1)
            choice += 1
        else:
            unit = xp.minimum(xp.maximum(action.controls[control : control + head.size].T, -1.0), 1.0)
            value = (unit + 1.0) * ((head.high - head.low) / 2) + head.low
            named[head.name] = value if head.is_vector else value.reshape(-1)
            control += head.size
    return named


def _random_inputs(policy: Policy, inputs: Signature, physical: bool) -> dict[str, np.ndarray]:
    rng, interface = np.random.default_rng(0), policy.interface
    ranges: dict[str, Any] = {
        MASK_KEY: (0, 1),
        "memory": (-1, 1),
        "state": (0, len(policy.table) - 1 if "state" in inputs else 0),
    }
    for index, leaf in enumerate(interface.observations):
        sensors = interface.sensors[index] if physical and interface.sensors else ()
        measured = len(sensors) == leaf.size and leaf.dtype.startswith("float")
        bounds = np.array(np.array(sensors).T[:2] if measured else leaf.bounds()).reshape(2, *leaf.shape)
        ranges[_input_name(leaf)] = np.where(np.abs(bounds) < 1e9, bounds, 3 * np.sign(bounds))
        if leaf.text:
            ranges[_input_name(leaf)] = 0, len(leaf.cues) - 1
    feed = {}
    for name, (shape, dtype) in inputs.items():
        low, high = ranges[name]
        unit = rng.random((CHECKED_ROWS, *shape))
        values = low + unit * (high - low) if "float" in dtype else np.floor(low + unit * (high - low + 1))
        feed[name] = values.astype(dtype)
    return feed
