"""Formats values, types and lists for messages, and suggests corrections for misspelt names."""

import json
from collections import deque
from typing import Any

from crdgate.core.findings import FieldPath
from crdgate.schemas.model import Schema

TYPE_NAMES = {
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "a boolean",
    "object": "an object",
    "array": "a list",
    "null": "null",
    "int-or-string": "an integer or a string",
    "quantity": "a quantity",
}
JSON_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    dict: "object",
    list: "array",
    type(None): "null",
}


def show(value: Any, longest: int = 80) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def wrong_type(wanted: str, value: Any) -> tuple[str, str]:
    """Returns the complaint and help for a value of the wrong type. Neither shows the value, which may be secret."""
    found = JSON_TYPES[type(value)]
    if wanted in ("integer", "int-or-string") and found == "number" and abs(value) >= 2**63:
        return "is too large for an integer", "Use a number that fits in 64 bits."
    return f"must be {TYPE_NAMES.get(wanted, wanted)}, not {TYPE_NAMES[found]}", _type_help(wanted, found, value)


def _type_help(wanted: str, found: str, value: Any) -> str:
    if found == "null":
        return "Give it a value, or remove it."
    if wanted in ("string", "int-or-string") and found == "boolean":
        return "Quote the value: YAML reads true, false, yes, no, on, off, y and n as booleans."
    if wanted in ("string", "int-or-string") and found in ("integer", "number"):
        return "Quote the value: YAML reads it as a number."
    if wanted == "boolean" and found == "string":
        return "Write true or false, without quotes."
    if wanted in ("integer", "number") and found == "string" and value.lstrip("-").replace(".", "", 1).isdigit():
        return "Write the number without quotes."
    if wanted == "array":
        return "Write it as a list: start each item with `- `."
    if wanted == "object" and found == "array":
        return "Write its fields as `name: value`, without the `- ` in front."
    return f"Write {TYPE_NAMES.get(wanted, wanted)} here."


_FARTHEST_MOVE = 4  # steps up and down the schema; a field of the same name further off is a coincidence


def rightful_parent(root: Schema, path: FieldPath, value: Any) -> FieldPath | None:
    """Returns the path of the nearest object that declares a field of this name and type, for a misindented field."""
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
        neighbours = [(other, above) for other, above in ancestors if other == at[:-1]]
        neighbours += [((*at, key), child) for key, child in schema.fields() if at or key != "status"]
        if schema.items is not None and not any(other[:-1] == at for other, _ in ancestors[1:]):
            neighbours.append(((*at, 0), schema.items))
        for other, neighbour in neighbours:
            if other not in seen and neighbour.type in ("object", "array"):
                seen.add(other)
                pending.append((other, neighbour, distance + 1))
    return None


def _fits(value: Any, schema: Schema) -> bool:
    containers = ("object", "array")
    found = JSON_TYPES[type(value)]
    return not schema.type or found == schema.type or (found not in containers and schema.type not in containers)


RECREATE = (
    "Undo the change, or recreate the object: rename it, or annotate it with "
    "`argocd.argoproj.io/sync-options: Force=true,Replace=true` for Argo CD or "
    "`kustomize.toolkit.fluxcd.io/force: enabled` for Flux. Recreating deletes the object first."
)
