"""Pruning: the server drops each field that the schema does not declare, and nulls that it does not allow."""

from typing import Any

from crdgate.admission.outcome import Dropped
from crdgate.core.findings import FieldPath
from crdgate.schemas.model import Schema

RESOURCE_FIELDS = ("apiVersion", "kind", "metadata")


def prune(resource: dict[str, Any], schema: Schema, dropped: list[Dropped]) -> dict[str, Any]:
    """Returns a pruned copy of a resource, and appends the fields that it removed to `dropped`."""
    return _prune_object(resource, schema, (), dropped, schema.preserves_unknown, is_resource=True)


def prune_value(value: Any, schema: Schema | None, path: FieldPath, dropped: list[Dropped], keep: bool = False) -> Any:
    """Returns a pruned copy. `keep` means that an enclosing list preserves unknown fields, so its items do too."""
    if schema is not None and schema.preserves_unknown:
        keep = True
    if type(value) is dict:
        return _prune_object(value, schema, path, dropped, keep, schema is not None and schema.embedded)
    if type(value) is list:
        items = schema.items if schema else None
        return [prune_value(item, items, (*path, index), dropped, keep) for index, item in enumerate(value)]
    return value


def _prune_object(
    value: dict[str, Any], schema: Schema | None, path: FieldPath, dropped: list[Dropped], keep: bool, is_resource: bool
) -> dict[str, Any]:
    if schema is None:
        if keep:
            return dict(copy_json(value))
        dropped += [Dropped((*path, name), item, None) for name, item in value.items()]
        return {}
    properties = schema.properties
    kept: dict[str, Any] = {}
    for name, item in value.items():
        child = properties[name] or schema.additional
        if type(item) is str and child is not None:
            kept[name] = item
        elif item is None and child is not None:
            if child.nullable or child.default is not None:
                kept[name] = None
        elif is_resource and name in RESOURCE_FIELDS:
            kept[name] = copy_json(item)
        elif child is not None or schema.is_map:
            container = type(item) is dict or type(item) is list
            kept[name] = prune_value(item, child, (*path, name), dropped) if container else item
        elif keep:
            kept[name] = copy_json(item)
        else:
            dropped.append(Dropped((*path, name), item, schema))
    return kept


def copy_json(value: Any) -> Any:
    if type(value) is dict:
        return {name: copy_json(item) for name, item in value.items()}
    if type(value) is list:
        return [copy_json(item) for item in value]
    return value
