"""How templates write times, shares and messages."""

import re
from datetime import datetime

from markupsafe import Markup, escape

from crdgate.backend.db.models import now
from crdgate.report.summary import plural
from crdgate.report.terminal import inert

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def prose(text: str) -> Markup:
    """A message, with what it puts between backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(inert(text)))))


def ago(time: datetime) -> str:
    seconds = (now() - time).total_seconds()
    for unit, length in _UNITS:
        if abs(seconds) >= length:
            amount = plural(int(abs(seconds) // length), unit)
            return f"{amount} ago" if seconds > 0 else f"in {amount}"
    return "just now"


def is_ahead(time: datetime) -> bool:
    """Far enough for `ago` to say how far."""
    return (time - now()).total_seconds() >= _UNITS[-1][1]


def number(value: int) -> str:
    return f"{value:,}"


def repositories(count: int) -> str:
    return "1 repository" if count == 1 else f"{count:,} repositories"


def share(part: int, whole: int) -> int:
    """In percent, rounded down: 100 means all."""
    return 100 * part // whole if whole else 0


def shown(value: object) -> object:
    """Applied to all that a template writes, so that no control or direction character of a user's reaches a page."""
    return inert(value) if type(value) is str else "" if value is None else value


FILTERS = (prose, ago, is_ahead, number, repositories, share, plural)
