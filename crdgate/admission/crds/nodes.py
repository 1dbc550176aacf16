"""What the checks of a CRD share: the nodes of its schema, JSON paths into it, and the `crd.invalid` refusal."""

from __future__ import annotations

import re
from dataclasses import dataclass

from crdgate.admission.outcome import Refusal
from crdgate.admission.prune import RESOURCE_FIELDS
from crdgate.core.fields import mapping
from crdgate.core.findings import FieldPath
from crdgate.schemas.model import RawSchema

RULE = "crd.invalid"

_STEP = re.compile(r"\.([^.\[\]]+)|\['((?:[^']|(?<=\\)')*)'\]")


def invalid(path: FieldPath, complaint: str, advice: str) -> Refusal:
    return Refusal(path, complaint, advice, RULE)


def schema_at(path: str, schema: RawSchema, *, brackets: bool = True) -> RawSchema | None:
    """Returns the schema of the field that a JSON path names. None if the path is malformed or names no field."""
    position = 0
    while position < len(path):
        step = _STEP.match(path, position)
        if step is None or not (step[1] or brackets):
            return None
        name = step[1] or re.sub(r"\\(['\\])", r"\1", step[2])
        if properties := schema.get("properties"):
            if name not in properties:
                return None
            schema = mapping(properties[name])
        elif schema.get("additionalProperties") is not None:
            schema = mapping(schema["additionalProperties"])
        else:
            return None
        position = step.end()
    return schema


@dataclass(slots=True)
class SchemaNode:
    """One node of a CRD's schema, with its path in the CRD and its parent."""

    path: FieldPath
    raw: RawSchema
    parent: SchemaNode | None = None
    name: str | None = None  # of the property; None for the root, list items and map values
    in_meta: bool = False  # at or under the apiVersion, kind or metadata of a resource

    @property
    def is_resource(self) -> bool:
        return self.parent is None or bool(self.raw.get("x-kubernetes-embedded-resource"))

    @property
    def is_item(self) -> bool:
        return self.name is None and self.path[-1] == "items"

    @property
    def is_map_value(self) -> bool:
        return self.name is None and self.path[-1] == "additionalProperties"

    def lineage(self) -> list[SchemaNode]:
        """Returns this node and its ancestors, the root first."""
        nodes = [self]
        while (parent := nodes[-1].parent) is not None:
            nodes.append(parent)
        return nodes[::-1]


def schema_nodes(schema: RawSchema, path: FieldPath) -> list[SchemaNode]:
    """Returns all nodes except those under allOf, anyOf, oneOf and not. A parent comes before its children."""
    nodes = [SchemaNode(path, schema)]
    for node in nodes:
        at, raw, in_meta = node.path, node.raw, node.in_meta
        if properties := raw.get("properties"):
            is_resource = node.is_resource
            for name, child in properties.items():
                meta = in_meta or (is_resource and name in RESOURCE_FIELDS)
                nodes.append(SchemaNode((*at, "properties", name), child or {}, node, name, meta))
        for keyword in ("items", "additionalProperties"):
            if type(child := raw.get(keyword)) is dict:
                nodes.append(SchemaNode((*at, keyword), child, node, None, in_meta))
    return nodes


def branches_of(raw: RawSchema, path: FieldPath) -> list[tuple[FieldPath, RawSchema]]:
    found: list[tuple[FieldPath, RawSchema]] = [
        ((*path, keyword, index), branch or {})
        for keyword in ("allOf", "anyOf", "oneOf")
        for index, branch in enumerate(raw.get(keyword) or ())
    ]
    return found if raw.get("not") is None else [*found, ((*path, "not"), raw["not"])]
