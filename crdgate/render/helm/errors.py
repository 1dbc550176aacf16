"""Reads helm's stderr: where the error is, and what it says."""

import re
from typing import Any

from crdgate.core.fields import strings
from crdgate.core.findings import Location
from crdgate.core.masking import MASK, Masker, Secrets
from crdgate.render.helm.chart import StagedChart

_TEMPLATE = re.compile(r"""([^\s"(]+/templates/[^\s":)]+)(?::(\d+))?""")
_NOISE = re.compile(r"^(Use --debug flag|WARNING:|level=(WARN|INFO)|\w+\.go:\d+:).*$", re.MULTILINE)
_MISSING_VALUES = re.compile(
    r"execution error at \(|values don't meet the specifications|nil pointer|untyped nil|invalid value; expected"
    r"|got interface \{\}|on zero Value|interface \{\} is nil|on type nil|nil data"
)
# Where helm's libraries quote the data that they could not take, which may be part of a Secret that was never parsed.
_QUOTED_DATA = re.compile(
    r"(?<=!!str )`[^`]*`|(?<=invalid map key: ).*|(?<=, key: ).*|(?<=unknown anchor )'.*'"
    r"|'.*'(?= (?:does not match pattern|is not valid))"
)
_MAX_MESSAGE_LENGTH = 1000


def lacks_values(stderr: str) -> bool:
    return bool(_MISSING_VALUES.search(stderr))


def is_syntax_error(stderr: str) -> bool:
    """Whether a template cannot be parsed, which no value and no dependency changes."""
    return "parse error at (" in stderr


def error_location(stderr: str, chart: StagedChart) -> Location | None:
    for match in _TEMPLATE.finditer(stderr):
        if path := chart.path_of(match[1]):
            place = chart.places[path]
            return Location(place.location.file, int(match[2])) if place.editable and match[2] else place.location
    for name in ("values.yaml", "Chart.yaml"):
        if name in stderr and name in chart.places:
            return chart.places[name].location
    return None


def error_message(stderr: str, given: Any) -> str:
    """With no output, nothing says which of the given values were meant for a Secret, so all count as such."""
    in_paths = [name for template in _TEMPLATE.finditer(stderr) for name in re.split(r"[/.]", template[1])]
    secrets = Secrets(held=[text for _, text in strings(given)], names=in_paths)
    text = Masker(lambda: secrets).text(_QUOTED_DATA.sub(MASK, _NOISE.sub("", stderr)))
    return " ".join(text.split()).removeprefix("Error: ")[:_MAX_MESSAGE_LENGTH]
