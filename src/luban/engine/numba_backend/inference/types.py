"""The Numba types of records, arrays of structs and functions, and how types are named to an author."""

from collections.abc import Iterator
from enum import Enum
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.datamodel import default_manager, models, register_default
from numba.core.imputils import RefType, iternext_impl, lower_builtin, lower_cast, lower_constant
from numba.np.numpy_support import from_dtype

from luban.engine.capture import Lookup, is_plain_enum
from luban.engine.memory.layout import Grid, Kind, Record, Scalar, article
from luban.engine.numba_backend import internals
from luban.engine.numba_backend.library.grids import Spread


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


class Lazy(Keyed, types.IteratorType):
    """`map` or `filter`. Its parts are the function, the inner iterator, the item and the call."""

    @property
    def key(self) -> Any:
        return self.parts[:4]

    @property
    def yield_type(self) -> types.Type:
        return self.parts[2]

    def unify(self, context: Any, other: Any) -> Any:
        """A later round of inference knows more about the same iterator."""
        return other if isinstance(other, Lazy) else None


class Member(types.Integer):
    """A member of a plain enum. It is stored as its value, but is always true and equals only itself."""

    def __init__(self, enum: type[Enum]) -> None:
        self.enum = enum
        super().__init__(f"member{id(enum):x}", 64, True)

    def __str__(self) -> str:
        return "int64"  # Numba finds a number's dtype by this

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return None if isinstance(other, Member) else context.can_convert(types.int64, other)


class Stored(types.Array):
    """An array whose items are read as Python's numbers or an enum's members, and not as NumPy's scalars.

    That is a field, a table, or a view or copy of one; or else, with `is_list`, a long constant list.
    """

    def __init__(self, array: types.Array, item: types.Type, is_list: bool = False) -> None:
        self.array, self.item, self.is_list = array, item, is_list
        name = f"{'list' if is_list else 'stored'} {item.name} {array.name}"
        super().__init__(array.dtype, array.ndim, array.layout, not array.mutable, name)

    @property
    def key(self) -> Any:
        return self.array, self.item, self.is_list

    def copy(self, *changes: Any, **named: Any) -> types.Array:
        array = self.array.copy(*changes, **named)
        return Stored(array, self.item, self.is_list) if array.dtype == self.dtype else array

    def unify(self, context: Any, other: Any) -> Any:
        array = self.array.unify(context, getattr(other, "array", other))
        is_alike = array and isinstance(other, Stored) and other.key[1:3] == self.key[1:3]
        return Stored(array, self.item, self.is_list) if is_alike else array

    @property
    def iterator_type(self) -> Any:
        return StoredIterator(self) if self.ndim == 1 else super().iterator_type


class StoredIterator(types.ArrayIterator):
    @property
    def yield_type(self) -> types.Type:
        return self.array_type.item


for _pair in ((Stored, types.Array), (types.Array, Stored), (Stored, Stored)):
    lower_cast(*_pair)(lambda context, builder, source, target, array: array)
register_default(Member)(models.IntegerModel)
register_default(Stored)(models.ArrayModel)
register_default(StoredIterator)(models.ArrayIterator)
lower_constant(Member)(lambda context, builder, kind, member: context.get_constant(types.int64, member.value))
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
    return internals.value_of(iterator)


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


def types_within(kind: Any) -> Iterator[Any]:
    """The type, and the types of all that a value of it holds."""
    yield kind
    if isinstance(kind, types.List | types.ListIter):
        parts = [kind.dtype if isinstance(kind, types.List) else kind.container]
    elif isinstance(kind, types.BoundFunction):
        parts = [kind.this]
    elif isinstance(kind, types.BaseTuple):
        parts = list(dict.fromkeys(kind))
    elif isinstance(kind, types.IteratorType | types.Pair | types.Optional | Bound):
        parts = list(internals.members_of(default_manager[kind]))
    else:
        parts = []
    for part in parts:
        yield from types_within(part)


def is_narrow(kind: Any) -> bool:
    """Whether it is one of NumPy's small scalars, such as an item of a local uint8 or float32 array."""
    return isinstance(kind, types.Integer | types.Float) and kind.bitwidth < 64


