"""Any observation as a flat vector of features, checked against its space on the way."""

import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from luban.doctor.harness.controls import label
from luban.spaces.nesting import Path, limits, simple_spaces

WHOLE_LIMIT = 1024  # larger arrays are checked in full, but remembered by a sample and a digest
SAMPLE = 96

Complain = Callable[..., None]  # (kind, culprit, text, **details)


def _digest(data: bytes) -> float:
    return zlib.crc32(data) / 2**32


class FeatureBlock:
    """One simple space within an observation."""

    def __init__(self, key: Path, space: Any, start: int) -> None:
        self.key, self.space, self.start, self.name = key, space, start, label("obs", key)
        self.ends = limits(space)
        self.kept = np.arange(0)
        self.is_image = False
        if self.ends is not None:
            self.low, self.high = (np.nan_to_num(end) for end in self.ends)
            size = self.low.size
            self.is_image = size >= 64 and (
                self.low.ndim >= 3 or (self.low.ndim == 2 and space.dtype == "u1")
            )
            sample = np.random.default_rng(0).permutation(size)[: size if size <= WHOLE_LIMIT else SAMPLE]
            self.kept = np.sort(sample)
        self.digested = self.ends is None or self.kept.size < self.low.size
        self.size = self.kept.size + self.digested

    def element(self, position: int) -> str:
        return label("obs", self.key, np.unravel_index(position, self.low.shape) if self.low.ndim else ())

    def read(self, value: Any, complain: Complain) -> np.ndarray | None:
        space = self.space
        if self.ends is None:
            if not space.contains(value):
                complain("obs-out-of-bounds", self.name, f"{self.name} is {value!r:.60}, not in {space}")
            return np.array([_digest(repr(value).encode())])
        exact = type(value) is np.ndarray and value.dtype == space.dtype and value.shape == space.shape
        if not exact and (value := self._coerce(value, complain)) is None:
            return None
        inside = (value >= self.low) & (value <= self.high)
        if np.count_nonzero(inside) < inside.size:
            self._complain_of_range(value, inside, complain)
        if self.digested:
            return np.append(value.ravel()[self.kept], _digest(value.tobytes()))
        return value.astype(float).ravel()

    def _coerce(self, value: Any, complain: Complain) -> np.ndarray | None:
        space, name = self.space, self.name
        try:
            array = np.asarray(value)
        except (ValueError, TypeError, RuntimeError):
            complain("obs-shape", name, f"{name} is a ragged {type(value).__name__}, not an array")
            return None
        if array.dtype.kind not in "biuf":
            complain("obs-dtype", name, f"{name} is {value!r:.60}, but the space holds {space.dtype} numbers")
            try:
                array = array.astype(float).reshape(space.shape)
            except (ValueError, TypeError):
                return None
            return None if value is None else array
        if array.shape != space.shape:
            complain("obs-shape", name, f"{name} has shape {array.shape}, but the space says {space.shape}")
            return array.reshape(space.shape) if array.size == self.low.size and not self.is_image else None
        if isinstance(space, spaces.Box):
            if not isinstance(value, np.ndarray | np.generic):
                complain("obs-dtype", name, f"{name} is a {type(value).__name__}, not a {space.dtype} array")
            elif not np.can_cast(array.dtype, space.dtype):
                complain("obs-dtype", name, f"{name} is {array.dtype}, but the space says {space.dtype}")
            elif array.dtype != space.dtype:
                text = f"{name} is {array.dtype}, which is narrower than the {space.dtype} of the space"
                complain(
                    "obs-dtype",
                    name,
                    text,
                    severity="note" if space.dtype.kind == array.dtype.kind else "warning",
                )
        elif array.dtype.kind == "f":
            complain("obs-dtype", name, f"{name} is {array.dtype}, but {space} holds whole numbers")
        return array.astype(space.dtype) if space.dtype.kind == "f" else array

    def _complain_of_range(self, value: np.ndarray, inside: np.ndarray, complain: Complain) -> None:
        for position in np.flatnonzero(~inside)[: 1 if self.is_image else 8].tolist():
            number, name = float(value.flat[position]), self.element(int(position))
            feature = None if self.digested else self.start + int(position)
            culprit = self.name if self.is_image else name
            if np.isfinite(number):
                low, high = (float(end.flat[position]) for end in self.ends or ())
                text = f"is {number:.7g}, outside its declared range [{low:.7g}, {high:.7g}]"
                complain("obs-out-of-bounds", culprit, f"{name} {text}", feature=feature)
            else:
                complain("non-finite", culprit, f"{name} is {number}", feature=feature)


