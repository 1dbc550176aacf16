"""Defaulting: fields that are absent, or null where null is not allowed, take the schema's default."""

from typing import Any

from crdgate.admission.metadata import decode_metadata
from crdgate.admission.outcome import Outcome
from crdgate.admission.prune import copy_json
from crdgate.admission.ratchet import parts_of
from crdgate.schemas.model import Schema

_SCALARS = frozenset((str, int, float, bool))


def apply_defaults(value: Any, schema: Schema) -> None:
    """Changes `value` in place. Defaults apply inside defaults, but never create an absent parent."""
    if type(value) is dict:
        properties = schema.properties
        for name in schema.defaulted:
            if name not in value:
                value[name] = default_of(properties[name])
        for name, item in value.items():
            if type(item) not in _SCALARS and (child := properties[name] or schema.additional):
                if item is None and not child.nullable:
                    item = value[name] = default_of(child)
                apply_defaults(item, child)
    elif type(value) is list and (child := schema.items):
        for index, item in enumerate(value):
            if item is None and not child.nullable:
                item = value[index] = default_of(child)
            apply_defaults(item, child)


def default_of(schema: Schema | None) -> Any:
    """Returns a copy of a schema's default. The metadata of embedded resources is decoded, as it is in an object."""
    assert schema is not None
    if type(schema.default) in _SCALARS:
        return schema.default
    default = copy_json(schema.default)
    for path, part, inner in list(parts_of(default, schema)):
        if inner.embedded and type(part) is dict:
            decode_metadata(part, path, Outcome({}))
    return default
