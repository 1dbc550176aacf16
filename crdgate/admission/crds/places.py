"""The nodes of a schema that give a value its shape, each with what the server knows on the way down to it."""

from __future__ import annotations

from dataclasses import dataclass

from crdgate.core.findings import FieldPath
from crdgate.schemas.model import RawSchema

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
