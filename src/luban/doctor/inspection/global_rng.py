"""Takes charge of the randomness that an env may use besides its seed.

With these sources fixed, even a badly seeded env repeats itself, so its other faults can be studied. Changing
them under one seed shows whether the env depends on them.
"""

import random
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def state_of(generator: Any) -> Any:
    """A value that changes whenever the generator is drawn from or reseeded."""
    if isinstance(generator, np.random.Generator):
        return repr(generator.bit_generator.state)
    if isinstance(generator, np.random.RandomState):
        state: Any = generator.get_state(legacy=False)["state"]
        return (state["key"].tobytes(), state["pos"]) if "pos" in state else repr(state)
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.get_state().numpy().tobytes()  # PyTorch's


def states_of(generators: dict[str, Any]) -> dict[str, Any]:
    return {name: state_of(generator) for name, generator in generators.items()}


def reseed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif isinstance(generator, np.random.RandomState | random.Random):
        generator.seed(seed)
    else:
        generator.manual_seed(seed)


def mix(*parts: Any) -> int:
    return zlib.crc32(repr(parts).encode())


class Ambient:
    """Patches this process for good: use it in the child only."""

    def __init__(self) -> None:
        self.module_generators: dict[str, Any] = {}
        self.entropy_draws = self.global_salt = 0
        self._entropy = random.Random(0)
        seed = random.Random.seed

        def seed_from_entropy(generator: random.Random, a: Any = None, version: int = 2) -> None:
            seed(generator, self._draw(64) if a is None else a, version)

        random.Random.seed = seed_from_entropy  # type: ignore[method-assign, assignment]
        np.random.bit_generator.randbits = self._draw  # type: ignore[attr-defined]

    def _draw(self, bits: int) -> int:
        self.entropy_draws += 1
        return self._entropy.getrandbits(bits)

    def generators(self) -> dict[str, Any]:
        found = {"np.random": np.random.mtrand._rand, "random": random._inst}  # type: ignore[attr-defined]
        if torch := sys.modules.get("torch"):
            found["torch"] = torch.default_generator
        return found | self.module_generators

    def fix(self, key: Any, salt: int = 0) -> None:
        """`salt` varies the system's entropy only, and `self.global_salt` the global generators only."""
        self._entropy.seed(mix(key, salt))
        for name, generator in self.generators().items():
            reseed(generator, mix(name, key, self.global_salt))

    @contextmanager
    def shielded(self) -> Iterator[None]:
        """Whatever is drawn within leaves no trace."""
        saved = np.random.get_state(), random.getstate(), self._entropy.getstate()
        try:
            yield
        finally:
            np.random.set_state(saved[0])
            random.setstate(saved[1])
            self._entropy.setstate(saved[2])

    def states(self) -> dict[str, Any]:
        return states_of(self.generators())
