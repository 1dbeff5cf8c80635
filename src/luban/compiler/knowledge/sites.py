"""Facts that only ever widen, and the sites that share them."""

from dataclasses import dataclass
from typing import Any

ITEM = "#item"  # the fact of a sequence's items, which is kept among its fields but has no place there


class Fact:
    """Code is written on what a fact says so far, and written again if it changes."""

    __slots__ = ("readers", "value")

    def __init__(self, value: Any = None) -> None:
        self.value = value
        self.readers: set[Any] = set()

    def update(self, value: Any) -> None:
        if value is not self.value and value != self.value:
            self.value = value
            for reader in self.readers:
                reader.is_stale = True


@dataclass(frozen=True)
class Key:
    """Names the field that holds one key of a dict whose keys are all known."""

    text: str


class Site:
    """Objects that have one layout: those made at one place in the code, and any that they meet."""

    def __init__(self, cls: type, live: Any = None) -> None:
        self.cls, self._parent = cls, self
        self.live: list[Any] = [] if live is None else [live]
        self.fields: dict[Any, Fact] = {}
        self.always: frozenset[Any] | None = None  # the fields that every newly made object has
        self.is_changed = False
        self.names = Fact(())  # of the fields, for code that goes through them all
        self.has_shared = Fact(False)  # whether one of the live objects belongs to all copies
        self.is_read_only = Fact(False)
        self.is_hashed = Fact(False)  # whether a dict needs a hash table
        self.orders = Fact(())  # for other dicts, each order that their keys have been given in

    @property
    def root(self) -> "Site":
        site = self._parent
        while site._parent is not site:
            site = site._parent
        self._parent = site
        return site

    def join_to(self, other: "Site") -> None:
        self._parent = other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Site) and self.root is other.root

    def __hash__(self) -> int:
        return hash(self.cls)  # the root may change

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for order in self.root.orders.value for key in order))

    @property
    def stored_fields(self) -> dict[Any, Any]:
        """The kind of each field that has a place in the object."""
        root = self.root
        has_keys = root.cls is dict and not root.is_hashed.value
        return {
            name: fact.value
            for name, fact in root.fields.items()
            if name != ITEM and isinstance(name, Key) == has_keys
        }
