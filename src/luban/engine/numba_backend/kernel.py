"""Compiled code as a runner. With a warm cache this loads LLVM alone, and not Numba."""

import ctypes
import hashlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from luban.compiler.native import cache as disk
from luban.compiler.native.loading import Loaded, unresolved
from luban.compiler.native.machine import processor
from luban.engine.contract import Failure, Unit, failures_in
from luban.engine.memory.storage import Storage
from luban.engine.numba_backend.sites import ALIGNMENT_BITS, FIRST_SITE, SITE_BITS
from luban.errors import DefinitionError


class Kernel:
    def __init__(self, unit: Unit, built: disk.Built, loaded: Loaded) -> None:
        self._reach, self._sites = unit.reach, built.notes["sites"]
        self.run, self.lanes = loaded.entry, built.notes["lanes"]
        self.makes_lists = built.notes["makes_lists"]
        self._halted = ctypes.c_int32.from_address(loaded.address_of("halted"))

    @contextmanager
    def halted(self) -> Iterator[None]:
        """Meanwhile, other threads give up a `while` loop that they are stuck in."""
        self._halted.value = 1
        try:
            yield
        finally:
            self._halted.value = 0

    def failures(self, storage: Storage) -> dict[int, Failure]:
        return failures_in(storage.get("_status"), self._failure)

    def _failure(self, status: int) -> Failure:
        from luban.engine.numba_backend.internals import exception_at

        address, site = divmod(status, 1 << SITE_BITS)
        kind, arguments = exception_at(address << ALIGNMENT_BITS)
        if kind is Exception and len(arguments) == 2:
            kind = self._reach.exceptions[arguments[0]]
        place = None
        if site >= FIRST_SITE:
            index, line = self._sites[site - FIRST_SITE]
            code = self._reach.rules[index].function.__code__
            place = code.co_filename, code.co_firstlineno + line
        return Failure(kind, " ".join(text for text in arguments if isinstance(text, str)), place)

    def close(self) -> None:
        pass


_loaded: dict[str, tuple[disk.Built, Loaded]] = {}
_loading = threading.Lock()


def prepare_kernel(unit: Unit) -> tuple[str, Callable[[], Kernel]]:
    """The hash of all that the code is made from, and a function that builds or loads it."""
    reach = unit.reach
    operations = {op: reach.rule(function) for op, function in unit.operations.items()}
    accepts = reach.rule(unit.accepts)
    constants = {
        name: reach.freeze(name, value) for name, value in unit.record.constants.items() if name in reach.read
    }
    for record in unit.record.records():
        members = [
            (name, m.offset, m.kind.dtype, m.read_only, getattr(m.kind, "limits", 0))
            for name, m in record.members.items()
        ]
        reach.note(members, hashlib.sha256(record.fresh_bytes).hexdigest(), record.tables)
        reach.note(record.cls in reach.classes and reach.classes.index(record.cls))
    reach.note(unit.inputs, unit.outputs, _toolchain())
    key = reach.digest

    def load() -> Kernel:
        with _loading:
            if key not in _loaded:
                built = disk.load(key)
                if built is None:
                    from luban.engine.numba_backend.build import build

                    built = build(unit, operations, accepts, constants)
                    disk.store(key, built)
                _resolve(built.needs)
                _loaded[key] = built, Loaded(built.code)
        return Kernel(unit, *_loaded[key])

    return key, load


@cache
def _toolchain() -> tuple[Any, ...]:
    package = Path(__file__).parents[2]
    folders = ("engine", "model", "compiler/native")
    sources = sorted(path for folder in folders for path in (package / folder).rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return digest, sys.version, version("numba"), llvm.llvm_version_info, np.__version__, processor()


def _resolve(symbols: list[str]) -> None:
    if unresolved(symbols):
        from luban.engine.numba_backend.internals import export_runtime

        export_runtime()
    if missing := unresolved(symbols):
        raise DefinitionError(f"the rules use a function that cannot be linked: {', '.join(missing)}")
