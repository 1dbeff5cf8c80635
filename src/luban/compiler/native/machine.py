"""The processor that code is generated for."""

import os
import platform
import sys
from functools import cache

import llvmlite.binding as llvm

# Constants are then addressed directly, which needs code and data in one reserved piece of memory.
IS_COMPACT = sys.platform == "linux" and platform.machine() == "x86_64"


@cache
def processor() -> tuple[str, str]:
    """Its name and features. Numba's two variables override them."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name = os.environ.get("NUMBA_CPU_NAME")
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if name else llvm.get_host_cpu_features().flatten())
    return name or llvm.get_host_cpu_name(), features


def target_machine() -> llvm.TargetMachine:
    name, features = processor()
    model = {"reloc": "pic", "codemodel": "small"} if IS_COMPACT else {"codemodel": "jitdefault"}
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, opt=3, jit=True, **model)
