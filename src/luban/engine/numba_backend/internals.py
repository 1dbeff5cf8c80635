"""All that the compiler assumes about Numba beyond its extension API.

No other module uses a private name, subclasses a pass, copies a layout or reads an error's text. When Numba
is upgraded, `tests/engine/test_numba_internals.py` says which assumption has broken.
"""

import ctypes
import pickle
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir as llvm
from numba.core import bytecode, compiler, config, errors, funcdesc, interpreter, ir, ir_utils, lowering
from numba.core.callconv import create_error_model
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import PreLowerStripPhis
from numba.core.typeinfer import ConstraintNetwork, TypeInferer
from numba.cpython.listobj import ListInstance

from luban.engine.numba_backend.handlers import SEE_DOCS

RETURNED_NONE, PYTHON_ERROR = -2, -1  # what a compiled function returns
HEADER_BYTES = 48  # before an array's data: count, destructor, its argument, data, size, allocator
DATA_OFFSET = 24


@contextmanager
def compiling() -> Iterator[None]:
    """Meanwhile, indices are checked inside Numba's own functions too, whatever its variables say."""
    flags = compiler.Flags()
    flags.nrt = flags.boundscheck = True
    with global_compiler_lock, ConfigStack().enter(flags), warnings.catch_warnings():
        warnings.simplefilter("ignore", errors.NumbaWarning)
        config.reload_config()
        before = config.BOUNDSCHECK, config.DISABLE_JIT
        config.BOUNDSCHECK, config.DISABLE_JIT = 1, 0
        try:
            yield
        finally:
            config.BOUNDSCHECK, config.DISABLE_JIT = before


def contexts() -> tuple[Any, Any]:
    """For typing, and for lowering with Python's errors and with checked indices."""
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()
    context = cpu_target.target_context.subtarget(enable_nrt=True, enable_boundscheck=True)
    context.error_model = create_error_model("python", context)
    return cpu_target.typing_context, context


# Reading


class Reader(interpreter.Interpreter):
    """Numba renames `temporary = f(); x = temporary` to `x = f()`, even where `x := f()` reads it again."""

    def interpret(self, code: Any) -> Any:
        self._renamed: list[tuple[ir.Block, ir.Assign, ir.Var]] = []
        self.saves: list[ir.Assign] = []
        function_ir = super().interpret(code)
        statements = [statement for block in function_ir.blocks.values() for statement in block.body]
        missing = {variable.name for statement in statements for variable in statement.list_vars()}
        missing -= {statement.target.name for statement in statements if isinstance(statement, ir.Assign)}
        for block, statement, temporary in self._renamed:
            if temporary.name in missing:
                block.insert_after(ir.Assign(statement.target, temporary, statement.loc), statement)
        return function_ir

    def op_LOAD_FAST_AND_CLEAR(self, inst: Any, res: str) -> None:
        """From Python 3.12, a comprehension sets aside the local that its own variable hides."""
        super().op_LOAD_FAST_AND_CLEAR(inst, res)
        self.saves.append(save := self.current_block.body[-1])
        # Or Numba would drop this statement, and read the local itself further on.
        self.assigner.dest_to_src.pop(save.target.name, None)
        self.assigner.unused_dests.discard(save.target.name)

    def _remove_unused_temporaries(self) -> None:
        block = self.current_block
        before = [(statement, statement.target) for statement in block.find_insts(ir.Assign)]
        super()._remove_unused_temporaries()
        self._renamed += [
            (block, statement, target) for statement, target in before if statement.target is not target
        ]


def read(function: Any) -> tuple[Any, list[ir.Assign]]:
    """A function's IR, and the statements in it that set a local aside for a comprehension."""
    identity = bytecode.FunctionIdentity.from_function(function)
    reader = Reader(identity)
    return reader.interpret(bytecode.ByteCode(identity)), reader.saves


def index_definitions(function_ir: Any) -> None:
    """Numba's passes look up assignments in an index, which an edit leaves out of date."""
    function_ir._definitions = ir_utils.build_definitions(function_ir.blocks)


# Inference


class Network(ConstraintNetwork):
    def propagate(self, inferer: Any) -> list[errors.NumbaError]:
        """One round. Later rounds widen the types, so only the last round's errors count."""
        found = []
        for constraint in self.constraints:
            try:
                constraint(inferer)
            except Exception as raised:
                error = raised if isinstance(raised, errors.NumbaError) else errors.TypingError(repr(raised))
                error.loc = constraint.loc
                found.append(error)
        return found


class Inferer(TypeInferer):
    def __init__(self, typer: Any, function_ir: Any) -> None:
        super().__init__(typer, function_ir, errors.WarningsFixer(errors.NumbaWarning))
        self.constraints = Network()

    def typeof_global(self, statement: Any, target: Any, found: Any) -> None:
        try:
            self.add_type(target.name, self.context.resolve_value_type(found.value), loc=statement.loc)
        except errors.TypingError as error:
            error.loc = statement.loc
            raise

    def typeof_const(self, statement: Any, target: Any, value: Any) -> None:
        self.typeof_global(statement, target, statement.value)


