"""Validates one value against the schema keywords that limit it: bounds, lengths, patterns, formats and enums."""

import json
from collections.abc import Iterator
from typing import Any

from crdgate.admission.messages import show
from crdgate.admission.outcome import Refusal
from crdgate.admission.ratchet import same_json
from crdgate.core.findings import FieldPath
from crdgate.core.syntax.patterns import compile_pattern
from crdgate.core.words import listing, nearest, plural
from crdgate.schemas.formats import describe_format, format_checker, number_range
from crdgate.schemas.model import RawSchema

_LARGEST_EXACT = 2**53 - 1


def check_keywords(value: Any, raw: RawSchema, path: FieldPath, minor: int) -> Iterator[Refusal]:
    kind = type(value)
    if kind is str:
        yield from _check_string(value, raw, path, minor)
    elif kind is int or kind is float:
        yield from list(check_range(value, raw, path, minor)) or _check_number(value, raw, path)
    elif kind is list:
        yield from _check_size(len(value), raw.get("minItems"), raw.get("maxItems"), "item", path)
    elif kind is dict:
        yield from _check_size(len(value), raw.get("minProperties"), raw.get("maxProperties"), "field", path)
    allowed = raw.get("enum")
    if allowed and not (value in allowed if kind is str else any(_is_member(value, member) for member in allowed)):
        yield _not_allowed(value, allowed, path)


def is_whole(number: float) -> bool:
    """Whether a float is an integer by the server's test, which allows for rounding errors."""
    if not -_LARGEST_EXACT <= number <= _LARGEST_EXACT:
        return False
    whole = float(int(number))
    if number == whole:
        return True
    return whole > 0 and abs(number - whole) / (number + whole) < 1e-9


def _check_string(value: str, raw: RawSchema, path: FieldPath, minor: int) -> Iterator[Refusal]:
    # The server names only the first of length and pattern that fails.
    refusal = next(_check_size(len(value), raw.get("minLength"), raw.get("maxLength"), "character", path), None)
    if refusal:
        yield refusal
    elif (pattern := raw.get("pattern")) and not compile_pattern(pattern)(value):
        complaint = f"is {show(value)}, which does not match the pattern {pattern[:200]}"
        yield Refusal(path, complaint, "Change the value to fit the pattern.")
    if (name := raw.get("format")) and (check := format_checker(name, minor)) and not check(value):
        complaint = f"is {show(value)}, which is not a valid {name}"
        yield Refusal(path, complaint, f"Write {describe_format(name)}.", blocks_rules=True)


def _check_size(size: int, least: int | None, most: int | None, unit: str, path: FieldPath) -> Iterator[Refusal]:
    if most is not None and size > most:
        complaint = f"may have at most {plural(most, unit)}, not {size}"
        yield Refusal(path, complaint, f"Remove {plural(size - most, unit)}.", blocks_rules=True)
    if least is not None and size < least:
        complaint = f"must have at least {plural(least, unit)}, not {size}"
        yield Refusal(path, complaint, f"Add {plural(least - size, unit)}.")


def check_range(value: float, raw: RawSchema, path: FieldPath, minor: int) -> Iterator[Refusal]:
    """The server checks that a number fits its type and format, and that the schema's own bounds do too."""
    if not (limits := number_range(raw, minor)):
        return
    least, most = limits
    is_integer = raw["type"] == "integer"
    name = "float" if not is_integer else "int32" if raw.get("format") == "int32" else "int64"
    if not least <= value <= most:
        advice = f"Use a value from {least} to {most}, or have the CRD widen its format."
        yield Refusal(path, f"is {value}, which does not fit the format {name}", advice)
        return
    for keyword in ("minimum", "maximum", "multipleOf"):
        # A bound is a double, printed with the fewest digits. So the ends of int64 lie outside it.
        bound = float(raw.get(keyword) or 0)
        if not least <= bound <= most or (is_integer and (bound % 1 or bound == -(2**63))):
            complaint = f"can have no value, since its {keyword} in the CRD, {raw[keyword]}, does not fit {name}"
            yield Refusal(path, complaint, f"Leave it out, or have the CRD correct its {keyword} or format.")
            return


def _check_number(value: float, raw: RawSchema, path: FieldPath) -> Iterator[Refusal]:
    def like_value(bound: float) -> float:
        # The server cuts a fractional bound to an integer before it compares an integer with it.
        return int(bound) if type(value) is int else bound

    if (bound := raw.get("minimum")) is not None:
        exclusive = raw.get("exclusiveMinimum")
        if value <= like_value(bound) if exclusive else value < like_value(bound):
            limit = f"{'above' if exclusive else 'at least'} {bound}"
            yield Refusal(path, f"must be {limit}, not {value}", f"Set it to a value that is {limit}.")
    if (bound := raw.get("maximum")) is not None:
        exclusive = raw.get("exclusiveMaximum")
        if value >= like_value(bound) if exclusive else value > like_value(bound):
            limit = f"{'below' if exclusive else 'at most'} {bound}"
            yield Refusal(path, f"must be {limit}, not {value}", f"Set it to a value that is {limit}.")
    if (factor := raw.get("multipleOf")) is not None and not _is_multiple(value, like_value(factor)):
        if type(value) is int and 0 < factor < 1:
            complaint = f"is a whole number, which the server cannot test against multipleOf {factor}"
            yield Refusal(path, complaint, "Use a value with a fraction, or have the CRD drop multipleOf.")
        else:
            yield Refusal(path, f"must be a multiple of {factor}, not {value}", f"Use a multiple of {factor}.")


def _is_multiple(value: float, factor: float) -> bool:
    if factor <= 0:
        return False
    if type(value) is int:
        return value % factor == 0
    return is_whole(1 / factor * value if factor < 1 else value / factor)


def _is_member(value: Any, member: Any) -> bool:
    """The server converts the value to the member's Go type before it compares them."""
    if value is None:
        return False
    if type(value) in (int, float) and type(member) in (int, float):
        return bool(type(member)(value) == member)
    if type(value) is int and type(member) is str:
        return len(member) == 1 and ord(member) == value
    return same_json(value, member)


def _not_allowed(value: Any, allowed: list[Any], path: FieldPath) -> Refusal:
    near = nearest(value, [member for member in allowed if type(member) is str]) if type(value) is str else None
    complaint = f"must be {listing(map(show, allowed))}, not {show(value)}"
    advice = f"Did you mean {json.dumps(near)}?" if near else "Use one of the allowed values."
    return Refusal(path, complaint, advice, blocks_rules=True)
