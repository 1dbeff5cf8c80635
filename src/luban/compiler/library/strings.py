"""The methods of strings that are worth keeping out of Python."""

import re
import string
from typing import Any

import numpy as np

from luban.compiler.operations.callouts import in_python
from luban.compiler.operations.objects import is_constant, leave
from luban.compiler.operations.registry import folded, methods_of, outlined, replaces
from luban.compiler.operations.sequences import is_spelled_out
from luban.compiler.operations.text import bytes_in, concatenated, format_as, text_from


def _ascii(text: Any) -> Any:
    """Its bytes, where each is a character."""
    codes = bytes_in(text)
    for code in codes:
        if code > 127:
            leave()
    return codes


@folded
def _percent_parts(template: str) -> Any:
    parts = re.split(r"(%[sd])", template)
    return None if any("%" in part for part in parts[::2]) else (tuple(parts[::2]), tuple(parts[1::2]))


@folded
def _format_parts(template: str) -> Any:
    parts = tuple(string.Formatter().parse(template))
    is_plain = all(
        name in ("", None) and not conversion and "{" not in (spec or "")
        for _, name, spec, conversion in parts
    )
    is_plain &= all(name == "" for _, name, _, _ in parts[:-1]) and len(parts) <= 8
    return tuple((text, spec) for text, _, spec, _ in parts) if is_plain else None


@methods_of(str, np.str_)
class String:
    def __len__(self: Any) -> int:
        count = 0
        for code in bytes_in(self):
            count += int(code & 0xC0 != 0x80)
        return count

    def __getitem__(self: Any, index: Any) -> Any:
        codes = _ascii(self)
        return text_from(codes[index].copy() if isinstance(index, slice) else np.array([codes[index]]))

    def __iter__(self: Any) -> Any:
        for at in range(len(self)):
            yield self[at]

    def __contains__(self: Any, part: Any) -> bool:
        if not isinstance(part, str):
            raise TypeError
        whole, wanted = bytes_in(self), bytes_in(part)
        return any(
            np.array_equal(whole[at : at + len(wanted)], wanted) for at in range(len(whole) - len(wanted) + 1)
        )

    def __lt__(self: Any, other: Any) -> Any:
        return (
            bytes_in(self).tolist() < bytes_in(other).tolist() if isinstance(other, str) else NotImplemented
        )

    def __gt__(self: Any, other: Any) -> Any:
        return other < self if isinstance(other, str) else NotImplemented

    def __le__(self: Any, other: Any) -> Any:
        return not other < self

    def __ge__(self: Any, other: Any) -> Any:
        return not self < other

    def __mul__(self: Any, times: int) -> Any:
        return in_python(str.__mul__, self, times)

    __rmul__ = __mul__

    def __mod__(self: Any, given: Any) -> Any:
        values = given if isinstance(given, tuple) else (given,)
        parts = _percent_parts(self) if is_constant(self) and is_spelled_out(values) else None
        if parts is None or len(parts[1]) != len(values):
            return in_python(str.__mod__, self, given)
        text = parts[0][0]
        for form, value, after in zip(parts[1], values, parts[0][1:], strict=True):
            text = concatenated((text, str(value if form == "%s" else int(value + 0)), after))
        return text

    def format(self: Any, *values: Any, **named: Any) -> Any:
        parts = _format_parts(self) if is_constant(self) and not named else None
        if parts is None:
            return in_python(str.format, self, *values, **named)
        text = ""
        for at, (before, spec) in enumerate(parts):
            text = concatenated((text, before, "" if spec is None else format_as(values[at], spec)))
        return text

    def join(self: Any, iterable: Any) -> Any:
        pieces, between = [bytes_in(piece + "") for piece in iterable], bytes_in(self)
        made, at = np.zeros(sum(len(piece) + len(between) for piece in pieces), np.uint8), 0
        for piece in pieces:
            for part in piece, between:
                made[at : at + len(part)] = part
                at += len(part)
        return text_from(made[: max(at - len(between), 0)])

    def startswith(self: Any, start: Any) -> bool:
        if not isinstance(start, str):
            return any(self.startswith(one) for one in start)
        return np.array_equal(bytes_in(self)[: len(bytes_in(start))], bytes_in(start))


@replaces(ord)
def code_of(character: Any) -> int:
    (code,) = _ascii(character)
    return int(code)


@methods_of(int)
class Digits:
    @outlined
    def _digits(self: Any) -> Any:
        length, rest = 1 + (self < 0), abs(self)
        while rest >= 10:
            length, rest = length + 1, rest // 10
        made, rest = np.full(length, ord("-"), np.uint8), abs(self)
        for at in range(length - (self < 0)):
            made[-1 - at], rest = ord("0") + rest % 10, rest // 10
        return text_from(made)
