"""Reads the fields that a class and its bases declare."""

import inspect
import linecache
import re
import typing
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Final

from luban.errors import DefinitionError
from luban.model.env import Env
from luban.model.fields import Field

NOT_FIELDS: tuple[Any, ...] = (ClassVar, Final)
ENV_OPTIONS = frozenset(name for name in Env.__annotations__ if hasattr(Env, name))


@dataclass(frozen=True)
class Declaration:
    name: str
    annotation: Any
    field: Field
    owner: type

    def mistake(self, advice: str) -> DefinitionError:
        return mistake_in(self.owner, self.name, advice)


def declarations_of(cls: type) -> dict[str, Declaration]:
    """Fields in order, bases first. A plain value in a subclass changes only an inherited default."""
    found: dict[str, Declaration] = {}
    for owner in reversed(cls.__mro__):
        if owner in (Env, object):
            continue
        if "__init__" in vars(owner):
            advice = "declare fields, luban.setting(...) or luban.constant(...) instead of writing __init__"
            raise mistake_in(owner, "__init__", advice)
        annotations = _annotations(owner)
        for name in {**annotations, **vars(owner)}:
            value = vars(owner).get(name)
            if issubclass(cls, Env) and name in ENV_OPTIONS:
                if isinstance(value, Field) and value.name == name:
                    advice = (
                        f"{name} is an option of luban.Env. Give the field another name, then `{name} = that`"
                    )
                    raise mistake_in(owner, name, advice)
            elif isinstance(value, Field):
                if name not in annotations and name not in found:
                    raise mistake_in(owner, name, f"give the field a type, as `{name}: float = ...`")
                annotation = annotations[name] if name in annotations else found[name].annotation
                found[name] = Declaration(name, annotation, value, owner)
            elif name in found and name in vars(owner):
                if callable(value) and getattr(value, "__name__", "") == name:
                    raise mistake_in(owner, name, f"{name} is both a field and a method; rename one")
                found[name] = replace(
                    found[name], field=replace(found[name].field, default=value), owner=owner
                )
            elif name in annotations and name not in found:
                if inspect.isfunction(value) and value.__name__ == name:
                    raise mistake_in(owner, name, f"{name} is both a field and a method; rename one")
                found[name] = Declaration(name, annotations[name], Field(default=value, name=name), owner)
    return found


def _annotations(owner: type) -> dict[str, Any]:
    try:
        annotations = inspect.get_annotations(owner, eval_str=True)
    except NameError as error:
        raise mistake_in(owner, "", f"{error}; define the types of fields at the top of the module") from None
    return {
        name: annotation
        for name, annotation in annotations.items()
        if not any(marker in (annotation, typing.get_origin(annotation)) for marker in NOT_FIELDS)
    }


def place(file: str, line: int) -> str:
    """`file:line`, then the line's text where it can be found."""
    linecache.checkcache(file)
    text = linecache.getline(file, line).strip()
    return f"{file}:{line}" + (f"\n    {text}" if text else "")


def mistake_at(file: str, line: int, advice: str) -> DefinitionError:
    return DefinitionError(f"{place(file, line)}\n{advice}")


def mistake_in(cls: type, name: str, advice: str) -> DefinitionError:
    """An error that points at the line where `cls` defines `name`, or else at the class."""
    owner = next((base for base in cls.__mro__ if name in vars(base) and base is not Env), cls)
    try:
        (lines, first), file = inspect.getsourcelines(owner), inspect.getfile(owner)
    except (OSError, TypeError):
        return DefinitionError(f"{'.'.join(filter(None, (owner.__name__, name)))}: {advice}")
    pattern = re.compile(rf"\s*(def )?{re.escape(name)}\s*[:=(]")
    offset = next((i for i, line in enumerate(lines) if pattern.match(line)), 0)
    return mistake_at(file, first + offset, advice)
