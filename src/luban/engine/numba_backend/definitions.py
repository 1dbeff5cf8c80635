"""What the author's classes define besides fields: constants, methods and operators."""

from enum import Enum
from typing import Any

from luban.engine.capture import Method, Reach, is_plain_enum
from luban.engine.memory.layout import Record
from luban.engine.numba_backend.handlers import Mistake
from luban.engine.numba_backend.inference.types import Reference


class Definitions:
    def __init__(self, reach: Reach, root: Record, constants: dict[str, Any]) -> None:
        self.reach, self._root, self._constants = reach, root, constants

    def attribute(self, record: Record, name: str) -> Any:
        """A constant or a frozen class attribute, or else `NotImplemented`."""
        if record is self._root and name in self._constants:
            return self._constants[name]
        return self.reach.attributes.get((record.cls, name), NotImplemented)

    def method(self, kind: Any, name: str) -> Any:
        """What the author's struct, named tuple or plain enum defines under `name`, or None."""
        cls = kind.record.cls if isinstance(kind, Reference) else getattr(kind, "instance_class", None)
        return self.reach.attributes.get((getattr(kind, "enum", cls), name))  # type: ignore[arg-type]

    def enum_method(self, name: str) -> Method | None:
        """A compiled IntEnum is a plain number, so its method is found by name alone."""
        found = [
            self.reach.attributes.get((cls, name))
            for cls in self.reach.classes
            if issubclass(cls, Enum) and not is_plain_enum(cls)
        ]
        methods = {method for method in found if isinstance(method, Method)}
        if len(methods) > 1:
            raise Mistake(
                f"two enums have a method named {name}, and compiled code cannot tell them apart; rename one"
            )
        return methods.pop() if methods else None
