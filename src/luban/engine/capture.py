"""One walk that freezes and hashes all the code and constants that the rules can reach.

The compiler sees only what this walk has frozen, so the cache key and the compiled code cannot disagree.
"""

import builtins
import dataclasses
import hashlib
import inspect
import random
import sys
from collections import namedtuple
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, Flag
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from luban.engine.bytecode import call_parents_directly, globals_assigned, loads_of, names_in
from luban.engine.pins import Pins
from luban.model.declarations import mistake_at
from luban.model.struct import Struct

GLUE_MODULE = "luban.engine.declared.glue"
LIBRARIES = {"numpy", "scipy", "numba", "gymnasium"}
ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
OPERATOR_METHODS = sorted(
    [f"__{prefix}{name}__" for name in ARITHMETIC for prefix in ("", "r", "i")]
    + [f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "bool", "int", "float")]
)
OTHER_SPECIAL_METHODS = ("__len__", "__iter__", "__getitem__", "__contains__", "__getattr__", "_missing_")
MAX_CONSTANT_BYTES = 1_000_000  # above this Numba embeds an address, which cannot be cached
MAX_TUPLE_ITEMS = 64  # longer lists of numbers become arrays, which compile faster
GLOBAL_RANDOM = (
    "the rules may not use global random numbers: all copies would share them and no seed would repeat them. "
    "Draw from the copy's own stream, as self.rng.uniform(low, high) or self.rng.integers(n)"
)


@dataclass(eq=False)
class Frozen:
    """A function ready to compile: its globals, closure and defaults are frozen values."""

    function: Any
    index: int | None = None  # its place in `Reach.rules`, if it is the author's code

    def __repr__(self) -> str:
        return self.function.__name__


@dataclass(frozen=True)
class Method:
    rule: Frozen
    binding: str  # "instance", "static" or "property"


@dataclass(frozen=True)
class Refused:
    """A value that is not hashed, so using it is an error."""

    reason: str


@dataclass(eq=False)
class Namespace:
    """A module, class or object whose attributes the rules read."""

    itself: Any = Refused("a module cannot be used as a value here; write module.name in full")
    attributes: dict[str, Any] = field(default_factory=dict)


class Lookup(NamedTuple):
    """A constant dict."""

    ordered_keys: Any
    ordered_values: Any


class Members(tuple):
    """The members of an enum class, which stand for it."""


class Listed(np.ndarray):
    """A long constant list of numbers."""


def is_plain_enum(cls: type) -> bool:
    """Whether its members differ from the numbers that stand for them."""
    return not issubclass(cls, int | Flag)


