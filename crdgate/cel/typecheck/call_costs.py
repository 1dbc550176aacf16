"""The most that one call costs beyond its arguments, and how large its result can be."""

import math
from typing import NamedTuple

from crdgate.cel.typecheck.types import BYTES, STRING, Overload, Typed

HUGE = 2**64 - 1


class Size(NamedTuple):
    least: int
    most: int

    def union(self, other: "Size") -> "Size":
        return Size(min(self.least, other.least), max(self.most, other.most))


UNKNOWN, ONE = Size(0, HUGE), Size(1, 1)

_PARSERS = frozenset("cidr isIP isCIDR ip quantity isQuantity semver isSemver".split())
_SET_PASSES = {"sets.contains": 1, "sets.intersects": 1, "sets.equivalent": 2}
_FIXED_EQUALITY = {"IP": 1, "CIDR": 1, "Quantity": 1, "Semver": 1, "Format": 7}
_FORMAT_PATTERN_COST = 32


def _scan(size: int, factor: float = 0.1) -> int:
    """Rounds as the server does, in floating point."""
    return min(HUGE, math.ceil(min(size, HUGE) * factor))


def call_cost(call: Typed, overload: Overload, sizes: list[Size], item: Size) -> tuple[int, Size | None]:
    """`sizes` are those of the call's parts, and `item` that of the items of the first."""
    name = call.name
    if not sizes:
        return 1, None
    first, last, kind = sizes[0], sizes[-1], overload.params[0]
    if name == "_==_" and call.parts[0].type == call.parts[1].type:
        if fixed := _FIXED_EQUALITY.get(call.parts[0].type.name):
            return fixed, None
        if call.parts[0].type.name == "URL":
            return 1 if last == UNKNOWN else _scan(last.most), None
    match name:
        case "_&&_" | "_||_":
            return 0, None
        case "_==_" | "_!=_":
            return _scan(min(first.most, last.most)), None
        case "_<_" | "_<=_" | "_>_" | "_>=_" if kind in (STRING, BYTES):
            return _scan(min(first.most, last.most)), None
        case "_+_" if kind.name in ("string", "bytes", "list"):
            size = Size(first.least + last.least, min(HUGE, first.most + last.most))
            return 1 if kind.name == "list" else _scan(size.most), size
        case "@in" if overload.params[1].name == "list":
            return last.most, None
        case "isSorted" | "sum" | "min" | "max" | "indexOf" | "lastIndexOf":
            if not (items := call.parts[0].type.params):
                return _scan(first.most), None
            return first.most * (1 + (_scan(item.most) if items[0] in (STRING, BYTES) else 0)), None
        case "containsIP" | "containsCIDR":
            parsing = _scan(last.most) if overload.params[1] == STRING else 0
            return (4 if name == "containsIP" else 7) + parsing, None
        case "validate":
            return _scan(last.most) * _FORMAT_PATTERN_COST, None
        case "join":
            most = first.most * item.most + (last.most * max(first.most - 1, 0) if len(sizes) > 1 else 0)
            return _scan(most), Size(0, min(HUGE, most))
        case "string" if kind == BYTES:
            return _scan(first.most), Size(first.least // 4, first.most)
    if name in _SET_PASSES:
        return first.most * last.most * _SET_PASSES[name] + 1, None
    return _text_cost(call, overload, sizes) if kind == STRING else (1, None)


def _text_cost(call: Typed, overload: Overload, sizes: list[Size]) -> tuple[int, Size | None]:
    text, last = sizes[0], sizes[-1]
    match call.name:
        case "startsWith" | "endsWith":
            return _scan(last.most), None
        case "contains":
            return _scan(text.most) * _scan(last.most), None
        case "matches" | "find" | "findAll" if overload.member:
            found = None if call.name == "matches" else Size(0, text.most)
            return _scan(text.most + 1) * _scan(sizes[1].most, 0.25), found
        case "url" | "lowerAscii" | "upperAscii" | "substring" | "trim":
            return _scan(text.most), text
        case "replace":
            return _scan(text.most, 0.2), _replaced(*sizes[:3])
        case "split":
            limit = call.parts[-1].value
            return _scan(text.most, 0.2), Size(0, limit % 2**64 if type(limit) is int else text.most)
        case "ip.isCanonical":
            return _scan(text.most, 0.2), None
        case "bytes":
            return _scan(text.most), Size(text.least, min(HUGE, text.most * 4))
        case "strings.quote":
            return _scan(text.most), Size(text.least + 2, (text.most * 2 + 2) % 2**64)
    return (_scan(text.most) if call.name in _PARSERS or call.name == "format" else 1), None


def _replaced(text: Size, old: Size, new: Size) -> Size:
    if old.least == 0:
        return Size(0, min(HUGE, (text.most + 1) * new.most + text.most))
    if new.most <= old.least:
        return Size(0, text.most)
    return Size(0, min(HUGE, -(-text.most // old.least) * new.most))
