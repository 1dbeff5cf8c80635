"""Chooses the compiler for a unit: Numba's, or the one for objects where that refuses or would be slow."""

import re
from contextlib import suppress
from typing import Any

from luban.compiler.native import cache as disk
from luban.engine.contract import DoesNotCompile, Unit
from luban.engine.numba_backend.kernel import prepare_kernel
from luban.errors import DefinitionError
from luban.model.declarations import mistake_at, place

_LIFTED = re.compile(r"cannot build|calls itself|cannot create a \w+ object|`(try|yield|\*args|\*\*)`")
_NOTE = disk.Built(b"", [], {})  # kept when a compiler has been asked in vain, so that it is not asked again


def compiled_runner(unit: Unit) -> Any:
    key, load_kernel = prepare_kernel(unit)
    if disk.load(f"{key}.objects"):
        with suppress(DoesNotCompile):
            return _object_kernel(unit)
    try:
        kernel = load_kernel()
    except DefinitionError as refusal:
        try:
            runner = _object_kernel(unit)
        except DoesNotCompile as error:
            raise _clearer(refusal, error, unit) from None
        disk.store(f"{key}.objects", _NOTE)
        return runner
    if kernel.makes_lists and not disk.load(f"{key}.numba"):
        with suppress(DoesNotCompile):
            return _object_kernel(unit, is_optional=True)
        disk.store(f"{key}.numba", _NOTE)
    return kernel


def _object_kernel(unit: Unit, is_optional: bool = False) -> Any:
    from luban.engine.object_backend.kernel import ObjectKernel

    return ObjectKernel(unit, is_optional)


def _clearer(refusal: DefinitionError, error: DoesNotCompile, unit: Unit) -> Exception:
    """Numba's refusal has the better remedies, but it may be of something that is no obstacle."""
    is_lifted = _LIFTED.search(str(refusal).splitlines()[-1])
    placed = [one for one in error.places if one.file and (is_lifted or one.is_fatal)]
    same = [one for one in error.places if str(refusal).startswith(place(one.file, one.line) + "\n")]
    if placed and (first := (same or placed)[0]) in placed:
        return mistake_at(first.file, first.line, first.reason)
    if not is_lifted:
        return refusal
    first = error.places[0]
    if "the source of" in first.reason:
        return DefinitionError(f"{refusal}\nThis compiles only from source, and {first.reason}")
    return unit.blame(first.reason, first.line)
