"""The defaults of built-in kinds, which the server sets in code and does not publish in its schemas."""

from typing import Any

from crdgate.admission.builtin.defaults import others, pods, workloads
from crdgate.admission.builtin.defaults.table import IfNil
from crdgate.admission.prune import copy_json
from crdgate.schemas.model import Schema

_DEFAULTS = pods.DEFAULTS | workloads.DEFAULTS | others.DEFAULTS
_FUNCTIONS = pods.FUNCTIONS | workloads.FUNCTIONS | others.FUNCTIONS


def set_defaults(struct: dict[str, Any], schema: Schema) -> None:
    """Changes a decoded object in place."""
    definition, properties = schema.raw.get("title", ""), schema.properties
    for name, default in _DEFAULTS.get(definition, {}).items():
        is_pointer = type(default) is IfNil
        if (name not in struct if is_pointer else not struct.get(name)) and name in properties.declared:
            struct[name] = copy_json(default.value if is_pointer else default)
    if function := _FUNCTIONS.get(definition):
        function(struct)
    for name, value in struct.items():
        if type(value) is dict:
            if (child := properties[name]) and child.properties.declared:
                set_defaults(value, child)
        elif type(value) is list and (child := properties[name]) and child.items and child.items.properties.declared:
            for item in value:
                set_defaults(item, child.items)
