"""Reading, writing and walking over the items of arrays."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from luban.compiler.emitting.code import Code, View
from luban.compiler.knowledge.kinds import INT, Register, Text, Unsupported, Value, const, whole
from luban.compiler.knowledge.objects import TEXTS
from luban.compiler.memory.layout import HEADER
from luban.compiler.operations.numbers import cast, is_numeric
from luban.compiler.operations.scalars import memory_type, narrowed, widened

BYTE, CHARACTER = np.dtype(np.uint8), np.dtype(np.uint32)


def address(code: Code, view: View, offset: Register = 0) -> Register:
    return code.at(view.block, code.add(code.add(view.offset, offset), HEADER))


def text_view(text: Value) -> View:
    return View(text.registers[0], 0, BYTE, [text.registers[1]], [1], True)


def _characters(code: Code, view: View, offset: Register) -> View:
    unit = CHARACTER if view.dtype.kind == "U" else BYTE
    start = code.add(view.offset, offset)
    return View(view.block, start, unit, [view.dtype.itemsize // unit.itemsize], [unit.itemsize], True)


def load(code: Code, view: View, offset: Register = 0) -> Value:
    dtype = view.dtype
    if dtype.kind not in "US":
        return widened(code, code.read(memory_type(dtype), address(code, view, offset), dtype.str), dtype)
    characters = _characters(code, view, offset)
    text, key = code.new_array(characters.shape, BYTE), (code.new_scope("text"), "length")
    code.variables[key] = Value(INT, (0,))

    def copy(at: Register) -> None:
        character = load(code, characters, code.multiply(at, characters.dtype.itemsize))
        code.fail_if(dtype.kind == "U" and code.compare(character.register, ">", 127))
        store(code, text, at, character)
        length = code.select(
            code.compare(character.register, "!=", 0), code.add(at, 1), code.variables[key].register
        )
        code.variables[key] = Value(INT, (length,))

    code.count(lambda: characters.shape[0], copy, {key: INT})
    return Value(Text(dtype.type), (text.block, code.variables.pop(key).register))


def store(code: Code, view: View, offset: Register, value: Value, is_checked: bool = False) -> None:
    dtype = view.dtype
    if dtype.kind not in "US" and is_numeric(value):
        register = narrowed(code, cast(code, value, dtype.type, is_checked).register, dtype)
        return code.write(memory_type(dtype), register, address(code, view, offset), dtype.str)
    if dtype.kind == "U" and is_numeric(value):
        value = code.run(str, value)
    if dtype.kind not in "US" or value.cls not in TEXTS:
        raise Unsupported(f"storing a {value.kind} in an array of {dtype} does not compile")
    characters, text = _characters(code, view, offset), text_view(code.lower(value))

    def copy(at: Register) -> None:
        is_inside = code.compare(at, "<", text.shape[0])
        character = code.lower(
            code.choose(is_inside, lambda: load(code, text, at), lambda: const(np.uint8(0)))
        )
        code.fail_if(code.compare(character.register, ">", 127))
        store(code, characters, code.multiply(at, characters.dtype.itemsize), character)

    code.count(lambda: characters.shape[0], copy)


def common_shape(code: Code, shapes: Sequence[Sequence[Register]]) -> list[Register]:
    shape: list[Register] = [1] * max(map(len, shapes), default=0)
    for other in shapes:
        for axis, length in enumerate(other, len(shape) - len(other)):
            if shape[axis] == 1 or (isinstance(length, int) and length != 1):
                shape[axis] = length
            elif not isinstance(shape[axis], int) and length != 1:
                shape[axis] = code.select(code.compare(shape[axis], "==", 1), length, shape[axis])
    return shape


def stretched(code: Code, view: View, shape: Sequence[Register]) -> View:
    """The view, broadcast to `shape`."""
    if view.shape == list(shape):
        return view
    extra = max(len(view.shape) - len(shape), 0)
    for length in view.shape[:extra]:
        code.fail_if(code.compare(length, "!=", 1), ValueError)
    strides: list[Register] = [0] * (len(shape) - len(view.shape))
    for length, stride in zip(view.shape[extra:], view.strides[extra:], strict=True):
        differs = code.compare(length, "!=", shape[len(strides)])
        code.fail_if(code.both(differs, code.compare(length, "!=", 1)), ValueError)
        strides.append(code.select(differs, 0, stride))
    is_dense = view.is_dense and strides == view.strides
    return replace(view, shape=list(shape), strides=strides, is_dense=is_dense)


def walk(
    code: Code, shape: Sequence[Register], views: Sequence[View], body: Callable[[list[Register]], Any]
) -> None:
    """Runs `body` on the offset of each item in each view. All have this shape."""
    strides = [view.strides for view in views]
    if len(shape) > 1 and all(view.is_dense for view in views):
        shape, strides = [code.product(shape)], [[view.dtype.itemsize] for view in views]

    def along(axis: int, offsets: list[Register]) -> None:
        def step(at: Register) -> None:
            along(
                axis + 1,
                [code.add(o, code.multiply(at, s[axis])) for o, s in zip(offsets, strides, strict=True)],
            )

        if axis == len(shape):
            body(offsets)
        elif shape[axis] == 1:
            step(0)
        else:
            code.count(lambda: shape[axis], step)

    along(0, [0] * len(views))


def fill(code: Code, target: View, operands: Sequence[Value], compute: Callable[..., Value]) -> None:
    """Sets each item from the matching items of the operands that are arrays, and the others as they are."""
    views = {
        at: stretched(code, code.view(x), target.shape)
        for at, x in enumerate(operands)
        if x.cls is np.ndarray
    }

    def one(offsets: list[Register]) -> None:
        items = {
            at: load(code, view, offset)
            for (at, view), offset in zip(views.items(), offsets[1:], strict=True)
        }
        result = compute(*(items.get(at, operand) for at, operand in enumerate(operands)))
        code.dispatch(result, lambda item: store(code, target, offsets[0], item))

    walk(code, target.shape, [target, *views.values()], one)


def copied(code: Code, array: Value, dtype: np.dtype | None = None, keeps_order: bool = False) -> Value:
    view = code.view(array)
    made = new_like(code, view.shape, dtype or view.dtype, [array] * keeps_order)
    if view.is_dense and made.dtype == view.dtype:
        copy_bytes(code, address(code, made), address(code, view), size_in_bytes(code, view))
    else:
        fill(code, made, [array], lambda item: item)
    return made.value


def new_like(code: Code, shape: Sequence[Register], dtype: np.dtype, operands: Sequence[Value]) -> View:
    """For a result. As in NumPy, it lies by columns if its operands do, which decides if `ravel` copies."""
    made = code.new_array(shape, dtype)
    tables = [view for x in operands if x.cls is np.ndarray and len((view := code.view(x)).shape) == 2]
    by_columns: Any = len(shape) == 2 and bool(tables) and not any(view.is_dense for view in tables)
    for view in tables if by_columns else ():
        down, across = (code.greatest(stride, code.subtract(0, stride)) for stride in view.strides)
        by_columns = code.both(by_columns, code.compare(down, "<", across))
    if by_columns is False:
        return made
    columns = dtype.itemsize, code.multiply(shape[0], dtype.itemsize)
    strides = [code.select(by_columns, *pair) for pair in zip(columns, made.strides, strict=True)]
    return replace(made, strides=strides, is_dense=False)


def size_in_bytes(code: Code, view: View) -> Register:
    return code.product([*view.shape, view.dtype.itemsize])


def copy_bytes(code: Code, target: Register, source: Register, size: Register) -> None:
    code.external("llvm.memcpy.p0.p0.i64", "void", ("ptr", target), ("ptr", source), ("i64", size), ("i1", 0))


def apart(code: Code, operand: Value, target: View) -> Value:
    """The operand, or a copy of it if writing to `target` could change it."""
    if operand.cls is not np.ndarray or (view := code.view(operand)).dtype != target.dtype or view == target:
        return operand
    shares = code.emit(f"icmp eq ptr {view.block}, {target.block}")
    return code.choose(shares, lambda: copied(code, operand), lambda: view.value)


def at_address(code: Code, data: Register, shape: Sequence[Register], dtype: np.dtype) -> View:
    """A dense array in memory that is not the compiler's."""
    block = code.emit(f"getelementptr i8, ptr {data}, i64 {-HEADER}")
    return View(block, 0, dtype, list(shape), code.dense_strides(shape, dtype), True)


def shape_value(shape: Sequence[Register]) -> list[Value]:
    return [whole(length) for length in shape]
