"""What the checks of a CRD share: the nodes of its schema, JSON paths into it, and the refusal that they give."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from crdgate.admission.outcome import Refusal
from crdgate.core.findings import FieldPath
from crdgate.schemas.model import RawSchema

RULE = "crd.invalid"


def invalid(path: FieldPath, complaint: str, advice: str) -> Refusal:
    return Refusal(path, complaint, advice, RULE)


def as_object(value: Any) -> dict[str, Any]:
    """A value of the wrong type reads as absent here: the decoder reports it."""
    return value if type(value) is dict else {}


def as_list(value: Any) -> list[Any]:
    return value if type(value) is list else []


def as_text(value: Any) -> str:
    return value if type(value) is str else ""


_STEP = re.compile(r"\.([^.\[\]]+)|\['((?:[^']|(?<=\\)')*)'\]")


def schema_at(path: str, schema: RawSchema, *, brackets: bool = True) -> RawSchema | None:
    """The schema of the field that `path` names, or None if the path is malformed or leads nowhere."""
    position = 0
    while position < len(path):
        step = _STEP.match(path, position)
        if step is None or not (step[1] or brackets):
            return None
        name = step[1] or re.sub(r"\\(['\\])", r"\1", step[2])
        if properties := schema.get("properties"):
            if name not in properties:
                return None
            schema = as_object(properties[name])
        elif schema.get("additionalProperties") is not None:
            schema = as_object(schema["additionalProperties"])
        else:
            return None
        position = step.end()
    return schema


RESOURCE_FIELDS = ("apiVersion", "kind", "metadata")


@dataclass(slots=True)
class Place:
    path: FieldPath
    node: RawSchema
    parent: Place | None = None
    name: str | None = None  # of the property; None for the root, list items and map values
    in_meta: bool = False  # at or under the apiVersion, kind or metadata of a resource

    @property
    def is_resource(self) -> bool:
        return self.parent is None or bool(self.node.get("x-kubernetes-embedded-resource"))

    @property
    def is_item(self) -> bool:
        return self.name is None and self.path[-1] == "items"

    @property
    def is_map_value(self) -> bool:
        return self.name is None and self.path[-1] == "additionalProperties"

    def lineage(self) -> list[Place]:
        """This place and all those above it, the root first."""
        places = [self]
        while (parent := places[-1].parent) is not None:
            places.append(parent)
        return places[::-1]


def places_of(schema: RawSchema, path: FieldPath) -> list[Place]:
    """All nodes but those under allOf, anyOf, oneOf and not. A parent comes before its children."""
    places = [Place(path, schema)]
    for place in places:
        at, node, in_meta = place.path, place.node, place.in_meta
        if properties := node.get("properties"):
            is_resource = place.is_resource
            for name, child in properties.items():
                meta = in_meta or (is_resource and name in RESOURCE_FIELDS)
                places.append(Place((*at, "properties", name), child or {}, place, name, meta))
        for keyword in ("items", "additionalProperties"):
            if type(child := node.get(keyword)) is dict:
                places.append(Place((*at, keyword), child, place, None, in_meta))
    return places


def branches_of(node: RawSchema, path: FieldPath) -> list[tuple[FieldPath, RawSchema]]:
    found: list[tuple[FieldPath, RawSchema]] = [
        ((*path, keyword, index), branch or {})
        for keyword in ("allOf", "anyOf", "oneOf")
        for index, branch in enumerate(node.get(keyword) or ())
    ]
    return found if node.get("not") is None else [*found, ((*path, "not"), node["not"])]
