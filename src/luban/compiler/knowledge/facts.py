"""All that has been learnt about one program: how kinds join, and which live objects change."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from types import MethodType
from typing import Any

import numpy as np

from luban.compiler.knowledge.kinds import (
    BLOCK,
    INT,
    MISSING,
    MOST_TUPLE_ITEMS,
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
    ARRAY_KINDS,
    SEQUENCES,
    TEXTS,
    HugeInt,
    contents,
    is_immutable,
    is_instance,
    is_number,
    is_stored,
    own_attribute,
    owner_of,
    stand_in,
)
from luban.compiler.knowledge.sites import ITEM, Fact, Key, Site

MOST_STRINGS = 40  # a value that may be more constant strings than this is held as text
MOST_TUPLE_LENGTHS = 3
MOST_KEYS = 64
UNCHANGING_PACKAGES = {"builtins", "enum", "luban", "math", "numpy", "random"}
MOST_PARTS = 600  # of one kind; only a tuple that holds itself has more


class Facts:
    def __init__(self, own: Mapping[int, Any]) -> None:
        self.own = dict(own)  # by id, the live objects of which each copy has its own
        self.reader: Any = None  # the function that is being written
        self.changes: dict[int, tuple[Any, Fact]] = {}  # for each live object looked into, whether it changes
        self.watched: dict[tuple[int, str], tuple[Any, str, Any]] = {}  # the globals that were taken as fixed
        self.exceptions = Fact(())
        self.caught = Fact(())  # the classes that some `except` names
        self.derived: dict[
            Any, Any
        ] = {}  # objects worked out from live ones, kept so that they stay the same
        self._sites: dict[int, Site] = {}
        self._tags: dict[Any, int] = {MISSING.kind.family: 0}  # so that zeroed memory reads as absent
        self._long_tuples = self.sequence_site(tuple)

    def read(self, fact: Fact) -> Any:
        if self.reader:
            fact.readers.add(self.reader)
        return fact.value

    def widen(self, fact: Fact, kind: Kind) -> None:
        while (joined := self.join(before := fact.value, kind)) != fact.value:
            if fact.value is before:  # a join merges sites, which may widen this very fact
                fact.update(joined)

    def tag(self, kind: Kind) -> int:
        return self._tags.setdefault(kind.family, len(self._tags))

    def watch(self, owner: Any, name: str, value: Any) -> None:
        """Notes a name of a module's globals, or of a class or instance, whose value was taken as fixed."""
        namespace = owner if isinstance(owner, dict) else vars(owner)
        package = str(namespace.get("__name__") or getattr(owner, "__module__", "")).partition(".")[0]
        if package not in UNCHANGING_PACKAGES:
            self.watched[id(namespace if isinstance(namespace, dict) else owner), name] = (
                namespace,
                name,
                value,
            )

    def join(self, first: Kind | None, second: Kind) -> Kind:
        if first is None or first == second:
            return first or second
        families: dict[Any, Kind] = {}
        for member in (*first.members, *second.members):
            other = families.get(member.family)
            families[member.family] = member if other is None else self._join_family(other, member)
        members = self._absorb(families) if len(families) > 1 else list(families.values())
        joined = members[0] if len(members) == 1 else Union(sorted(members, key=self.tag))
        if len(joined.walk()) > MOST_PARTS:
            raise Unsupported("a value here takes too many different forms")
        return joined

    def _join_family(self, first: Any, second: Any) -> Kind:
        if first == second:
            return first
        first, second = self.dynamic(first), self.dynamic(second)
        if isinstance(first, Tuple):
            return Tuple(
                [self.join(*pair) for pair in zip(first.items, second.items, strict=True)], first.cls
            )
        if isinstance(first, Reference):
            self.merge(first.site, second.site)
        if isinstance(first, Array):
            if first.source and second.source:
                self.merge(first.source, second.source)
            shape = [a if a == b else None for a, b in zip(first.shape, second.shape, strict=True)]
            return Array(
                first.dtype, shape, first.is_dense and second.is_dense, first.source or second.source
            )
        return first

    def _absorb(self, families: dict[Any, Kind]) -> list[Kind]:
        """Many constant strings become text, and tuples of many lengths a sequence."""
        for cls in (*TEXTS, tuple):
            narrow = [kind for family, kind in families.items() if kind.cls is cls and family is not cls]
            if not narrow or not (
                cls in families or len(narrow) > (MOST_TUPLE_LENGTHS if cls is tuple else MOST_STRINGS)
            ):
                continue
            general = Reference(self._long_tuples) if cls is tuple else Text(cls)
            families[cls] = wide = self.dynamic(families.get(cls, general))
            for kind in narrow:
                del families[kind.family]
                if isinstance(kind, Tuple) and isinstance(wide, Reference):
                    self.fill(wide.site, kind.items)
        return list(families.values())

    def dynamic(self, kind: Kind) -> Kind:
        """The kind that holds this constant, and others like it, in registers."""
        if not isinstance(kind, Const):
            return kind
        thing = kind.value
        if is_number(thing):
            return Number(kind.cls)
        if kind.cls in TEXTS or kind.cls is int:
            return Text(HugeInt if kind.cls is int else kind.cls)
        if isinstance(thing, np.ndarray):
            return self._array_kind(thing, self.site_of(owner_of(thing)))
        return Reference(self.site_of(thing)) if is_stored(thing) or is_instance(thing) else kind

    @staticmethod
    def _array_kind(array: np.ndarray, source: Site | None) -> Array:
        dtype, owner = array.dtype, owner_of(array)
        is_held = dtype.kind in ARRAY_KINDS and dtype.isnative and dtype.char not in "eg"
        if not (
            is_held and type(array) is np.ndarray and (owner.flags.c_contiguous or owner.flags.f_contiguous)
        ):
            raise Unsupported(f"a {type(array).__name__} of {dtype} does not compile")
        return Array(dtype, array.shape, array.flags.c_contiguous, source)

    def describe(self, thing: Any, site_of: Callable[[Any], Site | None]) -> Kind:
        """A kind that could hold an object of another instance. `site_of` knows those that are placed."""
        kind = constant_kind(thing)
        if isinstance(kind, Tuple) and isinstance(thing, tuple):
            return Tuple([self.describe(item, site_of) for item in thing], kind.cls)
        if isinstance(kind, Tuple) and kind.cls is MethodType:
            return Tuple([kind.items[0], self.describe(thing.__self__, site_of)], MethodType)
        if isinstance(thing, np.ndarray):
            return self._array_kind(thing, site_of(owner_of(thing)))
        if not (is_stored(thing) or is_instance(thing)):
            return kind
        if not (site := site_of(thing)):
            site = self.sequence_site(type(thing)) if type(thing) in SEQUENCES else Site(type(thing))
            self._seed_dict(site, thing)
        return Reference(site)

    def site_of(self, thing: Any) -> Site:
        if id(thing) not in self._sites:
            cls = type(thing)
            site = self._sites[id(thing)] = self.sequence_site(cls) if cls in SEQUENCES else Site(cls)
            site.live.append(thing)
            site.has_shared.value = id(thing) not in self.own
            self.changes_of(thing)
            self._seed_dict(site, thing)
            if cls in SEQUENCES:
                self._fill_from(site, thing)
            if cls is deque:
                self.field(site, "maxlen")
        return self._sites[id(thing)].root

    def complete(self) -> None:
        """Gives each live container all the fields that it takes to be stored."""
        done = 0
        while done < len(self._sites):
            sites, done = list(self._sites.values())[done:], len(self._sites)
            for site in sites:
                if library := stand_in(site.cls):
                    has_keys = site.cls is dict and not site.root.is_hashed.value
                    for name in map(Key, site.keys) if has_keys else library.fields:
                        self.field(site, name)

    def known_site(self, thing: Any) -> Site | None:
        return self._sites[id(thing)].root if id(thing) in self._sites else None

    def sequence_site(self, cls: type) -> Site:
        site = Site(cls)
        site.fields = {"#block": Fact(BLOCK), "#room": Fact(INT), "#length": Fact(), ITEM: Fact()}
        return site

    def fill(self, site: Site, items: Iterable[Kind], length: int | None = None) -> None:
        items = list(items)
        self.widen(self.field(site, "#length"), Const(len(items) if length is None else length))
        for kind in dict.fromkeys(items):
            self.widen(self.field(site, ITEM), kind)

    def _fill_from(self, site: Site, things: Any) -> None:
        is_uniform = len(things) > MOST_TUPLE_ITEMS and len(set(map(type, things))) == 1
        if is_uniform and is_number(things[0]) and is_number(min(things)) and is_number(max(things)):
            self.fill(site, [Number(type(things[0]))], len(things))
        else:
            self.fill(site, [constant_kind(item) for item in things if item is not ABSENT], len(things))

    def _seed_dict(self, site: Site, thing: Any) -> None:
        if isinstance(thing, dict):
            is_record = type(thing) is dict and len(thing) <= MOST_KEYS and all(type(k) is str for k in thing)
            site.is_hashed.value, site.orders.value = not is_record, (tuple(thing),) * is_record

    def field(self, site: Site, name: Any) -> Fact:
        site = site.root
        if name not in site.fields:
            site.fields[name] = Fact(
                MISSING.kind if site.always is not None and name not in site.always else None
            )
            site.names.update((*site.names.value, name))
            for thing in list(site.live):
                self._seed(site, name, thing)
        return site.root.fields[name]

    def _seed(self, site: Site, name: Any, thing: Any) -> None:
        part = part_of(thing, name)
        if is_instance(thing) or isinstance(name, Key) or name == "maxlen":
            kind = constant_kind(part)
        elif isinstance(part, list):  # a stand-in's parts are made afresh each time, so none is a live object
            kind = Reference(self.sequence_site(list))
            self._fill_from(kind.site, part)
        elif isinstance(part, np.ndarray):
            kind = self._array_kind(part, None)
        else:
            kind = Number(type(part)) if is_number(part) else constant_kind(part)
        self.widen(site.root.fields[name], kind)

    def merge(self, first: Site, second: Site) -> None:
        while (first := first.root) is not (second := second.root):
            names = [name for name in (*first.fields, *second.fields)]
            lacking = [(site, name) for name in names for site in (first, second) if name not in site.fields]
            if not lacking:
                return self._merge_roots(
                    *((first, second) if len(first.live) >= len(second.live) else (second, first))
                )
            for site, name in lacking:
                self.field(site, name)

    def _merge_roots(self, kept: Site, gone: Site) -> None:
        gone.join_to(kept)
        unchanged = (
            [] if kept.is_changed == gone.is_changed else list((gone if kept.is_changed else kept).live)
        )
        kept.live += gone.live
        kept.is_changed |= gone.is_changed
        if gone.always is not None:
            kept.always = gone.always if kept.always is None else kept.always & gone.always
        for name in ("has_shared", "is_read_only", "is_hashed", "orders", "names"):
            ours, theirs = getattr(kept, name), getattr(gone, name)
            is_flag = isinstance(ours.value, bool)
            joined = (
                ours.value or theirs.value if is_flag else tuple(dict.fromkeys(ours.value + theirs.value))
            )
            ours.update(joined)
            theirs.update(joined)
            ours.readers |= theirs.readers
        self._thaw(unchanged)
        for name, theirs in list(gone.fields.items()):
            if theirs.value is not None:
                self.widen(kept.root.fields[name], theirs.value)
            ours = kept.root.fields[name]
            theirs.update(ours.value)
            ours.readers |= theirs.readers

    def seal(self, site: Site, assigned: Iterable[Any]) -> None:
        """A new object is complete, and has these fields."""
        site, assigned = site.root, frozenset(assigned)
        site.always = assigned if site.always is None else site.always & assigned
        for name in [name for name in site.fields if name not in assigned]:
            self.widen(self.field(site, name), MISSING.kind)

    def changes_of(self, thing: Any) -> Fact:
        if id(thing) not in self.changes:
            self.changes[id(thing)] = thing, Fact(False)
        return self.changes[id(thing)][1]

    def change(self, site: Site) -> None:
        if not (site := site.root).is_changed:
            site.is_changed = True
            self._thaw(site.live)

    def _thaw(self, things: Iterable[Any]) -> None:
        for thing in things:
            if id(thing) in self.own:
                self.changes_of(thing).update(True)

    def is_frozen(self, thing: Any) -> bool:
        """Whether no code changes this container itself."""
        if is_immutable(thing):
            return True
        if isinstance(thing, np.ndarray):
            self.changes_of(thing)
            thing = owner_of(thing)
        return not self.read(self.changes_of(thing))

    def is_data(self, thing: Any, depth: int = 0) -> bool:
        """Whether it is frozen all the way down, and has no code that could do anything."""
        if is_immutable(thing):
            return True
        if isinstance(thing, np.ndarray):
            return thing.dtype != object and self.is_frozen(thing)
        is_container = type(thing) in (list, tuple, deque, dict, set) and depth < 20
        return (
            is_container
            and self.is_frozen(thing)
            and all(self.is_data(x, depth + 1) for x in contents(thing))
        )


def part_of(thing: Any, name: Any) -> Any:
    """What belongs in the field `name` of a live object."""
    if isinstance(name, Key):
        return thing.get(name.text, ABSENT)
    if isinstance(thing, deque):
        return thing.maxlen
    return own_attribute(thing, name) if is_instance(thing) else stand_in(type(thing)).parts_of(thing)[name]
