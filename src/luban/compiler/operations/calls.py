"""Decides what a call becomes: a constant, the compiler's own version, its source, or a call of Python."""

import builtins
import dis
import logging
import math
import operator
import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from functools import cache, partial
from types import CodeType, FunctionType, MethodType, UnionType
from typing import Any

import gymnasium
import numpy as np

from luban.compiler.emitting.code import Code
from luban.compiler.knowledge.kinds import (
    NONE,
    Const,
    Named,
    Tuple,
    Union,
    Unsupported,
    Value,
    Virtual,
    const,
)
from luban.compiler.knowledge.objects import (
    NUMBERS,
    OPAQUE_PACKAGES,
    TEXTS,
    is_immutable,
    is_stored,
    package_of,
)
from luban.compiler.operations import attributes, callouts, indexing, objects, operators, ufuncs  # noqa: F401
from luban.compiler.operations.boxing import with_keywords
from luban.compiler.operations.dicts import dict_of
from luban.compiler.operations.registry import (
    REPLACEMENTS,
    DoesNotFit,
    Native,
    identity_of,
    is_static,
    static,
)

Keywords = Mapping[str, Value]
_PURE_BUILTINS = (
    "abs all any ascii bin bool callable chr divmod float format frozenset hex int isinstance issubclass len "
    "max min ord pow range repr round slice sorted str sum tuple"
)
PURE = {id(getattr(builtins, name)) for name in _PURE_BUILTINS.split()}
PURE_PACKAGES = {"math", "_operator", "statistics", "numpy", "scipy"}
IMPURE = (
    "load",
    "save",
    "from",
    "genfrom",
    "seterr",
    "set_",
    "memmap",
    "put",
    "copyto",
    "place",
    "fill_",
    "rvs",
    "empty",
)
IN_PLACE = {
    id(getattr(operator, name))
    for name in dir(operator)
    if name.startswith(("__i", "__setitem", "__delitem"))
} - {
    id(operator.invert),
    id(operator.index),
}
_CACHED = type(cache(len))
CLOCKS = time.time, time.perf_counter, time.monotonic
EFFECTS = (
    print,
    warnings.warn,
    gymnasium.logger.warn,
    logging.debug,
    logging.info,
    logging.warning,
    logging.error,
)
FOLLOWED_STANDARD_PACKAGES = {"random", "collections", "_collections_abc"}
_READ_ONLY = (
    len,
    min,
    max,
    sum,
    sorted,
    tuple,
    set,
    frozenset,
    any,
    all,
    zip,
    enumerate,
    reversed,
    list,
    isinstance,
)


def list_nesting_read_by(function: Value) -> int:
    """How deep the lists written in its arguments are sure to be only read."""
    if function.cls is MethodType and isinstance(function.kind, Tuple):
        return int(function.items[1].cls in (np.random.Generator, np.random.RandomState, np.ndarray))
    thing = function.kind.value if isinstance(function.kind, Const) else None
    return 4 if _package(thing) in ("numpy", "math") else any(thing is other for other in _READ_ONLY)


def _package(thing: Any) -> str:
    return "numpy" if isinstance(thing, np.ufunc) else package_of(thing)


def _is_pure(thing: Any) -> bool:
    owner = getattr(thing, "__objclass__", None) or type(getattr(thing, "__self__", None))
    if issubclass(owner, (*TEXTS, int, float, tuple, frozenset, np.generic, np.dtype)) or owner is np.ndarray:
        return (
            thing.__name__ not in ("resize", "tofile", "dump", "setflags", "partition")
            or owner is not np.ndarray
        )
    if id(thing) in PURE or getattr(thing, "is_pure", False) is True:
        return True
    is_random = "random" in str(getattr(thing, "__module__", ""))
    is_harmless = not (
        is_random or id(thing) in IN_PLACE or getattr(thing, "__name__", "").startswith(IMPURE)
    )
    return _package(thing) in PURE_PACKAGES and is_harmless


