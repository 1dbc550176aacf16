"""What a scalar has become by the time it reaches the API server.

kubectl resolves it by go-yaml v2's reading of YAML 1.1, then writes it as JSON, where `1.0` is `1`.
"""

import base64
import math
import re
import struct
from decimal import Decimal

Scalar = str | int | float | bool | None

TAG = "tag:yaml.org,2002:"
WORDS: dict[str, Scalar] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), None),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
    **{sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF")},
}
NUMBER_STARTS = frozenset("+-.0123456789")

_INT64 = range(-(2**63), 2**63)
_INTEGER = re.compile(r"([-+]?)(?:0[xX]([0-9a-fA-F]+)|0[bB]([01]+)|0[oO]?([0-7]+)|(0|[1-9][0-9]{0,19}))|0b([-+][01]+)")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_FRACTION = re.compile(r"\.[0-9]+(?:_[0-9]++)*+(?:[eE][-+]?[0-9]+(?:_[0-9]++)*+)?")
_TIMESTAMP = re.compile(r"\d{4}-\d\d?-\d\d?(?:[Tt]\d\d?:\d\d?:\d\d?(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)| [\d:.]+)?")
_TAG_TYPES = {"null": type(None), "bool": bool, "int": int, "float": float}


class BadScalar(Exception):
    """A scalar that kubectl refuses. The arguments are the cause and the help."""


def resolve(text: str, plain: bool, tag: str | None) -> Scalar:
    """The scalar as YAML has it, before it is made a JSON key or value."""
    if tag is None:
        return _resolve_plain(text) if plain else text
    name = tag.removeprefix(TAG) if tag.startswith(TAG) else ""
    if name == "binary":
        try:
            return base64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True).decode("utf-8", "replace")
        except ValueError:
            raise BadScalar("this !!binary value is not base64", "correct the value, or remove the tag") from None
    if name in _TAG_TYPES:
        value = _resolve_plain(text)
        if name == "float" and type(value) is int:
            return float(value)
        if type(value) is _TAG_TYPES[name]:
            return value
    elif name != "timestamp" or _TIMESTAMP.fullmatch(text):
        return text
    raise BadScalar(f"this value does not fit its tag, !!{name}", "correct the value, or remove the tag")


def as_value(scalar: Scalar) -> Scalar:
    if type(scalar) is int and scalar not in _INT64:
        return float(scalar)
    return as_number(scalar) if type(scalar) is float else scalar


def as_number(number: float) -> int | float:
    if not math.isfinite(number):
        raise BadScalar("JSON cannot hold an infinite number or NaN", "quote the value, or use a finite number")
    if number.is_integer():
        whole = int(Decimal(repr(number)))  # Go writes the shortest digits, then zeros
        if whole in _INT64:
            return whole
    return number


def as_key(scalar: Scalar) -> str:
    if isinstance(scalar, str):
        return scalar
    if isinstance(scalar, bool):
        return "true" if scalar else "false"
    if isinstance(scalar, float):
        return _float_key(scalar)
    if scalar is None or scalar not in _INT64:
        raise BadScalar(
            f"a key cannot be {'null or empty' if scalar is None else 'so large a number'}", "quote the key"
        )
    return str(scalar)


def _resolve_plain(text: str) -> Scalar:
    if text in WORDS:
        return WORDS[text]
    if text[0] not in NUMBER_STARTS or (text[0] == "." and not _FRACTION.fullmatch(text)):
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        group = match.lastindex or 0
        whole = int(match[group], {2: 16, 3: 2, 4: 8, 5: 10, 6: 2}[group]) * (-1 if match[1] == "-" else 1)
        if whole in _INT64 or (not match[1] and 0 <= whole < 2**64):
            return whole
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return number
    return text


def _float_key(number: float) -> str:
    """Go's shortest `%g` of a 32-bit float."""
    if math.isnan(number):
        return ".nan"
    single = _single(number)
    if math.isinf(single):
        return ".inf" if single > 0 else "-.inf"
    shortest = next(text for places in range(9) if _single(float(text := f"{single:.{places}e}")) == single)
    return format(Decimal(shortest), "f") if -4 <= int(shortest.partition("e")[2]) < 6 else shortest


def _single(number: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)
