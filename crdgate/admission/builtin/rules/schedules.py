"""A CronJob's schedule and time zone."""

import re
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.messages import show
from crdgate.core.words import listing

_DESCRIPTORS = ("@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly")
_SCHEDULE_FIELDS = (
    ("minute", 0, 59, ""),
    ("hour", 0, 23, ""),
    ("day of the month", 1, 31, ""),
    ("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    ("day of the week", 0, 6, "sun mon tue wed thu fri sat"),
)
_is_duration = re.compile(r"[-+]?(?:0|(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:ns|us|µs|μs|ms|s|m|h))+)").fullmatch
_NUMBER = re.compile(r"\+?0*([0-9]{1,19})")


def check_schedule(spec: Field, before: Field) -> None:
    schedule, zone = spec["schedule"], spec["timeZone"]
    if zone.given and zone.value != before["timeZone"].value and spec.since(25) and not _may_be_zone(zone.value):
        zone.refuse(f"is {show(zone.value)}, which is no time zone", "Use an IANA name, such as Europe/Berlin.")
    if not schedule.require('Give a schedule, such as "0 3 * * *".'):
        return
    if fault := _schedule_fault(schedule.value):
        schedule.refuse(f"is {show(schedule.value)}, but {fault}", 'Write a schedule such as "0 3 * * *" or @daily.')
    elif "TZ" in schedule.value:
        tolerated = not spec.since(29) or "TZ" in (before["schedule"].value or "")
        if not tolerated or (zone.given and spec.since(25)):
            schedule.refuse("may not name a time zone with TZ or CRON_TZ", "Move the zone to `spec.timeZone`.")


def _schedule_fault(schedule: str) -> str | None:
    if schedule.startswith(("TZ=", "CRON_TZ=")):
        schedule = schedule.partition(" ")[2].strip()
    if schedule.startswith("@every "):
        return None if _is_duration(schedule[7:]) else "@every needs a duration in h, m or s, such as 1h30m"
    if schedule.startswith("@"):
        return None if schedule in _DESCRIPTORS else f"the descriptors are {listing((*_DESCRIPTORS, '@every'), 'and')}"
    fields = schedule.split()
    if len(fields) != len(_SCHEDULE_FIELDS):
        return f"a schedule has 5 fields (minute, hour, day, month, weekday), not {len(fields)}"
    for text, (what, least, most, words) in zip(fields, _SCHEDULE_FIELDS, strict=True):
        for part in filter(None, text.split(",")):
            if not _is_range(part, least, most, words.split()):
                return f"{show(part)} is no {what}, range or step: those run from {least} to {most}"
    return None


def _is_range(text: str, least: int, most: int, words: list[str]) -> bool:
    span, slash, step = text.partition("/")
    if slash and not _number(step):
        return False
    ends = span.split("-")
    if ends[0] in ("*", "?"):  # the parser ignores what follows a dash here
        return True
    numbers = [least + words.index(end.lower()) if end.lower() in words else _number(end) for end in ends]
    first, last = numbers[0], numbers[-1]
    return len(ends) <= 2 and first is not None and last is not None and least <= first <= last <= most


def _number(text: str) -> int | None:
    match = _NUMBER.fullmatch(text)
    return int(match[1]) if match else None


def _may_be_zone(name: str) -> bool:
    """Whether `name` may be a time zone. A machine without the full tz database cannot tell, and accepts it."""
    return _loads(name) or (name not in ("", "Local") and not _loads("US/Eastern"))


def _loads(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError, ImportError, TypeError):
        return False
    return True
