"""The Numba types of records, arrays of structs and functions, and how types are named to an author."""

from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.datamodel import models, register_default
from numba.core.imputils import RefType, iternext_impl, lower_builtin
from numba.np.numpy_support import from_dtype

from luban.engine.compiler.library import Spread
from luban.engine.layout import Grid, Kind, Record, Scalar, article
from luban.engine.reach import Lookup


class Keyed(types.Type):
    """A type that is the same as another when its parts are."""

    def __init__(self, *parts: Any) -> None:
        self.parts = parts
        types.Type.__init__(self, f"{type(self).__name__}{id(parts[0]):x}")

    @property
    def key(self) -> Any:
        return self.parts


class Reference(Keyed):
    """A pointer to a struct or to the env."""

    @property
    def record(self) -> Record:
        return self.parts[0]


class Row(Keyed):
    """A pointer to one copy's pointer into each column."""

    @property
    def columns(self) -> Any:
        return self.parts[0]


class References(Keyed, types.IterableType):
    """A pointer to an array of structs."""

    @property
    def grid(self) -> Grid:
        return self.parts[0]

    @property
    def item(self) -> Kind:
        return Grid(self.grid.item, self.grid.shape[1:]) if self.grid.shape[1:] else self.grid.item

    @property
    def iterator_type(self) -> "ReferenceIterator":
        return ReferenceIterator(self)


class ReferenceIterator(Keyed, types.IteratorType):
    @property
    def yield_type(self) -> types.Type:
        return type_of_kind(self.parts[0].item)


class Function(Keyed, types.Dummy):
    """A function known while compiling: a rule, or one that the compiler implements."""


class Bound(Keyed):
    """A function together with its first argument: a method, or a closure and what it captured."""


for _pointer in (Reference, Row, References, Function):
    register_default(_pointer)(models.OpaqueModel)


@register_default(Bound)
class BoundModel(models.StructModel):
    def __init__(self, manager: Any, bound: Bound) -> None:
        super().__init__(manager, bound, [("first", bound.parts[1])])


@register_default(ReferenceIterator)
class ReferenceIteratorModel(models.StructModel):
    def __init__(self, manager: Any, iterator: ReferenceIterator) -> None:
        members = [("items", iterator.parts[0]), ("index", types.EphemeralPointer(types.int64))]
        super().__init__(manager, iterator, members)


@lower_builtin("getiter", References)
def _start_iterating(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    iterator = context.make_helper(builder, signature.return_type)
    iterator.items = arguments[0]
    iterator.index = cgutils.alloca_once_value(builder, context.get_constant(types.int64, 0))
    return iterator._getvalue()


@lower_builtin("iternext", ReferenceIterator)
@iternext_impl(RefType.UNTRACKED)
def _next_item(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    items = signature.args[0].parts[0]
    iterator = context.make_helper(builder, signature.args[0], arguments[0])
    index = builder.load(iterator.index)
    has_more = builder.icmp_signed("<", index, index.type(items.grid.shape[0]))
    result.set_valid(has_more)
    with builder.if_then(has_more):
        offset = builder.mul(index, index.type(items.item.dtype.itemsize), flags=["nsw", "nuw"])
        result.yield_(builder.gep(iterator.items, [offset], inbounds=True))
        builder.store(builder.add(index, index.type(1), flags=["nsw", "nuw"]), iterator.index)


def is_whole(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Boolean)


def is_number(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Boolean | types.Float)


def is_lookup(kind: Any) -> bool:
    return getattr(kind, "instance_class", None) is Lookup and isinstance(kind, types.BaseTuple)


def is_spread(kind: Any) -> bool:
    return getattr(kind, "instance_class", None) is Spread and isinstance(kind, types.BaseTuple)


def widest(*kinds: Any) -> types.Type:
    """The Python type that holds all these numbers: bool, int or float."""
    if all(isinstance(kind, types.Boolean) for kind in kinds):
        return types.boolean
    return types.int64 if all(map(is_whole, kinds)) else types.float64


def plain(kind: Any) -> Any:
    """The type without the values of its number literals, so that one compiled function serves all."""
    if is_number(kind):
        return widest(kind)
    if isinstance(kind, types.BaseAnonymousTuple):
        return types.BaseTuple.from_types([plain(item) for item in kind])
    return kind


def type_of_kind(kind: Kind) -> types.Type:
    if isinstance(kind, Scalar):
        return widest(from_dtype(kind.dtype))
    if isinstance(kind, Record):
        return Reference(kind)
    if isinstance(kind.item, Record):
        return References(kind)
    return types.Array(from_dtype(kind.item.dtype), len(kind.shape), "C")


def scalar_of_type(kind: Any) -> Scalar:
    return Scalar(np.dtype(types.unliteral(kind).name))


def described(kind: Any) -> str:
    """A type in an author's words."""
    if is_number(kind):
        return {types.boolean: "a bool", types.int64: "an int", types.float64: "a float"}[widest(kind)]
    if isinstance(kind, Reference):
        return article(kind.record.cls.__name__)
    if isinstance(kind, types.Array):
        return f"a {kind.ndim}-D array" + ("" if kind.mutable else " that is read-only")
    if isinstance(kind, types.Optional):
        return f"{described(kind.type)} or None"
    if isinstance(kind, types.BaseTuple) and not is_lookup(kind):
        return f"a tuple ({', '.join(map(described, kind[:6]))})"
    names = {
        References: "an array of structs",
        types.List: "a list",
        types.NoneType: "None",
        types.BaseTuple: "a dict",
    }
    names |= {types.StringLiteral: "a str", types.UnicodeType: "a str", types.RangeType: "a range"}
    names |= {
        Function: "a function",
        Bound: "a method that has not been called",
        types.Callable: "a function",
    }
    return next(
        (name for base, name in names.items() if isinstance(kind, base)), article(type(kind).__name__)
    )
