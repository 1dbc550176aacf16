"""Versions and ranges, as helm and Flux read them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_SUFFIX = r"(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?"
_VERSION = re.compile(r"v?([0-9]+)(?:\.([0-9]+))?(?:\.([0-9]+))?" + _SUFFIX)
_EXACT = re.compile(r"=?\s*v?[0-9]+\.[0-9]+\.[0-9]+" + _SUFFIX)
_STRICT = re.compile(r"(?:(?:0|[1-9][0-9]*)\.){2}(?:0|[1-9][0-9]*)" + _SUFFIX)
_TERM = re.compile(
    r"(!=|>=|=>|<=|=<|~>|[=<>~^]|)\s*v?((?:[0-9]+|[xX*])(?:\.(?:[0-9]+|[xX*])){0,2})" + _SUFFIX + r"(?:[\s,]+|$)"
)
_SPAN = re.compile(r"([^\s,]+)\s+-\s+([^\s,]+)")
_MAX_LENGTH = 256


class Version(NamedTuple):
    """Sorts by precedence."""

    numbers: tuple[int, ...]
    released: bool
    prerelease: tuple[tuple[bool, int, str], ...]


def parse_version(text: str) -> Version | None:
    match = _VERSION.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    return _version([int(part or 0) for part in match.groups()[:3]], match[4]) if match else None


def is_exact(constraint: str) -> bool:
    return bool(_EXACT.fullmatch(constraint))


def is_strict(version: str) -> bool:
    """Whether it has three numbers, no `v` and no leading zero."""
    return bool(_STRICT.fullmatch(version))


def is_range(constraint: str) -> bool:
    return _alternatives(constraint) is not None


def newest(versions: Iterable[str], constraint: str) -> str | None:
    """The version equal to `constraint`, or else the highest in that range. None if none fits, or it is no range."""
    texts = list(versions)
    if constraint and constraint in texts:
        return constraint
    alternatives = _alternatives(constraint) or []
    fitting = [
        (version, text)
        for text in texts
        if (version := parse_version(text)) and any(_fits_all(version, terms) for terms in alternatives)
    ]
    return max(fitting, key=lambda pair: pair[0])[1] if fitting else None


class _Term(NamedTuple):
    operator: str
    given: tuple[int, ...]  # the numbers before any wildcard
    floor: Version


def _version(numbers: list[int], prerelease: str | None) -> Version:
    parts = prerelease.split(".") if prerelease else []
    keys = tuple((False, int(part), "") if part.isdigit() else (True, 0, part) for part in parts)
    return Version((*numbers, 0, 0, 0)[:3], not prerelease, keys)


def _alternatives(constraint: str) -> list[list[_Term]] | None:
    if len(constraint) > _MAX_LENGTH:
        return None
    alternatives = []
    for part in _SPAN.sub(r">=\1 <=\2", constraint or "*").split("||"):
        text, terms = part.strip(), []
        while match := _TERM.match(text):
            given = [int(number) for number in re.split("[xX*]", match[2])[0].split(".") if number]
            terms.append(_Term(match[1], tuple(given), _version(given, match[3])))
            text = text[match.end() :]
        if text or not terms:
            return None
        alternatives.append(terms)
    return alternatives


def _fits_all(version: Version, terms: list[_Term]) -> bool:
    if not version.released and all(term.floor.released for term in terms):
        return False
    return all(_fits(version, term) for term in terms)


def _fits(version: Version, term: _Term) -> bool:
    operator, given, floor = term

    def shares(count: int) -> bool:
        return version.numbers[: len(given[:count])] == given[:count]

    same = version == floor if len(given) == 3 else shares(3)
    match operator:
        case "" | "=":
            return same and version >= floor
        case "!=":
            return not same
        case ">":
            return version > floor and not (same and given)
        case "<":
            return version < floor
        case ">=" | "=>":
            return version >= floor
        case "<=" | "=<":
            return version < floor or same
        case "~" | "~>":
            return version >= floor and (shares(2) or given == (0, 0, 0))
        case _:
            first_nonzero = next((index for index, number in enumerate(given) if number), 2)
            return version >= floor and shares(first_nonzero + 1)
