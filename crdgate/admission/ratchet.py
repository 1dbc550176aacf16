"""Ratcheting: on an update, the server allows an error in any part of the object that is unchanged.

This module walks the parts of an object, and pairs each with the same part of the stored one.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from crdgate.core.findings import FieldPath
from crdgate.schemas.model import Schema

Part = tuple[FieldPath, Any, Schema]


def list_key(item: Any, schema: Schema) -> tuple[Any, ...] | None:
    """Returns the key of an item of a map list, or None if a key field is missing."""
    if type(item) is not dict:
        return None
    parts = [item.get(name) for name in schema.list_keys]
    if not parts or any(type(part) not in (str, int, float, bool) for part in parts):
        return None
    return tuple((type(part), part) for part in parts)


def items_by_key(items: Any, schema: Schema) -> dict[tuple[Any, ...] | None, Any]:
    """Indexes a map list by key; the first of a repeated key wins. Any other list gives an empty index."""
    if schema.list_type != "map" or type(items) is not list:
        return {}
    return {key: item for item in reversed(items) if (key := list_key(item, schema)) is not None}


def same_json(one: Any, other: Any) -> bool:
    """Whether two JSON values are equal as in Go, where 1, 1.0 and true all differ."""
    if type(one) is not type(other):
        return False
    if type(one) is dict:
        return one.keys() == other.keys() and all(same_json(item, other[name]) for name, item in one.items())
    if type(one) is list:
        return len(one) == len(other) and all(map(same_json, one, other))
    return bool(one == other)


class Pair:
    """A value in the new object, and the value that it replaces."""

    def __init__(self, new: Any, old: Any, schema: Schema) -> None:
        self.new, self.old, self.schema = new, old, schema
        self._children: dict[str | int, Pair | None] = {}

    @classmethod
    def of_resource(cls, new: dict[str, Any], old: dict[str, Any], schema: Schema) -> Pair:
        pair = cls(new, old, schema)
        pair.unchanged = False  # the server's own metadata, such as uid, is in no schema
        return pair

    def child(self, step: str | int) -> Pair | None:
        if step not in self._children:
            self._children[step] = self._pair_child(step)
        return self._children[step]

    def _pair_child(self, step: str | int) -> Pair | None:
        schema = self.schema.child(step)
        if schema is None:
            return None
        if isinstance(step, int):
            old = self._old_items.get(list_key(self.new[step], self.schema))
            return None if old is None else Pair(self.new[step], old, schema)
        if type(self.old) is dict and step in self.old:
            return Pair(self.new[step], self.old[step], schema)
        return None

    @cached_property
    def _old_items(self) -> dict[tuple[Any, ...] | None, Any]:
        return items_by_key(self.old, self.schema)

    @cached_property
    def unchanged(self) -> bool:
        """An object with a field that its schema does not declare never counts as unchanged."""
        new, old = self.new, self.old
        if type(new) is not type(old):
            return False
        if type(new) is dict or (type(new) is list and self.schema.list_type == "map"):
            steps = new if type(new) is dict else range(len(new))
            return len(new) == len(old) and all((pair := self.child(step)) and pair.unchanged for step in steps)
        return same_json(new, old)


def parts_of(value: Any, schema: Schema, path: FieldPath = ()) -> Iterator[Part]:
    """Yields the path, value and schema of a value and of all that its schema declares in it, parents first."""
    yield path, value, schema
    steps: Any = value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
    for step, item in steps:
        if child := schema.child(step):
            yield from parts_of(item, child, (*path, step))


def embedded_resources(parts: Iterator[Part] | list[Part]) -> list[tuple[FieldPath, dict[str, Any]]]:
    return [(path, value) for path, value, schema in parts if schema.embedded and path and type(value) is dict]
