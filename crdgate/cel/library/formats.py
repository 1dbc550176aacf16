"""Kubernetes' named formats. A rule can read their error messages, so those are exactly the server's."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from crdgate.cel import registry
from crdgate.cel.library.common import regex_cost
from crdgate.cel.values import NONE, CelValue, Optional
from crdgate.core.syntax import codes, names, times, uris
from crdgate.core.syntax.quoting import utf8

function = partial(registry.function, since=31)
member = partial(registry.member, since=31)
Check = Callable[[str], list[str]]

_ENDS = "must start and end with an alphanumeric character"
_LOWER = "must consist of lower case alphanumeric characters"
_MIXED = f"consist of alphanumeric characters, '-', '_' or '.', and {_ENDS}"
_LABEL_PATTERN = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_TOKEN_PATTERN = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"


class NamedFormat(CelValue):
    __slots__ = ("check", "name", "pattern_length")
    type_name = "kubernetes.NamedFormat"

    def __init__(self, name: str, check: Check, pattern_length: int) -> None:
        self.name, self.check, self.pattern_length = name, check, pattern_length

    def key(self) -> str:
        return self.name


class _NameFormat(NamedTuple):
    longest: int
    has_shape: Callable[[str], object]
    complaint: str

    def check(self, text: str) -> list[str]:
        found = [f"must be no more than {self.longest} characters"] if len(utf8(text)) > self.longest else []
        return found if self.has_shape(text) else [*found, self.complaint]


def _explained(rule: str, pattern: str, *examples: str) -> str:
    shown = " or ".join(f"'{example}', " for example in examples)
    return f"{rule} (e.g. {shown}regex used for validation is '{pattern}')"


_LABEL = _NameFormat(
    63,
    names.is_label,
    _explained(f"a lowercase RFC 1123 label {_LOWER} or '-', and {_ENDS}", _LABEL_PATTERN, "my-name", "123-abc"),
)
_SUBDOMAIN = _NameFormat(
    253,
    names.is_subdomain,
    _explained(
        f"a lowercase RFC 1123 subdomain {_LOWER}, '-' or '.', and {_ENDS}",
        rf"{_LABEL_PATTERN}(\.{_LABEL_PATTERN})*",
        "example.com",
    ),
)
_LABEL_1035 = _NameFormat(
    63,
    lambda text: names.is_label(text) and text[0].isalpha(),
    _explained(
        f"a DNS-1035 label {_LOWER} or '-', start with an alphabetic character, and end with an alphanumeric character",
        "[a-z]([-a-z0-9]*[a-z0-9])?",
        "my-name",
        "abc-123",
    ),
)
_LABEL_VALUE = _NameFormat(
    63,
    lambda text: not text or names.is_token(text),
    _explained(
        f"a valid label must be an empty string or {_MIXED}", f"({_TOKEN_PATTERN})?", "MyValue", "my_value", "12345"
    ),
)
_NAME_PART = _NameFormat(
    63, names.is_token, _explained(f"must {_MIXED}", _TOKEN_PATTERN, "MyName", "my.name", "123-abc")
)


def _label(text: str) -> list[str]:
    dotted = "." in text and names.is_subdomain(text)
    return (_LABEL._replace(complaint="must not contain dots") if dotted else _LABEL).check(text)


def _qualified_name(text: str) -> list[str]:
    prefix, slash, name = text.rpartition("/")
    if "/" in prefix:
        tail = "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')"
        return [f"a qualified name {_NAME_PART.complaint} {tail}"]
    empty = ["must be non-empty"]
    in_prefix = (_SUBDOMAIN.check(prefix) if prefix else empty) if slash else []
    in_name = ([] if name else empty) + _NAME_PART.check(name)
    return [f"prefix part {complaint}" for complaint in in_prefix] + [f"name part {complaint}" for complaint in in_name]


def _prefix(check: Check) -> Check:
    """Allows a trailing dash: the server replaces it and the byte before it with one letter."""
    return lambda text: check(
        utf8(text)[:-2].decode(errors="surrogateescape") + "a" if len(text) > 1 and text[-1] == "-" else text
    )


def _uri(text: str) -> list[str]:
    try:
        uris.parse_request_uri(text)
    except ValueError as error:
        return [str(error)]
    return []


def _unless(test: Callable[[str], bool], complaint: str) -> Check:
    return lambda text: [] if test(text) else [complaint]


_FORMATS = {
    form.name: form
    for form in (
        NamedFormat("dns1123Label", _label, 30),
        NamedFormat("dns1123LabelPrefix", _prefix(_label), 30),
        NamedFormat("dns1123Subdomain", _SUBDOMAIN.check, 60),
        NamedFormat("dns1123SubdomainPrefix", _prefix(_SUBDOMAIN.check), 60),
        NamedFormat("dns1035Label", _LABEL_1035.check, 30),
        NamedFormat("dns1035LabelPrefix", _prefix(_LABEL_1035.check), 30),
        NamedFormat("qualifiedName", _qualified_name, 60),
        NamedFormat("labelValue", _LABEL_VALUE.check, 40),
        NamedFormat("uri", _uri, 1103),
        NamedFormat("uuid", _unless(codes.uuid(), "does not match the UUID format"), 70),
        NamedFormat("byte", _unless(codes.is_base64, "invalid base64"), 84),
        NamedFormat("date", _unless(times.is_date, "invalid date"), 71),
        NamedFormat("datetime", _unless(times.is_date_time, "invalid datetime"), 71),
    )
}

for _name in _FORMATS:
    function(f"format.{_name}")(partial(_FORMATS.get, _name))


@function("format.named", str)
def named(name: str) -> Optional:
    return Optional(_FORMATS[name]) if name in _FORMATS else NONE


@member("validate", NamedFormat, str, cost=lambda form, text: regex_cost(text, form.pattern_length))
def validate(form: NamedFormat, text: str) -> Optional:
    complaints = form.check(text)
    return Optional(complaints) if complaints else NONE
