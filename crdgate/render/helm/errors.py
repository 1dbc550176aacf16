"""Reads helm's stderr: where the error is, and its text with secret values masked."""

import base64
import re
from collections.abc import Iterable, Iterator
from typing import Any

from crdgate.core.findings import Location
from crdgate.render.helm.chart import StagedChart

_TEMPLATE = re.compile(r"""([^\s"(]+/templates/[^\s":)]+)(?::(\d+))?""")
_NOISE = re.compile(r"^(Use --debug flag|WARNING:|level=(WARN|INFO)|\w+\.go:\d+:).*$", re.MULTILINE)
_MISSING_VALUES = re.compile(
    r"execution error at \(|values don't meet the specifications|nil pointer|untyped nil|invalid value; expected"
    r"|got interface \{\}|on zero Value|interface \{\} is nil|on type nil|nil data"
)
_SENSITIVE_KEY = re.compile(r"pass|secret|token|key|credential|auth|cert|dsn", re.IGNORECASE)
# Where helm's libraries quote the data that they could not take.
_QUOTED_DATA = re.compile(
    r"(?<=!!str )`[^`]*`|(?<=invalid map key: ).*|(?<=, key: ).*|(?<=unknown anchor )'.*'"
    r"|'.*'(?= (?:does not match pattern|is not valid))"
)
_HIDDEN = "(hidden)"
_MIN_HIDDEN_LENGTH = 4
_MAX_MESSAGE_LENGTH = 1000


def lacks_values(stderr: str) -> bool:
    return bool(_MISSING_VALUES.search(stderr))


def error_location(stderr: str, chart: StagedChart) -> Location | None:
    for match in _TEMPLATE.finditer(stderr):
        if path := chart.path_of(match[1]):
            place = chart.places[path]
            return Location(place.location.file, int(match[2])) if place.editable and match[2] else place.location
    for name in ("values.yaml", "Chart.yaml"):
        if name in stderr and name in chart.places:
            return chart.places[name].location
    return None


def masked_message(stderr: str, chart: StagedChart, given: Iterable[Any]) -> str:
    """Any given value may have come from a Secret, so all are hidden, as are the defaults that look like one."""
    text = _QUOTED_DATA.sub(_HIDDEN, _NOISE.sub("", stderr))
    hidden = set(_strings(list(given), True))
    if defaults := chart.document("values.yaml"):
        hidden.update(_strings(defaults.value, False))
    hidden |= {base64.b64encode(secret.encode(errors="replace")).decode() for secret in hidden}
    paths = [match[0] for match in _TEMPLATE.finditer(text) if chart.path_of(match[1])]
    for value in sorted((secret for secret in hidden if secret in text), key=lambda secret: (-len(secret), secret)):
        # A value that is also part of a template's name is no secret.
        if not any(value in path for path in paths):
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])", _HIDDEN, text)
    return " ".join(text.split()).removeprefix("Error: ")[:_MAX_MESSAGE_LENGTH]


def _strings(value: Any, sensitive: bool) -> Iterator[str]:
    if type(value) is dict:
        for key, item in value.items():
            yield from _strings(item, sensitive or bool(_SENSITIVE_KEY.search(str(key))))
    elif type(value) is list:
        for item in value:
            yield from _strings(item, sensitive)
    elif sensitive and type(value) in (str, int):
        yield from (line for line in map(str.strip, str(value).splitlines()) if len(line) >= _MIN_HIDDEN_LENGTH)
