"""`'...'.format([...])`, as version 2 of cel-go's strings writes it: numbers follow the locale en_US."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from crdgate.cel.errors import CelError
from crdgate.cel.library.common import MAX_CHARACTERS, check_limit, scan_cost
from crdgate.cel.registry import member, overloads
from crdgate.cel.values import INT_MAX, CelType, Duration, Timestamp, UInt, type_name
from crdgate.core.syntax.quoting import quoted, utf8

_CLAUSE = re.compile(r"%%|%(?:\.([0-9]*))?(.?)", re.DOTALL)
_SUPERSCRIPTS = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
_TIMES_TEN = "\N{MULTIPLICATION SIGN}10"
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_PRINTABLE = (int, UInt, float, bool, str, bytes, Timestamp, Duration)


@member("format", str, list, cost=scan_cost, since=29)
def interpolate(template: str, arguments: list[Any]) -> str:
    used = length = 0

    def fill(clause: re.Match[str]) -> str:
        nonlocal used, length
        if clause[0] == "%%":
            return "%"
        if used == len(arguments):
            raise CelError(f"index {used} out of range")
        write, precision = _parse(clause)
        try:
            text = write(arguments[used], precision)
        except CelError as error:
            raise CelError(f"error during formatting: {error}") from None
        used, length = used + 1, check_limit(length + len(text), MAX_CHARACTERS)
        return text

    return _CLAUSE.sub(fill, template)


def _parse(clause: re.Match[str]) -> tuple[Callable[[Any, int], str], int]:
    digits, verb = clause.groups()
    if clause[0] == "%":
        raise CelError("unexpected end of string")
    precision = 6 if digits is None else int(digits.lstrip("0")[:20] or "0")
    if not verb:
        reason = "error while parsing precision: could not find end of precision specifier"
    elif digits == "" or precision > INT_MAX:
        reason = (
            "error while parsing precision: error while converting precision to integer: "
            f"strconv.Atoi: parsing {quoted(digits)}: {'value out of range' if digits else 'invalid syntax'}"
        )
    elif verb not in _VERBS:
        reason = f'unrecognized formatting clause "{chr(utf8(verb)[0])}"'
    else:
        return _VERBS[verb], precision
    raise CelError(f"could not parse formatting clause: {reason}")


def _type_error(rule: str, value: Any) -> CelError:
    return CelError(f"{rule}, was given {type_name(value)}")


def _plain(value: Any, _precision: int = 0) -> str:
    if isinstance(value, list):
        return f"[{_joined(map(_nested, value))}]"
    if type_name(value) == "map":
        return "{" + _joined(f"{key}:{_nested(item)}" for key, item in _entries(value)) + "}"
    if value is None:
        return "null"
    if isinstance(value, CelType):
        return value.name
    if type(value) not in _PRINTABLE:
        kinds = "strings, bools, bytes, ints, doubles, maps, lists, types, durations, and timestamps"
        raise _type_error(f"string clause can only be used on {kinds}", value)
    convert = next(overload.run for overload in overloads("string", False) if overload.takes((type(value),)))
    try:
        return str(convert(value))
    except CelError as error:
        raise CelError(f"could not convert argument {quoted(str(error))} to string") from None


def _entries(entries: Mapping[Any, Any]) -> list[tuple[str, Any]]:
    return sorted(((_nested(key), item) for key, item in entries.items()), key=lambda entry: entry[0])


def _joined(pieces: Iterable[str]) -> str:
    kept, length = [], 0
    for piece in pieces:
        length = check_limit(length + len(piece) + 2, MAX_CHARACTERS)
        kept.append(piece)
    return ", ".join(kept)


def _nested(value: Any) -> str:
    """Inside a list or a map, a value is written much as its literal."""
    kind = type(value)
    if kind is float:
        return f"{value:f}" if math.isfinite(value) else '"NaN"' if math.isnan(value) else f'"{value:+}"'.title()
    if kind in (str, bytes):
        return ("b" if kind is bytes else "") + quoted(_plain(value))
    if kind in (Timestamp, Duration):
        return f'{kind.__name__.lower()}("{_plain(value)}")'
    if kind not in _PRINTABLE and type_name(value) not in ("list", "map", "null_type", "type"):
        raise CelError(f"no formatting function for {type_name(value)}")
    return _plain(value)


def _integer(verb: str, rule: str, *also: type) -> Callable[[Any, int], str]:
    def write(value: Any, _precision: int) -> str:
        if type(value) not in (int, UInt, *also):
            raise _type_error(rule, value)
        if isinstance(value, int):
            return format(value, verb)
        digits = (utf8(value) if isinstance(value, str) else bytes(value)).hex()
        return digits.upper() if verb == "X" else digits

    return write


def _double(name: str, notation: Callable[[float, int], str]) -> Callable[[Any, int], str]:
    def write(value: Any, precision: int) -> str:
        if type(value) is not float and not (type(value) is str and value in _NOT_FINITE):
            raise _type_error(f"{name} clause can only be used on doubles", value)
        return notation(float(value) + 0.0, check_limit(precision, 10**6))  # adding zero drops the sign of -0.0

    return write


def _fixed(number: float, precision: int) -> str:
    return f"{number:,.{precision}f}".replace("inf", "∞").replace("nan", "NaN")


def _scientific(number: float, width: int) -> str:
    """cel-go hands the precision on as a width."""
    if not math.isfinite(number):
        return _fixed(number, 0).rjust(width)
    digits, _, exponent = f"{number:e}".partition("e")
    return (digits + _TIMES_TEN + exponent.lstrip("+").translate(_SUPERSCRIPTS)).rjust(width)


_HEX = "only integers, byte buffers, and strings can be formatted as hex"
_VERBS: dict[str, Callable[[Any, int], str]] = {
    "s": _plain,
    "d": _integer("d", "decimal clause can only be used on integers"),
    "o": _integer("o", "octal clause can only be used on integers"),
    "b": _integer("b", "only integers and bools can be formatted as binary", bool),
    "x": _integer("x", _HEX, str, bytes),
    "X": _integer("X", _HEX, str, bytes),
    "f": _double("fixed-point", _fixed),
    "e": _double("scientific", _scientific),
}
