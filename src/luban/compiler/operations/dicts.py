"""A dict whose keys are all constant strings has a field for each. Any other use gives it a hash table."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from luban.compiler.emitting.code import Code
from luban.compiler.knowledge.facts import MOST_KEYS
from luban.compiler.knowledge.kinds import MISSING, NONE, Const, Unsupported, Value, const
from luban.compiler.knowledge.objects import stand_in
from luban.compiler.knowledge.sites import Key, Site
from luban.compiler.operations.registry import is_static, primitive, static, unsplit, writes
from luban.compiler.operations.sequences import frozen

MOST_COMPARED_KEYS = 8


def has_fields(code: Code, mapping: Value) -> bool:
    return mapping.cls is dict and not code.facts.read(code.site(mapping).is_hashed)


def field_keys(code: Code, site: Site) -> list[str]:
    code.facts.read(site.root.orders)
    return site.keys


def is_ordered(code: Code, site: Site) -> bool:
    """Whether its keys are always all there, in one order."""
    kinds = [code.facts.read(code.facts.field(site, Key(key))) for key in field_keys(code, site)]
    return len(site.root.orders.value) <= 1 and not any(
        kind and MISSING.kind in kind.members for kind in kinds
    )


def _hashed(code: Code, mapping: Value, name: str, *arguments: Value) -> Value:
    code.site(mapping).is_hashed.update(True)
    return code.run(getattr(stand_in(dict), name), mapping, *arguments)


def _is_name(key: Value) -> bool:
    return all(isinstance(kind, Const) and kind.cls is str for kind in key.kind.members)


def _is_known(code: Code, key: Value) -> bool:
    return is_static(key) and code.facts.is_data(static(key))


def _find(code: Code, mapping: Value, key: Value, found: Any, lacking: Any, otherwise: str) -> Value:
    def field(key: Value) -> Value:
        value = code.load_field(mapping, Key(key.kind.value))
        is_there = code.is_among(value, lambda kind: kind != MISSING.kind)
        return code.choose(
            is_there, lambda: found(code.narrow(value, lambda kind: kind != MISSING.kind)), lacking
        )

    def compared(pairs: list[Any]) -> Value:
        if not pairs:
            return lacking()
        is_equal = code.truth(code.run(operator.eq, key, const(pairs[0][0])))
        return code.choose(is_equal, lambda: found(const(pairs[0][1])), lambda: compared(pairs[1:]))

    if mapping.cls is dict and (live := frozen(code, mapping)) is not None:
        if all(_is_known(code, Value(kind)) for kind in key.kind.members if not kind.layout) and not any(
            kind.layout for kind in key.kind.members
        ):
            return code.dispatch(
                key, lambda one: found(const(live[static(one)])) if static(one) in live else lacking()
            )
        if len(live) <= MOST_COMPARED_KEYS and all(
            issubclass(k.cls, int | float | str) for k in key.kind.members
        ):
            return compared(list(live.items()))
    if _is_name(key) and has_fields(code, mapping):
        return code.dispatch(key, field)
    return _hashed(code, mapping, otherwise, key)


@writes((dict, "__getitem__"))
@unsplit
def get(code: Code, mapping: Value, key: Value) -> Value:
    return _find(code, mapping, key, lambda value: value, lambda: code.fail(KeyError), "look_up")


@writes((dict, "__contains__"))
@unsplit
def contains(code: Code, mapping: Value, key: Value) -> Value:
    return _find(code, mapping, key, lambda _: const(True), lambda: const(False), "has")


@writes((dict, "__setitem__"))
@unsplit
def put(code: Code, mapping: Value, key: Value, value: Value) -> Value:
    def field(key: Value) -> None:
        site = code.site(mapping)
        if key.kind.value not in site.keys:
            site.orders.update((*site.orders.value, (key.kind.value,)))
        code.store_field(mapping, Key(key.kind.value), value)

    code.changing(mapping)
    if _is_name(key) and has_fields(code, mapping) and len(code.site(mapping).keys) < 4 * MOST_KEYS:
        return code.dispatch(key, field)
    return _hashed(code, mapping, "store", key, value)


@writes((dict, "__delitem__"))
@unsplit
def delete(code: Code, mapping: Value, key: Value) -> Value:
    code.changing(mapping)
    if not (_is_name(key) and has_fields(code, mapping)):
        return _hashed(code, mapping, "discard_key", key)
    get.write(code, mapping, key)
    return code.dispatch(key, lambda one: code.store_field(mapping, Key(one.kind.value), MISSING))


@writes((dict, "__len__"))
def length(code: Code, mapping: Value) -> Value:
    if (live := frozen(code, mapping)) is not None:
        return const(len(live))
    if not has_fields(code, mapping):
        return code.load_field(mapping, "_used")
    total = const(0)
    for key in field_keys(code, code.site(mapping)):
        total = code.run(operator.add, total, contains.write(code, mapping, const(key)))
    return total


@primitive
def known_keys(code: Code, mapping: Value) -> Value:
    """The keys in order, or None if they are in a hash table."""
    if (live := frozen(code, mapping)) is not None:
        return const(code.facts.derived.setdefault((id(live), "keys"), tuple(live)))
    if has_fields(code, mapping) and is_ordered(code, code.site(mapping)):
        return const(tuple(code.site(mapping).keys))
    code.site(mapping).is_hashed.update(True)
    return NONE


@primitive
def copy_fields(code: Code, target: Value, source: Value, is_a_test: Value = NONE) -> Value:
    """Updates one dict from another, if both have fields. Says whether they have."""
    if not (has_fields(code, target) and has_fields(code, source)):
        return const(False)
    for key in map(const, field_keys(code, code.site(source))) if is_a_test == NONE else ():
        _find(code, source, key, lambda value, key=key: put.write(code, target, key, value), lambda: NONE, "")
    return const(True)


def with_keywords_of(code: Code, mapping: Value, step: Callable[[dict[str, Value]], Value]) -> Value:
    """Writes `step` for each set of keys that the dict may have."""
    if mapping.cls is not dict or frozen(code, mapping) is not None or not has_fields(code, mapping):
        return step(keywords_in(code, mapping))

    def gather(keys: list[str], found: dict[str, Value]) -> Value:
        if not keys:
            return step(found)
        return _find(
            code,
            mapping,
            const(keys[0]),
            lambda value: gather(keys[1:], {**found, keys[0]: value}),
            lambda: gather(keys[1:], found),
            "",
        )

    keys = field_keys(code, site := code.site(mapping))
    return gather(keys, {}) if len(keys) <= 3 or is_ordered(code, site) else step(keywords_in(code, mapping))


def keywords_in(code: Code, mapping: Value) -> dict[str, Value]:
    keys = known_keys.write(code, mapping) if mapping.cls is dict else NONE
    if keys.holds(None):
        raise Unsupported("`**` in a call needs a dict whose keys never change")
    return {key: get.write(code, mapping, const(key)) for key in static(keys)}


def new_dict(code: Code, site: Site) -> Value:
    """An empty one with a hash table."""
    site.root.is_hashed.update(True)
    made = code.begin_object(site)
    code.run(stand_in(dict).start, made)
    return code.complete_object(made)


def dict_of(code: Code, pairs: Sequence[tuple[Value | None, Value]]) -> Value:
    """In the place of a key, None stands for `**`."""
    site, rest = code.note(dict, lambda: Site(dict)).root, list(pairs)
    if code.facts.read(site.is_hashed):
        made = new_dict(code, site)
    else:
        fields: dict[str, Value] = {}
        while rest:
            key, value = rest[0]
            if key and isinstance(key.kind, Const) and key.cls is str:
                fields[key.kind.value] = value
            elif (
                not key
                and value.cls is dict
                and has_fields(code, value)
                and is_ordered(code, code.site(value))
            ):
                fields |= keywords_in(code, value)
            else:
                break
            rest.pop(0)
        site.orders.update(tuple(dict.fromkeys((*site.orders.value, tuple(fields)))))
        made = code.begin_object(site)
        for name, value in fields.items():
            code.store_field(made, Key(name), value)
        code.complete_object(made)
    for key, value in rest:
        put.write(code, made, key, value) if key else code.send(made, "update", value)
    return made
