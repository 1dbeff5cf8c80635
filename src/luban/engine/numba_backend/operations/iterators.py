"""Iterators that read their source as they go, so that a loop sees what its body has changed."""

from typing import Any

from numba.core import cgutils, types
from numba.core.datamodel import models, register_default
from numba.core.imputils import RefType, call_iternext, iternext_impl, lower_builtin

from luban.engine.numba_backend import internals
from luban.engine.numba_backend.handlers import WORD, Code, Implementation, Value, handles
from luban.engine.numba_backend.inference.types import Lazy, StoredIterator
from luban.engine.numba_backend.library import iterables
from luban.engine.numba_backend.operations.arrays import item_address, load, shape_of


@register_default(Lazy)
class LazyModel(models.StructModel):
    """An iterator's position lies on the stack, so a function returns it by value."""

    def __init__(self, manager: Any, kind: Lazy) -> None:
        super().__init__(manager, kind, [("function", kind.parts[0]), ("inner", kind.parts[1])])

    def get_return_type(self) -> Any:
        return self.get_data_type()

    def as_return(self, builder: Any, value: Any) -> Any:
        return self.as_data(builder, value)

    def from_return(self, builder: Any, value: Any) -> Any:
        return self.load_from_data_pointer(builder, cgutils.alloca_once_value(builder, value))


def implement_lazy(typer: Any, filters: bool, function: Any, items: Any) -> Implementation:
    if filters and function == types.none:
        return typer.call_rule(iterables.true_items, (function, items), {})
    inner = typer.resolve_function_type("getiter", (items,), {}).return_type
    call = typer.resolve_function_type(function, (inner.yield_type,), {})
    kind = Lazy(function, inner, inner.yield_type if filters else call.return_type, filters, call)

    def emit(code: Code, given: Value, source: Value) -> Any:
        iterator = code.context.make_helper(code.builder, kind)
        iterator.function, iterator.inner = code.kept(given), code.apply("getiter", source).llvm
        return internals.value_of(iterator)

    return Implementation(kind, emit)


@lower_builtin("iternext", Lazy)
@iternext_impl(RefType.NEW)
def _next_lazily(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    code, (function, inner, _, filters, _) = Code(builder.lower), signature.args[0].parts
    iterator = context.make_helper(builder, signature.args[0], arguments[0])
    again, done = builder.append_basic_block("again"), builder.append_basic_block("done")
    builder.branch(again)
    builder.position_at_end(again)
    if filters:
        code.lower.loops.poll()
    following = call_iternext(context, builder, inner, iterator.inner)
    result.set_valid(following.is_valid())
    with builder.if_then(following.is_valid()):
        item = Value(inner.yield_type, following.yielded_value())
        answer = code.lower.call(Value(function, iterator.function), item)
        if filters:
            passes = code.apply(bool, answer).llvm
            code.lower.decref(*answer)
            with builder.if_then(builder.not_(passes)):
                code.lower.decref(*item)
                builder.branch(again)
        else:
            code.lower.decref(*item)
        result.yield_(item.llvm if filters else answer.llvm)
    builder.branch(done)
    builder.position_at_end(done)


@lower_builtin("iternext", StoredIterator)
@iternext_impl(RefType.UNTRACKED)
def _next_stored(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    code, iterator = (
        Code.outside_rules(context, builder),
        context.make_helper(builder, signature.args[0], arguments[0]),
    )
    array, index = Value(signature.args[0].array_type, iterator.array), builder.load(iterator.index)
    has_more = builder.icmp_signed("<", index, shape_of(code, array)[0])
    result.set_valid(has_more)
    with builder.if_then(has_more):
        result.yield_(load(code, array.type.dtype, item_address(code, array, [index])))
        builder.store(builder.add(index, WORD(1), flags=["nsw"]), iterator.index)


def _next(items: Any, default: Any = None) -> Any:
    if isinstance(items, types.IteratorType):
        return iterables.first_item if default is None else iterables.first_item_or
    return None


handles(next)(_next)
