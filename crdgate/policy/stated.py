"""What packs say outright about an upgrade: where a field went, and what its loss means."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from crdgate.core.findings import FieldPath
from crdgate.policy.paths import Pattern, Wildcard, overlaps

if TYPE_CHECKING:
    from crdgate.policy.model import Pack


def stated_move(packs: Iterable[Pack], group: str, kind: str, path: FieldPath) -> FieldPath | None:
    """The most exact statement wins, and the first among equals."""
    moves = (move for pack in packs for move in pack.moves if move.match.takes_kind(group, kind))
    move = max((each for each in moves if _covers(each.old, path)), key=lambda each: len(each.old), default=None)
    if move is None:
        return None
    filled = (real for step, real in zip(move.old, path, strict=False) if isinstance(step, Wildcard))
    return (*(next(filled) if isinstance(step, Wildcard) else step for step in move.new), *path[len(move.old) :])


def stated_consequence(packs: Iterable[Pack], group: str, kind: str, path: FieldPath) -> tuple[str, str] | None:
    """The topic and the effect."""
    stated = (each for pack in packs for each in pack.consequences if each.match.takes_kind(group, kind))
    best = max((each for each in stated if _covers(each.field, path)), key=lambda each: len(each.field), default=None)
    return (best.topic, best.effect) if best else None


def _covers(pattern: Pattern, path: FieldPath) -> bool:
    return len(pattern) <= len(path) and overlaps(pattern, path)
