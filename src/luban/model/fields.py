"""The declarations that give a field its role: `x: float = luban.observed(-5, 5)`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from luban.errors import DefinitionError
from luban.model.derived import Derived

Item = TypeVar("Item")


class Array(Generic[Item]):
    """The type of a fixed-size array field: `Array[float]`, `Array[np.uint8]`, `Array[Minion]`."""

    if TYPE_CHECKING:

        def __getitem__(self, index: Any) -> Item: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...
        def __iter__(self) -> Iterator[Item]: ...
        def __len__(self) -> int: ...
        def __add__(self, other: Any) -> Any: ...
        def __sub__(self, other: Any) -> Any: ...
        def __mul__(self, other: Any) -> Any: ...
        def __truediv__(self, other: Any) -> Any: ...
        def __getattr__(self, name: str) -> Any: ...


@dataclass(frozen=True)
class Range:
    """A setting that is drawn uniformly at each reset, both ends included for whole numbers."""

    low: Any
    high: Any


class Role(Enum):
    STATE = "field"
    SETTING = "setting"
    CONSTANT = "constant"
    TABLE = "table"
    REWARD = "reward term"
    METRIC = "metric"
    INFO = "info field"


@dataclass(frozen=True)
class Sight:
    """How the agent sees an observed field."""

    raw: bool
    one_hot: bool
    discrete: bool
    key: str | None


@dataclass(frozen=True)
class Window:
    """Which stretches of a table are episodes. Its numbers may be constants or formulas."""

    table: Any
    rows: Any
    every: Any
    at: Any
    behind: Any
    gaps: bool


@dataclass(eq=False)
class Field(Derived):
    role: Role = Role.STATE
    default: Any = None  # None stands for zero, False or an enum's first member
    shape: Any = ()
    low: Any = None
    high: Any = None
    sight: Sight | None = None
    persist: bool = False
    weight: float = 1.0
    window: Window | None = None
    name: str = field(default="", repr=False)

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = self.name or name  # `max_steps = size` gives it a second name

    def value(self, constants: Any) -> Any:
        if self.role not in (Role.CONSTANT, Role.TABLE):
            raise DefinitionError(
                f"{self.name} is a {self.role.value}, so it cannot size an array, a range or a space. "
                "Declare it with luban.constant(...)"
            )
        return getattr(constants, self.name)


def observed(
    low: Any = None,
    high: Any = None,
    *,
    default: Any = None,
    shape: Any = (),
    raw: bool = False,
    one_hot: bool = False,
    discrete: bool = False,
    key: str | None = None,
    persist: bool = False,
) -> Any:
    """A field that the agent sees, clipped to `low`..`high` and scaled to [-1, 1].

    `raw` leaves it unscaled. `one_hot` gives each whole number a flag, as enums always get. `discrete`
    makes it part of a `Discrete` state. `key` puts it in that entry of a `Dict` observation.
    """
    sight = Sight(raw, one_hot, discrete, key)
    return Field(default=default, shape=shape, low=low, high=high, sight=sight, persist=persist)


def array(*shape: Any, default: Any = None) -> Any:
    """A fixed-size array of numbers or structs: `array(16)`, `array(height, width)`."""
    return Field(default=default, shape=shape[0] if len(shape) == 1 else shape)


def persistent(default: Any = None, *, shape: Any = ()) -> Any:
    """A field that outlives resets, such as a data cursor. Only a seeded reset clears it."""
    return Field(default=default, shape=shape, persist=True)


def setting(default: Any, *, low: Any = None, high: Any = None) -> Any:
    """A value that may differ per copy and per episode, and changes with no recompile."""
    return Field(Role.SETTING, default, low=low, high=high)


def constant(default: Any, *, low: Any = None, high: Any = None) -> Any:
    """A value fixed at construction, which can size arrays and spaces. Each value compiles once."""
    return Field(Role.CONSTANT, default, low=low, high=high)


def table(default: Any = None) -> Any:
    """A read-only array that all copies share.

    The default is an array, a DataFrame, a file's name or a `lambda env: ...`.
    """
    return Field(Role.TABLE, default)


def window(
    table: Any, rows: Any, *, every: Any = None, at: Any = 0, behind: Any = 0, gaps: bool = False
) -> Any:
    """An int field that starts each episode at the first row of a window of `table`. The rules move it on.

    An episode reads `rows` rows from there, and `behind` before it. Windows begin at row `at` and then
    `every` so many rows, or daily where `at` is a time such as "12:00". None crosses a gap, unless `gaps`.
    """
    return Field(window=Window(table, rows, every, at, behind, gaps))


def reward(weight: float = 1.0) -> Any:
    """A named reward term, cleared before each step. Its weight is the setting `<name>_weight`."""
    return Field(Role.REWARD, weight=weight)


def metric(default: Any = None, *, shape: Any = ()) -> Any:
    """A field whose value at the episode's end is reported in the info, and averaged by training."""
    return Field(Role.METRIC, default, shape)


def info(default: Any = None, *, shape: Any = ()) -> Any:
    """A field that is reported in the info of every step."""
    return Field(Role.INFO, default, shape)