def _fold(code: Code, thing: Any, arguments: Sequence[Value], keywords: Keywords) -> Value | None:
    values = [*arguments, *keywords.values()]
    is_enum = isinstance(thing, type) and hasattr(thing, "__members__")
    is_lookup = thing is operator.getitem and not isinstance(
        getattr(values[0].kind, "value", None), type | str | bytes
    )
    if is_lookup or not (all(map(is_static, values)) and (is_enum or _is_pure(thing))) or "out" in keywords:
        return None
    try:
        things = [static(value) for value in values]
    except Unsupported:
        return None
    is_marked = getattr(thing, "is_pure", False) is True
    if not (is_marked or all(code.facts.is_data(x) or isinstance(x, np.ufunc | UnionType) for x in things)):
        return None
    if _package(thing) == "numpy" and getattr(thing, "__name__", "") in (
        "zeros",
        "ones",
        "full",
        "arange",
        "array",
    ):
        return None
    code.facts.changes_of(thing)
    key = id(thing), tuple(keywords), tuple(value.kind for value in values)
    if key not in code.facts.derived:
        try:
            with np.errstate(all="ignore"):
                result = with_keywords(thing, keywords, callouts.read_only(things))
        except Exception as error:
            if "read-only" in str(error):  # it writes to an array, as in `np.add(a, 1, a)`
                return None
            code.fail(type(error))
        is_kept = is_immutable(result) or isinstance(result, UnionType)
        code.facts.derived[key] = const(result) if is_kept else None
    return code.facts.derived[key]


def call(code: Code, function: Value, arguments: Sequence[Value], keywords: Keywords) -> Value:
    kind = function.kind
    if isinstance(kind, Const):
        return _call_constant(code, function, arguments, keywords)
    if isinstance(kind, Union):
        return code.dispatch(function, lambda one: call(code, one, arguments, keywords))
    if isinstance(kind, Virtual) and kind.cls is FunctionType:
        return kind.run(arguments, keywords)
    if function.cls is not MethodType:
        return code.send(function, "__call__", *arguments, **keywords)
    method, receiver = function.items
    if method.cls is Named:
        return code.send(receiver, method.kind.value.name, *arguments, **keywords)
    if issubclass(receiver.cls, logging.Logger) and static(method).__name__ in (
        "debug",
        "info",
        "warning",
        "error",
    ):
        return callouts.effect(code, static(function), arguments, keywords)
    return call(code, method, [receiver, *arguments], keywords)


def _call_native(
    code: Code, native: Native, arguments: Sequence[Value], keywords: Keywords, original: Any
) -> Value:
    def write(values: list[Value]) -> Value:
        given, named = values[: len(arguments)], dict(zip(keywords, values[len(arguments) :], strict=True))
        try:
            return native.write(code, *given, **named) or _in_python(code, original, given, named)
        except DoesNotFit:
            return _in_python(code, original, given, named)
        except TypeError as error:
            if error.__traceback__.tb_next:  # type: ignore[union-attr]
                raise
            return _in_python(code, original, given, named)

    values = [*arguments, *keywords.values()]
    if not native.splits or not any(isinstance(value.kind, Union) for value in values):
        return write(values)

    def again(values: list[Value]) -> Value:
        return call(
            code,
            const(original),
            values[: len(arguments)],
            dict(zip(keywords, values[len(arguments) :], strict=True)),
        )

    return code.dispatch_all(values, again)


def _in_python(code: Code, thing: Any, arguments: Sequence[Value], keywords: Keywords) -> Value:
    if isinstance(thing, Native) and arguments and hasattr(arguments[0].cls, thing.__name__):
        thing = getattr(arguments[0].cls, thing.__name__)
    is_clock = any(thing is clock for clock in CLOCKS)
    code.module.is_repeatable &= not is_clock
    if (_is_pure(thing) and "out" not in keywords) or is_clock:
        return callouts.call(code, thing, arguments, keywords)
    name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", type(thing).__name__)
    package = _package(thing)
    raise Unsupported(
        f"{name if package in ('', 'builtins', 'luban') else f'{name} from {package}'} does not compile"
    )


