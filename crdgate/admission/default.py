"""Defaulting: fields that are absent, or null where null is not allowed, take the schema's default."""

from typing import Any

from crdgate.admission.prune import copy_json
from crdgate.schemas.model import Schema

_SCALARS = frozenset((str, int, float, bool))


def apply_defaults(value: Any, schema: Schema) -> None:
    """Changes `value` in place. Defaults apply inside defaults, but never create an absent parent."""
    if type(value) is dict:
        properties = schema.properties
        for name in schema.defaulted:
            if name not in value:
                value[name] = copy_json(properties.declared[name]["default"])
        for name, item in value.items():
            if type(item) not in _SCALARS and (child := properties[name] or schema.additional):
                if item is None and not child.nullable:
                    item = value[name] = copy_json(child.default)
                apply_defaults(item, child)
    elif type(value) is list and (child := schema.items):
        for index, item in enumerate(value):
            if item is None and not child.nullable:
                item = value[index] = copy_json(child.default)
            apply_defaults(item, child)
