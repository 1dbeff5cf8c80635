"""Turns an instance's Python objects into a copy's memory, and finds what the code did not expect."""

import pickle
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType, MethodType
from typing import Any, NoReturn

import numpy as np

from luban.compiler.emitting.builder import signed
from luban.compiler.knowledge.facts import Facts, part_of
from luban.compiler.knowledge.kinds import (
    Array,
    Const,
    Kind,
    Number,
    Reference,
    Text,
    Tuple,
    Union,
    Unsupported,
    constant_kind,
)
from luban.compiler.knowledge.objects import (
    ABSENT,
    SEQUENCES,
    HugeInt,
    contents,
    is_atom,
    is_immutable,
    is_instance,
    is_number,
    is_stored,
    owner_of,
    stand_in,
)
from luban.compiler.knowledge.sites import ITEM, Key, Site
from luban.compiler.memory.layout import HEADER, WORD, Copy, header, lay_out, word_order

RECORD, HEAP = 1 << 60, 1 << 61  # an image's pointers start from these, until it is installed
Mend = Callable[[], Any]


class Mismatch(Exception):
    """An object is not as the code was compiled for. `mend` widens the facts to take it in."""

    def __init__(self, what: str, mend: Mend) -> None:
        super().__init__(what)
        self.mend = mend


@dataclass
class Image:
    """A copy's memory, and the Python objects that it stands for."""

    record: bytearray
    heap: bytearray = field(default_factory=bytearray)
    twins: dict[int, Any] = field(default_factory=dict)  # for the id of each of the program's live objects
    anchors: list[tuple[Any, Site | None]] = field(default_factory=list)  # the objects that went to the heap
    entropy: list[tuple[Any, int, int]] = field(default_factory=list)  # a generator, an address and a size


def packed(letters: str, registers: Sequence[Any]) -> bytes:
    order = word_order(letters)
    words = sorted(range(len(letters)), key=order.__getitem__)
    return struct.pack(
        "".join("d" if letters[at] == "d" else "q" for at in words), *(registers[at] for at in words)
    )


