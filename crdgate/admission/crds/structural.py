"""The rules that make a schema structural: every value has a type, and allOf, anyOf, oneOf and not only validate."""

from collections.abc import Iterator
from typing import Any

from crdgate.admission.crds.faults import invalid
from crdgate.admission.crds.places import Place, branches_of
from crdgate.admission.outcome import Refusal
from crdgate.core.findings import FieldPath
from crdgate.schemas.model import RawSchema

_PRESERVE, _EMBEDDED = "x-kubernetes-preserve-unknown-fields", "x-kubernetes-embedded-resource"
_INT_OR_STRING = "x-kubernetes-int-or-string"
_COMBINATORS = frozenset(("allOf", "anyOf", "oneOf", "not"))
_SHAPING = (
    *("type", "additionalProperties", "default", "title", "description", "nullable"),
    *(_PRESERVE, _EMBEDDED, _INT_OR_STRING),
    *("x-kubernetes-list-map-keys", "x-kubernetes-list-type", "x-kubernetes-map-type", "x-kubernetes-validations"),
)
# The server holds these as pointers, so for them an empty value differs from none.
_SET_WHEN_EMPTY = frozenset(
    "additionalProperties default items not minimum maximum multipleOf minLength maxLength minItems maxItems "
    "minProperties maxProperties x-kubernetes-list-type x-kubernetes-map-type".split()
)
_CONSTRAINING = frozenset(
    (*_SHAPING, *_SET_WHEN_EMPTY, *_COMBINATORS, "format", "pattern", "enum", "required", "uniqueItems")
) | {"exclusiveMinimum", "exclusiveMaximum"}


def is_set(node: RawSchema, keyword: str) -> bool:
    return node.get(keyword) is not None if keyword in _SET_WHEN_EMPTY else bool(node.get(keyword))


def check_structural(places: list[Place]) -> Iterator[Refusal]:
    for place in places:
        at, node = place.path, place.node
        kind = node.get("type")
        if place.is_resource:
            yield from _check_resource(place)
        elif not (kind or node.get(_INT_OR_STRING) or node.get(_PRESERVE)):
            yield invalid((*at, "type"), "is required", f"Give it a type, or `{_PRESERVE}: true` to allow any value.")
        if kind == "array" and node.get("items") is None:
            yield invalid((*at, "items"), "is required for an array", "Add the schema of its items.")
        if node.get(_INT_OR_STRING):
            for keyword in (_PRESERVE, _EMBEDDED):
                if node.get(keyword):
                    yield invalid((*at, keyword), f"may not be set with {_INT_OR_STRING}", "Remove one of the two.")
        if not _COMBINATORS.isdisjoint(node):
            for path, branch in branches_of(_without_int_or_string(node), at):
                yield from _check_branch(branch, path)
    # The server asks this only of the root's branches.
    for path, branch in branches_of(places[0].node, places[0].path):
        yield from _check_declared(branch, path, places[0].node)


def _check_resource(place: Place) -> Iterator[Refusal]:
    at, node = place.path, place.node
    embedded, properties = node.get(_EMBEDDED), node.get("properties") or {}
    where = "in an embedded resource" if embedded else "at the root"
    may_lack_type = not embedded and (node.get(_PRESERVE) or node.get(_INT_OR_STRING))
    if node.get("type") != "object" and (node.get("type") or not may_lack_type):
        yield invalid((*at, "type"), f"must be object {where}", "Write `type: object`.")
    if is_set(node, "additionalProperties"):
        advice = f"Remove it. Unknown fields are dropped, or kept with `{_PRESERVE}: true`."
        yield invalid((*at, "additionalProperties"), f"may not be used {where}", advice)
    for name, wanted in (("apiVersion", "string"), ("kind", "string"), ("metadata", "object")):
        if name in properties and (properties[name] or {}).get("type") != wanted:
            yield invalid((*at, "properties", name, "type"), f"must be {wanted}", f"Write `type: {wanted}`.")
    if embedded and not properties and not node.get(_PRESERVE):
        yield invalid((*at, "properties"), f"is required {where}", f"Declare its fields, or set `{_PRESERVE}: true`.")
    if place.parent is None and (metadata := properties.get("metadata")):
        extra: list[FieldPath] = [
            (keyword,)
            for keyword in metadata
            if keyword in _CONSTRAINING - {"type", "default"} and is_set(metadata, keyword)
        ]
        extra += [
            ("properties", name) for name in metadata.get("properties") or () if name not in ("name", "generateName")
        ]
        if extra:
            complaint = "may not be given: a schema may say nothing of metadata but for name and generateName"
            yield invalid((*at, "properties", "metadata", *extra[0]), complaint, "Leave metadata as `type: object`.")


def _without_int_or_string(node: RawSchema) -> RawSchema:
    """One pair of typed branches is allowed: integer then string, in anyOf or in the anyOf of the first allOf."""
    if _is_int_or_string(node.get("anyOf")):
        node = {**node, "anyOf": None}
    first, *rest = node.get("allOf") or [None]
    if first and _is_int_or_string(first.get("anyOf")):
        node = {**node, "allOf": [{**first, "anyOf": None}, *rest]}
    return node


def _is_int_or_string(branches: Any) -> bool:
    meant = [
        {key: value for key, value in branch.items() if key in _CONSTRAINING | {"properties"} and is_set(branch, key)}
        for branch in branches or ()
        if branch
    ]
    return meant == [{"type": "integer"}, {"type": "string"}]


def _check_branch(branch: RawSchema, at: FieldPath) -> Iterator[Refusal]:
    complaint = "may not be used inside allOf, anyOf, oneOf or not"
    for keyword in _SHAPING:
        # A plain `additionalProperties: false` is lost when the server converts a branch, so it passes.
        if is_set(branch, keyword) and not (keyword == "additionalProperties" and branch[keyword] is False):
            yield invalid((*at, keyword), complaint, "Move it to the field's own schema, outside the branches.")
    inner = branches_of(branch, at)
    if branch.get("items") is not None:
        inner.append(((*at, "items"), branch["items"]))
    for name, child in (branch.get("properties") or {}).items():
        inner.append(((*at, "properties", name), child or {}))
        if name == "metadata":
            yield invalid((*at, "properties", name), complaint, "Remove it.")
    for path, child in inner:
        yield from _check_branch(child, path)


def _check_declared(branch: RawSchema, at: FieldPath, node: RawSchema | None) -> Iterator[Refusal]:
    if node is None:
        complaint = "is named only inside allOf, anyOf, oneOf or not"
        yield invalid(at, complaint, "Declare it, with its type, outside the branches too.")
        return
    for path, inner in branches_of(branch, at):
        yield from _check_declared(inner, path, node)
    if branch.get("items") is not None:
        yield from _check_declared(branch["items"], (*at, "items"), node.get("items"))
    declared = node.get("properties") or {}
    for name, child in (branch.get("properties") or {}).items():
        outer = (declared[name] or {}) if name in declared else None
        yield from _check_declared(child or {}, (*at, "properties", name), outer)
