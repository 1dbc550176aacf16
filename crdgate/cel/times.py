"""Timestamps and durations: their conversions, and their parts."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

from crdgate.cel.conversions import unchanged, unconvertible
from crdgate.cel.errors import CelError
from crdgate.cel.registry import function, member
from crdgate.cel.values import SECOND, Duration, Timestamp, checked_timestamp
from crdgate.core.syntax.matching import compiled
from crdgate.core.syntax.times import parse_date_time, parse_go_duration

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

function("timestamp", Timestamp)(unchanged)
function("duration", Duration)(unchanged)
function("timestamp", int)(lambda seconds: checked_timestamp(seconds * SECOND))
function("int", Timestamp)(lambda moment: moment.nanos // SECOND)
function("int", Duration)(lambda span: span.nanos)


def read_timestamp(text: str) -> Timestamp:
    """As the server reads a `date-time` field, where the zone is optional. Raises ValueError."""
    nanos = parse_date_time(text)
    return Timestamp(nanos, _offset_of(text[-6:]) if text[-6:-5] in ("+", "-") else 0)


@function("timestamp", str)
def _timestamp_of_string(text: str) -> Timestamp:
    try:
        moment = read_timestamp(text)
    except ValueError:
        moment = None
    if moment is None or not (text.endswith("Z") or text[-6:-5] in ("+", "-")):
        raise unconvertible(Timestamp.type_name)
    return checked_timestamp(moment.nanos, moment.offset)


@function("duration", str)
def _duration_of_string(text: str) -> Duration:
    try:
        return Duration(parse_go_duration(text))
    except ValueError:
        raise unconvertible(Duration.type_name) from None


@function("string", Timestamp)
def string_of_timestamp(moment: Timestamp) -> str:
    clock, year = _clock(moment.nanos, moment.offset)
    fraction = f".{moment.nanos % SECOND:09}".rstrip("0").rstrip(".")
    hours, minutes = divmod(abs(moment.offset) // 60, 60)
    zone = f"{'-' if moment.offset < 0 else '+'}{hours:02}:{minutes:02}" if moment.offset else "Z"
    return f"{year:04}-{clock:%m-%dT%H:%M:%S}{fraction}{zone}"


@function("string", Duration)
def string_of_duration(span: Duration) -> str:
    whole, nanos = divmod(abs(span.nanos), SECOND)
    seconds = whole + nanos / 1e9
    digits = f"{seconds:.9f}".rstrip("0") if 0 < seconds < 1e-4 else repr(seconds).removesuffix(".0")
    return f"{'-' * (span.nanos < 0)}{digits}s"


def _clock(nanos: int, offset: int) -> tuple[datetime, int]:
    """The wall clock, and its true year: an offset can lead to years that Python lacks."""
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
