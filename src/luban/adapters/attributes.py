"""Lets `env.mass` read, and `env.mass = 5.0` change, a setting or a field of the rules."""

import sys
from types import FrameType
from typing import TYPE_CHECKING, Any


class RulesAttributes:
    """For a view that has a `batch`, or a `game` that has one. The view's own attributes come first."""

    def _holder_of(self, name: str) -> Any:
        """The view that holds the rules, if they have this name."""
        holder = vars(self).get("game", self)
        if name.startswith("_") or (batch := vars(holder).get("batch")) is None:
            return None
        return holder if _is_declared(name, batch.blueprint) or hasattr(batch.blueprint.cls, name) else None

    def __setattr__(self, name: str, value: Any) -> None:
        holder = name not in vars(self) and self._holder_of(name)
        if holder in (False, None) or hasattr(type(self), name) or _is_own_call(self, sys._getframe(1)):
            object.__setattr__(self, name, value)
        else:
            holder._assign(name, value)

    if not TYPE_CHECKING:  # or any misspelt attribute would pass

        def __getattr__(self, name: str) -> Any:
            holder = self._holder_of(name)
            if holder is not None and _is_declared(name, holder.batch.blueprint):
                return holder.get(name)
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")


def _is_declared(name: str, blueprint: Any) -> bool:
    return name in blueprint.declarations or name in blueprint.settings


def _is_own_call(view: Any, caller: FrameType) -> bool:
    """Each library has attributes of its own, such as `agents`, and a field may have the same name."""
    return caller.f_locals.get("self") is view and caller.f_code.co_name != "set_wrapper_attr"
