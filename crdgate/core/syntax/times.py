"""Dates, times and durations, as nanoseconds."""

import datetime
from collections.abc import Callable

from crdgate.core.syntax.patterns import SPACE, compiled, matcher

_SECOND = 10**9
_MINUTE = 60 * _SECOND
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR
_INT64_LIMIT = 2**63
_DAYS_IN_400_YEARS = 146_097
_EPOCH = datetime.date(1970, 1, 1)

_MICRO = "\N{MICRO SIGN}s"
_SHARED_UNITS = {"ns": 1, "us": 1000, _MICRO: 1000, "ms": 10**6, "s": _SECOND, "m": _MINUTE, "h": _HOUR}
_GO_UNITS = {**_SHARED_UNITS, "\N{GREEK SMALL LETTER MU}s": 1000}
_SHORT_UNITS = {**_SHARED_UNITS, "hr": _HOUR, "d": _DAY, "w": 7 * _DAY, "wk": 7 * _DAY}
_UNIT_PREFIXES = {
    "nano": 1,
    "micro": 1000,
    "milli": 10**6,
    "sec": _SECOND,
    "min": _MINUTE,
    "hour": _HOUR,
    "day": _DAY,
    "week": 7 * _DAY,
}

# The server lets any character start the fraction, checks no offset's range, and ignores all after a second T.
_is_time_of_day = matcher(r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:[^\n]\d++)?(?:[zZ]|[+-]\d\d:\d\d)")
_TIMESTAMP = (
    r"(.{10})T([01]?\d|2[0-3]):([0-5]\d):([0-5]\d)(?:[.,](\d++))?"
    r"(?:Z|([+-])([01]\d|2[0-4]):([0-5]\d|60))?"
)


def is_date(text: str) -> bool:
    return _parses(parse_date, text)


def is_duration(text: str) -> bool:
    return _parses(parse_duration, text)


def is_date_time(text: str) -> bool:
    parts = text.replace("t", "T").split("T", 2)
    return len(parts) > 1 and is_date(parts[0]) and _is_time_of_day(parts[1])


def parse_date(text: str) -> int:
    """Nanoseconds from the epoch to that day's start in UTC."""
    found = compiled(r"(\d{4})-(\d\d)-(\d\d)").fullmatch(text)
    if found is None:
        raise ValueError("not a date")
    year, month, day = map(int, found.groups())
    # Go has a year 0 and Python has none, but the calendar repeats every 400 years.
    cycles, year = divmod(year, 400)
    days = (datetime.date(year + 400, month, day) - _EPOCH).days + (cycles - 1) * _DAYS_IN_400_YEARS
    return days * _DAY


def parse_date_time(text: str) -> int:
    """Nanoseconds since the epoch, as CEL sees a `date-time` field.

    The server parses by other rules than it validates by: here the zone is optional, the empty
    text is the epoch, and T and Z must be capitals.
    """
    if not text:
        return 0
    found = compiled(_TIMESTAMP).fullmatch(text)
    if found is None:
        raise ValueError("not an RFC 3339 time")
    date, hour, minute, second, fraction, sign, zone_hours, zone_minutes = found.groups("0")
    clock = int(hour) * _HOUR + int(minute) * _MINUTE + int(second) * _SECOND + int(fraction[:9].ljust(9, "0"))
    offset = int(zone_hours) * _HOUR + int(zone_minutes) * _MINUTE
    return parse_date(date) + clock + (offset if sign == "-" else -offset)


def parse_duration(text: str) -> int:
    """Nanoseconds, by Go's syntax (`1.5h`) or else by the server's loose one (`3 days`)."""
    try:
        return parse_go_duration(text)
    except ValueError:
        return _parse_loose_duration(text)


def parse_go_duration(text: str) -> int:
    negative = text.startswith("-")
    at = 1 if text.startswith(("+", "-")) else 0
    if text[at:] == "0":
        return 0
    total = 0
    while term := compiled(r"(?=\.?\d)(\d*+)(?:\.(\d*+))?([^\d.]++)").match(text, at):
        whole, fraction, unit = term.groups("")
        if unit not in _GO_UNITS:
            break
        total += _integer(whole) * _GO_UNITS[unit] + _fraction_of(_GO_UNITS[unit], fraction)
        at = term.end()
        if at == len(text) and total < _INT64_LIMIT + negative:
            return -total if negative else total
    raise ValueError("not a duration")


def _fraction_of(unit: int, digits: str) -> int:
    """Rounds as Go does, which keeps the digits that fit in 63 bits and then uses floats."""
    value, scale = 0, 1.0
    for digit in digits:
        if value * 10 + int(digit) > _INT64_LIMIT:
            break
        value, scale = value * 10 + int(digit), scale * 10
    return int(value * (unit / scale))


def _parse_loose_duration(text: str) -> int:
    """Adds up each number with a known unit. All else is ignored, even signs and decimal points."""
    terms = []
    for term in compiled(rf"(?<!\d)(\d++){SPACE}*+([A-Za-z\xb5]++)").finditer(text):
        count, word = _integer(term[1]), term[2].lower()
        if count >= _INT64_LIMIT:
            raise ValueError("duration out of range")
        unit = _SHORT_UNITS.get(word) or next((ns for stem, ns in _UNIT_PREFIXES.items() if word.startswith(stem)), 0)
        if unit:
            terms.append(count * unit)
    if not terms:
        raise ValueError("not a duration")
    return (sum(terms) + _INT64_LIMIT) % (2 * _INT64_LIMIT) - _INT64_LIMIT  # the server's sum wraps around


def _integer(digits: str) -> int:
    """Twenty digits are enough to tell that a number is past 64 bits."""
    return int(digits.lstrip("0")[:20] or "0")


def _parses(parse: Callable[[str], int], text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True
