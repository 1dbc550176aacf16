"""Checks that a CRD's schema is structural, uses only supported keywords, and has valid list and map types."""

from collections.abc import Iterator
from typing import Any

from crdgate.admission.crds.nodes import SchemaNode, branches_of, invalid
from crdgate.admission.outcome import Refusal
from crdgate.core.findings import FieldPath
from crdgate.core.words import listing
from crdgate.schemas.model import RawSchema

_PRESERVE, _EMBEDDED = "x-kubernetes-preserve-unknown-fields", "x-kubernetes-embedded-resource"
_INT_OR_STRING = "x-kubernetes-int-or-string"
_COMBINATORS = frozenset(("allOf", "anyOf", "oneOf", "not"))
_FORBIDDEN_IN_BRANCHES = (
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
    (*_FORBIDDEN_IN_BRANCHES, *_SET_WHEN_EMPTY, *_COMBINATORS, "format", "pattern", "enum", "required", "uniqueItems")
) | {"exclusiveMinimum", "exclusiveMaximum"}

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

_LIST_TYPE, _KEYS, _MAP_TYPE = "x-kubernetes-list-type", "x-kubernetes-list-map-keys", "x-kubernetes-map-type"
TOPOLOGY_KEYWORDS = frozenset((_LIST_TYPE, _KEYS, _MAP_TYPE))
_CHOICES = {_LIST_TYPE: ("array", ("atomic", "set", "map")), _MAP_TYPE: ("object", ("atomic", "granular"))}


def _is_set(raw: RawSchema, keyword: str) -> bool:
    return raw.get(keyword) is not None if keyword in _SET_WHEN_EMPTY else bool(raw.get(keyword))


def check_structural(nodes: list[SchemaNode]) -> Iterator[Refusal]:
    for node in nodes:
        at, raw = node.path, node.raw
        kind = raw.get("type")
        if node.is_resource:
            yield from _check_resource(node)
        elif not (kind or raw.get(_INT_OR_STRING) or raw.get(_PRESERVE)):
            yield invalid((*at, "type"), "is required", f"Give it a type, or `{_PRESERVE}: true` to allow any value.")
        if kind == "array" and raw.get("items") is None:
            yield invalid((*at, "items"), "is required for an array", "Add the schema of its items.")
        if raw.get(_INT_OR_STRING):
            for keyword in (_PRESERVE, _EMBEDDED):
                if raw.get(keyword):
                    yield invalid((*at, keyword), f"may not be set with {_INT_OR_STRING}", "Remove one of the two.")
        if not _COMBINATORS.isdisjoint(raw):
            for path, branch in branches_of(_without_int_or_string(raw), at):
                yield from _check_branch(branch, path)
    # The server checks this only for the root's branches.
    for path, branch in branches_of(nodes[0].raw, nodes[0].path):
        yield from _check_declared(branch, path, nodes[0].raw)


def _check_resource(node: SchemaNode) -> Iterator[Refusal]:
    at, raw = node.path, node.raw
    embedded, properties = raw.get(_EMBEDDED), raw.get("properties") or {}
    where = "in an embedded resource" if embedded else "at the root"
    may_lack_type = not embedded and (raw.get(_PRESERVE) or raw.get(_INT_OR_STRING))
    if raw.get("type") != "object" and (raw.get("type") or not may_lack_type):
        yield invalid((*at, "type"), f"must be object {where}", "Write `type: object`.")
    if _is_set(raw, "additionalProperties"):
        advice = f"Remove it. Unknown fields are dropped, or kept with `{_PRESERVE}: true`."
        yield invalid((*at, "additionalProperties"), f"may not be used {where}", advice)
    for name, wanted in (("apiVersion", "string"), ("kind", "string"), ("metadata", "object")):
        if name in properties and (properties[name] or {}).get("type") != wanted:
            yield invalid((*at, "properties", name, "type"), f"must be {wanted}", f"Write `type: {wanted}`.")
    if embedded and not properties and not raw.get(_PRESERVE):
        yield invalid((*at, "properties"), f"is required {where}", f"Declare its fields, or set `{_PRESERVE}: true`.")
    if node.parent is None and (metadata := properties.get("metadata")):
        extra: list[FieldPath] = [
            (keyword,)
            for keyword in metadata
            if keyword in _CONSTRAINING - {"type", "default"} and _is_set(metadata, keyword)
        ]
        extra += [
            ("properties", name) for name in metadata.get("properties") or () if name not in ("name", "generateName")
        ]
        if extra:
            complaint = "may not be given: a schema may say nothing of metadata but for name and generateName"
            yield invalid((*at, "properties", "metadata", *extra[0]), complaint, "Leave metadata as `type: object`.")


