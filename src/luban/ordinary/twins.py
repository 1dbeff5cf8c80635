"""Passes a copy between compiled memory and its Python objects, which are made when first needed."""

import random
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from luban.compiler.knowledge.kinds import Unsupported
from luban.compiler.library.generators import next_entropy
from luban.compiler.memory.decoding import Decoder
from luban.compiler.memory.encoding import Image, Mismatch
from luban.compiler.memory.layout import WORD, Copy
from luban.compiler.program import deep_recursion
from luban.ordinary.build import Build
from luban.ordinary.driver import RELEASE
from luban.ordinary.instances import (
    GLOBAL_GENERATORS,
    duplicate,
    global_states,
    set_global_states,
)
from luban.ordinary.records import Records


@dataclass
class Twin:
    """A copy as Python objects. They are up to date only while the copy is not in compiled memory."""

    env: Any
    image: Image | None = None
    generators: Any = None  # the states of the global ones
    is_borrowed: bool = False  # a snapshot or another copy has it too


class Twins(Records):
    def __init__(self, build: Build, count: int, factory: Callable[[], Any], threads: int = 1) -> None:
        super().__init__(build, count, threads)
        self._factory = factory
        self.twins: list[Twin | None] = [None] * count
        self.is_compiled = True  # false once every copy is to stay in Python
        self.misfits: dict[int, None] = {}  # the copies whose state the code was not compiled for

    def adopt(self, row: int, twin: Twin) -> None:
        """Takes a copy's state from Python, where the code can hold it."""
        self.twins[row], ids = twin, np.array([row])
        try:
            if not self.is_compiled:
                return self._manage(RELEASE, ids)
            with self._generators_of(twin):
                twin.image = self.build.encode(twin.env)
            self.install(twin.image, ids)
            self.misfits.pop(row, None)
        except (Mismatch, Unsupported, RecursionError):
            self._manage(RELEASE, ids)
            self.misfits[row] = None

    @contextmanager
    def _generators_of(self, twin: Twin) -> Iterator[None]:
        if not (self.build.uses_global_generators or twin.generators):
            yield
            return
        outer = global_states()
        if twin.generators:
            set_global_states(twin.generators)
        else:
            np.random.seed(secrets.randbits(32))
            random.seed(secrets.randbits(64))
        try:
            yield
        finally:
            twin.generators = global_states()
            set_global_states(outer)

    def twin(self, row: int) -> Twin:
        """The copy as Python objects, brought up to date."""
        twin = self.twins[row] or self._new_twin()
        if twin.is_borrowed:
            twin = self._duplicate(twin)
        self.twins[row] = twin
        if not self._is_in_python(row):
            assert twin.image
            with self._generators_of(twin), deep_recursion():
                Decoder(
                    self.build.placement, self._address(row), twin.image.twins, twin.image.anchors
                ).decode()
        return twin

    def _new_twin(self) -> Twin:
        pristine = Twin(self.build.template, self.build.pristine)
        try:
            image = self.build.encode(env := self._factory())
            if [site for _, site in image.anchors] == [site for _, site in self.build.pristine.anchors]:
                return Twin(env, image)
        except Mismatch:
            pass
        return self._duplicate(pristine)

    def _duplicate(self, twin: Twin) -> Twin:
        image, facts = twin.image or Image(bytearray()), self.build.facts

        def is_shared(thing: Any) -> bool:
            is_global = any(thing is generator for generator in GLOBAL_GENERATORS)
            return (
                is_global
                or id(thing) in self.build.shared
                or (id(thing) in facts.changes and id(thing) not in facts.own)
            )

        with deep_recursion():
            env, twins, anchored = duplicate(
                (twin.env, list(image.twins.values()), [x for x, _ in image.anchors]), is_shared
            )
        anchors = [(thing, site) for thing, (_, site) in zip(anchored, image.anchors, strict=True)]
        return Twin(
            env,
            replace(image, twins=dict(zip(image.twins, twins, strict=True)), anchors=anchors),
            twin.generators,
        )

    @contextmanager
    def in_python(self, row: int) -> Iterator[Any]:
        """Lends the copy's env. Whatever is done to it counts."""
        twin, word = self.twin(row), self.records[row, Copy.ENTROPY // WORD :].view(np.uint64)

        def entropy(bits: int) -> int:
            with np.errstate(over="ignore"):
                word[0], drawn = next_entropy(word[0])
            return drawn

        system, np.random.bit_generator.randbits = np.random.bit_generator.randbits, entropy  # type: ignore[attr-defined]
        try:
            with self._generators_of(twin):
                yield twin.env
        finally:
            np.random.bit_generator.randbits = system  # type: ignore[attr-defined]
            self.adopt(row, twin)
