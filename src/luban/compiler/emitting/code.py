"""What an operation is given to write with: control flow, and values in registers and in memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from luban.compiler.emitting.builder import TYPES, Condition, double, signed
from luban.compiler.emitting.flow import Flow, Function, Refused, Unreachable
from luban.compiler.emitting.module import INTERRUPTED, NO_MEMORY, UNLIKELY, Context, Module
from luban.compiler.knowledge.facts import Facts
from luban.compiler.knowledge.kinds import (
    BLOCK,
    INT,
    MISSING,
    Array,
    Const,
    Kind,
    Number,
    Reference,
    Register,
    Text,
    Tuple,
    Union,
    Unsupported,
    Value,
    Virtual,
    const,
    whole,
)
from luban.compiler.knowledge.objects import HugeInt, Marker, lives_in_registers, owner_of
from luban.compiler.knowledge.sites import ITEM, Site
from luban.compiler.memory.layout import HEADER, WORD, WORDS_SHIFT, header, word_order

MOST_BYTES = 1 << 40


@dataclass
class View:
    """An array taken apart. Its lengths and strides are whole numbers where they are known."""

    block: Register
    offset: Register
    dtype: np.dtype
    shape: list[Register]
    strides: list[Register]
    is_dense: bool = False
    source: Site | None = None

    @property
    def value(self) -> Value:
        kind = Array(
            self.dtype, [n if isinstance(n, int) else None for n in self.shape], self.is_dense, self.source
        )
        return self.as_kind(kind)

    def as_kind(self, kind: Array) -> Value:
        lengths = [n for n, known in zip(self.shape, kind.shape, strict=True) if known is None]
        return Value(kind, (self.block, self.offset, *lengths, *([] if kind.is_dense else self.strides)))


class Code(Flow, Marker):
    def __init__(self, module: Module, facts: Facts, function: Function) -> None:
        super().__init__(module, facts, function)
        self.unfinished: dict[Register, tuple[int, Site]] = {}  # objects whose `__init__` is running
        self.loop_hint: dict[Any, Kind] = {}  # the variables that the next loop is sure to change
        self.unrolled = 1  # how many times over this point is being written
        self.spells_out = self.is_steady = False  # while a generator's items are gathered one by one

    def call(self, function: Value, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        raise NotImplementedError

    def call_python(self, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        raise NotImplementedError

    def each(self, iterable: Value, body: Callable[[Value], Any]) -> None:
        raise NotImplementedError

    def specialise(self, function: Any, arguments: Sequence[Value]) -> tuple[Function, list[Value]]:
        """The compiled form of a Python function, and the arguments as it takes them."""
        raise NotImplementedError

    def call_form(
        self, callee: Function, arguments: Sequence[Value], copy: Register = "%copy"
    ) -> tuple[str, Value]:
        """The status, and the result if that is zero."""
        passed = [
            (TYPES[x], r)
            for value in arguments
            for x, r in zip(value.kind.layout, value.registers, strict=True)
        ]
        result = self.invoke(callee.symbol, callee.result_type, ("ptr", "%context"), ("ptr", copy), *passed)
        kind = callee.result.value or MISSING.kind
        status, *registers = (
            self.emit(f"extractvalue {callee.result_type} {result}, {at}")
            for at in range(len(kind.layout) + 1)
        )
        return status, Value(kind, tuple(registers))

    def run(self, function: Any, /, *arguments: Value, **keywords: Value) -> Value:
        return self.call(const(function), arguments, keywords)

    def get(self, value: Value, name: str) -> Value:
        return self.run(getattr, value, const(name))

    def send(self, value: Value, name: str, /, *arguments: Value, **keywords: Value) -> Value:
        return self.dispatch(value, lambda one: self.call(self.get(one, name), arguments, keywords))

    def truth(self, value: Value) -> Condition:
        if not (isinstance(value.kind, Number) and value.kind.layout == "i"):
            value = self.run(bool, value)
        return (
            bool(value.kind.value) if isinstance(value.kind, Const) else self.compare(value.register, "!=", 0)
        )

    def index(self, value: Value) -> Register:
        """The whole number that the value stands for as an index."""

        def one(value: Value) -> Value:
            if isinstance(value.kind, Array) and not value.kind.shape and value.kind.dtype.kind in "iu":
                value = self.send(value, "__getitem__", const(()))
            if not issubclass(value.cls, int | np.integer):
                if isinstance(value.kind, Array) or hasattr(value.cls, "__index__"):
                    raise Unsupported(f"a {value.kind} as an index does not compile")
                self.fail(TypeError)
            if isinstance(value.kind, Const):
                return const(int(value.kind.value))
            self.fail_if(value.kind.dtype == np.uint64 and self.compare(value.register, "<", 0))
            return Value(INT, value.registers)

        return self.lower(self.dispatch(value, one)).register

    def position(self, index: Register, length: Register) -> Register:
        """An index from either end as one from the start."""
        index = self.select(self.compare(index, "<", 0), self.add(index, length), index)
        self.fail_if(self.compare(index, ">=", length, unsigned=True), IndexError)
        return index

    def poll(self) -> None:
        """Lets Ctrl-C in, once in a while."""
        fuel = self.at("%context", Context.FUEL)
        left = self.subtract(self.read("i64", fuel, "fuel"), 1)
        self.write("i64", left, fuel, "fuel")
        is_due, going_on = self.fork(self.compare(left, "<", 0), f", {UNLIKELY}")
        self.block = is_due.block
        self.fail_if(self.invoke("@is_interrupted", "i1", ("ptr", "%context")), INTERRUPTED)
        self.merge([self.park(), going_on])

    def lower(self, value: Value) -> Value:
        """A constant in registers."""
        if not isinstance(value.kind, Const):
            return value
        thing, kind = value.kind.value, self.facts.dynamic(value.kind)
        if kind.cls is HugeInt:
            raise Unsupported("a whole number beyond 64 bits does not compile")
        if isinstance(kind, Number):
            return Value(kind, (double(float(thing)) if kind.layout == "d" else signed(int(thing)),))
        if isinstance(kind, Text):
            data = bytes(thing) if isinstance(thing, bytes) else thing.encode()
            return Value(kind, (self.module.bytes_at(data), len(data)))
        if isinstance(kind, Array):
            owner = owner_of(thing)
            self.facts.changes_of(thing)
            offset = thing.ctypes.data - owner.ctypes.data
            view = View(self._address(owner), offset, thing.dtype, list(thing.shape), list(thing.strides))
            return view.as_kind(kind)
        if isinstance(kind, Reference):
            return Value(kind, (self._address(thing),))
        raise Unsupported(f"{thing!r:.40} cannot be held in a variable that changes")

    def _address(self, thing: Any) -> str:
        name, module = self.name(), self.module
        self.do(module.later(lambda: module.memory.address_text(name, thing)))
        return name

    def convert(self, value: Value, kind: Kind) -> Value:
        for register in value.registers if self.unfinished else ():
            self.finish_object(register)  # from here on it may be read under another name
        source = value.kind
        if source == kind:
            return Value(kind, value.registers)
        if isinstance(source, Union):
            if not (isinstance(kind, Union) and all(member in kind.members for member in source.members)):
                return self.dispatch(value, lambda member: self.convert(member, kind))
            return self._in_union(value.register, source.layout[1:], value.registers[1:], kind)
        if isinstance(kind, Union):
            member = self.convert(value, kind.holder(source))
            return self._in_union(self.facts.tag(member.kind), member.kind.layout, member.registers, kind)
        if isinstance(source, Const):
            return self.convert(self.lower(value), kind)
        if isinstance(source, Array) and isinstance(kind, Array):
            return self.view(value).as_kind(kind)
        if isinstance(source, Tuple) and isinstance(kind, Tuple):
            parts = [self.convert(*pair) for pair in zip(value.items, kind.items, strict=True)]
            return Value(kind, tuple(register for part in parts for register in part.registers))
        if isinstance(source, Tuple) and isinstance(kind, Reference):
            return self.sequence_of(value.items, kind.site)
        raise Unsupported(f"a {source} cannot be held as a {kind}")

    def _in_union(self, tag: Register, layout: str, registers: Sequence[Register], union: Union) -> Value:
        row = self.zeros(union.layout)
        for at, register in zip([0, *union.places(layout)], [tag, *registers], strict=True):
            row[at] = register
        return Value(union, tuple(row))

    def view(self, value: Value) -> View:
        kind, (block, offset, *rest) = (value := self.lower(value)).kind, value.registers
        shape = [rest.pop(0) if n is None else n for n in kind.shape]
        strides = self.dense_strides(shape, kind.dtype) if kind.is_dense else rest
        return View(block, offset, kind.dtype, shape, strides, kind.is_dense, kind.source)

    def dense_strides(self, shape: Sequence[Register], dtype: np.dtype) -> list[Register]:
        strides: list[Register] = [dtype.itemsize]
        for length in reversed(shape[1:]):
            strides.insert(0, self.multiply(strides[0], length))
        return strides[: len(shape)]

    def allocate(self, words: Register, shape: Register, size: Register, is_zeroed: bool) -> str:
        """A block of `size` bytes, which is `words` words with its header."""
        block = self.invoke("@allocate", "ptr", ("ptr", "%context"), ("i64", size))
        self.fail_if(self.emit(f"icmp eq ptr {block}, null"), NO_MEMORY)
        if is_zeroed:
            self.external("llvm.memset.p0.i64", "void", ("ptr", block), ("i8", 0), ("i64", size), ("i1", 0))
        self.write("i64", self.add(self.multiply(words, 1 << WORDS_SHIFT), shape), block, "header")
        return block

    def allocate_items(self, count: Register, layout: str, is_zeroed: bool = False) -> str:
        self.fail_if(self.compare(count, ">", MOST_BYTES, unsigned=True))
        words = self.add(self.multiply(count, len(layout)), 1)
        return self.allocate(words, header(0, layout), self.multiply(words, WORD), is_zeroed or "p" in layout)

    def new_array(self, shape: Sequence[Register], dtype: np.dtype, is_zeroed: bool = False) -> View:
        size: Register = dtype.itemsize
        for length in shape:
            self.fail_if(self.compare(length, "<", 0), ValueError)
            self.fail_if(self.compare(length, ">", 1 << 31))
            self.fail_if(self.compare(size := self.multiply(size, length), ">", 1 << 31))
        block = self.allocate_items(self.divide(self.add(size, WORD - 1), WORD), "i", is_zeroed)
        return View(block, 0, dtype, list(shape), self.dense_strides(shape, dtype), True)

    def new_object(self, site: Site) -> Value:
        module = self.module

        def sized(measure: Callable[[str], int]) -> str:
            return module.later(lambda: measure(module.memory.layout_of(site).letters))

        size = sized(lambda letters: WORD * (len(letters) + 1))
        block = self.allocate(0, sized(lambda letters: header(len(letters) + 1, letters)), size, True)
        return Value(Reference(site), (block,))

    def begin_object(self, site: Site) -> Value:
        """A new object whose fields are followed one by one, so that none needs a test for being absent."""
        thing = self.new_object(site)
        self.unfinished[thing.register] = self.new_scope("object"), site
        return thing

    def finish_object(self, register: Register) -> None:
        if register in self.unfinished:
            scope, site = self.unfinished[register]
            assigned = [name for (s, name), v in self.variables.items() if s == scope and v.holds(True)]
            self.facts.seal(site, assigned)

    def complete_object(self, thing: Value) -> Value:
        self.finish_object(thing.register)
        self.close_scope(self.unfinished.pop(thing.register)[0])
        return thing

    def site(self, thing: Value) -> Site:
        return self.facts.site_of(thing.kind.value) if isinstance(thing.kind, Const) else thing.kind.site.root

    def _field_addresses(self, thing: Value, name: Any, kind: Kind) -> list[Register]:
        if not kind.layout:
            return []
        site, module, block = self.site(thing), self.module, self.lower(thing).register
        return [
            self.at(block, module.later(lambda at=at: module.memory.layout_of(site).offsets[name][at]))  # type: ignore[misc]
            for at in range(len(kind.layout))
        ]

    def load_field(self, thing: Value, name: Any) -> Value:
        if thing.registers and thing.register in self.unfinished:
            assigned = self.variables.get((self.unfinished[thing.register][0], name), MISSING)
            if assigned is MISSING:
                return MISSING
            if not assigned.holds(True):
                self.facts.widen(self.facts.field(self.site(thing), name), MISSING.kind)
        kind = self._known(self.facts.read(self.facts.field(self.site(thing), name)))
        return self._load(kind, self._field_addresses(thing, name, kind), name)

    def store_field(self, thing: Value, name: Any, value: Value, is_new: bool = False) -> None:
        if thing.registers and thing.register in self.unfinished:
            self.variables[self.unfinished[thing.register][0], name], is_new = const(True), True
        if not is_new:
            self.changing(thing)
        value = self._admit(self.site(thing), name, value)
        self._store(
            value, self._field_addresses(thing, name, value.kind), name, None if is_new else self.site(thing)
        )

    def changing(self, thing: Value) -> None:
        """Comes before any change to an object or array that may be a live one."""
        if isinstance(thing.kind, Const) and id(thing.kind.value) not in self.facts.own:
            raise Refused(f"this changes a {thing.kind} that all copies share; make it in __init__ instead")
        site = self.lower(thing).kind.source if thing.cls is np.ndarray else self.site(thing)
        if site:
            if self.facts.read(site.root.is_read_only):
                raise Unsupported(
                    "this may write to an array that is read-only, or that reshape may have copied"
                )
            self.facts.change(site)
            if self.facts.read(site.root.has_shared):
                arguments = ("ptr", "%context"), ("ptr", "%copy"), ("ptr", self.lower(thing).register)
                self.fail_if(self.invoke("@is_shared", "i1", *arguments))

    def _known(self, kind: Kind | None) -> Kind:
        if kind is None:  # nothing is ever stored there
            self.fail()
            raise Unreachable
        return kind

    def storable(self, value: Value) -> Value:
        if isinstance(value.kind, Virtual) and value.kind.lasting:
            value = value.kind.lasting()
        for kind in value.kind.walk():
            if isinstance(kind, Virtual):
                raise Unsupported("a nested function or generator is stored, to be used later")
            if lives_in_registers(kind.cls):
                raise Unsupported("this view cannot be stored; store a list or array of its items")
        return value

    def _admit(self, site: Site, name: Any, value: Value) -> Value:
        value = self.storable(value)
        self.facts.widen(self.facts.field(site, name), value.kind)
        return self.convert(value, self.facts.read(self.facts.field(site, name)))

    def _load(self, kind: Kind, addresses: Sequence[Register], alias: Any) -> Value:
        pairs = zip(kind.layout, addresses, strict=True)
        return Value(kind, tuple(self.read(TYPES[letter], at, (alias, letter)) for letter, at in pairs))

    def _store(self, value: Value, addresses: Sequence[Register], alias: Any, old_site: Site | None) -> None:
        module = self.module
        for letter, register, at in zip(value.kind.layout, value.registers, addresses, strict=True):
            self.write(TYPES[letter], register, at, (alias, letter))
            if letter == "p" and old_site and register != "null":
                text = f"call void @remember(ptr %context, ptr {at}, ptr {register})"
                self.do(module.later(lambda text=text: text if module.memory.lasts(old_site) else ""))  # type: ignore[misc]

    def item_layout(self, sequence: Value) -> str:
        kind = self.facts.read(self.facts.field(self.site(sequence), ITEM))
        return kind.layout if kind else ""

    def length(self, sequence: Value) -> Register:
        length = self.load_field(sequence, "#length")
        return length.kind.value if isinstance(length.kind, Const) else length.register

    def _item_addresses(self, block: Register, index: Register, layout: str) -> list[Register]:
        start = self.at(block, self.add(self.multiply(index, WORD * len(layout)), HEADER))
        return [self.at(start, WORD * word) for word in word_order(layout)]

    def load_item(self, sequence: Value, index: Register) -> Value:
        kind = self._known(self.facts.read(self.facts.field(self.site(sequence), ITEM)))
        block = self.load_field(sequence, "#block").register
        return self._load(kind, self._item_addresses(block, index, kind.layout), ITEM)

    def store_item(self, sequence: Value, index: Register, value: Value, is_new: bool = False) -> None:
        value, block = (
            self._admit(self.site(sequence), ITEM, value),
            self.load_field(sequence, "#block").register,
        )
        addresses = self._item_addresses(block, index, value.kind.layout)
        self._store(value, addresses, ITEM, None if is_new else self.site(sequence))

    def new_sequence(self, length: Register, site: Site, room: Register | None = None) -> Value:
        """Its items are yet to be stored."""
        sequence, room = self.new_object(site), length if room is None else room
        block = self.allocate_items(room, self.item_layout(sequence), is_zeroed=False)
        for name, value in (
            ("#block", Value(BLOCK, (block,))),
            ("#room", whole(room)),
            ("#length", whole(length)),
        ):
            self.store_field(sequence, name, value, is_new=True)
        return sequence

    def sequence_site(self, cls: type) -> Site:
        return self.note(cls, lambda: self.facts.sequence_site(cls))

    def sequence_of(self, items: Sequence[Value], site: Site) -> Value:
        for item in items:
            self.facts.widen(self.facts.field(site, ITEM), item.kind)
        sequence = self.new_sequence(len(items), site, len(items) or 4)
        for index, item in enumerate(items):
            self.store_item(sequence, index, item, is_new=True)
        return sequence