def _without_int_or_string(raw: RawSchema) -> RawSchema:
    """Removes the one allowed pair of typed branches: integer then string, in anyOf or in the first allOf's anyOf."""
    if _is_int_or_string(raw.get("anyOf")):
        raw = {**raw, "anyOf": None}
    first, *rest = raw.get("allOf") or [None]
    if first and _is_int_or_string(first.get("anyOf")):
        raw = {**raw, "allOf": [{**first, "anyOf": None}, *rest]}
    return raw


def _is_int_or_string(branches: Any) -> bool:
    significant = [
        {key: value for key, value in branch.items() if key in _CONSTRAINING | {"properties"} and _is_set(branch, key)}
        for branch in branches or ()
        if branch
    ]
    return significant == [{"type": "integer"}, {"type": "string"}]


def _check_branch(branch: RawSchema, at: FieldPath) -> Iterator[Refusal]:
    complaint = "may not be used inside allOf, anyOf, oneOf or not"
    for keyword in _FORBIDDEN_IN_BRANCHES:
        # A plain `additionalProperties: false` is lost when the server converts a branch, so it passes.
        if _is_set(branch, keyword) and not (keyword == "additionalProperties" and branch[keyword] is False):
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


def _check_declared(branch: RawSchema, at: FieldPath, raw: RawSchema | None) -> Iterator[Refusal]:
    if raw is None:
        complaint = "is named only inside allOf, anyOf, oneOf or not"
        yield invalid(at, complaint, "Declare it, with its type, outside the branches too.")
        return
    for path, inner in branches_of(branch, at):
        yield from _check_declared(inner, path, raw)
    if branch.get("items") is not None:
        yield from _check_declared(branch["items"], (*at, "items"), raw.get("items"))
    declared = raw.get("properties") or {}
    for name, child in (branch.get("properties") or {}).items():
        outer = (declared[name] or {}) if name in declared else None
        yield from _check_declared(child or {}, (*at, "properties", name), outer)


def check_keywords(raw: RawSchema, at: FieldPath, *, structural: bool) -> Iterator[Refusal]:
    for keyword in sorted(_UNSUPPORTED.keys() & raw.keys()):
        if raw[keyword] or (keyword in _REFUSED_EVEN_EMPTY and raw[keyword] is not None):
            yield invalid((*at, keyword), "is not supported in a CRD", _UNSUPPORTED[keyword])
    if structural and raw.get("$schema"):
        yield invalid((*at, "$schema"), "is not supported in a CRD", "Remove it.")
    if raw.get("additionalProperties") not in (None, True) and raw.get("properties"):
        advice = "Keep one of the two. The server drops unknown fields without being told."
        yield invalid((*at, "additionalProperties"), "may not be used together with properties", advice)
    if raw.get(_PRESERVE) is False:
        yield invalid((*at, _PRESERVE), "must be true or absent", "Remove it.")


def check_root(root: SchemaNode, *, has_status: bool) -> Iterator[Refusal]:
    if root.raw.get("nullable"):
        yield invalid((*root.path, "nullable"), "may not be true at the root", "Remove it.")
    for keyword in _NOT_AT_ROOT_WITH_STATUS if has_status else ():
        if _is_set(root.raw, keyword):
            complaint = "may not be used at the root when the status subresource is on"
            yield invalid((*root.path, keyword), complaint, "Move it under spec, or remove it.")


