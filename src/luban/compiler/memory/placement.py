"""Decides where each live object lies: in every copy's record if it changes, and otherwise once for all."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from luban.compiler.emitting.module import INVARIANT, Module
from luban.compiler.knowledge.facts import Facts
from luban.compiler.knowledge.kinds import Const, Reference, Unsupported
from luban.compiler.knowledge.sites import Site
from luban.compiler.memory.encoding import RECORD, Encoder, size_of
from luban.compiler.memory.layout import HEADER, Copy, Layout, lay_out


def sites_within(facts: Facts, sites: Iterable[Site]) -> dict[int, Site]:
    """These sites, and those that their objects can refer to."""
    found: dict[int, Site] = {}
    pending = list(sites)
    while pending:
        if id(site := pending.pop().root) not in found:
            found[id(site)] = site
            for kind in (part for fact in site.fields.values() if fact.value for part in fact.value.walk()):
                inner = (
                    facts.known_site(kind.value)
                    if isinstance(kind, Const)
                    else kind.site
                    if isinstance(kind, Reference)
                    else None
                )
                pending += filter(None, [inner])
    return found


def changing_sites(facts: Facts) -> list[Site]:
    return [facts.site_of(thing) for thing, changes in facts.changes.values() if changes.value]


class SharedEncoder(Encoder):
    """Writes the program's own live objects, straight into memory that lasts."""

    def __init__(self, facts: Facts, placement: "Placement") -> None:
        super().__init__(facts, placement)
        self._originals = dict(facts.own)
        self.buffers: list[Any] = []

    def _bind(self, original: Any, twin: Any, mend: Any) -> None:
        pass

    def reserve(self, size: int) -> int:
        self.buffers.append((ctypes.c_int64 * (size // 8))())
        return ctypes.addressof(self.buffers[-1])

    def fill(self, address: int, data: bytes) -> None:
        ctypes.memmove(address, data, len(data))

    def place(self, thing: Any, site: Any, address: int) -> None:
        self.fill(address, self._contents(thing, site, address))


class Placement:
    def __init__(self, facts: Facts, module: Module, roots: Sequence[Any]) -> None:
        self.facts, self._module = facts, module
        survey = Encoder(facts)
        self._paired = survey.encode([(root, root) for root in roots]).twins
        pending = [
            thing
            for key, thing in self._paired.items()
            if key in facts.changes and facts.changes[key][1].value
        ]
        own: set[int] = set()
        while pending:  # what refers to a copy's object must be the copy's too
            if (thing := pending.pop()) is not None and id(thing) not in own:
                own.add(id(thing))
                pending += survey.parents.get(id(thing), ())
        self.offsets: dict[int, int] = {}
        self.record_bytes = Copy.FIRST_FREE
        for key, thing in self._paired.items():
            if key in own and (site := facts.known_site(thing)):
                self.offsets[key] = self.record_bytes
                self.record_bytes += size_of(thing, site)
        self._lasting = sites_within(facts, changing_sites(facts))
        self._layouts: dict[int, Layout] = {}
        self._shared = SharedEncoder(facts, self)
        self._addresses: dict[int, int] = {}
        self.shared_objects: dict[int, Any] = {}  # by address

    def layout_of(self, site: Site) -> Layout:
        if id(site.root) not in self._layouts:
            self._layouts[id(site.root)] = lay_out(site.stored_fields)
        return self._layouts[id(site.root)]

    def lasts(self, site: Site) -> bool:
        """Whether such an object can outlive a step."""
        return id(site.root) in self._lasting

    def address_of(self, thing: Any) -> int:
        if id(thing) in self.offsets:
            return RECORD + self.offsets[id(thing)]
        if id(thing) not in self._addresses:
            if self.facts.changes[id(thing)][1].value:
                raise Unsupported(
                    f"a {type(thing).__name__} that changes is held where it cannot be followed"
                )
            is_array, site = isinstance(thing, np.ndarray), self.facts.known_site(thing)
            address = thing.ctypes.data - HEADER if is_array else self._shared.reserve(size_of(thing, site))
            self._addresses[id(thing)], self.shared_objects[address] = address, thing
            if not is_array:
                self._shared.place(thing, site, address)
        return self._addresses[id(thing)]

    def address_text(self, name: str, thing: Any) -> str:
        if id(thing) in self.offsets:
            return f"{name} = getelementptr inbounds i8, ptr %copy, i64 {self.offsets[id(thing)]}"
        entry = self._module.entry(("address", id(thing)), self.address_of(thing))
        cell = f"{name}.at = getelementptr inbounds i8, ptr %context, i64 {entry}"
        return f"{cell}\n{name} = load ptr, ptr {name}.at, {INVARIANT}"
