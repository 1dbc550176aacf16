"""Keywords that a CRD's schema may not use, or not in that place."""

from collections.abc import Iterator

from crdgate.admission.crds.faults import invalid
from crdgate.admission.crds.places import Place
from crdgate.admission.crds.structural import is_set
from crdgate.admission.outcome import Refusal
from crdgate.core.findings import FieldPath
from crdgate.schemas.model import RawSchema

_INLINE = "Write the schema out in each place that needs it."
_UNSUPPORTED = {
    "id": "Remove it.",
    "$ref": _INLINE,
    "definitions": _INLINE,
    "additionalItems": "Remove it.",
    "patternProperties": "Use additionalProperties, with a rule in x-kubernetes-validations for the keys.",
    "dependencies": "Use a rule in x-kubernetes-validations.",
    "uniqueItems": "Use `x-kubernetes-list-type: set`.",
}
_REFUSED_EVEN_EMPTY = ("$ref", "additionalItems", "dependencies")
_NOT_AT_ROOT_WITH_STATUS = (
    *("allOf", "anyOf", "oneOf", "not", "default", "enum", "minProperties", "maxProperties"),
    *("x-kubernetes-embedded-resource", "x-kubernetes-int-or-string", "x-kubernetes-map-type"),
)


def check_keywords(node: RawSchema, at: FieldPath, *, structural: bool) -> Iterator[Refusal]:
    for keyword in sorted(_UNSUPPORTED.keys() & node.keys()):
        if node[keyword] or (keyword in _REFUSED_EVEN_EMPTY and node[keyword] is not None):
            yield invalid((*at, keyword), "is not supported in a CRD", _UNSUPPORTED[keyword])
    if structural and node.get("$schema"):
        yield invalid((*at, "$schema"), "is not supported in a CRD", "Remove it.")
    if node.get("additionalProperties") not in (None, True) and node.get("properties"):
        advice = "Keep one of the two. The server drops unknown fields without being told."
        yield invalid((*at, "additionalProperties"), "may not be used together with properties", advice)
    if node.get("x-kubernetes-preserve-unknown-fields") is False:
        yield invalid((*at, "x-kubernetes-preserve-unknown-fields"), "must be true or absent", "Remove it.")


def check_root(root: Place, *, has_status: bool) -> Iterator[Refusal]:
    if root.node.get("nullable"):
        yield invalid((*root.path, "nullable"), "may not be true at the root", "Remove it.")
    for keyword in _NOT_AT_ROOT_WITH_STATUS if has_status else ():
        if is_set(root.node, keyword):
            complaint = "may not be used at the root when the status subresource is on"
            yield invalid((*root.path, keyword), complaint, "Move it under spec, or remove it.")


def check_in_metadata(place: Place) -> Iterator[Refusal]:
    """For a place at or under a resource's apiVersion, kind or metadata."""
    if place.node.get("x-kubernetes-embedded-resource"):
        at = (*place.path, "x-kubernetes-embedded-resource")
        yield invalid(at, "may not be used inside a resource's metadata", "Remove it.")
    if place.node.get("default") is not None:
        lineage = place.lineage()
        if lineage[1].in_meta:
            complaint = f"may not be set in the object's own {lineage[1].name}"
            yield invalid((*place.path, "default"), complaint, "Remove it.")
        elif any(each.is_map_value and each.in_meta for each in lineage):
            yield invalid((*place.path, "default"), "may not be set for the values of a map in metadata", "Remove it.")
