"""Finds the parts of a value that a step cares about."""

from typing import Any

from crdgate.findings import FieldPath
from crdgate.schemas.model import Schema

Part = tuple[FieldPath, Any, Schema]


def special_parts(value: Any, schema: Schema) -> tuple[list[Part], list[Part]]:
    """The embedded resources below a value, and its set and map lists."""
    resources: list[Part] = []
    lists: list[Part] = []
    pending: list[Part] = [((), value, schema)]
    for path, node, parent in pending:
        if type(node) is dict:
            if parent.embedded and path:
                resources.append((path, node, parent))
            steps: Any = node.items()
        else:
            if parent.list_type != "atomic":
                lists.append((path, node, parent))
            steps = enumerate(node)
        for step, item in steps:
            if (type(item) is dict or type(item) is list) and (child := parent.child(step)):
                pending.append(((*path, step), item, child))
    return resources, lists
