"""Finds sums of two NumPy bools, which are their `or` where two of Python's would add up to 2."""

import operator
from typing import Any

import numpy as np
from numba.core import ir, types

from luban.engine.numba_backend.inference.types import Stored, is_number
from luban.engine.numba_backend.reading.editor import Editor


def logical_sums(function_ir: Any, kinds: dict[str, Any]) -> set[int]:
    """The ids of those expressions."""
    editor = Editor(function_ir)

    def is_local_array(variable: ir.Var) -> bool:
        return isinstance(kinds[variable.name], types.Array) and not isinstance(kinds[variable.name], Stored)

    def is_numpy_scalar(variable: ir.Var) -> bool:
        made = editor.definition(variable)
        op = getattr(made, "op", None) if is_number(kinds[variable.name]) else None
        if op == "binop" and made.fn is not operator.contains:
            return is_numpy_scalar(made.lhs) or is_numpy_scalar(made.rhs)
        if op == "call":
            function, method = editor.constant(made.func), editor.definition(made.func)
            if getattr(method, "op", None) == "getattr":
                return is_local_array(method.value) and method.attr != "item"
            is_numpys = isinstance(function, np.ufunc) or getattr(function, "__module__", None) == "numpy"
            return is_numpys and not any(isinstance(kinds[given.name], Stored) for given in made.args)
        return op == "getitem" and is_local_array(made.value)

    def is_numpy_bool(variable: ir.Var) -> bool:
        made = editor.definition(variable)
        return id(made) in found or (
            isinstance(kinds[variable.name], types.Boolean) and is_numpy_scalar(variable)
        )

    found: set[int] = set()
    for _, statement in editor.expressions("binop"):
        sides = statement.value.lhs, statement.value.rhs
        are_bools = all(
            isinstance(kinds[side.name], types.Boolean) or id(editor.definition(side)) in found
            for side in sides
        )
        if statement.value.fn is operator.add and are_bools and any(map(is_numpy_bool, sides)):
            found.add(id(statement.value))
    return found