def infer(typer: Any, target: Any, function_ir: Any, kinds: Any) -> tuple[Any, dict[str, Any], Any, Any]:
    """The IR with no phi nodes, and the types of its variables, its result and its calls."""
    inferer = Inferer(typer, function_ir)
    with typer.callstack.register(target, inferer, function_ir.func_id, kinds):
        for index, (name, kind) in enumerate(zip(function_ir.arg_names, kinds, strict=True)):
            inferer.seed_argument(name, index, kind)
        inferer.build_constraint()
        inferer.propagate()
        variables, result, calls = inferer.unify()
    return PreLowerStripPhis()._strip_phi_nodes(function_ir), variables, result, calls


def line_of(error: Exception) -> int | None:
    """Some of Numba's errors give their line only in their text."""
    stated = re.search(r"\((\d+)\)$|, line (\d+)", str(error).strip())
    return getattr(getattr(error, "loc", None), "line", None) or (
        int(stated[1] or stated[2]) if stated else None
    )


def advice_for(error: Exception) -> str:
    """One of Numba's errors in an author's words."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error)).strip()
    if found := re.search(r"Cannot unify .* for '([^'.]+)", text):
        name = "this expression" if found[1].startswith("$") else f"the variable {found[1]}"
        return f"{name} would hold two types, such as a number and an array. Give each its own name"
    if "unify return type" in text:
        return "this function returns values of different types; make every `return` give the same kind"
    if "imprecise type" in text:
        return (
            "the type of this list's items is never shown; append something to it, or start it with an item"
        )
    if found := re.search(r"'(\w+)' is not defined", text):
        return f"the variable {found[1]} is read before it is assigned"
    reason = text.splitlines()[0].split(". Raised from")[0][:160] if text else type(error).__name__
    return f"this does not compile ({reason}). {SEE_DOCS}"


# Lowering


def describe(function_ir: Any, variables: dict[str, Any], result: Any, calls: Any, kinds: Any) -> Any:
    """What lowering needs to know of a typed function. Its symbol is short, and unique in this process."""

    def symbol(name: str, *_: Any, **__: Any) -> str:
        return f"{re.sub(r'[^A-Za-z0-9_.]', '', name)}.{function_ir.func_id.unique_id}"

    descriptor = funcdesc.PythonFunctionDescriptor.from_specialized_function(
        function_ir, variables, result, calls, symbol, inline=False, noalias=False, abi_tags=()
    )
    descriptor.argtypes, descriptor.args = kinds, tuple(function_ir.arg_names)
    return descriptor


class Library:
    """Takes the place of Numba's code library, to gather every rule in one module that is optimised once."""

    def __init__(self, module: llvm.Module) -> None:
        self.module = module
        self.linked: dict[Any, None] = {}  # Numba's own compiled functions that the rules call

    def create_ir_module(self, name: str) -> llvm.Module:
        return self.module

    def add_ir_module(self, module: llvm.Module) -> None:
        pass

    def add_linking_library(self, library: Any) -> None:
        self.linked[library] = None


def module_of(library: Any) -> Any:
    return library._get_module_for_linking()


class Lower(lowering.Lower):
    """Numba keeps a variable that is assigned once in a register. Those in `reassigned` get memory."""

    def __init__(
        self, context: Any, library: Library, descriptor: Any, function_ir: Any, reassigned: set[str]
    ) -> None:
        self._reassigned = reassigned
        super().__init__(context, library, descriptor, function_ir, metadata={})

    def _find_singly_assigned_variable(self) -> None:
        super()._find_singly_assigned_variable()
        self._singly_assigned_vars -= self._reassigned

    def address_of(self, name: str) -> Any:
        self._alloca_var(name, self.typeof(name))
        return self.getvar(name)


def value_of(struct: Any) -> Any:
    """The LLVM value that one of Numba's struct helpers has built."""
    return struct._getvalue()


def members_of(model: Any) -> tuple[Any, ...]:
    """The types inside a data model; none unless it is a struct's."""
    return getattr(model, "_members", ())


def list_at(context: Any, builder: Any, kind: Any, owner: Any) -> Any:
    """Numba's helper for the list whose memory is `owner`."""
    items = ListInstance(context, builder, kind, None)
    items._list.meminfo = owner
    return items


# Running


class ExceptionRecord(ctypes.Structure):
    """How Numba's code describes an exception: a pickle that is part of the code itself."""

    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_int))


def exception_at(address: int) -> tuple[type[BaseException], tuple[Any, ...]]:
    record = ExceptionRecord.from_address(address)
    kind, arguments, _ = pickle.loads(ctypes.string_at(record.data, record.size))
    return kind, arguments


def export_runtime() -> None:
    """Let LLVM find the helpers that Numba's own functions call."""
    rtsys.initialize(cpu_target.target_context)
