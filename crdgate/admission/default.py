"""Defaulting: fields that are absent, or null where null is not allowed, take the schema's default."""

from typing import Any

from crdgate.admission.prune import copy_json
from crdgate.schemas.model import Schema


def apply_defaults(value: Any, schema: Schema) -> None:
    """Changes `value` in place. Defaults apply inside defaults, but never create an absent parent."""
    if type(value) is dict:
        properties = schema.properties
        for name in schema.defaulted:
            if name not in value:
                value[name] = copy_json(properties.declared[name]["default"])
        for name, item in value.items():
            if item is None or type(item) is dict or type(item) is list:
                value[name] = _defaulted(item, properties[name] or schema.additional)
    elif type(value) is list and schema.items is not None:
        value[:] = [_defaulted(item, schema.items) for item in value]


def _defaulted(value: Any, schema: Schema | None) -> Any:
    if schema is not None:
        if value is None and not schema.nullable:
            value = copy_json(schema.default)
        apply_defaults(value, schema)
    return value
