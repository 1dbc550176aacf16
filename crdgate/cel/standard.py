"""CEL's standard functions: conversions, timestamps, durations, strings and optional values."""

import math
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from crdgate.cel import operators
from crdgate.cel.cost import Meter
from crdgate.cel.errors import CelError
from crdgate.cel.registry import function, member, traversal
from crdgate.cel.values import (
    INT_MAX,
    INT_MIN,
    NONE,
    SECOND,
    UINT_MAX,
    CelType,
    Duration,
    Optional,
    Timestamp,
    UInt,
    checked_int,
    checked_timestamp,
    checked_uint,
    no_overload,
    type_name,
)
from crdgate.core.syntax.patterns import compile_pattern, compiled
from crdgate.core.syntax.times import parse_date_time, parse_go_duration

_BOOLS = dict.fromkeys("1 t T true TRUE True".split(), True) | dict.fromkeys("0 f F false FALSE False".split(), False)
_DECIMAL = r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?"
_HEXADECIMAL = r"[+-]?0[xX](?:[0-9a-fA-F]++\.?[0-9a-fA-F]*+|\.[0-9a-fA-F]++)[pP][+-]?[0-9]++"
_NOT_FINITE = frozenset("nan inf +inf -inf infinity +infinity -infinity".split())

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CYCLE = 146_097 * 86_400  # the calendar repeats every 400 years
_DURATION_UNITS = {"getHours": 3600 * SECOND, "getMinutes": 60 * SECOND, "getSeconds": SECOND, "getMilliseconds": 10**6}
_CLOCK_PARTS: dict[str, Callable[[datetime, int], int]] = {
    "getFullYear": lambda _, year: year,
    "getMonth": lambda clock, _: clock.month - 1,
    "getDayOfYear": lambda clock, _: clock.timetuple().tm_yday - 1,
    "getDayOfMonth": lambda clock, _: clock.day - 1,
    "getDate": lambda clock, _: clock.day,
    "getDayOfWeek": lambda clock, _: clock.isoweekday() % 7,
    "getHours": lambda clock, _: clock.hour,
    "getMinutes": lambda clock, _: clock.minute,
    "getSeconds": lambda clock, _: clock.second,
    "getMilliseconds": lambda clock, _: clock.microsecond // 1000,
}

_ZERO_TIME = -62_135_596_800 * 10**9


def _conversion_error(wanted: str) -> CelError:
    return CelError(f"type conversion error from 'string' to '{wanted}'")


@function("dyn", object)
@function("bool", bool)
@function("bytes", bytes)
@function("string", str)
def _identity(value: Any) -> Any:
    return value


function("type", object)(lambda value: CelType(type_name(value)))
function("int", (int, UInt))(lambda value: checked_int(int(value)))
function("uint", (int, UInt))(checked_uint)
function("double", (int, UInt, float))(float)
function("bytes", str, cost=traversal)(lambda text: text.encode(errors="replace"))
function("string", (int, UInt))(str)
function("string", bool)(lambda value: "true" if value else "false")


@function("int", float)
def _int_of_double(value: float) -> int:
    if not INT_MIN < value <= INT_MAX:
        raise CelError("integer overflow")
    return int(value)


@function("uint", float)
def _uint_of_double(value: float) -> UInt:
    if not 0 <= value <= UINT_MAX:
        raise CelError("unsigned integer overflow")
    return UInt(value)


def _whole_number(text: str) -> int | None:
    found: re.Match[str] | None = compiled(r"([+-]?)(?=[0-9])0*+([0-9]{0,20})").fullmatch(text)
    return None if found is None else int(f"{found[1]}0{found[2]}")


@function("int", str)
def _int_of_string(text: str) -> int:
    if (value := _whole_number(text)) is None or not INT_MIN <= value <= INT_MAX:
        raise _conversion_error("int")
    return value


@function("uint", str)
def _uint_of_string(text: str) -> UInt:
    if (value := _whole_number(text)) is None or value > UINT_MAX or text[0] in "+-":
        raise _conversion_error("uint")
    return UInt(value)


