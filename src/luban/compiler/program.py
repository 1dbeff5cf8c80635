"""One Python function and all that it reaches, from live objects to machine code."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import luban.compiler.library  # noqa: F401
from luban.compiler.emitting.flow import Function
from luban.compiler.emitting.module import Module, Place
from luban.compiler.knowledge.facts import Facts
from luban.compiler.knowledge.kinds import INT, MISSING, Const, Unsupported
from luban.compiler.knowledge.sites import Key
from luban.compiler.memory.encoding import Encoder, Mismatch
from luban.compiler.memory.placement import Placement, changing_sites, sites_within
from luban.compiler.native.linking import Code, link
from luban.compiler.reading.functions import Functions, Reader

MOST_MENDS = 3000
MOST_ROUNDS = 400
DEEPEST_RECURSION = 6000


@contextmanager
def deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, DEEPEST_RECURSION))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


class Program:
    """`main(job, order, data)` is given a constant and two addresses, and returns a whole number.

    A front end with kinds of its own gives a subclass of `Reader`, through which every call passes.
    """

    def __init__(
        self, main: Any, job: Any, own: Mapping[int, Any], roots: Sequence[Any], reader: type[Reader] = Reader
    ) -> None:
        self.facts, self.module, self.roots = Facts(own), Module(), roots
        self._functions, self._main, self._job = Functions(self.facts, self.module, reader), main, job
        self.functions: list[Function] = []

    def settle(self, others: Sequence[Sequence[Any]] = ()) -> None:
        """Widens the facts until they hold for all the code, and for the roots of these other instances."""
        with deep_recursion():
            for _ in range(MOST_ROUNDS):
                self._refresh()
                if not any(function.is_stale for function in self.functions):
                    self._keep_order_in_state()
                    self.facts.complete()
                    for roots in (self.roots, *others):
                        self._admit(roots)
                    if not any(function.is_stale for function in self.functions):
                        return
        raise Unsupported("the kinds of its values never settle")

    def _refresh(self) -> None:
        main = self._functions.form(self._main, (Const(self._job), INT, INT), Place("", 0))
        found, pending = {main: None}, [main]
        while pending:
            self._functions.refresh(function := pending.pop())
            pending += [callee for callee in function.callees if callee not in found]
            found |= function.callees
        self.functions = list(found)

    def _keep_order_in_state(self) -> None:
        """Python may see a dict that lasts, so one whose order varies needs its hash table."""
        for site in sites_within(self.facts, changing_sites(self.facts)).values():
            kinds = [
                fact.value
                for name, fact in site.fields.items()
                if isinstance(name, Key) and name.text in site.keys
            ]
            is_varied = len(site.orders.value) > 1 or any(
                kind and MISSING.kind in kind.members for kind in kinds
            )
            if site.cls is dict and is_varied:
                site.is_hashed.update(True)

    def _admit(self, roots: Sequence[Any]) -> None:
        repeats, last = 0, None
        for _ in range(MOST_MENDS):
            try:
                Encoder(self.facts).encode(list(zip(self.roots, roots, strict=True)))
                return
            except Mismatch as mismatch:
                repeats, last = (repeats + 1) * (str(mismatch) == last), str(mismatch)
                if repeats > 100:
                    break
                mismatch.mend()
        raise Unsupported(f"the copies differ in {last}, which compiled code takes as fixed")

    @property
    def unsupported(self) -> list[Place]:
        return list(dict.fromkeys(place for function in self.functions for place in function.unsupported))

    def link(self) -> tuple[Code, Placement]:
        with deep_recursion():
            placement = self.module.memory = Placement(self.facts, self.module, self.roots)
            return link(self.module, self.functions), placement
