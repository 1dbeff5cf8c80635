"""Writes a copy's memory back into its Python objects."""

import ctypes
import struct
from collections import deque
from collections.abc import Sequence
from types import MethodType
from typing import Any

import numpy as np

from luban.compiler.knowledge.kinds import Array, Const, Named, Number, Text, Tuple, Union
from luban.compiler.knowledge.objects import ABSENT, SEQUENCES, HugeInt, own_attribute, stand_in
from luban.compiler.knowledge.sites import ITEM, Site
from luban.compiler.memory.layout import HEADER, WORD, WORDS_SHIFT, Copy, word_order
from luban.compiler.memory.placement import Placement


def _word(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def _rows(address: int, letters: str, count: int) -> Any:
    order = word_order(letters)
    form = "".join("d" if letter == "d" else "q" for _, letter in sorted(zip(order, letters, strict=True)))
    if not form:
        return [()] * count
    data = ctypes.string_at(address + HEADER, WORD * len(form) * count)
    return [[row[word] for word in order] for row in struct.iter_unpack(form, data)]


class Decoder:
    def __init__(
        self, placement: Placement, copy: int, twins: dict[int, Any], anchors: Sequence[Any]
    ) -> None:
        """`twins` and `anchors` are those of the image that the copy was last given."""
        self._placement, self._facts, self._twins = placement, placement.facts, twins
        self._objects: dict[int, Any] = {}
        self._arrays: dict[Any, np.ndarray] = {}
        self._unfilled: dict[int, Site | None] = {}
        for key, offset in placement.offsets.items():
            if key in twins:
                self._objects[copy + offset] = twins[key]
                if self._facts.changes[key][1].value:
                    self._unfilled[copy + offset] = self._facts.known_site(self._facts.own[key])
        for (thing, site), (address,) in zip(
            anchors, _rows(_word(copy + Copy.ANCHORS), "p", len(anchors)) if anchors else (), strict=True
        ):
            self._objects[address], self._unfilled[address] = thing, site

    def decode(self) -> None:
        while self._unfilled:
            self._fill(next(iter(self._unfilled)))

    def _value(self, kind: Any, registers: Sequence[Any]) -> Any:
        if kind is None:
            return ABSENT
        if isinstance(kind, Const):
            return self._twins.get(id(kind.value), kind.value)
        if isinstance(kind, Union):
            member = next((m for m in kind.members if self._facts.tag(m) == registers[0]), None)
            return self._value(member, member and [registers[at] for at in kind.places(member.layout)])  # type: ignore[arg-type]
        if isinstance(kind, Number):
            return kind.cls(registers[0] % (1 << 64) if kind.dtype == np.uint64 else registers[0])
        if isinstance(kind, Tuple):
            return self._tuple(kind, registers)
        if not registers[0]:  # an item that has not been set
            return ABSENT
        if isinstance(kind, Text):
            data = ctypes.string_at(registers[0] + HEADER, registers[1])
            return (
                int(data)
                if kind.cls is HugeInt
                else kind.cls(data if issubclass(kind.cls, bytes) else data.decode())
            )
        return (
            self._array(kind, *registers)
            if isinstance(kind, Array)
            else self._object(registers[0], kind.site)
        )

    def _tuple(self, kind: Tuple, registers: Sequence[Any]) -> Any:
        items, at = [], 0
        for item in kind.items:
            items.append(self._value(item, registers[at : at + len(item.layout)]))
            at += len(item.layout)
        if kind.cls is MethodType and (isinstance(items[0], Named) or stand_in(type(items[1]))):
            return getattr(items[1], getattr(items[0], "name", None) or items[0].__name__)
        return kind.cls(items) if kind.cls in (tuple, list) else kind.cls(*items)

    def _known(self, address: int) -> Any:
        if address in self._unfilled:
            self._fill(address)
        shared = self._placement.shared_objects.get(address)
        return self._objects.get(address) if shared is None else self._twins.get(id(shared), shared)

    def _array(self, kind: Array, block: int, offset: int, *rest: int) -> np.ndarray:
        lengths = iter(rest)
        shape = tuple(next(lengths) if n is None else n for n in kind.shape)
        key = block, offset, shape, strides = block, offset, shape, None if kind.is_dense else tuple(lengths)
        if (owner := self._known(block)) is None:
            size = (_word(block) >> WORDS_SHIFT) * WORD - HEADER
            owner = self._objects[block] = np.empty(size, np.uint8)
            ctypes.memmove(owner.ctypes.data, block + HEADER, size)
        if (
            (owner.dtype, owner.shape, offset) == (kind.dtype, shape, 0)
            and strides in (None, owner.strides)
            and (strides or owner.flags.c_contiguous)
        ):
            return owner
        if key not in self._arrays:
            is_empty = 0 in shape
            self._arrays[key] = (
                np.empty(shape, kind.dtype)
                if is_empty
                else np.ndarray(shape, kind.dtype, owner.ravel("A"), offset, strides)
            )
        return self._arrays[key]

    def _object(self, address: int, site: Site) -> Any:
        if (known := self._known(address)) is not None:
            return known
        cls, library = site.cls, stand_in(site.cls)
        if cls is tuple or issubclass(cls, frozenset):
            parts = self._parts(address, site)
            made = (
                tuple(parts[ITEM])
                if cls is tuple
                else cls(
                    key for key, state in zip(parts["_keys"], parts["_states"], strict=True) if state == 1
                )
            )
            return self._objects.setdefault(address, made)
        if cls is deque:
            return self._objects.setdefault(
                address, deque((parts := self._parts(address, site))[ITEM], parts["maxlen"])
            )
        self._objects[address] = library.empty() if hasattr(library, "empty") else cls.__new__(cls)
        self._unfilled[address] = site
        self._fill(address)
        return self._objects[address]

    def _parts(self, address: int, site: Site) -> dict[Any, Any]:
        (registers,), raw = _rows(address, self._placement.layout_of(site).letters, 1), {}
        for name, kind in site.stored_fields.items():
            width = len(kind.layout) if kind else 0
            raw[name], registers = (kind, registers[:width]), registers[width:]
        block = raw.pop("#block", None)
        parts = {name: self._value(*held) for name, held in raw.items()}
        if block:
            item = site.root.fields[ITEM].value
            parts[ITEM] = [
                self._value(item, row)
                for row in _rows(block[1][0], item.layout if item else "", parts["#length"])
            ]
        return parts

    def _fill(self, address: int) -> None:
        site, thing = self._unfilled.pop(address), self._objects[address]
        if isinstance(thing, np.ndarray):
            ctypes.memmove(thing.ctypes.data, address + HEADER, thing.nbytes)
            return
        if isinstance(thing, tuple | frozenset):
            return
        assert site
        parts = self._parts(address, site)
        if type(thing) in SEQUENCES:
            thing.clear()
            thing.extend(parts[ITEM])
        elif type(thing) is dict and not site.root.is_hashed.value:
            values = {key.text: value for key, value in parts.items() if value is not ABSENT}
            thing.clear()
            thing.update({key: values[key] for key in site.keys if key in values})
        elif library := stand_in(type(thing)):
            library.restore(thing, parts)
        else:
            for name, value in parts.items():
                if value is not ABSENT:
                    _set(thing, name, value)
                elif own_attribute(thing, name) is not ABSENT and site.root.fields[name].value:
                    object.__delattr__(thing, name)


def _set(thing: Any, name: str, value: Any) -> None:
    if type(getattr(type(thing), name, None)).__name__ == "member_descriptor":
        object.__setattr__(thing, name, value)
    else:
        vars(thing)[name] = value
