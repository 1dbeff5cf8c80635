"""Compiles a class's glue and rules, links them with the driver, and optimises the whole."""

import math
import re
from typing import Any

import llvmlite.binding as llvm

from luban.compiler.native.cache import Built
from luban.compiler.native.machine import target_machine
from luban.engine.capture import Frozen
from luban.engine.contract import Op, Unit
from luban.engine.numba_backend import internals
from luban.engine.numba_backend.driver import driver_text
from luban.engine.numba_backend.driver.shape import LANE_LOOP, Shape
from luban.engine.numba_backend.handlers import SEE_DOCS, Mistake
from luban.engine.numba_backend.inference.lists import makes_lists_in_a_loop
from luban.engine.numba_backend.inference.typed import Typed
from luban.engine.numba_backend.inference.types import Reference, Row
from luban.engine.numba_backend.program import Program
from luban.engine.numba_backend.runtime import REPLACED, runtime_text

LANES = 32
MOST_BYTES_IN_LANES = 1024  # a larger record does not fit in registers
MOST_OUTPUTS_IN_LANES = 128
MOST_INSTRUCTIONS_IN_LANES = 30_000
MOST_INSTRUCTIONS_TO_INLINE = 1500
EXPORTED = ("entry", "halted")


def build(unit: Unit, operations: dict[Op, Frozen], accepts: Frozen, constants: dict[str, Any]) -> Built:
    with internals.compiling():
        program = Program(unit, constants)
        row = Row((*unit.inputs, *unit.outputs))
        try:
            entries = {
                op: program.typed(rule, (Reference(unit.record), row)) for op, rule in operations.items()
            }
            check = program.typed(accepts, (row,))
            for typed in (*entries.values(), check):
                typed.is_entry = True
                program.emit(typed)
        except Mistake as mistake:
            raise mistake.placed or unit.blame(mistake.advice, mistake.loc and mistake.loc.line) from None
        symbols = {op: typed.descriptor.mangled_name for op, typed in entries.items()}
        machine, makes_lists = target_machine(), makes_lists_in_a_loop(entries[Op.STEP])
        for lanes in (LANES, 1) if _may_vectorise(unit, entries[Op.STEP]) else (1,):
            _mark_for_inlining(program, lanes)
            driver = driver_text(Shape(unit, symbols, check.descriptor.mangled_name, lanes))
            try:
                module = _link(program, driver, machine, lanes)
            except RuntimeError as error:
                raise unit.blame(f"these rules do not compile. {SEE_DOCS}", None) from error
            _optimise(module, machine)
            if lanes == 1 or _is_vectorised(module):
                break
        needs = [f.name for f in (*module.functions, *module.global_variables) if f.is_declaration]
        return Built(
            machine.emit_object(module),
            [n for n in needs if not n.startswith("llvm.")],
            {"lanes": lanes, "sites": list(program.sites), "makes_lists": makes_lists},
        )


def _may_vectorise(unit: Unit, step: Typed) -> bool:
    is_small = (
        unit.record.dtype.itemsize <= MOST_BYTES_IN_LANES and step.inlined_size <= MOST_INSTRUCTIONS_IN_LANES
    )
    outputs = sum(math.prod(column.shape) for column in unit.outputs)
    return is_small and outputs <= MOST_OUTPUTS_IN_LANES and unit.may_vectorise and not step.has_while_loop


def _mark_for_inlining(program: Program, lanes: int) -> None:
    for typed in program.emitted:
        assert typed.function
        is_small = typed.inlined_size <= (
            MOST_INSTRUCTIONS_IN_LANES if lanes > 1 else MOST_INSTRUCTIONS_TO_INLINE
        )
        attributes = typed.function.attributes
        attributes.add("alwaysinline") if is_small else attributes.discard("alwaysinline")


def _link(program: Program, driver: str, machine: llvm.TargetMachine, lanes: int) -> llvm.ModuleRef:
    def parse(text: str) -> llvm.ModuleRef:
        part = llvm.parse_assembly(text)
        part.triple, part.data_layout = machine.triple, str(machine.target_data)
        return part

    module = parse(str(program.library.module))
    for library in program.library.linked:
        module.link_in(internals.module_of(library), preserve=True)
    numba_allocates = any(
        f.name.startswith("NRT_MemInfo_") and f.name not in REPLACED for f in module.functions
    )
    for text in (runtime_text(numba_allocates, lanes > 1), driver):
        module.link_in(parse(text))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in EXPORTED and not value.name.startswith("llvm."):
            value.linkage = "internal"
    module.verify()
    return module


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.slp_vectorization = True
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def _is_vectorised(module: llvm.ModuleRef) -> bool:
    text = "".join(
        str(function) for function in module.functions if function.name in ("block", "block.apart")
    )
    return "%wide.load" in text and not re.search(rf"^{re.escape(LANE_LOOP)}", text, re.MULTILINE)