class Encoder:
    """Without a placement, it only pairs the objects and checks them."""

    def __init__(self, facts: Facts, placement: Any = None) -> None:
        self.facts, self.placement = facts, placement
        self.image = Image(bytearray(placement.record_bytes if placement else Copy.FIRST_FREE))
        self.parents: dict[int, list[Any]] = {}
        self._originals: dict[int, Any] = {}
        self._pending: list[tuple[Any, Any, Mend]] = []
        self._placed: dict[int, tuple[int, Site | None, Any]] = {}
        self._current: Any = None
        self._is_part = False

    def encode(self, roots: Sequence[tuple[Any, Any]]) -> Image:
        for original, twin in roots:
            self._bind(original, twin, lambda: None)
        done = 0
        while done < len(self._pending):
            self._visit(*self._pending[done])
            done += 1
            if done == len(self._pending) and any(key in self._originals for key in self._placed):
                # An object went to the heap before it turned out to have a place of its own.
                self.image, done = Image(self.image.record, twins=self.image.twins), 0
                self._placed.clear()
        addresses = [self._placed[id(thing)][0] for thing, _ in self.image.anchors]
        anchors = self._block(struct.pack(f"{len(addresses)}q", *addresses), "p") if addresses else 0
        struct.pack_into("qq", self.image.record, Copy.OBJECTS, header(2, "p"), anchors)
        return self.image

    def _differs(self, twin: Any, mend: Mend) -> NoReturn:
        raise Mismatch(f"a {type(twin).__name__} in a {type(self._current).__name__}", mend)

    def _bind(self, original: Any, twin: Any, mend: Mend) -> None:
        if id(original) not in self.facts.own:
            if original is not twin and not (is_immutable(original) and _is_same_value(original, twin)):
                self._differs(twin, mend)
            return
        self.parents.setdefault(id(original), []).append(self._current)
        if id(original) in self.image.twins:
            if self.image.twins[id(original)] is not twin:
                self._differs(twin, mend)
        elif type(original) is not type(twin) or id(twin) in self._originals:
            self._differs(twin, mend)
        else:
            self.image.twins[id(original)], self._originals[id(twin)] = twin, original
            self._pending.append((original, twin, mend))

    def _visit(self, original: Any, twin: Any, mend: Mend) -> None:
        if isinstance(original, FunctionType) and original.__code__ is not twin.__code__:
            self._differs(twin, mend)
        if id(original) not in self.facts.changes:
            return
        self._current, facts = original, self.facts
        changes, site = facts.changes[id(original)][1].value, facts.known_site(original)
        can_change = isinstance(original, np.ndarray) or is_stored(original) or is_instance(original)
        thaw = (lambda: facts.change(facts.site_of(original))) if can_change else mend
        if isinstance(original, np.ndarray):
            if _geometry(original) != _geometry(twin):
                self._differs(twin, mend)
            if owner_of(original) is not original:
                return self._bind(owner_of(original), owner_of(twin), mend)
            if not changes and original is not twin and not _has_same_bytes(original, twin):
                self._differs(twin, thaw)
        elif not changes:
            self._compare(original, twin, site, thaw)
        offset = self.placement and self.placement.offsets.get(id(original))
        if offset or changes:
            data = self._contents(twin, site, RECORD + (offset or 0))
            if offset:
                self.image.record[offset : offset + len(data)] = data

    def _compare(self, original: Any, twin: Any, site: Site | None, thaw: Mend) -> None:
        if is_instance(original):
            names = site.stored_fields if site else ()
            ours, theirs = ([part_of(thing, name) for name in names] for thing in (original, twin))
        else:
            ours, theirs = contents(original), contents(twin)
        if len(ours) != len(theirs) or not (ours or original is twin or _is_alike(original, twin)):
            self._differs(twin, thaw)
        for first, second in zip(ours, theirs, strict=True):
            if first is not second or not is_atom(first):
                self._registers(constant_kind(first), second, thaw)

    def _site_of(self, thing: Any) -> Site | None:
        original = self._originals.get(id(thing), thing)
        if id(original) in self.facts.changes and (
            original is not thing or id(thing) not in self.facts.own or id(thing) in self._originals
        ):
            return self.facts.site_of(original)
        if original is not thing:
            return self.facts.site_of(original)
        return self._placed[id(thing)][1] if id(thing) in self._placed else None

    def _slot(self, site: Site, name: Any, thing: Any) -> list[Any]:
        def mend() -> None:
            self.facts.widen(self.facts.field(site, name), self.facts.describe(thing, self._site_of))

        kind = site.root.fields[name].value
        return self._registers(kind, thing, mend) if kind else self._differs(thing, mend)

    def _registers(self, kind: Any, thing: Any, mend: Mend) -> list[Any]:
        cls = type(thing)
        if isinstance(kind, Const):
            self._bind(kind.value, thing, mend)
            return []
        if isinstance(kind, Union):
            member = _member_for(kind, thing) or self._differs(thing, mend)
            row: list[Any] = [self.facts.tag(member)] + [0] * (len(kind.layout) - 1)
            for at, register in zip(
                kind.places(member.layout), self._registers(member, thing, mend), strict=True
            ):
                row[at] = register
            return row
        if isinstance(kind, Number) and cls is kind.cls and is_number(thing):
            return [float(thing) if kind.layout == "d" else signed(int(thing))]
        if isinstance(kind, Text) and (cls is kind.cls or (kind.cls is HugeInt and cls is int)):
            data = bytes(thing) if isinstance(thing, bytes) else str(thing).encode()
            return [self._block(data, "i"), len(data)]
        if isinstance(kind, Tuple) and (parts := _parts(kind, thing)) is not None:
            return [
                r
                for item, part in zip(kind.items, parts, strict=True)
                for r in self._registers(item, part, mend)
            ]
        if isinstance(kind, Array) and cls is np.ndarray and _fits(kind, thing):
            owner = owner_of(thing)
            lengths = [n for n, known in zip(thing.shape, kind.shape, strict=True) if known is None]
            offset = thing.ctypes.data - owner.ctypes.data if thing is not owner else 0
            return [
                self._address(owner, kind.source, mend),
                offset,
                *lengths,
                *(() if kind.is_dense else thing.strides),
            ]
        if isinstance(kind, Reference) and cls is kind.cls:
            return [self._address(thing, kind.site, mend)]
        return self._differs(thing, mend)

    def _address(self, thing: Any, site: Site | None, mend: Mend) -> int:
        is_array = isinstance(thing, np.ndarray)
        is_shared = id(thing) in self.facts.changes and id(thing) not in self.facts.own
        if is_shared or id(thing) in self._originals:
            original = self._originals.get(id(thing), thing)
            if site is None or self.facts.known_site(original) != site:
                self._differs(thing, mend)
            self.parents.setdefault(id(original), []).append(self._current)
            return self.placement.address_of(original) if self.placement else 0
        if id(thing) not in self._placed:
            address = self.reserve(size_of(thing, site))
            self._placed[id(thing)] = address, None if is_array else site, thing
            if not self._is_part:
                self.image.anchors.append((thing, None if is_array else site))
            self.fill(address, self._contents(thing, site, address))
        if not is_array and self._placed[id(thing)][1] != site:
            self._differs(thing, mend)
        return self._placed[id(thing)][0]

    def reserve(self, size: int) -> int:
        self.image.heap += bytes(size)
        return HEAP + len(self.image.heap) - size

    def fill(self, address: int, data: bytes) -> None:
        self.image.heap[address - HEAP : address - HEAP + len(data)] = data

    def _block(self, data: bytes, letters: str) -> int:
        self.fill(address := self.reserve(len(block := _with_header(data, letters))), block)
        return address

    def _contents(self, thing: Any, site: Any, address: int) -> bytes:
        if isinstance(thing, np.ndarray):
            return _with_header(thing.tobytes("A"), "i")
        site, library, was_part = site.root, stand_in(type(thing)), self._is_part
        has_keys = type(thing) is dict and not site.is_hashed.value
        if has_keys:
            self._check_keys(thing, site)
        parts = library.parts_of(thing) if library and not has_keys else None
        for name in parts or ():
            if name not in site.fields:
                self._differs(thing, partial(self.facts.field, site, name))
        fields, registers, own = site.stored_fields, [], {}
        self._is_part = False
        if type(thing) in SEQUENCES:
            own = {
                "#block": [self._items(thing, site)],
                "#room": [len(thing)],
                "#length": self._slot(site, "#length", len(thing)),
            }
        for name in fields:
            self._is_part = parts is not None
            own[name] = (
                own[name]
                if name in own
                else self._slot(site, name, parts[name] if parts else part_of(thing, name))
            )
            registers += own[name]
        self._is_part, layout = was_part, lay_out(fields)
        for name in getattr(library, "entropy", ()):
            is_array = isinstance(parts[name], np.ndarray)  # type: ignore[index]
            span = (
                (own[name][0] + HEADER, parts[name].nbytes)  # type: ignore[index]
                if is_array
                else (address + layout.offsets[name][0], WORD)
            )
            self.image.entropy.append((thing, *span))
        return _with_header(packed(layout.letters, registers), layout.letters)

    def _check_keys(self, mapping: dict[Any, Any], site: Site) -> None:
        keys = tuple(mapping)
        if not all(type(key) is str for key in keys):
            self._differs(mapping, lambda: site.root.is_hashed.update(True))
        if keys not in site.orders.value:
            self._differs(mapping, lambda: site.root.orders.update((*site.root.orders.value, keys)))
        for key in keys:
            if Key(key) not in site.fields:
                self._differs(mapping, partial(self.facts.field, site, Key(key)))

    def _items(self, sequence: Any, site: Site) -> int:
        kind = site.fields[ITEM].value
        letters = kind.layout if kind else ""
        if isinstance(kind, Number) and kind.cls is float and set(map(type, sequence)) <= {float}:
            return self._block(np.array(sequence, float).tobytes(), letters)
        blank = bytes(WORD * len(letters))
        rows = [
            blank if item is ABSENT else packed(letters, self._slot(site, ITEM, item)) for item in sequence
        ]
        return self._block(b"".join(rows), letters)