class Reach:
    def __init__(self, classes: Iterable[type], compiled: bool = True) -> None:
        classes = list(classes)
        self.classes: list[type] = []
        self.arrays: dict[str, np.ndarray] = {}  # the constant ones, by name
        self.pins = Pins(is_active=compiled)
        self.rules: list[Frozen] = []
        self.exceptions: list[type[BaseException]] = []
        self.attributes: dict[tuple[type, str], Any] = {}
        self.read: set[str] = set()  # attribute names
        self.mentioned: set[str] = set()  # the author's assigned attributes and keyword arguments
        self._own_packages = {_package(base) for cls in classes for base in cls.__mro__}
        self._compiled = compiled
        self._frozen: dict[Any, tuple[int, Any]] = {}
        self._hash = hashlib.sha256()
        for cls in classes:
            self._adopt(cls)

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def note(self, *facts: Any) -> None:
        self._hash.update(repr(facts).encode())

    def attribute(self, name: str) -> None:
        """Freeze the method or class constant `name` of every class that has one."""
        if name in self.read:
            return
        self.read.add(name)
        for cls in list(self.classes) if not name.startswith("__") else ():
            self._freeze_attribute(cls, name)

    def _adopt(self, cls: type) -> None:
        """Make a class's methods and operators reachable."""
        if cls not in self.classes:
            self.classes.append(cls)
            names = [name for name in sorted(self.read) if not name.startswith("__")]
            for name in names + [name for name in OPERATOR_METHODS if _defines(cls, name)]:
                self._freeze_attribute(cls, name)

    def _freeze_attribute(self, cls: type, name: str) -> None:
        value = inspect.getattr_static(cls, name, None)
        is_built_in = issubclass(cls, tuple | Enum) and not _defines(cls, name)
        if hasattr(cls, name) and not is_built_in:
            self.note(self.classes.index(cls), name, type(value).__name__)
            self.attributes[cls, name] = self._class_attribute(cls, name, value)
            self.pins.add(next((base for base in cls.__mro__ if name in vars(base)), cls), name)

    def _class_attribute(self, cls: type, name: str, value: Any) -> Any:
        if isinstance(value, staticmethod) and isinstance(value.__func__, FunctionType):
            return Method(self.rule(value.__func__), "static")
        if isinstance(value, property) and isinstance(value.fget, FunctionType):
            return Method(self.rule(value.fget, cls), "property")
        if isinstance(value, FunctionType):
            return Method(self.rule(value, cls), "instance")
        return self.freeze(name, value)

    def rule(self, function: Any, receiver: type | None = None) -> Frozen:
        uses_super = "__class__" in function.__code__.co_freevars
        key = (function, receiver if uses_super else None)
        if key not in self._frozen:
            is_authors = not (function.__module__ or "").startswith(("luban.model.", GLUE_MODULE))
            rule = Frozen(function, len(self.rules) if is_authors else None)
            self._frozen[key] = len(self._frozen), rule
            if is_authors:
                self.rules.append(rule)
            rule.function = self._copy(function, key[1], is_authors)
        self.note("function", self._frozen[key][0])
        return self._frozen[key][1]

    def _copy(self, function: FunctionType, receiver: type | None, is_authors: bool) -> FunctionType:
        code, parents = call_parents_directly(function, receiver)
        self._note_code(code)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        scope: dict[str, Any] = {name: self.rule(parent, receiver) for name, parent in parents.items()}
        enclosed: dict[str, Any] = {}
        for load in loads_of(code):
            name = load.chain[0]
            if load.is_global and name not in parents:
                missing = Refused(f"the name {name} is not defined")
                value = function.__globals__.get(name, getattr(builtins, name, missing))
                self._follow(scope, load.chain, value, (code.co_filename, load.line))
                if is_authors:
                    self.pins.add(function.__globals__, *load.chain)
            elif not load.is_global and name in cells:
                self._follow(enclosed, load.chain, cells[name].cell_contents, (code.co_filename, load.line))
                self.pins.add(cells[name], "cell_contents", *load.chain[1:])
        read, mentioned = names_in(code, getattr(function, "is_bot", False))
        self.mentioned |= mentioned if is_authors else set()
        self.pins.assigned |= globals_assigned(code)
        for name in read:
            self.attribute(name)
        scope |= {"__name__": GLUE_MODULE, "__builtins__": builtins}
        closure = tuple(CellType(enclosed.get(name)) for name in cells)
        defaults = tuple(self.freeze("a default", value) for value in function.__defaults__ or ())
        copy = FunctionType(code, scope, function.__name__, defaults, closure)
        copy.__kwdefaults__ = {
            name: self.freeze(name, v) for name, v in (function.__kwdefaults__ or {}).items()
        }
        return copy

    def _note_code(self, code: CodeType) -> None:
        self.note(code.co_code, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
        self.note(code.co_argcount, code.co_kwonlyargcount, code.co_flags, code.co_linetable)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self.note(constant.co_firstlineno - code.co_firstlineno)
                self._note_code(constant)
            else:
                self.note(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)

    def _follow(
        self, scope: dict[str, Any], chain: tuple[str, ...], value: Any, place: tuple[str, int]
    ) -> None:
        """Freeze `a.b.c` into `scope`, through a namespace for each module or class on the way."""
        name, *rest = chain
        if _is_global_random(value) or (
            self._compiled and any(value is maker for maker in _GENERATOR_MAKERS)
        ):
            raise mistake_at(*place, GLOBAL_RANDOM)
        if not _is_namespace(value):
            if name not in scope:
                scope[name] = self.freeze(name, value)
            return
        namespace = scope.setdefault(name, Namespace())
        self.note(name, rest[:1])
        if rest:
            missing = Refused(f"{name} has no attribute {rest[0]}")
            self.pins.add(value, *rest)
            self._follow(namespace.attributes, tuple(rest), getattr(value, rest[0], missing), place)
        elif not isinstance(value, ModuleType):
            namespace.itself = self.freeze(name, value)

    def freeze(self, name: str, value: Any) -> Any:
        """An unchangeable stand-in for `value` that Numba can type, or else a `Refused`."""
        self.note(name, type(value).__name__)
        value = getattr(value, "py_func", value) if _package(type(value)) == "numba" else value
        if isinstance(value, Enum):
            if type(value.value) is not int:
                return _refuse(name, value)
            refusal = self._own_class(type(value))
            self.note(value.value)
            return refusal or (value if is_plain_enum(type(value)) else value.value)
        if isinstance(value, bool | int | float | str | np.number | np.bool_ | np.dtype | Refused | None):
            self.note(value)
            return value.item() if isinstance(value, np.number | np.bool_) else value
        if isinstance(value, np.ndarray):
            return self._freeze_array(name, value)
        if isinstance(value, set | frozenset):
            return self._freeze_items(name, in_set_order(value))
        if isinstance(value, tuple | list | range):
            return self._freeze_items(name, value)
        if isinstance(value, dict) and value:
            parts = self._freeze_items(name, list(value)), self._freeze_items(name, list(value.values()))
            return _first_refusal(parts) or Lookup(*parts)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {item.name: getattr(value, item.name) for item in dataclasses.fields(value)}
            shape = self._once(type(value), lambda: namedtuple("Constant", fields, rename=True))
            return self._freeze_items(name, shape(*fields.values()))
        if isinstance(value, type):
            return self._freeze_class(name, value)
        if isinstance(value, FunctionType) and self._is_followed(value):
            return self.rule(value)
        is_plain = (
            isinstance(value, FunctionType | BuiltinFunctionType | np.ufunc) or _package(value) == "numpy"
        )
        if is_plain and callable(value) and isinstance(getattr(value, "__self__", None), ModuleType | None):
            self.note(getattr(value, "__module__", ""), getattr(value, "__name__", ""))
            return value
        return _refuse(name, value)

    def _once(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._frozen:
            self._frozen[key] = len(self._frozen), make()
        return self._frozen[key][1]

    def _freeze_array(self, name: str, array: np.ndarray) -> Any:
        if array.nbytes > MAX_CONSTANT_BYTES:
            return Refused(f"{name} is over 1 MB; pass it in as a field declared with luban.table(...)")
        if array.dtype.kind not in "biuf":
            return Refused(f"{name} must be an array of numbers")
        self.note(array.dtype.str, array.shape)
        self._hash.update(array.tobytes())
        frozen = self.arrays[name] = np.array(array, order="C")
        frozen.flags.writeable = False
        return frozen

    def _freeze_items(self, name: str, items: Any) -> Any:
        self.note(len(items), getattr(items, "_fields", None))
        if len(items) > MAX_TUPLE_ITEMS and isinstance(items[0], int | float):
            array = self._freeze_array(name, np.asarray(items))
            return array if isinstance(array, Refused) else array.view(Listed)
        frozen = [self.freeze(name, item) for item in items]
        if refusal := _first_refusal(frozen):
            return refusal
        if hasattr(items, "_fields"):
            return self._own_class(type(items)) or tuple.__new__(type(items), frozen)
        return tuple(_alike(frozen) if isinstance(items, list) or _is_table(frozen) else frozen)

    def _freeze_class(self, name: str, cls: type) -> Any:
        if issubclass(cls, BaseException):
            self.exceptions.append(cls)
            self.note(self.exceptions.index(cls))
            return cls
        if issubclass(cls, Enum) and all(type(member.value) is int for member in cls):
            members = [self.freeze(name, member) for member in cls]
            return _first_refusal(members) or Members(members)
        if issubclass(cls, tuple) and hasattr(cls, "_fields"):
            self.note(cls._fields, getattr(cls, "_field_defaults", None))
            return self._own_class(cls) or cls
        if _package(cls) in ("builtins", "itertools", "numpy"):
            self.note(cls.__name__)
            return cls
        if issubclass(cls, Struct):
            return Refused(
                f"the rules cannot create a {name}. Declare a field of it, and reuse it with .clear()"
            )
        return Refused(f"the rules cannot create a {name} object. Use a luban.Struct field or a NamedTuple")

    def _own_class(self, cls: type) -> Refused | None:
        """Adopt a named tuple or an enum, unless it has a special method that does not compile."""
        self._adopt(cls)
        self.note(self.classes.index(cls), issubclass(cls, int | Flag))
        is_number = issubclass(cls, Enum) and not is_plain_enum(cls)
        special = [*OTHER_SPECIAL_METHODS, *OPERATOR_METHODS * is_number]
        special += ["__new__"] * (
            issubclass(cls, tuple) and "_fields" not in vars(cls) and "__new__" in vars(cls)
        )
        name = next((name for name in special if _defines(cls, name)), None)
        return (
            Refused(f"{cls.__name__} defines {name}, which does not compile; use a plain method")
            if name
            else None
        )

    def _is_followed(self, function: FunctionType) -> bool:
        package = _package(function)
        if getattr(function, "is_primitive", False):
            return False
        if package in self._own_packages:
            return True
        file = function.__code__.co_filename
        is_installed = "site-packages" in file or "dist-packages" in file
        is_library = package in LIBRARIES or (package in sys.stdlib_module_names and file.startswith(_STDLIB))
        return not is_library and (self._compiled or not is_installed)


_GENERATOR_MAKERS = (np.random, random, np.random.default_rng)
_STDLIB = (random.__file__.removesuffix("random.py"), "<frozen")


def _package(value: Any) -> str:
    return str(getattr(value, "__module__", None) or "").partition(".")[0]


def _defines(cls: type, name: str) -> bool:
    """Whether the author wrote this method or property of the class."""
    value = inspect.getattr_static(cls, name, None)
    function = getattr(value, "fget", None) or getattr(value, "__func__", value)
    if not isinstance(function, FunctionType):
        return False
    return function.__globals__.get("__name__") not in ("enum", "collections", "typing", "functools")


def in_set_order(items: Any) -> list[Any]:
    """Python's own order, where it is the same in every process."""

    def is_stable(item: Any) -> bool:
        return all(map(is_stable, item)) if isinstance(item, tuple) else type(item) in (int, float, bool)

    return list(items) if all(map(is_stable, items)) else sorted(items, key=repr)


def _refuse(name: str, value: Any) -> Refused:
    if isinstance(value, Enum):
        return Refused(f"{type(value).__name__} must have whole numbers as values; use enum.auto()")
    return Refused(
        f"{name} (a {type(value).__name__}) cannot be compiled. Constants can be numbers, enums, "
        "arrays, tuples, lists, dicts and dataclasses; for anything else set `compiled = False` in the class"
    )


def _first_refusal(values: Iterable[Any]) -> Refused | None:
    return next((value for value in values if isinstance(value, Refused)), None)


def _is_table(items: list[Any]) -> bool:
    return all(isinstance(item, tuple) for item in items)


def _alike(items: list[Any]) -> list[Any]:
    """The items with ints turned to floats where others are floats, so that any index has one type."""
    if {type(item) for item in items} == {int, float}:
        return [float(item) for item in items]
    if items and _is_table(items) and len({(type(item), len(item)) for item in items}) == 1:
        columns = [_alike(list(column)) for column in zip(*items, strict=True)]
        make = getattr(items[0], "_make", tuple)
        return [make(row) for row in zip(*columns, strict=True)] or items
    return items


def _is_namespace(value: Any) -> bool:
    if isinstance(value, ModuleType | type):
        return True
    is_data = isinstance(value, Enum | tuple | Refused) or callable(value) or dataclasses.is_dataclass(value)
    return hasattr(value, "__dict__") and not is_data


def _is_global_random(value: Any) -> bool:
    generators = random.Random, np.random.Generator, np.random.RandomState
    if isinstance(value, generators) or isinstance(getattr(value, "__self__", None), generators):
        return True
    return value is np.random.seed
