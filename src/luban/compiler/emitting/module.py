"""What the functions of one program share: declarations, places in the source, and text decided last."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

LEAVES, INTERRUPTED, NO_MEMORY, FIRST_EXCEPTION = 1, 2, 3, 4  # the low bits of a status; zero is success
HAS_MESSAGE = 1 << 9
CAUSE_BITS = 10  # above them, the number of the place
UNLIKELY, INVARIANT = "!prof !0", "!invariant.load !1"
_FIXED_NODES = ['!{!"branch_weights", i32 1, i32 4000}', "!{}", '!{!"memory"}']


class Context:
    """Byte offsets in the block that each thread passes to every function, as `%context`."""

    TOP, END, START, SIZE = 0, 8, 16, 24  # of the nursery, where new objects are made
    REMEMBERED_TOP, REMEMBERED_END, REMEMBERED_START = 32, 40, 48  # older places that point into it
    FUEL, DEPTH, IS_REPLAYING, HALT = 56, 64, 72, 80
    MESSAGE, MESSAGE_LENGTH = 88, 96  # of the exception in flight
    RECORD_BYTES, ENTRY_BYTES, MOST_LOGGED = 104, 112, 120  # of a copy's record, and of its log
    TABLE = 128  # from here on, addresses and other numbers that differ between processes


class Place(NamedTuple):
    file: str
    line: int
    reason: str = ""  # why the code here does not compile; empty for an exception or a guard
    is_fatal: bool = False  # whether no copy may run compiled, even if this place is never reached

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.reason}" if self.file else self.reason


class Module:
    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.places: dict[Place, int] = {}
        self.table: dict[Any, tuple[int, Any]] = {}  # each entry's position, and a number or a way to get it
        self.effects: list[Any] = []  # calls such as `print` that compiled code has asked for
        self.is_repeatable = True  # false if the code reads a clock
        self.memory: Any = None  # the layout, once the kinds have settled
        self._later: list[Callable[[], Any]] = []
        self._aliases: dict[Any, int] = {}

    def later(self, text: Callable[[], Any]) -> str:
        """Stands for text that depends on the final layout."""
        self._later.append(text)
        return f"«{len(self._later) - 1}»"

    def finish(self, text: str) -> str:
        return re.sub(r"«(\d+)»", lambda found: str(self._later[int(found[1])]()), text)

    def entry(self, key: Any, value: Any) -> int:
        """The offset in the context of a number, or of what a function gives when the code is loaded."""
        return Context.TABLE + 8 * self.table.setdefault(key, (len(self.table), value))[0]

    def place(self, place: Place) -> int:
        return self.places.setdefault(place, len(self.places))

    def alias(self, name: Any) -> str:
        """Tells LLVM that memory under one name is never the memory under another."""
        return f"!tbaa !{len(_FIXED_NODES) + 2 * self._aliases.setdefault(name, len(self._aliases)) + 1}"

    def bytes_at(self, data: bytes) -> str:
        """A constant block. Its first word is where a header would be."""
        text = "".join(f"\\{byte:02x}" for byte in bytes(8) + data)
        name = self.declarations.get(text, "").partition(" ")[0] or f"@bytes{len(self.declarations)}"
        self.declarations[text] = f'{name} = private constant [{len(data) + 8} x i8] c"{text}", align 8'
        return name

    @property
    def metadata(self) -> str:
        nodes = list(_FIXED_NODES)
        for number in self._aliases.values():
            nodes += [f'!{{!"part{number}", !2, i64 0}}', f"!{{!{len(nodes)}, !{len(nodes)}, i64 0}}"]
        return "\n".join(f"!{number} = {node}" for number, node in enumerate(nodes))
