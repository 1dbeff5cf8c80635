"""Records the NumPy calls of one decision and plays them back, without the Python that chose them."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np


class Taped:
    """Stands for an array. Like JAX's and ONNX's, it cannot be branched on."""

    __array_ufunc__ = None  # makes NumPy leave `array * taped` to this class

    def __init__(self, tape: "Tape", name: str, sample: np.ndarray) -> None:
        self.tape, self.name, self.sample, self.shape = tape, name, sample, sample.shape

    def __getattr__(self, name: str) -> Any:
        if name == "T":
            return self.tape.call(np.ndarray.transpose, self)
        return lambda *arguments: self.tape.call(getattr(np.ndarray, name), self, *arguments)

    def __getitem__(self, index: Any) -> Any:
        return self.tape.call(operator.getitem, self, index)

    def __bool__(self) -> bool:
        raise TypeError("a recorded array has no truth value")


def _operator(function: Any, swap: bool) -> Any:
    return lambda own, other: own.tape.call(function, *((other, own) if swap else (own, other)))


for _name in ("add", "sub", "mul", "truediv", "matmul"):
    setattr(Taped, f"__{_name}__", _operator(getattr(operator, _name), False))
    setattr(Taped, f"__r{_name}__", _operator(getattr(operator, _name), True))


class Tape:
    """Stands in for NumPy."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._constants: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return lambda *arguments: self.call(getattr(np, name), *arguments)

    def call(self, function: Any, *arguments: Any) -> Any:
        result = function(*map(_sample, arguments))
        if not any(map(_is_taped, arguments)) or (
            len(arguments) > 1 and _changes_nothing(function, arguments, result)
        ):
            return arguments[0] if _is_taped(arguments[0]) else result
        name = f"v{len(self._lines)}"
        self._lines.append(f"{name} = {self._text(function)}({', '.join(map(self._text, arguments))})")
        if isinstance(result, list):
            return [Taped(self, f"{name}[{index}]", part) for index, part in enumerate(result)]
        return Taped(self, name, result)

    def _text(self, value: Any) -> str:
        if isinstance(value, Taped):
            return value.name
        if _is_taped(value):
            return f"[{', '.join(map(self._text, value))}]"
        self._constants[name := f"c{len(self._constants)}"] = value
        return name


def taped(function: Callable[..., list[Any]], *samples: np.ndarray) -> Callable[..., list[Any]]:
    """A faster `function(numpy, *arrays)` for arrays like the samples. Its results may share their memory."""
    tape, names = Tape(), [f"x{index}" for index in range(len(samples))]
    results = function(
        tape, *(Taped(tape, name, sample) for name, sample in zip(names, samples, strict=True))
    )
    lines = [*tape._lines, f"return [{', '.join(map(tape._text, results))}]"]
    exec(f"def played({', '.join(names)}):\n    " + "\n    ".join(lines), tape._constants)
    return tape._constants["played"]


def _is_taped(value: Any) -> bool:
    return any(map(_is_taped, value)) if isinstance(value, list | tuple) else isinstance(value, Taped)


def _sample(value: Any) -> Any:
    if isinstance(value, Taped):
        return value.sample
    return list(map(_sample, value)) if _is_taped(value) else value


def _changes_nothing(function: Any, arguments: tuple[Any, ...], result: Any) -> bool:
    if function is np.ndarray.astype:
        return result.dtype == arguments[0].sample.dtype
    return function is np.ndarray.reshape and result.shape == arguments[0].shape