def _call_constant(code: Code, function: Value, arguments: Sequence[Value], keywords: Keywords) -> Value:
    thing = function.kind.value
    if isinstance(thing, Native):
        return _call_native(code, thing, arguments, keywords, thing)
    if folded := _fold(code, thing, arguments, keywords):
        return folded
    if identity_of(thing) in REPLACEMENTS:
        return _call_native(code, REPLACEMENTS[identity_of(thing)][1], arguments, keywords, thing)
    if _is_pure(thing) and any(isinstance(value.kind, Union) for value in arguments):
        return code.dispatch_all(arguments, lambda given: _call_constant(code, function, given, keywords))
    if any(thing is other for other in EFFECTS):
        return callouts.effect(code, thing, arguments, keywords)
    result = None
    if objects.is_generated(thing) and arguments:
        result = code.dispatch_all(
            arguments[: 1 if thing.__name__ == "__init__" else 2],
            lambda first: (
                objects.call_generated(code, thing, [*first, *arguments[len(first) :]], keywords)
                or code.call_python(thing, arguments, keywords)
            ),
        )
    elif isinstance(thing, FunctionType) and hasattr(thing, "registry") and hasattr(thing, "dispatch"):
        result = code.dispatch(  # made by `singledispatch`
            arguments[0],
            lambda first: call(code, const(thing.dispatch(first.cls)), [first, *arguments[1:]], keywords),
        )
    elif getattr(thing, "__name__", "") == "_replace" and package_of(thing) == "collections":
        result = code.send(
            arguments[0], "_replaced", dict_of(code, [(const(k), v) for k, v in keywords.items()])
        )
    elif isinstance(thing, FunctionType) and _is_followed(thing):
        result = code.call_python(thing, arguments, keywords)
    elif isinstance(thing, np.ufunc) and keywords.keys() <= {"out"}:
        result = _call_native(code, Native(partial(_apply, thing)), arguments, keywords, thing)
    elif isinstance(thing, np.ufunc) and keywords.keys() == {"out", "where"}:
        result = code.run(ufuncs.applied_where, function, *arguments, **keywords)
    elif isinstance(thing, type):
        result = objects.construct(code, thing, arguments, keywords)
    elif _is_cached_formula(thing) and all(map(_is_plain_key, (*arguments, *keywords.values()))):
        result = callouts.call(code, thing, arguments, keywords)
        if any(kind.cls is np.ndarray for kind in result.kind.walk()):
            raise Unsupported(f"the arrays that {thing.__name__} caches are shared by all copies")
    elif isinstance(thing, partial):
        code.facts.changes_of(thing)
        named = {name: const(value) for name, value in thing.keywords.items()} | dict(keywords)
        result = call(code, const(thing.func), [*map(const, thing.args), *arguments], named)
    elif not callable(thing):
        code.fail(TypeError)
    elif (
        operators.special(type(thing), "call")
        and not is_stored(thing)
        and _package(type(thing)) not in OPAQUE_PACKAGES
    ):
        result = code.send(function, "__call__", *arguments, **keywords)
    elif (owner := getattr(thing, "__objclass__", None)) and arguments:
        method = operators.class_attribute(owner, thing.__name__)
        result = call(code, const(method), arguments, keywords) if method is not thing else None
    return result or _in_python(code, thing, arguments, keywords)


def _apply(ufunc: np.ufunc, code: Code, *operands: Value, out: Value = NONE) -> Value | None:
    return ufuncs.call(
        code, ufunc, operands[: ufunc.nin], operands[ufunc.nin] if len(operands) > ufunc.nin else out
    )


def _is_plain_key(value: Value) -> bool:
    return all(kind.cls in (tuple, *NUMBERS, *TEXTS) for kind in value.kind.walk())


def _is_cached_formula(thing: Any) -> bool:
    """Whether `lru_cache` wraps a function that can reach nothing but its arguments and constants."""
    function = thing.__wrapped__ if isinstance(thing, _CACHED) else None
    if not isinstance(function, FunctionType) or function.__closure__:
        return False
    codes, reached = [function.__code__], list(function.__defaults__ or ())
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        for step in dis.get_instructions(code):
            if step.opname in ("STORE_GLOBAL", "IMPORT_NAME", "STORE_SUBSCR", "STORE_ATTR"):
                return False
            if step.opname == "LOAD_GLOBAL":
                reached.append(function.__globals__.get(step.argval, getattr(builtins, step.argval, None)))
    return all(
        x is thing or x is math or id(x) in PURE or (is_immutable(x) and not callable(x)) for x in reached
    )


def _is_followed(function: FunctionType) -> bool:
    package = package_of(function)
    is_standard = package in sys.stdlib_module_names and function.__code__.co_filename.startswith(
        _STANDARD_FOLDERS
    )
    return package not in OPAQUE_PACKAGES and (not is_standard or package in FOLLOWED_STANDARD_PACKAGES)


_STANDARD_FOLDERS = warnings.__file__.removesuffix("warnings.py"), "<frozen"