class Features:
    def __init__(self, space: spaces.Space, given_names: Any = None, lenient: bool = False) -> None:
        self.space, self.is_lenient = space, lenient  # lenient where the space is not the env's own
        self.parts: list[FeatureBlock] = []
        self.names: list[str] = []
        kinds: list[str] = []
        for key, leaf in simple_spaces(space):
            part = FeatureBlock(key, leaf, len(self.names))
            names = [part.element(position) for position in part.kept.tolist()]
            given = given_names.get(key[0]) if isinstance(given_names, dict) and key else given_names
            if isinstance(given, list) and len(given) == len(names):
                names = [f"{name} ({word})" for name, word in zip(names, given, strict=True)]
            self.parts.append(part)
            self.names += names + [part.name] * part.digested
            kind = "pixel" if part.is_image else "number" if isinstance(leaf, spaces.Box) else "category"
            kinds += [kind] * len(names) + ["digest"] * part.digested
        self.kinds = np.array(kinds)
        self.size = len(self.names)
        self.is_mask = np.array(["['action_mask']" in name for name in self.names])
        self.opaque = bool(np.isin(self.kinds, ["pixel", "digest"]).any())  # too rich for a small regression

    def limits(self) -> np.ndarray:
        """The declared least and greatest value of each feature."""
        ends = np.full((2, self.size), np.nan)
        for part in self.parts:
            for side, end in enumerate(part.ends or ()):
                ends[side, part.start : part.start + part.kept.size] = end.ravel()[part.kept]
        return ends

    def read(self, observation: Any, complain: Complain) -> np.ndarray | None:
        """The features, or None where the observation is too malformed to give any."""
        complain = (lambda *_, **__: None) if self.is_lenient else complain
        if not self.parts[0].key:
            return self.parts[0].read(observation, complain)
        values: list[Any] = []
        if not self._unpack(observation, self.space, (), values, complain):
            return None
        vectors = [part.read(value, complain) for part, value in zip(self.parts, values, strict=True)]
        readable = [vector for vector in vectors if vector is not None]
        return np.concatenate(readable) if len(readable) == len(vectors) else None

    def _unpack(self, value: Any, space: Any, key: Path, values: list[Any], complain: Complain) -> bool:
        if isinstance(space, spaces.Dict):
            name = label("obs", key)
            if not isinstance(value, Mapping):
                complain("obs-shape", name, f"{name} is a {type(value).__name__}, but the space is a Dict")
                return False
            for odd in sorted(value.keys() ^ space.keys(), key=str):
                text = "has the undeclared key" if odd in value else "lacks the declared key"
                complain("obs-shape", label(name, (odd,)), f"{name} {text} {odd!r}")
            return all(
                k in value and self._unpack(value[k], part, (*key, k), values, complain)
                for k, part in space.items()
            )
        if isinstance(space, spaces.Tuple):
            if not isinstance(value, tuple | list | np.ndarray) or len(value) != len(space):
                name = label("obs", key)
                complain("obs-shape", name, f"{name} is {value!r:.60}, not a tuple of {len(space)}")
                return False
            return all(
                self._unpack(value[i], part, (*key, i), values, complain) for i, part in enumerate(space)
            )
        values.append(value)
        return True
