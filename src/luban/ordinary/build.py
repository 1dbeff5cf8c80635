"""Compiles one env: its program, the instances that it must hold for, and what it took as fixed."""

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Wrapper
from gymnasium.vector import AutoresetMode

from luban.compiler.emitting.module import CAUSE_BITS, Place
from luban.compiler.knowledge.kinds import Unsupported
from luban.compiler.knowledge.objects import is_atom
from luban.compiler.memory.encoding import HEAP, RECORD, Encoder, Image, Mismatch
from luban.compiler.program import Program, deep_recursion
from luban.ordinary import driver
from luban.ordinary.actions import Form
from luban.ordinary.instances import GLOBAL_GENERATORS, objects_in
from luban.ordinary.refusals import StaysInPython, because

MOST_WATCHED_ITEMS = 256


class Build:
    """`template` is never stepped. Compiled code takes as constant whatever of it no code changes."""

    def __init__(self, template: Any, other: Any, mode: AutoresetMode, forms: Sequence[Form]) -> None:
        self.template, self._other, self.mode = template, other, mode
        mine, others = objects_in(template), objects_in(other)
        self.shared = {key: thing for key, thing in mine.items() if key in others}
        own = {key: thing for key, thing in mine.items() if key not in others}
        own |= {id(generator): generator for generator in GLOBAL_GENERATORS}
        self.job = driver.Job(template, mode, tuple(forms))
        self.program = Program(driver.main, self.job, own, (template, *GLOBAL_GENERATORS))
        self.facts = self.program.facts

    def again(self, forms: Sequence[Form]) -> "Build":
        return Build(self.template, self._other, self.mode, forms)

    def settle(self, envs: Sequence[Any]) -> None:
        try:
            self.program.settle([(env, *GLOBAL_GENERATORS) for env in envs])
        except Unsupported as error:
            raise because(error) from None
        causes = self.program.unsupported
        if fatal := [place for place in causes if place.is_fatal]:
            raise StaysInPython(*dict.fromkeys([*fatal, *causes]))
        for function in self.program.functions:
            if function.python in (driver.step, driver.restart) and function.result.value is None and causes:
                raise StaysInPython(*dict.fromkeys([*_causes_under(function), *causes]))

    def link(self) -> None:
        try:
            self.code, self.placement = self.program.link()
        except (Unsupported, Mismatch) as error:
            raise because(error) from None
        self._places = list(self.program.module.places)
        self.is_current = self._watch()
        self.pristine = self.encode(self.template)

    @property
    def files(self) -> list[str]:
        """Those whose code was read."""
        places = [function.python.__code__.co_filename for function in self.program.functions]
        return sorted({*places, *(place.file for place in self.program.module.places)} - {""})

    @cached_property
    def layers(self) -> list[Any]:
        """The template's wrappers from the outside in, and then the env."""
        layers = [self.template]
        while isinstance(layers[-1], Wrapper):
            layers.append(layers[-1].env)
        return layers

    def may_set(self, name: str) -> bool:
        sites = [self.facts.known_site(env) for env in self.layers]
        return any(site and site.is_changed and name in site.fields for site in sites) or any(
            hasattr(type(env), "__getattr__") for env in self.layers
        )

    def fixed_attribute(self, name: str) -> tuple[Any, ...]:
        """Its value in a tuple, if no copy needs to be asked: it is a plain value that no code assigns."""
        env = self.layers[-1]
        is_forwarded = all(
            name not in vars(layer) and getattr(type(layer), name, None) is getattr(Wrapper, name, None)
            for layer in self.layers[:-1]
        )
        values = [inspect.getattr_static(one.unwrapped, name, self) for one in (env, self._other)]
        is_fixed = (
            is_forwarded and not self.may_set(name) and all(map(is_atom, values)) and values[0] == values[1]
        )
        return (values[0],) if is_fixed else ()

    def place_of(self, status: int) -> Place:
        return self._places[status >> CAUSE_BITS]

    def encode(self, env: Any) -> Image:
        with deep_recursion():
            return Encoder(self.facts, self.placement).encode(
                [(self.template, env), *zip(GLOBAL_GENERATORS, GLOBAL_GENERATORS, strict=True)]
            )

    @cached_property
    def uses_global_generators(self) -> bool:
        return any(id(generator) in self.placement.offsets for generator in GLOBAL_GENERATORS)

    def _watch(self) -> Callable[[], bool]:
        """A quick test that the globals and shared containers are as they were compiled."""
        groups: dict[int, tuple[Any, dict[str, Any]]] = {}
        for (owner, _), (namespace, name, value) in self.facts.watched.items():
            groups.setdefault(owner, (namespace, {}))[1][name] = value
        readers = [(operator.itemgetter(*values), namespace) for namespace, values in groups.values()]
        shared = [thing for key, (thing, _) in self.facts.changes.items() if key not in self.facts.own]
        small = [x for x in shared if type(x) in (list, dict, set) and len(x) <= MOST_WATCHED_ITEMS]
        arrays = [x for x in shared if type(x) is np.ndarray and x.size <= MOST_WATCHED_ITEMS]
        readers += [(np.ndarray.tobytes, array) for array in arrays]  # type: ignore[misc]
        getters, owners = [reader for reader, _ in readers], [owner for _, owner in readers]
        seen, kept = list(map(operator.call, getters, owners)), [thing.copy() for thing in small]

        def is_current() -> bool:
            try:
                return list(map(operator.call, getters, owners)) == seen and small == kept
            except (KeyError, ValueError):  # a name is gone, or an array has been replaced
                return False

        return is_current


def _causes_under(root: Any) -> list[Place]:
    """Those of the functions that never return come first."""
    found, pending, seen = [], [root], {root}  # type: ignore[var-annotated]
    while pending:
        function = pending.pop(0)
        found = [*function.unsupported, *found]
        pending += [
            callee for callee in function.callees if callee.result.value is None and callee not in seen
        ]
        seen |= set(pending)
    return found


def without_entropy(image: Image) -> tuple[bytes, bytes]:
    record, heap = bytearray(image.record), bytearray(image.heap)
    for _, address, size in image.entropy:
        part, start = (heap, address - HEAP) if address >= HEAP else (record, address - RECORD)
        part[start : start + size] = bytes(size)
    return bytes(record), bytes(heap)