def check_in_metadata(node: SchemaNode) -> Iterator[Refusal]:
    """Checks a node at or under a resource's apiVersion, kind or metadata."""
    if node.raw.get(_EMBEDDED):
        at = (*node.path, _EMBEDDED)
        yield invalid(at, "may not be used inside a resource's metadata", "Remove it.")
    if node.raw.get("default") is not None:
        lineage = node.lineage()
        if lineage[1].in_meta:
            complaint = f"may not be set in the object's own {lineage[1].name}"
            yield invalid((*node.path, "default"), complaint, "Remove it.")
        elif any(ancestor.is_map_value and ancestor.in_meta for ancestor in lineage):
            yield invalid((*node.path, "default"), "may not be set for the values of a map in metadata", "Remove it.")


def check_topology(raw: RawSchema, at: FieldPath) -> Iterator[Refusal]:
    for keyword, (kind, choices) in _CHOICES.items():
        if raw.get(keyword) is None:
            continue
        if raw.get("type") != kind:
            yield invalid((*at, keyword), f"needs `type: {kind}`", "Remove it, or change the type.")
            return
        if raw[keyword] not in choices:
            yield invalid((*at, keyword), f"must be {listing(choices)}", "Use one of them.")
    keys, items = raw.get(_KEYS) or [], raw.get("items")
    if raw.get(_LIST_TYPE) != "map":
        if keys:
            yield invalid((*at, _KEYS), f"needs `{_LIST_TYPE}: map`", "Set that, or remove the keys.")
    elif not keys:
        yield invalid((*at, _KEYS), "is required for a list of type map", "Name the fields that tell its items apart.")
    elif items is not None and items.get("type") != "object":
        yield invalid((*at, "items", "type"), "must be object in a list of type map", f"Use `{_LIST_TYPE}: set`.")
    elif items is not None:
        fields = items.get("properties") or {}
        for index, key in enumerate(keys):
            path = (*at, _KEYS, index)
            if key not in fields:
                yield invalid(path, f"names `{key}`, which the items do not declare", "Name one of their fields.")
            elif keys.index(key) < index:
                yield invalid(path, f"repeats `{key}`", "Remove it.")
            elif (fields[key] or {}).get("type") in ("array", "object"):
                yield invalid(path, f"names `{key}`, which is not a scalar", "Name a string, number or boolean.")


def check_set_items(raw: RawSchema, at: FieldPath) -> Iterator[Refusal]:
    items = raw.get("items") or {}
    if raw.get(_LIST_TYPE) == "set":
        for keyword, kind, absent in ((_LIST_TYPE, "array", "atomic"), (_MAP_TYPE, "object", "granular")):
            if items.get("type") == kind and (items.get(keyword) or absent) != "atomic":
                yield invalid((*at, "items", keyword), "must be atomic for the items of a set", "Set it to atomic.")


def check_keys_present(raw: RawSchema, at: FieldPath) -> Iterator[Refusal]:
    """Checks that the items of a set and the keys of a map list can be neither null nor missing."""
    items, list_type = raw.get("items") or {}, raw.get(_LIST_TYPE)
    if list_type in ("set", "map") and items.get("nullable"):
        yield invalid((*at, "items", "nullable"), f"may not be true in a list of type {list_type}", "Remove it.")
    for key, field in (items.get("properties") or {}).items() if list_type == "map" else ():
        if field and key in (raw.get(_KEYS) or ()):
            path = (*at, "items", "properties", key)
            if key not in (items.get("required") or ()) and field.get("default") is None:
                complaint = "is a key of its list, so it must be required or have a default"
                yield invalid(path, complaint, f"Add `{key}` to the items' required fields.")
            if field.get("nullable"):
                yield invalid((*path, "nullable"), "may not be true for a key of a list", "Remove it.")