def is_long_list(kind: Any) -> bool:
    return isinstance(kind, Stored) and kind.is_list


def for_numba(kind: Any) -> Any:
    """The type to give one of Numba's functions, which know only plain arrays."""
    if isinstance(kind, types.BaseAnonymousTuple) and any(isinstance(item, Stored) for item in kind):
        return types.BaseTuple.from_types(list(map(for_numba, kind)))
    return kind.array if isinstance(kind, Stored) else kind


def for_numba_call(callee: Any, kinds: Any) -> tuple[Any, ...]:
    """A loop, or a list's method, hands on the arrays or items that it is given."""
    hands_on = callee == "getiter" or getattr(callee, "typing_key", None) in (enumerate, zip, iter)
    return tuple(
        kinds if hands_on or isinstance(getattr(callee, "this", None), types.List) else map(for_numba, kinds)
    )


def item_of(array: types.Array) -> types.Type:
    """The type that reading one item gives."""
    return array.item if isinstance(array, Stored) else plain(array.dtype)


def array_of(item: types.Type, ndim: int) -> types.Array:
    """A new local array."""
    if isinstance(item, Member):
        return Stored(types.Array(types.int64, ndim, "C"), item)
    return types.Array(item, ndim, "C")


def common_type(*kinds: Any) -> types.Type:
    """The type that holds all these numbers, which is their own where they share one."""
    return plain(kinds[0]) if len(set(map(plain, kinds))) == 1 else widest(*kinds)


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
        return kind if is_narrow(kind) or isinstance(kind, Member) else widest(kind)
    if isinstance(kind, types.BaseAnonymousTuple):
        return types.BaseTuple.from_types([plain(item) for item in kind])
    return kind


def type_of_kind(kind: Kind) -> types.Type:
    if isinstance(kind, Scalar):
        return Member(kind.enum) if kind.enum and is_plain_enum(kind.enum) else widest(from_dtype(kind.dtype))
    if isinstance(kind, Record):
        return Reference(kind)
    if isinstance(kind.item, Record):
        return References(kind)
    return stored_array(kind.item, len(kind.shape))


def stored_array(scalar: Scalar, ndim: int, readonly: bool = False) -> types.Array:
    return Stored(types.Array(from_dtype(scalar.dtype), ndim, "C", readonly), type_of_kind(scalar))


def scalar_of_type(kind: Any) -> Scalar:
    return Scalar(np.dtype(str(types.unliteral(kind))))


def scalar_in(array: types.Array) -> Scalar:
    """What an array's items are, with their plain enum if they have one."""
    item = item_of(array)
    return Scalar(scalar_of_type(array.dtype).dtype, item.enum if isinstance(item, Member) else None)


def described(kind: Any) -> str:
    """A type in an author's words."""
    if isinstance(kind, Member):
        return article(kind.enum.__name__)
    if hasattr(kind, "noun"):
        return kind.noun
    if is_long_list(kind):
        return "a list"
    if is_number(kind):
        return {types.boolean: "a bool", types.int64: "an int", types.float64: "a float"}[widest(kind)]
    if isinstance(kind, Reference):
        return article(kind.record.cls.__name__)
    if isinstance(kind, types.Array):
        return f"a {kind.ndim}-D array" + ("" if kind.mutable else " that is read-only")
    if isinstance(kind, types.Optional):
        return f"{described(kind.type)} or None"
    if isinstance(kind, types.BaseTuple) and not is_lookup(kind):
        return f"a tuple ({', '.join(map(described, list(kind)[:6]))})"
    names = {
        References: "an array of structs",
        types.List: "a list",
        types.NoneType: "None",
        types.BaseTuple: "a dict",
    }
    names |= {types.StringLiteral: "a str", types.UnicodeType: "a str", types.RangeType: "a range"}
    names |= {
        types.IteratorType: "an iterator",
        Function: "a function",
        Bound: "a method that has not been called",
        types.Callable: "a function",
    }
    return next(
        (name for base, name in names.items() if isinstance(kind, base)), article(type(kind).__name__)
    )
