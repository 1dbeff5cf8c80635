"""The fields of a Luban env as plain attributes, so that the probes treat it like any other."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from luban.engine.memory.layout import Grid, Record
from luban.errors import LubanError
from luban.model.fields import Role

MOST_FIELDS = 80


def _names(record: Record, prefix: str = "") -> Iterator[str]:
    for name, member in record.members.items():
        if name.startswith("_") or (member.declared and member.declared.field.role is not Role.STATE):
            continue
        if isinstance(member.kind, Record):
            yield from _names(member.kind, f"{prefix}{name}.")
        elif isinstance(member.kind, Grid) and isinstance(member.kind.item, Record):
            if len(member.kind.shape) == 1:
                yield from _names(member.kind.item, f"{prefix}{name}[0].")
        elif member.declared or name == "steps":
            yield prefix + name


@cache
def _state_names(record: Record) -> list[str]:
    return list(_names(record))[:MOST_FIELDS]


class Fields:
    def __init__(self, env: Any) -> None:
        vars(self)["_env"] = env

    def __dir__(self) -> list[str]:
        return _state_names(self._env.batch.blueprint.record)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._env.get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        try:
            self._env.set(name, value)
        except LubanError as error:
            raise AttributeError(name) from error
