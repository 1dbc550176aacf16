"""Infers where a removed field went, from the two schemas alone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from crdgate.core.findings import FieldPath
from crdgate.schemas.model import Schema
from crdgate.upgrade.moves.evidence import COMMON_NAMES, Scope
from crdgate.upgrade.moves.places import Names, fits, scope_of

__all__ = ["Move", "find_move"]

_MOST_CANDIDATES = 3


@dataclass(frozen=True, slots=True)
class Move:
    to: FieldPath | None = None  # set only when it is safe to rewrite the manifest
    candidates: tuple[FieldPath, ...] = ()  # otherwise where to look, best first


def find_move(path: FieldPath, value: Any, old: Schema, new: Schema) -> Move:
    """Where the value at `path`, which the root schema `old` declares and `new` lacks, now belongs."""
    found = scope_of(path, old, new)
    if found is None:
        return Move()
    depth, before, after = found
    prefix, names = path[:depth], tuple(map(str, path[depth:]))
    scope = _scope(_declared_names(prefix, old), before, after)
    matches = scope.matches(names)
    if matches and matches[0].convincing and fits(value, _at(after, matches[0].place)):
        return Move((*prefix, *matches[0].place))
    places = [match.place for match in matches]
    if not places and type(value) is dict:
        # A parent that was dissolved has no one home, but its fields may.
        best = (match.place for name in value for match in scope.matches((*names, name))[:1])
        places = [
            place
            for place in best
            if place[:-1] == names[:-1]
            or (place[: len(names) - 1] == names[:-1] and place[-1] in value and place[-1] not in COMMON_NAMES)
        ]
    return Move(None, tuple((*prefix, *place) for place in dict.fromkeys(places))[:_MOST_CANDIDATES])


_scope = lru_cache(maxsize=128)(Scope)


def _declared_names(path: FieldPath, root: Schema) -> Names:
    """The path without its list indexes and map keys, as a description would write it."""
    names = []
    schema: Schema | None = root
    for step in path:
        assert schema is not None
        if isinstance(step, str) and step in schema.properties.declared:
            names.append(step)
        schema = schema.child(step)
    return tuple(names)


def _at(schema: Schema, names: Names) -> Schema:
    for name in names:
        child = schema.properties[name]
        assert child is not None
        schema = child
    return schema
