"""Paths with wildcards, as packs write them."""

from __future__ import annotations

import re
from enum import Enum

from crdgate.core.findings import FieldPath


class Wildcard(Enum):
    ITEM = "[*]"
    VALUE = ".*"


Pattern = tuple[str | int | Wildcard, ...]

_STEP = re.compile(
    r"""\.(?P<name>[^\s.\[\]*"']+|\*)|\.?\[(?:(?P<index>[0-9]{1,9}|\*)|"(?P<a>[^"]+)"|'(?P<b>[^']+)')]"""
)


def parse_pattern(text: str) -> Pattern:
    """Raises ValueError, with a sentence for the user."""
    steps: list[str | int | Wildcard] = []
    dotted, at = f".{text}", 0
    while at < len(dotted):
        step = _STEP.match(dotted, at)
        if step is None:
            raise ValueError(f'{text!r} is not a path. Write it as spec.rules[*].name or metadata.labels["a.b/c"].')
        if step["index"]:
            steps.append(Wildcard.ITEM if step["index"] == "*" else int(step["index"]))
        else:
            steps.append(Wildcard.VALUE if step["name"] == "*" else step["name"] or step["a"] or step["b"])
        at = step.end()
    return tuple(steps)


def format_pattern(pattern: Pattern) -> str:
    parts = (s.value if isinstance(s, Wildcard) else f"[{s}]" if isinstance(s, int) else f".{s}" for s in pattern)
    return "".join(parts).removeprefix(".")


def wildcards(pattern: Pattern) -> list[Wildcard]:
    return [step for step in pattern if isinstance(step, Wildcard)]


def overlaps(pattern: Pattern, path: FieldPath) -> bool:
    """One leads into the other, or they are the same."""
    return all(
        step == real or step is (Wildcard.ITEM if isinstance(real, int) else Wildcard.VALUE)
        for step, real in zip(pattern, path, strict=False)
    )


def bound(pattern: Pattern, like: Pattern, path: FieldPath) -> Pattern:
    """`pattern`, with the start that it shares with `like` replaced by that of `path`, which `like` matched."""
    shared = 0
    while shared < min(len(pattern), len(like)) and pattern[shared] == like[shared]:
        shared += 1
    return (*path[:shared], *pattern[shared:])
