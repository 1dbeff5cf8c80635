"""Each thing that `internals.py` assumes about Numba, checked against Numba alone."""

import ast
import ctypes
from pathlib import Path

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
from llvmlite import ir as llvm_ir
from numba.core import callconv, config, interpreter, ir, lowering, ssa, typeinfer, types

from luban.engine.numba_backend import internals


def typed(function, *kinds):
    with internals.compiling():
        typing_context, context = internals.contexts()
        function_ir, _ = internals.read(function)
        internals.index_definitions(function_ir)
        function_ir = ssa.reconstruct_ssa(function_ir)
        return context, *internals.infer(typing_context, context.target, function_ir, kinds)


def lowered(function, *kinds, reassigned=()):
    context, function_ir, *inferred = typed(function, *kinds)
    library = internals.Library(context.create_module("test"))
    descriptor = internals.describe(function_ir, *inferred, kinds)
    with internals.compiling(), context.push_code_library(library):
        lower = internals.Lower(context, library, descriptor, function_ir, set(reassigned))
        lower.lower()
    return lower


def test_no_other_module_uses_a_private_name():
    named_tuples = {"_replace", "_fields"}
    assert [
        f"{path.name}: {ast.unparse(node)}"
        for path in Path(internals.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and path.name != "internals.py"
        if node.attr[0] == "_" and node.attr[1] != "_" and node.attr not in named_tuples
        if ast.unparse(node.value) not in ("self", "x")
    ] == []


@pytest.mark.parametrize(
    ("ours", "base"),
    [
        (internals.Reader, interpreter.Interpreter),
        (internals.Network, typeinfer.ConstraintNetwork),
        (internals.Inferer, typeinfer.TypeInferer),
        (internals.Lower, lowering.Lower),
    ],
)
def test_the_overridden_methods_exist(ours, base):
    own = {name for name, value in vars(ours).items() if callable(value)}
    assert own - set(dir(base)) <= {"address_of", "op_LOAD_FAST_AND_CLEAR"}  # the second is from Python 3.12


def test_a_value_that_is_named_in_passing_stays_defined():
    def function(x):
        return (y := abs(x)) + y

    assert typed(function, types.int64)[3] == types.int64


def test_definitions_are_looked_up_in_the_index():
    function_ir, _ = internals.read(lambda: 1)
    block = function_ir.blocks[0]
    value = ir.Const(2, block.loc)
    block.prepend(ir.Assign(value, ir.Var(block.scope, "added", block.loc), block.loc))
    internals.index_definitions(function_ir)
    assert function_ir.get_definition("added") is value


def test_inference_widens_and_leaves_no_phi():
    def function(flag):
        x = 1
        if flag:
            x = 0.5
        return x

    _, function_ir, _, result, _ = typed(function, types.boolean)
    assert result == types.float64
    assert not [phi for block in function_ir.blocks.values() for phi in block.find_exprs("phi")]


def two_types(flag):
    x = 1
    if flag:
        x = (1, 2)
    return x


def two_results(flag):
    if flag:
        return 1
    return 1, 2


def no_item(flag):
    items = []
    return len(items)


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (two_types, "the variable x would hold two"),
        (two_results, "different types"),
        (no_item, "never shown"),
    ],
)
def test_errors_are_recognised_by_their_text(function, advice):
    with pytest.raises(numba.TypingError) as raised:
        typed(function, types.boolean)
    assert advice in internals.advice_for(raised.value)
    if function is two_types:
        assert 0 < internals.line_of(raised.value) - function.__code__.co_firstlineno < 5


def test_a_function_is_lowered_into_our_module_with_memory_only_where_asked():
    def function(x):
        once = x + 1
        return once * once

    assert "once" not in lowered(function, types.int64).varmap
    lower = lowered(function, types.int64, reassigned={"once"})
    assert isinstance(lower.address_of("once"), llvm_ir.AllocaInstr)
    assert lower.function in lower.library.module.functions


def test_indices_are_checked_only_while_compiling():
    before = config.BOUNDSCHECK
    with internals.compiling():
        item = numba.njit("f8(f8[:], i8)")(lambda array, i: array[i])
    with pytest.raises(IndexError):
        item(np.zeros(8)[:2], 2)
    assert before == config.BOUNDSCHECK
    assert internals.module_of(item.overloads[item.signatures[0]].library).functions


def test_struct_helpers_and_their_members():
    lower = lowered(lambda: 1)
    context, builder = lower.context, llvm_ir.IRBuilder(lower.function.append_basic_block())
    pair = types.Pair(types.int64, types.float64)
    assert internals.members_of(context.data_model_manager[pair]) == (types.int64, types.float64)
    assert internals.value_of(context.make_helper(builder, pair)).type == context.get_value_type(pair)
    owner = context.get_constant_null(types.MemInfoPointer(types.int64))
    assert internals.list_at(context, builder, types.List(types.int64), owner).size.type.width == 64


def test_return_codes():
    assert callconv.RETCODE_NONE.constant == internals.RETURNED_NONE
    assert callconv.RETCODE_EXC.constant == internals.PYTHON_ERROR


def test_the_header_of_allocated_memory():
    internals.export_runtime()
    assert llvm.address_of_symbol("NRT_MemInfo_call_dtor")
    address = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(llvm.address_of_symbol("NRT_MemInfo_alloc"))(
        40
    )
    count, _, _, data, size, _ = (ctypes.c_int64 * 6).from_address(address)
    assert (count, data, size) == (1, address + internals.HEADER_BYTES, 40)
    assert ctypes.c_int64.from_address(address + internals.DATA_OFFSET).value == data


def test_an_exception_is_a_record_in_the_code():
    @numba.njit("none()")
    def fail():
        raise KeyError("lost")

    result = fail.overloads[()]
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    returned, record = ctypes.c_void_p(), ctypes.c_void_p()
    call = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(address)
    assert call(ctypes.byref(returned), ctypes.byref(record)) == callconv.RETCODE_USEREXC.constant
    assert internals.exception_at(record.value) == (KeyError, ("lost",))
