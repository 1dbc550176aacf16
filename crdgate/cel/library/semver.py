"""Kubernetes' semantic version type."""

import re
from functools import partial

from crdgate.cel import registry
from crdgate.cel.errors import CelError
from crdgate.cel.library.common import scan_cost, succeeds
from crdgate.cel.values import UINT_MAX, CelValue
from crdgate.core.syntax.quoting import quoted

function = partial(registry.function, since=33)
member = partial(registry.member, since=33)
_is_digits = re.compile("[0-9]*").fullmatch
_is_word = re.compile("[0-9A-Za-z-]*").fullmatch

Identifier = tuple[int, int | str]  # numbers come before words


class Semver(CelValue):
    __slots__ = ("numbers", "prerelease")
    type_name = "kubernetes.Semver"

    def __init__(self, numbers: tuple[int, ...], prerelease: tuple[Identifier, ...]) -> None:
        self.numbers, self.prerelease = numbers, prerelease

    def key(self) -> tuple[tuple[int, ...], bool, tuple[Identifier, ...]]:
        """Sorts in order of semver precedence."""
        return self.numbers, not self.prerelease, self.prerelease


@function("semver", str, cost=scan_cost)
@function("semver", str, bool, cost=scan_cost)
def semver(text: str, normalize: bool = False) -> Semver:
    if not text and not normalize:
        raise CelError("Version string empty")
    parts = _normalized(text) if normalize else text.split(".", 2)
    if len(parts) < 3:
        raise CelError("No Major.Minor.Patch elements found")
    rest, plus, build = parts[2].partition("+")
    parts[2], dash, prerelease = rest.partition("-")
    numbers = tuple(map(_number, ("major", "minor", "patch"), parts))
    identifiers = tuple(map(_identifier, prerelease.split("."))) if dash else ()
    for word in build.split(".") if plus else ():
        if not word:
            raise CelError("Build meta data is empty")
        if not _is_word(word):
            raise CelError(f"Invalid character(s) found in build meta data {quoted(word)}")
    return Semver(numbers, identifiers)


def _normalized(text: str) -> list[str]:
    parts = [_without_zeros(part) if len(part) > 1 else part for part in text.removeprefix("v").split(".", 2)]
    if len(parts) < 3 and ("+" in parts[-1] or "-" in parts[-1]):
        raise CelError("short version cannot contain PreRelease/Build meta data")
    return [*parts, "0", "0"][:3]


def _without_zeros(part: str) -> str:
    rest = part.lstrip("0")
    return rest if "0" <= rest[:1] <= "9" else f"0{rest}"


def _number(name: str, digits: str) -> int:
    if not _is_digits(digits):
        raise CelError(f"Invalid character(s) found in {name} number {quoted(digits)}")
    return _unsigned(f"{name.title()} number", digits)


def _identifier(word: str) -> Identifier:
    if not word:
        raise CelError("Prerelease is empty")
    if _is_digits(word):
        return 0, _unsigned("Numeric PreRelease version", word)
    if not _is_word(word):
        raise CelError(f"Invalid character(s) found in prerelease {quoted(word)}")
    return 1, word


def _unsigned(what: str, digits: str) -> int:
    if len(digits) > 1 and digits[0] == "0":
        raise CelError(f"{what} must not contain leading zeroes {quoted(digits)}")
    if not digits or int(digits[:21]) > UINT_MAX:
        reason = "value out of range" if digits else "invalid syntax"
        raise CelError(f"strconv.ParseUint: parsing {quoted(digits)}: {reason}")
    return int(digits)


def _signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


@member("compareTo", Semver, Semver)
def compare_to(left: Semver, right: Semver) -> int:
    return (left.key() > right.key()) - (left.key() < right.key())


function("isSemver", str, cost=scan_cost)(succeeds(semver))
function("isSemver", str, bool, cost=scan_cost)(succeeds(semver))
member("isGreaterThan", Semver, Semver)(lambda left, right: left.key() > right.key())
member("isLessThan", Semver, Semver)(lambda left, right: left.key() < right.key())
member("major", Semver)(lambda version: _signed(version.numbers[0]))
member("minor", Semver)(lambda version: _signed(version.numbers[1]))
member("patch", Semver)(lambda version: _signed(version.numbers[2]))
