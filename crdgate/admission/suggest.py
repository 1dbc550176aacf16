"""Guesses what was meant by a name that the schema lacks."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from crdgate.admission.words import JSON_TYPES
from crdgate.core.findings import FieldPath
from crdgate.schemas.model import Schema

_FARTHEST_MOVE = 4  # steps up and down the schema; a field of the same name further off is a coincidence


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that a slip of the hand would turn into `word`."""
    import difflib

    by_plain = {_plain(candidate): candidate for candidate in sorted(candidates, reverse=True)}
    close = difflib.get_close_matches(_plain(word[:100]), by_plain, n=1, cutoff=0.74)
    return by_plain[close[0]] if close else None


def _plain(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")


def rightful_parent(root: Schema, path: FieldPath, value: Any) -> FieldPath | None:
    """The nearest object that declares a field of this name and type: where a wrongly indented field belongs."""
    *parent, name = path
    ancestors: list[tuple[FieldPath, Schema]] = [((), root)]
    for step in parent:
        child = ancestors[-1][1].child(step)
        if child is None:
            break
        ancestors.append(((*ancestors[-1][0], step), child))
    pending = deque([(*ancestors[-1], 0)])
    seen = {ancestors[-1][0]}
    while pending:
        at, schema, distance = pending.popleft()
        field = schema.properties[str(name)]
        if field is not None and at != tuple(parent) and _fits(value, field):
            return at
        if distance == _FARTHEST_MOVE:
            continue
        neighbours = [(place, above) for place, above in ancestors if place == at[:-1]]
        neighbours += [((*at, key), child) for key, child in schema.fields() if at or key != "status"]
        if schema.items is not None and not any(place[:-1] == at for place, _ in ancestors[1:]):
            neighbours.append(((*at, 0), schema.items))
        for place, neighbour in neighbours:
            if place not in seen and neighbour.type in ("object", "array"):
                seen.add(place)
                pending.append((place, neighbour, distance + 1))
    return None


def _fits(value: Any, schema: Schema) -> bool:
    containers = ("object", "array")
    found = JSON_TYPES[type(value)]
    return not schema.type or found == schema.type or (found not in containers and schema.type not in containers)
