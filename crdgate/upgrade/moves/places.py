"""The places that a field could move between: those inside one list item, map value, or top-level field."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from crdgate.core.findings import FieldPath
from crdgate.schemas.model import RawSchema, Schema

Names = tuple[str, ...]

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
_OBJECT_FIELDS = ("apiVersion", "kind", "metadata")


def scope_of(path: FieldPath, old: Schema, new: Schema) -> tuple[int, Schema, Schema] | None:
    """How many steps of the path no move can change, and the two schemas there."""
    scope = (0, old, new)
    before: Schema | None = old
    after: Schema | None = new
    for depth, step in enumerate(path[:-1], 1):
        if before is None:
            return None
        is_entry = isinstance(step, int) or step not in before.properties.declared
        before, after = before.child(step), after.child(step) if after else None
        if is_entry or (depth == 1 and step in ("spec", "status")):
            if before is None or after is None:
                return None
            scope = (depth, before, after)
    return scope


def places_in(raw: RawSchema, at: Names = ()) -> Iterator[tuple[Names, RawSchema]]:
    """Every field that is reached without entering a list or a map."""
    for name, child in (raw.get("properties") or {}).items():
        yield (*at, name), child or {}
        yield from places_in(child or {}, (*at, name))


def shared_parents(one: Names, other: Names) -> int:
    return sum(one[:depth] == other[:depth] for depth in range(1, min(len(one), len(other))))


def shape_of(raw: RawSchema, depth: int = 2) -> frozenset[str]:
    """The names and choices just below a field: what tells one structure from another."""
    for inner in (raw.get("items"), raw.get("additionalProperties")):
        if type(inner) is dict:
            return shape_of(inner, depth)
    shape = {f"={choice}" for choice in raw.get("enum") or ()}
    for name, child in (raw.get("properties") or {}).items():
        shape.add(name)
        if depth > 1:
            shape.update(f"{name}.{below}" for below in shape_of(child or {}, depth - 1))
    return frozenset(shape)


def type_of(raw: RawSchema) -> str:
    if raw.get("x-kubernetes-int-or-string"):
        return "int-or-string"
    if type(raw.get("items")) is dict:
        return f"list of {type_of(raw['items'])}"
    if type(raw.get("additionalProperties")) is dict:
        return f"map of {type_of(raw['additionalProperties'])}"
    return str(raw.get("type") or "")


def fits(value: Any, schema: Schema) -> bool:
    """Whether the place would keep the whole value, as it is written."""
    if value is None:
        return True
    found = _JSON_TYPES.get(type(value))
    allowed = ("integer", "string") if schema.int_or_string else (schema.type or found,)
    if found not in allowed and (found, schema.type) != ("integer", "number"):
        return False
    if schema.raw.get("enum") and value not in schema.raw["enum"]:
        return False
    if type(value) is list:
        return schema.items is None or all(fits(item, schema.items) for item in value)
    return type(value) is not dict or all(_keeps(schema, name, item) for name, item in value.items())


def _keeps(parent: Schema, name: str, value: Any) -> bool:
    if parent.embedded and name in _OBJECT_FIELDS:
        return True
    child = parent.child(name)
    return fits(value, child) if child else parent.preserves_unknown or parent.is_map
