"""Loads an object file into this process, and gives its `entry` as a Python function."""

import ctypes

import llvmlite.binding as llvm

from luban.compiler.native.machine import IS_COMPACT, target_machine

METH_FASTCALL = 0x80


class MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class Loaded:
    """Machine code in this process. It must be kept for as long as `entry` or an address is in use.

    The code defines `PyObject *entry(PyObject *self, PyObject **arguments, Py_ssize_t count)`. LLVM ends
    the process over a symbol that it cannot find, so ask `unresolved` first.
    """

    def __init__(self, code: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""), target_machine(), use_lmm=IS_COMPACT or None
        )
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self._definition = MethodDefinition(
            b"entry", self._engine.get_function_address("entry"), METH_FASTCALL, None
        )
        prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
        self.entry = prototype(("PyCFunction_NewEx", ctypes.pythonapi))(
            ctypes.addressof(self._definition), None, None
        )

    def address_of(self, name: str) -> int:
        """Where an exported variable or function lies."""
        return self._engine.get_global_value_address(name)


def unresolved(symbols: list[str]) -> list[str]:
    """Those that neither this process exports nor `llvm.add_symbol` has been given."""
    return [
        name for name in symbols if not hasattr(ctypes.pythonapi, name) and not llvm.address_of_symbol(name)
    ]
