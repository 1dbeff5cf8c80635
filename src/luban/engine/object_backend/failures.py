"""Words each way that a step can fail, as there is no Python to take the step again."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from luban.compiler.emitting.module import LEAVES, Place
from luban.compiler.knowledge.kinds import FLOAT, NONE, Const, Kind, Number, Union, Unsupported, Value
from luban.compiler.operations.numbers import as_float, compare_floats, from_c, is_finite, is_numeric
from luban.compiler.reading.functions import MOST_CALL_DEPTH, Reader
from luban.engine.declared.glue.support import GLUE_FILE
from luban.engine.object_backend.numbers import raise_if

NURSERY_BYTES = 256 << 20  # pages that no call reaches take no memory
NO_ROOM = f"the lists, arrays and objects that one step makes need more than {NURSERY_BYTES >> 20} MiB"
NEVER_STORED = "this reads an item or attribute that nothing stores"
TOO_LARGE = "a number here is out of range: whole numbers have 64 bits, and beside a float 53"
OUTSIDE_DOMAIN = "math domain error"
TOO_DEEP = f"the calls go more than {MOST_CALL_DEPTH} deep"
UNSURE = "compiled code cannot give Python's answer for these values. Run with compiled=False to see it"
GUARDS: dict[str, type[Exception]] = {
    TOO_LARGE: OverflowError,
    OUTSIDE_DOMAIN: ValueError,
    TOO_DEEP: RecursionError,
    NO_ROOM: MemoryError,
    NEVER_STORED: LookupError,
    UNSURE: RuntimeError,
}
_ARITHMETIC = "add sub mul neg pow lshift truediv floordiv mod"
_IN_PLACE = "iadd isub imul ipow ilshift itruediv ifloordiv imod"
_GROWING = (
    *(getattr(operator, name) for name in f"{_ARITHMETIC} {_IN_PLACE} eq ne lt le gt ge".split()),
    *(
        int,
        abs,
        range,
        round,
        divmod,
        math.floor,
        math.ceil,
        math.trunc,
        math.exp,
        math.expm1,
        math.sinh,
        math.cosh,
    ),
)
_OF_C = "sin cos tan asin acos atan atan2 sinh cosh tanh exp expm1 log log2 log10 log1p sqrt erf erfc pow"
IN_C = {getattr(math, name): name for name in _OF_C.split()} | {operator.pow: "pow", operator.ipow: "pow"}


def _name_in_c(function: Any) -> str:
    return next((name for other, name in IN_C.items() if other is function), "")


def guard_in(function: Any, arguments: Sequence[Value]) -> str:
    """What it means if a guard fails within this call, where that is known."""
    if not all(is_numeric(Value(kind)) for value in arguments for kind in value.kind.members):
        return ""
    if any(function is other for other in _GROWING):
        return TOO_LARGE
    return OUTSIDE_DOMAIN if _name_in_c(function) else ""


def _fixed_text(node: ast.expr) -> str:
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_fixed_text, node.values))
    return str(node.value) if isinstance(node, ast.Constant) else "{...}"


class Failures(Reader):
    """The reason in a failure's place is its message."""

    _guard = ""  # what a failed guard means at this point
    _is_chance = False  # whether a failure here depends on the values

    @contextmanager
    def _with(self, name: str, value: Any) -> Iterator[None]:
        outer = getattr(self, name)
        setattr(self, name, value)
        try:
            yield
        finally:
            setattr(self, name, outer)

    def beyond_finite(self, function: Any, arguments: Sequence[Value], usual: Callable[[], Value]) -> Value:
        """`usual` guards against results that are not finite. Python allows them for such arguments."""
        name = _name_in_c(function)
        is_plain = all(
            value.cls in (int, float) or (name != "pow" and is_numeric(value)) for value in arguments
        )
        varying = [x for x in arguments if isinstance(x.kind, Number) and x.kind.layout == "d"]
        if not (name and is_plain and varying and len(arguments) == 1 + (name in ("atan2", "pow"))):
            return usual()

        def unusual() -> Value:
            given = [as_float(self, value) for value in arguments]
            result = from_c(self, name, *given)
            is_new_nan = compare_floats(self, result, "!=", result)
            for number in given:
                is_new_nan = self.both(is_new_nan, compare_floats(self, number, "==", number))
            raise_if(self, is_new_nan, ValueError, OUTSIDE_DOMAIN)
            return Value(FLOAT, (result,))

        are_finite: Any = True
        for value in varying:
            are_finite = self.both(are_finite, is_finite(self, value.register))
        return self.choose(are_finite, usual, unusual)

    def allocate_items(self, *arguments: Any, **keywords: Any) -> str:
        with self._with("_guard", NO_ROOM):
            return super().allocate_items(*arguments, **keywords)

    def new_array(self, *arguments: Any, **keywords: Any) -> Any:
        with self._with("_guard", NO_ROOM):
            return super().new_array(*arguments, **keywords)

    def mark(self, node: Any) -> None:
        """A place in the glue has a line, but no file."""
        super().mark(node)
        if self.frame.function.__code__.co_filename == GLUE_FILE:
            self.place = Place("", node.lineno)

    def give_up(self, error: Unsupported) -> None:
        reason = re.sub(
            "(make it in __init__ instead|keep it in an attribute)$", "keep it in a field", str(error)
        )
        super().give_up(type(error)(reason))

    def _known(self, kind: Kind | None) -> Kind:
        with self._with("_guard", NEVER_STORED), self._with("_is_chance", True):
            return super()._known(kind)

    def _raise(self, cls: Any, arguments: Sequence[ast.expr]) -> None:
        texts = [_fixed_text(node) for node in arguments]
        if arguments and isinstance(arguments[0], ast.Name):
            text = self.value(arguments[0])
            texts[0] = str(text.kind.value) if isinstance(text.kind, Const) and text.cls is str else texts[0]
        with self._with("_is_chance", True), self._with("place", self.place._replace(reason=" ".join(texts))):
            super()._raise(cls, arguments)

    def unlikely(self, condition: Any, step: Any) -> None:
        with self._with("_is_chance", self._is_chance or condition is not True):
            super().unlikely(condition, step)

    def dispatch(self, value: Value, step: Callable[[Value], Any]) -> Value:
        with self._with("_is_chance", self._is_chance or isinstance(value.kind, Union)):
            return super().dispatch(value, step)

    def choose(self, condition: Any, then: Any, otherwise: Any = lambda: NONE) -> Value:
        with self._with("_is_chance", self._is_chance or not isinstance(condition, bool)):
            return super().choose(condition, then, otherwise)

    def fail(self, cause: int | type[BaseException] = LEAVES) -> NoReturn:
        """A line that is wrong whatever the values are is refused before anything runs."""
        if cause == LEAVES:
            if not (self._is_chance or self.frame.is_library):
                raise Unsupported("this does not compile for values of these types")
            self.place = self.place._replace(reason=self._guard or UNSURE)
        elif cause in (TypeError, AttributeError) and not (
            self._is_chance or self.facts.read(self.facts.caught)
        ):
            raise Unsupported(f"this would always raise {cause.__name__}")  # type: ignore[union-attr]
        super().fail(cause)
