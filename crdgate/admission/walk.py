"""Walks a value along with its schema."""

from collections.abc import Iterator
from typing import Any

from crdgate.core.findings import FieldPath
from crdgate.schemas.model import Schema

Part = tuple[FieldPath, Any, Schema]


def parts_of(value: Any, schema: Schema, path: FieldPath = ()) -> Iterator[Part]:
    """The value and everything in it that the schema declares, parents first."""
    yield path, value, schema
    steps: Any = value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
    for step, item in steps:
        if child := schema.child(step):
            yield from parts_of(item, child, (*path, step))


def embedded_resources(parts: Iterator[Part] | list[Part]) -> list[tuple[FieldPath, dict[str, Any]]]:
    return [(path, value) for path, value, schema in parts if schema.embedded and path and type(value) is dict]
