"""Stands in for NumPy and records what is done as ONNX nodes, so that export needs no network of its own."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from onnx import ModelProto, checker, helper, numpy_helper

OPSET, IR_VERSION = 17, 8
ROWS = 7  # in the sample values, which give every symbol its shape and type


class Symbol:
    """A tensor of the graph, with a sample of its value."""

    __array_ufunc__ = None  # makes NumPy leave `array * symbol` to this class

    def __init__(self, graph: "Graph", name: str, sample: np.ndarray) -> None:
        self.graph, self.name, self.sample = graph, name, np.asarray(sample)

    def __add__(self, other: Any) -> "Symbol":
        return self.graph.apply("Add", np.add, self, other)

    def __sub__(self, other: Any) -> "Symbol":
        return self.graph.apply("Sub", np.subtract, self, other)

    def __mul__(self, other: Any) -> "Symbol":
        return self.graph.apply("Mul", np.multiply, self, other)

    def __truediv__(self, other: Any) -> "Symbol":
        return self.graph.apply("Div", np.divide, self, other)

    def __matmul__(self, other: Any) -> "Symbol":
        return self.graph.apply("MatMul", np.matmul, self, other)

    def __getitem__(self, index: Any) -> "Symbol":
        slices = index if isinstance(index, tuple) else (index,)
        limits = [
            (part.start or 0, 2**62 if part.stop is None else part.stop, part.step or 1) for part in slices
        ]
        starts, stops, steps = np.array(limits, np.int64).T
        return self.graph.node(
            "Slice", [self, starts, stops, np.arange(len(slices)), steps], self.sample[index]
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the sample, so the number of rows means nothing."""
        return self.sample.shape

    @property
    def T(self) -> "Symbol":
        return self.graph.transpose(self, (1, 0))

    def astype(self, dtype: Any) -> "Symbol":
        if self.sample.dtype == dtype:
            return self
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.graph.node("Cast", [self], self.sample.astype(dtype), to=kind)

    def reshape(self, *shape: int) -> "Symbol":
        return self.graph.node("Reshape", [self, np.array(shape, np.int64)], self.sample.reshape(shape))

    def sum(self, axis: int) -> "Symbol":
        return self.graph.node("ReduceSum", [self, np.array([axis])], self.sample.sum(axis), keepdims=0)

    def max(self, axis: int) -> "Symbol":
        return self.graph.node("ReduceMax", [self], self.sample.max(axis), axes=[axis], keepdims=0)

    def argmax(self, axis: int) -> "Symbol":
        return self.graph.node("ArgMax", [self], self.sample.argmax(axis), axis=axis, keepdims=0)


class Graph:
    """Has the few functions of NumPy that policies use."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []

    def input(self, name: str, shape: Sequence[int], dtype: Any) -> Symbol:
        symbol = Symbol(self, name, np.zeros((ROWS, *shape), dtype))
        self.inputs.append(_declared(name, symbol))
        return symbol

    def model(self, outputs: dict[str, Symbol], notes: dict[str, str]) -> ModelProto:
        nodes = [
            *self.nodes,
            *(helper.make_node("Identity", [value.name], [name]) for name, value in outputs.items()),
        ]
        declared = [_declared(name, value) for name, value in outputs.items()]
        graph = helper.make_graph(nodes, "policy", self.inputs, declared, self.constants)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="luban")
        helper.set_model_props(model, notes)
        checker.check_model(model)
        return model

    def node(self, kind: str, inputs: Sequence[Any], sample: Any, **attributes: Any) -> Symbol:
        names = [value.name if isinstance(value, Symbol) else self._constant(value) for value in inputs]
        name = f"{kind}:{len(self.nodes)}"  # the node's too, as older runtimes cannot fuse nameless ones
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return Symbol(self, name, sample)

    def apply(self, kind: str, function: Any, *operands: Any) -> Symbol:
        """An operation on values of one type, which constants take from the symbol beside them."""
        dtype = next(value.sample.dtype for value in operands if isinstance(value, Symbol))
        typed = [value if isinstance(value, Symbol) else np.asarray(value, dtype) for value in operands]
        return self.node(kind, typed, function(*map(_sample, typed)))

    def maximum(self, a: Any, b: Any) -> Symbol:
        return self.apply("Max", np.maximum, a, b)

    def minimum(self, a: Any, b: Any) -> Symbol:
        return self.apply("Min", np.minimum, a, b)

    def equal(self, a: Any, b: Any) -> Symbol:
        return self.apply("Equal", np.equal, a, b)

    def greater(self, a: Any, b: Any) -> Symbol:
        return self.apply("Greater", np.greater, a, b)

    def tanh(self, x: Symbol) -> Symbol:
        return self.apply("Tanh", np.tanh, x)

    def round(self, x: Symbol) -> Symbol:
        return self.apply("Round", np.round, x)

    def where(self, flags: Symbol, x: Symbol, other: float) -> Symbol:
        filler = np.asarray(other, x.sample.dtype)
        return self.node("Where", [flags, x, filler], np.where(flags.sample, x.sample, filler))

    def take(self, x: Any, indices: Any, axis: int) -> Symbol:
        return self.node("Gather", [x, indices], np.take(_sample(x), _sample(indices), axis), axis=axis)

    def concatenate(self, parts: Sequence[Symbol], axis: int) -> Symbol:
        return self.node("Concat", parts, np.concatenate([part.sample for part in parts], axis), axis=axis)

    def split(self, x: Symbol, starts: Sequence[int]) -> list[Symbol]:
        return [x[start:stop] for start, stop in pairwise([0, *starts, None])]

    def stack(self, parts: Sequence[Symbol]) -> Symbol:
        return self.concatenate([part.reshape(1, -1) for part in parts], 0)

    def transpose(self, x: Symbol, axes: Sequence[int]) -> Symbol:
        return self.node("Transpose", [x], x.sample.transpose(axes), perm=axes)

    def pad(self, x: Symbol, padding: Sequence[tuple[int, int]]) -> Symbol:
        return self.node("Pad", [x, np.array(padding, np.int64).T.ravel()], np.pad(x.sample, padding))

    def _constant(self, value: np.ndarray) -> str:
        self.constants.append(
            numpy_helper.from_array(np.array(value), name := f"constant:{len(self.constants)}")
        )
        return name


def _sample(value: Any) -> np.ndarray:
    return value.sample if isinstance(value, Symbol) else value


def _declared(name: str, symbol: Symbol) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(symbol.sample.dtype)
    return helper.make_tensor_value_info(name, kind, ["batch", *symbol.sample.shape[1:]])