def size_of(thing: Any, site: Any) -> int:
    if isinstance(thing, np.ndarray):
        return HEADER + -(-thing.nbytes // WORD) * WORD
    return HEADER + WORD * sum(len(kind.layout) for kind in site.stored_fields.values() if kind)


def _with_header(data: bytes, letters: str) -> bytes:
    data += bytes(-len(data) % WORD)
    return struct.pack("q", header(1 + len(data) // WORD, letters)) + data


def _geometry(array: np.ndarray) -> tuple[Any, ...]:
    owner = owner_of(array)
    return array.dtype, array.shape, array.strides, owner is array, array.ctypes.data - owner.ctypes.data


def _has_same_bytes(first: np.ndarray, second: np.ndarray) -> bool:
    if first.dtype == object:
        return first.tolist() == second.tolist()
    return np.array_equal(*(np.frombuffer(array.ravel("A").data, np.uint8) for array in (first, second)))  # type: ignore[arg-type]


def _is_same_value(first: Any, second: Any) -> bool:
    return type(first) is type(second) and (
        repr(first) == repr(second) if is_atom(first) else first == second
    )


def _is_alike(first: Any, second: Any) -> bool:
    """For objects that the compiler reads but cannot look into."""
    if is_instance(first) or is_stored(first) or isinstance(first, FunctionType):
        return True
    if hasattr(first, "iloc"):
        return bool(first.equals(second))
    try:
        return pickle.dumps(first) == pickle.dumps(second)
    except Exception:
        return False


def _fits(kind: Array, array: np.ndarray) -> bool:
    owner = owner_of(array)
    if not (owner.flags.c_contiguous or owner.flags.f_contiguous):
        raise Unsupported("an array that does not own its memory does not compile")
    has_form = (
        array.dtype == kind.dtype
        and array.ndim == len(kind.shape)
        and (array.flags.c_contiguous or not kind.is_dense)
    )
    return has_form and all(
        known in (None, length) for known, length in zip(kind.shape, array.shape, strict=True)
    )


def _parts(kind: Tuple, thing: Any) -> Any:
    if kind.cls is MethodType:
        function = kind.items[0].value  # type: ignore[attr-defined]
        is_it = getattr(thing, "__func__", None) is function or getattr(thing, "__name__", None) == getattr(
            function, "name", 0
        )
        return [function, thing.__self__] if is_it else None
    if type(thing) is not kind.cls:
        return None
    parts = (thing.start, thing.stop, thing.step) if kind.cls in (range, slice) else thing
    return parts if len(parts) == len(kind.items) else None


def _member_for(union: Union, thing: Any) -> Kind | None:
    kind = constant_kind(thing)
    for matches in (
        lambda member: member.family == kind.family,
        lambda member: member.family is kind.cls,
        lambda member: (
            isinstance(member, Const)
            and member.cls is kind.cls
            and not is_immutable(thing)
            and getattr(member.value, "__code__", None) is getattr(thing, "__code__", None)
        ),
    ):
        if found := next(filter(matches, union.members), None):
            return found
    return None
