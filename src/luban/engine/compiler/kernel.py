"""Compiled code as a runner. With a warm cache this loads LLVM alone, and not Numba."""

import ctypes
import hashlib
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from luban.engine.blueprint import Blueprint
from luban.engine.compiler import cache as disk
from luban.engine.compiler.driver.shape import ALIGNMENT_BITS, FIRST_SITE, SITE_BITS
from luban.engine.compiler.machine import IS_COMPACT, processor, target_machine
from luban.engine.glue import Glue
from luban.engine.root import Status
from luban.engine.runner import Failure
from luban.engine.storage import Storage
from luban.errors import DefinitionError

METH_FASTCALL = 0x80


class MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class ExceptionRecord(ctypes.Structure):
    """How Numba's code describes an exception: a pickle that is part of the code itself."""

    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_int))


class Loaded:
    """Machine code in this process, where it stays."""

    def __init__(self, built: disk.Built) -> None:
        _resolve(built.needs)
        self.built = built
        self._engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""), target_machine(), use_lmm=IS_COMPACT or None
        )
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(built.code))
        self._engine.finalize_object()
        self._definition = MethodDefinition(
            b"run", self._engine.get_function_address("entry"), METH_FASTCALL, None
        )
        prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
        self.run = prototype(("PyCFunction_NewEx", ctypes.pythonapi))(
            ctypes.addressof(self._definition), None, None
        )
        self.halted = ctypes.c_int32.from_address(self._engine.get_global_value_address("halted"))


class Kernel:
    def __init__(self, plan: Blueprint, loaded: Loaded) -> None:
        self._reach, self._loaded = plan.reach, loaded
        self.run, self.lanes = loaded.run, loaded.built.lanes

    @contextmanager
    def halted(self) -> Iterator[None]:
        """Meanwhile, other threads give up a `while` loop that they are stuck in."""
        self._loaded.halted.value = 1
        try:
            yield
        finally:
            self._loaded.halted.value = 0

    def failures(self, storage: Storage) -> dict[int, Failure]:
        statuses = storage.get("_status").astype(np.uint64)
        failed = np.flatnonzero(statuses > Status.NEEDS_RESET)
        decoded = {status: self._failure(status) for status in set(statuses[failed].tolist())}
        return {
            index: decoded[status]
            for index, status in zip(failed.tolist(), statuses[failed].tolist(), strict=True)
        }

    def _failure(self, status: int) -> Failure:
        address, site = divmod(status, 1 << SITE_BITS)
        record = ExceptionRecord.from_address(address << ALIGNMENT_BITS)
        kind, arguments, _ = pickle.loads(ctypes.string_at(record.data, record.size))
        if kind is Exception and len(arguments) == 2:
            kind = self._reach.exceptions[arguments[0]]
        place = None
        if site >= FIRST_SITE:
            index, line = self._loaded.built.sites[site - FIRST_SITE]
            code = self._reach.rules[index].function.__code__
            place = code.co_filename, code.co_firstlineno + line
        return Failure(kind, " ".join(text for text in arguments if isinstance(text, str)), place)

    def close(self) -> None:
        pass


_loaded: dict[str, Loaded] = {}
_loading = threading.Lock()


def load_kernel(plan: Blueprint, glue: Glue) -> Kernel:
    reach = plan.reach
    operations = {op: reach.rule(function) for op, function in glue.operations.items()}
    accepts = reach.rule(glue.accepts)
    constants = {
        name: reach.freeze(name, value) for name, value in plan.record.constants.items() if name in reach.read
    }
    for record in plan.record.records():
        members = [
            (name, m.offset, m.kind.dtype, m.read_only, getattr(m.kind, "limits", 0))
            for name, m in record.members.items()
        ]
        reach.note(members, hashlib.sha256(record.fresh_bytes).hexdigest(), record.tables)
        reach.note(record.cls in reach.classes and reach.classes.index(record.cls))
    reach.note(plan.inputs, plan.outputs, _toolchain())
    key = reach.digest
    with _loading:
        if key not in _loaded:
            built = disk.load(key)
            if built is None:
                from luban.engine.compiler.build import build

                built = build(plan, glue, operations, accepts, constants)
                disk.store(key, built)
            _loaded[key] = Loaded(built)
    return Kernel(plan, _loaded[key])


@cache
def _toolchain() -> tuple[Any, ...]:
    package = Path(__file__).parents[2]
    sources = sorted(path for folder in ("engine", "model") for path in (package / folder).rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return digest, sys.version, version("numba"), llvm.llvm_version_info, np.__version__, processor()


def _resolve(symbols: list[str]) -> None:
    """LLVM ends the process over a symbol that it cannot find, so look for each first."""
    missing = [name for name in symbols if not hasattr(ctypes.pythonapi, name)]
    if missing:
        from numba.core.registry import cpu_target
        from numba.core.runtime import rtsys

        rtsys.initialize(cpu_target.target_context)
    if missing := [name for name in missing if not llvm.address_of_symbol(name)]:
        raise DefinitionError(f"the rules use a function that cannot be linked: {', '.join(missing)}")