@function("double", str)
def _double_of_string(text: str) -> float:
    if text.lower() in _NOT_FINITE:
        return float(text)
    try:
        if compiled(_HEXADECIMAL).fullmatch(text):
            return float.fromhex(text)
    except OverflowError:
        pass
    if not compiled(_DECIMAL).fullmatch(text) or math.isinf(value := float(text)):
        raise _conversion_error("double")
    return value


@function("bool", str)
def _bool_of_string(text: str) -> bool:
    if text not in _BOOLS:
        raise _conversion_error("bool")
    return _BOOLS[text]


@function("string", bytes, cost=traversal)
def _string_of_bytes(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise CelError("invalid UTF-8 in bytes, cannot convert to string") from None


@function("string", float)
def _string_of_double(value: float) -> str:
    """Go's %g: the fewest digits that read back, with an exponent from a million up."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"
    text = repr(value)
    if not 1e6 <= abs(value) < 1e16:
        return text.removesuffix(".0")
    whole, _, fraction = text.lstrip("-").partition(".")
    mantissa = f"{whole[0]}.{whole[1:]}{fraction}".rstrip("0").rstrip(".")
    return f"{'-' * (value < 0)}{mantissa}e+{len(whole) - 1:02}"


function("timestamp", Timestamp)(_identity)
function("duration", Duration)(_identity)
function("timestamp", int)(lambda seconds: checked_timestamp(seconds * SECOND))
function("int", Timestamp)(lambda moment: moment.nanos // SECOND)
function("int", Duration)(lambda span: span.nanos)


def read_timestamp(text: str) -> Timestamp:
    """Parses a `date-time` field as the server does: the zone is optional. Raises ValueError."""
    nanos = parse_date_time(text)
    return Timestamp(nanos, _offset_of(text[-6:]) if text[-6:-5] in ("+", "-") else 0)


@function("timestamp", str)
def _timestamp_of_string(text: str) -> Timestamp:
    try:
        moment = read_timestamp(text)
    except ValueError:
        moment = None
    if moment is None or not (text.endswith("Z") or text[-6:-5] in ("+", "-")):
        raise _conversion_error(Timestamp.type_name)
    return checked_timestamp(moment.nanos, moment.offset)


@function("duration", str)
def _duration_of_string(text: str) -> Duration:
    try:
        return Duration(parse_go_duration(text))
    except ValueError:
        raise _conversion_error(Duration.type_name) from None


@function("string", Timestamp)
def _string_of_timestamp(moment: Timestamp) -> str:
    clock, year = _clock(moment.nanos, moment.offset)
    fraction = f".{moment.nanos % SECOND:09}".rstrip("0").rstrip(".")
    hours, minutes = divmod(abs(moment.offset) // 60, 60)
    zone = f"{'-' if moment.offset < 0 else '+'}{hours:02}:{minutes:02}" if moment.offset else "Z"
    return f"{year:04}-{clock:%m-%dT%H:%M:%S}{fraction}{zone}"


@function("string", Duration)
def _string_of_duration(span: Duration) -> str:
    whole, nanos = divmod(abs(span.nanos), SECOND)
    seconds = whole + nanos / 1e9
    digits = f"{seconds:.9f}".rstrip("0") if 0 < seconds < 1e-4 else repr(seconds).removesuffix(".0")
    return f"{'-' * (span.nanos < 0)}{digits}s"


def _clock(nanos: int, offset: int) -> tuple[datetime, int]:
    """Returns the wall clock time and its true year, since an offset can lead to a year that datetime lacks."""
    cycles, seconds = divmod(nanos // SECOND + offset, _CYCLE)
    clock = _EPOCH + timedelta(seconds=seconds, microseconds=nanos % SECOND // 1000)
    return clock, clock.year + 400 * cycles


def _offset_of(zone: str) -> int:
    found = compiled(r"([+-]?[0-9]{1,9}):([+-]?[0-9]{1,9})").fullmatch(zone)
    if found is None:
        raise CelError(f"invalid time zone offset {zone}")
    hours, minutes = int(found[1]), int(found[2])
    return (hours * 60 + (-minutes if zone.startswith("-") else minutes)) * 60


def _offset_at(moment: Timestamp, zone: str) -> int:
    if ":" in zone:
        return _offset_of(zone)
    if zone in ("", "UTC", "Local"):  # an API server's own zone is UTC
        return 0
    from zoneinfo import ZoneInfo

    try:
        rules = ZoneInfo(zone)
    except (KeyError, ValueError, OSError, ImportError, TypeError):
        raise CelError(f"unknown time zone {zone}") from None
    seconds = min(max(moment.nanos // SECOND, -62_135_000_000), 253_402_000_000)  # clear of Python's first and last day
    offset = (_EPOCH + timedelta(seconds=seconds)).astimezone(rules).utcoffset()
    return int(offset.total_seconds()) if offset else 0


def _clock_part(part: Callable[[datetime, int], int], moment: Timestamp, zone: str = "") -> int:
    return part(*_clock(moment.nanos, _offset_at(moment, zone)))


def _whole_units(unit: int, span: Duration) -> int:
    return span.nanos // unit if span.nanos >= 0 else -(-span.nanos // unit)


for _name, _part in _CLOCK_PARTS.items():
    member(_name, Timestamp)(partial(_clock_part, _part))
    member(_name, Timestamp, str)(partial(_clock_part, _part))
for _name, _unit in _DURATION_UNITS.items():
    member(_name, Duration)(partial(_whole_units, _unit))


member("startsWith", str, str, cost=lambda text, _: traversal(text))(str.startswith)
member("endsWith", str, str, cost=lambda text, _: traversal(text))(str.endswith)
member("contains", str, str, cost=lambda text, part: traversal(text) * traversal(part))(str.__contains__)


def _matches(meter: Meter, text: Any, pattern: Any) -> bool:
    if type(text) is not str or type(pattern) is not str:
        raise no_overload("matches", text, pattern)
    meter.spend((len(text) + 10) // 10 * ((len(pattern) + 3) // 4))
    return _search(text, pattern)


def _matches_globally(meter: Meter, text: Any, pattern: Any) -> bool:
    """The server charges by size only for the member form."""
    if type(text) is not str or type(pattern) is not str:
        raise no_overload("matches", text, pattern)
    meter.spend(1)
    meter.spend_work(traversal(text) + len(pattern))
    return _search(text, pattern)


def _search(text: str, pattern: str) -> bool:
    try:
        return compile_pattern(pattern)(text)
    except ValueError as error:
        raise CelError(f"error parsing regexp: {error}") from None


function("optional.of", object, since=28)(Optional)
function("optional.none", since=28)(lambda: NONE)
member("hasValue", Optional, since=28)(lambda optional: optional.present)
member("first", list, since=33)(lambda items: Optional(items[0]) if items else NONE)
member("last", list, since=33)(lambda items: Optional(items[-1]) if items else NONE)


@function("optional.ofNonZeroValue", object, since=28)
def _of_non_zero(value: Any) -> Optional:
    if isinstance(value, Timestamp | Duration):
        is_zero = value.nanos == (_ZERO_TIME if type(value) is Timestamp else 0)
    else:
        is_zero = value is None or (isinstance(value, int | float | str | bytes | list | Mapping) and not value)
    return NONE if is_zero else Optional(value)


@member("value", Optional, since=28)
def _value(optional: Optional) -> Any:
    if not optional.present:
        raise CelError("optional.none() dereference")
    return optional.value


@function("optional.unwrap", list, since=33)
@member("unwrapOpt", list, since=33)
def _unwrap(items: list[Any]) -> list[Any]:
    return [item.value for item in items if operators.as_optional(item).present]


# The commonest calls skip the registry's dispatch. By name, whether it is a member, and number of values.
DIRECT: dict[tuple[str, bool, int], Callable[..., Any]] = {
    ("size", False, 1): operators.size,
    ("size", True, 1): operators.size,
    ("matches", False, 2): _matches_globally,
    ("matches", True, 2): _matches,
}
